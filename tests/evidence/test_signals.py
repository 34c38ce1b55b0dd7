"""Signal processing, against SciPy, pandas and exact answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, signal

from captum_cgs._evidence import signals

rngs = st.integers(0, 2**32).map(np.random.default_rng)


def wave(steps, period, phase=0.0):
    return np.sin(2 * np.pi * np.arange(steps) / period + phase)


@given(rngs, st.integers(1, 30), st.floats(0, 0.9))
def test_quantiles_are_values_of_the_series_and_skip_gaps(rng, steps, missing):
    grid = np.where(rng.random((4, steps)) < missing, np.nan, rng.normal(size=(4, steps)))
    for series, found in zip(grid, signals.quantiles(grid, [0.1, 0.5, 0.9]), strict=True):
        known = series[~np.isnan(series)]
        assert list(found) == (list(np.quantile(known, [0.1, 0.5, 0.9], method="nearest")) if len(known) else [0] * 3)


@given(rngs, st.integers(16, 250))
def test_the_running_median_is_that_of_pandas_and_holds_near_the_ends(rng, steps):
    grid = rng.normal(size=(2, steps))
    expected = pd.DataFrame(grid.T).rolling(2 * (steps // 8) + 1, center=True).median().bfill().ffill()
    np.testing.assert_array_equal(signals.running_median(grid, 0.25), expected.T)


def test_the_running_median_of_a_long_series_drops_an_event_and_keeps_a_step_in_its_place():
    level = np.repeat([0.0, 1.0], 10_000)
    series = level + 5 * (np.abs(np.arange(20_000) - 3000) < 500)
    assert np.count_nonzero(signals.running_median(series[None], 0.25)[0] != level) < 100


def test_the_running_median_of_a_short_series_is_its_median():
    assert signals.running_median(np.array([[5.0, 1, 9, 2, 3]]), 0.25).tolist() == [[3] * 5]


@given(rngs, st.integers(2, 60))
def test_autocorrelation_is_the_mean_product_at_each_lag(rng, steps):
    series = 7 + rng.normal(size=steps)
    centred = series - series.mean()
    expected = [np.mean(centred[lag:] * centred[: steps - lag]) / series.var() for lag in range(steps)]
    np.testing.assert_allclose(signals.autocorrelation(series[None])[0], expected, atol=1e-9)


@given(rngs, st.floats(6, 60))
def test_a_period_is_found_to_a_fraction_of_a_step_beside_a_large_event(rng, period):
    grid = 0.1 * rng.normal(size=(2, 600))
    grid[1] += 100 + wave(600, period, rng.uniform(0, 6))
    grid[1, 200:205] += 15
    found = signals.likely_periods(grid, 0.3, 2.5)
    assert list(found) == [1]
    assert found[1][-1] == pytest.approx(period, rel=0.01)


def test_a_week_comes_before_its_day():
    hours = np.arange(24 * 7 * 6)
    demand = wave(len(hours), 24) - 1.5 * (hours // 24 % 7 >= 5)
    periods = signals.likely_periods(demand[None], 0.3, 2.5)[0]
    assert (periods[0], periods[-1]) == pytest.approx((168, 24), rel=0.03)


@given(rngs, st.integers(3, 20), st.integers(4, 12))
def test_the_usual_cycle_mends_one_spoilt_cycle_anywhere(rng, period, cycles):
    usual = np.tile(rng.normal(size=period), cycles)
    series, start = usual.copy(), rng.integers(len(usual) - period + 1)
    series[start : start + period] = 9
    np.testing.assert_array_equal(signals.usual_cycle(series, period), usual)


def test_the_usual_cycle_follows_the_nearest_cycles_and_a_period_between_steps():
    series = wave(2000, 20.4) * np.repeat([1, 3], 1000)
    errors = np.abs(signals.usual_cycle(series, 20.4) - series)
    assert errors[:900].max() < 0.1
    assert errors[1100:].max() < 0.3


@given(rngs, st.booleans())
def test_a_series_that_strays_is_set_to_what_the_others_predict(rng, has_a_constant):
    units, levels = 10 ** rng.uniform(-2, 2, (6, 1)), rng.uniform(-50, 50, (6, 1))
    healthy = wave(200, 37) + 0.02 * rng.normal(size=(6, 200))
    healthy[5] *= not has_a_constant
    broken = healthy.copy()
    broken[2, 80:110] += 2
    fitted = signals.fitted_to_others(levels + units * broken, 0.1)
    np.testing.assert_allclose((fitted - levels) / units, healthy, atol=0.15)


def test_unrelated_series_are_not_fitted_to_each_other():
    grid = np.random.default_rng(0).normal(size=(5, 200))
    assert signals.fitted_to_others(grid, 0.1) is grid


@given(rngs, st.integers(5, 300))
def test_bands_add_up_and_each_weighs_the_cosine_transform_by_a_triangle(rng, steps):
    series = rng.normal(size=steps)
    bands = signals.bands(series, 0.75, 2.5)
    np.testing.assert_allclose(bands.sum(0), series, atol=1e-9)
    cycles, centres = np.arange(steps).clip(1e-3) / 2, 0.75 * (np.arange(len(bands)) - 0.5)
    for band, corners in zip(bands, np.eye(len(bands)), strict=True):
        weights = np.interp(np.log2(cycles / 2.5), centres, corners)
        np.testing.assert_allclose(band, fft.idct(fft.dct(series) * weights), atol=1e-9)


@given(rngs, st.floats(2.5, 40))
def test_a_tone_is_a_narrow_peak_at_its_period_and_noise_a_wide_one(rng, period):
    found, narrowness, height = signals.peak(wave(400, period, rng.uniform(0, 6)))
    assert found == pytest.approx(period, rel=0.01)
    assert narrowness > 0.95
    assert height > 10 * signals.peak(rng.normal(size=400))[2]
    assert signals.peak(rng.normal(size=400))[1] < 0.35


@given(rngs, st.floats(4, 12))
def test_the_envelope_is_that_of_scipy(rng, period):
    size = signal.windows.gaussian(301, 40)
    series = size * wave(301, period, rng.uniform(0, 6))
    np.testing.assert_allclose(signals.envelope(series), np.abs(signal.hilbert(series)), atol=2e-3)
    np.testing.assert_allclose(signals.envelope(series), size, atol=2e-3)


@given(rngs, st.integers(1, 40), st.integers(0, 50))
def test_the_moving_mean_is_that_of_pandas(rng, steps, reach):
    series = rng.normal(size=steps)
    expected = pd.Series(series).rolling(2 * reach + 1, 1, center=True).mean()
    np.testing.assert_allclose(signals.moving_mean(series, reach), expected, atol=1e-9)
