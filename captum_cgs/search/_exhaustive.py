"""Try every mask, where that costs no more than a search."""

from dataclasses import dataclass
from itertools import chain, combinations, islice

import numpy as np

from captum_cgs.search._archive import Archive, Findings
from captum_cgs.search._loop import Generations


@dataclass(frozen=True)
class Exhaustive:
    max_masks: int = 1024

    def __call__(self, archive: Archive, rng: np.random.Generator) -> Generations:
        space, limit = archive.space, min(self.max_masks, archive.remaining)
        if len(space) > limit:
            return None
        sizes = range(1, int((np.sort(space.cost).cumsum() <= (space.area or 0)).sum()) + 1)
        choices = list(islice(chain.from_iterable(combinations(range(len(space)), k) for k in sizes), limit + 1))
        if len(choices) > limit:
            return None
        masks = np.zeros((len(choices), len(space)), bool)
        for mask, units in zip(masks, choices, strict=True):
            mask[list(units)] = True
        if len(masks := masks[space.allows(masks)]):
            yield masks
        return Findings(settled=True)
