"""What is kept of a finished search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from captum_cgs._engine.units import Units
from captum_cgs._engine.weighing import Run, Weighed
from captum_cgs._inputs.batch import Batch, Tensors, as_tuple
from captum_cgs._inputs.layout import Layout
from captum_cgs._inputs.replacements import Replacements
from captum_cgs._objectives.output import Output
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.strip import Strip
from captum_cgs.search._space import Floats


class Measured(NamedTuple):
    """As on an `Explanation`, from the final mask."""

    prediction: Tensor
    masked_prediction: Tensor
    reference_prediction: Tensor
    score: float
    value: float
    reference: float
    sign: float  # of the strips' contributions
    objective: str
    quantity: str
    target: int | None
    output: Output
    rows: int


@dataclass(frozen=True)
class Result:
    sample: int
    units: Units
    weighed: Weighed
    measured: Measured
    gains: Floats | None  # the search's estimate for each unit
    history: list[float]
    baselines: Replacements  # of the batch, with the draws that were used

    @property
    def cells(self) -> Tensor:
        """The mask, flat."""
        return torch.from_numpy(self.units.to_cells(self.weighed.mask))

    @property
    def scores(self) -> Tensor:
        """Each cell's signed share of the prediction. Those of a strip add up to its contribution."""
        space, weighed = self.units.space, self.weighed
        shares = np.zeros(len(space)) if self.gains is None or space.area is not None else self.gains.copy()
        for start, stop in weighed.strips + weighed.against:
            contribution = weighed.contributions.get((start, stop), np.nan)
            # Single cells' estimates are noisy, so half is divided evenly.
            weights = (np.sign(contribution) * shares[start:stop]).clip(1e-300)
            shares[start:stop] = contribution * (weights / weights.sum() + 1 / (stop - start)) / 2
        return torch.from_numpy(self.units.to_cells(self.measured.sign * shares / space.cost))

    @property
    def memory(self) -> Tensor:
        """(2, cells): the mask and the estimated gains, for a later search to start from."""
        gains = np.zeros(len(self.units.space)) if self.gains is None else np.nan_to_num(self.gains)
        return torch.stack(
            [self.cells, torch.from_numpy(self.units.to_cells(gains / (np.abs(gains).max(initial=0) or 1)))]
        ).half()

    def explanation(self, batch: Batch, names: tuple[str, ...], class_names: Sequence[str] | None) -> Explanation:
        def own(tensors: Sequence[Tensor], row: int) -> Tensors:
            copies = tuple(tensor[row].cpu().clone() for tensor in tensors)
            return copies if batch.is_tuple else copies[0]

        numbers = self.measured._asdict()
        sign, score, weighed = numbers.pop("sign"), self.measured.score, self.weighed
        if np.isnan(self.measured.reference):
            numbers["reference_prediction"] = None
        shared = sum(weighed.contributions.get(run, np.nan) for run in weighed.strips + weighed.against)
        return Explanation(
            **numbers,
            mask=own(as_tuple(batch.like_inputs([self.cells])), 0),
            strips=self._strips(weighed.strips, batch.layout, names),
            against=self._strips(weighed.against, batch.layout, names),
            rest=self.measured.value - self.measured.reference - sign * shared,
            # A smaller mask may replace one that led by rounding alone.
            history=(*np.minimum(np.maximum.accumulate(self.history), score).tolist(), score)
            if self.units.space.area
            else (score,),
            inputs=own(batch.inputs, self.sample),
            baselines=own(self.baselines.values, self.sample),
            baseline=self.baselines.names[self.sample],
            draws=self.baselines.rows,
            time_dims=tuple(part.time_dim for part in batch.layout.parts),
            feature_names=names,
            class_names=None if class_names is None else tuple(map(str, class_names)),
        )

    def _strips(self, runs: list[Run], layout: Layout, names: tuple[str, ...]) -> tuple[Strip, ...]:
        """Runs of cells, strongest first. Those that `feature_mask` ties share an effect, and divide a contribution."""
        run_of_cell = self.units.to_cells(self.units.space.strip_of_unit(runs), -1)
        cells = np.flatnonzero(run_of_cell >= 0)
        run, feature, step = run_of_cell[cells], layout.feature_of_cell[cells], layout.step_of_cell[cells]
        firsts = np.flatnonzero((np.diff(cells, prepend=-2) > 1) | (step == 0) | (np.diff(run, prepend=-1) != 0))
        sizes, strips = np.bincount(run), []
        for i, length in zip(firsts, np.diff(firsts, append=len(cells)), strict=True):
            effect = self.measured.score - self.weighed.scores_without.get(runs[run[i]], np.nan)
            contribution = (
                self.measured.sign * self.weighed.contributions.get(runs[run[i]], np.nan) * length / sizes[run[i]]
            )
            strips.append(
                Strip(
                    int(feature[i]),
                    names[feature[i]],
                    int(step[i]),
                    int(step[i] + length),
                    float(effect),
                    float(contribution),
                )
            )
        by_area = self.units.space.area is not None
        return tuple(
            sorted(
                strips, key=lambda each: -np.nan_to_num(each.effect if by_area else abs(each.contribution), nan=-np.inf)
            )
        )
