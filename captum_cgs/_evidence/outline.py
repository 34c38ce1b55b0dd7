"""Turn shares into runs that are as large as the evidence."""

from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.lanes import Lanes
from captum_cgs.search._regression import Fit
from captum_cgs.search._space import Floats, Indices, Masks


class Run(NamedTuple):
    start: int
    stop: int
    share: float


class Outline(NamedTuple):
    runs: list[Run]  # in slots, the strongest first
    prices: Floats  # for each slot, the share that a position must have to belong to a run
    demand: int  # the runs that there are to find, before any are joined
    is_wide: bool  # whether the evidence is spread over many features


def outline(lanes: Lanes, starts: Indices, fit: Fit, smooth: Floats, grain: Floats, edge_price: float) -> Outline:
    """Arrays are for each slot. `smooth` is the share of a position, averaged with its neighbours."""
    lengths, reason, linked = np.append(starts[1:], len(lanes)) - starts, lanes.reason[starts], lanes.linked[starts]
    # A level or a trend holds wherever it is read, whichever way each step pushes; so does a linear model's season.
    is_line = np.array([*(each.adds_up or each.aspect in ("level", "trend") for each in lanes.reasons), False])[reason]
    shares = np.where(is_line, (np.abs(fit.shares) - fit.errors / 2).clip(0), fit.shares)
    smooth = np.where(is_line, np.abs(smooth), smooth)
    is_static = (np.bincount(lanes.lane) == 1)[lanes.lane[starts]]
    means, prices, extents = _prices(lanes, starts, lengths, shares, smooth, is_static)
    edges = edge_price * tuning.EDGE * np.minimum(grain, (extents / 8).clip(1)) * np.where(reason < 0, 1, 1.6)
    edges /= 1 + tuning.JUMP * lanes.jump[starts]
    ends, sums = 1 * (linked != np.append(linked[1:], False)), np.append(0, fit.shares.cumsum())

    def runs_at(prices: Floats, edges: Floats) -> list[Run]:
        # The end of a series costs as any other, or runs would reach for it.
        costs = prices * lengths + edges * ends - tuning.BENEFIT * fit.errors * ~is_line
        runs = [Run(start, stop, sums[stop] - sums[start]) for start, stop in best_runs(shares, costs, edges, linked)]
        return sorted(runs, key=lambda run: -max(run.share, -run.share / 2))

    # Evidence of one cell may be too small to pay for its two ends.
    runs = runs_at(prices, means * edges) or runs_at(prices, 0 * edges)[:1]
    faint = tuning.FAINT * abs(runs[0].share) if runs else 0
    runs = [run for run in runs if abs(run.share) > faint / (3 if is_static[run.start] else 1)]
    features = lanes.sample.units.space.feature[lanes.unit[starts[[run.start for run in runs if run.share > 0]]]]
    held = np.array([max(run.share, 0) for run in runs]) / (smooth.clip(0) @ lengths or 1)
    is_spread = held[: tuning.MOST_STRIPS].sum() < tuning.HELD
    is_in_many = len(set(features)) > 2
    if is_in_many and not lanes.sample.aspects:
        # A mask of cells need not be short enough to read out, so it takes the surest cells wherever they lie.
        prices = tuning.MOST_PRICE * means + tuning.BENEFIT * fit.errors / lengths
        runs = [run for run in runs_at(prices, means * edges * tuning.CELL_EDGE) if abs(run.share) > faint / 3]
        return Outline(runs, prices, len(runs), False)
    if is_in_many and lanes.sample.aspects and is_spread:
        wide = runs_at(0 * prices, 1.5 * means * edges)
        (share, size), (wider_share, wider_size) = (_listed(each, lengths) for each in (runs, wide))
        # Sharp events in many features gain little by being widened.
        if (wider_share - share) * size >= tuning.WIDER * share * (wider_size - size):
            return Outline(wide, 0 * prices, len(runs), True)

    # Beside a sharp event, a long and faint one may hold as much. It must stand out from the usual share.
    taken = as_mask(runs, len(starts))
    others = (reason < 0) & ~taken & ~is_static
    left = shares * others
    if max(np.bincount(lanes.lane[starts], side.clip(0)).max() for side in (left, -left)) > faint:
        order = np.abs(smooth[others]).argsort()
        middle = order[lengths[others][order].cumsum().searchsorted(lengths[others].sum() / 2)]
        low = (tuning.STANDS_OUT * np.abs(smooth[others][middle])).clip(prices / 5, prices)
        found = runs_at(low, low / tuning.PRICE * edges)
        runs += [run for run in found if abs(run.share) > faint and not taken[run.start : run.stop].any()]
    return Outline(runs, prices, len(runs), False)


def _listed(runs: list[Run], lengths: Indices) -> tuple[float, int]:
    """The share and the size of the evidence in the strongest runs."""
    listed = [run for run in runs[: tuning.MOST_STRIPS] if run.share > 0]
    return sum(run.share for run in listed), sum(lengths[run.start : run.stop].sum() for run in listed)


def _prices(
    lanes: Lanes, starts: Indices, lengths: Indices, shares: Floats, smooth: Floats, is_static: Masks
) -> tuple[Floats, Floats, Floats]:
    """For each slot, the mean share of the evidence that it is held against, its price, and that evidence's extent.

    Each aspect and each static value has its own. That of values rises with the shares that lie around the evidence.
    """
    lane, means, extents = lanes.lane[starts], np.abs(smooth), np.ones(len(starts))
    prices = np.zeros(len(starts))
    aspects = np.array([*(each.aspect for each in lanes.reasons), "values"])
    for aspect in set(aspects.tolist()):
        if (own := (aspects == aspect)[lanes.reason[starts]] & ~is_static).any():
            # All series have some noise throughout, which would drag a plain mean down to it.
            means[own], extents[own] = mean, _ = strength(smooth[own], lengths[own], by_share=aspect == "noise")
            prices[own] = tuning.PRICE * mean
            if aspect == "trend":  # its middle is near nothing
                prices[own] = tuning.LEAST_PRICE * mean
            elif aspect == "values":
                around = (lane == lane[own][np.abs(smooth[own]).argmax()]) & (np.abs(smooth) < tuning.PRICE * mean)
                usual = np.abs(shares[around]).sum() / max(lengths[around].sum(), 1)
                prices[own] = min(tuning.LEAST_PRICE * mean + tuning.STANDS_OUT * usual, tuning.MOST_PRICE * mean)
    return means, prices, extents


def whole_facts(lanes: Lanes, runs: list[Run], shares: Floats) -> list[Run]:
    """A level, a trend, a steady rhythm, and a constant among features that vary, are each one fact.

    That holds where much of one counts, and the rest of it is read too.
    """
    sample, firsts = lanes.sample, lanes.firsts
    varies = np.concatenate([np.fmax.reduce(grid, 1) > np.fmin.reduce(grid, 1) for grid in sample.grids(sample.known)])
    bounds = np.append(firsts, len(lanes)).tolist()
    for lane in {lanes.lane[run.start] for run in runs}:
        start, stop = bounds[lane : lane + 2]
        aspect = lanes.reasons[lanes.reason[start]].aspect if lanes.reason[start] >= 0 else "values"
        is_constant = varies.any() and not varies[sample.units.space.feature[lanes.unit[start]]]
        own = [run for run in runs if start <= run.start < stop]
        inside, sizes = as_mask(own, len(lanes))[start:stop], np.abs(shares[start:stop])
        outside, covered = sizes[~inside].sum() / sizes.sum(), inside.mean()
        is_read = outside > tuning.FAINT / 3
        is_line = aspect in ("level", "trend") and covered > (1 / 3 if is_read else 0.8)
        is_season = (
            aspect == "rhythm"
            and is_read
            and covered > 2 / 3
            and lanes.size[start:stop] @ ~inside > (~inside).sum() / 2
        )
        if is_line or is_season or (is_constant and (outside > 1e-3 or covered == 1)):
            whole = Run(start, stop, shares[start:stop].sum())
            runs = [whole if run is own[0] else run for run in runs if run not in own[1:]]
    return runs


def as_mask(runs: list[Run], size: int) -> Masks:
    mask = np.zeros(size, bool)
    for run in runs:
        mask[run.start : run.stop] = True
    return mask


def strength(densities: Floats, lengths: Indices, *, by_share: bool = False) -> tuple[float, int]:
    """The mean share of a position in the evidence, and the number of those: from the peak down, until they settle."""
    densities = densities if densities.max() > -tuning.PRICE * densities.min() else -densities
    mean, count = 0.7 * densities.max(), 0
    for _ in range(4):
        inside = lengths * (densities > tuning.PRICE * mean)
        count = int(inside.sum())
        weights = inside * densities if by_share else inside
        mean = densities @ weights / (weights.sum() or 1)
    return float(mean), count


def best_runs(shares: Floats, costs: Floats, edges: Floats, linked: Masks) -> list[tuple[int, int]]:
    """Those that earn most beyond their slots' `costs` and their `edges`: first for the prediction, then against."""
    runs: list[tuple[int, int]] = []
    taken = np.zeros(len(shares), bool)
    for sign in (1, -1):
        taken = best_mask(np.where(taken, -np.inf, sign * shares - costs), edges * linked)
        slots = taken.nonzero()[0].tolist()
        for before, slot, is_linked in zip([-2, *slots], slots, linked[slots].tolist(), strict=False):
            start = runs.pop()[0] if is_linked and slot == before + 1 else slot
            runs.append((start, slot + 1))
    return runs


def best_mask(gains: Floats, edges: Floats) -> Masks:
    """The mask with the highest sum of `gains`, less `edges[i]` if it changes between i - 1 and i (Viterbi)."""
    mask, is_free = np.zeros(len(gains), bool), edges == 0
    # Stretches between free edges are independent, and most hold too little to pay for an edge, or to be taken whole.
    firsts = np.flatnonzero(np.append(True, is_free[1:]))
    cheapest = np.minimum.reduceat(np.where(is_free, np.inf, edges), firsts)
    may_pay = (np.add.reduceat(gains.clip(0), firsts) > cheapest) | (np.add.reduceat(gains, firsts) > 0)
    if not may_pay.any():
        return mask
    slots = np.flatnonzero(may_pay[is_free.cumsum() - is_free[0]])
    lead, leads, prices = 0.0, [], edges[slots].tolist()  # by how much the best mask with a slot beats the best without
    for gain, price in zip(gains[slots].tolist(), prices, strict=True):
        lead = gain + (price if lead > price else -price if lead < -price else lead)
        leads.append(lead)
    inside, bar = [], 0.0
    for lead, price in zip(reversed(leads), reversed(prices), strict=True):
        inside.append(lead > bar)
        bar = -price if lead > bar else price
    mask[slots] = inside[::-1]
    return mask
