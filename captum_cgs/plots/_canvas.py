"""What all the pictures share: figures, axes and plain text."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from captum_cgs._results.formatting import width_of
from captum_cgs.plots._lettering import font_for, short_labels

AnyFigure = Figure | SubFigure

WIDTH = 8.5  # inches, of a sample's picture

_HEADING_LETTERS, _TITLE_LETTERS, _LABEL_LETTERS = 108, 88, 20
_LINE_HEIGHT, _CLOSE_UP_HEIGHT = 0.17, 1.3  # inches
_TITLE_LINES = 8  # of one paragraph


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


def with_close_ups(ax: Axes | None, height: float, count: int) -> tuple[Axes, list[Axes], Figure | Axes]:
    """Likewise, with so many panels below. On the caller's axes there is room for none."""
    if ax is not None or not count:
        whole, drawn = axes_or_new(ax, WIDTH, height)
        return whole, [], drawn
    figure = Picture(figsize=(WIDTH, height + _CLOSE_UP_HEIGHT * count), layout="constrained")
    whole, *panels = figure.subplots(1 + count, height_ratios=[height - 1, *[_CLOSE_UP_HEIGHT - 0.3] * count])
    return whole, panels, figure


def figure_or_new(figure: AnyFigure | None, width: float, height: float) -> AnyFigure:
    if figure is not None and not isinstance(figure, AnyFigure):
        raise TypeError(
            f"figure is of type {type(figure).__name__}; this picture has several panels, so pass a Figure."
        )
    return Picture(figsize=(width, height), layout="constrained") if figure is None else figure


def as_written(text: Text) -> None:
    """For users' text: a dollar sign starts no formula, and letters that the usual font lacks get another."""
    text.set(parse_math=False, usetex=False)
    if font := font_for(text.get_text()):
        properties = text.get_fontproperties().copy()
        properties.set_file(font)
        text.set_fontproperties(properties)


def wrapped(text: str, columns: int) -> list[str]:
    """Lines of so many columns, of which a Japanese letter takes two."""
    return textwrap.wrap(text, columns * len(text) // width_of(text)) if text else []


def two_lines(label: str) -> str:
    lines, half = wrapped(label, _LABEL_LETTERS), len(label) // 2
    return "\n".join(lines if len(lines) <= 2 else [label[:half], label[half:]])


def set_title(ax: Axes, *paragraphs: str, size: int = 10) -> None:
    as_written(ax.set_title("\n".join(_lines(paragraphs)), loc="left", fontsize=size))


def set_heading(drawn: Figure | Axes, *paragraphs: str) -> None:
    """Across the whole of a new figure, which grows to hold it; or as the title of the caller's axes."""
    if isinstance(drawn, Axes):
        set_title(drawn, *paragraphs)
    elif lines := _lines(paragraphs, _HEADING_LETTERS):
        as_written(drawn.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=10))
        drawn.set_figheight(drawn.get_figheight() + _LINE_HEIGHT * (len(lines) - 1))


def _lines(paragraphs: Sequence[str], columns: int = _TITLE_LETTERS) -> list[str]:
    return [line for paragraph in paragraphs for line in wrapped(paragraph, columns)[:_TITLE_LINES]]


def legend_below(ax: Axes, keys: list[Artist]) -> None:
    """Centred, as in a narrow picture it is wider than the axes."""
    if keys:
        below = ax.transAxes + ScaledTranslation(0, -0.47, ax.figure.dpi_scale_trans)  # inches, past the axis's name
        place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        spacing: dict[str, Any] = {"borderaxespad": 0, "borderpad": 0, "columnspacing": 1, "handletextpad": 0.4}
        ax.legend(handles=keys, ncols=3, fontsize=8, frameon=False, **place, **spacing)


def name_axes(ax: Axes, x: str, y: str = "") -> None:
    as_written(ax.set_xlabel(x, fontsize=9))
    as_written(ax.set_ylabel(y, fontsize=9))
    ax.tick_params(labelsize=9)
    ax.spines[["top", "right"]].set_visible(False)


def whole_ticks(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def label_rows(ax: Axes, names: Sequence[str], *, every: int = 1, wrap: bool = False, longest: int = 38) -> None:
    """Name rows 0, 1, ... from the top."""
    labels = short_labels(names[::every], longest)
    ax.set_yticks(range(0, len(names), every), list(map(two_lines, labels)) if wrap else labels, fontsize=9)
    for text in ax.get_yticklabels():
        as_written(text)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
