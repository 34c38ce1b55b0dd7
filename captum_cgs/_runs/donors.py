"""The default baseline of a run: a few of its own samples, the same in any order and on any number of processes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from captum_cgs._inputs.draws import representative_rows
from captum_cgs._inputs.layout import Layout
from captum_cgs._runs.samples import Samples
from captum_cgs.baselines import Background

_POOL_PER_DRAW, _POOL_CELLS = 8, 2**22
_FEWEST = 4  # fewer samples say nothing of what is ordinary

# For each input tensor, (features, steps) in float64 on the CPU.
_Donor = list[Tensor]
_PADDING = torch.inf  # not NaN: a missing value stays missing, as that may be what a model reads


@dataclass
class Donors:
    """Pools the samples with the lowest fingerprints, which is a random choice that no order changes.

    Attributes:
        draws: How many of them end up in the baseline.
        wanted: The fingerprints of an earlier choice, which is kept if all its samples come again.
    """

    draws: int = 16
    wanted: Sequence[str] = ()
    pool: dict[str, _Donor] = field(default_factory=dict)

    def offer(self, samples: Samples) -> None:
        if not samples.has_baselines:
            rows = {key: row for row, key in enumerate(samples.keys)}
            kept = {*self._lowest({*self.pool, *rows}, samples.batch.layout.cells), *self.wanted}
            new = {key: _donor(samples, row) for key, row in rows.items() if key in kept}
            self.pool = {key: donor for key, donor in (new | self.pool).items() if key in kept}

    def chosen(self, shares: Iterable["Donors"]) -> "Donors":
        """Only the draws, from what each process was offered."""
        pool = {key: donor for share in shares for key, donor in share.pool.items()}
        if self.wanted and set(self.wanted) <= set(pool):
            return replace(self, pool={key: pool[key] for key in self.wanted})
        if len(pool) < _FEWEST:
            return replace(self, pool={})
        longest = max((pool[key] for key in sorted(pool)), key=_cells)
        keys = self._lowest(pool, _cells(longest))
        grids = [_stacked([pool[key][place] for key in keys], *grid.shape) for place, grid in enumerate(longest)]
        return replace(
            self, pool={keys[row]: pool[keys[row]] for row in representative_rows(grids, self.draws, seed=0)}
        )

    def background(self, layout: Layout) -> Background | None:
        """The pool, cut or filled to the length of `layout`."""
        if not self.pool:
            return None
        data = []
        for place, part in enumerate(layout.parts):
            grids = _stacked([donor[place] for donor in self.pool.values()], part.features, part.steps)
            data.append(part.from_cells(grids.flatten(1)))
        return Background(tuple(data), len(self.pool))

    def _lowest(self, keys: Iterable[str], cells: int) -> list[str]:
        return sorted(keys)[: max(min(_POOL_PER_DRAW * self.draws, _POOL_CELLS // cells), self.draws)]


def _donor(samples: Samples, row: int) -> _Donor:
    batch, grids = samples.batch, []
    for part, inputs, maskable in zip(batch.layout.parts, batch.inputs, batch.maskable, strict=True):
        values = inputs[row, None].cpu().double()
        grids.append(part.to_grid(values.where(maskable[row].cpu(), _PADDING))[0])
    return grids


def _cells(donor: _Donor) -> int:
    return sum(grid.numel() for grid in donor)


def _stacked(grids: Sequence[Tensor], features: int, steps: int) -> Tensor:
    """(donors, features, steps). Padding gets the feature's median, which is valid for category codes too."""
    if others := {len(grid) for grid in grids} - {features}:
        raise ValueError(
            f"Some batches have {features} features and some {min(others)}, so their samples cannot be each other's "
            "baseline. Set baselines, for example to 0."
        )
    values = torch.stack([torch.nn.functional.pad(grid, (0, steps - grid.shape[1]), value=_PADDING) for grid in grids])
    medians = values.where(values.isfinite(), torch.nan).transpose(0, 1).flatten(1).nanmedian(1, keepdim=True).values
    return torch.where(values.isinf(), medians.nan_to_num(0), values)
