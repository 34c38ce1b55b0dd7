"""The way from the reference output to the prediction, strip by strip."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from captum_cgs._results import outcome, phrases, table, wording
from captum_cgs._results.explanation import Explanation, checked_explanation
from captum_cgs._results.formatting import counted, signed
from captum_cgs.plots._canvas import WIDTH, as_written, axes_or_new, label_rows, name_axes, set_heading
from captum_cgs.plots._choices import AGAINST, FAINT, INK, SALIENT

_MAX_BARS = 6  # on each side
_NEUTRAL = "#AAAAAA"


def plot_waterfall(explanation: Explanation, ax: Axes | None = None) -> Figure | Axes:
    """From the output for the baseline to that for the sample: a bar for each row of the table."""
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
    first, last = outcome.ends(why)
    rights = [levels[0], *np.maximum(levels[1:], levels[:-1]), levels[-1]]
    for row, (text, right) in enumerate(zip([first, *texts, last], rights, strict=True)):
        as_written(ax.annotate(text, (right, row), (6, 0), textcoords="offset points", va="center", size=9))
    span = np.ptp(levels) or 1
    ax.set_xlim(levels.min() - 0.04 * span, levels.max() + 0.3 * span)
    label_rows(ax, ["the baseline", *names, "this sample"], longest=70)
    name_axes(ax, outcome.unit(why))
    set_heading(drawn, outcome.capitalised(why, outcome.quantity(why)), *wording.doubts(why))
    return drawn


def _bars(why: Explanation) -> list[tuple[str, float, str, str]]:
    """The name, size, colour and text of each."""
    bars, largest = [], wording.largest_share(why)
    for side, colour, is_against in (("for", SALIENT, False), ("against", AGAINST, True)):
        reasons = [reason for reason in why.reasons if reason.is_against == is_against]
        for reason in reasons[:_MAX_BARS]:
            text = table.tagged(why, reason, signed(reason.contribution, largest=largest))
            bars.append((f"{reason.number}. {phrases.reason(why, reason)}", reason.contribution, colour, text))
        if weaker := [reason.contribution for reason in reasons[_MAX_BARS:]]:
            name = f"{counted(len(weaker), 'weaker reason')} {side}"
            bars.append((name, sum(weaker), colour, signed(sum(weaker), largest=largest)))
    return [*bars, ("all that is in no strip", why.rest, _NEUTRAL, signed(why.rest, largest=largest))]
