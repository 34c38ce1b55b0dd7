"""Read the data once before any search: count them, take their fingerprint, and draw the default baseline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch import Tensor

from captum_cgs._inputs.layout import Layout
from captum_cgs._inputs.times import checked_times
from captum_cgs._model.errors import NonFiniteOutputError
from captum_cgs._objectives.settle import telling_rows
from captum_cgs._runs import Donors, Explainer, Samples, fingerprint

from .._processes import in_all
from .batches import Batches

_CHANGING = (
    "loader gives other data each time that it is read, so its samples cannot be told apart. Turn off its "
    "augmentation; an IterableDataset or a batch_sampler must start anew each time, in the same order."
)


class _Entry(NamedTuple):
    """What one batch held."""

    number: int
    size: int
    fingerprint: str
    layout: Layout
    oddness: tuple[float, ...]  # of its oddest label
    extents: tuple[int, ...]
    infinite_row: int | None  # that of a sample with an infinite output
    donor_rows: dict[str, int]  # by fingerprint, its samples that may end up in the baseline


class _Share(NamedTuple):
    """What one process read."""

    entries: list[_Entry]
    donors: Donors
    outputs: dict[torch.Size, Tensor]  # the telling ones of each shape


class Inventory:
    """What the data held. Every process knows all of it, though each reads only its share."""

    def __init__(self, batches: Batches, read: Callable[[Any], Samples], times: Any) -> None:
        self._batches, self._read, self._times = batches, read, times

    def take(self, trainer: Trainer, explainer: Explainer) -> Explainer:
        """Returns `explainer` with the data's baseline and kind of output."""
        if len(set(in_all(trainer, self._read_first))) > 1:
            raise ValueError(
                "loader gives each process other data. Give all of them the whole data set, in one order and "
                "without augmentation; explain_dataset shares it out."
            )
        explainer.output_kind(self.first)  # a model that cannot be called fails now
        shares = in_all(trainer, lambda: self._read_share(trainer, explainer))
        entries = self.entries = sorted(entry for share in shares for entry in share.entries)
        if not entries or entries[0].fingerprint != self.first.fingerprint():
            raise ValueError(_CHANGING)
        self._starts = [0, *accumulate(entry.size for entry in entries)]
        self.samples = self._starts[-1]
        for layout in {entry.layout for entry in entries}:  # the stamps must fit each
            self._stamps = checked_times(self._times, layout, self._batches.data_set_size or self.samples)
        indices = self._batches.indices(0, self.samples)
        stamps = chain.from_iterable(self._stamps[index] for index in indices)
        self.fingerprint = fingerprint(chain((entry.fingerprint for entry in entries), indices, stamps))

        donors = Donors().chosen(share.donors for share in shares)
        places: dict[str, int] = {}
        for entry in entries:
            for key, row in entry.donor_rows.items():
                places.setdefault(key, self._starts[entry.number] + row)
        self.draws = [indices[places[key]] for key in donors.pool]  # the samples in the default baseline
        return self._settled(replace(explainer, donors=donors), shares)

    def _settled(self, explainer: Explainer, shares: list[_Share]) -> Explainer:
        """With the kind of output. Whatever a late batch would raise is raised now, while the folder is free."""
        # The first labels may pass for classes that exclude each other, where later ones show that they are not.
        oddest = self._read_batch(max(self.entries, key=lambda entry: entry.oddness).number)
        kind = explainer.output_kind(oddest, [outputs for share in shares for outputs in share.outputs.values()])
        for entry in self.entries:
            if entry.infinite_row is not None and not kind.is_classifier:
                raise NonFiniteOutputError(self._batches.name_of(entry.number, entry.infinite_row))
        extents = np.array([entry.extents for entry in self.entries])
        for number in {*extents.argmin(0).tolist(), *extents.argmax(0).tolist()}:
            explainer.with_settings(output=kind, max_evals=1).explain(self._read_batch(number))
        return explainer.with_settings(output=kind)

    def read_again(self, number: int, batch: Any) -> tuple[Samples, Sequence[int]]:
        """A batch's samples, which must be as they were, and their indices in the data set."""
        samples = self._read(batch)
        if samples.fingerprint() != self.entries[number].fingerprint:
            raise ValueError(_CHANGING)
        indices = self._batches.indices(self._starts[number], len(samples))
        times = [own or self._stamps[index] for own, index in zip(samples.times, indices, strict=True)]
        return replace(samples, times=times), indices

    def _read_first(self) -> str:
        self.first = self._read_batch(0)
        return self.first.fingerprint()

    def _read_batch(self, wanted: int) -> Samples:
        for _, batch in self._batches.load(lambda number: number == wanted):
            return self._read(batch)
        raise ValueError("loader is empty; expected at least one sample.")

    def _read_share(self, trainer: Trainer, explainer: Explainer) -> _Share:
        share = _Share([], Donors(), {})
        for number, batch in self._batches.load(lambda number: number % trainer.world_size == trainer.global_rank):
            samples = self._read(batch)
            share.donors.offer(samples)
            try:  # now, as mending a sample later would make this another data set
                outputs = explainer.predict(samples).cpu()
            except NonFiniteOutputError as error:
                raise NonFiniteOutputError(self._batches.name_of(number, int(error.sample))) from None
            earlier = share.outputs.get(outputs.shape[1:], outputs[:0])
            share.outputs[outputs.shape[1:]] = telling_rows(torch.cat([earlier, outputs]))
            entry = _Entry(
                number,
                len(samples),
                samples.fingerprint(),
                samples.batch.layout,
                max(samples.oddness()),
                samples.extents(),
                next(iter(outputs.isinf().nonzero()[:1, 0].tolist()), None),
                {key: samples.keys.index(key) for key in samples.keys if key in share.donors.pool},
            )
            share.entries.append(entry)
        return share
