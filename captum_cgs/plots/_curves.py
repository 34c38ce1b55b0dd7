"""How the score grows with the search, and with the area."""

from collections.abc import Iterable

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from captum_cgs._results.explanation import Explanation, checked_explanation, numbered
from captum_cgs.plots._canvas import axes_or_new, name_axes, set_title, whole_ticks
from captum_cgs.plots._choices import SERIES


def plot_history(explanation: Explanation, ax: Axes | None = None) -> Figure | Axes:
    """The best score after each generation. If it still climbs at the end, raise `max_evals`."""
    why = checked_explanation("explanation", explanation)
    ax, drawn = axes_or_new(ax, 6, 3.5)
    ax.plot(why.history, color=SERIES, marker=".", drawstyle="steps-post")
    ax.set_ylim(bottom=0)
    whole_ticks(ax)
    name_axes(ax, "generation", f"best {why.objective} score")
    set_title(ax, f"A score of {why.score:.4g}, from {why.rows:,} model rows")
    return drawn


def plot_error_by_area(explanations: Iterable[Explanation], ax: Axes | None = None) -> Figure | Axes:
    """The scores of one sample, explained with several values of `area`. Choose one near the bend."""
    found = sorted((why for _, why in numbered(explanations)), key=lambda why: why.area)
    if not found:
        raise ValueError("explanations is empty; expected one for each area to compare.")
    ax, drawn = axes_or_new(ax, 6, 3.5)
    areas, scores = [why.area for why in found], [why.score for why in found]
    ax.plot([0, *areas], [0, *scores], "o-", color=SERIES, markevery=slice(1, None))
    ax.set(xlim=(0, None), ylim=(0, None))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    name_axes(ax, "share of the cells that the mask covers", f"{found[0].objective} score")
    set_title(ax, "Perturbation error against area")
    return drawn
