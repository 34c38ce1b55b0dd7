"""A loader's batch, checked, in a form from which samples can be picked and put together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._inputs.batch import Baselines, Batch
from captum_cgs._inputs.foreign import tree_leaves
from captum_cgs._inputs.labels import Labels, label_names, read_labels
from captum_cgs._inputs.layout import TimeDim
from captum_cgs._inputs.targets import checked_target
from captum_cgs._inputs.times import Times, checked_times
from captum_cgs._objectives.output import Output
from captum_cgs._runs.fingerprints import fingerprint, sample_keys
from captum_cgs._runs.reader import MODEL_ARGUMENTS, Reader, arguments_in

_BY_SAMPLE = "keys", "labels", "label_values", "target", "times", "true_cells"


@dataclass(frozen=True)
class Samples:
    """Only `batch` is on the model's device."""

    batch: Batch
    keys: list[str]  # the fingerprints of their inputs
    labels: Labels | None  # if they could be classes
    label_values: Tensor | None  # if they are numbers, as (samples, values)
    target: Any
    times: list[Times]
    true_cells: Tensor | None
    has_baselines: bool  # if not, `batch` has zeros until the data supply them
    has_float_labels: bool

    @classmethod
    def read(cls, batch: Any, reader: Reader, time_dim: TimeDim, baselines: Baselines, times: Any = None) -> "Samples":
        given = arguments_in(batch, reader)
        baselines = given.get("baselines", baselines)
        for_now = 0 if baselines is None else baselines
        checked = Batch.checked(given["inputs"], time_dim, for_now, *map(given.get, MODEL_ARGUMENTS))
        labels, truth, count = given.get("labels"), given.get("true_masks"), len(checked)
        is_numeric = isinstance(labels, Tensor) and labels.shape[:1] == (count,)
        return cls(
            checked,
            sample_keys(checked),
            read_labels(labels, count),
            given["labels"].detach().cpu().double().reshape(count, -1) if is_numeric else None,
            checked_target(given.get("target"), count),
            checked_times(given.get("times", times), checked.layout, count),
            None if truth is None else checked.as_cells("true_masks", truth),
            baselines is not None,
            isinstance(labels, Tensor) and labels.is_floating_point(),
        )

    def __len__(self) -> int:
        return len(self.batch)

    def take(self, rows: list[int]) -> "Samples":
        fields = {name: _rows_of(getattr(self, name), rows) for name in _BY_SAMPLE}
        return replace(self, batch=self.batch.take(torch.tensor(rows, device="cpu")), **fields)

    def among(self, keys: Collection[str]) -> "Samples | None":
        """The samples with these fingerprints, each once."""
        rows = {key: row for row, key in enumerate(self.keys) if key in keys}
        return self.take(sorted(rows.values())) if rows else None

    def oddness(self) -> list[tuple[float, ...]]:
        """How unlike a class or a one-hot row each label is: by fractions, then by size, then by its sum."""
        if self.label_values is None:
            return [(False, 0.0, 1.0)] * len(self)
        labels = self.label_values.nan_to_num(0)
        signs = labels.frac().ne(0).any(1), labels.amax(1), (labels.sum(1) - 1).abs()
        return list(zip(*(sign.tolist() for sign in signs), strict=True))

    def oddest(self, count: int) -> "Samples":
        """The best evidence on what the labels are: the oddest, and the plainest to compare them with.

        They stay in order, for a model that packs sorted lengths.
        """
        ranked = sorted(range(len(self)), key=self.oddness().__getitem__, reverse=True)
        plainest = ranked[len(ranked) - count // 2 :] if len(ranked) > count else ranked
        return self.take(sorted({*ranked[: count - count // 2], *plainest}))

    def extents(self) -> tuple[int, ...]:
        """Settings that suit the batches with the least and the most of each of these suit all."""
        leaves = tree_leaves(self.target.tolist() if isinstance(self.target, Tensor) else self.target)
        targets, layout = [each for each in leaves if isinstance(each, int)] or [0], self.batch.layout
        return layout.cells, len(layout.steps), min(targets), max(targets)

    def joined(self, other: "Samples") -> "Samples | None":
        """Both as one batch, unless they differ in form or have arguments that may belong to a batch."""
        first, second = self.batch, other.batch
        if first.extra_args.values or second.extra_args.values or self._form() != other._form():
            return None
        names = first.baselines.names + second.baselines.names
        baselines = _joined(first.baselines, second.baselines, ["values"], names=names)
        batch = _joined(first, second, ["inputs", "maskable", "groups"], baselines=baselines)
        return _joined(self, other, _BY_SAMPLE, batch=batch)

    def with_baselines(self, baselines: Baselines) -> "Samples":
        batch = self.batch
        time_dims = tuple(part.time_dim for part in batch.layout.parts)
        replacements = Batch.checked(batch.inputs, time_dims, baselines, maskable=batch.maskable).baselines
        return replace(self, batch=replace(batch, baselines=replacements), has_baselines=True)

    def label_names(self, output: Output, shape: Sequence[int], class_names: Sequence[str] | None) -> list[str] | None:
        """Each sample's class, if the labels are classes of a model whose output for a sample has `shape`."""
        return label_names(self.labels, output.classes(tuple(shape)), class_names)

    def fingerprint(self) -> str:
        """Of all that their explanations depend on."""
        batch, baselines = self.batch, self.batch.baselines
        tensors = *batch.inputs, *baselines.values, *baselines.drawn, *batch.maskable, *(batch.groups or ())
        extra = tree_leaves(batch.extra_args.for_call(torch.arange(len(batch), device="cpu")))
        # Other objects print their address, which changes from run to run.
        plain = [value for value in extra if isinstance(value, Tensor | np.ndarray | str | int | float)]
        return fingerprint([*tensors, *plain, *chain(*self.times), self.labels, self.target, self.has_baselines])

    def _form(self) -> list[object]:
        """What two batches must share to be joined."""
        fields = [getattr(self, name) for name in _BY_SAMPLE]
        forms = [(each.dtype, each.shape[1:]) if isinstance(each, Tensor) else _rows_of(each, []) for each in fields]
        return [self.batch.layout, fingerprint(self.batch.baselines.drawn), *forms]


def _rows_of(values: Any, rows: list[int]) -> Any:
    """Anything but a list or a tensor holds for all samples."""
    if isinstance(values, list):
        return [values[row] for row in rows]
    return values[rows] if isinstance(values, Tensor) else values


def _joined(first: Any, second: Any, fields: Sequence[str], **changes: Any) -> Any:
    """The dataclass `first`, with the samples of `second` added in `fields`."""
    for name in fields:
        changes[name] = _concatenated(getattr(first, name), getattr(second, name))
    return replace(first, **changes)


def _concatenated(first: Any, second: Any) -> Any:
    if isinstance(first, tuple):
        return tuple(map(_concatenated, first, second))
    if isinstance(first, Tensor):
        return torch.cat([first, second])
    return first + second if isinstance(first, list) else first
