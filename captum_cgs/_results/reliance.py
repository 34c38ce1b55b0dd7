"""What many predictions rest on: their reasons, pooled by feature, kind and period."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from captum_cgs._results import phrases
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.reasons import period_bands

Records = NDArray[np.void]

_NUMBERS = [("row", "i8"), ("feature", "i8"), ("period", "f8"), ("seconds", "f8"), ("strength", "f8")]
_REASON = np.dtype([*_NUMBERS, ("aspect", "S6"), ("kind", "S10")])


class Reliance(NamedTuple):
    text: str  # such as "a rhythm of 1.1 Hz in gyroscope z"
    feature: int
    name: str
    aspect: str
    period: float  # the median, in steps; NaN if the aspect has none
    share: float  # of the samples, that rest on it
    weight: float  # its share of all their strips' contributions


def recorded(row: int, why: Explanation, *, is_against: bool) -> Records:
    """The reasons on one side."""
    records = []
    for reason in why.reasons:
        if reason.is_against == is_against:
            strip, seconds = reason.strip, phrases.period_in_seconds(why, reason.strip)
            records.append((row, strip.feature, strip.period, seconds, reason.strength, strip.aspect, reason.kind))
    return np.array(records, _REASON)


def pooled(reasons: Records, samples: int, names: Sequence[str], is_forecast: bool) -> list[Reliance]:
    """The strongest first."""
    topics = _topics(reasons)
    groups = np.split(reasons[np.argsort(topics)], np.bincount(topics).cumsum())[:-1]
    found, whole = [], reasons["strength"].sum() or 1
    for group in groups:
        middle = group[np.lexsort((group["kind"], group["period"]))[len(group) // 2]]  # of the commoner kind
        feature, period = int(middle["feature"]), float(middle["period"])
        text = phrases.gist(middle["kind"].decode(), names[feature], period, float(middle["seconds"]), is_forecast)
        share, weight = len(set(group["row"])) / samples, float(group["strength"].sum() / whole)
        found.append(Reliance(text, feature, names[feature], middle["aspect"].decode(), period, share, weight))
    return sorted(found, key=lambda each: (-each.weight, -each.share))


def likeness(reasons: Records, samples: int) -> NDArray[np.float64]:
    """For each row, how like the others' its reasons are: half in their features, half in aspects and periods too."""
    by_feature, by_topic = reasons["feature"], _topics(reasons)
    return (_cosines(reasons, by_feature, samples) + _cosines(reasons, by_topic, samples)) / 2


def _topics(reasons: Records) -> NDArray[np.int64]:
    """A number for each reason, shared by those of one feature, one kind and like periods."""
    kinds, kind_of_reason = np.unique(reasons["kind"], return_inverse=True)
    # High values and a high level are one finding.
    _, merged = np.unique([kind.removesuffix(b" level") for kind in kinds], return_inverse=True)
    bands = np.zeros(len(reasons), np.int64)
    for feature in np.unique(reasons["feature"][np.isfinite(reasons["period"])]):
        own = reasons["feature"] == feature
        bands[own] = period_bands(reasons["period"][own], reasons["strength"][own])
    keys = np.column_stack([reasons["feature"], merged[kind_of_reason], bands])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def _cosines(reasons: Records, topics: NDArray[np.int64], samples: int) -> NDArray[np.float64]:
    """Between each row's strengths by topic, and the sum of all other rows'. Each row is scaled to length 1."""
    (rows, columns), place = np.unique([reasons["row"], topics], axis=1, return_inverse=True)
    weights = np.bincount(place.ravel(), reasons["strength"].clip(1e-100))
    weights = weights / np.sqrt(np.bincount(rows, weights**2))[rows]
    whole, own = np.bincount(columns, weights), np.bincount(rows, weights**2, samples)
    shared = np.bincount(rows, weights * whole[columns], samples)
    others = np.square(whole).sum() - 2 * shared + own  # the squared length of the others' sum
    cosines = (shared - own) / np.sqrt(np.maximum(others, 1))
    return cosines.clip(0, 1) if len(rows) else np.ones(samples)  # rows that all rest on nothing are alike
