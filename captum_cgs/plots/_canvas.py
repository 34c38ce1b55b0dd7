"""What all the pictures share: colours, figures and plain text."""

import io
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

# From Okabe and Ito's palette. They differ in lightness too, so no reader needs to tell hues apart.
SALIENT = "#E69F00"
SERIES = "#0072B2"
INK = "#222222"
FAINT = "#777777"
RULE = "#DDDDDD"

AnyFigure = Figure | SubFigure
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for users' text: a dollar sign starts no formula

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


def figure_or_new(figure: AnyFigure | None, width: float, height: float) -> AnyFigure:
    if figure is not None and not isinstance(figure, AnyFigure):
        raise TypeError(
            f"figure is of type {type(figure).__name__}; this picture has several panels, so pass a Figure."
        )
    return new_figure(width, height) if figure is None else figure


def set_title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize=10, **PLAIN)


def name_axes(ax: Axes, x: str, y: str = "") -> None:
    ax.set_xlabel(x, fontsize=9, **PLAIN)
    ax.set_ylabel(y, fontsize=9, **PLAIN)
    ax.tick_params(labelsize=9)
    ax.spines[["top", "right"]].set_visible(False)


def whole_ticks(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def short_label(name: str) -> str:
    label = " ".join(name.split())
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def label_rows(ax: Axes, names: Sequence[str]) -> None:
    """Name rows 0, 1, ... from the top."""
    labels = [short_label(name) for name in names]
    ax.set_yticks(range(len(labels)), labels, fontsize=9, **PLAIN)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
