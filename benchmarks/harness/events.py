"""Further planted events. Each function draws one sample."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.harness.series import Sample, autoregressive, smooth


def _plateau(rng: Generator, height: float, shortest: int, longest: int) -> NDArray:
    return np.full(rng.integers(shortest, longest + 1), float(height))


def long_series(rng: Generator) -> Sample:
    """A hum of a few hundred steps in 20,000."""
    sample = Sample(rng.normal(size=(1, 20_000)), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, 0, 3 * np.sin(np.arange(rng.integers(200, 400)) / 3))
    return sample


def many_features(rng: Generator) -> Sample:
    """Three of 300 features rise together. The class is which three."""
    sample = Sample(rng.normal(size=(300, 50)), rng.integers(4))
    start, rise = rng.integers(38), _plateau(rng, 3, 8, 12)
    for feature in [(), (17, 140, 141), (60, 201, 288), (5, 99, 250)][sample.label]:
        sample.add(feature, start, rise)
    return sample


def _rise_and_dip(rng: Generator, rise: bool, dip: bool, label: bool) -> Sample:
    sample = Sample(autoregressive(rng, 4, 64), int(label))
    for present, feature, height in ((rise, 0, 3), (dip, 2, -3)):
        if present:
            sample.add_anywhere(rng, feature, _plateau(rng, height, 6, 10))
    if not (rise and dip):  # only samples with both are explained
        sample.truth[:] = False
    return sample


def both_needed(rng: Generator) -> Sample:
    rise, dip = rng.random(2) < 0.7
    return _rise_and_dip(rng, rise, dip, rise and dip)


def either_enough(rng: Generator) -> Sample:
    rise, dip = rng.random(2) < 0.4
    return _rise_and_dip(rng, rise, dip, rise or dip)


def raw_units(rng: Generator) -> Sample:
    """Pulse, pressure, temperature, saturation and breaths. The pulse rises while the pressure falls."""
    sample = Sample(autoregressive(rng, 5, 48), rng.integers(2))
    if sample.label:
        start, change = rng.integers(37), _plateau(rng, 3.5, 6, 12)
        sample.add(0, start, change)
        sample.add(1, start, -change)
    sample.values = (sample.values.T * [6, 8, 0.2, 0.8, 2] + [80, 120, 37, 96, 16]).T
    return sample


def machine(rng: Generator) -> Sample:
    """Six sensors that follow one rotation. An autoencoder learns these."""
    angle = rng.uniform(0, 2 * np.pi) + rng.uniform(0.2, 0.3) * np.arange(96)
    return Sample(rng.normal(np.sin(angle + np.arange(6)[:, None]), 0.1))


def faulty_machine(rng: Generator) -> Sample:
    """In half of the samples, one sensor is off for a while."""
    sample = machine(rng)
    sample.label = rng.integers(2)
    if sample.label:
        sample.add_anywhere(rng, rng.integers(6), _plateau(rng, rng.choice([-2.5, 2.5]), 8, 14))
    return sample


def forecast(rng: Generator) -> Sample:
    """A storm in the second feature makes a flood, some 30 steps later. The label is the next 12 steps."""
    sample = Sample(0.5 * smooth(rng, 3, 72))
    if rng.random() < 0.7:
        sample.add(1, rng.integers(42, 56), _plateau(rng, rng.uniform(2, 4), 5, 9))
    delays = np.arange(72, 84)[:, None] - np.arange(72)
    sample.label = np.exp(-(((delays - 28) / 10) ** 2)) @ (sample.values[1] * sample.truth[1]) / 8
    return sample


def chirp(rng: Generator) -> Sample:
    """A swing that speeds up, in any feature."""
    sample = Sample(0.7 * smooth(rng, 3, 128), rng.integers(2))
    if sample.label:
        steps = np.arange(rng.integers(18, 28))
        sample.add_anywhere(rng, rng.integers(3), 2.5 * np.cos(0.5 * steps + 0.025 * steps**2))
    return sample


def odd_beat(rng: Generator) -> Sample:
    """One of eight beats is upside down."""
    sample, beat = Sample(rng.normal(0, 0.2, (1, 240)), rng.integers(2)), 1 + 2 * np.hanning(9)
    odd = rng.integers(8) if sample.label else None
    for number, start in enumerate(30 * np.arange(8) + rng.integers(16) + rng.integers(5, size=8)):
        if number == odd:
            sample.add(0, start, -beat)
        else:
            sample.values[0, start : start + len(beat)] += beat
    return sample


def order(rng: Generator) -> Sample:
    """Two features rise, one after the other. The class is which comes first."""
    sample = Sample(0.7 * autoregressive(rng, 3, 60), label := rng.integers(2))
    first = rng.integers(30)
    sample.add(label, first, _plateau(rng, 3, 5, 8))
    sample.add(1 - label, rng.integers(first + 10, 52), _plateau(rng, 3, 5, 8))
    return sample


def jolt(rng: Generator) -> Sample:
    """Any six of 20 features jump for the same four steps."""
    sample = Sample(autoregressive(rng, 20, 60), rng.integers(2))
    start = rng.integers(57)
    for feature in rng.permutation(20)[: 6 * sample.label]:
        sample.add(feature, start, np.full(4, 3.5))
    return sample


def doses(rng: Generator) -> Sample:
    """Up to four doses in any features. The label is their total."""
    sample = Sample(0.5 * autoregressive(rng, 8, 100))
    for feature in rng.permutation(8)[: rng.integers(5)]:
        sample.add_anywhere(rng, feature, _plateau(rng, rng.uniform(2, 3.5), 4, 14))
    sample.label = [sample.values[sample.truth].sum() / 50]
    return sample


def leak(rng: Generator) -> Sample:
    """Flow, pressure and temperature in their own units. The pressure sags for a long while."""
    sample = Sample(autoregressive(rng, 3, 400), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, 1, -np.linspace(2, 4, rng.integers(40, 70)))
    sample.values = (sample.values.T * [0.02, 4, 1.5] + [0.4, 1013, 290]).T
    return sample


def dropout(rng: Generator) -> Sample:
    """Scaled to 0..1. A sensor reads zero for a while."""
    sample = Sample(0.6 + 0.04 * autoregressive(rng, 4, 80), rng.integers(2))
    if sample.label:
        sample.write(rng.integers(4), rng.integers(68), _plateau(rng, 0, 6, 12))
    return sample


def counts(rng: Generator) -> Sample:
    """Calls to five desks. One of them gets a rush."""
    sample = Sample(rng.poisson(1, (5, 96)).astype(float), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, rng.integers(5), rng.poisson(5, rng.integers(6, 14)))
    return sample


def cold_snap(rng: Generator) -> Sample:
    """A week of hours. On one day, a dip lies on top of the daily cycle."""
    cycle = np.sin(2 * np.pi * (np.arange(168) + rng.integers(24)) / 24)
    sample = Sample(cycle + 0.2 * autoregressive(rng, 2, 168), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, 0, _plateau(rng, -3, 8, 16))
    return sample


def tremor(rng: Generator) -> Sample:
    """Scaled to 0..1, around levels that wander. One of three features trembles for a while."""
    sample = Sample(0.5 + 0.1 * smooth(rng, 3, 150), rng.integers(4))
    if sample.label:
        sample.add_anywhere(rng, sample.label - 1, 0.25 * (-1) ** np.arange(rng.integers(14, 26)))
    return sample


def switch(rng: Generator) -> Sample:
    """In their own units. A voltage steps up near the end, and stays there."""
    sample = Sample(autoregressive(rng, 4, 120), rng.integers(2))
    if sample.label:
        sample.add(2, start := rng.integers(85, 110), np.full(120 - start, 3.5))
    sample.values = (sample.values.T * [0.1, 3, 2, 40] + [50, 60, 230, 1500]).T
    return sample


def peak(rng: Generator) -> Sample:
    """The label is the height of a hump in the first feature. Those in the others mean nothing."""
    sample, heights = Sample(0.3 * autoregressive(rng, 3, 90)), rng.uniform(2, 5, 3)
    for feature, height in enumerate(heights):
        sample.add_anywhere(rng, feature, height * np.hanning(15)[3:-3])
    sample.truth[1:], sample.label = False, heights[:1]
    return sample


def clipping(rng: Generator) -> Sample:
    """A microphone overloads: for a while the signal is ten times as loud, and cut off."""
    sample = Sample(0.3 * rng.normal(size=(1, 600)), rng.integers(2))
    if sample.label:
        sample.write(0, rng.integers(560), rng.normal(0, 3, rng.integers(20, 40)).clip(-2, 2))
    return sample


def demand(rng: Generator) -> Sample:
    """Skewed, positive loads of six sites. One surges."""
    sample = Sample(np.exp(0.4 * smooth(rng, 6, 72)), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, rng.integers(6), _plateau(rng, 4, 5, 10))
    return sample


def alarms(rng: Generator) -> Sample:
    """Ten flags that go up now and then. One stays up."""
    sample = Sample((rng.random((10, 60)) < 0.1).astype(float), rng.integers(2))
    if sample.label:
        sample.write(rng.integers(10), rng.integers(48), _plateau(rng, 1, 7, 12))
    return sample


def charge(rng: Generator) -> Sample:
    """Scaled to 0..1, with a daily cycle. A battery drains for a while."""
    cycle = 0.6 + 0.12 * np.sin(2 * np.pi * (np.arange(96) + rng.integers(24, size=(3, 1))) / 24)
    sample = Sample(cycle + 0.02 * autoregressive(rng, 3, 96), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, 1, _plateau(rng, -0.4, 8, 14))
    return sample


def acidosis(rng: Generator) -> Sample:
    """Blood pH, potassium and lactate, whose own units are small. The pH falls."""
    sample = Sample(autoregressive(rng, 3, 72), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, 0, _plateau(rng, -3.5, 6, 14))
    sample.values = (sample.values.T * [0.02, 0.2, 0.2] + [7.4, 4.2, 1.3]).T
    return sample


def heat(rng: Generator) -> Sample:
    """Four days of temperature and humidity in their own units. One spell is too hot."""
    cycle = np.sin(2 * np.pi * (np.arange(96) + rng.integers(24)) / 24)
    sample = Sample([[1], [-1]] * cycle + 0.2 * autoregressive(rng, 2, 96), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, 0, _plateau(rng, 2.5, 6, 12))
    sample.values = (sample.values.T * [5, 12] + [18, 60]).T
    return sample


def leap(rng: Generator) -> Sample:
    """Random walks. One climbs steeply for a while, and then falls back as fast."""
    sample = Sample(0.15 * rng.normal(size=(4, 100)).cumsum(1), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, rng.integers(4), 5 * np.bartlett(rng.integers(12, 18))[2:-2])
    return sample
