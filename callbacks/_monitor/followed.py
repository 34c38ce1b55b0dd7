"""Choose the samples to follow: some that cover the classes or the target's range, and the most wrong one."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_TELLING = 0.8  # the sample at this quantile has what a fifth of its class have, and is no outlier


class Profile(NamedTuple):
    """What the choice needs to know of a sample."""

    key: str
    label: Hashable  # None if it has no class
    level: float  # its target, or without one its prediction
    error: float
    peaks: NDArray[np.float32]  # how far up and down each feature reaches


def choose(profiles: Sequence[Profile], count: int, before: Sequence[str]) -> list[str]:
    """The fingerprints to follow. Those from `before` keep their order, and new ones fill up."""
    by_key = {each.key: each for each in sorted(profiles, key=lambda each: each.key)}
    judged = [each for each in by_key.values() if not math.isnan(each.error)]
    worst = [max(judged, key=lambda each: each.error)] if judged and min(count, len(by_key)) > 1 else []
    others = [each for each in by_key.values() if not worst or each is not worst[0]]
    room = count - len(worst)
    if all(each.label is not None for each in others):
        covering = _of_each_class(others, room, covered=worst[0].label if worst else None)
    else:
        ranked = sorted(others, key=lambda each: each.level)
        covering = [ranked[round(place)] for place in np.linspace(len(ranked) - 1, 0, min(room, len(ranked)))][::-1]
    keys = [*(key for key in before if key in by_key), *(each.key for each in covering + worst)]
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
