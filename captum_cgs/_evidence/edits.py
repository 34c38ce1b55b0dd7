"""Plain edits of a sample, which could serve as its baseline. The sample proposes them, and the model picks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import signals, tuning
from captum_cgs._evidence.sample import Sample
from captum_cgs.search._space import Floats, Masks

FROM_OTHERS = "given", "draw"  # the baselines that are not made from the sample


class Edit(NamedTuple):
    name: str
    values: Floats
    applies: Masks  # for each feature
    handicap: float
    periods: Floats | None = None  # for each feature, of its usual cycle


def plain_edits(sample: Sample) -> list[Edit]:
    """The median, and then those that differ from it somewhere. A static value has no median but zero."""
    steps, grids = sample.layout.steps, sample.grids(sample.known)
    medians = [signals.quantiles(grid, [0.5]) for grid in grids]
    grids = [np.where(np.isnan(grid), median, grid) for grid, median in zip(grids, medians, strict=True)]
    smoothed = [signals.running_median(grid, tuning.WINDOW) for grid in grids]
    median = np.concatenate(medians)[:, 0] * (steps > 1)
    flat, smooth = median.repeat(steps), np.concatenate(smoothed, None)
    edits = [
        Edit("median", flat, np.ones(len(steps), bool), 1),
        Edit("zero", np.zeros_like(flat), median != 0, tuning.LEVEL_HANDICAP),
        Edit("running median", smooth, (steps > 1) & (sample.sums(smooth != flat) > 0), tuning.HANDICAP),
    ]
    # Another level at which a series rests for a while, clear of how much it wavers.
    wavering = sample.sums(np.abs(np.concatenate(grids, None) - smooth)) / steps
    levels = np.concatenate([signals.quantiles(grid, [0.1, 0.9]) for grid in smoothed])
    for name, level in zip(("low level", "high level"), levels.T, strict=True):
        is_clear = (steps > 1) & (np.abs(level - median) > 2 * wavering)
        edits.append(Edit(name, level.repeat(steps), is_clear, tuning.LEVEL_HANDICAP))
    fitted = [signals.fitted_to_others(grid, tuning.RELATED) for grid in grids]
    is_related = np.repeat([own is not grid for own, grid in zip(fitted, grids, strict=True)], list(map(len, grids)))
    edits.append(
        Edit("other features", np.concatenate(fitted, None), is_related & sample.is_continuous, tuning.HANDICAP)
    )
    if sample.aspects:
        edits += _usual_cycles(sample, grids, median)
    return edits


def usual_movement(sample: Sample) -> Floats:
    """The sample with its pauses filled, for series that keep no strict cycle."""
    filled = np.concatenate([signals.without_pause(grid, tuning.STILL) for grid in sample.grids(sample.known)], None)
    may_change = sample.is_continuous.repeat(sample.layout.steps) & ~np.isnan(sample.known)
    return np.where(may_change & ~np.isnan(filled), filled, sample.values)


def _usual_cycles(sample: Sample, grids: list[Floats], median: Floats) -> Iterator[Edit]:
    """For each feature, its cycles in turn. One with fewer than another offers its last again."""
    found: dict[int, list[tuple[float, Floats]]] = {}
    for first, grid in zip(np.cumsum([0, *map(len, grids)]).tolist(), grids, strict=False):
        for row, periods in signals.likely_periods(grid, tuning.REPEATS, tuning.LEAST_PERIODS).items():
            if cycles := list(_fitting_cycles(grid[row], periods, median[first + row])):
                found[first + row] = cycles
    for rank in range(max(map(len, found.values()), default=0)):
        values, chosen = np.zeros(sample.layout.cells), np.full(len(sample.is_open), np.nan)
        for feature, own in found.items():
            chosen[feature], values[sample.cells_of(feature)] = own[min(rank, len(own) - 1)]
        yield Edit("usual cycle", values, ~np.isnan(chosen) & sample.is_float, tuning.HANDICAP, chosen)


def _fitting_cycles(series: Floats, periods: list[float], median: float) -> Iterator[tuple[float, Floats]]:
    """Those that fit the series better than its median does, by period. `periods` come the best first."""
    # The shortest has the nearest cycles. A multiple reaches past an event that lasts for several.
    offered = [periods[0], shortest := periods[-1]]
    if len(periods) < 2 and 3 * shortest * tuning.LEAST_PERIODS < len(series):
        offered.append(3 * shortest)
    cycles = {period: signals.usual_cycle(series, period) for period in dict.fromkeys(offered)}
    misfits, flat = {period: _misfits(series - cycle) for period, cycle in cycles.items()}, _misfits(series - median)
    for period, cycle in cycles.items():
        if (misfits[period] < tuning.FITS * flat).any():
            is_own_cycle = misfits[period][0] < tuning.FITS * misfits[shortest][0]  # as a week is, beside its days
            yield period if is_own_cycle else shortest, cycle


def _misfits(errors: Floats) -> Floats:
    """A long event raises the mean, and between pulses the median is small anyway, so either will do."""
    sizes = np.sort(np.abs(errors))
    return np.array([sizes.mean(), sizes[len(sizes) // 2]])
