"""Find where to look, in an input that has more units than a few hundred rows can tell apart."""

from dataclasses import dataclass

import numpy as np

from captum_cgs.search._archive import Archive
from captum_cgs.search._loop import Generations
from captum_cgs.search._regression import Regression, closeness
from captum_cgs.search._space import MOST_UNITS

_ROUNDS, _LEAST_PAIRS = 4, 32


@dataclass(frozen=True)
class Survey:
    """Estimate the shares of long runs of units. The next stage is then finest where those are large."""

    pairs: int = 128
    slots: int = 128  # added in each round

    def __call__(self, archive: Archive, rng: np.random.Generator) -> Generations:
        space, live = archive.space, archive.findings.live
        pairs = min(self.pairs, archive.remaining // 6)
        if (len(space) if live is None else live.sum()) <= MOST_UNITS or pairs < _LEAST_PAIRS:
            return None
        regression, amplitude = Regression(np.zeros(1, np.int64), len(space)), np.ones(len(space))
        for number in range(1, _ROUNDS + 1):
            regression.refine(amplitude**2, self.slots * number, np.ones(len(space)))
            slots, blocks = len(regression.starts), regression.blocks(pairs // _ROUNDS, 3, rng)
            kept = np.take_along_axis(rng.random(blocks.shape) < 0.5, blocks, 1)
            masked, rows = np.concatenate([~kept, kept]), []
            for some in space.in_portions(list(range(len(masked)))):
                rows += (yield masked[some].repeat(regression.lengths, 1)).tolist()
            reading = archive.reading(np.array(rows))
            alone, without = np.where(np.isinf(reading.scores), np.nan, reading.values).reshape(2, -1)
            regression.add(kept, alone - without)
            sizes = regression.sums(amplitude).astype(np.float32)
            shares = regression.fit(np.outer(sizes, sizes) * closeness(np.arange(slots, dtype=float), 1)).shares
            gains = (shares / regression.lengths).repeat(regression.lengths)
            amplitude = np.sqrt(np.abs(gains) / (np.abs(gains).max() or 1) + 0.01)
        return archive.findings._replace(gains=gains)
