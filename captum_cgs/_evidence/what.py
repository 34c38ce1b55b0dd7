"""Ask the model which parts of the leading features matter: a level, a trend, a rhythm or noise."""

from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import signals, tuning
from captum_cgs._evidence.baseline import Baseline
from captum_cgs._evidence.features import Features
from captum_cgs._evidence.game import Game, Part
from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs.search._space import Floats


class Reason(NamedTuple):
    feature: int
    aspect: str
    part: Floats  # for each of the feature's cells
    share: float  # of its feature's
    period: float = np.nan


def find_reasons(sample: Sample, oracle: Oracle, baseline: Baseline, features: Features) -> Asking[list[Reason]]:
    """Try each part alone, and the sample without it. A feature whose parts do not hold its share gets no reason."""
    sizes, difference = np.abs(features.shares), sample.difference(baseline.values)
    leading = features.read[sizes[features.read] >= tuning.LEADING * sizes.max()]
    splits: dict[int, tuple[list[str], Floats]] = {}
    parts: list[Part] = []
    for feature in leading[sample.is_continuous[leading]][: tuning.MOST_LEADING].tolist():
        cells = sample.cells_of(feature)
        is_known = np.isfinite(sample.known[cells] - baseline.values[cells])
        if is_known.sum() < 2 * tuning.LEAST_PERIODS or not np.ptp(difference[cells][is_known]):
            continue
        # The sample's own levels leave it no offset.
        kinds, values = split(difference[cells], is_known, has_level=baseline.edits[feature] in ("zero", "given"))
        if 8 * (len(parts) + len(values)) <= oracle.rows_left:
            splits[feature] = kinds, values
            parts += [Part(cells, each, np.array([player])) for player, each in enumerate(values, len(parts))]
    if not parts:
        return []
    game = Game(sample, oracle, baseline.values[None], np.full(sample.layout.cells, len(parts)), parts)
    alone, without = yield from game.pairs(np.eye(len(parts), len(parts) + 1, dtype=bool))
    shares = np.nan_to_num(alone - baseline.change @ oracle.weights) - np.nan_to_num(without)
    reasons = []
    for feature, (kinds, values) in splits.items():
        own, shares = np.split(shares, [len(kinds)])
        own = (own * np.sign(features.shares[feature]) - oracle.tolerance).clip(0)
        series = sample.known[sample.cells_of(feature)]
        # Pulses are worth listing one by one only where there is little else to list.
        found = _reasons(feature, kinds, values, own / (own.sum() or 1), series, len(leading) <= 2)
        reasons += found if sum(reason.share for reason in found) >= tuning.NAMED else []
    return reasons


def split(series: Floats, is_known: np.ndarray, *, has_level: bool) -> tuple[list[str], Floats]:
    """The kinds and values of parts that add up to it: its level, its trend, its slow movement, and faster bands.

    An event leaves a mean and a slope too. They count as parts only where they outweigh the slow movement, or
    where most of the series has that level.
    """
    steps = np.flatnonzero(is_known)
    span = np.arange(steps[0], steps[-1] + 1)
    filled, ramp = np.interp(span, steps, series[steps]), span - span.mean()
    lines = {"level": np.full(len(span), filled.mean()), "trend": ramp * (ramp @ filled) / (ramp @ ramp)}
    bands = signals.bands(filled - lines["level"] - lines["trend"], tuning.BAND, tuning.LEAST_PERIODS)
    slow, level = bands[0] @ bands[0] + 1e-300, filled.mean()
    is_offset = len(span) * level**2 > slow or abs(np.median(filled) - level) < abs(level) / 3
    counts = {"level": has_level and is_offset, "trend": lines["trend"] @ lines["trend"] > 3 * slow}
    named = {kind: line for kind, line in lines.items() if counts[kind]}
    bands[0] += sum(line for kind, line in lines.items() if kind not in named)
    parts = np.zeros((len(named) + len(bands), len(series)))
    parts[:, steps] = np.vstack([*named.values(), bands])[:, steps - steps[0]]
    return [*named, "slow", *["band"] * (len(bands) - 1)], parts


def _reasons(
    feature: int, kinds: list[str], parts: Floats, shares: Floats, series: Floats, lists_pulses: bool
) -> list[Reason]:
    slow = kinds.index("slow")
    reasons = [Reason(feature, kinds[line], parts[line], shares[line]) for line in range(slow)]
    left = shares * (np.arange(len(shares)) >= slow)
    while left.sum() >= tuning.REASON:
        first = last = top = int(left.argmax())
        while first > slow and left[first - 1] >= tuning.NEIGHBOUR * left[top]:
            first -= 1
        while last + 1 < len(left) and left[last + 1] >= tuning.NEIGHBOUR * left[top]:
            last += 1
        joined = slice(first, last + 1)
        if first > slow and left[joined].sum() >= tuning.REASON:
            aspect, period = name_of(part := parts[joined].sum(0), series, lists_pulses=lists_pulses)
            reasons.append(Reason(feature, aspect, part, left[joined].sum(), period))
        left[joined] = 0
    return [reason for reason in reasons if reason.share >= tuning.REASON and reason.aspect != "values"]


def name_of(part: Floats, series: Floats, *, lists_pulses: bool) -> tuple[str, float]:
    """The aspect and period of some bands, judged where they are strong: "values" if they are pieces of events."""
    period, _ = signals.peak(part)
    strength = signals.moving_mean(part**2, round(period))
    is_strong = (strength >= strength.mean() / 2 + strength.max() / 10) & ~np.isnan(series)
    if is_strong.sum() < tuning.LEAST_PERIODS * period:
        return "values", np.nan
    own, movement = part[is_strong], series[is_strong] - np.median(series[is_strong])
    energy, whole = own @ own, movement @ movement
    is_absent = own @ movement < energy / 2  # the baseline has it, as a usual cycle does where a sensor sticks
    is_sparse = np.median(np.abs(movement)) < tuning.SPARSE * np.sqrt(whole / len(own))
    if is_absent or (lists_pulses and is_sparse and energy > whole / 4):
        return "values", np.nan
    strong = np.flatnonzero(is_strong)
    period, narrowness = signals.peak((part * is_strong)[strong[0] : strong[-1] + 1])
    if narrowness > (tuning.NARROW if period < tuning.FINE else tuning.NARROW / 2):
        return "rhythm", period
    return "noise" if period < tuning.FINE else "values", np.nan
