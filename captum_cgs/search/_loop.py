"""The one generation loop."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import numpy as np

from captum_cgs.search._archive import Archive, Findings, Reading
from captum_cgs.search._requests import Asking, one_by_one, side_by_side
from captum_cgs.search._space import Indices, Masks

Generations = Generator[Masks, Indices, Findings | None]
Stage = Callable[[Archive, np.random.Generator], Generations]
"""Yields generations of masks for one sample, and is sent their rows in the archive."""


class BatchStage(ABC):
    """A stage that works on many samples at once, in torch."""

    @abstractmethod
    def __call__(self, archives: Sequence[Archive], rng: np.random.Generator) -> Asking[list[Findings] | None]:
        """The archives share a space, a budget and their live units."""


@dataclass(frozen=True)
class Evidence:
    """How to search where no area is given."""

    pairs: int = 240  # the most pairs of rows for finding where the evidence lies
    edge_price: float = 1.0  # of a strip's end, as a multiple of the usual one


@dataclass(frozen=True)
class Search:
    """Stages that take turns to propose masks of an area. `guided()` and `paper()` build the usual ones."""

    stages: tuple[Stage | BatchStage, ...]
    typical_rows: int = 500  # only paces the progress bar
    area: float | None = 0.1  # unless one is given; None asks for the evidence
    evidence: Evidence = Evidence()

    def run(self, archives: Sequence[Archive], seed: int) -> Asking[None]:
        """Leave each sample's answer in its archive's `best`."""
        for number, stage in enumerate((_resume, *self.stages, _prune)):
            waiting = [each for each in archives if len(each.space) and (stage is _prune or not each.findings.settled)]
            # Every sample meets the same random numbers, so its result does not depend on its batch.
            if isinstance(stage, BatchStage):
                runs = [_run_batch(stage, some, np.random.default_rng([seed, number])) for some in _alike(waiting)]
                yield from side_by_side(runs)
            else:
                singles = [_run(stage, each, np.random.default_rng([seed, number])) for each in waiting]
                yield from one_by_one(waiting, singles)


def _run(stage: Stage, archive: Archive, rng: np.random.Generator) -> Generator[Masks, Reading, None]:
    generations = stage(archive, rng)
    try:
        masks = next(generations)
        while True:
            archive.latest = rows = yield from archive.evaluate(masks)
            archive.update_best(rows[rows >= 0])
            archive.history.append(archive.scores[archive.best])
            if (rows < 0).any():
                return
            masks = generations.send(rows)
    except StopIteration as finished:
        archive.findings = finished.value or archive.findings


def _run_batch(stage: BatchStage, archives: list[Archive], rng: np.random.Generator) -> Asking[None]:
    for archive, findings in zip(archives, (yield from stage(archives, rng)) or (), strict=False):
        archive.findings = findings


def _alike(archives: list[Archive]) -> list[list[Archive]]:
    groups = defaultdict(list)
    for archive in archives:
        live, gains = archive.findings.live, archive.findings.gains
        is_own = live is not None or (gains is not None and archive.space.is_large)
        groups[archive.guide.sample if is_own else None, archive.remaining, gains is None].append(archive)
    return list(groups.values())


def _resume(archive: Archive, rng: np.random.Generator) -> Generations:
    if archive.space.area and archive.guide.start is not None:
        yield archive.guide.start[None]
    return None


def _prune(archive: Archive, rng: np.random.Generator) -> Generations:
    """Put back each strip of the best mask alone, and then all those that did not help."""
    if not (best := archive.best):
        return None
    mask, useful = archive.best_mask, archive.best_mask
    for strips in archive.space.in_portions(archive.space.strips(mask)):
        rows = yield archive.space.without_each(mask, strips)
        helps = (archive.scores[rows] < archive.scores[best]) & archive.differ(best, rows)
        for (start, stop), keep in zip(strips, helps, strict=True):
            useful[start:stop] = keep
    yield useful[None]
    return None
