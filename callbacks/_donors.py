"""The default baseline of a run: a few of its own samples, the same in any order and on any number of processes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.layout import Layout
from captum_cgs.baselines import Background

from ._fingerprints import sample_keys
from ._samples import Samples

_POOL_PER_DRAW, _POOL_CELLS = 8, 2**22
_FEWEST = 4  # fewer samples say nothing of what is ordinary


class _Donor(NamedTuple):
    """For each input tensor, (features, steps) on the CPU."""

    values: tuple[Tensor, ...]
    known: tuple[Tensor, ...]  # false for padding and missing values
    layout: Layout


@dataclass
class Donors:
    """Holds the samples with the lowest fingerprints, which is a random choice that no order changes.

    Attributes:
        draws: How many of them end up in the baseline.
        wanted: The `keys` of an earlier choice, which is kept if all its samples come again.
    """

    draws: int = 16
    wanted: Sequence[str] = ()
    _pool: dict[str, _Donor] = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        return list(self._pool)

    def offer(self, samples: Samples, keys: Sequence[str] | None = None) -> None:
        """Consider `samples`, whose `sample_keys` may be known already."""
        if samples.has_baselines:
            return
        batch = samples.batch
        rows = {key: row for row, key in enumerate(keys or sample_keys(batch))}
        kept = self._lowest([*self._pool, *rows], batch.layout.cells)
        self._pool = {key: self._pool.get(key) or _donor(batch, rows[key]) for key in kept}

    @staticmethod
    def chosen(shares: Sequence["Donors"]) -> "Donors":
        """The draws, from what each process was offered."""
        first, pool = shares[0], {key: donor for share in shares for key, donor in share._pool.items()}
        keys = list(first.wanted)
        if not keys or set(keys) - set(pool):
            keys = []
            if len(pool) >= _FEWEST:
                longest = max((donor.layout for _, donor in sorted(pool.items())), key=lambda layout: layout.cells)
                keys = replace(first, wanted=())._lowest(pool, longest.cells)
                keys = [keys[row] for row in _herded(_filled([pool[key] for key in keys], longest), first.draws)]
        return replace(first, _pool={key: pool[key] for key in keys})

    def background(self, layout: Layout) -> Background | None:
        """The donors, cut or filled to the length of `layout`."""
        if not self._pool:
            return None
        grids = _filled(list(self._pool.values()), layout)
        data = tuple(part.from_cells(grid.flatten(1)) for part, grid in zip(layout.parts, grids, strict=True))
        return Background(data, len(self._pool))

    def _lowest(self, keys: Iterable[str], cells: int) -> list[str]:
        room = max(min(_POOL_PER_DRAW * self.draws, _POOL_CELLS // cells), self.draws)
        return [key for place, key in enumerate(sorted(set(keys))) if place < room or key in self.wanted]


def _donor(batch: Batch, row: int) -> _Donor:
    def grids(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        pairs = zip(batch.layout.parts, tensors, strict=True)
        return tuple(part.to_grid(tensor[row, None])[0].to("cpu", copy=True) for part, tensor in pairs)

    values = grids(batch.inputs)
    known = tuple(free & grid.isfinite() for free, grid in zip(grids(batch.maskable), values, strict=True))
    return _Donor(values, known, batch.layout)


def _herded(grids: Sequence[Tensor], count: int) -> list[int]:
    """Rows whose mean is near that of all: each in turn brings it nearest. A few at random can lie far off."""
    centred = [grid.double() - grid.double().mean(0) for grid in grids]
    values = torch.cat([(grid / grid.std((0, 2), keepdim=True).clamp(min=1e-12)).flatten(1) for grid in centred], 1)
    products, rows = values @ values.T, list[int]()
    for _ in range(min(count, len(values))):
        growth = products.diagonal() + 2 * products[rows].sum(0)  # of the squared length of the chosen rows' sum
        growth[rows] = torch.inf
        rows.append(int(growth.argmin()))
    return sorted(rows)


def _filled(donors: Sequence[_Donor], layout: Layout) -> tuple[Tensor, ...]:
    """(donors, features, steps) for each input. A gap gets the feature's median, which is valid for codes too."""
    filled = []
    for place, part in enumerate(layout.parts):
        if others := {len(donor.values[place]) for donor in donors} - {part.features}:
            raise ValueError(
                f"Some batches have {part.features} features and some {min(others)}, so their samples cannot be "
                "each other's baseline. Set baselines, for example to 0."
            )
        values = torch.full((len(donors), part.features, part.steps), torch.nan, dtype=torch.float64)
        for row, donor in zip(values, donors, strict=True):
            own = donor.values[place].double().where(donor.known[place], torch.nan)[:, : part.steps]
            row[:, : own.shape[1]] = own
        if (gaps := values.isnan()).any():
            medians = values.transpose(0, 1).flatten(1).nanmedian(1, keepdim=True).values
            values = torch.where(gaps, medians.nan_to_num(0), values)
        filled.append(values.to(donors[0].values[place].dtype))
    return tuple(filled)
