"""Measure the strips that a search found: what each contributes, and the score without it."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from captum_cgs._engine import shapley
from captum_cgs.search import Archive, Reading
from captum_cgs.search._space import Masks

Run = tuple[int, int]  # the start and stop of a strip, in units

_EXACT_MASKS, _EXACT_ROWS = 126, 512  # six strips and the rest, or fewer where a mask takes many rows
_SAMPLED_ROWS = 72
_FAINT = 0.01  # of the largest contribution
_LEAST_AGAINST = 4  # so many may be listed, or as many as there are strips


class Weighed(NamedTuple):
    """Contributions are positive toward what is explained. What was not measured is missing."""

    mask: Masks
    strips: list[Run]
    against: list[Run]
    contributions: dict[Run, float]
    scores_without: dict[Run, float]


def weigh(archive: Archive, least: float, masks_only: bool, seed: int) -> Generator[Masks, Reading, Weighed]:
    """Strips of evidence stay only if they contribute more than `least`, and on the side that their sign says."""
    space, rng = archive.space, np.random.default_rng(seed)
    against: list[Run] = []
    contributions: dict[Run, float] = {}
    if space.area is None:
        strips, against, contributions = yield from _verified(archive, least, rng)
        mask = space.strip_of_unit(strips) >= 0
    else:
        mask = archive.best_mask
        strips = [] if masks_only else space.strips(mask)
    scores_without: dict[Run, float] = {}
    for some in () if masks_only else space.in_portions(strips):
        rows = yield from archive.evaluate(space.without_each(mask, some))
        scores_without |= {strip: archive.scores[row] for strip, row in zip(some, rows, strict=True) if row >= 0}
    if space.area is not None:
        contributions = yield from _contributions(archive, strips, _is_exact(archive, len(strips)), rng)
    return Weighed(mask, strips, against, contributions, scores_without)


def _verified(
    archive: Archive, least: float, rng: np.random.Generator
) -> Generator[Masks, Reading, tuple[list[Run], list[Run], dict[Run, float]]]:
    space, (_, _, gains, sides) = archive.space, archive.findings
    if gains is None or sides is None:
        return [], [], {}
    mask = space.with_long_runs(sides > 0)
    strips, against = (
        sorted(space.strips(each), key=lambda run: -abs(gains[run[0] : run[1]].sum()))
        for each in (mask, (sides < 0) & ~mask)
    )
    # A tight budget shows the strongest strips that it can measure, rather than more that it cannot.
    runs = (strips + against[: max(_LEAST_AGAINST, len(strips))])[: max(archive.remaining // 2, 1)]
    is_exact = _is_exact(archive, len(runs))
    while contributions := (yield from _contributions(archive, runs, is_exact, rng)):
        floor = max(least, _FAINT * max(map(abs, contributions.values())))
        kept = [run for run in runs if contributions[run] < -floor or (contributions[run] > floor and run in strips)]
        if kept and kept != runs and is_exact:  # the smaller game needs no new rows
            runs = kept
            continue
        strips, against = ([run for run in kept if sign * contributions[run] > 0] for sign in (1, -1))
        return strips, against, {run: contributions[run] for run in kept}
    return [run for run in runs if run in strips], [], {}


def _contributions(
    archive: Archive, runs: list[Run], is_exact: bool, rng: np.random.Generator
) -> Generator[Masks, Reading, dict[Run, float]]:
    """Each run's Shapley value among them and the rest; none if the budget or the model fails."""
    if not runs:
        return {}
    # A model that fails without any input keeps the rest in every coalition.
    players = len(runs) + archive.guide.survives_masking
    if is_exact:
        coalitions, weights = shapley.exact(players)
    elif archive.remaining >= 2 * len(runs):
        masks = min(_SAMPLED_ROWS // archive.guide.rows_per_mask, archive.remaining)
        coalitions, weights = shapley.sampled(players, max(masks // (2 * len(runs)), 1), rng)
    else:
        return {}
    masked = np.column_stack([~coalitions, np.zeros(len(coalitions), bool)])
    # The units outside all runs are one more player, the last.
    player, found = archive.space.strip_of_unit(runs) % (len(runs) + 1), []
    for some in archive.space.in_portions(list(range(len(masked)))):
        found.append((yield from archive.evaluate(masked[some].take(player, 1))))
    reading = archive.reading(rows := np.concatenate(found))
    if (rows < 0).any() or np.isinf(reading.scores).any():
        return {}
    return dict(zip(runs, (weights @ reading.values).tolist(), strict=False))


def _is_exact(archive: Archive, runs: int) -> bool:
    return 2 ** (runs + 1) - 2 <= min(
        _EXACT_MASKS, max(_EXACT_ROWS // archive.guide.rows_per_mask, 6), archive.remaining
    )
