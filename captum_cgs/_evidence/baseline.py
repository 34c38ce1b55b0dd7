"""Settle what to take things out against: a given baseline, a Background, or else edits of the sample itself."""

from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import signals, tuning
from captum_cgs._evidence.contest import Offer, leaders
from captum_cgs._evidence.edits import Edit, plain_edits, usual_movement
from captum_cgs._evidence.goal import Goal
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
    by_feature: Floats | None = None  # (features, outputs): the change with each taken out alone, if that is known


def propose_baselines(sample: Sample, oracle: Oracle) -> Asking[list[Baseline]]:
    """The best, and the next best if there is one."""
    edits = [Edit("given", sample.centre, np.ones(len(sample.is_open), bool), 1)]
    if sample.draws is not None:
        return (yield from _for_background(sample, oracle, sample.draws, edits[0]))
    if sample.is_open.any():
        median, *others = (edit._replace(applies=edit.applies & sample.is_open) for edit in plain_edits(sample))
        values = np.where(sample.is_open.repeat(sample.layout.steps), median.values, sample.baseline)
        edits = [median._replace(values=values), *others]
    return (yield from _picked(sample, Goal(oracle), edits))


def without_pauses(sample: Sample, goal: Goal, draws: Draws | None = None) -> Asking[list[Baseline]]:
    """The sample's usual movement, if that undoes the prediction. No flat edit can show that a series stood still."""
    is_ours = sample.is_open.all() or sample.draws is not None
    if not (is_ours and sample.aspects and goal.oracle.rows_left > tuning.FIRST_PAIRS):
        return []
    values, count = usual_movement(sample), len(sample.is_open)
    rows = values[None][: int(sample.differs_from(values).any())]
    changes = yield from goal.oracle.changes(len(rows), rows.__getitem__, are_proposals=True)
    names, periods = ("usual movement",) * count, np.full(count, np.nan)
    return [Baseline(values, change, names, periods, draws) for change in changes if goal.is_met(change)]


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
    edits = [mean, Edit("draw", typical, mean.applies, tuning.DRAW_HANDICAP), *own]
    distances = np.square(sample.difference(np.vstack([draws, mean.values]))).sum(1)
    if (nearest := distances.argmin()) < len(draws):  # as a draw in the same phase is
        edits.append(Edit("given", draws[nearest], mean.applies, tuning.HANDICAP))
    # Where the draws and their mean move a lone output the same way, that is the way to undo.
    agree = len(of_mean) == 1 and of_mean @ changes.mean(0) > 0
    picked = yield from _picked(sample, Goal(oracle, of_mean if agree else None, has_reference=True), edits)
    return [baseline._replace(draws=Draws(draws, changes)) for baseline in picked]


def _picked(sample: Sample, goal: Goal, edits: list[Edit]) -> Asking[list[Baseline]]:
    affordable = max(goal.oracle.rows_left, 0) // 8
    offer = Offer(sample, goal, [edits[0], *[edit for edit in edits[1:] if edit.applies.any()][:affordable]])
    baselines = []
    for choice, change, by_feature in (yield from leaders(offer)):
        names, periods = np.full(len(choice), "given", object), np.full(len(choice), np.nan)
        for number, edit in enumerate(offer.edits):
            chosen = (choice == number) & edit.applies
            names[chosen] = edit.name
            if edit.periods is not None:
                periods[chosen] = edit.periods[chosen]
        baselines.append(Baseline(offer.values(choice), change, tuple(names), periods, by_feature=by_feature))
    if not goal.is_met(baselines[0].change) or "draw" in baselines[0].edits:
        return (yield from without_pauses(sample, goal)) + baselines
    return baselines
