"""Keep `additional_forward_args` aligned with the rows of each model call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only


@dataclass(frozen=True)
class PerSample:
    """Marks a dict, list or tuple in `additional_forward_args` whose tensors hold a row for each sample.

    The model receives the same container, with those rows matched to the rows that it is given.
    Without the mark a container reaches the model unchanged, as in Captum.
    """

    value: Any


@dataclass(frozen=True)
class _Rows:
    tensor: Tensor


@dataclass(frozen=True)
class ExtraArgs:
    """Which tensors are per sample is settled once, so that a part of the batch cannot be misread."""

    values: tuple[object, ...]

    @classmethod
    def of(cls, values: tuple[object, ...], samples: int) -> "ExtraArgs":
        def mark(tensor: Tensor) -> Tensor | _Rows:
            return _Rows(tensor.detach()) if tensor.ndim and len(tensor) == samples else tensor

        wrapped = (PerSample(value) if isinstance(value, Tensor) else value for value in values)
        return cls(tuple(_inside(value, Tensor, mark) for value in wrapped))

    def for_call(self, samples: Tensor) -> tuple[object, ...]:
        values = (_inside(value, _Rows, lambda rows: rows.tensor[samples]) for value in self.values)
        return tuple(value.value if isinstance(value, PerSample) else value for value in values)

    def take(self, samples: Tensor) -> "ExtraArgs":
        return ExtraArgs(
            tuple(_inside(value, _Rows, lambda rows: _Rows(rows.tensor[samples])) for value in self.values)
        )

    def moved_to(self, device: torch.device) -> "ExtraArgs":
        """Move the tensors that are on another accelerator. Those on the CPU, such as lengths, stay there."""

        def move(item: Tensor | _Rows) -> Tensor | _Rows:
            if isinstance(item, _Rows):
                return item if item.tensor.is_cpu else _Rows(item.tensor.to(device))
            return item if item.is_cpu else item.to(device)

        return ExtraArgs(tuple(_inside(value, (Tensor, _Rows), move) for value in self.values))


def _inside(value: object, kind: Any, function: Callable[[Any], object]) -> object:
    return PerSample(tree_map_only(kind, function, value.value)) if isinstance(value, PerSample) else value
