"""What a person reads."""

import math
from dataclasses import replace

import handmade
import numpy as np
import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution, Output, Strip
from captum_cgs._results.formatting import number, stamps
from captum_cgs._results.table import strip_rows
from captum_cgs.baselines import Background


def column(why, name):
    header, *rows = strip_rows(why)
    return [row[header.index(name)] for row in rows]


def test_it_prints_in_the_readers_terms():
    assert str(handmade.patient()).splitlines() == [
        "died (73%), mainly because of high Lactate from 2025-03-01 14:00 to 22:00 and high Age. "
        "Without these two: 10%.",
        "  #  speaks   feature  when                       what                             adds",
        "  1  for      Lactate  2025-03-01 14:00 to 22:00  9.2 mmol/L, against a usual 2.1  +2.5",
        "  2  for      Age      throughout                 84 years, against a usual 60     +0.75",
        "  3  against  Pulse    2025-03-01 03:00 to 04:00  61 bpm, against a usual 80       -0.5",
        "The log-odds of died, which these add to: -2 (12%) for the baseline, 1 (73%) here.",
        "All that is in no strip adds +0.25.",
        "The baseline is 3 background samples.",
    ]


def test_each_aspect_has_its_own_words_and_figures():
    why = handmade.runner()
    assert why.summary == (
        "Running (99.8%), mainly because of a rhythm of 1.1 Hz in gyroscope z and a low level of accelerometer y. "
        "Without these and 2 weaker reasons: 31%."
    )
    assert column(why, "what") == [
        "a rhythm of 9.1 steps (1.1 Hz), size 1.9",
        "a level of -0.9, against 0",
        "a rise of 2",
        "noise of size 0.5",
        "a break, up to 1 below its usual cycle of 20 steps (0.5 Hz)",
    ]
    assert why.describe(why.strips[1]) == (
        "accelerometer y had a level of -0.9, against 0, throughout, which adds 3.1 to the log-odds of Running."
    )
    assert "Totals, in strips or not: gyroscope z +5, accelerometer y +3.8, pulse -0.3." in str(why)


@pytest.mark.parametrize(
    ("times", "period", "text"),
    [
        (None, 9.1, "9.1 steps"),
        (np.arange(100) / 10, 9.1, "9.1 steps"),
        (np.arange(100) * np.timedelta64(62_500, "ns"), 8.0, "2 kHz"),
        (np.datetime64("2025-01-01T00:00") + np.arange(100), 15.0, "15 minutes"),
        (np.datetime64("2025-01-01T00:00") + 30 * np.arange(100), 48.2, "24 hours"),
        (np.datetime64("2025-01-01") + np.arange(100), 7.0, "7 days"),
        (np.datetime64("2025-01") + np.arange(100), 12.0, "365 days"),
    ],
)
def test_a_period_is_told_in_the_unit_of_the_times(times, period, text):
    why = handmade.runner(times=(times,))
    assert f"a rhythm of {text} in" in replace(why, strips=(replace(why.strips[0], period=period),)).summary


def test_like_strips_that_repeat_are_one_row():
    why = handmade.explanation(1 + torch.randn(1, 8760), [(0, step, step + 1, 1.0) for step in range(5, 8760, 24)])
    assert column(why, "when") == ["365 times, every 24 steps, steps 5-8741"]
    assert column(why, "adds") == ["+365"]
    assert "feature 0 every 24 steps. Without this: 0." in why.summary


def test_an_event_is_not_lost_among_its_faint_likes():
    strips = [(0, 50, 60, 9.0), *((0, step, step + 2, 0.5) for step in (3, 8, 30, 80))]
    assert column(handmade.explanation(torch.ones(1, 90), strips), "when") == ["steps 50-59", "4 times, steps 3-81"]


def test_reasons_that_would_read_alike_are_told_apart_by_their_times():
    why = handmade.explanation(torch.eye(1, 20).roll(3) + torch.eye(1, 20), [(0, 0, 1, 2.0), (0, 3, 4, 1.0)])
    assert "high feature 0 at step 0 and high feature 0 at step 3." in why.summary


def test_a_level_is_high_or_low_only_against_a_baseline_amid_the_data():
    why = handmade.runner(baselines=torch.full((3, 100), 50.0))
    assert "and the level of accelerometer y." in why.summary


def test_one_rhythm_in_two_features_is_said_once():
    why = handmade.runner()
    rhythm, level = why.strips[:2]
    again = replace(rhythm, feature=2, name="pulse", period=9.3, contribution=4.0)
    assert (
        "a rhythm of 1.1 Hz in gyroscope z and pulse, and a low level of"
        in replace(why, strips=(rhythm, again, level)).summary
    )
    assert "and a rhythm of 0.5 Hz in pulse." in replace(why, strips=(rhythm, replace(again, period=20.0))).summary


def test_rhythms_of_other_periods_are_other_rows():
    why = handmade.runner(against=())
    bursts = [
        Strip(0, "gyroscope z", start, start + 20, 1.0, 1.0, aspect="rhythm", period=period)
        for period in (4.0, 16.0)
        for start in range(0, 100, 25)
    ]
    assert column(replace(why, strips=tuple(bursts)), "adds") == ["+4", "+4"]


@pytest.mark.parametrize(
    ("interplay", "sentence"),
    [("both needed", "Both are needed."), ("either enough", "Either is enough."), ("added", "They add up.")],
)
def test_the_sentence_says_how_the_reasons_act_together(interplay, sentence):
    assert f"high Age. {sentence} Without" in handmade.patient(interplay=interplay).summary


def test_doubts_follow_the_answer():
    why = handmade.patient(doubts=("Too erratic. Raise max_evals.",))
    assert why.summary.endswith("10%. Doubt: Too erratic. Raise max_evals.")
    assert str(why).splitlines()[1] == "Doubt: Too erratic. Raise max_evals."


def test_reasons_that_carry_little_are_not_called_the_main_ones():
    assert "partly because of high Lactate" in handmade.patient(rest=9.0, reference=-10.75).summary


def test_a_sample_like_the_baseline_is_not_given_reasons():
    why, alike = handmade.patient(reference=0.7), "sets this sample apart: died (73%), and the baseline gets 67%."
    assert replace(why, strips=why.strips[1:]).summary == f"Nothing {alike}"
    assert why.summary.startswith(f"On balance nothing {alike} Pushing for it: high Lactate")  # strong strips cancel
    assert handmade.patient(reference=-0.1, value=0.2).summary.startswith("died")


def test_a_logit_of_the_baselines_class_is_told_likewise():
    why = handmade.runner(quantity="output", reference_prediction=torch.tensor([-3.0, 2.5]))
    assert "nothing sets this sample apart: Running (99.8%), and the baseline gets 99.6%." in why.summary


def test_a_sample_that_is_less_sure_than_the_baseline_is_told_by_what_speaks_against():
    why = handmade.patient(reference=3.0)
    why = replace(why, against=(replace(why.against[0], contribution=-5.5),))
    assert why.summary.startswith("died (73%), but less surely than the baseline (95%), mainly because of low Pulse")


def test_strips_that_only_add_to_the_baselines_class_are_not_called_its_cause():
    why = handmade.patient(value=8.5, reference=5.5, masked_value=5.3, prediction=torch.tensor([8.5]))
    assert why.summary == (
        "died (over 99.9%), which the baseline gets too (99.6%). It is surer here, mainly because of high Lactate from "
        "2025-03-01 14:00 to 22:00 and high Age. Without these two: 99.5%."
    )
    assert replace(why, masked_value=-1.0).summary.startswith("died (over 99.9%), mainly because of")


def test_a_target_below_the_baseline_is_told_by_what_lowers_it():
    why = handmade.explanation(torch.eye(2, 9), [(0, 0, 1, 8.0)], [(1, 1, 2, -28.0)])
    assert why.summary == (
        "The output is -20, below the baseline's 0, mainly because of high feature 1 at step 1. "
        "Pushing it up: high feature 0 at step 0."
    )


def test_one_finding_on_both_sides_is_told_apart_by_its_times():
    inputs = torch.ones(2, 48).index_fill(1, torch.arange(4), -9)
    why = handmade.explanation(inputs, [(0, 10, 20, 3.0), (1, 4, 40, 2.0)], [(1, 44, 48, -2.0)])
    assert "and high feature 1 at steps 4-39." in why.summary
    assert why.summary.endswith("Pushing the other way: high feature 1 at steps 44-47.")


def test_an_article_before_the_outputs_name_starts_a_sentence_in_capitals():
    why = handmade.explanation(torch.eye(2, 9), [(0, 0, 1, 8.0)], output_name="the score")
    assert why.summary.startswith("The score is 8")
    assert why.describe(why.strips[0]).endswith("adds 8 to the score.")


STEPS = np.arange(96.0)
SEASON, SLOPE = np.sin(2 * np.pi * STEPS / 24), STEPS / 95 - 0.5


@pytest.mark.parametrize(
    ("aspect", "own", "usual", "gist", "what"),
    [
        ("rhythm", 15 * SEASON, 12 * SEASON, "a rhythm of", "a rhythm of 24 steps, size 15, against a usual 12"),
        ("rhythm", 2 * SEASON, 12 * SEASON, "a weak rhythm of", "a rhythm of 24 steps, size 2, against a usual 12"),
        ("rhythm", -12 * SEASON, 12 * SEASON, "a shifted rhythm", "size 12, against a usual 12 with other timing"),
        ("rhythm", 15 * SEASON + 90 * SLOPE, 90 * SLOPE, "a rhythm of", "a rhythm of 24 steps, size 15"),
        ("trend", 2 * SLOPE, 30 * SLOPE, "the trend of", "a rise of 2, against a usual rise of 30"),
        ("trend", -20 * SLOPE, 10 * SLOPE, "a falling trend", "a fall of 20, against a usual rise of 10"),
    ],
)
def test_a_rhythm_or_trend_that_the_baseline_has_too_is_told_by_both_sizes(aspect, own, usual, gist, what):
    strip = Strip(0, "load", 0, 96, 1.0, 5.0, aspect=aspect, period=24 if aspect == "rhythm" else math.nan)
    why = handmade.explanation(torch.tensor(100 + own[None]), [], baseline="background")
    why = replace(why, strips=(replace(strip, part=own - usual),), baselines=torch.tensor(100 + usual[None]))
    assert f"because of {gist}" in why.summary
    assert column(why, "what")[0].endswith(what)


def test_a_static_value_has_no_level_and_no_median():
    why = handmade.explanation(torch.tensor([[85.0]]), [], names=["age"], baseline="median")
    why = replace(why, strips=(Strip(0, "age", 0, 1, 1.0, 8.5, aspect="level"),))
    assert why.describe(why.strips[0]) == "age was 85, against 0, which adds 8.5 to the output."
    assert str(why).endswith("The baseline is zero.")


def test_one_masking_has_one_figure():
    """The mean of the draws' probabilities is 15%, and their mean log-odds stand for 2.8%."""
    outputs = {"prediction": torch.tensor([0.731]), "masked_prediction": torch.tensor([0.15])}
    why = handmade.patient(output=Output("probabilities"), masked_value=-3.55, reference=-3.55, **outputs)
    assert str(why).count("2.8%") == 2
    assert "15%" not in str(why)


def test_a_class_that_was_not_predicted_is_not_told_as_the_prediction():
    why = handmade.explanation(torch.eye(2, 9), [(0, 0, 1, 1.0)], [(1, 1, 2, -4.0)])
    outputs = {"prediction": torch.tensor([-3.0]), "masked_prediction": torch.tensor([-4.0])}
    why = replace(why, output=Output("logits"), quantity="log_odds", target=1, **outputs)
    assert why.summary == (
        "The model predicts class 0 (95%), not class 1 (4.7%). For class 1: high feature 0 at step 0. "
        "Without this, class 1 gets 1.8%. Pushing the other way: high feature 1 at step 1."
    )


@pytest.mark.parametrize(
    ("output", "given", "masked", "names", "target", "start", "end"),
    [
        (Output("probabilities", -1), [0.1, 0.1, 0.8], [0.7, 0.2, 0.1], "a b c", 2, "c (80%)", "10%"),
        (Output("logits", -1), [0, 30], [0, -30], "1 2", 1, "Class 2 (over 99.9%)", "under 0.1%"),
        (Output("label_probabilities", -1), [0.9, 0.98], [0.9, 0.2], "a b", 3, "Label b (98%),", "20%"),
        (Output("label_probabilities", -1), [0.9, 0.98], [0.9, 0.2], "a b", None, "Label b (98%) among", "20%"),
        (Output("label_logits", -1), [-2, 0, 0], [0, 0, 0], "a b c", 0, "The absence of label a (88%)", "50%"),
        (Output("logits", 1), [[0, 0, 0], [0, 0, 2]], [[0] * 3] * 2, "a b", 5, "Class b at output step 2 (88%)", "50%"),
    ],
)
def test_the_sentence_names_the_class_that_the_strips_speak_for(output, given, masked, names, target, start, end):
    outputs = {"prediction": torch.tensor(given).float(), "masked_prediction": torch.tensor(masked).float()}
    why = handmade.patient(output=output, class_names=tuple(names.split()), target=target, **outputs)
    assert why.summary.startswith(start)
    assert why.summary.endswith(f": {end}.")


def test_a_target_among_logits_is_told_as_its_class():
    why = handmade.runner(quantity="output")
    assert why.summary.startswith("Running (99.8%), mainly")
    assert "The logit of Running, which these add to: -2.5 for the baseline, 6 here" in str(why)


def test_the_sentence_names_the_forecast():
    assert handmade.forecast().summary == (
        "The forecast of load for 2025-03-02 05:00 is 810 MW, mainly because of high temperature from "
        "2025-03-01 18:00 to 23:00. Without this: 650 MW."
    )
    assert handmade.forecast(times=()).summary.startswith("The forecast of load for 6 steps ahead is 810 MW")
    months = (np.datetime64("2023-01") + np.arange(24)).astype("M8[ns]")
    assert handmade.forecast(times=(months,)).summary.startswith("The forecast of load for 2025-06 is")


def test_a_whole_forecast_is_told_by_its_own_numbers_and_seasons():
    season = Strip(0, "load", 0, 24, 1.0, 80.0, aspect="rhythm", period=12.0)
    why = replace(handmade.forecast(target=None, quantity="weighted_mean", objective="squared_error"), strips=(season,))
    assert why.summary == (
        "The forecast of load runs from 710 to 810 MW, mainly because of a season of 12 hours in load. "
        "Without this: 650 MW in place of 810 for 2025-03-02 05:00, where it moves most."
    )


def test_several_targets_are_not_told_by_another_output():
    why = handmade.forecast(target=None, quantity="weighted_mean", value=715.0, masked_value=695.0)
    assert why.summary.startswith("The mean of the target outputs is 715 MW")
    assert why.summary.endswith("Without this: 695 MW.")


@pytest.mark.parametrize(
    ("values", "gist", "what"),
    [
        ([0, 3, -3, 3, -3, 0], "a swing in", "-3 to 3, against 0"),
        ([80, 50, 50, 50, 50, 80], "the values of", "50, against 0"),
        ([0, -2, -2, -2, -2, 0], "low", "-2, against 0"),
        ([0, *[math.nan] * 4, 0], "gaps in", "missing, against 0"),
    ],
)
def test_plain_values_are_called_what_they_are(values, gist, what):
    why = handmade.explanation(torch.tensor([values]).float(), [(0, 1, 5, -2.0)])
    assert f"because of {gist} feature 0." in why.summary
    assert why.describe(why.strips[0]) == f"feature 0 was {what}, at steps 1-4, which takes 2 off the output."


def test_rounding_errors_are_not_printed():
    why = handmade.runner(reference=-1.55e-15, rest=1.55e-15, feature_totals=(5.0, 1.0, 2e-16))
    assert "e-1" not in str(why)
    tiny = handmade.explanation(torch.full((1, 4), 2e-9), [(0, 1, 3, 3e-7)])
    assert (column(tiny, "what"), column(tiny, "adds")) == (["2e-09, against 0"], ["+3e-07"])


@pytest.mark.parametrize(
    ("edits", "note"),
    [
        (("median",) * 3, "the median of each feature"),
        (("other features",) * 3, "a fit to the other features"),
        (("zero", "zero", "usual cycle"), "zero for gyroscope z and accelerometer y; the usual cycle for pulse"),
    ],
)
def test_it_names_its_baseline(edits, note):
    assert str(handmade.runner(baseline="chosen", feature_baselines=edits)).endswith(f"The baseline is {note}.")


def test_an_empty_mask_says_why():
    (why,) = CGSMaskAttribution(lambda x: torch.full((len(x),), 3.0), time_dim=-1).explain(planted.series(1))
    assert why.summary.startswith("The output is 3. The inputs hardly move it. The baseline gets 3.")


def test_a_search_that_ran_out_of_rows_does_not_blame_the_inputs():
    why = handmade.explanation(torch.rand(1, 5), [], value=10.0, rest=10.0, rows=5, reference_prediction=None)
    assert why.summary.endswith("No strip stood out in 5 model rows.")


def test_one_logit_speaks_for_the_class_that_is_named():
    cgs = CGSMaskAttribution(lambda x: 5 - planted.model(x) / 2, time_dim=-1)
    predicted, other = (cgs.explain(planted.series(1), 0, t, class_names=["lives", "dies"])[0] for t in (None, 1))
    assert predicted.summary.startswith("lives (9")
    assert other.summary.startswith("The model predicts lives (9")
    assert "Nothing speaks for dies." in other.summary


def test_an_explanation_of_the_first_format_keeps_its_sentence_and_shows_effects():
    old = {"quantity": None, "output": None, "rest": math.nan, "against": (), "stored_summary": "As it was."}
    why = replace(handmade.patient(), strips=(Strip(2, "Lactate", 14, 23, 4.5),), times=(), **old)
    assert why.summary == "As it was."
    assert str(why).splitlines()[1:] == [
        "  #  feature  when         what                             effect",
        "  1  Lactate  steps 14-22  9.2 mmol/L, against a usual 2.1  4.5",
    ]


@pytest.mark.parametrize(
    ("value", "beside", "text"),
    [
        (427_000.4, 0, "427,000"),
        (1013.24, 1013.9, "1,013.2"),
        (0.01234, 0, "0.0123"),
        (math.nan, 1, "missing"),
        (-1.55e-15, 3, "0"),
    ],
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
        (np.array([800, 900, 1000], "m8[ms]"), ["0.8 s", "0.9 s"]),
        (np.array([2_000_000_000, 2_000_062_500], "m8[ns]"), ["2 s", "2.00006 s"]),
        (np.array([0.1, 0.3], np.float32), ["0.1", "0.3"]),
    ],
)
def test_times(times, texts):
    assert stamps(times, [0, 1]) == texts


@pytest.mark.parametrize(
    ("dtype", "unit", "gist", "what"),
    [
        (torch.int64, "", "the values of word", "codes 77, 5 and 1234567, in place of code 17"),
        (torch.float32, "code", "the values of word", "codes 77, 5 and 1234567, in place of code 17"),
        (torch.int64, "letters", "high word", "308,682 letters, against a usual 17"),
    ],
)
def test_codes_are_named_and_have_no_size(dtype, unit, gist, what):
    usual = torch.full((1, 12), 17, dtype=dtype)
    tokens = usual.clone()
    tokens[0, 3:7] = torch.tensor([77, 5, 77, 1234567])
    why = handmade.explanation(
        tokens, [(0, 3, 7, 2.0)], names=["word"], baselines=usual, baseline="median", units=(unit,)
    )
    assert f"because of {gist} at steps 3-6" in why.summary
    assert column(why, "what") == [what]


def test_the_draws_of_a_background_have_no_usual_code():
    tokens = torch.randint(3, 50, (9, 30), generator=torch.Generator().manual_seed(0))
    tokens[0, 10:12] = 77
    (why,) = CGSMaskAttribution(lambda x: (x == 77).sum(1).float()).explain(tokens[:1], Background(tokens[1:]))
    assert why.describe(why.strips[0]) == "feature 0 had code 77, at steps 10-11, which adds 2 to the output."
