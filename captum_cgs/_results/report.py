"""Choose what the report on a `Summary` says and shows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from captum_cgs._results import html, wording
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.reasons import are_unlike
from captum_cgs._results.reliance import Reliance
from captum_cgs._results.summary import Summary
from captum_cgs.plots._choices import MAX_LANES
from captum_cgs.plots._summaries import frequency_picture

Rows = NDArray[np.bool_]

_MAX_CLASSES, _MAX_MISTAKES = 12, 8
_TYPICAL, _ODD, _WRONG = 6, 3, 4  # the most samples drawn of each kind
_MOST_IN_FULL = 1000  # beyond so many samples, the list of all has their sentences alone
_PAGE = 100  # samples in one fold of that list
_UNLIKE = 0.5  # of the likeness that is usual in its class
_NOTABLE, _CHANGE = 0.1, 2  # a share of the evidence, and the factor by which it must differ between two models


class Change(NamedTuple):
    text: str
    now: float
    before: float


def report(summary: Summary, explanations: Sequence[Explanation], title: str, before: Summary | None) -> str:
    everyone, correct = np.ones(len(summary), bool), summary.correct
    is_right = everyone if correct is None else correct
    likeness = summary.likeness()
    odd = _odd_rows(summary, likeness, is_right)
    mistakes = _mistakes(summary, ~is_right)
    typical = _typical_rows(summary, likeness, is_right)
    drawn = {*typical, *odd[:_ODD], *(each["example"] for each in mistakes[:_WRONG])}
    samples, doubts = _read(summary, explanations, drawn)
    in_order = sorted(samples, key=lambda sample: sample["number"])
    return html.rendered(
        "report.html",
        title=title,
        summary=summary,
        right=None if correct is None else int(correct.sum()),
        features=[rank for rank in summary.feature_ranking() if rank.weight or rank.share],
        overall=_group(summary, everyone),
        when=html.images(_frequency(summary, None, None), html.WIDE, html.NARROW),
        changes=None if before is None else _changes(summary, before),
        classes=[_class(summary, label, is_right) for label in summary.largest_classes(_MAX_CLASSES)],
        mistakes=mistakes,
        examples=_WRONG,
        typical=typical,
        odd=odd,
        drawn_odd=_ODD,
        doubts=doubts,
        samples=samples,
        pages=[in_order[start : start + _PAGE] for start in range(0, len(samples), _PAGE)],
    )


def _read(
    summary: Summary, explanations: Sequence[Explanation], drawn: set[int]
) -> tuple[list[dict[str, Any]], list[list[tuple[int, str]]]]:
    """What is said of each sample; and for each kind of doubt, the commonest first, its rows and sentences."""
    samples, doubts = [], defaultdict(list)
    for row, why in enumerate(explanations):
        if row in drawn:
            parts = html.with_picture(why)
        elif len(summary) <= _MOST_IN_FULL:
            parts = html.in_words(why)
        else:  # the remedies are given once, with the kinds of doubt
            findings = [doubt.partition(". ")[0].rstrip(".") + "." for doubt in why.doubts]
            parts = {"headline": " ".join(wording.headline(why)), "doubts": findings, "rows": [], "notes": []}
        samples.append(parts | {"row": row, "number": summary.samples[row], "label": summary.labels[row]})
        for doubt in why.doubts:
            doubts[re.sub(r"-?\d", "", doubt)].append((row, doubt))  # those of a kind differ in their figures
    by_number = (sorted(alike, key=lambda each: summary.samples[each[0]]) for alike in doubts.values())
    return samples, sorted(by_number, key=len, reverse=True)


def _group(summary: Summary, rows: Rows) -> dict[str, Any]:
    """What some predictions rest on, and the classes other than those predicted that were explained in them."""
    others = summary.explained[rows & (summary.explained != summary.predicted)]
    return {"size": int(rows.sum()), "reasons": summary.reliances_of(rows), "others": sorted(set(others))}


def _class(summary: Summary, label: str, is_right: Rows) -> dict[str, Any]:
    """Of the right predictions alone, where those are known: a wrong one rests on another class's evidence."""
    rows = summary.labels == label
    card = _group(summary, rows & is_right) | {"label": label, "all": int(rows.sum()), "when": None}
    if card["reasons"] and not card["others"]:
        card["when"] = html.images(_frequency(summary, label, None if is_right.all() else True), html.NARROW)
    return card


def _mistakes(summary: Summary, is_wrong: Rows) -> list[dict[str, Any]]:
    """The wrong predictions by label and by what they were taken for, the commonest first."""
    by_kind = defaultdict(list)
    for row in sorted(np.flatnonzero(is_wrong).tolist(), key=summary.samples.__getitem__):
        by_kind[summary.labels[row], summary.predicted[row]].append(row)
    # The strips for or against a third class do not tell why one was taken for the other.
    tells_why = (summary.explained == summary.predicted) | (summary.explained == summary.labels)
    mistakes = []
    for place, ((label, predicted), rows) in enumerate(sorted(by_kind.items(), key=lambda each: -len(each[1]))):
        mistake = {"label": label, "predicted": predicted, "rows": rows, "group": None}
        if place < _MAX_MISTAKES:
            mistake["group"] = _group(summary, np.isin(np.arange(len(summary)), rows) & tells_why)
            mistake["example"] = rows[len(rows) // 2]
        mistakes.append(mistake)
    return mistakes


def _typical_rows(summary: Summary, likeness: NDArray[np.float64], is_right: Rows) -> list[int]:
    """The most typical sample of each large class, without a doubt if there is one."""
    order = [int(row) for row in np.lexsort((-np.nan_to_num(likeness), summary.has_doubts)) if is_right[row]]
    firsts = [next((row for row in order if summary.labels[row] == c), None) for c in summary.largest_classes(_TYPICAL)]
    return [row for row in firsts if row is not None] or order[:2]


def _odd_rows(summary: Summary, likeness: NDArray[np.float64], is_right: Rows) -> list[int]:
    """Those far less like their class than is usual in it, the oddest first. Wrong ones are listed elsewhere."""
    usual = {label: np.median(likeness[summary.labels == label]) for label in set(summary.labels)}
    is_odd = likeness < _UNLIKE * np.array([usual[label] for label in summary.labels])
    return [int(row) for row in np.argsort(likeness) if is_odd[row] and is_right[row] and summary.has_strips[row]]


def _frequency(summary: Summary, label: str | None, correct: bool | None) -> object:
    panel = "How often each step is in a strip", summary.frequency(label, correct=correct)
    return frequency_picture([panel], summary.feature_ranking(label, correct=correct), MAX_LANES)


def _changes(now: Summary, before: Summary) -> dict[str, Any]:
    """Features are matched by name. Where a feature's share holds, what about it matters may still change."""
    new, old = (_weights(summary) for summary in (now, before))
    features = [Change(name, new[name], old[name]) for name in {**new, **old}]
    features.sort(key=lambda change: -abs(change.now - change.before))
    moved = [change for change in features if _is_notable(change)]
    steady = {change.text for change in features} - {change.text for change in moved}
    ours, theirs = ([each for each in summary.reliances() if each.name in steady] for summary in (now, before))
    gained = [Change(each.text, _weight_of(each, ours), _weight_of(each, theirs)) for each in _leading(ours)]
    lost = [Change(each.text, _weight_of(each, ours), _weight_of(each, theirs)) for each in _leading(theirs)]
    return {
        "gained": [each for each in moved + gained if each.now > each.before and _is_notable(each)],
        "lost": [each for each in moved + lost if each.now < each.before and _is_notable(each)],
        "features": [change for change in features if change.now or change.before],
        "accuracy": None if before.correct is None else float(before.correct.mean()),
    }


def _weights(summary: Summary) -> dict[str, float]:
    weights: dict[str, float] = defaultdict(float)
    for rank in summary.feature_ranking():
        weights[rank.name] += rank.weight
    return weights


def _leading(reliances: list[Reliance]) -> list[Reliance]:
    return [each for each in reliances if each.weight >= _NOTABLE]


def _weight_of(wanted: Reliance, reliances: list[Reliance]) -> float:
    aspects = ("values", "level") if wanted.aspect in ("values", "level") else (wanted.aspect,)  # as they are pooled
    alike = (each for each in reliances if each.name == wanted.name and each.aspect in aspects)
    return sum(each.weight for each in alike if not are_unlike(each.period, wanted.period))


def _is_notable(change: Change) -> bool:
    return max(change.now, change.before) >= max(_NOTABLE, _CHANGE * min(change.now, change.before))
