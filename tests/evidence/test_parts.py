"""A series is split into parts that add up to it, and bands are named by what they hold."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from captum_cgs._evidence.what import name_of, split

rngs = st.integers(0, 2**32).map(np.random.default_rng)
STEPS = np.arange(300)


def parts_of(series, has_level=True):
    kinds, parts = split(series, np.ones(len(series), bool), has_level=has_level)
    return dict(zip(kinds, parts, strict=True))


def burst(series, start=100, stop=200):
    return series * np.isin(STEPS, range(start, stop))


@given(rngs, st.integers(6, 200), st.booleans())
def test_parts_add_up_where_the_series_is_known_and_are_zero_elsewhere(rng, steps, has_level):
    series = 3 * rng.normal() + 0.1 * rng.normal() * np.arange(steps) + rng.normal(size=steps)
    is_known = rng.permutation(steps) < rng.integers(5, steps + 1)
    kinds, parts = split(np.where(is_known, series, np.nan), is_known, has_level=has_level)
    assert len(kinds) == len(parts)
    assert has_level or "level" not in kinds
    np.testing.assert_allclose(parts.sum(0), series * is_known, atol=1e-9)
    assert not parts[:, ~is_known].any()


@given(rngs)
def test_the_level_is_the_mean_and_a_season_does_not_tilt_the_trend(rng):
    line = 5 + 0.02 * STEPS
    series = line + 2 * np.sin(2 * np.pi * (STEPS / 75 + rng.random()))
    parts = parts_of(series)
    np.testing.assert_allclose(parts["level"], series.mean())
    np.testing.assert_allclose(parts["level"] + parts["trend"], line, atol=0.1)


@pytest.mark.parametrize("start", [20, 130, 240])
def test_the_mean_and_the_slope_that_an_event_leaves_are_no_parts(start):
    assert set(parts_of(burst(3, start, start + 40))) == {"slow", "band"}


@given(rngs, st.floats(4.5, 20))
def test_a_burst_of_a_tone_is_a_rhythm_of_its_period(rng, period):
    tone = burst(np.sin(2 * np.pi * STEPS / period + rng.uniform(0, 6)))
    aspect, found = name_of(tone, 50 + tone + 0.1 * rng.normal(size=300), lists_pulses=True)
    assert (aspect, found) == ("rhythm", pytest.approx(period, rel=0.03))


@pytest.mark.parametrize(("period", "phase"), [(3, np.pi / 2), (4, 0)])
def test_a_tone_of_very_few_steps_is_a_rhythm_too(period, phase):
    tone = burst(np.sin(2 * np.pi * STEPS / period + phase))
    noise = np.random.default_rng(1).normal(0, 0.1, 300)
    assert name_of(tone, tone + noise, lists_pulses=True) == ("rhythm", pytest.approx(period, rel=0.03))


@given(rngs)
def test_a_rattle_is_noise(rng):
    rattle = burst(np.diff(rng.normal(size=301)), 30, 270)
    aspect, period = name_of(rattle, rattle + np.sin(STEPS / 30), lists_pulses=True)
    assert aspect == "noise"
    assert np.isnan(period)


def test_one_swing_is_no_rhythm():
    swing = burst(np.sin(2 * np.pi * STEPS / 50), 100, 150)
    assert name_of(swing, swing, lists_pulses=True)[0] == "values"


def test_a_rhythm_that_only_the_baseline_has_is_not_the_samples():
    usual = np.sin(2 * np.pi * STEPS / 10)
    assert name_of(-burst(usual), usual - burst(usual), lists_pulses=False)[0] == "values"


@pytest.mark.parametrize(("lists_pulses", "aspect"), [(True, "values"), (False, "rhythm")])
def test_a_train_of_pulses_is_a_rhythm_only_where_there_is_much_else_to_list(lists_pulses, aspect):
    pulses = 1.0 * (STEPS % 15 < 3)
    spectrum = np.fft.rfft(pulses)
    fundamental = np.fft.irfft(spectrum * (np.arange(len(spectrum)) == 20))
    assert name_of(fundamental, pulses, lists_pulses=lists_pulses)[0] == aspect
