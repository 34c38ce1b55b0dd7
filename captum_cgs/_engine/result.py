"""What is kept of a finished search, for either question, and the explanation that is made from it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._evidence.strips import Piece
from captum_cgs._inputs.batch import Batch, Tensors, as_tuple
from captum_cgs._inputs.layout import Layout
from captum_cgs._inputs.naming import Naming
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.strip import Strip
from captum_cgs.search._space import Floats
from captum_cgs.search._units import Units

Progress = Callable[[float], object]
"""Is told how many of a group's samples are done, in fractions."""


@dataclass(frozen=True)
class Result:
    """Shares are positive toward what is explained, and `sign` turns them into the quantity's own direction.

    Attributes:
        gains: The search's estimate of each unit's share.
        effects: For each of `strips`; empty if they were not measured.
        measured: Fields of an `Explanation`, as far as they were asked for.
        failures: The doubts that concern the mask itself.
    """

    sample: int
    units: Units
    strips: list[Piece]
    against: list[Piece]
    gains: Floats
    sign: float
    baselines: Sequence[Tensor] = ()
    effects: Sequence[float] = ()
    measured: dict[str, Any] = field(default_factory=dict)
    failures: tuple[str, ...] = ()

    @property
    def cells(self) -> Tensor:
        """The mask, flat."""
        places = self.units.space.strip_of_unit([(piece.start, piece.stop) for piece in self.strips])
        return torch.from_numpy(self.units.to_cells(places >= 0))

    @property
    def scores(self) -> Tensor:
        """Each cell's signed share of the prediction. Those of a strip add up to its contribution."""
        space, pieces = self.units.space, self.strips + self.against
        is_outside = space.strip_of_unit([(piece.start, piece.stop) for piece in pieces]) < 0
        shares = self.gains * is_outside * (space.area is None)
        for piece in pieces:
            # Single cells' estimates are noisy, so half is divided evenly.
            weights = (np.sign(piece.share) * self.gains[piece.start : piece.stop]).clip(1e-300)
            shares[piece.start : piece.stop] += piece.share * (weights / weights.sum() + 1 / len(weights)) / 2
        return torch.from_numpy(self.units.to_cells(self.sign * shares / space.cost))

    @property
    def memory(self) -> Tensor:
        """(2, cells): the mask and the estimated gains, for a later search of an area to start from."""
        gains = self.units.to_cells(self.gains / (np.abs(self.gains).max(initial=0) or 1))
        return torch.stack([self.cells, torch.from_numpy(gains)]).half()

    def explanation(self, batch: Batch, naming: Naming) -> Explanation:
        def own(tensors: Iterable[Tensor]) -> Tensors:
            copies = tuple(tensor.cpu().clone() for tensor in tensors)
            return copies if batch.is_tuple else copies[0]

        names = naming.feature_names
        strips = list(self._strips(self.strips, self.effects, batch.layout, names))
        if self.units.space.area is not None:
            strips.sort(key=lambda strip: -np.nan_to_num(strip.effect, nan=-np.inf))
        way = self.measured["value"] - self.measured["reference"]
        return Explanation(
            **self.measured,
            **naming.fields(self.sample),
            mask=own(mask[0] for mask in as_tuple(batch.like_inputs([self.cells]))),
            strips=tuple(strips),
            against=tuple(self._strips(self.against, (), batch.layout, names)),
            rest=float(way - self.sign * sum(piece.share for piece in self.strips + self.against)),
            inputs=own(inputs[self.sample] for inputs in batch.inputs),
            baselines=own(self.baselines),
            time_dims=tuple(part.time_dim for part in batch.layout.parts),
        )

    def _strips(
        self, pieces: list[Piece], effects: Sequence[float], layout: Layout, names: tuple[str, ...]
    ) -> Iterator[Strip]:
        """Runs of cells that `feature_mask` ties share an effect, and divide a contribution."""
        for piece, effect in zip(pieces, effects or [np.nan] * len(pieces), strict=True):
            runs = self.units.runs_of_cells(layout, piece.start, piece.stop)
            per_cell = self.sign * piece.share / sum(stop - start for _, start, stop in runs)
            for feature, start, stop in runs:
                strip = Strip(feature, names[feature], start, stop, float(effect), float(per_cell * (stop - start)))
                part = None if piece.part is None else piece.part.copy()
                yield replace(strip, aspect=piece.aspect, period=float(piece.period), part=part)
