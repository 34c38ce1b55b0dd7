"""The objective for classifiers, whether they return logits, log-probabilities or probabilities."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from captum_cgs._objectives.scores import MAX_SIGNALS, Floats, Indices, Objective, as_floats
from captum_cgs.search import Reading

_LEAST_PROBABILITY = float(np.finfo(np.float32).tiny)
_DOUBTFUL_VALUES = 2**20


class CrossEntropy(Objective):
    """`selected` indexes classes. A single output is a binary classifier, with classes 0 and 1."""

    name = "cross_entropy"

    def __init__(self, original: Tensor, selected: Indices | None, noise: float, class_axis: int) -> None:
        super().__init__(original, None, noise)
        self._class_axis = class_axis
        self._targets = selected
        self._binary = not self.shape or self.shape[class_axis] == 1
        self._from_probabilities = self._are_probabilities(self.original[None])
        # A logit can pass for a probability, so keep the outputs in case a later one gives it away.
        self._doubtful: list[Floats] = [self.original[None]]
        self._doubtful_values = 0
        self._read_original()

    def read(self, outputs: Tensor) -> Reading:
        values = as_floats(outputs)
        if self._from_probabilities and self._doubtful_values < _DOUBTFUL_VALUES:
            self._doubtful.append(values)
            self._doubtful_values += values.size
            if not self._are_probabilities(values):
                self._from_probabilities = False
                self._read_original()
                values = np.concatenate(self._doubtful)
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
            chosen = np.zeros(logits.size)
            chosen[self._targets] = 1
            chosen = chosen.reshape(logits.shape) if self._binary else self._by_step(chosen[None])[0]
            self._weights = chosen * np.exp(_log_softmax(np.where(chosen > 0, self._log_p, -1e300)))
        # Each centred logit carries the rounding of all the others.
        self._set_scale(np.full(logits.size, max(np.abs(logits).max(), self._from_probabilities)))

    def _by_step(self, values: Floats) -> Floats:
        """(rows, outputs) as (rows, steps, classes)."""
        shaped = np.moveaxis(values.reshape(len(values), *(self.shape or (1,))), self._class_axis, -1)
        return shaped.reshape(len(values), -1, shaped.shape[-1])

    def _logits(self, values: Floats) -> Floats:
        values = self._by_step(values)
        if self._binary:
            values = np.concatenate([1 - values if self._from_probabilities else np.zeros_like(values), values], -1)
        return np.log(values.clip(_LEAST_PROBABILITY)) if self._from_probabilities else values

    def _are_probabilities(self, values: Floats) -> bool:
        steps = self._by_step(values)[np.isfinite(values).all(1)]
        return bool(((steps >= 0) & (steps <= 1)).all() and (self._binary or (abs(steps.sum(-1) - 1) < 0.02).all()))


class ProbabilityDrop(CrossEntropy):
    """The drop in a class's probability, guided by log-odds, which still move when it rounds to 1."""

    name = "drop"

    def _score_logits(self, logits: Floats, values: Floats) -> Floats:
        return (self.original - values)[:, self._targets].sum(1)


def is_distribution(output: Tensor) -> bool:
    values = as_floats(output[None])[0]
    return output.ndim == 1 and len(values) > 1 and values.min() >= 0 and abs(values.sum() - 1) < 1e-5


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
