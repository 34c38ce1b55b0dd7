"""Turn masks into rows for the model, and pack the rows of many samples into shared calls."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._model.black_box import BlackBox

_REPEATS = 8  # of a random model, for each mask
_VALUES_AT_ONCE = 2**20


class Masked(NamedTuple):
    """Samples with masks."""

    samples: NDArray[np.int64]
    masks: Tensor  # (masks, columns) booleans
    column_of_cell: NDArray[np.int64] | None  # -1 for a cell that stays; None if the columns are the cells


class Perturbation:
    """A mask becomes a row for each draw of a Background, or for each repeat of a random model, or else one row."""

    def __init__(self, box: BlackBox, is_random: bool, budget: int | None) -> None:
        self.box, self.batch = box, box.batch
        self.device = self.batch.inputs[0].device
        repeats = _REPEATS if budget is None else min(max(budget // 32, 1), _REPEATS)
        self.rows_per_mask = len(self.batch.baselines.rows) or (repeats if is_random else 1)

    def outputs(self, requests: Sequence[Masked]) -> Iterator[tuple[Tensor, ...]]:
        """The outputs of all rows in order, in pieces of bounded size, each with the sample of every row."""
        held: list[tuple[Tensor, ...]] = []
        for inputs, samples in self._calls(requests):
            if (samples.diff() < 0).any():  # a model that packs sequences may need them in the batch's order
                order = samples.argsort(stable=True)
                outputs = self.box.outputs([rows[order] for rows in inputs], samples[order])[order.argsort()]
            else:
                outputs = self.box.outputs(inputs, samples)
            held.append((outputs, samples))
            if len(held) * outputs.numel() > _VALUES_AT_ONCE:
                yield _joined(held)
        if held:
            yield _joined(held)

    def _calls(self, requests: Sequence[Masked]) -> Iterator[tuple[list[Tensor], Tensor]]:
        """The input tensors of each call, and the sample of each row. One request may fill up another's last call."""
        pieces: list[tuple[Tensor, ...]] = []
        room = size = sys.maxsize if self.box.whole_batches else self.box.rows_per_call
        for request in requests:
            count, start, build = len(request.samples) * self.rows_per_mask, 0, self._builder(request)
            while start < count:
                stop = min(start + room, count)
                pieces.append(build(slice(start, stop)))
                start, room = stop, room - (stop - start)
                if not room:
                    *inputs, samples = _joined(pieces)
                    yield inputs, samples
                    room = size
        if pieces:
            *inputs, samples = _joined(pieces)
            yield inputs, samples

    def _builder(self, request: Masked) -> Callable[[slice], tuple[Tensor, ...]]:
        """Makes some of the request's rows, with their samples last. Its masks and indices reach the device once."""
        masks, columns = request.masks.to(self.device), None
        if request.column_of_cell is not None:  # a last column of False serves the cells that stay
            masks = torch.nn.functional.pad(masks, (0, 1))
            columns = torch.from_numpy(request.column_of_cell % masks.shape[1]).to(self.device)
        mask_of_row, draw_of_row = np.divmod(np.arange(len(masks) * self.rows_per_mask), self.rows_per_mask)
        on_host = torch.from_numpy(np.stack([request.samples[mask_of_row], mask_of_row, draw_of_row]))
        on_device = on_host.to(self.device)

        def build(rows: slice) -> tuple[Tensor, ...]:
            samples, own_masks, draws = on_device[:, rows]
            cells = masks[rows] if self.rows_per_mask == 1 else masks.index_select(0, own_masks)
            if columns is not None:
                cells = cells.gather(1, columns.expand(len(cells), -1))
            return *self._rows(samples, cells, draws), on_host[0, rows]

        return build

    def _rows(self, samples: Tensor, cells: Tensor, draws: Tensor) -> Iterator[Tensor]:
        batch = self.batch
        parts = zip(
            batch.inputs, batch.baselines.values, batch.baselines.drawn, batch.layout.unflatten(cells), strict=True
        )
        for inputs, values, drawn, mask in parts:
            source, index = (values, samples) if drawn is None else (drawn, draws)
            rows = inputs.index_select(0, samples.to(inputs.device))
            yield torch.where(mask.to(inputs.device), source.index_select(0, index.to(inputs.device)), rows, out=rows)


def _joined(pieces: list[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
    """Concatenate each field of the pieces, and empty the list."""
    joined = pieces[0] if len(pieces) == 1 else tuple(map(torch.cat, zip(*pieces, strict=True)))
    pieces.clear()
    return joined
