"""The pictures for loggers, read back pixel by pixel."""

from dataclasses import replace

import numpy as np
import planted
import pytest
import torch
from handmade import explanation
from training import mask_in

from captum_cgs import CGSMaskAttribution, Strip
from captum_cgs.plots import _raster
from captum_cgs.plots._page import WIDTH, Page


def explained(inputs, time_dim=-1):
    cgs = CGSMaskAttribution(lambda x, *_: x[:, 0, :2].sum(1), time_dim=time_dim, max_evals=4)
    return cgs.explain(inputs, 0)[0]


def pixels(picture):
    return np.asarray(picture.convert("RGB")).astype(int)


def warmth(picture):
    """Above zero where orange, below it where blue."""
    return pixels(picture)[..., 0] - pixels(picture)[..., 2]


def lanes(why, text="", doubts=()):
    """The series' picture, down to the end of its lanes."""
    picture = _raster.series_picture(why, list(range(len(why.feature_names))), "A heading", text, doubts)
    return picture.crop((0, 0, WIDTH, 246))


def test_strips_are_shaded_by_strength_and_side():
    why = explanation(planted.series(1)[0], [(2, 20, 30, 4.0), (0, 0, 10, 1.0)], [(1, 30, 40, -2.0)])
    colours = warmth(lanes(why))
    strong, weak, against = (
        np.argwhere(each) for each in (colours > 130, (colours > 50) & (colours < 70), colours < -50)
    )
    (strong_y, strong_x), (weak_y, weak_x), (against_y, against_x) = (
        np.median(each, 0) for each in (strong, weak, against)
    )
    assert weak_y < against_y < strong_y
    assert (strong_x - weak_x) / (against_x - weak_x) == pytest.approx(20 / 30, abs=0.02)


def test_the_text_and_doubts_come_below_and_move_no_lane():
    why = explanation(planted.series(1)[0], [(2, 20, 30, 4.0)])
    assert lanes(why).tobytes() == lanes(why, "word " * 200, ["Doubt: " + "why " * 30]).tobytes()
    sure, doubted = (_raster.series_picture(why, [0], "", "", doubts) for doubts in ([], ["Doubt: why"]))
    assert not (warmth(sure)[310:] < 0).any()
    assert (warmth(doubted)[310:] < 0).any()


def test_a_rhythm_is_drawn_beside_what_is_left_without_it():
    wave = torch.arange(40.0).sin()
    why = explanation(wave[None] + 2, [(0, 0, 40, 1.0)], baselines=wave[None] + 2)
    rhythm = replace(why, strips=(replace(why.strips[0], aspect="rhythm", period=6.3, part=wave.double().numpy()),))
    changed = (pixels(lanes(rhythm)) != pixels(lanes(why))).any(2)
    assert changed.mean(1).max() > 0.5  # a flat line
    assert changed.any(1).sum() <= 4


def test_a_slower_series_stands_at_its_own_times():
    why = explained((torch.ones(1, 1, 40), torch.ones(1, 1, 4)))
    why = replace(why, times=(np.arange(40), np.arange(4) * 10 + 4.5), against=(Strip(1, "b", 3, 4, 1, -1.0),))
    colours = warmth(lanes(replace(why, strips=(Strip(0, "a", 30, 40, 1, 1.0),))))
    assert np.array_equal((colours > 100).any(0), (colours < -100).any(0))


@pytest.mark.parametrize("steps", [2, 50_000])
def test_any_length_with_gaps_and_static_values(steps):
    x = torch.ones(1, 2, steps)
    x[0, 1, ::2] = torch.nan
    why = replace(explained((x, torch.ones(1, 1)), (-1, None)), strips=(Strip(0, "a", steps - 1, steps, 1, 1.0),))
    assert (warmth(lanes(why)) > 100).any()
    assert (warmth(_raster.mask_picture(why, ""))[:370] > 200).any()


@pytest.mark.parametrize("features", [1, 3, 31, 128])
def test_a_mask_can_be_read_back_and_names_its_rows(features):
    why = explanation(torch.ones(features, 48), [(0, 0, 1, 1.0), (features - 1, 30, 48, 2.0)], [(0, 5, 9, -1.0)])
    picture = _raster.mask_picture(why, "A heading")
    assert np.array_equal(mask_in(picture, features, 48), why.mask)
    renamed = replace(why, feature_names=("another", *why.feature_names[1:]))
    assert _raster.mask_picture(renamed, "A heading").tobytes() != picture.tobytes()


def test_a_mask_of_thousands_of_features_loses_no_strip():
    picture = _raster.mask_picture(explanation(torch.ones(5000, 4), [(4999, 0, 1, 1.0)]), "")
    assert (warmth(picture)[:-40] > 200).any()


def test_shares_darken_over_the_run_and_an_alarm_stands_out():
    pictures = (_raster.shares_picture(("a",), {0: [0, 1.0]}, [5, 10], "Check", warns) for warns in (False, True))
    quiet, loud = map(warmth, pictures)
    assert np.argwhere(quiet > 200)[:, 1].min() > WIDTH / 2
    assert quiet[360, 0] == 0 < loud[360, 0]


def test_a_text_that_is_too_long_ends_after_a_whole_sentence():
    first, second = "Running, because of a rhythm.", "Without this and three weaker reasons, it is next to nothing."
    cut, whole = Page(), Page()
    cut.paragraph(f"{first} {second}", 1)
    whole.paragraph(f"{first} …")
    assert np.array_equal(cut.finished(), whole.finished())


def test_a_bar_is_as_long_as_its_share():
    colours = warmth(_raster.overview_picture("No alarm.", False, "", [("a", 0.75), ("b", 0.25)], ""))
    assert {WIDTH / 4, WIDTH * 3 / 4} < set((colours > 0).sum(1))
