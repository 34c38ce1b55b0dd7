"""A long recording, as the windows that a model takes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from captum_cgs._inputs import checks
from captum_cgs._inputs.layout import Layout, Part, TimeDim
from captum_cgs.search._space import Indices

CELLS_AT_ONCE = 2**20
_COMPARED = 256  # windows on each side


@dataclass(frozen=True)
class Windows:
    """The last ends with the recording, so that no step is left out."""

    layout: Layout  # of the whole recording
    values: Tensor  # (features, steps)
    maskable: Tensor | None  # like `values`
    length: int
    stride: int

    @classmethod
    def checked(cls, series: Tensor, time_dim: TimeDim, window: object, stride: object, maskable: object) -> "Windows":
        """`series` is a batch of one."""
        if len(series) > 1:
            raise ValueError(
                f"series holds {len(series)} frames; expected one recording. Explain each in its own call."
            )
        if series.ndim > 3 and series.shape[1] == 1:
            raise ValueError(
                f"series has shape {tuple(series.shape[1:])}, with a first axis of length 1; expected no batch axis. "
                "Pass series[0]; if the model needs that axis, add it in forward_func."
            )
        if time_dim == 0:
            raise ValueError(
                "time_dim is 0, but it is the axis of the model's inputs, whose first is the batch of windows. For a "
                "series of (steps, features), pass time_dim=1."
            )
        layout = Layout.of(checks.batches("series", series), time_dim)
        (part,) = layout.parts
        length = checks.whole_number("window", window)
        if length > part.steps:
            raise ValueError(
                f"window is {length}, but series of shape {part.shape} has {part.steps} step(s). Give it no batch "
                "axis; time_dim is that of the model's inputs, and counts theirs."
            )
        step = max(length // 2, 1) if stride is None else checks.whole_number("stride", stride)
        if step > length:
            raise ValueError(f"stride is {step}, which would skip steps between windows; expected at most {length}.")
        allowed = None if maskable is None else part.to_grid(checks.maskable(maskable, series))[0]
        return cls(layout, part.to_grid(series)[0], allowed, length, step)

    @property
    def part(self) -> Part:
        return self.layout.parts[0]

    @property
    def steps(self) -> int:
        return self.part.steps

    def starts(self) -> Indices:
        last = self.steps - self.length
        return np.arange(0, last + self.stride, self.stride).clip(max=last)

    def cut(self, grid: Tensor, starts: Indices) -> Tensor:
        """The windows at these steps of a grid like `values`, as a batch for the model."""
        cells = grid.unfold(1, self.length, 1).transpose(0, 1)[torch.from_numpy(starts)]
        return self.part.with_steps(self.length).from_cells(cells.flatten(1))

    def most_similar(self, start: int, avoided: Indices) -> int | None:
        """The start of the nearby window that is most like this one, and overlaps none at the sorted `avoided` starts.

        Where there is none near, those all over the recording are compared.
        """
        offsets = self.length + max(self.length // _COMPARED, 1) * np.arange(_COMPARED)
        last = self.steps - self.length
        for starts in (start + np.concatenate([-offsets, offsets]), np.linspace(0, last, 2 * _COMPARED).astype(int)):
            is_clear = avoided.searchsorted(starts - self.length, "right") == avoided.searchsorted(starts + self.length)
            if len(starts := starts[is_clear & (starts >= 0) & (starts <= last)]):
                break
        else:
            return None
        all_windows = self.values.unfold(1, self.length, 1)
        own = all_windows[:, start, None].cpu().double()
        portions = torch.from_numpy(starts).split(max(CELLS_AT_ONCE // own.numel(), 1))
        # By feature and window. One with a gap of its own is no use.
        distances = torch.cat(
            [(all_windows[:, some].cpu() - own).abs().masked_fill(own.isnan(), 0).mean(2) for some in portions], 1
        )
        usual = distances.nanmean(1, keepdim=True)
        totals = (distances / usual.where(usual > 0, 1)).sum(0).nan_to_num(torch.inf, torch.inf)
        return int(starts[totals.argmin()]) if totals.min() < torch.inf else None

    def like_series(self, grid: Tensor) -> Tensor:
        return self.part.from_cells(grid.reshape(1, -1))[0].cpu()
