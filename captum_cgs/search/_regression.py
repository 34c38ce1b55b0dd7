"""Estimate shares from pairs of masks, by Gaussian process regression on slots that split where that pays.

The response to a set is the value with only that set kept, less the value with only that set taken out. That credits
a cell both for being enough and for being needed, and interactions of even order cancel. Regressed on the sets, coded
as +1 and -1, it gives each slot's share, as KernelShap does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from captum_cgs.search._space import Floats, Indices, Masks

_NOISES = 10.0 ** np.arange(-5, 0.6, 0.5)  # to choose from, as shares of a response's prior variance
_USUAL_NOISE = 0.05
_TOTALS_WEIGHT = 3


class Fit(NamedTuple):
    shares: Floats  # for each slot
    errors: Floats  # their standard deviations
    noise: float  # the variance that no shares explain, beside what they do


class Regression:
    """A slot is a run of positions in a row of them. Slots only ever split, so earlier sets stay valid.

    Attributes:
        starts, lengths: Of each slot, in positions.
    """

    def __init__(self, starts: Indices, positions: int) -> None:
        self.starts, self.lengths = starts, np.diff(starts, append=positions)
        self._positions = positions
        self._design, self._responses = np.zeros((0, len(starts)), np.float32), np.zeros(0)

    @property
    def pairs(self) -> int:
        return len(self._responses)

    def sums(self, values: Floats) -> Floats:
        """Each slot's total, along the last axis."""
        return np.add.reduceat(values, self.starts, -1)

    def halve(self, chosen: Masks) -> bool:
        """Whether any of the `chosen` slots could be halved."""
        chosen = chosen & (self.lengths > 1)
        if not chosen.any():
            return False
        starts = np.sort(np.concatenate([self.starts, (self.starts + self.lengths // 2)[chosen]]))
        self._design = self._design.repeat(1 + chosen, 1)
        self.starts, self.lengths = starts, np.append(starts[1:], self._positions) - starts
        return True

    def refine(self, interest: Floats, slots: int, shortest: Floats) -> None:
        """Halve until none holds much more than one in `slots` of the positions' `interest`, or would be too short."""
        most = 1.5 * interest.sum() / slots
        while self.halve((self.sums(interest) > most) & (self.lengths > shortest[self.starts])):
            pass

    def blocks(self, count: int, longest: int, rng: np.random.Generator) -> Indices:
        """(count, slots): for each row, a numbering of the slots in blocks of one random length and phase."""
        lengths, phases = rng.integers(1, longest + 1, (count, 1)), rng.integers(60, size=(count, 1))
        return (np.arange(len(self.starts)) + phases % lengths) // lengths

    def add(self, kept: Masks, responses: Floats) -> None:
        """Sets for which the model failed are left out."""
        usable = np.isfinite(responses)
        self._design = np.concatenate([self._design, 2 * kept[usable].astype(np.float32) - 1])
        self._responses = np.concatenate([self._responses, responses[usable]])

    def add_totals(self, members: Masks, totals: Floats) -> None:
        """What some slots are known to hold together, more surely than a response tells."""
        self._design = np.concatenate([self._design, _TOTALS_WEIGHT * members.astype(np.float32)])
        self._responses = np.concatenate([self._responses, _TOTALS_WEIGHT * totals])

    def fit(self, prior: NDArray[np.float32]) -> Fit:
        """`prior` is the covariance of the shares, up to a scale. That and the noise are those of most likelihood."""
        if not (scale := np.abs(self._responses).max(initial=0)):
            return Fit(np.zeros(len(prior)), np.zeros(len(prior)), 0.0)
        covaried = self._design @ prior
        kernel = (covaried @ self._design.T).astype(float)
        typical = kernel.trace() / len(kernel) or 1.0
        spectrum, basis = np.linalg.eigh(kernel / typical)
        observed = (self._responses / scale) @ basis
        variances = spectrum.clip(0) + _NOISES[:, None]
        misfits = (observed**2 / variances).mean(1)
        surprise = self.pairs * np.log(misfits) + np.log(variances).sum(1) + np.abs(np.log10(_NOISES / _USUAL_NOISE))
        best = surprise.argmin()
        loadings, weights = basis.T @ covaried, 1 / (variances[best] * typical)
        unknown = (prior.diagonal() - weights @ loadings**2).clip(0) * misfits[best] / typical
        return Fit(scale * (weights * observed) @ loadings, scale * np.sqrt(unknown), float(_NOISES[best]))


def closeness(places: Floats, length: float) -> NDArray[np.float32]:
    """exp(-distance / length) between all `places`."""
    # Differences are taken in float64, and cut off: arithmetic on numbers too small for float32 is very slow.
    distances = np.abs(places[:, None] - places).astype(np.float32)
    return np.exp(np.minimum(distances, 20 * length, out=distances) * np.float32(-1 / length))


def smoothed(densities: Floats, lengths: Indices, weights: NDArray[np.float32]) -> Floats:
    """A mean over the neighbouring slots, by their `lengths` and the `weights` of their closeness."""
    sums = weights @ np.stack([densities * lengths, lengths], 1)
    return sums[:, 0] / sums[:, 1]
