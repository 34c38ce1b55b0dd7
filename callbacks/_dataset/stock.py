"""Read the data once before any search: count them, take their fingerprint, and draw the default baseline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch import Tensor

from captum_cgs._inputs.foreign import tree_leaves
from captum_cgs._inputs.layout import Layout
from captum_cgs._inputs.times import checked_times
from captum_cgs._model.errors import NonFiniteOutputError

from .._donors import Donors
from .._explainer import Explainer
from .._fingerprints import fingerprint, sample_keys
from .._processes import in_all
from .._samples import Samples
from .parts import Parts

_SETTLING_SAMPLES = 8
_CHANGING = (
    "loader gives other data each time that it is read, so its samples cannot be told apart. Turn off its "
    "augmentation; an IterableDataset or a batch_sampler must start anew each time, in the same order."
)


class _Part(NamedTuple):
    number: int
    size: int
    fingerprint: str
    oddness: tuple[float, ...]


class _Share(NamedTuple):
    """What one process found."""

    parts: list[_Part]
    donors: Donors
    places: dict[str, tuple[int, int]]  # each donor's first part and row
    layouts: set[Layout]


class Stock:
    """What the data held. Every process knows all of it, though each reads only its share."""

    def __init__(self, parts: Parts, read: Callable[[Any], Samples], times: Any) -> None:
        self.parts, self._read, self._times = parts, read, times
        self.draws: list[int] = []  # the samples in the default baseline

    def __len__(self) -> int:
        return len(self._found)

    def take(self, trainer: Trainer, model: Callable[..., Any], explainer: Explainer, try_model: bool) -> Explainer:
        """Returns `explainer`, settled on the data."""
        if len(set(in_all(trainer, self._read_first))) > 1:
            raise ValueError(
                "loader gives each process other data. Give all of them the whole data set, in one order and "
                "without augmentation; explain_dataset shares it out."
            )
        explainer.settled(trainer, model, self.first)  # a model that cannot be called fails now
        shares = in_all(trainer, lambda: self._read_share(trainer, model, explainer, try_model))
        found = self._found = sorted(part for share in shares for part in share.parts)
        if not found or found[0].fingerprint != _fingerprint(self.first):
            raise ValueError(_CHANGING)
        self._starts = [0, *accumulate(part.size for part in found)]
        self.samples = self._starts[-1]
        for layout in set[Layout]().union(*(share.layouts for share in shares)):  # the stamps must fit each
            self._stamps = checked_times(self._times, layout, self.parts.data_set_size or self.samples)
        numbers = self.parts.sample_numbers(0, self.samples)
        stamps = chain.from_iterable(self._stamps[each] for each in numbers)
        self.fingerprint = fingerprint(chain((part.fingerprint for part in found), numbers, stamps))

        explainer = explainer.with_donors([share.donors for share in shares])
        for key in () if explainer.donors is None else explainer.donors.keys:
            number, row = min(share.places[key] for share in shares if key in share.places)
            self.draws += self.parts.sample_numbers(self._starts[number] + row, 1)

        # The first labels may pass for classes that exclude each other, where later ones show that they are not.
        odd = self._read_part(max(found, key=lambda part: part.oddness).number)
        rows = sorted(range(len(odd)), key=_oddness(odd).__getitem__, reverse=True)[:_SETTLING_SAMPLES]
        return explainer.settled(trainer, model, odd.take(sorted(rows)))

    def read_again(self, number: int, batch: Any) -> tuple[Samples, Sequence[int]]:
        """A part's samples, which must be as they were, and their indices in the data set."""
        samples = self._read(batch)
        if _fingerprint(samples) != self._found[number].fingerprint:
            raise ValueError(_CHANGING)
        numbers = self.parts.sample_numbers(self._starts[number], len(samples))
        times = [own or self._stamps[each] for own, each in zip(samples.times, numbers, strict=True)]
        return replace(samples, times=times), numbers

    def _read_first(self) -> str:
        self.first = self._read_part(0)
        return _fingerprint(self.first)

    def _read_part(self, wanted: int) -> Samples:
        for _, batch in self.parts.batches(lambda number: number == wanted):
            return self._read(batch)
        raise ValueError("loader is empty; expected at least one sample.")

    def _read_share(self, trainer: Trainer, model: Callable[..., Any], explainer: Explainer, try_model: bool) -> _Share:
        parts, donors, layouts = [], Donors(), set()
        places: dict[str, tuple[int, int]] = {}
        for number, batch in self.parts.batches(lambda number: number % trainer.world_size == trainer.global_rank):
            samples = self._read(batch)
            parts.append(_Part(number, len(samples), _fingerprint(samples), max(_oddness(samples))))
            layouts.add(samples.batch.layout)
            donors.offer(samples, keys := sample_keys(samples.batch))
            places = {key: places.get(key) or (number, keys.index(key)) for key in donors.keys}
            if try_model:  # now, as mending a sample later would make this another data set
                try:
                    explainer.predict(trainer, model, samples)
                except NonFiniteOutputError as error:
                    raise NonFiniteOutputError(self.parts.name_of(number, int(error.sample))) from None
        return _Share(parts, donors, places, layouts)


def _oddness(samples: Samples) -> list[tuple[float, ...]]:
    """How unlike a class or a one-hot row each label is: by fractions, then by size, then by its sum."""
    labels = torch.zeros(len(samples), 1) if samples.amounts is None else samples.amounts.nan_to_num(0)
    signs = labels.frac().ne(0).any(1), labels.amax(1), (labels.sum(1) - 1).abs()
    return list(zip(*(sign.tolist() for sign in signs), strict=True))


def _fingerprint(samples: Samples) -> str:
    batch = samples.batch
    extra = tree_leaves(batch.extra_args.for_call(torch.arange(len(batch))))
    # Other objects print their address, which changes from run to run.
    plain = [value for value in extra if isinstance(value, Tensor | np.ndarray | str | int | float)]
    tensors = *batch.inputs, *batch.baselines.values, *batch.baselines.drawn, *batch.maskable, *(batch.groups or ())
    return fingerprint(
        [*tensors, *plain, *chain(*samples.times), samples.labels, samples.target, samples.has_baselines]
    )
