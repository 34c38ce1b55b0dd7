"""Let the model pick among edits of a sample: the one that undoes most of the prediction for its size."""

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.edits import Edit
from captum_cgs._evidence.features import in_groups
from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs.search._space import Floats, Indices, Masks

_AS_GIVEN, _ZERO = -1, 1  # in a choice; zero is the second edit wherever it is offered


class Contest:
    """A choice is the number of an edit for each feature. The first edit is the default.

    To undo is to move the outputs `toward` a known reference; or else down, for a class or a target; or else to zero.
    """

    def __init__(self, sample: Sample, oracle: Oracle, edits: list[Edit], toward: Floats | None) -> None:
        self.sample, self.oracle = sample, oracle
        affordable = max(oracle.rows_left, 0) // 8
        self.edits = [edits[0], *[edit for edit in edits[1:] if edit.applies.any()][:affordable]]
        self._values = np.array([*(each.values for each in self.edits), sample.values])
        # All that there is to undo, and the direction in which that happens.
        self._whole = float(np.linalg.norm(oracle.prediction))
        self._back = -np.ones(1) if oracle.is_directed else -oracle.prediction / (self._whole or 1)
        if toward is not None:
            distance = float(np.linalg.norm(toward))
            self._whole, self._back = max(self._whole, distance), toward / distance

    def values(self, choices: Indices) -> Floats:
        return self._values[choices.repeat(self.sample.layout.steps, -1), np.arange(self.sample.layout.cells)]

    def leaders(self) -> Asking[list[tuple[Indices, Floats]]]:
        """The best choice and perhaps another, each with the change in the outputs that it makes."""
        applies = np.array([edit.applies for edit in self.edits])
        whole = np.arange(len(applies))[:, None] * applies
        if len(whole) == 1:
            return [(whole[0], (yield from self._changes(whole))[0])]
        # Sizes are in those of the default, so that no unit counts. A constant has only zero to go by.
        energies = self.sample.sums(self.sample.difference(self._values[:-1]) ** 2)
        energies = np.where(applies, energies, energies[0])
        self._sizes = energies / (np.where(energies[0] > 0, energies[0], energies.max(0)) + 1e-300)
        self._energies = energies
        self._handicaps = np.array([edit.handicap for edit in self.edits])

        groups = in_groups(np.flatnonzero(applies[0]), applies.shape[1], self.oracle.rows_left)
        if len(groups) < np.clip(applies[0].sum(), 2, tuning.GROUPS):  # a lone feature, or too few rows to test each
            groups = groups[:0]
        alone = np.where(groups, (energies > 0).argmax(0), _AS_GIVEN)
        changes, alone = np.split((yield from self._changes(np.concatenate([whole, alone]))), [len(whole)])
        # A feature counts as far as editing it alone moves the outputs, so one that the model ignores has no say.
        moves = np.linalg.norm((np.abs(alone) - self.oracle.noise).clip(0), axis=1)
        relevance = np.where(np.isnan(moves), np.nanmax(moves, initial=0), moves) @ groups
        self._relevance = relevance / relevance.sum() if relevance.any() else applies[0] / applies[0].sum()
        self._by_default = self._undone(changes[:1])[0]

        merits = self._merits(whole, changes)
        choice, change = whole[merits.argmax()], changes[merits.argmax()]
        if self.edits[_ZERO].name == "zero":
            choice, change = self._past_levels(choice, change, changes[_ZERO], merits[_ZERO] / merits.max())
            is_constant = (energies[0] == 0) & ((self._undone(alone) > tuning.FAINT * self._whole) @ groups)
            choice, change = yield from self._past_constants(choice, change, is_constant & applies[_ZERO])
        choice, change = yield from self._with_swaps(choice, change, applies & (self._relevance > 0))
        merits[(whole != choice) @ self._relevance < 0.5] = 0
        other = merits.argmax()
        return [(choice, change), (whole[other], changes[other])][: 1 + (merits[other] > 0)]

    @property
    def _holds_zero(self) -> bool:
        """Whether zero lies among the values that the model reads, as in standardised data."""
        below, above = (self.sample.sums(side) > 0 for side in (self.sample.known < 0, self.sample.known > 0))
        is_read = self._relevance > 0
        varies = self._energies[0] > 0
        if not (below & is_read).any() or not (above & is_read).any():
            return False
        return bool(self._relevance @ (varies & ~(below & above)) < 0.5)

    def _past_levels(self, choice: Indices, change: Floats, by_zero: Floats, merit: float) -> tuple[Indices, Floats]:
        """A sample's own edits hide its levels. Zero is favoured where only it undoes the prediction."""
        prediction, left = self.oracle.prediction, self.oracle.prediction + np.stack([change, by_zero])
        if self.oracle.is_log_odds:
            own, of_zero = left[:, 0] * np.sign(prediction)
            only_zero_undoes = own > -1 and of_zero < min(own, 1) - 1  # a near tie is not yet another class
        else:
            only_zero_undoes = np.linalg.norm(left[0]) > (1 - tuning.UNDONE) * self._whole > 8 * np.linalg.norm(left[1])
        if only_zero_undoes and (merit * tuning.LEVEL_HANDICAP**2 >= 1 or self._holds_zero):
            return _ZERO * self.edits[_ZERO].applies, by_zero
        return choice, change

    def _past_constants(self, choice: Indices, change: Floats, matter: Masks) -> Asking[tuple[Indices, Floats]]:
        """Likewise for the constants that `matter`, such as a standardised age, which have no other edit."""
        if not (matter & (choice != _ZERO)).any() or not self._holds_zero:
            return choice, change
        (together,) = yield from self._changes(lowered := np.where(matter, _ZERO, choice)[None])
        before, after = self._undone(np.stack([change, together]))
        return (lowered[0], together) if after >= before else (choice, change)

    def _with_swaps(self, choice: Indices, change: Floats, options: Masks) -> Asking[tuple[Indices, Floats]]:
        """Where one edit of all features leaves most of the prediction standing, try another for each."""
        numbers, features = np.nonzero(options & (choice != np.arange(len(options))[:, None]))
        is_undone = self._undone(change[None])[0] >= tuning.UNDONE * self._whole > 0
        if is_undone or len(set(features)) < 2 or len(features) > min(tuning.GROUPS, self.oracle.rows_left / 8):
            return choice, change
        swaps = np.where(np.arange(len(choice)) == features[:, None], numbers[:, None], choice)
        choices, changes = np.vstack([choice, swaps]), np.vstack([change, (yield from self._changes(swaps))])
        merits, joined = self._merits(choices, changes), choice.copy()
        merits[0] += abs(merits[0]) * (tuning.HANDICAP - 1)  # features that hardly matter would pick at random
        for swap in merits[1:].argsort(kind="stable"):
            if merits[1 + swap] > merits[0]:
                joined[features[swap]] = numbers[swap]
        if (joined != choice).sum() > 1:
            together = yield from self._changes(joined[None])
            if self._merits(joined[None], together)[0] > merits.max():
                return joined, together[0]
        return choices[merits.argmax()], changes[merits.argmax()]

    def _undone(self, changes: Floats, sizes: Floats | float = 0) -> Floats:
        """How far each change takes the outputs back, up to turning their sign.

        Far from its data a model may say anything, so there an edit counts only as far as it ends at zero.
        """
        prediction, whole = self.oracle.prediction, self._whole or np.inf
        back = np.minimum(changes @ self._back, 2 * whole)
        # A move any other way counts a little, and next to nothing where the right way is known.
        away = tuning.AWAY * np.minimum(np.linalg.norm(changes, axis=1), whole)
        has_direction = self.oracle.is_directed or self.sample.draws is not None
        undone = np.maximum(back, away * (tuning.AWAY**2 if has_direction else 1))
        ends_at_zero = (1 - np.linalg.norm(prediction + changes, axis=1) / whole).clip(0.01)
        return undone * np.where((np.array(sizes) > tuning.FAR**2) & (not self.oracle.is_log_odds), ends_at_zero, 1)

    def _merits(self, choices: Indices, changes: Floats) -> Floats:
        """What each undoes for its size; nothing if it would hide evidence that the default shows."""
        sizes = self._sizes[choices, np.arange(choices.shape[1])]
        handicapped = sizes * self._handicaps[choices] ** 2
        # A feature that hardly matters saves little by a small edit, but pays in full for a large one.
        excess = (handicapped - tuning.LEVEL_HANDICAP**2).clip(0)
        size = (handicapped - excess) @ self._relevance + excess @ (self._relevance > 0)
        undone = self._undone(changes, sizes @ self._relevance)
        names = np.array([edit.name for edit in self.edits])[choices]
        bar = np.full(len(choices), tuning.AS_MUCH * self._by_default)
        if self.sample.draws is not None:  # the sample's own edits stand in for a Background only if they undo
            bar[(names != "given").any(1)] = max(bar[0], tuning.UNDONE * self._whole)
        else:  # a running median keeps what is slower than an event, such as padding, so it need not match the default
            is_smooth = (names == "running median") @ self._relevance > 0.5
            bar[is_smooth] = tuning.UNDONE * min(self._by_default, self._whole or np.inf)
        merits = undone / np.sqrt(size + 1e-300) * ~(undone < bar) * (size > 0)
        return np.where(np.isnan(merits), -1, merits)

    def _changes(self, choices: Indices) -> Asking[Floats]:
        def rows(some: slice) -> Floats:
            return self.sample.replaced_by(self.values(choices[some]))

        return self.oracle.changes(len(choices), rows, are_proposals=len(self.edits) > 1)
