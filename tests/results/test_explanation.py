"""What a person reads."""

import math
import pickle
from dataclasses import replace
from functools import reduce

import handmade
import numpy as np
import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution, Output, Strip
from captum_cgs._results.formatting import number, stamps
from captum_cgs._results.recurrence import with_repeat
from captum_cgs._results.wording import points
from captum_cgs.baselines import Background


def test_it_prints_in_the_readers_terms():
    assert str(handmade.patient()).splitlines() == [
        "The probability of class died is 73% as given, and 10% with the strips masked.",
        "Lactate was 9.2 mmol/L against a usual 2.1 from 2025-03-01 14:00 to 22:00, which adds 48 points of "
        "probability.",
        "  #  speaks   feature  when                       as given    baseline  log-odds  points",
        "  1  for      Lactate  2025-03-01 14:00 to 22:00  9.2 mmol/L  2.1       +2.5      +48.3",
        "  2  for      Age                                 84 years    60        +0.75     +14.5",
        "  3  against  Pulse    2025-03-01 03:00 to 04:00  61 bpm      80        -0.5      -6.5",
        "Log-odds of class died: -2 (12%) with everything masked, +3.25 from the strips, -0.5 from those "
        "against, +0.25 from the other cells: 1 (73%) as given.",
        "Masked cells take their values from 3 background samples, so what is usual among those cannot show.",
    ]


def test_a_value_that_never_changes_has_no_time():
    why = handmade.patient()
    assert why.describe(why.strips[1]) == "Age was 84 years against a usual 60, which adds 15 points of probability."


def test_no_strip_adds_more_than_a_hundred_points():
    why = handmade.patient()
    strip = replace(why.strips[0], contribution=20.0)
    assert 99 < points(replace(why, strips=(strip,), against=(), reference=-6.0, rest=-5.0, value=9.0), strip) <= 100


def test_points_add_up_to_the_change_in_probability():
    why = handmade.patient()
    everything = [*why.strips, *why.against, replace(why.strips[0], contribution=why.rest)]
    change = torch.tensor([1.0, -2.0]).sigmoid() @ torch.tensor([100.0, -100.0])
    assert sum(points(why, strip) for strip in everything) == pytest.approx(float(change))


@pytest.mark.parametrize(
    ("output", "given", "masked", "names", "target", "expected"),
    [
        (Output("logits", -1), [1], [3], "no yes", 0, "class no is 27% as given, and 4.7% with"),
        (Output("probabilities", -1), [0.1, 0.1, 0.8], [0.7, 0.2, 0.1], "a b c", 2, "Class a then leads, at 70%."),
        (Output("logits", -1), [0, 30], [0, -30], "a b", 1, "class b is over 99.9% as given, and under 0.1%"),
        (Output("label_probabilities", -1), [0.9, 0.98], [0.9, 0.2], "a b", 3, "label b is 98% as given, and 20%"),
        (Output("label_logits", -1), [-2, 0, 0], [0, 0, 0], "a b c", 0, "the absence of label a is 88%"),
        (Output("logits", 1), [[0, 0, 0], [0, 0, 2]], [[0] * 3] * 2, "a b", 5, "class b at output step 2 is 88%"),
    ],
)
def test_the_sentence_names_the_class_that_the_strips_speak_for(output, given, masked, names, target, expected):
    outputs = {"prediction": torch.tensor(given).float(), "masked_prediction": torch.tensor(masked).float()}
    why = handmade.patient(output=output, class_names=tuple(names.split()), target=target, **outputs)
    assert expected in why.summary


def test_the_sentence_names_the_forecast():
    expected = "The forecast of load for 2025-03-02 05:00 is 810 MW as given, and 650 MW with the strips masked."
    assert handmade.forecast().summary.startswith(expected)
    assert handmade.forecast(times=()).summary.startswith("The forecast of load for 6 steps ahead is 810 MW")
    months = (np.datetime64("2023-01") + np.arange(24)).astype("M8[ns]")
    assert handmade.forecast(times=(months,)).summary.startswith("The forecast of load for 2025-06 is")


def test_a_swing_to_both_sides_is_not_called_by_its_mean():
    why = handmade.explanation(torch.tensor([[0.0, 3, -3, 3, -3, 0]]), [(0, 1, 5, -2.0)])
    assert why.describe(why.strips[0]) == (
        "feature 0 was -3 to 3 against a baseline of 0 at steps 1-4, which takes off 2."
    )


def test_an_empty_mask_says_why():
    (why,) = CGSMaskAttribution(lambda x: torch.full((len(x),), 3.0), time_dim=-1).explain(planted.series(1))
    assert str(why).startswith("There are no strips: the inputs hardly move the prediction.\nThe output is 3 as given")


def test_a_search_that_ran_out_of_rows_does_not_blame_the_inputs():
    why = handmade.explanation(torch.rand(1, 5), [], value=10.0, rest=10.0, rows=5)
    assert why.summary.startswith("There are no strips: nothing stood out in 5 model rows.")


def test_no_masked_output_is_told_that_was_not_measured():
    (why,) = CGSMaskAttribution(planted.model, time_dim=-1, max_evals=1).explain(planted.series(1))
    assert why.summary.startswith("There are no strips: nothing stood out in 1 model row. Masked cells")


def test_one_logit_speaks_for_the_class_that_is_named():
    cgs = CGSMaskAttribution(lambda x: 5 - planted.model(x) / 2, time_dim=-1)
    (predicted,), (other,) = (
        cgs.explain(planted.series(1), target=t, class_names=["lives", "dies"]) for t in (None, 1)
    )
    assert predicted.summary.startswith("The probability of class lives is 9")
    assert other.summary.startswith(
        "There are no strips: the inputs only push the other way. The probability of class dies"
    )


def test_a_target_among_logits_is_given_as_a_probability_too():
    (why,) = CGSMaskAttribution(planted.classifier, time_dim=-1).explain(
        planted.series(1), 0, 0, class_names=list("abc")
    )
    assert why.summary.startswith("The output for a is 7.")
    assert "The probability of class a is over 99.9% as given, and 42% with the strips masked." in why.summary


def test_unlabelled_logits_are_told_by_the_one_that_rises():
    (why,) = CGSMaskAttribution(lambda x: planted.model(x)[:, None] * torch.tensor([-1.2, 1]), time_dim=-1).explain(
        planted.series(1)
    )
    assert why.summary.startswith("Output [1], which the strips raise most, is 1")
    assert ", which adds 1" in why.summary


def test_several_targets_are_not_told_by_another_output():
    def model(x):
        return planted.model(x)[:, None, None] * torch.tensor([[1.0, 3.0], [100.0, 100.0]])

    (why,) = CGSMaskAttribution(model, time_dim=-1).explain(x := planted.series(1), target=0)
    assert why.summary.startswith(f"The mean of the target outputs is {2 * planted.model(x).item():.3g} as given")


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


def test_it_names_its_baseline_and_what_that_hides():
    (why,) = CGSMaskAttribution(planted.model, time_dim=-1).explain(80 + planted.series(1))
    assert "median in this sample, so a level that lasts throughout cannot show" in why.summary


def test_an_explanation_of_the_first_format_keeps_its_sentence_and_shows_effects():
    old = {"quantity": None, "output": None, "rest": math.nan, "against": (), "stored_summary": "As it was."}
    why = replace(handmade.patient(), strips=(Strip(2, "Lactate", 14, 23, 4.5),), times=(), **old)
    assert why.summary == "As it was."
    assert str(why).splitlines()[1:] == [
        "  #  speaks  feature  when         as given    baseline  effect",
        "  1  for     Lactate  steps 14-22  9.2 mmol/L  2.1       4.5",
    ]


@pytest.mark.parametrize(
    ("value", "beside", "text"),
    [(427_000.4, 0, "427,000"), (1013.24, 1013.9, "1,013.2"), (0.01234, 0, "0.0123"), (math.nan, 1, "missing")],
)
def test_numbers(value, beside, text):
    assert number(value, beside=beside) == text


@pytest.mark.parametrize(
    ("times", "texts"),
    [
        (np.array(["2025-01-01", "2025-01-02"], "M8[ns]"), ["2025-01-01", "2025-01-02"]),
        (np.array(["2025-01-01T23:00", "2025-01-02T01:00"], "M8[s]"), ["2025-01-01 23:00", "2025-01-02 01:00"]),
        (np.array(["2025-01-01T23:00:00", "2025-01-01T23:00:05"], "M8[us]"), ["2025-01-01 23:00:00", "23:00:05"]),
        (np.array(["2025-01-02", "NaT"], "M8[ns]"), ["2025-01-02", "unknown"]),
        (np.array([3600, 7200], "m8[s]"), ["1 h", "2 h"]),
        (np.array([0.1, 0.3], np.float32), ["0.1", "0.3"]),
    ],
)
def test_times(times, texts):
    assert stamps(times, [0, 1]) == texts


def test_a_strip_comes_back_where_half_of_it_is_found_on_the_same_side():
    def found(strips, against=()):
        return handmade.explanation(planted.series(1)[0], strips, against)

    repeats = [found([(0, 5, 10, 1)]), found([(0, 6, 20, 1), (1, 0, 4, 1)]), found([], [(0, 0, 10, -1)])]
    why = reduce(with_repeat, repeats, found([(0, 0, 10, 2), (1, 0, 4, 1)], [(2, 0, 1, -1)]))
    assert [strip.recurrence for strip in why.strips + why.against] == [1 / 3, 1 / 3, 0]
    assert "1 of 3" in str(why)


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
