"""Noise, and the bookkeeping of events planted in it."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.signal import lfilter
from torch import Tensor


def autoregressive(rng: Generator, *shape: int) -> NDArray:
    """The noise of Lu et al."""
    return lfilter([1], [1, -0.25, -0.1, -0.05], rng.normal(size=shape))


def smooth(rng: Generator, *shape: int) -> NDArray:
    """Slow noise with a variance of 1."""
    return lfilter([0.44], [1, -0.9], rng.normal(size=shape))


def smooth_batch(*shape: int) -> Tensor:
    return torch.from_numpy(smooth(np.random.default_rng(0), *shape)).float()


@dataclass
class Sample:
    """A series of (features, steps), what a network should answer, and the cells that hold the reason."""

    values: NDArray
    label: ArrayLike = 0
    truth: NDArray = field(init=False)

    def __post_init__(self) -> None:
        self.truth = np.zeros(self.values.shape, bool)

    def write(self, feature: int, start: int, shape: NDArray) -> None:
        self.values[feature, start : start + len(shape)] = shape
        self.truth[feature, start : start + len(shape)] = True

    def add(self, feature: int, start: int, shape: NDArray) -> None:
        self.write(feature, start, self.values[feature, start : start + len(shape)] + shape)

    def add_anywhere(self, rng: Generator, feature: int, shape: NDArray) -> None:
        self.add(feature, rng.integers(self.values.shape[1] - len(shape) + 1), shape)
