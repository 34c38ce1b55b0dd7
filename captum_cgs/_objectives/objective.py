"""Read outputs as the searches need them."""

from typing import Any

import torch
from torch import Tensor

from captum_cgs._objectives.output import Output
from captum_cgs._objectives.quantities import Quantity
from captum_cgs._objectives.scores import Score


class Objective:
    """A score and a quantity for some samples. `values` is the quantity for each as given."""

    def __init__(self, score: Score, quantity: Quantity) -> None:
        self.score, self.quantity = score, quantity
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
        shared = {"objective": self.score.name, "quantity": self.quantity.name, "output": output}
        return [
            shared | {"prediction": prediction.clone(), "value": value, "target": target}
            for prediction, value, target in zip(*columns, strict=True)
        ]
