"""The coordinates in which outputs are compared: plain values, or the logits of classes."""

import torch
from torch import Tensor

from captum_cgs._model.repeatability import Predictions
from captum_cgs._objectives.output import Output, as_votes


class View:
    """It serves some samples of a batch, which it numbers from zero.

    With `classes`, coordinates are (rows, decisions, classes), as `Output.logits` gives them. Otherwise they are
    (rows, outputs): all of them, or for each sample those `selected` by its flat indices.
    """

    def __init__(
        self,
        predictions: Predictions,
        samples: slice,
        dtype: torch.dtype,
        classes: Output | None = None,
        selected: Tensor | None = None,
    ) -> None:
        self.predictions, self.samples, self.dtype = predictions, samples, dtype
        self.classes, self.selected = classes, selected
        self.outputs = predictions.outputs[samples]
        self.everyone = torch.arange(len(self.outputs), device=self.outputs.device)
        self.are_votes: Tensor | None = None  # for each sample, if any has them
        if classes is not None:
            own, unlike = map(classes.are_votes, predictions.single[:, samples])
            if (own & unlike).any():
                self.are_votes = (own & unlike).to(self.outputs.device)[:, None, None]
        self.original = self(self.outputs, self.everyone)
        self._measured_noise: Tensor | None = None

    def __call__(self, outputs: Tensor, samples: Tensor) -> Tensor:
        """The coordinates of `outputs`, given the sample of each row."""
        seen = self.pick(outputs, samples) if self.classes is None else self.classes.logits(outputs)
        if self.are_votes is not None:
            seen = torch.where(self.are_votes[samples], as_votes(seen), seen)
        return seen.contiguous().to(self.dtype)

    def pick(self, outputs: Tensor, samples: Tensor) -> Tensor:
        flat = outputs.reshape(len(outputs), -1)
        return flat if self.selected is None else flat.gather(1, self.selected[samples])

    @property
    def noise(self) -> Tensor:
        """Like `original`: how large a change rounding or randomness can explain."""
        if self._measured_noise is not self.predictions.noise:  # the first large call may replace it
            self._measured_noise = self.predictions.noise
            self._noise = self._converted(self._measured_noise[self.samples])
        return self._noise

    def _converted(self, noise: Tensor) -> Tensor:
        if self.classes is None:
            return self(noise, self.everyone)
        if self.classes.kind.endswith("probabilities") and not self.predictions.is_random:
            # A tiny probability is rounded to a share of itself, however large it gets under masks.
            noise = noise.minimum(1e-5 * self.outputs.to(noise).abs())
        return (self(self.outputs + noise, self.everyone) - self.original).abs().nan_to_num(0, 0)
