"""A poor answer says that it is poor, and a sound one does not."""

import re
import warnings

import pytest
import torch
from scenarios.common import cells, explain, noise, places, wave

from captum_cgs import CGSMaskAttribution


def classes(log_odds):
    return torch.stack([torch.zeros_like(log_odds), log_odds], 1).log_softmax(1)


def thinly_spread(event, spread, samples=1):
    """A classifier with `event` log-odds in one bump, and `spread` more in equal parts over 200 other features."""
    x = noise(201, 20)
    x[0] = 3 * cells(x, (0, 5, 12))[0]
    weights = spread * x / x[1:].square().sum()
    weights[0] = event * x[0] / x[0].square().sum()
    return lambda x: classes(x.flatten(1) @ weights.flatten()), x.expand(samples, -1, -1)


def probability(model, sample):
    return float(model(sample[None])[0, 1].exp())


def test_a_sound_answer_has_no_doubts_and_no_warning():
    x = 0.3 * noise(2, 3, 60)
    x[:, 1, 20:30] += 3
    cgs = CGSMaskAttribution(lambda x: classes((x[:, 1] - 1).relu().sum(1) / 2 - 4), time_dim=-1)
    assert [(places(why.strips), why.doubts) for why in cgs.explain(x)] == [([(1, 20, 30)], ())] * 2
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cgs.attribute(x)


@pytest.mark.parametrize("cycles", [0, 1], ids=["no cycle to copy", "a cycle"])
def test_evidence_whose_masking_raises_an_anomaly_score_is_bettered_or_doubted(cycles):
    usual = 9 * wave(240, 24) if cycles else 6 * noise(240, seed=1)
    x = (usual + 0.5 * noise(240))[None]
    x[0, 100:115] += 8

    def score(x):
        return (x[:, 0] - usual).square().mean(1)

    why = explain(score, x)
    assert why.doubts or score(why.masked_inputs[None]) < 0.5 * score(x[None])


def test_strips_that_leave_the_prediction_standing_are_doubted_and_claim_no_points():
    model, (x,) = thinly_spread(event=8, spread=6.5)
    why = explain(model, x, 0.0)
    left = probability(model, why.masked_inputs)
    assert why.doubts or left < 0.75
    lost = 100 * (probability(model, x) - left)
    assert all(float(points) <= lost + 1 for points in re.findall(r"([\d.]+) points", str(why)))


def test_a_class_that_the_baseline_gets_too_is_doubted_before_any_feature_is_named():
    x = noise(6, 100)
    weights = 0.3 * x / x.square().sum()
    names = [f"axis{number}" for number in range(6)]
    why = explain(lambda x: classes(5 + (x * weights).sum((1, 2))), x, feature_names=names)
    assert why.doubts
    assert "axis" not in re.split(r"\.\s", why.summary)[0]
    assert len(why.strips + why.against) <= 8


def test_strips_that_carry_little_of_the_way_are_doubted_however_often_they_recur():
    model, (x,) = thinly_spread(event=0.6, spread=9.4)
    why = explain(model, x, 0.0, repeats=2)
    assert why.doubts or sum(strip.contribution for strip in why.strips) > 0.5 * (why.value - why.reference)
    assert all(doubt in " ".join(str(why).split()) for doubt in why.doubts)


def test_attribute_warns_once_in_each_call_whose_masks_fail_their_check():
    model, x = thinly_spread(event=0.6, spread=9.4, samples=3)
    cgs = CGSMaskAttribution(model, time_dim=-1)
    assert all(why.doubts for why in cgs.explain(x, 0.0))
    for _ in range(2):
        with pytest.warns(UserWarning, match=".") as caught:
            cgs.attribute(x, 0.0)
        assert len(caught) == 1


INTERPLAYS = {"both needed": torch.minimum, "either enough": torch.maximum, "added": lambda a, b: (a + b) / 2}


@pytest.fixture(scope="module")
def two_events():
    x = 0.2 * noise(3, 60)
    x[0, 10:18] += 3
    x[2, 35:43] += 3

    def answer(combine):
        return explain(lambda x: 10 * combine(*(x[:, ::2] - 1).relu().mean(2).T), x)

    return {name: answer(combine) for name, combine in INTERPLAYS.items()}


@pytest.mark.parametrize("interplay", INTERPLAYS)
def test_two_events_are_told_apart_by_how_they_act_together(two_events, interplay):
    why = two_events[interplay]
    assert sorted(places(why.strips)) == [(0, 10, 18), (2, 35, 43)]
    assert why.interplay == interplay


def test_the_sentence_differs_with_how_two_events_act_together(two_events):
    assert len({frozenset(re.findall("[a-z]+", why.summary)) for why in two_events.values()}) == 3
