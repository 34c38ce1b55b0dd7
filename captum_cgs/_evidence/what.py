"""Ask the model which parts of the leading features matter: a level, a trend, a rhythm or noise."""

from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import signals, tuning
from captum_cgs._evidence.baseline import Baseline
from captum_cgs._evidence.edits import FROM_OTHERS
from captum_cgs._evidence.features import Features
from captum_cgs._evidence.game import Game, Part
from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs.search._space import Floats


class Reason(NamedTuple):
    feature: int
    aspect: str
    period: float
    part: Floats  # for each of the feature's cells
    share: float  # of its feature's
    sway: float  # likewise, of all that its feature's parts move the output either way
    adds_up: bool = False  # whether those parts do as much alone as beside the others


def find_reasons(sample: Sample, oracle: Oracle, baseline: Baseline, features: Features) -> Asking[list[Reason]]:
    """Try each part alone, and the sample without it. A feature whose parts do not hold its share gets no reason."""
    leading, difference = features.leading, sample.difference(baseline.values)
    splits: dict[int, tuple[list[str], Floats]] = {}
    parts: list[Part] = []
    for feature in leading[sample.is_continuous[leading]][: tuning.MOST_LEADING].tolist():
        cells = sample.cells_of(feature)
        is_known = np.isfinite(sample.known[cells] - baseline.values[cells])
        if is_known.sum() < 2 * tuning.LEAST_PERIODS or not np.ptp(difference[cells][is_known]):
            continue
        # The sample's own levels leave it no offset.
        kinds, values = split(difference[cells], is_known, has_level=baseline.edits[feature] in ("zero", *FROM_OTHERS))
        if 5 * (len(parts) + len(values)) <= oracle.rows_left:
            splits[feature] = kinds, values
            parts += [Part(cells, each, np.array([player])) for player, each in enumerate(values, len(parts))]
    if not parts:
        return []
    game = Game(sample, oracle, baseline.values[None], np.full(sample.layout.cells, len(parts)), parts)
    alone, without = yield from game.pairs(np.eye(len(parts), len(parts) + 1, dtype=bool))
    effects = np.nan_to_num([alone - baseline.change @ oracle.weights, -without])
    reasons = []
    for feature, (kinds, values) in splits.items():
        own, effects = np.split(effects, [len(kinds)], 1)
        sways, lost = np.abs(own).sum(0), own.sum(0)
        # Where parts add up, one that pushes against its feature is as real as the others.
        is_additive = bool(np.abs(own[0] - own[1]).sum() < 0.01 * sways.sum())
        shares = ((sways if is_additive else lost * np.sign(features.strengths[feature])) - oracle.tolerance).clip(0)
        weights = np.array([each / (each.sum() or 1) for each in (shares, sways)])
        # Pulses are worth listing one by one only where there is little else to list.
        found = _reasons(feature, kinds, values, weights, sample.known[sample.cells_of(feature)], len(leading) <= 2)
        if sum(reason.share for reason in found) >= tuning.NAMED:
            reasons += [reason._replace(adds_up=is_additive) for reason in found]
    return reasons


def split(series: Floats, is_known: np.ndarray, *, has_level: bool) -> tuple[list[str], Floats]:
    """The kinds and values of parts that add up to it: its level, its trend, its slow movement, and faster bands.

    An event leaves a mean and a slope too. They count as parts only where most of the series has that level,
    and where the slope outweighs the slow movement.
    """
    steps = np.flatnonzero(is_known)
    span = np.arange(steps[0], steps[-1] + 1)
    filled, ramp = np.interp(span, steps, series[steps]), span - span.mean()
    tapered = ramp * np.sin(np.pi * (span - span[0] + 0.5) / len(span))  # or a season would tilt the line
    lines = {"level": np.full(len(span), filled.mean()), "trend": ramp * (tapered @ filled) / (tapered @ ramp)}
    bands = signals.bands(filled - lines["level"] - lines["trend"], tuning.BAND, tuning.LEAST_PERIODS)
    slow, level = bands[0] @ bands[0] + 1e-300, filled.mean()
    is_offset = np.median(filled) * level > level**2 * (1 / 3 if len(span) * level**2 > 3 * slow else 2 / 3)
    counts = {"level": has_level and is_offset, "trend": lines["trend"] @ lines["trend"] > 3 * slow}
    named = {kind: line for kind, line in lines.items() if counts[kind]}
    bands[0] += sum(line for kind, line in lines.items() if kind not in named)
    parts = np.zeros((len(named) + len(bands), len(series)))
    parts[:, steps] = np.vstack([*named.values(), bands])[:, steps - steps[0]]
    return [*named, "slow", *["band"] * (len(bands) - 1)], parts


def _reasons(
    feature: int, kinds: list[str], parts: Floats, weights: Floats, series: Floats, lists_pulses: bool
) -> list[Reason]:
    """The level, the trend, and each strong band with its neighbours. `weights` are the parts' shares and sways."""
    slow = kinds.index("slow")
    found = [(kinds[line], np.nan, [line]) for line in range(slow)]
    left = weights[0] * (np.arange(len(kinds)) >= slow)
    while left.sum() >= tuning.REASON:
        first = last = top = int(left.argmax())
        while first > slow and left[first - 1] >= tuning.NEIGHBOUR * left[top]:
            first -= 1
        while last + 1 < len(left) and left[last + 1] >= tuning.NEIGHBOUR * left[top]:
            last += 1
        joined = list(range(first, last + 1))
        if top > slow and left[joined].sum() >= tuning.REASON:
            aspect, period = name_of(parts[joined].sum(0), series, lists_pulses=lists_pulses)
            # Bands overlap, so a rhythm may show again in what its neighbours have of it.
            if same := [bands for _, known, bands in found if abs(known / period - 1) < 0.1]:
                same[0] += joined
            elif aspect == "rhythm" or (aspect == "noise" and first > slow):
                found.append((aspect, period, joined))
        left[joined] = 0
    reasons = [
        Reason(feature, aspect, period, parts[own].sum(0), *weights[:, own].sum(1)) for aspect, period, own in found
    ]
    return [reason for reason in reasons if reason.share >= tuning.REASON]


def name_of(part: Floats, series: Floats, *, lists_pulses: bool) -> tuple[str, float]:
    """The aspect and period of some bands, judged where they are strong: "values" if they are pieces of events."""
    period, *_ = signals.peak(part)
    strength = signals.moving_mean(part**2, round(period))
    is_strong = (strength >= strength.mean() / 2 + strength.max() / 10) & ~np.isnan(series)
    if is_strong.sum() < tuning.LEAST_PERIODS * period:
        return "values", np.nan
    own, movement = part[is_strong], series[is_strong] - np.median(series[is_strong])
    energy, whole = own @ own, movement @ movement
    is_absent = own @ movement < energy / 2  # the baseline has it, as a usual cycle does where a sensor sticks
    is_sparse = period > 5 and np.median(np.abs(movement)) < tuning.SPARSE * np.sqrt(whole / len(own))
    if is_absent or (lists_pulses and is_sparse and energy > whole / 4):
        return "values", np.nan
    strong = np.flatnonzero(is_strong)
    period, narrowness, height = signals.peak(part[strong[0] : strong[-1] + 1])
    if height > tuning.PROMINENT or narrowness > tuning.NARROW / (1 if period < tuning.FINE else 2):
        return "rhythm", period
    return "noise" if period < tuning.FINE else "values", np.nan
