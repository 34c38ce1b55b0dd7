"""What an explanation holds."""

import json
import math
import pickle
from dataclasses import replace
from functools import reduce

import handmade
import numpy as np
import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution, Strip
from captum_cgs._results.recurrence import with_repeat
from captum_cgs.baselines import Background


@pytest.mark.parametrize("area", [None, 0.1])
def test_scores_are_signed_shares_shaped_like_the_inputs(area):
    inputs = planted.series().mT, torch.ones(2, 2)
    cgs = CGSMaskAttribution(
        lambda x, s: planted.model(x.mT) - 4 * s[:, 1], time_dim=(1, None), area=area, binary=False
    )
    series, static = cgs.attribute(inputs)
    assert (series.shape, static.shape, series.is_contiguous()) == ((2, 40, 3), (2, 2), True)
    torch.testing.assert_close(series[:, 10:20, 1].sum(1), planted.model(planted.series()))
    assert static[:, 1].tolist() == pytest.approx([0 if area else -4] * 2, abs=0.2)


def test_a_strip_comes_back_where_half_of_it_is_found_on_the_same_side():
    def found(strips, against=()):
        return handmade.explanation(planted.series(1)[0], strips, against)

    repeats = [found([(0, 5, 10, 1)]), found([(0, 6, 20, 1), (1, 0, 4, 1)]), found([], [(0, 0, 10, -1)])]
    why = reduce(with_repeat, repeats, found([(0, 0, 10, 2), (1, 0, 4, 1)], [(2, 0, 1, -1)]))
    assert [strip.recurrence for strip in why.strips + why.against] == [1 / 3, 1 / 3, 0]
    assert "1 of 3" in str(why)


def test_a_strip_comes_back_only_with_its_aspect_and_about_its_period():
    why = handmade.runner()
    rhythm = why.strips[0]
    found = [replace(rhythm, period=10.0), replace(rhythm, period=18.2), replace(rhythm, aspect="noise")]
    recurrences = [with_repeat(why, replace(why, strips=(strip,))).strips[0].recurrence for strip in found]
    assert recurrences == [1, 0, 0]


def test_its_dict_is_strict_json():
    why = handmade.runner(doubts=("Too erratic.",), reference=-math.inf, rows=np.int64(10))
    data = json.loads(json.dumps(why.to_dict(), allow_nan=False))
    assert data == why.to_dict()
    assert data["summary"] == why.summary
    assert (data["predicted_class"], data["prediction"], data["reference"]) == ("Running", [0, 6], None)
    assert (data["doubts"], data["totals"]["pulse"]) == (["Too erratic."], -0.3)
    assert [(strip["aspect"], strip["period"]) for strip in data["strips"][:2]] == [("rhythm", 9.1), ("level", None)]
    assert data["against"][0]["sentence"] == why.describe(why.against[0])


def test_repeats_keep_the_first_answer_and_draw_other_backgrounds():
    model, x, data = planted.Recorder(), planted.series(1) + 2, planted.series(40, seed=1)
    cgs = CGSMaskAttribution(model, time_dim=-1)
    (once,) = cgs.explain(x, Background(data, draws=2))
    first_rows, first_values = len(model.rows), set(model.rows[:, 1, 15].tolist())
    (why,) = cgs.explain(x, Background(data, draws=2), repeats=2)
    assert why.strips == tuple(replace(strip, recurrence=1.0) for strip in once.strips)
    assert why.rows == len(model.rows) - first_rows
    assert set(model.rows[:, 1, 15].tolist()) > first_values


def test_equal_strips_are_equal_though_nothing_was_measured():
    one, other = (Strip(0, "pulse", 2, 5, float("nan"), float("nan")) for _ in range(2))
    assert len({one, other}) == 1
    assert one != Strip(0, "pulse", 2, 5, 1.0)


def test_it_pickles():
    why = handmade.patient()
    assert str(pickle.loads(pickle.dumps(why))) == str(why)


def test_effects_are_the_score_lost_without_each_strip():
    model, x = planted.network(), planted.series(1) - 1.5
    (why,) = CGSMaskAttribution(model, time_dim=-1, area=0.1).explain(x)
    for strip in why.strips:
        restored = why.masked_inputs.clone()
        restored[strip.feature, strip.start : strip.stop] = x[0, strip.feature, strip.start : strip.stop]
        rest = (model(restored[None]) - model(x)).square().sum().item()
        assert 0 < strip.effect == pytest.approx(why.score - rest, rel=1e-3)


def test_long_runs_are_cut_to_strip_length():
    (why,) = CGSMaskAttribution(planted.model, time_dim=-1, strip_length=(2, 4)).explain(planted.series(1))
    assert torch.equal(why.mask, planted.truth(1)[0])
    assert all(2 <= strip.length <= 4 for strip in why.strips)


def test_without_takes_only_strips_of_its_own_sample():
    why = handmade.patient()
    with pytest.raises(TypeError, match="a list of strips"):
        why.without(why.strips[0])
    with pytest.raises(ValueError, match="outside this sample"):
        why.without([replace(why.strips[0], stop=25)])
