"""Validation samples other than the followed ones, on which a suspect can be taken out."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from captum_cgs._runs import Samples

from .candidates import in_turns
from .followed import Profile
from .shares import Suspect
from .telltales import telltales

FEWEST, _MOST = 16, 128
_FIRST_LOOK = 32
_GOLDEN = (5**0.5 - 1) / 2


class Witness(NamedTuple):
    """What the processes tell each other of a sample. Its grids are (features, steps), one for each input tensor."""

    grids: list[Tensor]
    maskable: list[Tensor]
    label: Hashable  # None if it has no class
    label_values: Tensor  # empty unless they are numbers

    @classmethod
    def of_each(cls, samples: Samples, profiles: Mapping[str, Profile]) -> dict[str, "Witness"]:
        batch = samples.batch
        labels = torch.empty(len(samples), 0, device="cpu") if samples.label_values is None else samples.label_values
        grids, maskable = (
            [part.to_grid(tensor).cpu() for part, tensor in zip(batch.layout.parts, tensors, strict=True)]
            for tensors in (batch.inputs, batch.maskable)
        )
        return {
            key: cls([each[row] for each in grids], [each[row] for each in maskable], profiles[key].label, labels[row])
            for row, key in enumerate(samples.keys)
        }

    def known(self) -> list[Tensor]:
        """The grids, with NaN for padding."""
        return [grid.double().where(free, torch.nan) for grid, free in zip(self.grids, self.maskable, strict=True)]

    def series(self, feature: int) -> Tensor:
        """Without padding and missing values."""
        values = [row for grid in self.known() for row in grid][feature]
        return values[values.isfinite()]


def partners_among(profiles: Sequence[Profile], followed: Collection[str]) -> dict[str, str]:
    """The fingerprint of each witness, in the order of the labels, and of the one whose values it gets in a swap."""
    judged = {each.key: each for each in profiles if each.key not in followed and not np.isnan(each.error)}
    keys = in_turns({key: each.label for key, each in judged.items()})[:_MOST]
    keys.sort(key=lambda key: (str(judged[key].label), judged[key].level))
    # This lattice pairs every label with every other equally often, where a shuffle would add its own noise.
    places = np.argsort(np.arange(1, len(keys) + 1) * _GOLDEN % 1).argsort()
    return {key: keys[place] for key, place in zip(keys, places, strict=True)} if len(keys) >= FEWEST else {}


@dataclass(frozen=True)
class Witnesses:
    """Each process knows them all, and calls the model on its own."""

    by_key: dict[str, Witness]
    partners: dict[str, str]
    own: list[Samples]

    def __len__(self) -> int:
        return len(self.partners)

    @cached_property
    def telltales(self) -> list[Suspect]:
        everyone = [self.by_key[key] for key in self.partners]
        by_tensor = zip(*(each.known() for each in everyone), strict=True)
        grids = [pad_sequence([grid.T for grid in own], True, torch.nan).mT for own in by_tensor]
        return telltales(grids, [each.label for each in everyone])

    def first_look(self) -> "Witnesses | None":
        """A few of every label, which clear most suspects cheaply. None if all are few."""
        if len(self) <= 2 * _FIRST_LOOK:
            return None
        few = dict(list(self.partners.items())[:: round(len(self) / _FIRST_LOOK)])
        return replace(self, partners=few, own=[some for each in self.own if (some := each.among(few))])

    def latest(self, feature: int, most: int) -> tuple[Tensor, Tensor]:
        """The feature's last steps, as many as all have that have any, and the first values of their labels."""
        pairs = [(each.series(feature), each.label_values) for each in map(self.by_key.__getitem__, self.partners)]
        pairs = [pair for pair in pairs if len(pair[0]) > 1] or pairs
        steps = min(most, *(len(series) for series, _ in pairs))
        labels = pad_sequence([labels[:most] for _, labels in pairs], batch_first=True, padding_value=torch.nan)
        return torch.stack([series[len(series) - steps :] for series, _ in pairs]), labels

    def swapped(self, suspect: Suspect) -> list[Samples]:
        """With their partners' values in the suspect, which are valid and ordinary but tell nothing of their labels."""
        edited = []
        for samples in self.own:
            partners, sources = [self.by_key[self.partners[key]] for key in samples.keys], []
            for place, part in enumerate(samples.batch.layout.parts):
                grids = zip(*((each.grids[place], each.maskable[place]) for each in partners), strict=True)
                sources.append([part.from_cells(_stacked(each, part.steps).flatten(1)) for each in grids])
            edited.append(_replaced(samples, suspect, sources))
        return edited

    def shifted(self, stretch: range) -> list[Samples]:
        """With their own steps from just before the stretch in it, or where there are too few, from just after."""
        shift, edited = len(stretch) if stretch.start >= len(stretch) else -len(stretch), []
        for samples in self.own:
            parts = zip(samples.batch.layout.parts, samples.batch.inputs, samples.batch.maskable, strict=True)
            sources = [[each.roll(shift, part.time_dim or 0) for each in tensors] for part, *tensors in parts]
            edited.append(_replaced(samples, stretch, sources))
        return edited


def _stacked(grids: Sequence[Tensor], steps: int) -> Tensor:
    """Cut to `steps`, or filled with zeros."""
    return torch.stack([torch.nn.functional.pad(grid, (0, steps - grid.shape[1])) for grid in grids])


def _replaced(samples: Samples, suspect: Suspect, sources: list[list[Tensor]]) -> Samples:
    """`sources` has the new values of each input tensor, and whether they are maskable. Only such cells move."""
    batch, layout = samples.batch, samples.batch.layout
    if isinstance(suspect, range):
        is_longest = layout.steps[layout.feature_of_cell] == layout.steps.max()
        cells = is_longest & (layout.step_of_cell >= suspect.start) & (layout.step_of_cell < suspect.stop)
    else:
        cells = layout.feature_of_cell == suspect
    parts = zip(batch.inputs, batch.maskable, layout.unflatten(torch.from_numpy(cells)[None]), sources, strict=True)
    inputs = tuple(
        torch.where(free & mask.to(x.device) & is_real.to(x.device), values.to(x.device), x)
        for x, free, mask, (values, is_real) in parts
    )
    return replace(samples, batch=replace(batch, inputs=inputs))
