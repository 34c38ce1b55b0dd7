"""Read outputs as the search needs them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from captum_cgs._objectives.quantities import Quantity
from captum_cgs._objectives.scores import Score
from captum_cgs._objectives.views import View
from captum_cgs.search import Reading

_MOST_SIGNALS = 128
_HARDLY = 1e-5  # of a value: a change that does not show in five digits


@dataclass(frozen=True)
class Objective:
    """A score and a quantity for the samples of a batch, each with the view that it takes of the outputs."""

    name: str
    score: Score
    score_view: View
    quantity: Quantity
    quantity_view: View

    @cached_property
    def values(self) -> Tensor:
        """The quantity for each sample as given."""
        view = self.quantity_view
        return self.quantity.measure(view.original, torch.zeros_like(view.original[:, 0]), view.everyone)

    def least_change(self, repeats: int) -> Tensor:
        """For each sample, the smallest change in the quantity that means something, in a mean over `repeats`."""
        noise = self.quantity.noise(self.quantity_view.noise()) * min((2 / repeats) ** 0.5, 1)
        return noise.maximum(_HARDLY * self.values.abs()).clamp(min=self.quantity.least)

    def read(self, outputs: Tensor, samples: Tensor) -> Reading:
        view, samples = self.score_view, samples.to(outputs.device)
        seen = view(outputs, samples)
        scores, goals, slopes = self.score(outputs, seen, samples)
        measured = seen if self.quantity_view is view else self.quantity_view(outputs, samples)
        values = (self.quantity.measure(measured, scores, samples) - self.values[samples]) * self.quantity.sign[samples]
        epsilon = torch.finfo(torch.promote_types(outputs.dtype, torch.float32)).eps
        signals, rounding = seen - view.original[samples], view.noise()[samples].add_(seen.abs(), alpha=4 * epsilon)
        if signals.shape[1] > _MOST_SIGNALS:
            signals, rounding = _folded(signals * self._signs), _folded(rounding.square()).sqrt()
        # Any NaN or infinity spreads to this sum.
        failed = ~(scores + values + signals.sum(1)).isfinite()
        rest = (each.nan_to_num(0, 0, 0) for each in (values, goals, slopes, signals, rounding))
        return Reading(scores.masked_fill(failed, -torch.inf), *rest)

    @cached_property
    def _signs(self) -> Tensor:
        """Random weights near 1 or -1, so that changes do not cancel when they are folded."""
        rng, original = np.random.default_rng(0), self.score_view.original
        weights = rng.choice([-1, 1], original.shape[1]) * rng.uniform(0.7, 1.3, original.shape[1])
        return torch.from_numpy(weights.astype(np.float32)).to(original.device)


def _folded(values: Tensor) -> Tensor:
    padded = torch.nn.functional.pad(values, (0, -values.shape[1] % _MOST_SIGNALS))
    return padded.unflatten(1, (-1, _MOST_SIGNALS)).sum(1)
