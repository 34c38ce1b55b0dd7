"""Let the model pick among edits of a sample: the one that undoes most of the prediction for its size.

A choice is the number of an edit for each feature. The first edit is the default.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.edits import FROM_OTHERS, Edit
from captum_cgs._evidence.features import in_groups
from captum_cgs._evidence.goal import Goal
from captum_cgs._evidence.oracle import Asking
from captum_cgs._evidence.sample import Sample
from captum_cgs.search._space import Floats, Indices, Masks

_AS_GIVEN, _ZERO = -1, 1  # in a choice; zero is the second edit wherever it is offered


class Leader(NamedTuple):
    choice: Indices
    change: Floats  # in the outputs
    by_feature: Floats | None = None  # (features, outputs): with each edited alone, if that was asked


@dataclass(frozen=True)
class Offer:
    """The edits that compete."""

    sample: Sample
    goal: Goal
    edits: list[Edit]

    @cached_property
    def applies(self) -> Masks:
        """(edits, features)."""
        return np.array([edit.applies for edit in self.edits])

    @cached_property
    def _rows(self) -> Floats:
        return np.array([*(each.values for each in self.edits), self.sample.values])

    @cached_property
    def energies(self) -> Floats:
        """Like `applies`: the sum of the squares of what each takes out."""
        energies = self.sample.sums(self.sample.difference(self._rows[:-1]) ** 2)
        return np.where(self.applies, energies, energies[0])

    def values(self, choices: Indices) -> Floats:
        return self._rows[choices.repeat(self.sample.layout.steps, -1), np.arange(self.sample.layout.cells)]

    def changes(self, choices: Indices) -> Asking[Floats]:
        def rows(some: slice) -> Floats:
            return self.sample.replaced_by(self.values(choices[some]))

        return self.goal.oracle.changes(len(choices), rows, are_proposals=len(self.edits) > 1)


def leaders(offer: Offer) -> Asking[list[Leader]]:
    """The best choice, and perhaps another."""
    applies, energies, goal = offer.applies, offer.energies, offer.goal
    whole = np.arange(len(applies))[:, None] * applies
    if len(whole) == 1:
        return [Leader(whole[0], (yield from offer.changes(whole))[0])]
    groups = in_groups(np.flatnonzero(applies[0]), applies.shape[1], goal.oracle.rows_left)
    if len(groups) < np.clip(applies[0].sum(), 2, tuning.GROUPS):  # a lone feature, or too few rows to test each
        groups = groups[:0]
    alone = np.where(groups, (energies > 0).argmax(0), _AS_GIVEN)
    changes, alone = np.split((yield from offer.changes(np.concatenate([whole, alone]))), [len(whole)])
    # A feature counts as far as editing it alone moves the outputs, so one that the model ignores has no say.
    moves = np.linalg.norm((np.abs(alone) - goal.oracle.noise).clip(0), axis=1)
    relevance = np.where(np.isnan(moves), np.nanmax(moves, initial=0), moves) @ groups
    relevance = relevance if relevance.any() else applies[0]
    judge = _Judge(offer, relevance / relevance.sum(), float(goal.undone(changes[0])))

    merits = judge.merits(whole, changes)
    choice, change = whole[merits.argmax()], changes[merits.argmax()]
    if offer.edits[_ZERO].name == "zero":
        # A sample's own edits hide its levels, and a constant, such as a standardised age, has no other edit.
        is_near = merits[_ZERO] * tuning.LEVEL_HANDICAP**2 >= merits.max() != 0
        is_flat = offer.edits[choice.max()].handicap != tuning.HANDICAP
        is_dwarfed = goal.oracle.is_directed and is_flat and 4 * abs(change[0]) < abs(changes[_ZERO, 0])
        is_needed = _only_zero_undoes(goal, change, changes[_ZERO])
        if (is_needed and is_near) or ((is_needed or is_dwarfed) and judge.holds_zero):
            choice, change = whole[_ZERO], changes[_ZERO]
        constants = (energies[0] == 0) & applies[_ZERO] & ((goal.undone(alone) > tuning.FAINT * goal.whole) @ groups)
        if (constants & (choice != _ZERO)).any() and judge.holds_zero:
            (together,) = yield from offer.changes(lowered := np.where(constants, _ZERO, choice)[None])
            if goal.undone(together) >= goal.undone(change):
                choice, change = lowered[0], together
    if not goal.is_met(change):
        choice, change = yield from judge.with_swaps(choice, change)
    merits = judge.merits(whole, changes, is_last_resort=True)
    merits[(whole != choice) @ judge.relevance < 0.5] = 0
    other = merits.argmax()
    is_measured = not choice.any() and len(groups) == len(choice) and len(offer.sample.units.space) == goal.oracle.cells
    best = Leader(choice, change, np.where(energies[0, :, None] > 0, alone, 0) if is_measured else None)
    return [best, Leader(whole[other], changes[other])][: 1 + (merits[other] > 0)]


def _only_zero_undoes(goal: Goal, by_own: Floats, by_zero: Floats) -> bool:
    prediction = goal.oracle.prediction
    left = prediction + np.stack([by_own, by_zero])
    if goal.oracle.is_log_odds:
        own, of_zero = left[:, 0] * np.sign(prediction)
        return own > -1 and of_zero < min(own, 1) - 1  # a near tie is not yet another class
    return bool(np.linalg.norm(left[0]) > (1 - tuning.UNDONE) * goal.whole > 8 * np.linalg.norm(left[1]))


@dataclass(frozen=True)
class _Judge:
    offer: Offer
    relevance: Floats  # for each feature, its say
    by_default: float  # what the default undoes

    @property
    def holds_zero(self) -> bool:
        """Whether zero lies among most of the values that the model reads, as in standardised data."""
        sample, is_read = self.offer.sample, self.relevance > 0
        below, above = (sample.sums(side) > 0 for side in (sample.known < 0, sample.known > 0))
        is_one_sided = (self.offer.energies[0] > 0) & ~(below & above)
        return bool((below & is_read).any() and (above & is_read).any() and self.relevance @ is_one_sided < 0.5)

    def with_swaps(self, choice: Indices, change: Floats) -> Asking[tuple[Indices, Floats]]:
        """Try another edit for each feature by itself, and then the best of those together."""
        offer = self.offer
        options = offer.applies & (self.relevance > 0) & (choice != np.arange(len(offer.edits))[:, None])
        numbers, features = np.nonzero(options)
        if len(set(features)) < 2 or len(features) > min(tuning.GROUPS, offer.goal.oracle.rows_left / 8):
            return choice, change
        swaps = np.where(np.arange(len(choice)) == features[:, None], numbers[:, None], choice)
        choices, changes = np.vstack([choice, swaps]), np.vstack([change, (yield from offer.changes(swaps))])
        merits, joined = self.merits(choices, changes), choice.copy()
        merits[0] += abs(merits[0]) * (tuning.HANDICAP - 1)  # features that hardly matter would pick at random
        for swap in merits[1:].argsort(kind="stable"):
            if merits[1 + swap] > merits[0]:
                joined[features[swap]] = numbers[swap]
        if (joined != choice).sum() > 1:
            together = yield from offer.changes(joined[None])
            if self.merits(joined[None], together)[0] > merits.max():
                return joined, together[0]
        return choices[merits.argmax()], changes[merits.argmax()]

    def merits(self, choices: Indices, changes: Floats, *, is_last_resort: bool = False) -> Floats:
        """What each undoes for its size; nothing if it would hide evidence that the default shows."""
        edits, energies, goal = self.offer.edits, self.offer.energies, self.offer.goal
        # Sizes are in those of the default, so that no unit counts. A constant has only zero to go by.
        units = np.where(energies[0] > 0, energies[0], energies.max(0)) + 1e-300
        sizes = energies[choices, np.arange(choices.shape[1])] / units
        handicapped = sizes * np.array([edit.handicap for edit in edits])[choices] ** 2
        # A feature that hardly matters saves little by a small edit, but pays in full for a large one.
        excess = (handicapped - tuning.LEVEL_HANDICAP**2).clip(0)
        size = (handicapped - excess) @ self.relevance + excess @ (self.relevance > 0)
        undone = goal.undone(changes, sizes @ self.relevance)
        bar = np.full(len(choices), tuning.AS_MUCH * self.by_default)
        if self.offer.sample.draws is not None:  # the sample's own edits stand in for a Background only if they undo
            is_own = np.array([edit.name not in FROM_OTHERS for edit in edits])[choices].any(1)
            bar[is_own] = max(bar[0], tuning.UNDONE * goal.whole)
        else:  # a running median keeps what is slower than an event, such as padding, so it need not match the default
            is_smooth = np.array([edit.name == "running median" for edit in edits])[choices] @ self.relevance > 0.5
            bar[is_smooth] = tuning.UNDONE * min(self.by_default, goal.whole or np.inf)
        if is_last_resort:
            bar = np.minimum(bar, tuning.UNDONE * goal.whole)
        merits = undone / np.sqrt(size + 1e-300) * ~(undone < bar) * (size > 0)
        return np.where(np.isnan(merits), -1, merits)
