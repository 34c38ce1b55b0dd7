"""Choose the samples to follow: some that cover the classes or the target's range, and the most wrong one."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs import Output
from captum_cgs._runs import Samples

from .candidates import plain_labels
from .skill import answers_of, errors_of

_TELLING = 0.8  # the sample at this quantile has what a fifth of its class have, and is no outlier


class Profile(NamedTuple):
    """What the choice needs to know of a sample."""

    key: str
    label: Hashable  # None if it has no class
    level: float  # its target, or without one its prediction
    error: float  # NaN where the labels do not tell
    peaks: NDArray[np.float32]  # how far up and down each feature reaches


def profiles_of(samples: Samples, outputs: Tensor, kind: Output, class_names: Sequence[str] | None) -> list[Profile]:
    labels: Sequence[Hashable] | None = samples.label_names(kind, outputs.shape[1:], class_names)
    if labels is None and kind.is_independent and samples.labels is not None:
        labels = plain_labels(samples)
    elif labels is None and kind.is_classifier and (logits := kind.logits(outputs)).shape[1] == 1:
        labels = logits[:, 0].argmax(1).tolist()
    values = outputs.double().reshape(len(samples), -1) if samples.label_values is None else samples.label_values
    levels, answers = values.nanmean(1).tolist(), answers_of(samples, outputs, kind, class_names)
    errors = [math.nan] * len(samples) if answers is None else errors_of(answers, kind).tolist()
    return list(map(Profile, samples.keys, labels or [None] * len(samples), levels, errors, _peaks(samples).numpy()))


def choose(profiles: Sequence[Profile], count: int, before: Sequence[str]) -> list[str]:
    """The fingerprints to follow. Those from `before` keep their order, and new ones fill up."""
    by_key = {each.key: each for each in sorted(profiles, key=lambda each: each.key)}
    judged = [each for each in by_key.values() if not math.isnan(each.error)]
    worst = max(judged, key=lambda each: each.error) if judged and min(count, len(by_key)) > 1 else None
    others = [each for each in by_key.values() if each is not worst]
    room = min(count - (worst is not None), len(others))
    if all(each.label is not None for each in others):
        chosen = _of_each_class(others, room, covered=worst.label if worst else None)
    else:
        ranked = sorted(others, key=lambda each: each.level)
        places = np.linspace(len(ranked) - 1, 0, room)[::-1]  # a single one is the highest
        chosen = [ranked[round(place)] for place in places]
    keys = [key for key in before if key in by_key] + [each.key for each in (*chosen, worst) if each]
    return list(dict.fromkeys(keys))[:count]


def _of_each_class(profiles: list[Profile], count: int, covered: Hashable) -> list[Profile]:
    """The classes take turns. Each gives a sample with the peak that most sets it apart, then the next such peak.

    A shortcut may lie in only a part of a class, and be learnt long after this choice. A sample at random would
    often lack it. If there are too many classes, those that one peak tells apart best come first.
    """
    peaks = np.array([each.peaks for each in profiles])
    peaks = peaks / np.maximum(peaks.std(0), 1e-12)
    picks = []
    for label in dict.fromkeys(each.label for each in profiles):
        is_member = np.array([each.label == label for each in profiles])
        own = np.quantile(peaks[is_member], _TELLING, axis=0)
        gaps = own - np.quantile(peaks if is_member.all() else peaks[~is_member], _TELLING, axis=0)
        members = np.flatnonzero(is_member).tolist()
        for turn, peak in enumerate(np.resize(np.argsort(-gaps, kind="stable"), min(count, len(members)))):
            member = members.pop(int(np.abs(peaks[members, peak] - own[peak]).argmin()))
            picks.append((turn, turn == 0 and label == covered, -gaps[peak], member))
    return [profiles[member] for *_, member in sorted(picks)[:count]]


def _peaks(samples: Samples) -> Tensor:
    """(samples, 2 * features): each feature's highest value, and the negative of its lowest."""
    batch, peaks = samples.batch, []
    for part, inputs, free in zip(batch.layout.parts, batch.inputs, batch.maskable, strict=True):
        grid = part.to_grid(inputs.float().where(free, torch.nan))
        peaks += [side.nan_to_num(-torch.inf).amax(2).nan_to_num(0, 0, 0).cpu() for side in (grid, -grid)]
    return torch.cat(peaks, 1)
