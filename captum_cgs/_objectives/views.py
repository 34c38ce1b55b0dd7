"""The coordinates in which a batch's outputs are compared: plain values, or the logits of classes."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from captum_cgs._model.probe import Predictions
from captum_cgs._objectives.output import Output


class View(ABC):
    """Called on outputs and the sample of each row, it gives (rows, coordinates) in the widest type there is."""

    def __init__(self, predictions: Predictions, dtype: torch.dtype) -> None:
        self.predictions, self.dtype = predictions, dtype
        self.everyone = torch.arange(len(predictions.outputs), device=predictions.outputs.device)
        self.original = self(predictions.outputs, self.everyone)

    @abstractmethod
    def __call__(self, outputs: Tensor, samples: Tensor) -> Tensor: ...

    @abstractmethod
    def noise(self) -> Tensor:
        """Like `original`: how large a change rounding or randomness can explain."""


class Values(View):
    """All outputs, or for each sample those `selected` by its flat indices."""

    def __init__(self, predictions: Predictions, dtype: torch.dtype, selected: Tensor | None) -> None:
        self.selected = selected
        super().__init__(predictions, dtype)

    def __call__(self, outputs: Tensor, samples: Tensor) -> Tensor:
        return self.pick(outputs, samples).to(self.dtype)

    def pick(self, outputs: Tensor, samples: Tensor) -> Tensor:
        flat = outputs.reshape(len(outputs), -1)
        return flat if self.selected is None else flat.gather(1, self.selected[samples])

    def noise(self) -> Tensor:
        return self(self.predictions.noise, self.everyone)


class Classes(View):
    def __init__(self, predictions: Predictions, dtype: torch.dtype, output: Output) -> None:
        self.output, self._shape = output, output.logits(predictions.outputs[:1]).shape[1:]
        super().__init__(predictions, dtype)

    def __call__(self, outputs: Tensor, samples: Tensor) -> Tensor:
        return self.output.logits(outputs).flatten(1).to(self.dtype)

    def by_decision(self, logits: Tensor) -> Tensor:
        return logits.unflatten(1, self._shape)

    def noise(self) -> Tensor:
        outputs, noise = self.predictions.outputs, self.predictions.noise
        if self.output.kind.endswith("probabilities") and not self.predictions.is_random:
            # A tiny probability is rounded to a share of itself, however large it gets under masks.
            noise = noise.minimum(1e-5 * outputs.abs())
        return (self(outputs + noise, self.everyone) - self.original).abs().nan_to_num(0, 0)
