"""Fill the HTML templates: one explanation for a notebook, and a report of many."""

import base64
import io
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from captum_cgs._results import table, wording
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.formatting import counted
from captum_cgs._results.summary import Summary
from captum_cgs.plots import _choices, plot_waterfall
from captum_cgs.plots._strips import strips_picture
from captum_cgs.plots._summaries import frequency_picture

_DPI = 130
_WIDE, _NARROW = 8.5, 5  # inches, for a laptop and for a phone
_MAX_CLASSES = 12
_TYPICAL, _ODD, _WRONG = 6, 3, 3  # the most samples shown of each kind


def explanation(why: Explanation) -> str:
    return _templates().get_template("notebook.html").render(why=_parts(why))


def report(summary: Summary, explanations: Sequence[Explanation], title: str) -> str:
    correct = summary.correct
    shown = {
        kind: [(summary.samples[row], summary.labels[row], _parts(explanations[row])) for row in rows]
        for kind, rows in _chosen_rows(summary).items()
    }
    ranks = [rank for rank in summary.feature_ranking() if rank.share]
    context = {
        "title": title,
        "summary": summary,
        "ranks": ranks[: _choices.MAX_LANES],
        "used": len(ranks),
        "when": _images(_frequency(summary, None, None), _WIDE, _NARROW),
        "classes": [_class_card(summary, label, size) for label, size in summary.largest_classes(_MAX_CLASSES).items()],
        "outcomes": None if correct is None else _outcomes(summary, correct),
        "shown": shown,
    }
    return _templates().get_template("report.html").render(context)


def _class_card(summary: Summary, label: str, size: int) -> dict[str, Any]:
    """Of the right predictions alone, where those are known: a wrong one's strips may speak for another class."""
    right = None if summary.correct is None else int(summary.correct[summary.labels == label].sum())
    card = {"label": label, "size": size, "right": right}
    if right == 0:
        return card
    correct = None if right is None else True
    when = _images(_frequency(summary, label, correct), _NARROW)
    return card | {"ranks": summary.feature_ranking(label, correct=correct), "when": when}


def _outcomes(summary: Summary, correct: np.ndarray) -> dict[str, Any]:
    """For the right and for the wrong predictions, their number and their ranking."""
    outcomes = {}
    for name, side in (("right", True), ("wrong", False)):
        count = int((correct == side).sum())
        outcomes[name] = count, summary.feature_ranking(correct=side) if count else []
    return outcomes


def _frequency(summary: Summary, label: str | None, correct: bool | None) -> object:
    panel = "How often each step is in a mask", summary.frequency(label, correct=correct)
    return frequency_picture([panel], summary.feature_ranking(label, correct=correct), _choices.MAX_LANES)


def _chosen_rows(summary: Summary) -> dict[str, list[int]]:
    """The most typical sample of each large class, the least typical of all, and typical wrong predictions."""
    correct, likeness = summary.correct, summary.likeness()
    is_wrong = np.zeros(len(summary), bool) if correct is None else ~correct
    # An empty mask is unlike every other, and has nothing to show.
    order = [int(row) for row in np.argsort(-np.nan_to_num(likeness), kind="stable") if summary.has_strips[row]]
    right = [row for row in order if not is_wrong[row]]
    firsts = [next((row for row in right if summary.labels[row] == c), None) for c in summary.largest_classes(_TYPICAL)]
    typical = [row for row in firsts if row is not None] or right[:2] or [0]
    wrong = [row for row in order if is_wrong[row] and row not in typical][:_WRONG]
    odd = [row for row in reversed(order) if row not in typical + wrong and not np.isnan(likeness[row])][:_ODD]
    return {"typical": typical, "odd": odd, "wrong": wrong}


def _parts(why: Explanation) -> dict[str, Any]:
    has_waterfall = why.has_contributions and not np.isnan(why.rest)
    return {
        "answer": [*wording.headline(why), *wording.doubts(why)],
        "strips": _images(strips_picture(why, [], None, None), _WIDE, _NARROW),
        "waterfall": _images(plot_waterfall(why), _WIDE) if has_waterfall else None,
        "rows": table.strip_rows(why),
        "notes": table.footnotes(why),
    }


def _images(figure: object, *widths: float) -> list[str]:
    """The figure at each width, as a URL that holds it."""
    assert isinstance(figure, Figure)
    urls = []
    for width in widths:
        drawn, buffer = io.BytesIO(), io.BytesIO()
        figure.set_figwidth(width)
        figure.savefig(drawn, format="png", dpi=_DPI)
        Image.open(drawn).convert("RGB").quantize(128).save(buffer, "png")  # a palette makes it a third of the size
        urls.append("data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode())
    return urls


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("captum_cgs._results")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.globals.update(counted=counted, salient=_choices.SALIENT, against=_choices.AGAINST)
    templates.filters["percent"] = lambda share: "<1%" if 0 < share < 0.005 else f"{share:.0%}"
    return templates
