"""Ordinary samples as the baseline."""

import torch
from torch import Tensor

from captum_cgs._inputs import checks
from captum_cgs._inputs.layout import Part

MAX_DRAWS = 256
_CANDIDATES = 512
_COMPARED_CELLS = 4096


# A float, because Captum's NoiseTunnel and sensitivity_max pass on no baseline but a number or a tensor.
class Background(float):
    """Ordinary samples as the baseline: a strip then says "it matters that this is unlike the others".

    Masked cells take their values from a few of the samples, the draws, and every number is a mean over those.

    Args:
        data: A batch of samples shaped like the inputs, or a tuple of batches for tuple inputs.
        draws: How many of them to use. They are spread over the kinds of sample in `data`.
        seed: Another seed picks other draws.

    >>> Background(torch.randn(100, 3, 40), draws=8)
    Background(8 draws of 100 samples)
    """

    data: tuple[Tensor, ...]
    rows: tuple[int, ...]  # the draws, as indices into `data`
    seed: int

    def __new__(cls, data: Tensor | tuple[Tensor, ...], draws: int = 16, seed: int = 0) -> "Background":
        self = super().__new__(cls, "nan")
        self.data = checks.batches("data", data)
        self.seed = checks.whole_number("seed", seed, 0)
        self.rows = _representative_rows(self.data, checks.whole_number("draws", draws, most=MAX_DRAWS), seed)
        return self

    def redrawn(self, seed: int) -> "Background":
        """The same data, with the draws of another seed."""
        return Background(self.data, len(self.rows), seed)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Background, (self.data, len(self.rows), self.seed)

    def __repr__(self) -> str:
        return f"Background({len(self.rows)} draws of {len(self.data[0])} samples)"


def calm_composite(draws: Tensor, part: Part) -> Tensor:
    """One sample without the draws' own events: at each cell, the mean of those nearest the feature's usual level."""
    grid = part.to_grid(draws)
    values = grid.to(torch.promote_types(grid.dtype, torch.float32))
    usual = values.transpose(0, 1).flatten(1).nanmedian(1).values[:, None]
    nearest = (values - usual).abs().argsort(dim=0, stable=True)[: max(len(draws) // 4, 3)]
    # Whole numbers may be category codes, whose mean is none.
    is_whole = (values.nan_to_num(0).frac() == 0).all(2, keepdim=True).all(0)
    calm = torch.where(
        is_whole, grid.gather(0, nearest[None, len(nearest) // 2]), values.gather(0, nearest).nanmean(0).to(grid.dtype)
    )
    return part.from_cells(calm.flatten(1))


def _representative_rows(data: tuple[Tensor, ...], count: int, seed: int) -> tuple[int, ...]:
    """Cut the samples into `count` strata along their main direction, and draw one from each."""
    if len(data[0]) <= count:
        return tuple(range(len(data[0])))
    generator = torch.Generator().manual_seed(seed)
    candidates = torch.randperm(len(data[0]), generator=generator)[:_CANDIDATES]
    stride = 1 + sum(tensor[0].numel() for tensor in data) // _COMPARED_CELLS
    values = torch.cat([tensor.reshape(len(tensor), -1)[:, ::stride][candidates].cpu().double() for tensor in data], 1)
    values = (values - values.nanmean(0)).nan_to_num(0, 0, 0)
    values /= values.std(0).clamp(min=1e-300)
    along = torch.linalg.eigh(values @ values.T).eigenvectors[:, -1]
    strata = along.argsort().tensor_split(count)
    return tuple(sorted(int(candidates[stratum.min()]) for stratum in strata))
