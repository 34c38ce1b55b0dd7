"""Turn coalitions of players into rows for the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs.search._space import Floats, Indices, Masks


class Part(NamedTuple):
    """A part of a series, such as its rhythm, that can be kept or taken out apart from the rest of it."""

    cells: slice
    values: Floats
    players: Indices  # for each of its cells, or one for all


@dataclass(frozen=True)
class Game:
    """A coalition is a boolean for each player, true if that is kept. With none kept, the row is the baseline.

    Attributes:
        baselines: (draws, cells). A coalition's value is the mean over these.
        players: For each cell, the player that keeps it from becoming the baseline, but for its parts.
    """

    sample: Sample
    oracle: Oracle
    baselines: Floats
    players: Indices
    parts: Sequence[Part] = ()

    def rows(self, kept: Masks, draws: Indices) -> Floats:
        """Each coalition against one of the baselines."""
        stays = kept.take(self.players, 1)
        stays |= ~self.sample.maskable
        baselines = self.baselines if len(self.baselines) == 1 else self.baselines[draws]
        rows = np.where(stays, self.sample.values, baselines)
        for cells, values, players in self.parts:
            moves = kept.take(players, 1).view(np.int8) - stays[:, cells].view(np.int8)
            moved = np.flatnonzero(moves.any(1))
            rows[moved, cells] += values * moves[moved]
        return rows

    def changes(self, kept: Masks, draws: Indices | None = None) -> Asking[Floats]:
        """(coalitions, outputs): the mean over all baselines, or against the one of `draws` for each."""
        return self._play(self.oracle.changes, kept, draws)

    def values(self, kept: Masks, draws: Indices | None = None) -> Asking[Floats]:
        return self._play(self.oracle.values, kept, draws)

    def pairs(self, kept: Masks) -> Asking[tuple[Floats, Floats]]:
        """The values with only each coalition kept, and with only it taken out."""
        values = yield from self.values(np.concatenate([kept, ~kept]))
        return values[: len(kept)], values[len(kept) :]

    def _play(self, ask: Callable[..., Asking[Floats]], kept: Masks, draws: Indices | None) -> Asking[Floats]:
        repeats = len(self.baselines) if draws is None else 1
        coalitions, turns = np.divmod(np.arange(len(kept) * repeats), repeats)
        own = turns if draws is None else draws
        answers = yield from ask(
            len(own), lambda some: self.rows(kept[coalitions[some]], own[some]), are_proposals=bool(self.parts)
        )
        return answers if repeats == 1 else answers.reshape(len(kept), repeats, *answers.shape[1:]).mean(1)
