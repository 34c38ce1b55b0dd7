"""The way from the reference output to the prediction, strip by strip."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from captum_cgs._results import table, wording
from captum_cgs._results.explanation import Explanation, checked_explanation
from captum_cgs._results.formatting import counted, signed
from captum_cgs.plots._canvas import PLAIN, WIDTH, axes_or_new, label_rows, name_axes, set_title
from captum_cgs.plots._choices import AGAINST, FAINT, INK, SALIENT, short_label

_MAX_BARS = 6  # on each side
_NEUTRAL = "#AAAAAA"


def plot_waterfall(explanation: Explanation, ax: Axes | None = None) -> Figure | Axes:
    """From the output with everything masked to the output as given: a bar for each strip's contribution."""
    why = checked_explanation("explanation", explanation)
    if math.isnan(why.rest):
        raise ValueError(
            "explanation has no contributions: max_evals left no rows for them, or it comes from a shard of "
            "version 1. Explain the sample again."
        )
    names, sizes, colours, texts = zip(*_bars(why), strict=True)
    ax, drawn = axes_or_new(ax, WIDTH, 1.7 + 0.28 * len(names))
    levels, rows = why.reference + np.cumsum([0, *sizes]), np.arange(len(names) + 1)
    ax.barh(rows[1:], sizes, 0.7, levels[:-1], color=list(colours))
    ax.vlines(levels, rows, rows + 1, colors=FAINT, linewidths=0.7, zorder=0)
    ax.plot(levels[[0, -1]], [0, len(names) + 1], "o", color=INK)
    first, last = table.end_levels(why)
    rights = [levels[0], *np.maximum(levels[1:], levels[:-1]), levels[-1]]
    for row, (text, right) in enumerate(zip([first, *texts, last], rights, strict=True)):
        ax.annotate(text, (right, row), (6, 0), textcoords="offset points", va="center", size=9, **PLAIN)
    span = np.ptp(levels) or 1
    ax.set_xlim(levels.min() - 0.04 * span, levels.max() + 0.3 * span)
    label_rows(ax, ["everything masked", *names, "as given"], str)
    name_axes(ax, wording.unit(why))
    set_title(ax, wording.quantity(why))
    return drawn


def _bars(why: Explanation) -> list[tuple[str, float, str, str]]:
    """The name, size, colour and text of each. Strips are numbered as in the table."""
    bars, sides = [], [("for", SALIENT, why.strips, 1), ("against", AGAINST, why.against, len(why.strips) + 1)]
    for side, colour, strips, first in sides:
        for place, strip in enumerate(strips[:_MAX_BARS], first):
            name = ", ".join(filter(None, [f"{place}. {short_label(strip.name)}", wording.when(why, strip)]))
            bars.append((name, strip.contribution, colour, table.tagged(why, strip, signed(strip.contribution))))
        if weaker := [strip.contribution for strip in strips[_MAX_BARS:]]:
            bars.append((f"{counted(len(weaker), 'weaker strip')} {side}", sum(weaker), colour, signed(sum(weaker))))
    return [*bars, ("all other cells", why.rest, _NEUTRAL, signed(why.rest))]
