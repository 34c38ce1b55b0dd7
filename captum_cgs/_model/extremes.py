"""Try inputs far outside the samples: a probability stays within 0 and 1 even there, and a logit does not."""

import torch
from torch import Tensor

from captum_cgs._inputs.layout import Part
from captum_cgs._model.black_box import BlackBox

EXTREME_ROWS = 4  # for each sample


def extreme_outputs(box: BlackBox) -> Tensor | None:
    """On the CPU, or None if the model refuses such values."""
    batch = box.batch
    rows = list(map(_extreme_rows, batch.inputs, batch.fully_masked(), batch.maskable, batch.layout.parts))
    try:
        return box.outputs(rows, torch.arange(len(batch), device="cpu").repeat_interleave(EXTREME_ROWS)).cpu()
    except Exception:
        return None


def _extreme_rows(x: Tensor, masked: Tensor, maskable: Tensor, part: Part) -> Tensor:
    """Far beyond each sample and its baseline, and far to either side of it in a fixed random direction."""
    if not x.is_floating_point():
        return x.repeat_interleave(EXTREME_ROWS, 0)
    # Features of whole numbers among others may be category codes, which have no values beyond.
    grid = part.to_grid(x)
    is_whole = (grid.frac() == 0).all(2, keepdim=True)
    is_code = part.from_cells((is_whole & ~is_whole.all(1, keepdim=True)).expand_as(grid).flatten(1))
    signs = torch.randint(2, x.shape[1:], generator=torch.Generator().manual_seed(0), device="cpu").to(x) * 2 - 1
    along, across = 1000 * (x - masked), 30 * signs * (1 + x.abs())
    moved = [torch.where(maskable & ~is_code, x + step, x) for step in (along, -along, across, -across)]
    return torch.stack(moved, 1).flatten(0, 1)
