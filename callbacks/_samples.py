"""Read the batches of a loader as checked samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from captum_cgs._inputs.batch import Baselines, Batch
from captum_cgs._inputs.layout import TimeDim
from captum_cgs._inputs.targets import checked_target

Key = str | int  # names a part of a batch or an output; "0.x" goes down two levels
Keys = Key | Sequence[Key]
Reader = Callable[[Any], Any] | Mapping[str, Keys] | Keys | None

_ARGUMENTS = "labels", "target", "baselines", "additional_forward_args", "feature_mask", "maskable", "true_masks"
_READER_EXAMPLE = 'batch_to_inputs={"inputs": 0, "labels": -1}, with the keys or indices of its parts'


@dataclass(frozen=True)
class Samples:
    """A batch, read and checked."""

    batch: Batch
    labels: Tensor | None  # integers only
    target: Any
    true_cells: Tensor | None
    has_baselines: bool  # from the user; otherwise the data may supply them

    @classmethod
    def read(cls, batch: Any, reader: Reader, time_dim: TimeDim, baselines: Baselines) -> "Samples":
        given = _arguments(batch, reader)
        baselines = given.get("baselines", baselines)
        checked = Batch.checked(
            given["inputs"],
            time_dim,
            baselines,
            given.get("additional_forward_args"),
            given.get("feature_mask"),
            given.get("maskable"),
        )
        labels, truth = given.get("labels"), given.get("true_masks")
        integers = isinstance(labels, Tensor) and not labels.is_floating_point() and labels.shape[:1] == (len(checked),)
        return cls(
            checked,
            labels.cpu().long() if integers and labels is not None else None,
            checked_target(given.get("target"), len(checked)),
            None if truth is None else checked.as_cells("true_masks", truth),
            baselines is not None,
        )

    def __len__(self) -> int:
        return len(self.batch)

    def take(self, rows: Sequence[int]) -> "Samples":
        index = torch.tensor(rows)
        target = self.target[index] if isinstance(self.target, Tensor) else self.target
        return Samples(
            self.batch.take(index),
            None if self.labels is None else self.labels[index],
            [target[row] for row in rows] if isinstance(target, list) else target,
            None if self.true_cells is None else self.true_cells[index],
            self.has_baselines,
        )


def check_reader(reader: object) -> None:
    if reader is None or callable(reader):
        return
    named = reader if isinstance(reader, Mapping) else {"inputs": reader}
    _check_names(named)
    for keys in named.values():
        if not all(isinstance(key, str | int) for key in (keys if isinstance(keys, list | tuple) else [keys])):
            raise TypeError(f"batch_to_inputs holds {keys!r:.80}; expected a function, or {_READER_EXAMPLE}.")


def part_of(whole: Any, key: Key, setting: str) -> Any:
    """The item or attribute that `key` names."""
    if isinstance(whole, Mapping) and key in whole:
        return whole[key]
    head, dot, rest = str(key).partition(".")
    if dot:
        return part_of(part_of(whole, head, setting), rest, setting)
    if isinstance(whole, tuple | list) and head in map(str, range(-len(whole), len(whole))):
        return whole[int(head)]
    if not isinstance(whole, Mapping | Tensor) and hasattr(whole, head):
        return getattr(whole, head)
    raise ValueError(f"{setting} names {key!r}, but there is no such part in {_outline(whole)}.")


def _arguments(batch: Any, reader: Reader) -> Mapping[str, Any]:
    def parts(keys: Keys) -> Any:
        if isinstance(keys, str | int):
            return part_of(batch, keys, "batch_to_inputs")
        return tuple(map(parts, keys))

    if reader is None:
        read = batch[0] if isinstance(batch, tuple | list) and len(batch) in (1, 2) else batch
        if not isinstance(read, Tensor):
            raise TypeError(
                f"A batch is {_outline(batch)}; expected a tensor, or (inputs, labels). "
                f"Say how to read it, as in {_READER_EXAMPLE}."
            )
    elif callable(reader):
        read = reader(batch)
    else:
        read = {name: parts(keys) for name, keys in reader.items()} if isinstance(reader, Mapping) else parts(reader)
    if not isinstance(read, Mapping):
        read = {"inputs": read, "labels": batch[1] if isinstance(batch, tuple | list) and len(batch) == 2 else None}
    _check_names(read)
    inputs = read["inputs"]  # a DataLoader turns tuples into lists
    return {**read, "inputs": tuple(inputs) if isinstance(inputs, list) else inputs}


def _check_names(arguments: Mapping[str, Any]) -> None:
    if "inputs" not in arguments or set(arguments) - {"inputs", *_ARGUMENTS}:
        raise ValueError(
            f'batch_to_inputs gives the keys {list(arguments)}; expected "inputs" and any of {_ARGUMENTS}.'
        )


def _outline(whole: Any) -> str:
    if isinstance(whole, Mapping):
        return f"a dict with the keys {list(whole)}"
    if isinstance(whole, tuple | list):
        return f"({', '.join(type(item).__name__ for item in whole)})"
    return f"an object of type {type(whole).__name__}"
