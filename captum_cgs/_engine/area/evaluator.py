"""Answer the search's requests: masks of units become rows through the model, and their outputs become readings."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._engine.area.perturbation import Masked, Perturbation
from captum_cgs._model.devices import solving_device, without_autocast
from captum_cgs._objectives.choose import Choice
from captum_cgs.search import Reading
from captum_cgs.search._requests import Asking, Request, split_on_host
from captum_cgs.search._units import Units

Found = TypeVar("Found")

_MOST_SIGNALS = 128  # more outputs are summed into these
_HARDLY = 1e-5  # of a value: a change that does not show in five digits


class Evaluator:
    """Serves some samples of a batch, which it numbers from zero.

    Attributes:
        given, replaced: (samples, rows, ...): the outputs with no unit masked, and with all.
    """

    def __init__(
        self, perturbation: Perturbation, choice: Choice, samples: slice, units: Sequence[Units], has_rows: bool
    ) -> None:
        self.perturbation, self.first, self.units = perturbation, samples.start, units
        self.given = choice.predictions.outputs[samples, None]
        self.replaced = self.outputs([np.full(len(each.space), has_rows) for each in units])
        self.device = solving_device(perturbation.device)  # of the search
        given, replaced = (each.to(choice.precision).mean(1) for each in (self.given, self.replaced))
        self.objective = choice.objective(samples, (given - replaced.nan_to_num(0, 0, 0)).reshape(len(given), -1))

    def outputs(self, masks: Sequence[NDArray[np.bool_]]) -> Tensor:
        """(samples, rows, ...): the outputs under one mask for each sample. An empty mask needs no call."""
        places = [place for place, mask in enumerate(masks) if mask.any()]
        outputs = self.given.repeat_interleave(self.perturbation.rows_per_mask, 1)
        if places:
            cells = torch.from_numpy(np.stack([self.units[place].to_cells(masks[place]) for place in places]))
            pieces = self.perturbation.outputs([Masked(self.first + np.array(places), cells, None)])
            masked = torch.cat([each for each, _ in pieces]).unflatten(0, (len(places), -1))
            outputs[torch.tensor(places, device="cpu")] = masked.to(outputs)
        return outputs

    def read_each(self, outputs: Tensor) -> list[Reading]:
        """For each sample, on the host, the mean reading of its rows."""
        samples, rows = outputs.shape[:2]
        reading = self._read(outputs.flatten(0, 1), torch.arange(samples, device="cpu").repeat_interleave(rows))
        return split_on_host(_mean_reading(reading, rows), [1] * samples)

    def resolution(self) -> list[float]:
        """For each sample, the smallest change in the quantity that means something, in the mean of a mask's rows."""
        quantity, values = self.objective.quantity, self.objective.values
        noise = quantity.noise() * min((2 / self.perturbation.rows_per_mask) ** 0.5, 1)
        return noise.maximum(_HARDLY * values.abs()).clamp(min=quantity.least).tolist()

    def run(self, asking: Asking[Found], on_step: Callable[[], object]) -> Found:
        readings: Any = None
        while True:
            # The caller's autocast is for the model. Non-finite outputs are expected, and never win.
            try:
                with without_autocast(self.device), torch.inference_mode(), np.errstate(all="ignore"):
                    requests = asking.send(readings)
            except StopIteration as finished:
                return finished.value
            readings = self._answer(requests)
            on_step()

    def _answer(self, requests: list[Request]) -> list[Reading]:
        pieces = self.perturbation.outputs([self._in_cells(request) for request in requests])
        readings = [self._read(outputs, samples - self.first) for outputs, samples in pieces]
        columns = (torch.cat(column).to(self.device) for column in zip(*readings, strict=True))
        reading = _mean_reading(Reading(*columns), self.perturbation.rows_per_mask)
        counts = [len(request.samples) for request in requests]
        return list(map(Reading._make, zip(*(column.split(counts) for column in reading), strict=True)))

    def _in_cells(self, request: Request) -> Masked:
        units, columns = self.units[request.samples[0]], request.column_of_unit
        columns = units.unit_of_cell if columns is None else units.to_cells(columns, -1)
        return Masked(self.first + request.samples, request.masks, columns)

    def _read(self, outputs: Tensor, samples: Tensor) -> Reading:
        score, quantity, samples = self.objective.score, self.objective.quantity, samples.to(outputs.device)
        view = score.view
        seen = view(outputs, samples)
        scores, goals, slopes = score.measure(outputs, seen, samples)
        measured = quantity.measure(seen if quantity.view is view else quantity.view(outputs, samples), scores, samples)
        values = (measured - self.objective.values[samples]) * quantity.sign[samples]

        epsilon = torch.finfo(torch.promote_types(outputs.dtype, torch.float32)).eps
        signals = (seen - view.original[samples]).flatten(1)
        rounding = view.noise[samples].add_(seen.abs(), alpha=4 * epsilon).flatten(1)
        if signals.shape[1] > _MOST_SIGNALS:
            signals, rounding = _folded(signals * self._signs), _folded(rounding.square()).sqrt()

        failed = ~(scores + values + signals.sum(1)).isfinite()  # any NaN or infinity spreads to this sum
        rest = (each.nan_to_num(0, 0, 0) for each in (values, goals, slopes, signals, rounding))
        return Reading(scores.masked_fill(failed, -torch.inf), *rest)

    @cached_property
    def _signs(self) -> Tensor:
        """Random weights near 1 or -1, so that changes do not cancel when they are folded."""
        rng, original = np.random.default_rng(0), self.objective.score.view.original[0]
        weights = rng.choice([-1, 1], original.numel()) * rng.uniform(0.7, 1.3, original.numel())
        return torch.from_numpy(weights.astype(np.float32)).to(original.device)


def _folded(values: Tensor) -> Tensor:
    padded = torch.nn.functional.pad(values, (0, -values.shape[1] % _MOST_SIGNALS))
    return padded.unflatten(1, (-1, _MOST_SIGNALS)).sum(1)


def _mean_reading(reading: Reading, rows: int) -> Reading:
    return reading if rows == 1 else Reading(*(column.unflatten(0, (-1, rows)).mean(1) for column in reading))
