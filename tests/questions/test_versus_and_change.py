"""Why this class and not that one, and why an output moved, on models whose answers can be worked out by hand."""

import json

import pandas as pd
import pytest
import torch

from captum_cgs import CGSMaskAttribution

ANIMALS = ["cat", "dog", "fish"]


def animals(x):
    """Cats and dogs share feature 0; feature 1 tells cats alone."""
    fur, whiskers = x[:, 0, 5:15].sum(1), x[:, 1, 20:24].sum(1)
    return torch.stack([fur + whiskers, fur, 0 * fur], 1)


def spans(strips):
    return [(each.feature, each.start, each.stop, round(each.contribution, 3)) for each in strips]


@pytest.fixture
def cgs():
    return CGSMaskAttribution(animals, time_dim=-1)


@pytest.mark.parametrize("model", [animals, lambda x: animals(x).softmax(1), lambda x: animals(x).log_softmax(1)])
def test_versus_leaves_out_what_two_classes_share(model):
    cgs, inputs = CGSMaskAttribution(model, time_dim=-1), torch.full((2, 2, 30), 0.5)
    dog, fish = cgs.explain(inputs, 0, versus=["dog", 2], class_names=ANIMALS)
    assert spans(dog.strips) == [(1, 20, 24, 2)]
    assert spans(fish.strips) == [(0, 5, 15, 5), (1, 20, 24, 2)]
    assert (dog.value, dog.reference, dog.question.rival) == (pytest.approx(2), pytest.approx(0, abs=1e-5), 1)
    assert dog.summary.startswith("cat (88%) rather than dog (12%), mainly because of")
    assert dog.summary.endswith("Without this, they are even.")
    assert "against dog" in str(dog)
    assert cgs.attribute(inputs, 0, versus=torch.tensor([1, 2])).equal(torch.stack([dog.mask, fish.mask]))


def test_versus_the_predicted_class_tells_why_not(cgs):
    (why,) = cgs.explain(torch.full((1, 2, 30), 0.5), 0, target=1, versus=0, class_names=ANIMALS)
    assert (spans(why.strips), spans(why.against)) == ([], [(1, 20, 24, -2)])
    assert why.summary.startswith("dog (12%) trails cat (88%).")
    assert why.describe(why.against[0]).endswith("speaks for cat.")


def test_versus_and_change_own_up_to_the_reasons_that_they_do_not_name():
    inputs, total = torch.eye(8, 20)[None], lambda x: x.sum((1, 2))
    (why,) = CGSMaskAttribution(lambda x: torch.stack([total(x), 0 * total(x)], 1), time_dim=-1).explain(
        inputs, 0, versus=1
    )
    assert "partly because of" in why.summary
    assert "Without these and 5 weaker reasons, they are even." in why.summary
    (why,) = CGSMaskAttribution(total, time_dim=-1).explain_change(0 * inputs, inputs)
    assert "Part of the cause" in why.summary
    assert why.summary.endswith("With these and 5 weaker reasons as they were: 0.")


def test_a_changed_season_is_told_by_both_sizes_and_is_no_main_cause_beside_a_large_step():
    season = torch.sin(torch.arange(96) * torch.pi / 12)[None, None]
    cgs = CGSMaskAttribution(lambda x: x[:, 0].unflatten(1, (4, 24)).mean(1))
    (why,) = cgs.explain_change(100 + 5 * season, 300 + 15 * season, feature_names=["load"], output_name="load")
    assert "The main cause: load throughout was 100, is 300. With this and 1 weaker reason" in why.summary
    assert "has a season of 24 steps, size 15, and had 5" in str(why)


def test_versus_with_an_area():
    mask = CGSMaskAttribution(animals, time_dim=-1, area=4 / 60).attribute(torch.full((1, 2, 30), 0.5), versus=1)
    assert mask[0].nonzero().tolist() == [[1, step] for step in range(20, 24)]


@pytest.mark.parametrize(
    ("versus", "message"),
    [(0, "the very class"), (3, "has 3 classes"), ("cow", "one of class_names"), ([1, 2], "each of 1"), (1.5, "index")],
)
def test_a_bad_rival_is_refused(cgs, versus, message):
    with pytest.raises(ValueError, match=f"versus is .*{message}"):
        cgs.explain(torch.ones(1, 2, 30), versus=versus, class_names=ANIMALS)


@pytest.mark.parametrize("output", ["values", "label_logits"])
def test_versus_needs_classes_that_exclude_each_other(output):
    with pytest.raises(ValueError, match=r"^versus"):
        CGSMaskAttribution(animals, time_dim=-1, output=output).attribute(torch.ones(1, 2, 30), versus=1)


def revised():
    """Feature 0 falls by 1 for 4 steps that are read, and feature 1 rises by 1 for one such step and 3 others."""
    before = torch.rand(1, 2, 30, generator=torch.Generator().manual_seed(0)) / 4
    before[0, 0, 8:12], before[0, 1, 23:27] = 1, 0
    after = before.clone()
    after[0, 0, 8:12], after[0, 1, 23:27] = 0, 1
    return before, after


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (lambda x: animals(x)[:, 0], {}),
        (animals, {"target": 0}),
        (lambda x: (animals(x)[:, 0] - 5).sigmoid(), {"class_names": ["no", "yes"]}),
    ],
)
def test_strips_go_the_way_that_the_output_moved(model, arguments):
    before, after = revised()
    cgs = CGSMaskAttribution(model, time_dim=-1)
    fall, rise = cgs.explain_change(torch.cat([before, after]), torch.cat([after, before]), **arguments)
    assert (spans(fall.strips), spans(fall.against)) == ([(0, 8, 12, -4)], [(1, 23, 24, 1)])
    assert (spans(rise.strips), spans(rise.against)) == ([(0, 8, 12, 4)], [(1, 23, 24, -1)])
    assert fall.value - fall.reference == pytest.approx(-3, abs=1e-4)
    assert fall.masked_value - fall.value == pytest.approx(4, abs=1e-4)
    assert not fall.doubts + rise.doubts
    assert "feature 0 at steps 8-11 was 1, is 0" in fall.summary
    assert json.loads(json.dumps(fall.to_dict()))["strips"][0]["what"] == "was 1, is 0"


def test_a_change_between_frames_is_matched_by_column_and_told_in_their_times():
    hours = pd.date_range("2026-03-02", periods=6, freq="h")
    before = pd.DataFrame({"load": 10.0, "heat": 20.0}, hours)
    after = before.assign(heat=[20, 20, 30, 30, 20, 20.0])
    cgs = CGSMaskAttribution(lambda x: x[:, :, 1].sum(1), max_evals=60)
    (why,) = cgs.explain_change(before[["heat", "load"]], after, output_name="demand", units={"heat": "°C"})
    assert why.summary == (
        "demand was 120, and is 140. The main cause: heat from 2026-03-02 02:00 to 03:00 was 20 °C, is 30 °C. "
        "With this as it was: 120."
    )
    assert why.rows <= 60


def test_a_change_in_a_forecast_is_told_by_its_range():
    before = torch.arange(12.0)[None, None]
    after = before.index_fill(2, torch.tensor([11]), 20)
    (why,) = CGSMaskAttribution(lambda x: x[:, 0, 8:]).explain_change(
        before, after, feature_names=["load"], output_name="load"
    )
    assert spans(why.strips) == [(0, 11, 12, 9)]
    assert why.summary.startswith("The forecast of load was 8 to 11, and is 8 to 20.")
    assert "before" in [text.get_text() for text in why.plot().axes[0].get_legend().get_texts()]


def test_equal_inputs_have_no_strips(cgs):
    inputs = torch.ones(1, 2, 30).index_fill(2, torch.tensor([0]), torch.nan)
    (why,) = cgs.explain_change(inputs, inputs.clone(), target=0)
    assert not why.strips
    assert why.summary.endswith("is 14. The inputs are the same.")


def test_inputs_of_two_shapes_are_refused(cgs):
    with pytest.raises(ValueError, match=r"before has shape \(1, 2, 29\), but after has \(1, 2, 30\)"):
        cgs.explain_change(torch.ones(1, 2, 29), torch.ones(1, 2, 30))


def test_feature_names_do_not_relabel_a_frame_with_its_own_columns():
    cgs, frame = CGSMaskAttribution(lambda x: x[:, :, 0].sum(1)), pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]})
    with pytest.raises(ValueError, match="gives the name 'b' to the frame's column 'a'"):
        cgs.explain(frame, feature_names=["b", "a"])
    assert cgs.explain(frame, feature_names=["a", "beta"])[0].feature_names == ("a", "beta")


def test_each_question_has_its_own_words_for_a_strip_and_for_the_sums(cgs):
    before = torch.ones(1, 2, 30)
    (why,) = cgs.explain(before, 0, versus="dog", class_names=ANIMALS, feature_names=["fur", "whiskers"])
    assert why.describe(why.strips[0]) == "whiskers had 1, against 0, at steps 20-23, which speaks for cat."
    assert "The log-odds of cat against dog, which these add to: 0 for the baseline, 4 here." in str(why)

    after = before.clone()
    after[0, 1, 20:24] = -2
    cats = CGSMaskAttribution(lambda x: animals(x)[:, 0], time_dim=-1)
    (why,) = cats.explain_change(before, after, feature_names=["fur", "whiskers"])
    assert why.describe(why.strips[0]) == "whiskers was 1, is -2, at steps 20-23, which moves the output by -12."
    assert "The output, which these add to, was 14 and is 2." in str(why)


def test_with_an_area_there_are_no_totals_to_tell():
    (why,) = CGSMaskAttribution(animals, time_dim=-1, area=0.1).explain(torch.ones(1, 2, 30), 0, versus=1)
    assert spans(why.strips) == [(1, 20, 24, 4)]
    assert "Totals" not in str(why)
