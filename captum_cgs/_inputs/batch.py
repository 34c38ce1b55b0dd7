"""Check the tensors given to `attribute` and hold them in one form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from captum_cgs._inputs import checks
from captum_cgs._inputs.background import Background
from captum_cgs._inputs.extra_args import ExtraArgs
from captum_cgs._inputs.layout import Layout, TimeDim
from captum_cgs._inputs.replacements import Replacements

MAX_CELLS = 2_000_000

Tensors = Tensor | tuple[Tensor, ...]
Baseline = Tensor | float | Background | Callable[[Tensor], Tensor] | None
Baselines = Baseline | tuple[Baseline, ...]


@dataclass(frozen=True)
class Batch:
    """The samples to explain. Each tuple has an entry for each input tensor, of that tensor's shape."""

    inputs: tuple[Tensor, ...]
    baselines: Replacements
    maskable: tuple[Tensor, ...]
    groups: tuple[Tensor, ...] | None
    extra_args: ExtraArgs
    layout: Layout
    is_tuple: bool

    @classmethod
    def checked(
        cls,
        inputs: object,
        time_dim: TimeDim,
        baselines: object = None,
        additional_forward_args: object = None,
        feature_mask: object = None,
        maskable: object = None,
    ) -> "Batch":
        tensors = checks.batches("inputs", inputs)
        layout = Layout.of(tensors, time_dim)
        if layout.cells > MAX_CELLS:
            raise ValueError(
                f"inputs has {layout.cells:,} cells in each sample; the limit is {MAX_CELLS:,}. "
                "Explain a shorter window, or downsample and upsample again inside forward_func."
            )

        def each(name: str, value: object, check: Callable[[Any, Tensor], Tensor]) -> tuple[Tensor, ...]:
            return tuple(map(check, _one_for_each(name, value, len(tensors)), tensors))

        allowed = each("maskable", maskable, _maskable)
        if isinstance(baselines, Background):
            baselines = (baselines,) * len(tensors)
        return cls(
            tensors,
            Replacements.checked(_one_for_each("baselines", baselines, len(tensors)), tensors, allowed, layout),
            allowed,
            None if feature_mask is None else each("feature_mask", feature_mask, _groups),
            ExtraArgs.of(() if additional_forward_args is None else as_tuple(additional_forward_args), len(tensors[0])),
            layout,
            isinstance(inputs, tuple),
        )

    def __len__(self) -> int:
        return len(self.inputs[0])

    def fully_masked(self) -> tuple[Tensor, ...]:
        """With every maskable cell replaced. A Background gives a draw, as its mean may be no valid input."""
        parts = zip(self.maskable, self.baselines.values, self.baselines.drawn, self.inputs, strict=True)
        return tuple(torch.where(free, values if drawn is None else drawn[0], x) for free, values, drawn, x in parts)

    def unlike(self) -> tuple[Tensor, ...]:
        """Other rows that the model can take: `fully_masked`, but with no zero of our own in data that is positive."""
        rows = []
        parts = zip(self.fully_masked(), self.inputs, self.baselines.are_open, self.layout.parts, strict=True)
        for masked, x, is_open, part in parts:
            if is_open and x.is_floating_point() and part.time_dim is not None:
                least, axes = x.amin(part.time_dim, keepdim=True), tuple(range(1, x.ndim))
                is_positive = (x > 0).all(axes, keepdim=True) & (x > least).any(axes, keepdim=True)
                masked = least.where(is_positive & (masked == 0), masked)
            rows.append(masked)
        return tuple(rows)

    def as_cells(self, name: str, masks: object) -> Tensor:
        """Masks like the inputs as (samples, cells) booleans on the CPU."""
        pairs = zip(_one_for_each(name, masks, len(self.inputs)), self.inputs, strict=True)
        checked = [checks.broadcast(name, checks.tensor(name, mask), like) for mask, like in pairs]
        return self.layout.flatten([mask.cpu() > 0.5 for mask in checked])

    def like_inputs(self, cells: list[Tensor]) -> Tensors:
        """Flat masks as contiguous floats, in the form that the inputs came in."""
        masks = tuple(
            mask.to(like.device, mask_dtype(like)).contiguous()
            for mask, like in zip(self.layout.unflatten(torch.stack(cells)), self.inputs, strict=True)
        )
        return masks if self.is_tuple else masks[0]

    def take(self, samples: Tensor) -> "Batch":
        """A copy of some of the samples."""

        def rows(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return tuple(tensor[samples] for tensor in tensors)

        return replace(
            self,
            inputs=rows(self.inputs),
            baselines=self.baselines.take(samples),
            maskable=rows(self.maskable),
            groups=None if self.groups is None else rows(self.groups),
            extra_args=self.extra_args.take(samples),
        )


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def mask_dtype(inputs: Tensor) -> torch.dtype:
    return inputs.dtype if inputs.is_floating_point() else torch.float32


def _one_for_each(name: str, value: object, count: int) -> tuple[object, ...]:
    if value is None or isinstance(value, Real):
        return (value,) * count
    if len(values := as_tuple(value)) != count:
        raise ValueError(
            f"{name} holds {len(values)} value(s) for {count} input tensor(s); pass a tuple with one for each."
        )
    return values


def _maskable(value: object, like: Tensor) -> Tensor:
    return checks.maskable(torch.tensor(True, device="cpu") if value is None else value, like)


def _groups(value: object, like: Tensor) -> Tensor:
    ids = checks.tensor("feature_mask", value)
    if ids.is_floating_point() and not (ids == ids.round()).all():
        raise TypeError("feature_mask holds fractions; expected integer ids, equal for cells that change together.")
    return checks.broadcast("feature_mask", ids.long(), like)
