"""Evidence that does not stand out: a rhythm, level, trend, noise or break, beside larger things that mean nothing.

Each function draws one sample.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.signal.windows import tukey

from benchmarks.harness.series import Sample, smooth


def _wave(rng: Generator, steps: int, period: float) -> NDArray:
    """Of any phase, and within 2% of the period."""
    return np.sin(2 * np.pi * (np.arange(steps) / (period * rng.uniform(0.98, 1.02)) + rng.random()))


def _waves(rng: Generator, features: int, steps: int, shortest: float, longest: float) -> NDArray:
    return np.stack([_wave(rng, steps, period) for period in rng.uniform(shortest, longest, features)])


def _burst(rng: Generator, period: float, shortest: int, longest: int) -> NDArray:
    steps = rng.integers(shortest, longest + 1)
    return tukey(steps, 0.1) * _wave(rng, steps, period)


def _distract(rng: Generator, series: NDArray, shape: NDArray) -> None:
    """Add something that is no evidence."""
    start = rng.integers(len(series) - len(shape) + 1)
    series[start : start + len(shape)] += shape


def _swells(rng: Generator, values: NDArray, height: float, steps: int) -> NDArray:
    """`values` with a smooth rise or dip in each feature."""
    for series in values:
        _distract(rng, series, height * rng.uniform(-1, 1) * np.hanning(steps))
    return values


def _in_units(sample: Sample, spreads: ArrayLike, levels: ArrayLike) -> Sample:
    sample.values = (sample.values.T * spreads + levels).T
    return sample


def _size(rng: Generator) -> float:
    """Of an effect that a network must measure: absent, or from a half to one."""
    return rng.uniform(0.5, 1) * (rng.random() < 0.7)


def _heartbeat(rng: Generator, steps: int, period: float) -> tuple[NDArray, NDArray]:
    """The R and T waves of an ECG at 100 Hz, in mV, and the step of each R."""
    peaks = np.arange(-rng.uniform(0, period), steps + period, period * rng.uniform(0.98, 1.02))
    since = np.arange(steps)[:, None] - peaks
    return (np.exp(-((since / 2.5) ** 2)) + 0.5 * np.exp(-(((since - 11) / 5) ** 2))).sum(1), peaks.round().astype(int)


def _eeg(rng: Generator, channels: int, steps: int) -> NDArray:
    """At 128 Hz: slow activity, a blink, and bursts of alpha at 10 Hz."""
    values = _swells(rng, smooth(rng, channels, steps), 5, 40)
    for series in values:
        _distract(rng, series, rng.uniform(0, 2) * _burst(rng, 12.8, 60, 120))
    return values


def worn_pump(rng: Generator) -> Sample:
    """A pump is worn if its casing hums and its pressure is high as well. Both swing with the strokes."""
    sample = Sample(2 * _waves(rng, 3, 160, 25, 40) + 0.15 * rng.normal(size=(3, 160)))
    hums, is_high = rng.random(2) < 0.7
    if hums:
        sample.add_anywhere(rng, 0, 0.7 * _burst(rng, 5, 50, 90))
    if is_high:
        sample.add(2, 0, np.full(160, 0.9))
    sample.values[1] += rng.normal()
    sample.label = int(hums and is_high)
    sample.truth &= bool(sample.label)
    return sample


def whistle(rng: Generator) -> Sample:
    """Half a second at 8 kHz. A faint whistle of 1.3 kHz, under a voice and a louder beep of 2.4 kHz or more."""
    pitch = rng.uniform(45, 70)
    voice = sum(_wave(rng, 4000, pitch / harmonic) / harmonic for harmonic in (1, 2, 3))
    sample = Sample(voice * (1 + 0.6 * _waves(rng, 1, 4000, 900, 2000)) + 0.05 * rng.normal(size=4000), rng.integers(2))
    _distract(rng, sample.values[0], 0.6 * _burst(rng, rng.uniform(2.5, 3.3), 600, 1500))
    if sample.label:
        sample.add_anywhere(rng, 0, 0.25 * _burst(rng, 8000 / 1300, 900, 1800))
    return _in_units(sample, 0.2, 0)


def heart_block(rng: Generator) -> Sample:
    """Six seconds of an ECG at 100 beats a minute. One beat does not come."""
    beats, peaks = _heartbeat(rng, 600, 60)
    wander = 0.05 * _waves(rng, 1, 600, 250, 400)
    sample = Sample(beats + wander + 0.02 * rng.normal(size=600), rng.integers(2))
    if sample.label:
        start = peaks[rng.integers(3, 8)] - 4
        sample.add(0, start, -beats[start : start + 23])
    return sample


def beta_burst(rng: Generator) -> Sample:
    """Two seconds of an EEG, in µV. One channel has a burst of 24 Hz."""
    sample = Sample(_eeg(rng, 3, 256), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, rng.integers(3), 0.9 * _burst(rng, 128 / 24, 60, 110))
    return _in_units(sample, 20, 0)


def working_week(rng: Generator) -> Sample:
    """Six weeks of load and temperature, every three hours. The label is the size of the load's weekly season."""
    days = rng.uniform(1.5, 3, (2, 1)) * _waves(rng, 2, 336, 8, 8)
    sample = Sample(days + 0.2 * rng.normal(size=(2, 336)) + rng.normal(0, 0.5, (2, 1)), [size := _size(rng)])
    sample.values[1] += 2 * smooth(rng, 336)
    if size:
        sample.add(0, 0, size * _wave(rng, 336, 56))
    return _in_units(sample, [1500, 2], [30_000, 12])


def list_to_port(rng: Generator) -> Sample:
    """A ship pitches, rolls and yaws. The label is the list that it rolls around; the others have any offset."""
    sample = Sample(2.5 * _waves(rng, 3, 96, 9, 16) + 0.8 * rng.normal(size=(3, 96)), [size := _size(rng)])
    sample.values[::2] += rng.normal(0, 1.5, (2, 1))
    if size:
        sample.add(1, 0, np.full(96, 1.3 * size))
    return sample


def rising_water(rng: Generator) -> Sample:
    """Six days of three tide gauges, in cm. The water at the first rises under its tide; the others may do anything."""
    sample = Sample(2.5 * _waves(rng, 3, 144, 12.4, 12.4) + 0.3 * rng.normal(size=(3, 144)), rng.integers(2))
    sample.values += rng.normal(size=(3, 1))
    sample.values[1:] += rng.normal(size=(2, 1)) * np.linspace(-1, 1, 144)
    if sample.label:
        sample.add(0, 0, rng.uniform(0.9, 1.4) * np.linspace(-1, 1, 144))
    return _in_units(sample, 30, [310, 280, 405])


def loose_contact(rng: Generator) -> Sample:
    """Three slow signals with swells. The second is jittery for a while."""
    values = _swells(rng, _waves(rng, 3, 120, 40, 80), 3, 30) + 0.03 * rng.normal(size=(3, 120))
    sample = Sample(values, rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, 1, 0.4 * rng.normal(size=rng.integers(25, 50)))
    return sample


def shifts(rng: Generator) -> Sample:
    """Three meters that follow eight shifts of 12 hours, in kW. An autoencoder learns these."""
    angle = 2 * np.pi * (np.arange(96) / 12 + rng.random()) + np.arange(3)[:, None]
    sample = Sample(rng.uniform(0.8, 1.2) * np.sin(angle) + 0.08 * rng.normal(size=(3, 96)))
    return _in_units(sample, [12, 5, 30], [80, 20, 300])


def idle_shifts(rng: Generator) -> Sample:
    """In half of the samples, one meter stays at its mean for a shift or two."""
    sample, feature = shifts(rng), rng.integers(3)
    sample.label = rng.integers(2)
    if sample.label:
        series = sample.values[feature]
        sample.write(feature, rng.integers(72), rng.normal(series.mean(), 0.1 * series.std(), rng.integers(12, 25)))
    return sample


def tuning_fork(rng: Generator) -> Sample:
    """0.75 s at 8 kHz. A soft 440 Hz sounds for a while, between a loud bass and loud high notes."""
    sample = Sample(_waves(rng, 1, 6000, 70, 130) + 0.05 * rng.normal(size=6000), rng.integers(2))
    for _ in range(3):
        _distract(rng, sample.values[0], rng.uniform(0.4, 1) * _burst(rng, rng.uniform(4, 8), 600, 1500))
    if sample.label:
        sample.add_anywhere(rng, 0, 0.35 * _burst(rng, 8000 / 440, 1500, 3000))
    return _in_units(sample, 0.2, 0)


def flutter(rng: Generator) -> Sample:
    """Two leads of an ECG. For some seconds, the second has small waves of 6 Hz between its tall beats."""
    beats = np.outer([1, 0.8], _heartbeat(rng, 500, rng.uniform(70, 100))[0])
    sample = Sample(beats + 0.2 * _waves(rng, 2, 500, 250, 400) + 0.02 * rng.normal(size=(2, 500)), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, 1, 0.15 * _burst(rng, 100 / 6, 150, 280))
    return sample


def clenched_jaw(rng: Generator) -> Sample:
    """Four seconds of an EEG, in µV. Muscle adds broad noise to one channel for a while."""
    sample = Sample(_eeg(rng, 2, 512), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, rng.integers(2), 0.55 * np.diff(rng.normal(size=rng.integers(100, 200))))
    return _in_units(sample, 20, 0)


def sea_breeze(rng: Generator) -> Sample:
    """Three weeks of hourly wind and pressure. The wind may have a daily season, beside a larger one of five days."""
    fronts = rng.uniform(1.5, 3, (2, 1)) * _waves(rng, 2, 504, 110, 130)
    sample = Sample(fronts + 0.3 * rng.normal(size=(2, 504)), rng.integers(2))
    sample.values[1] += rng.uniform(0, 1.5) * _wave(rng, 504, 24)
    if sample.label:
        sample.add(0, 0, rng.uniform(0.5, 0.9) * _wave(rng, 504, 24))
    return _in_units(sample, [1.5, 4], [8, 1013])


def ageing_bearing(rng: Generator) -> Sample:
    """The label is wear: how fast the temperature climbs, plus whether the shaft is rough for a while."""
    sample = Sample(2 * _waves(rng, 3, 150, 20, 30) + 0.05 * rng.normal(size=(3, 150)))
    climb, is_rough = _size(rng), rng.random() < 0.7
    sample.values[2] += rng.normal() * np.linspace(-1, 1, 150)
    sample.add(0, 0, 1.5 * climb * np.linspace(-1, 1, 150))
    if is_rough:
        sample.add_anywhere(rng, 1, 0.6 * rng.normal(size=rng.integers(50, 80)))
    sample.label = [climb + 0.75 * is_rough]
    sample.truth &= bool(climb and is_rough)
    return sample


def back_pressure(rng: Generator) -> Sample:
    """Pressure and flow of a ventilator. For a while, the pressure swings as before around a higher level."""
    sample = Sample(2.5 * _waves(rng, 2, 240, 8, 12) + 0.2 * rng.normal(size=(2, 240)), rng.integers(2))
    _swells(rng, sample.values[1:], 5, 50)
    if sample.label:
        sample.add_anywhere(rng, 0, np.full(rng.integers(60, 100), 1.0))
    return _in_units(sample, [2, 8], [14, 0])


def fading_sales(rng: Generator) -> Sample:
    """Twelve weeks of daily visits and sales. The label is how fast the sales fall under their weekly season."""
    sample = Sample(2 * _waves(rng, 2, 84, 7, 7) + 0.2 * rng.normal(size=(2, 84)), [size := _size(rng)])
    sample.values += rng.normal(0, 0.5, (2, 1))
    _swells(rng, sample.values[:1], 5, 20)
    if size:
        sample.add(1, 0, size * np.linspace(1.5, -1.5, 84))
    return _in_units(sample, [90, 15], [900, 120])


def apnoea(rng: Generator) -> Sample:
    """Airflow, and a movement that means nothing. The flow stops for about two breaths."""
    breaths = rng.uniform(0.8, 1.2) * _wave(rng, 200, 16)
    sample = Sample(np.stack([breaths, smooth(rng, 200)]) + 0.06 * rng.normal(size=(2, 200)), rng.integers(2))
    if sample.label:
        start = rng.integers(10, 150)
        sample.add(0, start, -breaths[start : start + rng.integers(24, 40)])
    return sample


def turbine(rng: Generator) -> Sample:
    """Four sensors with slow swings and gusts. A network learns to predict each next step."""
    return Sample(_swells(rng, _waves(rng, 4, 200, 30, 60), 3, 50) + 0.03 * rng.normal(size=(4, 200)))


def resonant_turbine(rng: Generator) -> Sample:
    """In half of the samples, one sensor has a small, fast resonance for a while."""
    sample = turbine(rng)
    sample.label = rng.integers(2)
    if sample.label:
        sample.add_anywhere(rng, rng.integers(4), 0.25 * _burst(rng, 4.4, 40, 80))
    return sample


def bird_call(rng: Generator) -> Sample:
    """0.6 s at 8 kHz. A faint call of 1.8 kHz, under wind and a louder horn of 300 to 500 Hz."""
    sample = Sample(smooth(rng, 1, 4800) + 0.05 * rng.normal(size=4800), rng.integers(2))
    _distract(rng, sample.values[0], 1.5 * _burst(rng, rng.uniform(16, 27), 1000, 2000))
    if sample.label:
        sample.add_anywhere(rng, 0, 0.6 * _burst(rng, 8000 / 1800, 800, 1600))
    return _in_units(sample, 0.1, 0)


def sinus_arrest(rng: Generator) -> Sample:
    """Eight seconds of an ECG whose beats come a little unevenly. One of them does not come."""
    peaks = np.cumsum(rng.uniform(66, 74, 13)) - rng.uniform(0, 70)
    since = np.arange(800)[:, None] - peaks
    beats = np.exp(-((since / 2.5) ** 2)) + 0.5 * np.exp(-(((since - 11) / 5) ** 2))
    sample = Sample(beats.sum(1) + 0.05 * _waves(rng, 1, 800, 250, 400) + 0.02 * rng.normal(size=800), rng.integers(2))
    if sample.label:
        start = round(peaks[missing := rng.integers(3, 9)]) - 4
        sample.add(0, start, -beats[start : start + 23, missing])
    return sample


def sleep_spindle(rng: Generator) -> Sample:
    """Three seconds of an EEG, in µV. The last channel has a spindle of 15 Hz, beside alpha in all."""
    sample = Sample(_eeg(rng, 3, 384), rng.integers(2))
    if sample.label:
        sample.add_anywhere(rng, 2, 1.1 * _burst(rng, 128 / 15, 80, 150))
    return _in_units(sample, 20, 0)


def pay_day(rng: Generator) -> Sample:
    """A year of daily spending. The label is the size of its monthly season, beside a larger weekly one."""
    weeks = rng.uniform(1.5, 3) * _waves(rng, 1, 364, 7, 7)
    sample = Sample(weeks + 0.3 * rng.normal(size=364) + rng.normal(0, 0.5), [size := _size(rng)])
    if size:
        sample.add(0, 0, size * _wave(rng, 364, 30.4))
    return _in_units(sample, 40, 500)


def failing_fan(rng: Generator) -> Sample:
    """A fan fails if it buzzes for a while and its current climbs as well."""
    sample = Sample(1.5 * _waves(rng, 3, 200, 28, 45) + 0.15 * rng.normal(size=(3, 200)))
    buzzes, climbs = rng.random(2) < 0.7
    if buzzes:
        sample.add_anywhere(rng, 1, 0.6 * _burst(rng, 7, 60, 100))
    if climbs:
        sample.add(2, 0, 1.5 * np.linspace(-1, 1, 200))
    sample.label = int(buzzes and climbs)
    sample.truth &= bool(sample.label)
    return sample


def rough_road(rng: Generator) -> Sample:
    """A car sways on three axes. The label is how rough a stretch of road is, which shakes the last."""
    values = _swells(rng, 2 * _waves(rng, 3, 250, 40, 90), 3, 40) + 0.05 * rng.normal(size=(3, 250))
    sample = Sample(values, [size := _size(rng)])
    if size:
        sample.add_anywhere(rng, 2, 0.6 * size * rng.normal(size=80))
    return sample


def offset_scale(rng: Generator) -> Sample:
    """Four load cells under a swinging load, in kg. The second reads too low throughout."""
    sample = Sample(2 * _waves(rng, 4, 120, 10, 22) + 0.4 * rng.normal(size=(4, 120)), rng.integers(2))
    sample.values[2:] += rng.normal(0, 1.2, (2, 1))
    if sample.label:
        sample.add(1, 0, np.full(120, -1.0))
    return _in_units(sample, 5, 0)


def misfire(rng: Generator) -> Sample:
    """The pressure in a cylinder, and a temperature that means nothing. One stroke does not fire."""
    strokes = 3 * _wave(rng, 300, 25).clip(0) ** 2
    sample = Sample(np.stack([strokes, smooth(rng, 300)]) + 0.08 * rng.normal(size=(2, 300)), rng.integers(2))
    if sample.label:
        start = (first := rng.integers(40, 230)) + strokes[first : first + 25].argmax() - 5
        sample.add(0, start, -strokes[start : start + 11])
    return sample


def chattering_shifts(rng: Generator) -> Sample:
    """In half of the samples, one meter chatters for two or three shifts."""
    sample, feature = shifts(rng), rng.integers(3)
    sample.label = rng.integers(2)
    if sample.label:
        sample.add_anywhere(rng, feature, 0.8 * sample.values[feature].std() * rng.normal(size=rng.integers(24, 37)))
    return sample
