"""Find where to look, in an input that has more units than a few hundred rows can tell apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from captum_cgs.search._archive import Archive, Findings
from captum_cgs.search._evidence import SLOTS_AFTER_SURVEY, estimate_shares
from captum_cgs.search._lattice import Lattice
from captum_cgs.search._loop import BatchStage
from captum_cgs.search._pairs import affordable_pairs
from captum_cgs.search._requests import Asking
from captum_cgs.search._space import MOST_UNITS
from captum_cgs.search._surrogate import Surrogate

_LEAST_PAIRS = 32


@dataclass(frozen=True)
class Survey(BatchStage):
    """Estimate the shares of long runs of units. The next lattice is then finest where those are large."""

    surrogate: Surrogate = Surrogate(length=1.0, rough=0.7)
    pairs: int = 128
    slots: int = 512
    least_units: int = 0  # it leaves smaller inputs alone

    def __call__(self, archives: Sequence[Archive], rng: np.random.Generator) -> Asking[list[Findings] | None]:
        first, live = archives[0], archives[0].findings.live
        units = len(first.space) if live is None else live.sum()
        resolved = max(self.least_units, SLOTS_AFTER_SURVEY if first.space.area is None else MOST_UNITS)
        pairs = min(self.pairs, affordable_pairs(first) // 3)
        if not first.space.is_large or units <= resolved or pairs < _LEAST_PAIRS:
            return None
        lattice = Lattice(archives, self.slots)
        shares, _ = yield from estimate_shares(lattice, self.surrogate, pairs, rng)
        gains = lattice.to_units(shares, shared=True)
        return [each.findings._replace(gains=own) for each, own in zip(archives, gains, strict=True)]
