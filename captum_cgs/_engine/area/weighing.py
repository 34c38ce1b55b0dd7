"""Measure the strips of a mask with an area: the score without each, and what each contributes."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from captum_cgs._evidence.strips import Piece
from captum_cgs.search import Archive, Reading, _shapley
from captum_cgs.search._space import Masks

_EXACT_MASKS, _EXACT_ROWS = 126, 512  # six strips and the rest, or fewer where a mask takes many rows
_SAMPLED_ROWS = 72


class Weighed(NamedTuple):
    """What was not measured is NaN."""

    strips: list[Piece]
    scores_without: list[float]


def weigh(archive: Archive, masks_only: bool, seed: int) -> Generator[Masks, Reading, Weighed]:
    space, mask = archive.space, archive.best_mask
    runs, scores_without, shares = space.strips(mask), [], []
    if not masks_only:
        for some in space.in_portions(runs):
            rows = yield from archive.evaluate(space.without_each(mask, some))
            scores_without += np.where(rows >= 0, archive.scores[rows], np.nan).tolist()
        shares = yield from _shapley_values(archive, runs, np.random.default_rng(seed))
    pairs = zip(runs, shares or [np.nan] * len(runs), strict=True)
    return Weighed([Piece(int(space.feature[run[0]]), *run, share) for run, share in pairs], scores_without)


def _shapley_values(
    archive: Archive, runs: list[tuple[int, int]], rng: np.random.Generator
) -> Generator[Masks, Reading, list[float]]:
    """Each run's, among them and the rest; none if the budget or the model fails."""
    if not runs:
        return []
    # A model that fails without any input keeps the rest in every coalition.
    players, rows_per_mask = len(runs) + archive.guide.survives_masking, archive.guide.rows_per_mask
    if 2 ** (len(runs) + 1) - 2 <= min(_EXACT_MASKS, max(_EXACT_ROWS // rows_per_mask, 6), archive.remaining):
        coalitions, weights = _shapley.exact(players)
    elif archive.remaining >= 2 * len(runs):
        masks = min(_SAMPLED_ROWS // rows_per_mask, archive.remaining)
        coalitions, weights = _shapley.sampled(players, 2 * max(masks // (2 * len(runs)), 1), rng)
    else:
        return []
    masked = np.column_stack([~coalitions, np.zeros(len(coalitions), bool)])
    player, found = archive.space.strip_of_unit(runs) % (len(runs) + 1), []  # the rest is the last
    for some in archive.space.in_portions(list(range(len(masked)))):
        found.append((yield from archive.evaluate(masked[some].take(player, 1))))
    reading = archive.reading(rows := np.concatenate(found))
    if (rows < 0).any() or np.isinf(reading.scores).any():
        return []
    return (weights @ reading.values)[: len(runs)].tolist()
