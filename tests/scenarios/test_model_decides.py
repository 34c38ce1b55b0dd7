"""Situations in which the look of the data suggests one answer, and the model another."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from scenarios.common import cells, explain, f1, noise, overlap, places, power, trained, wave
from torch import nn

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background


def of_logits(model):
    return CGSMaskAttribution(model, time_dim=-1, output="logits")


def small_cnn(features):
    return nn.Sequential(nn.Conv1d(features, 8, 5), nn.ReLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(8, 2))


@pytest.fixture(scope="module")
def breathing():
    """The README's model, with four samples of its spell of fast breathing and their cells."""
    x, labels = noise(256, 3, 60), torch.arange(256) % 2
    truth = torch.stack([cells(x[0], (1, 7 * row % 50, 7 * row % 50 + 10 * (row % 2))) for row in range(256)])
    x += 3 * truth
    return trained(lambda: small_cnn(3), x, labels), x[1:8:2], truth[1:8:2]


@pytest.mark.parametrize("spread", [0, 0.1])
def test_each_side_of_one_bump_gets_the_sign_of_its_weights(spread):
    x = spread * noise(1, 100)
    x[0, 20:40] += 3

    def model(x):
        return x[:, 0, 20:32].sum(1) - x[:, 0, 32:40].sum(1)

    why = explain(model, x)
    assert (places(why.strips), places(why.against)) == ([(0, 20, 32)], [(0, 32, 40)])
    assert (why.strips[0].contribution, why.against[0].contribution) == pytest.approx((36, -24), rel=0.05)
    scores = CGSMaskAttribution(model, time_dim=-1, binary=False).attribute(x[None])[0, 0]
    assert (scores[20:32] > 0).all()
    assert (scores[32:40] < 0).all()


@pytest.mark.parametrize(("start", "stop"), [(0, 20), (20, 50)])
def test_spikes_that_the_model_does_not_read_stay_out_of_the_mask(start, stop):
    spikes = cells(torch.empty(1, 50), *((0, first, first + 3) for first in range(4, 50, 10)))
    x = 0.25 * noise(1, 50) + 2 * spikes
    why = explain(lambda x: (x[:, 0, start:stop] - 1).relu().sum(1), x)
    assert f1(why.mask, spikes & cells(x, (0, start, stop))) >= 0.9


@pytest.mark.parametrize(("sign", "start"), [(1, 40), (-1, 130)])
def test_two_models_that_read_different_events_get_different_masks(sign, start):
    x = 0.2 * noise(1, 200)
    x[0, 40:55] += 3
    x[0, 130:145] -= 3
    why = explain(lambda x: (sign * x - 1).relu().sum((1, 2)), x)
    assert f1(why.mask, cells(x, (0, start, start + 15))) >= 0.95


def test_the_unread_half_of_an_event_stays_out_of_the_mask():
    x = 0.2 * noise(2, 100)
    x[1, 30:50] += 3
    assert places(explain(lambda x: x[:, 1, 40:].square().sum(1), x).strips) == [(1, 40, 50)]


@pytest.mark.parametrize("ignored", [3, 30])
def test_ignored_features_do_not_grow_the_mask_of_a_sum_of_squares(ignored):
    x = noise(3, 60)
    x[1, 20:30] += 4
    alone = explain(lambda x: x.square().sum((1, 2)), x)
    beside = explain(lambda x: x[:, :3].square().sum((1, 2)), torch.cat([x, noise(ignored, 60, seed=1)]))
    assert f1(alone.mask, cells(x, (1, 20, 30))) >= 0.85
    assert overlap(alone.mask, beside.mask[:3]) >= 0.9
    assert not beside.mask[3:].any()


def test_ignored_features_do_not_change_the_masks_of_a_network(breathing):
    model, x, _ = breathing
    alone = of_logits(model).attribute(x)
    beside = of_logits(lambda x: model(x[:, :3])).attribute(torch.cat([x, noise(4, 30, 60)], 1))
    assert overlap(alone, beside[:, :3]) >= 0.85
    assert not beside[:, 3:].any()


def test_an_unread_column_that_counts_the_steps_changes_nothing():
    x = 0.3 * noise(2, 60)
    x[0, 10:50] += 3

    def model(x):
        return x[:, 0, 20:30].mean(1)

    alone, beside = explain(model, x), explain(model, torch.cat([x, torch.arange(60.0)[None]]))
    assert places(alone.strips) == places(beside.strips) == [(0, 20, 30)]
    assert alone.strips[0].contribution == pytest.approx(3, rel=0.1)
    assert beside.strips[0].contribution == pytest.approx(alone.strips[0].contribution, rel=0.01)


@pytest.mark.parametrize("level", [1.0, 25.0])
def test_a_constant_feature_shows_only_the_steps_that_are_read(level):
    x = torch.stack([noise(40), torch.full((40,), level)])
    assert places(explain(lambda x: x[:, 1, 10:22].sum(1), x).strips) == [(1, 10, 22)]


LEVELS = {  # each feature's level and spread, and what the event adds to the first
    "gravity beside two centred axes": ([9.81, 0, 0], [0.3, 0.3, 0.3], 3),
    "a pH beside a centred feature": ([7.4, 0], [0.02, 0.02], -0.2),
    "glucose": ([5.5], [0.4], 3),
    "a flat set point": ([5], [0], 1),
    "an outage of an on/off signal": ([1], [0], -1),
}


@pytest.mark.parametrize("unit", [1, 18, 0.001])
@pytest.mark.parametrize("name", LEVELS)
def test_an_event_on_a_level_is_found_in_any_unit(name, unit):
    levels, spreads, change = (torch.tensor(each, dtype=torch.float32).reshape(-1, 1) for each in LEVELS[name])
    x = levels + spreads * noise(len(levels), 60)
    x[0, 35:43] += change[0]
    why = explain(lambda x: (x / unit - levels).square().sum((1, 2)), x * unit)
    assert f1(why.mask, cells(x, (0, 35, 43))) >= 0.9


def test_a_network_on_shifted_and_scaled_inputs_shows_the_same_event(breathing):
    model, x, truth = breathing
    masks = of_logits(lambda x: model((x - 7) / 0.5)).attribute(0.5 * x + 7)
    assert f1(masks, truth) >= 0.85


def test_an_episode_that_fills_most_of_the_series_is_the_evidence():
    pulse = 80 + noise(1, 100)
    pulse[0, 25:85] += 40
    why = explain(lambda x: (x - 80).relu().mean((1, 2)), pulse)
    assert f1(why.mask, cells(pulse, (0, 25, 85))) >= 0.95


def test_padding_with_zeros_is_not_taken_for_the_event():
    rows, labels = torch.arange(256), torch.arange(256) % 2
    is_real = torch.arange(80) < (30 + 11 * rows % 45)[:, None, None]
    truth = torch.stack([cells(torch.empty(2, 80), (0, 7 * row % 23, 7 * row % 23 + 8 * (row % 2))) for row in rows])
    x = (5 + 0.5 * noise(256, 2, 80) + 3 * truth) * is_real
    network = trained(lambda: small_cnn(2), (x - 5) / 2, labels, steps=100)
    masks = of_logits(lambda x: network((x - 5) / 2)).attribute(x[1:12:2])
    assert f1(masks, truth[1:12:2]) >= 0.85
    assert (masks * ~is_real[1:12:2]).sum() <= 0.05 * masks.sum()


def test_static_inputs_that_drive_a_risk_are_named():
    def risk(vitals, static):
        return torch.sigmoid(0.08 * (static[:, 0] - 60) + 1.5 * static[:, 1] + 0.01 * (vitals[:, 0].mean(1) - 80))

    inputs = 80 + 3 * noise(1, 2, 48), torch.tensor([[85.0, 1.0]])
    cgs = CGSMaskAttribution(risk, time_dim=(-1, None))
    (why,) = cgs.explain(inputs, feature_names=["pulse", "pressure", "age", "smoker"])
    assert float(why.prediction) == pytest.approx(0.97, abs=0.005)
    assert {strip.name for strip in why.strips[:2]} == {"age", "smoker"}


def test_one_hour_of_each_day_is_365_cells_in_one_printed_row():
    x = 1 + noise(1, 8760).abs()
    why = explain(lambda x: x[:, 0, 12::24].sum(1), x, feature_names=["load"])
    assert why.mask[0].nonzero().flatten().tolist() == list(range(12, 8760, 24))
    assert len(str(why).splitlines()) <= 8


def test_one_spike_in_a_long_series_is_one_cell_from_few_rows():
    x = noise(3, 60_000)
    x[2, 41_234] = 12
    why = explain(lambda x: x.amax((1, 2)), x)
    assert places(why.strips) == [(2, 41_234, 41_235)]
    assert why.rows < 600


def test_a_ratio_that_fails_with_everything_masked_shows_no_unread_cell():
    x = 1 + noise(8, 3, 40).abs()
    masks = CGSMaskAttribution(lambda x: x[:, 1, 10:20].sum(1) / x[:, 0].sum(1), time_dim=-1).attribute(x)
    assert masks.any(2).any(1).all()
    assert not masks[:, ~cells(x[0], (0, 0, 40), (1, 10, 20))].any()


def test_the_likeness_of_two_recordings_rests_on_the_burst_that_they_share():
    x = 0.1 * noise(2, 300)
    for recording, start, period in [(0, 40, 8), (1, 190, 8), (0, 180, 3), (1, 50, 20)]:
        x[recording, start : start + 60] += 2 * wave(60, period)

    def embedding(series):
        return torch.stack([power(series, period).mean(1) for period in (3, 8, 20)], 1) + 0.02

    def cosine(x):
        return nn.functional.cosine_similarity(embedding(x[:, 0]), embedding(x[:, 1]))

    why = explain(cosine, x)
    shared = why.mask[cells(x, (0, 40, 100), (1, 190, 250))].sum()
    assert shared >= max(0.8 * why.mask.sum(), 45)
    assert cosine(why.masked_inputs[None]) < 0.5 * cosine(x[None])


def autoencoder_of_waves():
    """Three waves of any common phase, and the error of their best linear code."""
    phases = 2 * math.pi * torch.rand(200, 1, 1, generator=torch.Generator().manual_seed(0))
    normal = torch.sin(2 * math.pi * torch.arange(120) / 20 + phases + torch.arange(3)[:, None])
    normal += 0.1 * noise(200, 3, 120)
    code = torch.linalg.svd(normal.flatten(1), full_matrices=False)[2][:4]
    return normal, lambda x: (x.flatten(1) - x.flatten(1) @ code.T @ code).square().mean(1)


@pytest.mark.parametrize("number", range(4))
def test_a_dropout_is_not_blamed_on_the_healthy_rhythm_around_it(number):
    normal, error = autoencoder_of_waves()
    x = normal[number].clone()
    x[:, 50:80] = 0
    why = explain(error, x)
    assert f1(why.mask, cells(x, *((feature, 50, 80) for feature in range(3)))) > 0.8


@pytest.mark.parametrize("number", range(4))
def test_draws_that_are_out_of_phase_do_not_turn_the_totals_on_healthy_sensors(number):
    normal, error = autoencoder_of_waves()
    x = normal[number].clone()
    x[1, 50:75] = 0
    first, broken, last = explain(error, x, Background(normal[4:])).totals.values()
    assert broken > 2 * max(first, last)


@pytest.mark.parametrize(("target", "season"), [(5, 17.4), (17, -17.4)])
def test_one_step_of_a_forecast_has_its_trend_and_its_season_though_they_cancel(target, season):
    steps = torch.arange(120.0)
    basis = torch.stack([torch.ones(120), steps - 48, wave(120, 24)], 1)
    weights = (basis[96:] @ torch.linalg.pinv(basis[:96])).T
    x = (basis[:96] @ torch.tensor([100, 0.3, 18]) + noise(96))[None]
    why = explain(lambda x: x[:, 0] @ weights, x, target=target)
    found = {strip.aspect: strip.contribution for strip in why.strips + why.against}
    assert found == pytest.approx({"level": 100, "trend": 0.3 * (48 + target), "rhythm": season}, rel=0.2)


def test_a_near_tie_is_explained_by_the_level_that_makes_it_one():
    x = 0.3 * noise(3, 40)
    x[1] -= 2

    def model(x):
        odds = 2.2 + x[:, 1].mean(1) + 0.1 * x[:, 0, -5:].mean(1)
        return torch.stack([odds, 0 * odds], 1).softmax(1)

    why = explain(model, x, target=1)
    assert (why.strips[0].feature, why.strips[0].contribution) == (1, pytest.approx(2, rel=0.2))


def test_a_stormy_day_explains_a_distance_from_the_usual_week():
    is_weekend = torch.arange(1344) // 48 % 7 >= 5
    usual = (30 - 8 * wave(1344, 48, math.pi / 2) + 2 * wave(1344, 24)) * (1 - 0.2 * is_weekend)
    x = (usual + 0.5 * noise(1344))[None]
    x[0, 816:864] *= 0.65
    why = explain(lambda x: (x[:, 0] - usual).square().mean(1), x)
    assert f1(why.mask, cells(x, (0, 816, 864))) >= 0.85


def test_the_sensor_that_stops_following_the_others_explains_a_residual():
    sources = torch.stack([wave(200, 37) + 0.6 * wave(200, 13.3), wave(200, 59, 1) + 0.6 * wave(200, 21.7)])
    loadings = torch.stack([torch.linspace(0.8, 1.3, 6), torch.tensor([1.0, -1, 0.5, -0.5, 0.8, -0.8])], 1)
    x = loadings @ sources + 0.05 * noise(6, 200)
    x[3, 120:170] = x[3, 120]
    components = torch.linalg.qr(loadings).Q
    why = explain(lambda x: (x - components @ components.T @ x).square().mean((1, 2)), x)
    assert why.strips[0].feature == 3
    assert why.mask[3, 120:170].sum() >= max(0.8 * why.mask.sum(), 15)


def test_a_quiet_tone_under_a_loud_one_is_a_rhythm_throughout():
    rate = 16_000
    x = (wave(3 * rate, rate / 120) + 0.2 * wave(3 * rate, rate / 2000) + 0.02 * noise(3 * rate))[None]
    tone = torch.stack([wave(400, rate / 2000, phase) for phase in (0, math.pi / 2)], 1) / 200
    why = explain(lambda x: (x.reshape(len(x), -1, 400) @ tone).norm(dim=2).mean(1), x)
    (strip,) = why.strips
    assert (strip.aspect, rate / strip.period) == ("rhythm", pytest.approx(2000, rel=0.05))
    assert strip.length >= 0.95 * 3 * rate


def weeks_of_demand(seed):
    """Demand, temperature and holidays over eight weeks. No sample has a holiday on day 52."""
    data = noise(65, 3, 56, seed=seed) * torch.tensor([[10.0], [3], [1]]) + torch.tensor([[200.0], [18], [0]])
    data[:, 2] = (data[:, 2] > 1.5) & (torch.arange(56) != 52)
    return data


@pytest.mark.parametrize("seed", range(5))
def test_a_holiday_takes_its_20_off_a_linear_forecast_with_a_background(seed):
    data = weeks_of_demand(seed)
    x = data[0]
    x[1, 49:], x[2] = 30, torch.arange(56) == 52

    def forecast(x):
        return x[:, 0, 28:].mean(1) + x[:, 1, 49:].sum(1) - 20 * x[:, 2, 52]

    why = explain(forecast, x, Background(data[1:]))
    assert places(why.strips[:1]) == [(1, 49, 56)]
    assert why.strips[0].contribution == pytest.approx(85, rel=0.1)
    assert [strip.contribution for strip in why.against if strip.feature == 2] == [pytest.approx(-20, rel=0.01)]


@pytest.mark.parametrize("seed", range(3))
def test_the_strip_holds_the_last_step_where_that_weighs_most(seed):
    data = weeks_of_demand(seed)
    data[0, 1, 49:] = torch.tensor([30.0, 31, 32, 31, 30, 28, 24])
    why = explain(lambda x: x[:, 1] @ 0.8 ** torch.arange(56.0).flip(0), data[0], Background(data[1:]))
    assert (why.strips[0].feature, why.strips[0].stop) == (1, 56)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.read_out = nn.GRU(8, 8, batch_first=True), nn.Linear(8, 2)

    def forward(self, x):
        return self.read_out(self.gru(x.mT)[0].mean(1))


def test_totals_name_a_feature_whose_evidence_is_spread_thinly():
    x, labels = noise(256, 8, 24), torch.arange(256) % 2
    x[:, 5] += labels[:, None]
    names = ["pulse", "pressure", "breaths", "oxygen", "urine", "lactate", "sodium", "glucose"]
    cgs = of_logits(trained(Recurrent, x, labels, steps=30))
    for why in cgs.explain(x[1:4:2], Background(x[8:]), feature_names=names):
        assert max(why.totals, key=why.totals.get) == "lactate"
        assert sum(why.totals.values()) == pytest.approx(why.value - why.reference, rel=0.01)
        assert "lactate" in str(why)


@pytest.mark.parametrize("has_background", [False, True])
def test_the_value_of_a_forecast_lies_within_the_forecast(has_background):
    swings = torch.tensor([8000.0] + [4000] * 16)[:, None, None]
    data = 30_000 + swings * wave(168, 24) + 100 * noise(17, 1, 168)

    def mean_day(x):
        return x.reshape(len(x), 7, 24).mean(1)

    why = explain(mean_day, data[0], Background(data[1:]) if has_background else None)
    assert why.prediction.min() <= why.value <= why.prediction.max()


def test_a_masking_has_one_probability_with_a_background():
    data = noise(33, 2, 40)
    data[0, 0, 10:20] += 3

    def model(x):
        risk = torch.sigmoid(3 * x[:, 0, 10:20].mean(1) + 8 * x[:, 1, :8].mean(1) - 3.5)
        return torch.stack([1 - risk, risk], 1)

    why = explain(model, data[0], Background(data[1:]))
    assert why.target == 1
    for outputs, log_odds in [(why.masked_prediction, why.masked_value), (why.reference_prediction, why.reference)]:
        assert float(why.probabilities(outputs)[0, 1]) == pytest.approx(1 / (1 + math.exp(-log_odds)), rel=0.01)


def test_one_missing_value_in_one_draw_leaves_the_strip_whole():
    data = 0.3 * noise(9, 2, 40)
    data[0, 1, 10:20] += 3
    data[4, 1, 14] = torch.nan
    why = explain(lambda x: x[:, 1, 10:20].sum(1), data[0], Background(data[1:]))
    assert places(why.strips) == [(1, 10, 20)]
    assert why.value - why.reference == pytest.approx(30, rel=0.1)


def test_a_small_change_of_a_large_output_shows_in_float64():
    x = torch.zeros(2, 60, dtype=torch.float64)
    x[1, 20:32] = 3
    why = explain(lambda x: 1e7 + x[:, 1].sum(1), x)
    assert places(why.strips) == [(1, 20, 32)]
    assert why.strips[0].contribution == pytest.approx(36)


def test_a_frame_of_large_readings_keeps_its_digits():
    frame = pd.DataFrame({"meter": 5e8 + 91.0 * (np.arange(48) >= 40)})
    (why,) = CGSMaskAttribution(lambda x: x[:, -1, 0] - x[:, 0, 0]).explain(frame)
    assert why.value == 91
    assert "91" in why.summary
