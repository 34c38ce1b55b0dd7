"""Settle what to take things out against: a given baseline, a Background, or else edits of the sample itself."""

from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import signals, tuning
from captum_cgs._evidence.contest import Contest
from captum_cgs._evidence.edits import Edit, plain_edits
from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs.search._space import Floats


class Draws(NamedTuple):
    values: Floats  # (draws, cells)
    changes: Floats  # (draws, outputs), with everything taken out


class Baseline(NamedTuple):
    """The search needs one baseline that locates the evidence. With a Background, its `draws` then measure that."""

    values: Floats
    change: Floats  # in the outputs, with everything taken out
    edits: tuple[str, ...]  # for each feature; "given" where it was not chosen
    periods: Floats  # for each feature, of its usual cycle, or NaN
    draws: Draws | None = None


def propose_baselines(sample: Sample, oracle: Oracle) -> Asking[list[Baseline]]:
    """The best, and the next best if there is one."""
    edits = [Edit("given", sample.centre, np.ones(len(sample.is_open), bool), 1)]
    if sample.draws is not None:
        return (yield from _for_background(sample, oracle, sample.draws, edits[0]))
    if sample.is_open.any():
        median, *others = (edit._replace(applies=edit.applies & sample.is_open) for edit in plain_edits(sample))
        values = np.where(sample.is_open.repeat(sample.layout.steps), median.values, sample.baseline)
        edits = [median._replace(values=values), *others]
    return (yield from _picked(sample, oracle, edits))


def _for_background(sample: Sample, oracle: Oracle, draws: Floats, mean: Edit) -> Asking[list[Baseline]]:
    changes = yield from oracle.changes_for(sample.replaced_by(np.vstack([draws, mean.values])))
    changes, of_mean = changes[:-1], changes[-1]
    if len(failed := np.flatnonzero(np.isnan(changes).any(1) & np.isnan(draws).any(1))):  # it cannot take their gaps
        draws = draws.copy()
        draws[failed] = np.where(np.isnan(draws[failed]), mean.values, draws[failed])
        changes[failed] = yield from oracle.changes_for(sample.replaced_by(draws[failed]))

    rounding = np.linalg.norm(oracle.noise) + 1e-4 * np.linalg.norm(changes.std(0))
    if np.linalg.norm(of_mean - changes.mean(0)) <= rounding and not oracle.is_random:
        # The model is linear among the draws, so their mean stands for them.
        return [Baseline(mean.values, of_mean, ("given",) * len(mean.applies), np.full(len(mean.applies), np.nan))]
    typical = draws[np.nan_to_num(np.linalg.norm(changes - changes.mean(0), axis=1), nan=np.inf).argmin()]
    own = [edit._replace(handicap=tuning.HANDICAP) for edit in plain_edits(sample) if edit.handicap <= tuning.HANDICAP]
    # The mean of a few draws is ragged with their events, and its level alone is not.
    levels = np.concatenate([signals.quantiles(grid, [0.5]) for grid in sample.grids(mean.values)])[:, 0]
    own.append(Edit("given", levels.repeat(sample.layout.steps), mean.applies, 1))
    edits = [mean, Edit("given", typical, mean.applies, tuning.DRAW_HANDICAP), *own]
    distances = np.square(sample.difference(np.vstack([draws, mean.values]))).sum(1)
    if (nearest := distances.argmin()) < len(draws):  # as a draw in the same phase is
        edits.append(Edit("given", draws[nearest], mean.applies, tuning.HANDICAP))
    # Where the draws and their mean move a lone output the same way, that is the way to undo.
    agree = len(of_mean) == 1 and of_mean @ changes.mean(0) > 0
    picked = yield from _picked(sample, oracle, edits, of_mean if agree else None)
    return [baseline._replace(draws=Draws(draws, changes)) for baseline in picked]


def _picked(sample: Sample, oracle: Oracle, edits: list[Edit], toward: Floats | None = None) -> Asking[list[Baseline]]:
    contest, baselines = Contest(sample, oracle, edits, toward), []
    for choice, change in (yield from contest.leaders()):
        names, periods = np.full(len(choice), "given", object), np.full(len(choice), np.nan)
        for number, edit in enumerate(contest.edits):
            chosen = (choice == number) & edit.applies
            names[chosen] = edit.name
            if edit.periods is not None:
                periods[chosen] = edit.periods[chosen]
        baselines.append(Baseline(contest.values(choice), change, tuple(names), periods))
    return baselines
