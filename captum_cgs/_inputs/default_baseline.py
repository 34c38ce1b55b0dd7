"""Choose the baseline of a sample that comes without one: zero, or each feature's median."""

import torch
from torch import Tensor

from captum_cgs._inputs.layout import Part

_OWN_UNITS = 10  # no standardised or scaled feature has a median beyond this
_SMALL_UNITS = 3  # nor a steady one beyond this, as a pH has
# In median absolute deviations. Standardised values need a larger event, as zero is their natural level.
_CLEAR_OF_ZERO, _STEADY, _EVENT, _EVENT_IF_STANDARDISED = 2.5, 30, 3.5, 8
_EVENT_STEPS, _LEAST_STEPS = 5, 24  # so that a chance outlier or a short series makes no event


def default_baseline(inputs: Tensor, maskable: Tensor, part: Part) -> tuple[Tensor, Tensor]:
    """Values that broadcast to the inputs, and for each sample whether they are medians."""
    wide = inputs if inputs.dtype == torch.float64 else inputs.float()
    values = part.to_grid(wide.where(maskable & wide.isfinite(), torch.nan))
    medians = values.nanmedian(2, keepdim=True).values
    by_median = _any(medians.abs() > _OWN_UNITS)
    if part.steps >= _LEAST_STEPS:
        by_median |= _lies_off_zero(values, medians)
    levels = medians.nan_to_num(0).where(by_median, 0).to(inputs.dtype)
    shape = [1 if axis == part.time_dim else size for axis, size in enumerate(part.shape, 1)]
    return levels.reshape(len(inputs), *shape), by_median.flatten()


def _lies_off_zero(values: Tensor, medians: Tensor) -> Tensor:
    """Whether every feature wavers about a level clear of zero, and one is steady or an event leaves one.

    Zero would then be an event of its own at every step, and drown the real one. Counts are always clear of zero.
    """
    deviations = (values - medians).abs()
    spread = deviations.nanmedian(2, keepdim=True).values
    are_counts = ~_any((values < 0) | (values.frac() > 0))
    are_scaled = ~_any((values - 0.5).abs() > 0.75)  # to 0..1, which new data may overshoot

    level = medians.abs().minimum(values.nanmean(2, keepdim=True).abs())  # a standardised series has a mean of zero
    is_clear = (are_counts | (level > _CLEAR_OF_ZERO * spread)) & (spread > 0)
    all_clear = _any(is_clear) & ~_any(~is_clear & (medians.abs() > 0))

    unit = spread.maximum(spread.nanmedian(1, keepdim=True).values)  # of many features, some are narrow by chance
    bar = unit * torch.where(are_counts | are_scaled, _EVENT, _EVENT_IF_STANDARDISED)
    is_event = (deviations.unfold(2, _EVENT_STEPS, 1).mean(3) > bar) & (bar > 0)
    is_steady = is_clear & (level > _SMALL_UNITS) & (level > _STEADY * spread)
    return all_clear & _any(is_steady | is_event)


def _any(flags: Tensor) -> Tensor:
    """(samples, 1, 1) from (samples, features, steps)."""
    return flags.flatten(1).any(1)[:, None, None]
