"""The four tasks of TimeX (Queen et al., 2023), with the sizes and levels of its public generators."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.harness.series import Sample


def narma(rng: Generator, features: int, steps: int, noise: float) -> NDArray:
    """A nonlinear autoregressive moving average of order 2 (Atiya and Parlos, 2000), with Gaussian noise on top."""
    drive = rng.uniform(0, 0.5, (features, steps + 2))
    series = []
    for pushes in (1.5 * drive[:, 2:] * drive[:, :-2] + 0.1).tolist():
        values = [0.0, 0.0]
        for push in pushes:
            values.append(values[-1] * (0.3 + 0.05 * (values[-1] + values[-2])) + push)
        series.append(values[2:])
    return rng.normal(series, noise)


def freq_shapes(rng: Generator) -> Sample:
    """Spikes of three steps. The class is whether they point up or down, and come every 10 steps or every 17."""
    sample = Sample(rng.normal(0, 0.25, (1, 50)), label := rng.integers(4))
    sign, period = (-1, 1)[label % 2], (10, 17)[label // 2]
    for start in range(rng.integers(48 - period), 48, period):
        sample.add(0, start, sign * np.array([1.75, 2, 1.75]))
    return sample


def _two_trends(rng: Generator, features: int, shortest: int, longest: int) -> Sample:
    """The class is no trend, two falls, two rises, or a rise and then a fall."""
    sample = Sample(narma(rng, features, 200, 0.01), label := rng.integers(4))
    height, earliest = 2.5 * np.ptp(sample.values), 0
    signs = [(), (-1, -1), (1, 1), (1, -1)][label]
    for sign, feature, end in zip(signs, np.resize(rng.permutation(features), 2), (130, 200), strict=False):
        length = rng.integers(shortest, longest + 1)
        start, wiggle = rng.integers(earliest, end - length), np.sin(rng.poisson(5) * np.arange(length))
        sample.write(feature, start, sign * np.linspace(-height, height, length) + wiggle)
        earliest = start + length
    return sample


def seq_comb_uv(rng: Generator) -> Sample:
    return _two_trends(rng, 1, 10, 20)


def seq_comb_mv(rng: Generator) -> Sample:
    return _two_trends(rng, 4, 15, 29)


def low_var(rng: Generator) -> Sample:
    """A stretch of low variance. The class is its feature, and whether it lies low or high."""
    sample = Sample(narma(rng, 2, 200, 1), label := rng.integers(4))
    sample.write(label // 2, rng.integers(20, 160), rng.normal((-1.5, 1.5)[label % 2], 0.1, rng.integers(10, 20)))
    return sample
