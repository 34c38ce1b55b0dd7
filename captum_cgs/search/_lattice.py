"""The space as the regression sees it: a bounded row of slots, in lanes of one width, on the samples' device."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from captum_cgs.search._archive import Archive, Reading
from captum_cgs.search._requests import Asking, Request
from captum_cgs.search._space import MOST_UNITS, Floats, Indices, Masks

_WIDEST_LANE = 100
_KEPT_SCALE = 2.5
_FAR = 1e4  # in slots: the distance between two stretches


class Lattice:
    """A slot is a live unit. Where those are too many it is a run of them, short where their gains are large.

    Attributes:
        cost: Each slot's cells. The last lane is filled up with empty slots.
        linked: As for the units of a space.
        change, distance: (samples, slots), the mean of its units', but free of each feature's unit of measure.
        hint: (samples, slots): the gains that an earlier stage or search estimated, or None.
    """

    def __init__(self, archives: Sequence[Archive], most_slots: int = MOST_UNITS) -> None:
        self.archives, self.space, self.guide = archives, archives[0].space, archives[0].guide
        live, gains = archives[0].findings.live, archives[0].findings.gains
        self._units = np.arange(len(self.space)) if live is None else np.flatnonzero(live)
        follows = self.space.linked[self._units] & (np.diff(self._units, prepend=-2) == 1)
        self._starts = _slot_starts(follows, None if gains is None else np.abs(gains[self._units]), most_slots)
        self._lengths = np.diff(self._starts, append=len(self._units))
        self.is_coarse = len(self._starts) < len(self._units)
        self.mean_cost = self.space.cost[self._units].sum() / len(self._starts)
        self._slot_of_unit = None
        if len(self._starts) < len(self.space):
            self._slot_of_unit = np.full(len(self.space), -1)
            self._slot_of_unit[self._units] = np.repeat(np.arange(len(self._starts)), self._lengths)

        self.steps = int(np.diff(np.flatnonzero(~follows[self._starts]), append=len(self._starts)).max())
        self.width = math.ceil(self.steps / math.ceil(self.steps / _WIDEST_LANE))
        self._padding = -len(self._starts) % self.width
        self.links = np.pad(follows[self._starts], (0, self._padding))
        self.linked = self.tensor(self.links).bool()
        self.cost = self.tensor(self._sums(self.space.cost))
        change = np.stack([archive.guide.change for archive in archives])
        distance = np.stack([archive.guide.distance for archive in archives])
        lengths = np.pad(self._lengths, (0, self._padding), constant_values=1)
        scale = _feature_scale(distance, self.space.feature)
        self.change = self.tensor(self._sums(change / scale) / lengths)
        self.distance = self.tensor(self._sums(distance / scale) / lengths)
        self.hint = None
        if gains is not None:
            hints = self._sums(np.stack([each.findings.gains for each in archives]))  # type: ignore[misc]
            self.hint = self.tensor(hints / (np.abs(hints).max(1, keepdims=True) + 1e-300))

    def __len__(self) -> int:
        return len(self.links)

    @cached_property
    def gaps(self) -> Tensor:
        """(lanes, width, width): how many slots lie from one to another."""
        places = np.where(self.links, 1, _FAR).reshape(-1, self.width).cumsum(1)
        if (np.diff(places) == 1).all():
            places = places[:1]
        lanes = self.tensor(places)
        return (lanes[:, :, None] - lanes[:, None]).abs()

    def smoothed(self, values: Tensor, length: float) -> Tensor:
        """A moving average of (..., slots) values, with weights exp(-gap / length), that stays inside stretches."""
        weights = self.ties(length)
        return self.by_lane(values, weights / weights.sum(1, keepdim=True))

    def ties(self, length: float) -> Tensor:
        # Cut off, as arithmetic on numbers too small for float32 is very slow.
        return (self.gaps / -length).clamp(min=-16).exp() * (self.gaps < 16 * length)

    def mean_over_lanes(self, values: Tensor) -> Tensor:
        """For each of (samples, slots), the mean at its place in all lanes."""
        return values.unflatten(1, (-1, self.width)).mean(1).repeat(1, len(self) // self.width)

    def by_lane(self, values: Tensor, matrices: Tensor) -> Tensor:
        """Multiply each lane of (..., slots) values by its matrix."""
        # A product for each sample, as one over the whole batch would round differently with its size.
        lanes = values.reshape(len(values), -1, len(matrices), self.width).transpose(1, 2).flatten(0, 1)
        products = lanes.bmm(matrices.expand(len(values), -1, -1, -1).flatten(0, 1))
        return products.unflatten(0, (len(values), -1)).transpose(1, 2).reshape(values.shape)

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.from_numpy(np.asarray(values, np.float32)).to(self.guide.device)

    def evaluate(self, masks: Tensor) -> Asking[Reading]:
        """The reading of (samples, masks, slots) booleans, with those first two axes."""
        samples, count, _ = masks.shape
        for archive in self.archives:
            archive.spent += count * self.guide.rows_per_mask
        owners = np.repeat([archive.guide.sample for archive in self.archives], count)
        columns = masks.flatten(0, 1)[:, : len(self._starts)]
        (reading,) = yield [Request(owners, columns, self._slot_of_unit)]
        return Reading(*(column.unflatten(0, (samples, count)) for column in reading))

    def to_units(self, values: Tensor, *, shared: bool = False) -> NDArray[Any]:
        """(samples, slots) values for each unit, on the host. If `shared`, a slot's units divide its value."""
        slots = values.cpu().numpy()[:, : len(self._starts)]
        slots = slots / self._lengths if shared else slots
        return slots if self._slot_of_unit is None else np.pad(slots, ((0, 0), (0, 1)))[:, self._slot_of_unit]

    def _sums(self, values: Floats | Indices) -> Floats:
        if self._slot_of_unit is not None:
            values = np.add.reduceat(values[..., self._units], self._starts, -1)
        return np.concatenate([values, np.zeros((*values.shape[:-1], self._padding))], -1)


def _slot_starts(follows: Masks, importance: Floats | None, most: int) -> Indices:
    """Half of the slots are spread evenly, and half by importance. Each stretch begins one, if there is room."""
    if len(follows) <= most:
        return np.arange(len(follows))
    density = np.ones(len(follows))
    if importance is not None and importance.any():
        squares = np.square(importance / importance.max())
        density += squares / squares.mean()
    opens = np.diff(np.floor((density.cumsum() - density) * (most / density.sum())), prepend=-1) > 0
    return np.flatnonzero(opens | ~follows if (~follows).sum() <= most else opens)


def _feature_scale(distance: Floats, feature: Indices) -> Floats:
    """(samples, units): what to divide by, so that features differ in their root mean square by a little at most.

    A feature that strays further tends to matter more, but its unit of measure must not decide.
    """
    starts = np.flatnonzero(np.diff(feature, prepend=-1))
    counts = np.diff(starts, append=len(feature))
    largest = distance.max(1, keepdims=True) + 1e-300
    scale = np.sqrt(np.add.reduceat(np.square(distance / largest), starts, 1) / counts) + 1e-100
    scale = scale / np.clip(scale / np.median(scale, 1, keepdims=True), 1 / _KEPT_SCALE, _KEPT_SCALE)
    return np.repeat(scale * largest, counts, 1)
