"""What is kept of a finished search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._engine.job import Job
from captum_cgs._inputs.batch import Batch, Tensors, as_tuple
from captum_cgs._inputs.layout import Layout
from captum_cgs._model.probe import Predictions
from captum_cgs._objectives.output import Output
from captum_cgs._objectives.scores import Objective
from captum_cgs._results.explanation import Explanation, Strip


@dataclass(frozen=True)
class Result:
    sample: int
    cells: Tensor  # the mask, flat
    strip_of_cell: NDArray[np.int64]  # for each masked cell, its place in `effects`
    effects: list[float]
    objective: Objective
    prediction: Tensor
    masked_prediction: Tensor
    history: tuple[float, ...]
    rows: int
    memory: Tensor  # (2, cells), for a later search to build on
    output: Output

    @classmethod
    def of(cls, sample: int, job: Job, predictions: Predictions, output: Output, rows: int) -> "Result":
        archive = job.archive
        cells = job.units.to_cells(archive.best_mask[None])[0]
        starts = np.array([start for start, _ in job.effects], np.int64)
        prediction = predictions.outputs[sample].cpu().clone()
        return cls(
            sample,
            cells,
            starts.searchsorted(job.units.unit_of_cell[cells.numpy()], "right") - 1,
            list(job.effects.values()),
            job.objective,
            prediction,
            job.best_output if archive.best and job.best_output is not None else prediction.clone(),
            # A smaller mask may replace one that led by rounding alone.
            tuple(np.minimum.accumulate(archive.history[::-1])[::-1].tolist()),
            rows,
            job.units.to_cells(archive.memory).half(),
            output,
        )

    def explanation(self, batch: Batch, names: tuple[str, ...], class_names: Sequence[str] | None) -> Explanation:
        def own(tensors: Sequence[Tensor], row: int) -> Tensors:
            copies = tuple(tensor[row].cpu().clone() for tensor in tensors)
            return copies if batch.is_tuple else copies[0]

        return Explanation(
            mask=own(as_tuple(batch.like_inputs([self.cells])), 0),
            strips=self._strips(batch.layout, names),
            prediction=self.prediction,
            masked_prediction=self.masked_prediction,
            objective=self.objective.name,
            score=self.history[-1],
            history=self.history,
            rows=self.rows,
            output=self.output,
            inputs=own(batch.inputs, self.sample),
            baselines=own(batch.baselines.values, self.sample),
            baseline=batch.baselines.names[self.sample],
            draws=batch.baselines.rows,
            time_dims=tuple(part.time_dim for part in batch.layout.parts),
            feature_names=names,
            class_names=None if class_names is None else tuple(map(str, class_names)),
        )

    def _strips(self, layout: Layout, names: tuple[str, ...]) -> tuple[Strip, ...]:
        """Runs of cells, strongest first. Those that `feature_mask` ties together share one effect."""
        cells = np.flatnonzero(self.cells.numpy())
        feature, step = layout.feature_of_cell[cells], layout.step_of_cell[cells]
        opens = (np.diff(cells, prepend=-2) > 1) | (step == 0) | (np.diff(self.strip_of_cell, prepend=-1) != 0)
        firsts = np.flatnonzero(opens)
        strips = (
            Strip(
                int(feature[i]), names[feature[i]], int(step[i]), int(step[i] + n), self.effects[self.strip_of_cell[i]]
            )
            for i, n in zip(firsts, np.diff(firsts, append=len(cells)), strict=True)
        )
        return tuple(sorted(strips, key=lambda strip: -np.nan_to_num(strip.effect, nan=-np.inf)))
