"""The objective for classifiers, whether they return logits, log-probabilities or probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._objectives.output import Output
from captum_cgs._objectives.scores import MAX_SIGNALS, Floats, Objective, as_floats
from captum_cgs.search import Reading


class CrossEntropy(Objective):
    """`selected` indexes classes. A single output is a binary classifier, with classes 0 and 1."""

    name = "cross_entropy"

    def __init__(self, original: Tensor, chosen: Any, noise: float, kind: Output | int) -> None:
        super().__init__(original, None, noise)
        self._kind = (
            kind if isinstance(kind, Output) else Output("probabilities" if is_distribution(original) else "logits")
        )
        self._targets = chosen
        self._read_original()

    def read(self, outputs: Tensor) -> Reading:
        values = as_floats(outputs)
        logits = self._logits(values)
        signals = (logits - logits.mean(-1, keepdims=True) - self._centred).reshape(len(values), -1)
        return Reading(self._score_logits(logits, values), self._fold(signals))

    def goals(self, reading: Reading) -> Floats:
        """The margin of each rival class over the classes that the score defends."""
        if not self._has_rivals:
            return super().goals(reading)
        logits, weights = reading.signals + self._centred[0], self._weights[0]
        margins = logits - (logits * weights).sum(1, keepdims=True)
        return margins[:, weights < 0.95]

    def heights(self, reading: Reading, summit: int) -> Floats:
        """The score's tangent at the summit, which unlike the score does not saturate."""
        if not self._has_rivals:
            return super().heights(reading, summit)
        slope = np.exp(_log_softmax(reading.signals[summit] + self._centred[0])) - self._weights[0]
        return np.einsum("ij,j->i", reading.signals, slope)

    def describe(self, masked: Tensor, class_names: Sequence[str] | None) -> str:
        log_after = _log_softmax(self._logits(as_floats(masked[None])))[0]
        step = int((self._weights * (self._log_p - log_after)).sum(1).argmax())
        before, after = np.exp(self._log_p[step]), np.exp(log_after[step])
        defended, winner = int(self._weights[step].argmax()), int(after.argmax())

        def name(index: int) -> str:
            return f"class {index}" if class_names is None else f"class {class_names[index]}"

        sentence = f"Probability of {name(defended)}"
        if len(self._log_p) > 1:
            sentence += f" at output step {step}, where it changes most"
        sentence += f": {before[defended]:.3g} with the strips, {after[defended]:.3g} without them."
        return sentence + ("" if winner == defended else f" Then {name(winner)} leads, at {after[winner]:.3g}.")

    def probabilities(self, output: Tensor) -> Floats:
        """(steps, classes), from one output in any of the forms."""
        return np.exp(_log_softmax(self._logits(as_floats(output[None]))))[0]

    @property
    def _classes(self) -> int:
        return self._log_p.shape[-1]

    @property
    def _has_rivals(self) -> bool:
        return len(self._log_p) == 1 and self._log_p.size <= MAX_SIGNALS

    def _score_logits(self, logits: Floats, values: Floats) -> Floats:
        return np.einsum("ijk,jk->i", self._log_p - _log_softmax(logits), self._weights)

    def _read_original(self) -> None:
        logits = self._logits(self.original[None])[0]
        self._log_p = _log_softmax(logits)
        self._centred = logits - logits.mean(-1, keepdims=True)
        self._weights = np.exp(self._log_p)
        if self._targets is not None:
            chosen = self._targets
            self._weights = chosen * np.exp(_log_softmax(np.where(chosen > 0, self._log_p, -1e300)))
        # Each centred logit carries the rounding of all the others.
        self._set_scale(np.full(logits.size, max(np.abs(logits).max(), self._kind.kind.endswith("probabilities"))))

    def _logits(self, values: Floats) -> Floats:
        return self._kind.logits(torch.from_numpy(values).reshape(len(values), *self.shape)).numpy()


def is_distribution(output: Tensor) -> bool:
    values = as_floats(output[None])[0]
    return output.ndim == 1 and len(values) > 1 and values.min() >= 0 and abs(values.sum() - 1) < 1e-5


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
