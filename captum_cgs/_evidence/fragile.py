"""Protect the cells without which the model's output is not a number."""

from dataclasses import replace

import numpy as np

from captum_cgs._evidence.baseline import Baseline
from captum_cgs._evidence.game import Game
from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs.search._space import Indices

_MOST_ROWS = 200


def without_fragile(sample: Sample, oracle: Oracle, baseline: Baseline) -> Asking[tuple[Sample, Baseline]]:
    """Halve what fails when it is taken out alone, from whole features down, and protect the smallest that does."""
    units, feature = sample.units, sample.units.space.feature
    movable = np.flatnonzero(units.sums(sample.differs_from(baseline.values)))
    spans = np.split(movable, np.flatnonzero(np.diff(feature[movable])) + 1)
    last_row = oracle.rows_left - min(_MOST_ROWS, oracle.rows_left // 3)

    def fail(spans: list[Indices]) -> Asking[list[bool]]:
        players = np.full(len(feature), len(spans))
        for player, span in enumerate(spans):
            players[span] = player
        game = Game(sample, oracle, baseline.values[None], units.to_cells(players, len(spans)))
        return np.isnan((yield from game.values(~np.eye(len(spans), len(spans) + 1, dtype=bool)))).tolist()

    if len(spans) > oracle.rows_left - last_row or not len(movable):
        return sample, baseline
    failing, smallest = [span for span, fails in zip(spans, (yield from fail(spans)), strict=True) if fails], []
    while failing and 2 * len(failing) <= oracle.rows_left - last_row:
        smallest += [span for span in failing if len(span) == 1]
        wholes = [span for span in failing if len(span) > 1]
        halves = [half for span in wholes for half in np.array_split(span, 2)]
        fails = yield from fail(halves)
        smallest += [span for number, span in enumerate(wholes) if not any(fails[2 * number : 2 * number + 2])]
        failing = [half for half, own in zip(halves, fails, strict=True) if own]
    smallest += failing
    is_fragile = np.zeros(len(feature), bool)
    # Where that would leave nothing, as when each feature is divided by its spread, one cell of each span is enough.
    leaves_some = sum(map(len, smallest)) < len(movable)
    for span in smallest:
        is_fragile[span if leaves_some else span[0]] = True
    sample = replace(sample, maskable=sample.maskable & ~units.to_cells(is_fragile))
    (change,) = yield from oracle.changes_for(sample.replaced_by(baseline.values[None]))
    return sample, baseline._replace(change=change, draws=None, by_feature=None)
