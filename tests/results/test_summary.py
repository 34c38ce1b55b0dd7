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

    everyone = summary.least_typical(None)
    assert len(everyone) == 9
    for sample, _, likeness in everyone:
        own, others = masks[sample], masks[sample % 2 :: 2].sum(0) - masks[sample]
        assert likeness == pytest.approx((own * others).sum() / np.linalg.norm(own) / np.linalg.norm(others))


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
    assert Summary([handmade.patient()] * 2, [None, 1]).classes == {"died": 1}


def test_right_and_wrong_predictions_rank_apart():
    why = handmade.patient()
    summary = Summary([why, replace(why, strips=why.strips[1:])], [1, 0])
    assert [summary.feature_ranking(correct=side)[0].name for side in (True, False)] == ["Lactate", "Age"]
    assert Summary([why], ["ward 3"]).correct is None


def test_the_odd_sample_comes_first():
    inputs = planted.series(5)
    inputs[3, 1, 12:] = 0
    summary = Summary(iter(CGSMaskAttribution(planted.model, time_dim=-1).explain(inputs)))
    assert summary.least_typical(1)[0].sample == 3
    assert "feature 1" in str(summary)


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
