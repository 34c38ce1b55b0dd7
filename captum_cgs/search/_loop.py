"""The one generation loop."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np

from captum_cgs.search._archive import Archive, Reading
from captum_cgs.search._space import Masks

Stage = Callable[[Archive, np.random.Generator], Iterator[Masks]]
"""Yields generations of masks. When it resumes, `archive.latest` holds the rows of the last one."""

Effects = dict[tuple[int, int], float]

_MAX_WEIGHINGS = 3  # hundreds of faint strips could otherwise be dropped one by one


@dataclass(frozen=True)
class Search:
    """Stages that take turns to propose masks. `guided()` and `paper()` build the usual ones."""

    stages: tuple[Stage, ...]
    typical_rows: int = 500  # only paces the progress bar

    def run(self, archive: Archive, rng: np.random.Generator) -> Generator[Masks, Reading, Effects]:
        """Yield masks and take their readings. Leaves the answer in `archive.best`; returns its strips' effects."""
        if archive.start is not None:
            yield from archive.evaluate(archive.start[None])
        for masks in self._generations(archive, rng):
            within_budget = yield from archive.evaluate(masks, _rows_for_weighing(archive, masks))
            archive.history.append(archive.scores[archive.best])
            if not within_budget:
                break
        effects = yield from _weigh_strips(archive)
        archive.history.append(archive.scores[archive.best])
        return effects

    def _generations(self, archive: Archive, rng: np.random.Generator) -> Iterator[Masks]:
        for stage in self.stages:
            if archive.space.area and not archive.solved:
                yield from stage(archive, rng)


def _rows_for_weighing(archive: Archive, masks: Masks) -> int:
    if archive.budget is None:
        return 0
    strips = len(archive.space.strips(archive.best_mask if archive.best else masks[-1]))
    return min(strips + strips // 2 + 2, archive.budget // 3)


def _weigh_strips(archive: Archive) -> Generator[Masks, Reading, Effects]:
    """Measure the score lost without each strip, and drop the strips that do not help."""
    effects: Effects = {}
    weighed = {0}
    while (best := archive.best) not in weighed and len(weighed) <= _MAX_WEIGHINGS:
        weighed.add(best)
        mask = archive.best_mask
        useful = mask.copy()
        for some in archive.space.in_portions(archive.space.strips(mask)):
            without = np.tile(mask, (len(some), 1))
            for row, (start, stop) in zip(without, some, strict=True):
                row[start:stop] = False
            yield from archive.evaluate(without)
            for (start, stop), index in zip(some, archive.latest.tolist(), strict=True):
                if index >= 0:
                    effects[start, stop] = effect = archive.scores[best] - archive.scores[index]
                    useful[start:stop] = effect > 0 and archive.differ(best, index)
        yield from archive.evaluate(useful[None])
    return {strip: float(effects.get(strip, np.nan)) for strip in archive.space.strips(archive.best_mask)}
