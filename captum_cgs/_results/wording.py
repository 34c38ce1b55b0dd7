"""An explanation in sentences."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from captum_cgs._inputs.labels import class_name
from captum_cgs._results.formatting import counted, number, number_range, percent, stamps

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation
    from captum_cgs._results.strip import Strip

_BASELINE_NOTES = {
    "zero": "Masked cells become zero, so values that are zero already cannot show.",
    "median": "Masked cells become their feature's median in this sample, so a level that lasts throughout cannot "
    "show. A Background shows levels.",
    "background": "Masked cells take their values from {draws}, so what is usual among those cannot show.",
    "given": "Masked cells become the given baseline, so values that equal it cannot show.",
}
_BASELINE_WORDS = {"background": "a usual", "median": "its median of"}
_SMALL_CHANGE, _ROUNDING = 0.05, 1e-6


def answer(why: Explanation) -> list[str]:
    """The headline, and then the strongest strip."""
    has_more = why.strips and why.stored_summary is None
    return [*headline(why), describe(why, why.strips[0])] if has_more else headline(why)


def headline(why: Explanation) -> list[str]:
    """What the strips speak for, and what masking them does."""
    if why.stored_summary is not None:
        return [why.stored_summary]
    if why.strips:
        return _change(why, why.masked_prediction, "with the strips masked")
    reason = f"There are no strips: {_reason_for_no_strips(why)}."
    if why.reference_prediction is None:  # no rows were left for it, or the model failed there
        return [reason]
    return [reason, *_change(why, why.reference_prediction, "with everything masked")]


def baseline_note(why: Explanation) -> list[str]:
    if why.stored_summary is not None:
        return []
    return [_BASELINE_NOTES[why.baseline].format(draws=counted(len(why.draws), "background sample"))]


def describe(why: Explanation, strip: Strip) -> str:
    given, baseline = values(why, strip)
    sentence = f"{strip.name} was {given} against {_BASELINE_WORDS.get(why.baseline, 'a baseline of')} {baseline}"
    if span := when(why, strip):
        sentence += f" from {span}" if strip.length > 1 and why.times_of(strip.feature) is not None else f" at {span}"
    if math.isnan(strip.contribution):
        return f"{sentence}."
    if is_one_class(why) and abs(share := points(why, strip)) >= 1:
        amount = f"{counted(round(abs(share)), 'point')} of probability"
    else:
        amount = number(abs(strip.contribution), "in log-odds" if why.quantity == "log_odds" else unit(why))
    if why.quantity == "custom":
        amount += " of the objective's score"
    elif why.target is None:
        amount += " on average"
    return f"{sentence}, which {'adds' if strip.contribution >= 0 else 'takes off'} {amount}."


def when(why: Explanation, strip: Strip) -> str:
    """The strip's first and last time. Nothing for the whole of a value that never changes."""
    series = why.series[strip.feature]
    if strip.length == len(series) and len(np.unique(series)) == 1:
        return ""
    if (times := why.times_of(strip.feature)) is None:
        return strip.steps
    return " to ".join(stamps(times, sorted({strip.start, strip.stop - 1})))


def values(why: Explanation, strip: Strip) -> tuple[str, str]:
    """The strip's mean and the baseline's. Where a mean would hide a swing to both sides, its range instead."""
    given, baseline = (rows[strip.feature][strip.start : strip.stop] for rows in (why.series, why.baseline_series))
    known, mean, usual = given[np.isfinite(given)], _mean(given), _mean(baseline)
    changes = (given - baseline)[np.isfinite(given) & np.isfinite(baseline)]
    if abs(changes.sum()) < 0.5 * np.abs(changes).sum() and known.min() < known.max():
        return number_range(known.min(), known.max(), why.unit_of(strip.feature)), number(usual)
    return number(mean, why.unit_of(strip.feature), beside=usual), number(usual, beside=mean)


def is_one_class(why: Explanation) -> bool:
    """Whether `value` is the log-odds of one class, and so stands for a probability."""
    return why.quantity == "log_odds" and why.target is not None


def points(why: Explanation, strip: Strip) -> float:
    """A contribution in percentage points, which add up to the change in probability and never pass 100.

    All that pushes its way is one player, and all that pushes back another. The first one's Shapley value in
    probability is shared out as the log-odds are.
    """
    parts = [why.rest, *(each.contribution for each in why.strips + why.against)]
    side = sum(part for part in parts if part * strip.contribution > 0)
    first = probability(why.reference + side) - probability(why.reference)
    last = probability(why.value) - probability(why.value - side)
    return 50 * (first + last) * strip.contribution / (side or 1)


def probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def quantity(why: Explanation) -> str:
    """What `value` and the contributions measure, as a label."""
    if why.target is not None and why.quantity == "log_odds":
        return f"Log-odds of {_class(why, why.target)}"
    if why.quantity == "log_odds":
        return "Mean log-odds of the classes explained"
    if why.target is not None:
        return _output(why, why.target)
    if why.quantity == "custom":
        return "The objective's score, negated"
    if why.objective == "drop":
        return "The mean of the target outputs"
    return f"{_all_outputs(why)}, averaged by how far each value moves"


def unit(why: Explanation) -> str:
    return why.output_unit if why.quantity in ("output", "weighted_mean") else ""


def _reason_for_no_strips(why: Explanation) -> str:
    way = why.value - why.reference
    scale = 1 if why.quantity == "log_odds" else max(abs(why.value), abs(why.reference))
    is_small = abs(way) <= max(_SMALL_CHANGE * scale, _ROUNDING)
    if why.against or (way < 0 and not is_small and why.objective != "squared_error"):
        return "the inputs only push the other way"
    if is_small:
        return "the inputs hardly move the prediction"
    return f"nothing stood out in {counted(why.rows, 'model row')}"


def _change(why: Explanation, masked: Tensor, how: str) -> list[str]:
    before, after = why.probabilities(why.prediction), why.probabilities(masked)
    if before is None or after is None:
        return [_change_in_output(why, masked, how)]
    if why.quantity == "log_odds":
        return _change_in_probability(why, before, after, how)
    if why.target is not None and before.shape == (1, why.prediction.numel()):  # that output is a class's logit
        return [_change_in_output(why, masked, how), *_change_in_probability(why, before, after, how)]
    return [_change_in_output(why, masked, how)]


def _change_in_probability(why: Explanation, before: Tensor, after: Tensor, how: str) -> list[str]:
    index = int((before - after).argmax()) if why.target is None else why.target
    decision, chosen = divmod(index, before.shape[1])
    subject = f"{_class(why, index)}, which falls most," if why.target is None else _class(why, index)
    given, changed = percent(float(before[decision, chosen])), percent(float(after[decision, chosen]))
    sentences = [f"The probability of {subject} is {given} as given, and {changed} {how}."]
    if before.shape[1] > 2 and (leader := int(after[decision].argmax())) != chosen:
        share = percent(float(after[decision, leader]))
        sentences.append(f"Class {class_name(leader, why.class_names)} then leads, at {share}.")
    return sentences


def _change_in_output(why: Explanation, masked: Tensor, how: str) -> str:
    before, after = why.prediction.flatten().double(), masked.flatten().double()
    index, which = _most_moved(why, (before - after).nan_to_num()) if why.target is None else (why.target, "")
    subject, old, new = _output(why, index), float(before[index]), float(after[index])
    if why.target is None and why.objective == "drop":  # the output that moves most may be none of the targets
        subject, old, new, how = quantity(why), why.value, why.reference, "with everything masked"
    elif why.target is None and len(before) > 1:
        subject += f", which {which},"
    given, changed = number(old, why.output_unit, beside=new), number(new, why.output_unit, beside=old)
    return f"{subject} is {given} as given, and {changed} {how}."


def _most_moved(why: Explanation, changes: Tensor) -> tuple[int, str]:
    """An output that goes the way of the strips' contributions, so that the sentences agree."""
    added = float(np.nansum([strip.contribution for strip in why.strips]))
    if (changes * added).max() > 0:
        return int((changes * added).argmax()), f"the strips {'raise' if added > 0 else 'lower'} most"
    return int(changes.abs().argmax()), "moves most"


def _class(why: Explanation, index: int) -> str:
    """The class at a flat index into (decisions, classes)."""
    assert why.output is not None
    decisions, classes = why.output.logits(why.prediction[None])[0].shape
    decision, chosen = divmod(index, classes)
    if not why.output.is_independent or (decisions == 1 and len(why.class_names or ()) == 2):
        name = f"class {class_name(chosen, why.class_names)}"
        return f"{name} at output step {decision}" if decisions > 1 else name
    place = [int(axis) for axis in np.unravel_index(decision, why.prediction.shape or (1,))]
    axis = (why.output.class_axis or -1) % (len(place) + 1) - 1
    label = f"label {class_name(place.pop(axis), why.class_names)}" + (f" at output {place}" if place else "")
    return label if chosen else f"the absence of {label}"


def _output(why: Explanation, index: int) -> str:
    """The output at a flat index."""
    if why.forecast_feature is not None:
        times = why.forecast_times
        ahead = f"{counted(index + 1, 'step')} ahead" if times is None else stamps(times, [index])[0]
        return f"{_all_outputs(why)} for {ahead}"
    if why.class_names and len(why.class_names) == why.prediction.numel():
        return f"{_all_outputs(why)} for {why.class_names[index]}"
    if why.prediction.numel() == 1:
        return _all_outputs(why)
    place = [int(axis) for axis in np.unravel_index(index, why.prediction.shape)]
    return f"{why.output_name or 'Output'} {place}"


def _all_outputs(why: Explanation) -> str:
    return (why.output_name or "The output") if why.forecast_feature is None else f"The forecast of {why.output_name}"


def _mean(series: np.ndarray) -> float:
    known = series[np.isfinite(series)]
    return float(known.mean()) if len(known) else math.nan
