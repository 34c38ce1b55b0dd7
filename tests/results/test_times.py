"""Zones, periods and calendars, against pandas' own ranges."""

import datetime

import handmade
import numpy as np
import pandas as pd
import planted
import pytest
from matplotlib import dates

from captum_cgs import CGSMaskAttribution
from captum_cgs._results.formatting import stamps

# The clocks go back from 03:00 to 02:00 between steps 14 and 15.
AUTUMN = pd.date_range("2025-10-26 01:45", periods=40, freq="5min", tz="Europe/Berlin")


def explain(times):
    return CGSMaskAttribution(planted.model, time_dim=-1).explain(planted.series(1), 0, times=times)[0]


@pytest.mark.parametrize("form", [lambda times: times, pd.Series, list, lambda times: [times]])
def test_a_strip_across_a_clock_change(form):
    why = explain(form(AUTUMN))
    assert why.times[0].equals(AUTUMN)
    assert "2025-10-26 02:35 CEST to 02:20 CET" in str(why)


def test_stamps_with_offsets_of_their_own_stay_the_same_moments():
    why = explain([datetime.datetime.fromisoformat(time.isoformat()) for time in AUTUMN])
    assert list(why.times[0]) == list(AUTUMN)
    assert "02:35 to 03:20 UTC+02:00" in str(why)


def test_the_picture_runs_on_through_it_and_shows_the_local_clock():
    figure = explain(AUTUMN).plot()
    figure.draw_without_rendering()
    ax = figure.axes[0]
    assert np.diff(ax.get_xlim()) == pytest.approx(40 * 5 / 60 / 24)
    for tick, label in zip(ax.get_xticks(), ax.get_xticklabels(), strict=True):
        assert label.get_text() == dates.num2date(tick, AUTUMN.tz).strftime("%H:%M")


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2025-10-25", periods=30, freq="h", tz="Europe/Berlin"),  # the change is in the forecast
        pd.date_range("2025-03-29 12:00", periods=30, freq="h", tz="Europe/Berlin"),  # and in the history
        pd.date_range("2025-10-01", periods=30, freq="D", tz="Europe/Berlin"),
        pd.date_range("2025-10-10", periods=30, freq="D", tz="Europe/Berlin"),
        pd.date_range("2025-10-10", periods=30, freq="D", tz="UTC").tz_convert("Europe/Berlin"),
        pd.date_range("2025-01-01", periods=30, freq="MS", tz="America/New_York"),
        pd.date_range("2025-01-31", periods=30, freq="ME"),
        pd.bdate_range("2025-01-01", periods=30),
        pd.period_range("2025Q1", periods=30, freq="Q"),
        pd.period_range("2025-01-01", periods=30, freq="2D"),
    ],
)
def test_a_forecast_goes_on_as_the_range_does(times):
    history = times[:24].to_numpy() if times.dtype.kind == "M" and times.tz is None else times[:24]
    assert list(handmade.forecast(times=(history,)).forecast_times) == list(times[24:])


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pd.period_range("2025Q1", periods=3, freq="Q"), ["2025Q1", "2025Q3"]),
        (pd.date_range("2025-03-29", periods=3, tz="Europe/Berlin"), ["2025-03-29", "2025-03-31"]),
        (np.arange(3).astype("m8[M]"), ["0 months", "2 months"]),
        (np.array([np.nan, 1, 2]), ["unknown", "2"]),
    ],
)
def test_how_stamps_are_written(times, expected):
    assert stamps(times, [0, 2]) == expected
