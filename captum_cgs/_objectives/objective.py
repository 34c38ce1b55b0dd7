"""Read outputs as the search needs them."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._objectives.output import Output
from captum_cgs._objectives.quantities import Quantity
from captum_cgs._objectives.scores import Score
from captum_cgs.search import Reading

_MOST_SIGNALS = 128  # more outputs are summed into these
_HARDLY = 1e-5  # of a value: a change that does not show in five digits


class Objective:
    """A score and a quantity for some samples. `values` is the quantity for each as given."""

    def __init__(self, score: Score, quantity: Quantity) -> None:
        self.name, self.score, self.quantity = score.name, score, quantity
        self.values = quantity.measure(quantity.view.original, torch.zeros_like(quantity.sign), quantity.view.everyone)
        # What the default search sees: the quantity, or every output until a baseline has given them a direction.
        self.given = (quantity.sign * self.values)[:, None] if quantity.is_directed else quantity.view.original

    def coordinates(self, outputs: Tensor, samples: Tensor) -> Tensor:
        """(rows, numbers), like `given`."""
        quantity = self.quantity
        seen = quantity.view(outputs, samples)
        if not quantity.is_directed:
            return seen
        scores = self.scores(outputs, samples) if quantity.name == "custom" else seen
        return (quantity.sign[samples] * quantity.measure(seen, scores, samples))[:, None]

    def noise(self) -> Tensor:
        """Like `given`: how large a change rounding or chance can explain."""
        return self.quantity.noise()[:, None] if self.quantity.is_directed else self.quantity.view.noise

    def scores(self, outputs: Tensor, samples: Tensor) -> Tensor:
        return self.score.measure(outputs, self.score.view(outputs, samples), samples)[0]

    def fields(self, output: Output) -> list[dict[str, Any]]:
        """For each sample, those of an `Explanation` that say what is explained."""
        columns = self.score.view.outputs.cpu(), self.values.tolist(), self.quantity.targets
        shared = {"objective": self.name, "quantity": self.quantity.name, "output": output}
        return [
            shared | {"prediction": prediction.clone(), "value": value, "target": target}
            for prediction, value, target in zip(*columns, strict=True)
        ]

    def least_change(self, repeats: int) -> Tensor:
        """For each sample, the smallest change in the quantity that means something, in a mean over `repeats`."""
        noise = self.quantity.noise() * min((2 / repeats) ** 0.5, 1)
        return noise.maximum(_HARDLY * self.values.abs()).clamp(min=self.quantity.least)

    def read(self, outputs: Tensor, samples: Tensor) -> Reading:
        view, quantity, samples = self.score.view, self.quantity, samples.to(outputs.device)
        seen = view(outputs, samples)
        scores, goals, slopes = self.score.measure(outputs, seen, samples)
        measured = quantity.measure(seen if quantity.view is view else quantity.view(outputs, samples), scores, samples)
        values = (measured - self.values[samples]) * quantity.sign[samples]

        epsilon = torch.finfo(torch.promote_types(outputs.dtype, torch.float32)).eps
        signals = (seen - view.original[samples]).flatten(1)
        rounding = view.noise[samples].add_(seen.abs(), alpha=4 * epsilon).flatten(1)
        if signals.shape[1] > _MOST_SIGNALS:
            signals, rounding = _folded(signals * self._signs), _folded(rounding.square()).sqrt()

        failed = ~(scores + values + signals.sum(1)).isfinite()  # any NaN or infinity spreads to this sum
        rest = (each.nan_to_num(0, 0, 0) for each in (values, goals, slopes, signals, rounding))
        return Reading(scores.masked_fill(failed, -torch.inf), *rest)

    @cached_property
    def _signs(self) -> Tensor:
        """Random weights near 1 or -1, so that changes do not cancel when they are folded."""
        rng, original = np.random.default_rng(0), self.score.view.original[0]
        weights = rng.choice([-1, 1], original.numel()) * rng.uniform(0.7, 1.3, original.numel())
        return torch.from_numpy(weights.astype(np.float32)).to(original.device)


def _folded(values: Tensor) -> Tensor:
    padded = torch.nn.functional.pad(values, (0, -values.shape[1] % _MOST_SIGNALS))
    return padded.unflatten(1, (-1, _MOST_SIGNALS)).sum(1)
