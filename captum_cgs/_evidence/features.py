"""Measure each feature's share, and so find those that the model ignores."""

from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.game import Game
from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs.search._space import Floats, Indices, Masks


class Features(NamedTuple):
    """Cells that `feature_mask` ties count in the feature of the first of them."""

    shares: Floats  # for each feature: the mean of what it adds alone and what is lost without it
    strengths: Floats  # its share, unless its level counts for more
    read: Indices  # those that change the outputs at all, the strongest first
    is_additive: bool  # whether each adds as much alone as is lost without it
    is_resolved: bool  # whether each was measured by itself, and not in a group

    @property
    def leading(self) -> Indices:
        """Those that hold a good part of what the strongest does, in order."""
        sizes = np.abs(self.strengths)
        return self.read[sizes[self.read] >= tuning.LEADING * sizes.max()]

    def with_levels(self, lost: Floats) -> "Features":
        """`lost` is what is lost without each one's level."""
        if not lost.any():
            return self
        strengths = np.where(lost > 0, np.maximum(lost, self.shares), self.shares)
        read = np.union1d(self.read, np.flatnonzero(lost))
        return self._replace(strengths=strengths, read=_strongest_first(read, strengths))


def _strongest_first(features: Indices, strengths: Floats) -> Indices:
    return features[np.argsort(-np.abs(strengths[features]), kind="stable")]


def in_groups(features: Indices, count: int, rows_left: int) -> Masks:
    """(groups, count): each of the `features` by itself, or in runs where they are many or rows are few."""
    groups = min(len(features), tuning.GROUPS, max(rows_left // 8, 1))
    members = np.zeros((groups, count), bool)
    members[np.arange(len(features)) * groups // max(len(features), 1), features] = True
    return members


def measure_features(
    sample: Sample, oracle: Oracle, baseline: Floats, change: Floats, by_feature: Floats | None = None
) -> Asking[Features]:
    """Groups that change anything are halved, the strongest first, for as long as rows allow.

    `by_feature` is the change without each feature, where that need not be asked again.
    """
    game = Game(sample, oracle, baseline[None], sample.units.to_cells(sample.units.space.feature))
    count = len(sample.is_open)
    movable = np.flatnonzero(np.bincount(game.players, sample.differs_from(baseline), count))
    shares, is_read, is_additive = np.zeros(count), np.zeros(count, bool), True
    groups = in_groups(movable, count, oracle.rows_left)
    if len(groups) <= 1:
        shares[movable] = np.nan_to_num(-change @ oracle.weights) / max(len(movable), 1)
        return Features(shares, shares, movable, True, len(movable) <= 1)
    # Where rows are few, one for each feature tells more than two for each group.
    if is_one_sided := len(groups) < len(movable) <= min(tuning.GROUPS, oracle.rows_left * 2 // 3):
        groups, is_additive = movable[:, None] == np.arange(count), False
    tests_left, unresolved = min(tuning.MOST_GROUPS, oracle.rows_left // 8), groups[:0]
    while len(groups):
        if by_feature is not None and len(groups) == len(movable):
            changes = np.concatenate(
                [(yield from game.changes(groups[: 0 if is_one_sided else None])), by_feature[movable]]
            )
        else:
            changes = yield from game.changes(~groups if is_one_sided else np.concatenate([groups, ~groups]))
        lost = -changes[-len(groups) :]
        alone = lost if is_one_sided else changes[: len(groups)] - change
        alone, lost = np.where(np.isnan(alone), lost, alone), np.where(np.isnan(lost), alone, lost)
        matters, sizes = ~(oracle.are_nothing(alone) & oracle.are_nothing(lost)), groups.sum(1)
        own = np.nan_to_num((alone + lost) @ oracle.weights / 2) * matters
        tested = groups.any(0)
        shares[tested], is_read[tested] = ((own / sizes) @ groups)[tested], (matters @ groups)[tested]
        is_additive &= bool(
            (np.abs((alone - lost) @ oracle.weights) <= 0.01 * np.abs(own) + 2 * oracle.tolerance).all()
        )

        tests_left -= len(groups)
        unresolved = np.concatenate([unresolved, groups[matters & (sizes > 1)]])
        unresolved = unresolved[np.argsort(-np.abs(unresolved @ shares), kind="stable")]
        halved, unresolved = np.split(unresolved, [max(tests_left // 2, 0)])
        first_half = halved & (halved.cumsum(1) <= halved.sum(1, keepdims=True) // 2)
        groups = np.concatenate([first_half, halved & ~first_half])
    # Three features that only matter together can each pass for ignored, which a test of them all shows.
    is_resolved = not len(unresolved)
    if len(ignored := movable[~is_read[movable]]) > 1:
        changes = yield from game.changes(np.stack([is_read, ~is_read]))
        changes[1] = np.nan_to_num(changes[1] - change)
        if not oracle.are_nothing(changes).all():
            share = np.nan_to_num((changes[1] - changes[0]) @ oracle.weights / 2)
            shares[ignored], is_read[ignored], is_resolved = share / len(ignored), True, False
    return Features(shares, shares, _strongest_first(np.flatnonzero(is_read), shares), is_additive, is_resolved)
