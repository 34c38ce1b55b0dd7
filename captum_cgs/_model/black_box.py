"""The only caller of the model: it perturbs samples and packs their rows into shared calls."""

from collections.abc import Callable, Iterator, Mapping
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.layout import BATCH_FIRST

# Rows and cells in one call. A CPU is fastest while a call fits its cache; an accelerator wants far more.
_CPU_CALL = 256, 2**17
_ACCELERATOR_CALL = 4096, 2**22

ANY_ROWS = (
    "It must take any number of rows, and treat each alone. Pass per-sample tensors in additional_forward_args, "
    f"and bind a shared tensor whose length equals the batch size with functools.partial. {BATCH_FIRST} "
    "For one series pass inputs[None]."
)


class BlackBox:
    def __init__(self, forward_func: Callable[..., Any], batch: Batch, perturbations_per_eval: int | None) -> None:
        self.forward_func = forward_func
        self.batch = batch
        if perturbations_per_eval is None:
            rows, cells = _CPU_CALL if batch.inputs[0].is_cpu else _ACCELERATOR_CALL
            self.rows_per_call = int(np.clip(cells // batch.layout.cells, 1, rows))
        else:
            self.rows_per_call = perturbations_per_eval * len(batch)
        self.output_shape: tuple[int, ...] | None = None

    def predict(self, samples: Tensor) -> Tensor:
        """The outputs for whole samples."""
        return torch.cat(
            [
                self._call([inputs[rows].contiguous() for inputs in self.batch.inputs], rows)
                for rows in samples.split(self.rows_per_call)
            ]
        )

    def evaluate(self, masks: Mapping[int, Tensor]) -> dict[int, Tensor]:
        """Each sample's outputs, on the CPU, for its (rows, cells) masks."""
        counts = [len(rows) for rows in masks.values()]
        samples = torch.tensor(list(masks)).repeat_interleave(torch.tensor(counts))
        cells = torch.cat(list(masks.values())).to(self.batch.inputs[0].device)
        calls = -(-len(samples) // self.rows_per_call)
        outputs = [
            self._call(list(self._perturbed(rows, piece)), rows)
            for rows, piece in zip(samples.tensor_split(calls), cells.tensor_split(calls), strict=True)
        ]
        return dict(zip(masks, torch.cat(outputs).cpu().split(counts), strict=True))

    def _perturbed(self, samples: Tensor, cells: Tensor) -> Iterator[Tensor]:
        batch = self.batch
        for inputs, baselines, mask in zip(
            batch.inputs, batch.baselines.values, batch.layout.unflatten(cells), strict=True
        ):
            rows = samples.to(inputs.device)
            perturbed = inputs.index_select(0, rows).contiguous()
            yield torch.where(mask.to(inputs.device), baselines.index_select(0, rows), perturbed, out=perturbed)

    def _call(self, inputs: list[Tensor], samples: Tensor) -> Tensor:
        try:
            result = self.forward_func(*inputs, *self.batch.extra_args.for_call(samples))
        except Exception as error:
            shapes = ", ".join(str(tuple(tensor.shape)) for tensor in inputs)
            error.add_note(f"forward_func raised this for inputs of shape {shapes}. {ANY_ROWS}")
            raise
        output = _as_tensor(result)
        if len(samples) == 1 and output.shape[:1] != (1,):
            output = output[None]  # the model squeezed its batch axis away
        if output.shape[:1] != samples.shape or output.numel() == 0:
            raise ValueError(
                f"forward_func returned shape {tuple(output.shape)} for {len(samples)} rows of inputs; expected "
                f"the batch axis first, with a result for each row (for a loss, reduction='none'). {ANY_ROWS}"
            )
        if self.output_shape is None:
            self.output_shape = tuple(output.shape[1:])
        if prod(output.shape[1:]) != prod(self.output_shape):
            raise ValueError(
                f"forward_func returned shape {tuple(output.shape[1:])} for each row, after {self.output_shape} "
                f"in an earlier call. Pad its output to one shape. {ANY_ROWS}"
            )
        # A copy, because some runtimes hand out the same buffer on every call.
        return output.reshape(len(samples), *self.output_shape).clone()


def _as_tensor(result: object) -> Tensor:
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
