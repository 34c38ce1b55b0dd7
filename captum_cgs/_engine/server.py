"""Serve the default search: the rows that many samples ask for share the model's calls."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._evidence.oracle import Asking, Found, Rows
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.errors import OutputShapeError, UnfitModelError
from captum_cgs.search._space import Floats, Indices

Read = Callable[[Tensor, Tensor], Tensor]
"""From the model's outputs and the sample of each row, (rows, numbers) for the search."""


class Server:
    """For the samples of a batch from `first` on, which it numbers from zero."""

    def __init__(self, box: BlackBox, first: int) -> None:
        self.box, self.first = box, first

    def run(self, askings: Sequence[Asking[Found]], read: Read, on_round: Callable[[int], object]) -> list[Found]:
        """`on_round` is told how many have finished."""
        found: dict[int, Found] = {}
        waiting: dict[int, Rows] = {}
        answers: dict[int, Any] = dict.fromkeys(range(len(askings)))
        partial: dict[int, list[Floats]] = {}
        while True:
            with np.errstate(all="ignore"):  # outputs that are not finite are expected
                for place, answer in answers.items():
                    try:
                        waiting[place] = askings[place].send(answer)
                    except StopIteration as finished:
                        found[place] = finished.value
            on_round(len(found))
            if not waiting:
                return [found[place] for place in range(len(askings))]
            # Where each call must hold every sample, rows go in step, so that none is spent on filling in.
            most = min(len(rows.values) for rows in waiting.values()) if self.box.whole_batches else None
            served = {place: rows._replace(values=rows.values[:most]) for place, rows in sorted(waiting.items())}
            answers = {}
            for place, answer in zip(served, self._answers(served, read), strict=True):
                partial.setdefault(place, []).append(answer)
                waiting[place] = waiting[place]._replace(values=waiting[place].values[len(answer) :])
                if not len(waiting[place].values):
                    answers[place] = np.concatenate(partial.pop(place))
                    del waiting[place]

    def _answers(self, served: dict[int, Rows], read: Read) -> list[Floats]:
        counts = [len(rows.values) for rows in served.values()]
        values, places = np.concatenate([rows.values for rows in served.values()]), np.repeat(list(served), counts)
        try:
            answers = self._read(values, places, read)
        except (OutputShapeError, UnfitModelError, MemoryError):
            raise
        except Exception:
            if not any(rows.are_proposals for rows in served.values()):
                raise
            may_fail = np.repeat([rows.are_proposals for rows in served.values()], counts)
            answers = self._row_by_row(values, places, may_fail, read)
        return np.split(answers, np.cumsum(counts[:-1]))

    def _row_by_row(self, values: Floats, places: Indices, may_fail: np.ndarray, read: Read) -> Floats:
        """A model may refuse an edit that nobody asked for, such as zero. That row is NaN, unless it refuses all."""
        answers: dict[int, Floats] = {}
        for row in range(len(values)):
            try:
                answers[row] = self._read(values[row, None], places[row, None], read)[0]
            except Exception:
                if not may_fail[row] or (not answers and row == len(values) - 1):
                    raise
        failed = np.nan * next(iter(answers.values()))
        return np.array([answers.get(row, failed) for row in range(len(values))])

    def _read(self, values: Floats, places: Indices, read: Read) -> Floats:
        batch, samples = self.box.batch, torch.from_numpy(places)
        cells = batch.layout.unflatten(torch.from_numpy(values))
        rows = [_like(inputs, own, self.first + samples) for inputs, own in zip(batch.inputs, cells, strict=True)]
        outputs = self.box.outputs(rows, self.first + samples)
        return read(outputs, samples.to(outputs.device)).cpu().numpy().astype(float, copy=False)


def _like(inputs: Tensor, rows: Tensor, samples: Tensor) -> Tensor:
    cast = rows.to(inputs.dtype)
    if inputs.dtype == torch.int64:  # the largest do not survive float64
        given = inputs.cpu()[samples]
        cast = given.where(given.double() == rows, cast)
    return cast.to(inputs.device)
