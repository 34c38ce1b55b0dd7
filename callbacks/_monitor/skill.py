"""How well a model's outputs tell samples apart, whatever the classes' frequencies or the labels' unit."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from captum_cgs import Output
from captum_cgs._runs import Samples


class Answers(NamedTuple):
    """(samples, values) each: log-probabilities beside ones at the true classes, or else outputs beside labels."""

    given: Tensor
    true: Tensor


class Skill(NamedTuple):
    error: float  # 0 for a perfect model, and 1 for one that guesses
    margin: float  # the covariance of outputs and labels, to which the parts of a sample add their shares
    measure: str  # a figure that readers know
    value: float
    samples: float  # how many it is worth: a rare class makes many samples few


def answers_of(samples: Samples, outputs: Tensor, kind: Output, class_names: Sequence[str] | None) -> Answers | None:
    """None where the labels do not tell what the outputs should be."""
    labels, truth, values = samples.labels, samples.label_values, outputs.double().reshape(len(samples), -1)
    if not kind.is_classifier:
        if truth is None or truth.shape == values.shape:
            return None if truth is None else Answers(values, truth)
        return Answers(values.mean(1, keepdim=True), truth.nanmean(1, keepdim=True))  # as with quantiles
    if isinstance(labels, list) and class_names is not None and set(labels) <= set(class_names):
        labels = torch.tensor([list(class_names).index(label) for label in labels], device="cpu")
    given = kind.logits(outputs).double().log_softmax(-1).flatten(1)
    if kind.is_independent and truth is not None and truth.shape == values.shape:
        return Answers(given, torch.stack([1 - truth, truth], -1).flatten(1))
    if isinstance(labels, Tensor):
        with suppress(ValueError):
            return Answers(given, kind.chosen_classes(labels, tuple(outputs.shape)).flatten(1).double())
    return None


def errors_of(answers: Answers, kind: Output) -> Tensor:
    """How wrong each prediction is."""
    given, true = answers
    if kind.is_classifier:
        return -(given * true).sum(1)
    if ((true == 0) | (true == 1)).all():  # the outputs may be logits
        return ((1 - 2 * true) * (given - 0.5)).mean(1)
    return (given - true).abs().nanmean(1)


def skill_of(answers: Answers, kind: Output) -> Skill:
    """Samples for which the model gives NaN are left out."""
    given, true = (each[answers.given.isfinite().all(1)] for each in answers)
    given, true = given - given.mean(0), (true - true.nanmean(0)).nan_to_num(0)
    margin = float((given * true).sum(1).mean())
    if not kind.is_classifier:
        correlation = float((given * true).sum() / (given.norm() * true.norm()))
        return Skill(distance(correlation), margin, "correlation with the labels", correlation, len(given))
    # For each two samples of different classes: the log-odds that they have their own labels, and not each other's.
    products, differences = given @ true.T, torch.cdist(true, true, 1) / 2
    gains = products.diagonal()[:, None] - products
    log_odds = ((gains + gains.T) / differences)[differences > 0]
    error = float(torch.nn.functional.softplus(-log_odds).mean()) / math.log(2)
    return Skill(error, margin, "AUC", float(log_odds.sign().mean() + 1) / 2, len(log_odds) / max(len(given), 1))


def distance(correlation: float) -> float:
    """The root mean square difference of two standardised variables."""
    return math.sqrt(abs(2 - 2 * correlation))
