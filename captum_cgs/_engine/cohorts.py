"""Describe samples to the search: which cells may change, and together with which."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._engine.settings import Settings
from captum_cgs._inputs.batch import Batch
from captum_cgs.search._units import Units

_LEAST_DRAWS = 4  # in fewer, many a feature is constant by chance


def units_of(batch: Batch, samples: slice, settings: Settings) -> list[Units]:
    return by_place(cohorts(batch, samples, settings))


def by_place(cohorts: list[tuple[Units, list[int]]]) -> list[Units]:
    units = {place: own for own, places in cohorts for place in places}
    return [units[place] for place in range(len(units))]


def cohorts(batch: Batch, samples: slice, settings: Settings) -> list[tuple[Units, list[int]]]:
    """The places among `samples` of those that share a space, and can share the search's algebra."""
    maskable = _cells(batch, batch.maskable, samples)
    groups: Any = [None] * len(maskable) if batch.groups is None else _cells(batch, batch.groups, samples)
    if settings.area is None and batch.groups is None and len(batch.baselines.rows) >= _LEAST_DRAWS:
        groups = list(_static_groups(batch, samples))
    alike = defaultdict(list)
    for place, (free, ids) in enumerate(zip(maskable, groups, strict=True)):
        alike[free.tobytes(), None if ids is None else ids.tobytes()].append(place)
    shape = settings.area, settings.strip_length
    return [(Units.of(batch.layout, maskable[some[0]], groups[some[0]], *shape), some) for some in alike.values()]


def _static_groups(batch: Batch, samples: slice) -> Iterator[NDArray[np.int64] | None]:
    """Ids that join the steps of each feature that is constant in the sample and in all draws, such as age."""
    layout, constant = batch.layout, []
    for inputs, draws, part in zip(batch.inputs, batch.baselines.drawn, layout.parts, strict=True):
        grid = part.to_grid(inputs[samples] if draws is None else torch.cat([inputs[samples], draws]))
        own, of_draws = (grid == grid[..., :1]).all(2).cpu().tensor_split([len(inputs[samples])])
        constant.append(own & of_draws.all(0) & (draws is not None))
    for features in torch.cat(constant, 1).numpy():
        ids = np.arange(layout.cells) - layout.step_of_cell * features[layout.feature_of_cell]
        yield ids if features.any() and not features.all() else None


def check_room(batch: Batch, settings: Settings) -> None:
    """Refuse settings under which no sample could have any strip."""
    steps = int(batch.layout.steps.max())
    if settings.strip_length and settings.strip_length[1] > steps:
        raise ValueError(
            f"strip_length is {settings.strip_length}, but the series has {steps} steps. "
            "Expected both ends at most that; check time_dim too."
        )
    if settings.area is None:
        return
    for sample in range(len(batch)):
        space = units_of(batch, slice(sample, sample + 1), settings)[0].space
        starts, stops = space.stretches
        shortest = np.minimum(stops - starts, space.shortest)
        if not len(space) or (smallest := int((space.cost * shortest).min())) <= (space.area or 0):
            return
    raise ValueError(
        f"area={settings.area} allows {space.area} cells, but by strip_length and feature_mask the smallest strip has "
        f"{smallest}. Raise area to at least {min(smallest / space.cost.sum() + 0.005, 1):.2f}, or leave it out."
    )


def _cells(batch: Batch, tensors: tuple[Tensor, ...], samples: slice) -> NDArray[Any]:
    return batch.layout.flatten([tensor[samples].cpu() for tensor in tensors]).numpy()
