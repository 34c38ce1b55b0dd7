"""Measure the strips that a search found: what each contributes, and the score without it."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from captum_cgs._engine import shapley
from captum_cgs.search import Archive, Reading
from captum_cgs.search._space import Floats, Indices, Masks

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
    space, gains, sides = archive.space, archive.findings.gains, archive.findings.sides
    if gains is None or sides is None:
        return [], [], {}
    mask = space.with_long_runs(sides > 0)
    strips, against = (
        sorted(space.strips(each), key=lambda run: -abs(gains[run[0] : run[1]].sum()))
        for each in (mask, (sides < 0) & ~mask)
    )
    if archive.remaining < 2 * len(strips):
        contributions = yield from _divided(archive, strips, gains, rng)
        strips = [run for run in strips if contributions.get(run, np.inf) > least]
        return strips, [], contributions
    runs = (strips + against[: max(_LEAST_AGAINST, len(strips))])[: archive.remaining // 2]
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


def _divided(
    archive: Archive, strips: list[Run], gains: Floats, rng: np.random.Generator
) -> Generator[Masks, Reading, dict[Run, float]]:
    """For a tight budget: the Shapley value of all strips as one, divided as the search estimates."""
    joint = yield from _shapley_values(archive, np.minimum(archive.space.strip_of_unit(strips), 0), True, rng)
    estimates = np.array([gains[start:stop].sum() for start, stop in strips]).clip(1e-300)
    return dict(zip(strips, (joint[0] * estimates / estimates.sum()).tolist(), strict=True)) if joint else {}


def _contributions(
    archive: Archive, runs: list[Run], is_exact: bool, rng: np.random.Generator
) -> Generator[Masks, Reading, dict[Run, float]]:
    values = yield from _shapley_values(archive, archive.space.strip_of_unit(runs), is_exact, rng)
    return dict(zip(runs, values, strict=False))


def _shapley_values(
    archive: Archive, part_of_unit: Indices, is_exact: bool, rng: np.random.Generator
) -> Generator[Masks, Reading, list[float]]:
    """Each part's, among them and the rest, which is marked -1; none if the budget or the model fails."""
    if not (parts := int(part_of_unit.max(initial=-1)) + 1):
        return []
    # A model that fails without any input keeps the rest in every coalition.
    players = parts + archive.guide.survives_masking
    if is_exact:
        coalitions, weights = shapley.exact(players)
    elif archive.remaining >= 2 * parts:
        masks = min(_SAMPLED_ROWS // archive.guide.rows_per_mask, archive.remaining)
        coalitions, weights = shapley.sampled(players, max(masks // (2 * parts), 1), rng)
    else:
        return []
    masked = np.column_stack([~coalitions, np.zeros(len(coalitions), bool)])
    player, found = part_of_unit % (parts + 1), []  # the rest is the last
    for some in archive.space.in_portions(list(range(len(masked)))):
        found.append((yield from archive.evaluate(masked[some].take(player, 1))))
    reading = archive.reading(rows := np.concatenate(found))
    if (rows < 0).any() or np.isinf(reading.scores).any():
        return []
    return (archive.findings.direction * weights @ reading.values).tolist()


def _is_exact(archive: Archive, runs: int) -> bool:
    return 2 ** (runs + 1) - 2 <= min(
        _EXACT_MASKS, max(_EXACT_ROWS // archive.guide.rows_per_mask, 6), archive.remaining
    )
