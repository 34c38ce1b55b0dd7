"""What a mask maximises: each objective scores one sample's outputs and guides the search."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from captum_cgs.search import Reading

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
ScoreFunction = Callable[[Tensor, Tensor], Tensor]

MAX_SIGNALS = 256


class Objective:
    """Scores are zero for the empty mask. Signals are the changes in the outputs that `target` selects."""

    name: str

    def __init__(self, original: Tensor, selected: Indices | None, noise: float) -> None:
        self.shape = tuple(original.shape)
        self.original = as_floats(original[None])[0]
        self.selected = slice(None) if selected is None else selected
        dtype = torch.float64 if original.dtype == torch.float64 else torch.float32
        self.precision = 4 * max(torch.finfo(dtype).eps, noise)
        self._set_scale(self.original[self.selected])

    def read(self, outputs: Tensor) -> Reading:
        changes = as_floats(outputs)[:, self.selected] - self.original[self.selected]
        return Reading(self._score(changes, outputs), self._fold(changes))

    def goals(self, reading: Reading) -> Floats:
        return reading.scores[:, None]

    def heights(self, reading: Reading, summit: int) -> Floats:
        return reading.scores

    def check_class_names(self, class_names: Sequence[str] | None) -> None:
        if class_names is not None and len(class_names) != self._classes:
            raise ValueError(
                f"class_names has {len(class_names)} name(s), but the model has {self._classes} class(es). "
                "Give one for each, in the order of its outputs."
            )

    def describe(self, masked: Tensor, class_names: Sequence[str] | None) -> str:
        """A sentence on the prediction with and without the strips."""
        before, after = self.original[self.selected], as_floats(masked[None])[0, self.selected]
        moved = int(np.abs(after - before).argmax())
        flat = int(np.arange(self.original.size)[self.selected][moved])
        index = ", ".join(str(axis) for axis in np.unravel_index(flat, self.shape or (1,)))
        label = "Output" if self.original.size == 1 else f"Output [{index}]"
        if class_names is not None and self.original.size > 1:
            label += f" ({class_names[flat % len(class_names)]})"
        sentence = f"{label}: {before[moved]:.6g} with the strips, {after[moved]:.6g} without them"
        return sentence + (f" (the largest change of {before.size})." if before.size > 1 else ".")

    @property
    def _classes(self) -> int:
        return self.shape[-1] if self.shape else 1

    def _score(self, changes: Floats, outputs: Tensor) -> Floats:
        raise NotImplementedError

    def _set_scale(self, values: Floats) -> None:
        """Prepare for signals that are changes in `values`."""
        size = np.abs(values)
        # An output near zero is rounded as coarsely as the sums that it came from.
        self.magnitude = np.maximum(size, np.sort(size)[(len(size) - 1) // 2])
        self._sketch = None
        if len(values) > MAX_SIGNALS:
            rng, columns = np.random.default_rng(0), np.arange(len(values))
            weights = rng.choice([-1, 1], len(values)) * rng.uniform(0.7, 1.3, len(values))
            self._sketch = sparse.csr_array((weights, (columns % MAX_SIGNALS, columns)))
            self.magnitude = np.sqrt(self._sketch.power(2) @ self.magnitude**2)

    def _fold(self, changes: Floats) -> Floats:
        """Sum many outputs into few with random weights, which roughly keeps lengths and angles."""
        return changes if self._sketch is None else (self._sketch @ changes.T).T


class Drop(Objective):
    name = "drop"

    def _score(self, changes: Floats, outputs: Tensor) -> Floats:
        return -changes.sum(1)


class SquaredError(Objective):
    name = "squared_error"

    def _score(self, changes: Floats, outputs: Tensor) -> Floats:
        return np.einsum("ij,ij->i", changes, changes)

    def goals(self, reading: Reading) -> Floats:
        """Either way along the two main directions of change."""
        signals = torch.from_numpy(reading.signals)
        main = torch.linalg.eigh(signals[:64].T @ signals[:64]).eigenvectors[:, -2:]
        along = (signals @ main).numpy()
        return np.concatenate([along, -along], 1)

    def heights(self, reading: Reading, summit: int) -> Floats:
        """The length of the change, to second order around the summit: linear for a single output."""
        length = np.sqrt(reading.scores[summit]) or 1.0
        along = np.einsum("ij,j->i", reading.signals, reading.signals[summit]) / length
        return along + (reading.scores - along**2) / (2 * length)


class Custom(Objective):
    name = "custom"

    def __init__(self, original: Tensor, selected: Indices | None, noise: float, function: ScoreFunction) -> None:
        super().__init__(original, selected, noise)
        self._function, self._original = function, original[None]
        self._unmasked = self._call(self._original.clone())[0]
        if not np.isfinite(self._unmasked):
            raise ValueError(f"objective returned {self._unmasked} for the unmasked input; expected a finite score.")

    def _score(self, changes: Floats, outputs: Tensor) -> Floats:
        return self._call(outputs.to(self._original.device)) - self._unmasked

    def _call(self, outputs: Tensor) -> Floats:
        pair = [self._original.expand_as(outputs).clone(), outputs]
        if not isinstance(self.selected, slice):
            pair = [side.reshape(len(side), -1)[:, self.selected].squeeze(1) for side in pair]
        scores = self._function(*pair)
        if not isinstance(scores, Tensor) or scores.numel() != len(outputs):
            got = f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else type(scores).__name__
            raise ValueError(
                f"objective returned {got} for {len(outputs)} row(s); expected objective(original, perturbed) "
                "to return a tensor with one score for each row."
            )
        return as_floats(scores.reshape(-1))[:, 0]


def as_floats(outputs: Tensor) -> Floats:
    return outputs.detach().cpu().double().numpy().reshape(len(outputs), -1)
