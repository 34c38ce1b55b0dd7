"""Settle the `baselines` argument: the values that replace each sample's masked cells."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from captum_cgs._inputs import checks
from captum_cgs._inputs.background import Background
from captum_cgs._inputs.draws import representative_rows
from captum_cgs._inputs.layout import Layout, Part

_OWN_UNITS = 10  # no standardised or scaled feature has a median beyond this


@dataclass(frozen=True)
class Replacements:
    """Each tuple of tensors has an entry for each input tensor."""

    values: tuple[Tensor, ...]  # like the inputs; with a Background, the mean of its draws
    drawn: tuple[Tensor | None, ...]  # with a Background, a batch of its draws
    rows: tuple[int, ...]  # where those stand in its data
    names: tuple[str, ...]  # for each sample: "zero", "median", "background" or "given"
    are_open: tuple[bool, ...]  # whether none was given, so that the default search may choose another

    @classmethod
    def checked(
        cls, given: Sequence[object], inputs: Sequence[Tensor], maskable: Sequence[Tensor], layout: Layout
    ) -> "Replacements":
        rows = _drawn_rows(given)
        values, drawn = [], []
        medians = torch.zeros(len(inputs[0]), dtype=torch.bool, device="cpu")
        for place, (value, like) in enumerate(zip(given, inputs, strict=True)):
            draws = _draws(value, rows, place, inputs) if isinstance(value, Background) else None
            if draws is not None:
                value = _middle(draws)
            elif value is None:
                value, by_median = _zero_or_medians(like, maskable[place], layout.parts[place])
                medians |= by_median.cpu()
            values.append(checks.broadcast("baselines", _as_tensor(value, like), like))
            drawn.append(draws)
        is_zero = all(value is None or (isinstance(value, Real) and value == 0) for value in given)
        name = "background" if rows else "zero" if is_zero else "given"
        names = tuple("median" if each else name for each in medians.tolist())
        return cls(tuple(values), tuple(drawn), rows, names, tuple(value is None for value in given))

    def take(self, samples: Tensor) -> "Replacements":
        names = tuple(self.names[sample] for sample in samples.tolist())
        return replace(self, values=tuple(values[samples] for values in self.values), names=names)

    def thinned(self, most: int) -> "Replacements":
        """With at most so many of a Background's draws."""
        if len(self.rows) <= most:
            return self
        kept = list(representative_rows([draws for draws in self.drawn if draws is not None], most, seed=0))
        drawn = tuple(None if draws is None else draws[kept] for draws in self.drawn)
        values = (
            old if draws is None else _middle(draws).expand_as(old)
            for old, draws in zip(self.values, drawn, strict=True)
        )
        return replace(self, values=tuple(values), drawn=drawn, rows=tuple(self.rows[each] for each in kept))


def _zero_or_medians(inputs: Tensor, maskable: Tensor, part: Part) -> tuple[Tensor, Tensor]:
    """The paper's zero, or each feature's median for a sample in its own units; and for each sample, whether it is."""
    wide = inputs.cpu().double()
    medians = part.to_grid(wide.where(maskable.cpu() & wide.isfinite(), torch.nan)).nanmedian(2).values.nan_to_num(0)
    has_own_units = (medians.abs() > _OWN_UNITS).any(1)
    return part.with_steps(1).from_cells(medians * has_own_units[:, None]).to(inputs.dtype), has_own_units


def _middle(draws: Tensor) -> Tensor:
    if draws.is_floating_point():
        return draws.to(torch.promote_types(draws.dtype, torch.float32)).nanmean(0).to(draws.dtype)
    return draws.cpu().long().median(0).values.to(draws)  # deterministic CUDA has no median along an axis


def _drawn_rows(given: Sequence[object]) -> tuple[int, ...]:
    """The first Background picks for all, so that the parts of a draw come from one sample."""
    backgrounds = [value for value in given if isinstance(value, Background)]
    if len(sizes := {len(each.data[0]) for each in backgrounds}) > 1:
        raise ValueError(f"baselines holds Backgrounds of {sorted(sizes)} samples; expected the same samples in each.")
    return backgrounds[0].rows if backgrounds else ()


def _draws(background: Background, rows: tuple[int, ...], place: int, inputs: Sequence[Tensor]) -> Tensor:
    if background.frames:
        raise TypeError(
            "baselines is a Background of DataFrames, but inputs has no columns to match them to. "
            "Pass frames to explain, or give the Background an array that is laid out like the inputs."
        )
    if len(background.data) not in (1, len(inputs)):
        raise ValueError(
            f"baselines is a Background of {len(background.data)} tensors, for {len(inputs)} input tensor(s). "
            "Give it a tuple like the inputs."
        )
    data, like = background.data[place % len(background.data)], inputs[place]
    if data.shape[1:] != like.shape[1:]:
        raise ValueError(
            f"baselines is a Background of shape {tuple(data.shape)}, but inputs has shape {tuple(like.shape)}. "
            "Give it a batch of samples shaped like the inputs, and for tuple inputs a tuple."
        )
    return _as_tensor(data[list(rows)], like).to(like.device)


def _as_tensor(value: object, like: Tensor) -> Tensor:
    if callable(value):
        value = value(like.clone())
    if isinstance(value, Real):
        value = torch.from_numpy(np.array(value))
    if not isinstance(value, Tensor):
        raise TypeError(
            f"baselines is of type {type(value).__name__}; expected a number, a torch.Tensor, a Background, "
            "a function of the inputs, or a tuple of these."
        )
    given = checks.tensor("baselines", value)
    cast = given.to(like.dtype)
    if cast.dtype != given.dtype:
        _check_rounding(given, cast)
    return cast


def _check_rounding(given: Tensor, cast: Tensor) -> None:
    wanted, held = given.cpu().double(), cast.cpu().double()
    # Rounding to float32 is what anyone expects of a Python number.
    slack = torch.finfo(torch.float32).eps if cast.is_floating_point() else 0
    changed = ~torch.isclose(held, wanted, rtol=slack, atol=0, equal_nan=True)
    if not changed.any():
        return
    message = (
        f"baselines holds {wanted[changed][0]:.8g}, which becomes {held[changed][0]:.8g} in the inputs' "
        f"dtype {cast.dtype}. Pass baselines of that dtype, or inputs of a wider one."
    )
    if not cast.is_floating_point() or not held[changed].isfinite().all():
        raise ValueError(message)
    warnings.warn(message, stacklevel=2)
