"""The coordinates in which outputs are compared: plain values, or the logits of classes."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from captum_cgs._model.repeatability import Predictions
from captum_cgs._objectives.output import Output


class View(ABC):
    """It serves some samples of a batch, which it numbers from zero."""

    def __init__(self, predictions: Predictions, samples: slice, dtype: torch.dtype) -> None:
        self.predictions, self.samples, self.dtype = predictions, samples, dtype
        self.outputs = predictions.outputs[samples]
        self.everyone = torch.arange(len(self.outputs), device=self.outputs.device)
        self.original = self(self.outputs, self.everyone)
        self._measured_noise: Tensor | None = None

    @property
    def noise(self) -> Tensor:
        """Like `original`: how large a change rounding or randomness can explain."""
        if self._measured_noise is not self.predictions.noise:  # the first large call may replace it
            self._measured_noise = self.predictions.noise
            self._noise = self._converted(self._measured_noise[self.samples])
        return self._noise

    @abstractmethod
    def __call__(self, outputs: Tensor, samples: Tensor) -> Tensor:
        """The coordinates of `outputs`, given the sample of each row."""

    @abstractmethod
    def _converted(self, noise: Tensor) -> Tensor: ...


class Values(View):
    """(rows, outputs): all of them, or for each sample those `selected` by its flat indices."""

    def __init__(self, predictions: Predictions, samples: slice, dtype: torch.dtype, selected: Tensor | None) -> None:
        self.selected = selected
        super().__init__(predictions, samples, dtype)

    def __call__(self, outputs: Tensor, samples: Tensor) -> Tensor:
        return self.pick(outputs, samples).to(self.dtype)

    def pick(self, outputs: Tensor, samples: Tensor) -> Tensor:
        flat = outputs.reshape(len(outputs), -1)
        return flat if self.selected is None else flat.gather(1, self.selected[samples])

    def _converted(self, noise: Tensor) -> Tensor:
        return self(noise, self.everyone)


class Classes(View):
    """(rows, decisions, classes), as `Output.logits` gives them."""

    def __init__(self, predictions: Predictions, samples: slice, dtype: torch.dtype, output: Output) -> None:
        self.output = output
        super().__init__(predictions, samples, dtype)

    def __call__(self, outputs: Tensor, samples: Tensor) -> Tensor:
        return self.output.logits(outputs).contiguous().to(self.dtype)

    def _converted(self, noise: Tensor) -> Tensor:
        if self.output.kind.endswith("probabilities") and not self.predictions.is_random:
            # A tiny probability is rounded to a share of itself, however large it gets under masks.
            noise = noise.minimum(1e-5 * self.outputs.abs())
        return (self(self.outputs + noise, self.everyone) - self.original).abs().nan_to_num(0, 0)
