"""A prediction in words: which class or output is explained, and what becomes of it without the strips."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from captum_cgs._inputs.labels import class_name
from captum_cgs._results.formatting import counted, number, number_range, percent, stamps

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation


class Outcome(NamedTuple):
    statement: str  # such as "Running (99%)" or "The output is 3"
    masked: str  # its figure without the strips, or for the baseline if there are none; "" if that is unknown
    passed_over: str = ""  # the class that is explained, if another is predicted


def outcome(why: Explanation) -> Outcome:
    outputs = why.masked_prediction if why.strips else why.reference_prediction
    value = why.masked_value if why.strips else why.reference
    if why.quantity == "weighted_mean" and why.objective == "drop":  # which outputs were the targets is not kept
        masked = "" if math.isnan(value) else number(value, unit(why), beside=why.value)
        return Outcome(f"The mean of the target outputs is {number(why.value, unit(why), beside=value)}", masked)
    if why.is_classifier and (why.target is None or explained_class(why) is not None):
        return _of_class(why, outputs, value)
    return _of_values(why, outputs)


def predicted_class(why: Explanation) -> int | None:
    """None unless the model makes one decision between classes."""
    probabilities = why.probabilities(why.prediction)
    return None if probabilities is None or len(probabilities) > 1 else int(probabilities.argmax())


def explained_class(why: Explanation) -> int | None:
    """The one class that the strips speak for, as a flat index into (decisions, classes)."""
    probabilities = why.probabilities(why.prediction)
    is_its_logit = probabilities is not None and probabilities.shape == (1, why.prediction.numel())
    return why.target if why.quantity == "log_odds" or is_its_logit else None


def is_one_class(why: Explanation) -> bool:
    """Whether `value` is the log-odds of one class, and so stands for a probability."""
    return why.quantity == "log_odds" and why.target is not None


def log_odds(why: Explanation) -> tuple[float, float, float]:
    """Of the one class that is explained: as given, for the baseline, and without the strips. NaN if there is none."""
    if is_one_class(why):
        return why.value, why.reference, why.masked_value
    if (index := explained_class(why)) is None or why.reference_prediction is None:
        return math.nan, math.nan, math.nan
    logits = torch.stack([why.prediction, why.reference_prediction, why.masked_prediction]).reshape(3, -1).double()
    others = logits[:, torch.arange(logits.shape[1], device="cpu") != index]
    value, reference, masked = (logits[:, index] - others.logsumexp(1)).tolist()
    return value, reference, masked


def probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def quantity(why: Explanation) -> str:
    """What `value` and the contributions measure."""
    if why.quantity == "log_odds":
        classes = "the classes explained, on average" if why.target is None else class_at(why, why.target)
        return f"the log-odds of {classes}"
    if why.quantity == "custom":
        return "the objective's score, negated"
    if why.target is None:
        return "the mean of the target outputs" if why.objective == "drop" else f"a weighted mean of {all_outputs(why)}"
    return _output(why, why.target) if explained_class(why) is None else f"the logit of {class_at(why, why.target)}"


def unit(why: Explanation) -> str:
    return why.output_unit if why.quantity in ("output", "weighted_mean") else ""


def ends(why: Explanation) -> tuple[str, str]:
    """The reference and the value, each with its unit or its probability."""

    def level(value: float, beside: float) -> str:
        text = number(value, unit(why), beside=beside)
        return f"{text} ({percent(probability(value))})" if is_one_class(why) else text

    return level(why.reference, why.value), level(why.value, why.reference)


def before_and_after(why: Explanation) -> tuple[str, str, str, str]:
    """What is explained, and its figure for the baseline, as given, and without the strips. It suits one number."""
    given = figure(why, why.value, why.reference)
    return subject(why), figure(why, why.reference, why.value), given, figure(why, why.masked_value, why.value)


def subject(why: Explanation) -> str:
    """What a `figure` is of."""
    is_class = why.target is not None and is_one_class(why)
    return f"the probability of {class_at(why, why.target or 0)}" if is_class else quantity(why)


def bound(why: Explanation, value: float) -> str:
    """As the user gave it."""
    return f"{100 * value:.10g}%" if is_one_class(why) else f"{value:,.10g} {unit(why)}".rstrip()


def figure(why: Explanation, value: float, beside: float) -> str:
    """A value of the quantity as a reader knows it: a class's is its probability."""
    return percent(probability(value)) if is_one_class(why) else number(value, unit(why), beside=beside)


def capitalised(why: Explanation, text: str) -> str:
    """The user's own names stay as they are, but for a leading article."""
    is_a_name = text in (why.class_names or ()) or (why.output_name and text.startswith(why.output_name))
    return text if is_a_name and not text.startswith("the ") else text[:1].upper() + text[1:]


def _of_class(why: Explanation, outputs: Tensor | None, log_odds: float) -> Outcome:
    before = why.probabilities(why.prediction)
    after = None if outputs is None else why.probabilities(outputs)
    assert before is not None
    index = predicted_class(why) if why.target is None else why.target
    others = ""
    if index is None:  # of several decisions, tell the one that the strips do most for
        index, others = int((before if after is None else before - after).argmax()), " among others"
    given, masked = float(before.flatten()[index]), math.nan if after is None else float(after.flatten()[index])
    if is_one_class(why) and not math.isnan(log_odds):  # over a Background, the mean log-odds are what add up
        masked = probability(log_odds)
    name, figure = class_at(why, index), "" if math.isnan(masked) else percent(masked)
    decision, classes = index // before.shape[1], before.shape[1]
    highest, leader = before[decision].max(0)
    if highest <= given:
        return Outcome(f"{capitalised(why, name)} ({percent(given)}){others}", figure)
    predicted = f"{class_at(why, decision * classes + int(leader))} ({percent(float(highest))})"
    return Outcome(f"The model predicts {predicted}, not {name} ({percent(given)})", figure, name)


def _of_values(why: Explanation, outputs: Tensor | None) -> Outcome:
    before = why.prediction.flatten().double().numpy()
    after = np.full_like(before, np.nan) if outputs is None else outputs.flatten().double().numpy()
    is_one = why.target is not None or len(before) == 1
    index = (why.target or 0) if is_one else _most_moved(why, np.nan_to_num(before - after))
    old, new = float(before[index]), float(after[index])
    masked = "" if math.isnan(new) else number(new, why.output_unit, beside=old)
    if is_one:
        return Outcome(f"{capitalised(why, _output(why, index))} is {number(old, why.output_unit, beside=new)}", masked)
    span = number_range(np.fmin.reduce(before), np.fmax.reduce(before), why.output_unit)
    if masked:
        masked += f" in place of {number(old, beside=new)} for {_place(why, index)}, where it moves most"
    return Outcome(f"{capitalised(why, all_outputs(why))} {'runs from' if ' to ' in span else 'is'} {span}", masked)


def _most_moved(why: Explanation, changes: np.ndarray) -> int:
    """An output that goes the way of the strips' contributions if any does, so that the figures agree."""
    along = changes * np.nansum([strip.contribution for strip in why.strips])
    return int((along if along.max() > 0 else np.abs(changes)).argmax())


def class_at(why: Explanation, index: int) -> str:
    """The class at a flat index into (decisions, classes)."""
    assert why.output is not None
    decisions, classes = why.output.logits(why.prediction[None])[0].shape
    decision, chosen = divmod(index, classes)
    if not why.output.is_independent or (decisions == 1 and len(why.class_names or ()) == 2):
        name = class_name(chosen, why.class_names)
        return f"class {name} at output step {decision}" if decisions > 1 else class_label(name)
    place = [int(axis) for axis in np.unravel_index(decision, why.prediction.shape or (1,))]
    axis = (why.output.class_axis or -1) % (len(place) + 1) - 1
    label = f"label {class_name(place.pop(axis), why.class_names)}" + (f" at output {place}" if place else "")
    return label if chosen else f"the absence of {label}"


def class_label(name: str) -> str:
    """A bare number would not read as a class."""
    return name if any(map(str.isalpha, name)) else f"class {name}"


def all_outputs(why: Explanation) -> str:
    return (why.output_name or "the output") if why.forecast_feature is None else f"the forecast of {why.output_name}"


def _output(why: Explanation, index: int) -> str:
    is_alone = why.prediction.numel() == 1 and why.forecast_feature is None
    return all_outputs(why) if is_alone else f"{all_outputs(why)} for {_place(why, index)}"


def _place(why: Explanation, index: int) -> str:
    """Of the output at a flat index."""
    if why.forecast_feature is not None:
        times = why.forecast_times
        return f"{counted(index + 1, 'step')} ahead" if times is None else stamps(times, [index])[0]
    if why.class_names and len(why.class_names) == why.prediction.numel():
        return why.class_names[index]
    return f"index {[int(axis) for axis in np.unravel_index(index, why.prediction.shape)]}"
