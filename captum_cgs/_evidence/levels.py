"""Find the levels that a prediction needs, though no edit of a whole feature shows that.

A sample's own edits keep its levels. And a level may only make up for its feature's swings, so that a flat baseline
does as well as the feature does.
"""

import numpy as np

from captum_cgs._evidence import signals, tuning
from captum_cgs._evidence.baseline import Baseline
from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs.search._space import Floats


def needed_levels(sample: Sample, oracle: Oracle, baseline: Baseline) -> Asking[tuple[Baseline, Floats]]:
    """A baseline without them, and for each feature what is lost without its level; zero where that is little.

    A level is an offset from the given baseline, or else from zero. That must lie within the feature's swings.
    """
    steps = sample.layout.steps
    reference = np.where(sample.is_open.repeat(steps), 0, sample.baseline)
    offsets = sample.known - reference
    low, median, high = np.concatenate([signals.quantiles(grid, [0.1, 0.5, 0.9]) for grid in sample.grids(offsets)]).T
    mean = sample.sums(np.nan_to_num(offsets)) / sample.sums(~np.isnan(offsets)).clip(1)
    # An event moves the mean too, and pulses the median, so the level is only what both have.
    level = median.clip(np.minimum(mean, 0), np.maximum(mean, 0))
    clarity = np.abs(level) / (high - low)
    candidates = np.flatnonzero(sample.is_continuous & (low < 0) & (high > 0) & (clarity > tuning.OFF_CENTRE))
    tried = candidates[np.argsort(-clarity[candidates])][: min(tuning.MOST_STRIPS, oracle.rows_left // 32)]
    lost = np.zeros(len(steps))

    def rows(some: slice) -> Floats:
        is_own = np.arange(len(steps)) == tried[some, None]
        return sample.replaced_by(sample.values - (level * is_own).repeat(steps, 1))

    lost[tried] = -(yield from oracle.values(len(tried), rows, are_proposals=True))
    whole = max(float(-baseline.change @ oracle.weights), abs(float(oracle.prediction @ oracle.weights)))
    is_needed = lost > max(tuning.UNDONE * whole, oracle.tolerance)
    values = np.where(is_needed.repeat(steps), reference, baseline.values)
    if (values != baseline.values)[is_needed.repeat(steps)].any():
        (change,) = yield from oracle.changes_for(sample.replaced_by(values[None]))
        edits = np.where(is_needed, np.where(sample.is_open, "zero", "given"), baseline.edits)
        baseline = baseline._replace(values=values, change=change, by_feature=None, edits=tuple(edits.tolist()))
    return baseline, np.where(is_needed, lost, 0)
