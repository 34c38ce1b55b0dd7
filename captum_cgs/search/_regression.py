"""Regress the responses to sets of slots on those sets, coded as +1 and -1. The weights are the slots' shares."""

import numpy as np
import torch
from torch import Tensor

from captum_cgs.search._pairs import baseline_weights
from captum_cgs.search._surrogate import Prior, posterior

_FIRST_NOISE, _NOISE_RANGE = 0.05, (3e-4, 3.0)
_FAR_NOISE = 10  # how much noisier the first round counts, where the evidence is scattered
_LATEST_PAIRS, _CARRIED = 96, 0.7  # what a fit between rounds is given, and its part of the last estimate


class Regression:
    """It takes `pairs` sets in rounds, the `first` of which lie anywhere, and learns their noise as it goes.

    Attributes:
        count: The sets so far.
        scale: (samples,): the unit of the last fit's shares.
    """

    def __init__(self, prior: Prior, baselines: int, first: int, pairs: int) -> None:
        self.prior, self._lattice, self._first, self._pairs, self.count = prior, prior.lattice, first, pairs, 0
        samples, slots = prior.amplitude.shape
        self._design = prior.amplitude.new_empty(samples, slots, pairs)
        self._responses: list[Tensor] = []
        self._estimates = prior.amplitude.new_zeros(samples, baselines, slots)
        self._noise = prior.amplitude.new_full((samples, 1), _FIRST_NOISE)
        # Scattered evidence interacts, so sets far from it say less of its shares. A coarse search needs their cover.
        self._is_far = self._lattice.tensor((np.arange(pairs) < first) & (not self._lattice.is_coarse))

    def add(self, sets: Tensor, responses: Tensor) -> None:
        start, self.count = self.count, self.count + sets.shape[1]
        self._design[..., start : self.count].copy_(sets.mT).mul_(2).sub_(1)
        self._responses.append(responses)

    def fit(self, draws: int, scatter: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The (samples, slots) shares, and (samples, draws, slots) deviations from them under the posterior."""
        responses = torch.cat(self._responses, 2)
        scale = responses.nan_to_num(0).abs().amax((1, 2), keepdim=True).clamp(min=torch.finfo(responses.dtype).tiny)

        # A fit that only steers the next round is quicker on the latest rows, as a correction to the last estimate.
        only_steers = self._first < self.count < self._pairs
        rows = slice(max(self.count - _LATEST_PAIRS, 0) if only_steers else 0, self.count)
        design, carried = self._design[..., rows], self._estimates * (_CARRIED if rows.start else 0)
        residuals = (responses[..., rows] / scale).float() - carried @ design
        noise = self._noise * (1 + _FAR_NOISE * scatter * self._is_far[rows])
        fit = posterior(self.prior, design, residuals, noise, draws, rng, hint=self._lattice.hint)
        self._estimates = carried + fit.mean

        weights = baseline_weights(self._lattice, self._estimates)
        excess = (weights[..., 0].abs() * fit.excess_noise).sum(1, keepdim=True)
        self._noise = (self._noise * excess).clamp(*_NOISE_RANGE)
        self.scale = (scale * weights.sum(1, keepdim=True)).flatten()
        return (weights * self._estimates).sum(1), (weights * fit.scale).sum(1, keepdim=True) * fit.deviations
