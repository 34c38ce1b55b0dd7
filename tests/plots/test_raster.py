"""The pictures for loggers, read back pixel by pixel."""

from dataclasses import replace

import numpy as np
import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution, Strip
from captum_cgs.plots._raster import mask_picture, series_picture, shares_picture


def explained(inputs, time_dim=-1):
    cgs = CGSMaskAttribution(lambda x, *_: x[:, 0, :2].sum(1), time_dim=time_dim, max_evals=4)
    return cgs.explain(inputs, 0)[0]


def warmth(picture):
    """Above zero where orange, below it where blue."""
    pixels = np.asarray(picture.convert("RGB")).astype(int)
    return pixels[..., 0] - pixels[..., 2]


def test_strips_are_shaded_by_strength_and_side_with_the_strongest_on_top():
    strips = Strip(2, "c", 20, 30, 1, 4.0), Strip(0, "a", 0, 10, 1, 1.0)
    why = replace(explained(planted.series(1)), strips=strips, against=(Strip(1, "b", 30, 40, 1, -2.0),))
    colours = warmth(series_picture(why, "A title"))
    strong, weak, against = (
        np.argwhere(each) for each in (colours > 130, (colours > 50) & (colours < 70), colours < -50)
    )
    (strong_y, strong_x), (weak_y, weak_x), (against_y, against_x) = (
        np.median(each, 0) for each in (strong, weak, against)
    )
    assert strong_y < against_y < weak_y
    assert [strong_x - weak_x, against_x - weak_x] == pytest.approx([220, 330], abs=8)


def test_a_slower_series_stands_at_its_own_times():
    why = explained((torch.ones(1, 1, 40), torch.ones(1, 1, 4)))
    why = replace(why, times=(np.arange(40), np.arange(4) * 10 + 4.5), against=(Strip(1, "b", 3, 4, 1, -1.0),))
    colours = warmth(series_picture(replace(why, strips=(Strip(0, "a", 30, 40, 1, 1.0),)), ""))
    assert np.array_equal((colours > 100).any(0), (colours < -100).any(0))


@pytest.mark.parametrize("steps", [2, 50_000])
def test_any_length_with_gaps_and_static_values(steps):
    x = torch.ones(1, 2, steps)
    x[0, 1, ::2] = torch.nan
    why = replace(explained((x, torch.ones(1, 1)), (-1, None)), strips=(Strip(0, "a", steps - 1, steps, 1, 1.0),))
    assert (warmth(series_picture(why, "word " * 200)) > 100).any()
    assert mask_picture(why).size == (steps, 3)


def test_shares_darken_over_the_run_and_an_alarm_stands_out():
    quiet, loud = (warmth(shares_picture([("a", [0, 1.0])], [5, 10], "Check", warns)) for warns in (False, True))
    assert np.argwhere(quiet > 200)[:, 1].min() > quiet.shape[1] / 2 - 10
    assert quiet[0, 0] == 0 < loud[0, 0]
