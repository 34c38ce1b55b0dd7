import math
from dataclasses import replace

import handmade
import numpy as np
import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution, Summary

LABELS = torch.arange(9) % 2


@pytest.fixture(scope="module")
def found():
    cgs = CGSMaskAttribution(planted.network(), time_dim=-1, area=0.1, max_evals=80)
    return cgs.explain(planted.series(9) - 1.5, class_names=list("dcba"))


def test_each_part_matches_plain_numpy(found):
    summary, masks = Summary(found, LABELS), np.stack([why.mask for why in found]).astype(float)
    assert summary.classes == {"d": 5, "c": 4}
    np.testing.assert_allclose(summary.frequency(), masks.mean(0))
    np.testing.assert_allclose(summary.frequency("c"), masks[1::2].mean(0))
    np.testing.assert_allclose(summary.frequency(0), masks[::2].mean(0))
    assert summary.strip_lengths().sum() == masks.sum()

    ranking = summary.feature_ranking()
    for rank in ranking:
        assert rank.share == masks[:, rank.feature].any(1).mean()
        effects = [strip.effect for why in found for strip in why.strips if strip.name == rank.name]
        assert rank.effect == pytest.approx(np.nansum(effects) / 9)


def test_features_rank_by_contribution_or_without_any_by_effect():
    why = handmade.explanation(torch.rand(2, 9), [(1, 0, 2, -6.0), (0, 0, 2, -1.0), (0, 4, 6, -1.0)])
    assert [(rank.feature, rank.contribution, rank.weight) for rank in Summary([why]).feature_ranking()] == [
        (1, 6, 0.75),
        (0, 2, 0.25),
    ]
    old = replace(why, strips=tuple(replace(strip, contribution=math.nan) for strip in why.strips))
    assert [(rank.feature, rank.effect) for rank in Summary([old]).feature_ranking()] == [(0, 2), (1, 1)]


@pytest.mark.parametrize(
    "labels",
    [
        torch.tensor([1.0, 0.0, 1.0]),
        np.array([[1.0], [0.0], [1.0]]),
        torch.eye(2)[[1, 0, 1]],
        [True, False, True],
        np.array(["died", "survived", "died"]),
    ],
)
def test_labels_in_any_form(labels):
    summary = Summary([handmade.patient()] * 3, labels)
    assert summary.classes == {"survived": 1, "died": 2}
    assert summary.correct.tolist() == [True, False, True]


def test_a_missing_label_is_no_class():
    assert (
        Summary([handmade.patient()] * 2, [None, 1]).classes
        == Summary([handmade.patient()] * 2, [math.nan, 1.0]).classes
        == {"died": 1}
    )


def test_right_and_wrong_predictions_rank_apart():
    why = handmade.patient()
    summary = Summary([why, replace(why, strips=why.strips[1:])], [1, 0])
    assert [summary.feature_ranking(correct=side)[0].name for side in (True, False)] == ["Lactate", "Age"]
    assert Summary([why], ["ward 3"]).correct is None


def event(feature, start):
    return handmade.explanation(torch.ones(3, 40), [(feature, start, start + 4, 2.0)])


def test_a_sample_is_odd_in_what_it_rests_on_and_not_in_its_timing():
    summary = Summary(iter([event(1, 3), event(1, 3), event(1, 30), event(2, 3), event(1, 3)]))
    assert summary.least_typical(1) == [(3, None, 0)]
    np.testing.assert_allclose(summary.likeness()[[0, 1, 2, 4]], 3 / math.sqrt(3**2 + 1))


def with_rhythm(period, size=4.0):
    why = handmade.runner(against=())
    return replace(why, strips=(replace(why.strips[0], period=period, contribution=size),))


def test_another_period_is_half_as_odd_as_another_feature():
    likeness = Summary([with_rhythm(period) for period in (9.0, 9.5, 10.0, 30.0)]).likeness()
    assert likeness[3] == pytest.approx(0.5)
    assert likeness[:3].min() > 0.9


def test_it_says_which_aspects_and_periods_the_model_relies_on():
    summary = Summary([with_rhythm(9.0), with_rhythm(10.0), with_rhythm(11.0), with_rhythm(40.0, 8.0)])
    assert [(each.text, each.aspect, each.period, each.share, each.weight) for each in summary.reliances()] == [
        ("a rhythm of 1 Hz in gyroscope z", "rhythm", 10, 0.75, 0.6),
        ("a rhythm of 0.25 Hz in gyroscope z", "rhythm", 40, 0.25, 0.4),
    ]
    assert "gyroscope z      55%    100%        a rhythm of 1 Hz in gyroscope z, a rhythm of 0.25 Hz" in str(summary)


def test_low_values_and_a_low_level_are_one_finding():
    why = handmade.runner(against=())
    level = why.strips[1]
    found = [replace(why, strips=(strip,)) for strip in (level, replace(level, aspect="values"), level)]
    assert [(each.text, each.share) for each in Summary(found).reliances()] == [("a low level of accelerometer y", 1)]


def test_a_sample_with_two_like_reasons_counts_once():
    why = handmade.runner(against=())
    halves = replace(why.strips[0], start=0, stop=20, part=None), replace(why.strips[0], start=60, stop=99, part=None)
    twice = replace(why, strips=tuple(replace(half, aspect="values", period=float("nan")) for half in halves))
    twice = replace(twice, inputs=why.baselines + torch.ones_like(why.inputs))
    assert [each.share for each in Summary([twice]).reliances()] == [1]


def test_totals_rank_a_feature_that_has_no_strip():
    first = Summary([handmade.patient(feature_totals=(-6.0, 1.0, 3.0))]).feature_ranking()[0]
    assert (first.name, first.contribution, first.weight, first.share) == ("Pulse", 6, 0.6, 0)


def test_a_prediction_rests_on_what_speaks_against_another_class():
    why = handmade.patient(prediction=torch.tensor([-1.0]))  # death is explained, and survival predicted
    assert [each.text for each in Summary([why]).reliances()] == ["low Pulse"]


def predicting(classes, names):
    logits = torch.eye(len(names))
    return [handmade.runner(class_names=names, prediction=logits[each], target=each) for each in classes]


@pytest.mark.parametrize(
    ("names", "predicted", "labels"),
    [
        (("1", "2"), [0, 1, 1], [1, 2, 2]),
        (("1", "2"), [0, 1, 1], [0, 1, 1]),
        (("1.0", "2.0"), [0, 1, 1], torch.tensor([1.0, 2.0, 2.0])),
        (("1", "2", "3"), [0, 1, 1], [1, 2, 2]),
        (("1", "2", "3"), [1, 2, 2], [1, 2, 2]),
        (("Walking", "Running"), [0, 1, 1], ["walking", "RUNNING", "running "]),
    ],
)
def test_a_perfect_model_is_right_however_its_labels_are_written(names, predicted, labels):
    summary = Summary(predicting(predicted, names), labels)
    assert summary.correct.all()
    assert list(summary.classes.values()) == [1, 2]
    assert summary.strip_lengths(labels[0]).tolist() == [91, 100, 100, 20]


@pytest.mark.parametrize("targets", [[1.5, 2.0, 0.25], torch.tensor([31.0, 12.0, 7.0]), np.full((3, 2), 0.5)])
def test_the_targets_of_a_regression_are_no_classes(targets):
    assert Summary([handmade.forecast()] * 3, targets).classes == {}


def test_labels_that_match_no_class_are_named():
    summary = Summary(predicting([0, 1], ("Walking", "Running")), ["walk", "Running"])
    assert summary.correct is None
    assert "the labels hold 'walk', and the classes are 'Walking' and 'Running'" in str(summary)
    with pytest.raises(ValueError, match="the labels hold 'walk'"):
        summary.feature_ranking(correct=True)


def test_a_cell_in_overlapping_strips_counts_once():
    strips = [(0, 2, 9, 1.0), (0, 0, 5, 1.0), (0, 3, 4, 1.0), (1, 1, 2, 1.0)]
    found = [handmade.explanation(torch.ones(2, 10), some) for some in (strips, strips[2:])]
    np.testing.assert_array_equal(Summary(found).frequency(), (found[0].mask + found[1].mask) / 2)


def test_a_short_sample_counts_only_for_its_steps():
    cgs = CGSMaskAttribution(lambda x: x[:, -1], area=0.5)
    summary = Summary([*cgs.explain(1 + torch.rand(1, 2)), *cgs.explain(1 + torch.rand(1, 4))])
    assert summary.frequency().tolist() == [[0, 0.5, 0, 1]]


def test_bad_arguments(found):
    with pytest.raises(ValueError, match="labels has 2 entries for 9"):
        Summary(found, [0, 1])
    with pytest.raises(ValueError, match="give Summary labels"):
        Summary(found).frequency("a")
    with pytest.raises(TypeError, match="load_explanations"):
        Summary("out/shards")
    with pytest.raises(ValueError, match="empty"):
        Summary([])
