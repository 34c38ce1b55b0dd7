"""What all the pictures share: colours, figures and plain text."""

import io
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# From Okabe and Ito's palette. They differ in lightness too, so no reader needs to tell hues apart.
SALIENT = "#E69F00"
SERIES = "#0072B2"
INK = "#222222"
FAINT = "#777777"

_LONGEST_LABEL = 40


class Picture(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return Picture(figsize=(width, height), layout="constrained")


def axes_or_new(ax: Axes | None, width: float, height: float) -> tuple[Axes, Figure | Axes]:
    """The axes to draw on, and what to return: the caller's axes, or else the new figure."""
    if ax is None:
        figure = new_figure(width, height)
        return figure.add_subplot(), figure
    if not isinstance(ax, Axes):
        raise TypeError(f"ax is of type {type(ax).__name__}; expected matplotlib Axes, such as figure.add_subplot().")
    return ax, ax


def short_label(name: str) -> str:
    label = " ".join(name.split())
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def label_rows(ax: Axes, names: Sequence[str]) -> None:
    """Name rows 0, 1, ... from the top. Names stay text: a dollar sign starts no formula."""
    labels = [short_label(name) for name in names]
    ax.set_yticks(range(len(labels)), labels, parse_math=False, usetex=False, fontsize=9)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
