"""The only caller of the model: it packs rows into calls of sizes that the model can take."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.foreign import has_compiled
from captum_cgs._model.errors import ROW_ADVICE, OutputShapeError

# Rows and cells in one call. A CPU is fastest while a call fits its cache; an accelerator wants far more.
_CPU_CALL = 256, 2**17
_ACCELERATOR_CALL = 4096, 2**22
_SMALLER_SIZES = 192, 24, 8, 3, 1  # they add up to any count, so that no call needs padding
_LARGE_CALL = 24  # one of those, or a compiled model might never meet one


class BlackBox:
    """The model, for the samples of one batch.

    Attributes:
        rows_per_call: The most rows in a call. Calls keep to a few sizes once anything is compiled, and on an
            accelerator if this was given.
        whole_batches: Whether each call must hold one row of every sample, in order. Missing rows are then filled
            in, and counted, so ask for the same number of rows for all samples at once.
        rows: How many rows of each sample the model has answered.
        may_squeeze: Whether the output for a single row may lack the batch axis.
        check_large_call: Given a sample and its output from the first large call, to which its row is added.
    """

    def __init__(
        self,
        forward_func: Callable[..., Any],
        batch: Batch,
        perturbations_per_eval: int | None = None,
        rows_per_call: int | None = None,
    ) -> None:
        self.forward_func = forward_func
        self.batch = batch
        limits = [rows_per_call, perturbations_per_eval and perturbations_per_eval * len(batch)]
        rows, cells = _CPU_CALL if batch.inputs[0].is_cpu else _ACCELERATOR_CALL
        self.rows_per_call = min(filter(None, limits), default=min(max(cells // batch.layout.cells, 1), rows))
        self.whole_batches = batch.extra_args.need_whole_batches
        self.rows = np.zeros(len(batch), np.int64)
        self.output_shape: tuple[int, ...] | None = None
        self.may_squeeze = not self.whole_batches
        self.check_large_call: Callable[[int, Tensor], None] | None = None
        self._few_sizes = rows_per_call is not None and not batch.inputs[0].is_cpu  # cuDNN may tune for each size
        # The probe repeats its first call, and must meet the same kernels even if that call was the first to compile.
        self._first_size = None if self._few_sizes or has_compiled() else len(batch)

    def predict(self, samples: Tensor) -> Tensor:
        """The outputs for whole samples."""
        return self.outputs([inputs[samples] for inputs in self.batch.inputs], samples)

    def outputs(self, inputs: Sequence[Tensor], samples: Tensor) -> Tensor:
        """The model's outputs, on its device, for any number of ready-made rows.

        `inputs` has the rows of each input tensor, and `samples`, on the CPU, the sample that each row stems from.
        Keep the samples in order: a model that packs sequences may need their lengths sorted.
        """
        if self.whole_batches:
            return self._in_whole_batches(inputs, samples)
        if self.check_large_call and self._call_size(len(samples)) >= _LARGE_CALL:
            check, self.check_large_call = self.check_large_call, None
            return self._with_check(check, inputs, samples)
        pieces, start = [], 0
        while start < len(samples):
            part = slice(start, start + (size := self._call_size(len(samples) - start)))
            try:
                pieces.append(self._call([tensor[part] for tensor in inputs], samples[part]))
                start += size
            except (MemoryError, RuntimeError) as error:
                if size == 1 or not _is_out_of_memory(error):
                    raise
                self.rows_per_call = size // 2
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces)

    def _with_check(self, check: Callable[[int, Tensor], None], inputs: Sequence[Tensor], samples: Tensor) -> Tensor:
        """End the first call with a sample as given, that of the row before it."""
        place = self._call_size(len(samples)) - 1
        sample = samples[place - 1 : place]
        rows = [_with_row(x, place, given[sample]) for x, given in zip(inputs, self.batch.inputs, strict=True)]
        outputs = self.outputs(rows, _with_row(samples, place, sample))
        check(int(sample), outputs[place])
        return torch.cat([outputs[:place], outputs[place + 1 :]])

    def _call_size(self, waiting: int) -> int:
        if waiting >= self.rows_per_call:
            return self.rows_per_call
        # A compiled model may compile anew for each size, and may hide anywhere in a function.
        if waiting != self._first_size and (self._few_sizes or has_compiled()):
            return next(size for size in _SMALLER_SIZES if size <= waiting)
        return waiting

    def _in_whole_batches(self, inputs: Sequence[Tensor], samples: Tensor) -> Tensor:
        """Call n holds each sample's nth row, or the sample itself where it has no more."""
        order = samples.argsort(stable=True)
        turns = torch.empty_like(samples)
        turns[order] = torch.arange(len(samples), device="cpu") - torch.searchsorted(samples[order], samples[order])
        everyone, calls = torch.arange(len(self.batch), device="cpu"), []
        for turn in range(int(turns.max()) + 1):
            rows = (turns == turn).nonzero()[:, 0]
            filled = [tensor.clone() for tensor in self.batch.inputs]
            for tensor, given in zip(filled, inputs, strict=True):
                tensor[samples[rows]] = given[rows]
            calls.append(self._call(filled, everyone))
        return torch.stack(calls)[turns, samples]

    def _call(self, inputs: list[Tensor], samples: Tensor) -> Tensor:
        # Copies, as the model may overwrite them and then run out of memory.
        copies = (tensor.clone(memory_format=torch.contiguous_format) for tensor in inputs)
        arguments = *copies, *self.batch.extra_args.for_call(samples)
        try:
            result = self.forward_func(*arguments)
        except Exception as error:
            if len(error.args) == 1 and isinstance(error.args[0], str):  # it keeps its type, for the caller's handlers
                shapes = ", ".join(str(tuple(tensor.shape)) for tensor in inputs)
                error.args = (f"{error.args[0]}\nforward_func raised this for inputs of shape {shapes}. {ROW_ADVICE}",)
            raise
        np.add.at(self.rows, samples.numpy(), 1)
        return self._checked(result, len(samples))

    def _checked(self, result: object, rows: int) -> Tensor:
        if isinstance(result, Real) and rows > 1:
            raise TypeError(f"forward_func returned one number for {rows} rows; expected one for each.")
        output = _as_tensor(result)
        if rows == 1 and output.shape[:1] != (1,) and (self.may_squeeze or output.ndim == 0):
            output = output[None]  # the model squeezed its batch axis away
        if output.shape[:1] != (rows,) or output.numel() == 0:
            raise OutputShapeError(
                f"forward_func returned shape {tuple(output.shape)} for {rows} rows of inputs; expected "
                f"the batch axis first, with a result for each row (for a loss, reduction='none'). {ROW_ADVICE}"
            )
        if self.output_shape is None:
            self.output_shape = tuple(output.shape[1:])
        if prod(output.shape[1:]) != prod(self.output_shape):
            raise OutputShapeError(
                f"forward_func returned shape {tuple(output.shape[1:])} for each row, after {self.output_shape} "
                f"in an earlier call. Pad its output to one shape. {ROW_ADVICE}"
            )
        # A copy, because some runtimes hand out the same buffer on every call.
        return output.reshape(rows, *self.output_shape).clone()


def _with_row(rows: Tensor, place: int, row: Tensor) -> Tensor:
    return torch.cat([rows[:place], row, rows[place:]])


def _is_out_of_memory(error: Exception) -> bool:
    """Only CUDA has a class for it; the CPU's and MPS's allocators say so in words."""
    said = any(words in str(error) for words in ("out of memory", "can't allocate memory"))
    return said or isinstance(error, MemoryError | torch.cuda.OutOfMemoryError)


def _as_tensor(result: object) -> Tensor:
    items = result if isinstance(result, list) else [result]
    if all(isinstance(item, Real | np.generic) for item in items):
        result = np.array(result)
    if isinstance(result, np.ndarray) and result.dtype.kind in "biuf":
        result = torch.from_numpy(result.copy())
    if isinstance(result, Tensor) and not result.is_complex():
        return result.detach()
    if isinstance(result, Mapping) and result:
        pick = f"[{next(iter(result))!r}]"
    elif isinstance(result, tuple | list):
        pick = "[0]"
    else:
        fields = [name for name, value in getattr(result, "__dict__", {}).items() if isinstance(value, Tensor)]
        pick = f".{fields[0]}" if fields else ".prediction"
    raise TypeError(
        f"forward_func returned {type(result).__name__}; expected one tensor of real numbers. "
        f"Wrap the model to pick the output to explain: lambda *args: model(*args){pick}"
    )
