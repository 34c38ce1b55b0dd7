"""Gather the strips of many windows into those of one recording, with each cell counted once."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from captum_cgs._inputs.batch import as_tuple, mask_dtype
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.reasons import stretch
from captum_cgs._results.strip import Strip
from captum_cgs.search._space import Floats

_SEAM = 0.5  # of the shorter of two pieces: a gap that does not part them

_Piece = tuple[Strip, Floats]  # with what taking it out subtracts


class Findings:
    """Its grids are (features, steps), on the CPU.

    Attributes:
        baselines: The recording, but for the baseline of each strip of plain values.
        edited: The recording with all strips taken out.
    """

    def __init__(self, values: Tensor) -> None:
        self.baselines, self.edited = (values.to("cpu", copy=True) for _ in range(2))
        self.mask = torch.zeros(values.shape, dtype=mask_dtype(values), device="cpu")
        self._pieces: list[_Piece] = []

    def add(self, why: Explanation, first: int, *, only_onward: bool) -> list[Strip]:
        """Place the strips of the window that begins at step `first` where no earlier window has put one.

        With `only_onward`, only those that carry an earlier strip on. Return those that were taken.
        """
        (part,), steps = why.layout.parts, slice(first, first + int(why.layout.steps[0]))
        baselines, edited = (part.to_grid(as_tuple(each)[0][None])[0] for each in (why.baselines, why.masked_inputs))
        is_free = (self.mask[:, steps] == 0).numpy()
        strips = [
            each for each in why.strips if not (only_onward and is_free[each.feature, each.start : each.stop].all())
        ]
        for strip in strips:
            feature, removed = strip.feature, stretch(why, strip)[1]
            edges = np.diff(is_free[feature, strip.start : strip.stop], prepend=False, append=False)
            for start, stop in np.flatnonzero(edges).reshape(-1, 2).tolist():
                own = slice(strip.start + start, strip.start + stop)
                placed = replace(strip, start=first + own.start, stop=first + own.stop)
                cells = feature, slice(placed.start, placed.stop)
                self.mask[cells], self.edited[cells] = 1, edited[feature, own]
                if strip.part is None:
                    self.baselines[cells] = baselines[feature, own]
                share = strip.contribution * placed.length / strip.length
                self._pieces.append((replace(placed, contribution=share), removed[start:stop]))
        return strips

    def strips(self) -> list[Strip]:
        """In order of time. Pieces that follow on from each other are one strip, which a window's edge had cut."""
        chains: list[list[_Piece]] = []
        unfinished = defaultdict[int, list[list[_Piece]]](list)
        for strip, removed in sorted(self._pieces, key=lambda piece: piece[0].start):
            own = unfinished[strip.feature]
            own[:] = [chain for chain in own if strip.start - chain[-1][0].stop <= _SEAM * chain[-1][0].length]
            before = [chain for chain in own if _follows(chain[-1][0], strip)]
            if before:
                max(before, key=lambda chain: chain[-1][0].aspect == strip.aspect).append((strip, removed))
            else:
                chains.append([(strip, removed)])
                own.append(chains[-1])
        joined = list(map(_joined, chains))
        for strip in joined:
            self.mask[strip.feature, strip.start : strip.stop] = 1
        return joined


def _follows(first: Strip, second: Strip) -> bool:
    return 0 <= second.start - first.stop <= _SEAM * min(first.length, second.length)


def _joined(chain: list[_Piece]) -> Strip:
    """It takes its aspect from the strongest piece. The seams between pieces keep their values."""
    strips = [strip for strip, _ in chain]
    start, stop, part = strips[0].start, strips[-1].stop, None
    if any(strip.part is not None for strip in strips):
        part = np.zeros(stop - start)
        for strip, removed in chain:
            part[strip.start - start : strip.stop - start] = np.nan_to_num(removed)
    strongest, total = max(strips, key=lambda strip: strip.contribution), sum(strip.contribution for strip in strips)
    return replace(strongest, start=start, stop=stop, contribution=total, part=part)
