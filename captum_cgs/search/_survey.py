"""Shortlist the features of an input that has more than the surrogate can tell apart."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from captum_cgs.search._archive import Archive
from captum_cgs.search._space import Masks


@dataclass(frozen=True)
class Survey:
    """Mask each feature alone, or each block of neighbours, and keep those that move the outputs most."""

    min_features: int = 100
    max_blocks: int = 512
    kept_areas: float = 6.0  # the shortlist holds this many times the area
    min_kept: int = 32

    def __call__(self, archive: Archive, rng: np.random.Generator) -> Iterator[Masks]:
        space = archive.space
        _, rank = np.unique(space.feature, return_inverse=True)
        features = int(rank.max()) + 1
        blocks = min(features, self.max_blocks)
        if archive.relevance is not None or features < self.min_features or blocks > archive.remaining // 2:
            return
        block, rows = rank * blocks // features, []
        for some in space.in_portions(list(range(blocks))):
            yield block == np.array(some)[:, None]
            rows += archive.latest.tolist()
        moved = np.linalg.norm(archive.reading(np.array(rows)).signals, axis=1)
        cells = np.bincount(block, space.cost)
        order = np.argsort(-moved / cells, kind="stable")
        kept = order[: max(self.min_kept, cells[order].cumsum().searchsorted(self.kept_areas * space.area) + 1)]
        if moved.any():
            size = np.abs(space.change)
            slopes = moved / (np.bincount(block, size) + 1e-300)
            # Effects can cancel within a block, so even a still one keeps a typical slope.
            archive.relevance = np.isin(block, kept) * size * (slopes + np.median(slopes))[block]
