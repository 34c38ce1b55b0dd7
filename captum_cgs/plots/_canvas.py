"""What all the pictures share: figures, axes and plain text."""

import io
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from captum_cgs.plots._choices import short_label

AnyFigure = Figure | SubFigure
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for users' text: a dollar sign starts no formula

WIDTH = 8.5  # inches, of a sample's picture

_TITLE_LETTERS = 88


class Picture(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def lanes_height(lanes: int) -> float:
    return 1.5 + lanes * min(max(3.6 / lanes, 0.36), 1.2)


def axes_or_new(ax: Axes | None, width: float, height: float) -> tuple[Axes, Figure | Axes]:
    """The axes to draw on, and what to return: the caller's axes, or else the new figure."""
    if ax is None:
        figure = Picture(figsize=(width, height), layout="constrained")
        return figure.add_subplot(), figure
    if not isinstance(ax, Axes):
        raise TypeError(f"ax is of type {type(ax).__name__}; expected matplotlib Axes, such as figure.add_subplot().")
    return ax, ax


def figure_or_new(figure: AnyFigure | None, width: float, height: float) -> AnyFigure:
    if figure is not None and not isinstance(figure, AnyFigure):
        raise TypeError(
            f"figure is of type {type(figure).__name__}; this picture has several panels, so pass a Figure."
        )
    return Picture(figsize=(width, height), layout="constrained") if figure is None else figure


def set_title(ax: Axes, *sentences: str) -> None:
    lines = [line for sentence in sentences for line in textwrap.wrap(sentence, _TITLE_LETTERS, max_lines=3)]
    ax.set_title("\n".join(lines), loc="left", fontsize=10, **PLAIN)


def legend_below(ax: Axes, keys: list[Artist]) -> None:
    if keys:
        below = ax.transAxes + ScaledTranslation(0, -0.42, ax.figure.dpi_scale_trans)  # inches, past the axis's name
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": below}
        ax.legend(handles=keys, ncols=4, fontsize=8, frameon=False, borderaxespad=0, borderpad=0, **place)


def name_axes(ax: Axes, x: str, y: str = "") -> None:
    ax.set_xlabel(x, fontsize=9, **PLAIN)
    ax.set_ylabel(y, fontsize=9, **PLAIN)
    ax.tick_params(labelsize=9)
    ax.spines[["top", "right"]].set_visible(False)


def whole_ticks(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def label_rows(ax: Axes, names: Sequence[str], label: Callable[[str], str] = short_label, *, every: int = 1) -> None:
    """Name rows 0, 1, ... from the top."""
    rows = range(0, len(names), every)
    ax.set_yticks(rows, [label(names[row]) for row in rows], fontsize=9, **PLAIN)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
