"""Find where the evidence lies: try random sets, regress, outline, and look closer until the outline settles."""

from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.features import Features
from captum_cgs._evidence.lanes import Lanes
from captum_cgs._evidence.oracle import Asking
from captum_cgs._evidence.outline import Run, as_mask, outline
from captum_cgs.search._regression import Regression, closeness, smoothed
from captum_cgs.search._space import Floats, Masks

_FAR = 1e3  # in steps: the distance between two lanes


class Located(NamedTuple):
    """Arrays and runs are in the positions of the lanes."""

    runs: list[Run]
    demand: int  # the runs that there are to find, before any are joined
    is_wide: bool  # whether the evidence is spread over many features
    noise: float
    shares: Floats
    errors: Floats  # their standard deviations
    smooth: Floats  # the shares, averaged with their neighbours
    prices: Floats  # the share that a position must have to belong to a run
    nearness: Floats  # from 0 to 1, how near it is to the largest shares


def locate(
    lanes: Lanes,
    features: Features,
    way: float,
    pairs: int,
    edge_price: float,
    rng: np.random.Generator,
    hint: Floats | None = None,
) -> Asking[Located]:
    """From at most so many `pairs`. A `hint` is each unit's nearness to the evidence, by an earlier search."""
    firsts = lanes.firsts
    is_apart = (np.arange(len(firsts)) < tuning.MOST_SLOTS // 2) | (lanes.reason[firsts] >= 0)  # weak lanes share slots
    regression = Regression(firsts[is_apart], len(lanes))
    regression.add(np.ones((1, len(regression.starts)), bool), np.array([way]))
    leading = features.leading
    if features.is_resolved and len(leading) == 2:
        # The shares of two players are exact. Random sets can miss one, as when cutting an event makes new edges.
        members = lanes.sample.units.space.feature[lanes.unit[regression.starts]] == leading[:, None]
        regression.add_totals(members, features.shares[leading])
    amplitude, grain = np.sqrt(lanes.share + tuning.FLOOR / 2), lanes.grain
    if hint is not None:
        amplitude, grain = _focused(regression, lanes, hint[lanes.unit].clip(0, 1))
    count = int(np.clip(tuning.PAIRS_PER_RUN * lanes.share[firsts].sum(), tuning.FIRST_PAIRS, 4 * tuning.FIRST_PAIRS))
    spent, found, mask = 0, None, np.zeros(len(lanes), bool)
    while True:
        _refine(regression, lanes, amplitude, grain, found)
        count, slots = min(count, pairs - spent), len(regression.starts)
        # The first round is the same for every seed, so that seeds agree more.
        kept = _sets(regression, lanes, count, found, rng if found else np.random.default_rng(0))
        game = lanes.game(np.arange(slots).repeat(regression.lengths), slots)
        alone, without = yield from game.pairs(np.column_stack([kept, np.ones(count, bool)]))
        regression.add(kept, alone - without)
        found, spent = _estimate(regression, lanes, amplitude, grain, edge_price), spent + count

        earlier, mask = mask, as_mask([run for run in found.runs if run.share > 0], len(lanes))
        can_be_exact = found.noise < tuning.EXACT and mask.sum() <= tuning.SLOTS
        overlap = (2 * (mask & earlier).sum() + 1e-9) / (mask.sum() + earlier.sum() + 1e-9)
        has_enough = spent > count and spent >= tuning.PAIRS_PER_RUN * found.demand
        is_settled = has_enough and overlap >= (1 if can_be_exact else tuning.SETTLED)
        if is_settled or spent >= pairs or (spent == count and not can_be_exact and _is_plain(found, regression, way)):
            return found
        amplitude, grain = _focused(regression, lanes, found.nearness)
        count = max(tuning.LATER_PAIRS, spent // 3)


def _is_plain(found: Located, regression: Regression, way: float) -> bool:
    """Whether one run holds the way, and is outlined finely enough that another round would hardly move it."""
    if len(found.runs) != 1 or found.noise > tuning.PLAIN:
        return False
    start, stop, share = found.runs[0]
    slots = regression.starts.searchsorted(stop) - regression.starts.searchsorted(start)
    return bool(share > tuning.UNDONE * way > 0 and slots >= min(tuning.FINE_RUN, (stop - start) / 2))


def _focused(regression: Regression, lanes: Lanes, nearness: Floats) -> tuple[Floats, Floats]:
    """How large each position's share is expected to be, and a grain that is fine enough for the evidence.

    Shares are large near those that were found, and in other features at the same time.
    """
    extent = max((nearness > 0.5).sum(), 1)
    floor = tuning.FLOOR * np.minimum(2 * extent / regression.lengths, 1).repeat(regression.lengths) ** 2
    in_time = np.bincount(lanes.step, nearness)
    alike = (in_time / (in_time.max() or 1) + tuning.FLOOR)[lanes.step] ** tuning.SAME_TIME
    return np.sqrt((nearness + floor) * alike), np.minimum(lanes.grain, max(extent / 8, 1))


def _refine(regression: Regression, lanes: Lanes, amplitude: Floats, grain: Floats, found: Located | None) -> None:
    """Split the slots that could hold most, and those at the ends of the runs."""
    slots = min(tuning.SLOTS + 6 * (regression.pairs - 1), tuning.MOST_SLOTS)
    slots = tuning.SLOTS if len(regression.starts) > tuning.MOST_SLOTS or (found and found.demand < 3) else slots
    regression.refine(amplitude**2 * (lanes.size + 0.5) / grain, slots, grain)
    if found and len(found.runs) <= tuning.MOST_STRIPS:
        ends = np.zeros(len(lanes) + 1, bool)
        ends[[end for run in found.runs for end in run[:2]]] = lanes.linked.any()
        for _ in range(2):
            regression.halve(ends[regression.starts] | ends[regression.starts + regression.lengths])


def _sets(regression: Regression, lanes: Lanes, count: int, found: Located | None, rng: np.random.Generator) -> Masks:
    """Random blocks; later, random parts of what has been found, or outlines of draws from the posterior.

    A saturated network shows the ends of an event only when little else is kept, so small evidence is taken apart.
    Evidence in many runs has too many parts for that, and its shares are best measured near the answer.
    """
    starts = regression.starts
    lane = lanes.lane[starts] if lanes.lane[-1] < len(starts) else np.arange(len(starts))
    blocks = regression.blocks(count, tuning.LONGEST_BLOCK, rng) + lane
    chances = np.take_along_axis(rng.random((count, blocks.max() + 1)), blocks, 1)
    if found is None:
        return chances < rng.uniform(0.2, 0.5, (count, 1))
    kept = (chances < rng.uniform(0.1, 0.9, (count, 1))) & (found.nearness[starts] > 0.15)
    outlines = min(count * found.demand // tuning.PAIRS_PER_RUN, count)
    draws = found.smooth[starts] + tuning.EXPLORATION * found.errors[starts] * (chances[:outlines] - 0.5) * 12**0.5
    kept[:outlines] = draws > found.prices[starts] * np.exp(rng.uniform(-0.8, 1, (outlines, 1)))
    if found.is_wide:  # only the strongest will be listed, and read a few at a time
        is_listed = np.isin(lanes.lane[starts], lanes.lane[[run.start for run in found.runs[: tuning.MOST_STRIPS]]])
        kept[:outlines] &= is_listed & (rng.random((outlines, lane[-1] + 1)) < 0.6)[:, lane]
    return kept


def _estimate(regression: Regression, lanes: Lanes, amplitude: Floats, grain: Floats, edge_price: float) -> Located:
    starts, lengths = regression.starts, regression.lengths
    lane, reason = lanes.lane[starts], lanes.reason[starts]
    steps = np.where(lanes.linked, 1 / grain, _FAR).cumsum()
    places, warped = regression.sums(np.stack([steps, steps + (tuning.JUMP * lanes.jump).cumsum()])) / lengths
    signed, size = regression.sums(amplitude * np.stack([lanes.signed, lanes.size]))
    loadings = np.stack([signed, size * np.where(reason < 0, tuning.UNSIGNED, 1)]).astype(np.float32)
    ties = closeness(warped, tuning.LENGTH)
    prior = (loadings.T @ loadings) * (ties + np.float32(tuning.SHARED) * (lane[:, None] == lane))
    prior.flat[:: len(prior) + 1] += (tuning.ROUGH * size) ** 2
    shares, errors, noise = fit = regression.fit(prior)
    densities = shares / lengths
    smooth = smoothed(densities, lengths, closeness(warped, 1))

    runs, prices, demand, is_wide = outline(lanes, starts, fit, smooth, grain[starts], edge_price)
    nearness = smoothed(np.maximum(densities, -0.4 * densities), lengths, closeness(places, 2))
    nearness /= nearness.max() or 1
    bounds = np.append(starts, len(lanes)).tolist()
    per_position = np.stack([densities, errors / lengths, smooth, prices, nearness]).repeat(lengths, 1)
    runs = [Run(bounds[run.start], bounds[run.stop], run.share) for run in runs]
    return Located(runs, demand, is_wide, noise, *per_position)
