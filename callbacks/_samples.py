"""Read the batches of a loader as checked samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from captum_cgs import Output
from captum_cgs._inputs.batch import Baselines, Batch
from captum_cgs._inputs.labels import Labels, label_names, read_labels
from captum_cgs._inputs.layout import TimeDim
from captum_cgs._inputs.targets import checked_target
from captum_cgs._inputs.times import Times, checked_times

Key = str | int  # names a part of a batch or an output; "0.x" goes down two levels
Keys = Key | Sequence[Key]
Reader = Callable[[Any], Any] | Mapping[str, Keys] | Keys | None

_MODEL_ARGUMENTS = "additional_forward_args", "feature_mask", "maskable"
_ARGUMENTS = "labels", "target", "baselines", "times", "true_masks", *_MODEL_ARGUMENTS
_BY_SAMPLE = "labels", "amounts", "target", "times", "true_cells"
_READER_EXAMPLE = 'batch_to_inputs={"inputs": 0, "labels": -1}, with the keys or indices of its parts'


@dataclass(frozen=True)
class Samples:
    """A batch, read and checked. Only `batch` is on the model's device."""

    batch: Batch
    labels: Labels | None  # if they could be classes
    amounts: Tensor | None  # the labels as numbers, (samples, values)
    target: Any
    times: list[Times]
    true_cells: Tensor | None
    has_baselines: bool  # from the user; otherwise `batch` has zeros until the data supply them

    @classmethod
    def read(cls, batch: Any, reader: Reader, time_dim: TimeDim, baselines: Baselines, times: Any = None) -> "Samples":
        given = _arguments(batch, reader)
        baselines = given.get("baselines", baselines)
        for_now = 0 if baselines is None else baselines
        checked = Batch.checked(given["inputs"], time_dim, for_now, *map(given.get, _MODEL_ARGUMENTS))
        labels, truth, count = given.get("labels"), given.get("true_masks"), len(checked)
        is_numeric = isinstance(labels, Tensor) and labels.shape[:1] == (count,)
        return cls(
            checked,
            read_labels(labels, count),
            given["labels"].detach().cpu().double().reshape(count, -1) if is_numeric else None,
            checked_target(given.get("target"), count),
            checked_times(given.get("times", times), checked.layout, count),
            None if truth is None else checked.as_cells("true_masks", truth),
            baselines is not None,
        )

    def __len__(self) -> int:
        return len(self.batch)

    def take(self, rows: Sequence[int]) -> "Samples":
        def some(values: Any) -> Any:
            if isinstance(values, list):
                return [values[row] for row in rows]
            return values[list(rows)] if isinstance(values, Tensor) else values

        fields = {name: some(getattr(self, name)) for name in _BY_SAMPLE}
        return replace(self, batch=self.batch.take(torch.tensor(rows)), **fields)

    def spread(self, count: int) -> "Samples":
        """Up to `count` samples, from the lowest label to the highest."""
        order = torch.arange(len(self)) if self.amounts is None else self.amounts.amax(1).argsort(stable=True)
        return self.take(order[torch.linspace(0, len(self) - 1, min(count, len(self))).round().long()].tolist())

    def joined(self, other: "Samples") -> "Samples | None":
        """Both as one batch, unless their shapes differ or they have arguments that may belong to a batch."""
        first, second = self.batch, other.batch
        if first.layout != second.layout or first.extra_args.values or second.extra_args.values:
            return None
        fields = {name: (getattr(self, name), getattr(other, name)) for name in _BY_SAMPLE}
        if any(_form(ours) != _form(theirs) for ours, theirs in fields.values()):
            return None

        def both(ours: Any, theirs: Any) -> Any:
            if isinstance(ours, Tensor):
                return torch.cat([ours, theirs])
            return ours + theirs if isinstance(ours, list) else ours

        def each(name: str, ours: object = first, theirs: object = second) -> Any:
            return getattr(ours, name) and tuple(map(both, getattr(ours, name), getattr(theirs, name)))

        names = first.baselines.names + second.baselines.names
        baselines = replace(first.baselines, values=each("values", first.baselines, second.baselines), names=names)
        batch = replace(first, baselines=baselines, **{name: each(name) for name in ("inputs", "maskable", "groups")})
        return replace(self, batch=batch, **{name: both(*pair) for name, pair in fields.items()})

    def with_baselines(self, baselines: Baselines) -> "Samples":
        batch = self.batch
        time_dims = tuple(part.time_dim for part in batch.layout.parts)
        replacements = Batch.checked(batch.inputs, time_dims, baselines, maskable=batch.maskable).baselines
        return replace(self, batch=replace(batch, baselines=replacements))

    def label_names(self, output: Output, shape: Sequence[int], class_names: Sequence[str] | None) -> list[str] | None:
        """Each sample's class, if the labels are classes of a model whose output for a sample has `shape`."""
        return label_names(self.labels, output.classes(tuple(shape)), class_names)


def _form(values: object) -> object:
    """What must be equal for the values of two batches to join."""
    if isinstance(values, Tensor):
        return values.dtype, values.shape[1:]
    return list if isinstance(values, list) else values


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
