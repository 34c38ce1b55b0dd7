"""What about a signal matters: models that read one aspect of it, beside larger things that they ignore."""

import math

import pytest
import torch
from scenarios.common import cells, explain, f1, noise, places, power, wave
from torch import nn

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background


def assert_leads(why, aspect, truth, period=None):
    assert why.strips
    assert why.strips[0].aspect == aspect
    assert period is None or why.strips[0].period == pytest.approx(period, rel=0.1)
    assert f1(why.mask, truth) >= 0.8


def slow_waves(seed=0):
    """Two features of 240 steps."""
    return torch.stack([2 * wave(240, 70, seed), 3 * wave(240, 50, 2 * seed + 1)]) + 0.1 * noise(2, 240, seed=seed)


def with_burst():
    x = slow_waves()
    x[1, 80:160] += wave(80, 8)
    return x


def burst_power(x):
    return 10 * power(x[:, 1], 8).mean(1)


BURST = cells(torch.empty(2, 240), (1, 80, 160))


def test_a_plain_event_is_one_strip_of_values():
    x = 0.3 * noise(3, 80)
    x[1, 30:42] += 3
    why = explain(lambda x: (x[:, 1] - 1).relu().sum(1), x)
    assert places(why.strips) == [(1, 30, 42)]
    assert why.strips[0].aspect == "values"
    assert math.isnan(why.strips[0].period)


@pytest.mark.parametrize("baselines", [None, 0.0])
def test_a_level_goes_and_its_movement_stays(baselines):
    x = torch.stack([3 * wave(120, 20), 3 * wave(120, 15) + 1]) + 0.2 * noise(2, 120)
    why = explain(lambda x: 5 * x[:, 1].mean(1), x, baselines)
    assert_leads(why, "level", cells(x, (1, 0, 120)))
    assert why.masked_inputs[1].mean().abs() < 0.2
    assert why.masked_inputs[1].std() == pytest.approx(x[1].std().item(), rel=0.1)


def test_a_trend_under_a_daily_cycle():
    ramp = torch.linspace(-1, 1, 168)
    x = 3 * torch.stack([wave(168, 24), wave(168, 24, 2)]) + 0.2 * noise(2, 168)
    x[0] += ramp
    why = explain(lambda x: x[:, 0, -72:].mean(1) - x[:, 0, :72].mean(1), x)
    assert_leads(why, "trend", cells(x, (0, 0, 168)))
    assert (x[0] - why.masked_inputs[0] - ramp).std() < 0.3


@pytest.mark.parametrize("period", [3, 5.5, 8, 13])
def test_a_rhythm_goes_and_the_slow_wave_under_it_stays(period):
    x = slow_waves()
    x[1, 80:160] += wave(80, period)
    why = explain(lambda x: 10 * power(x[:, 1], period, cycles=4).mean(1), x)
    assert_leads(why, "rhythm", BURST, period)
    assert len(why.strips) == 1
    assert (why.masked_inputs - slow_waves()).square().sum() < 0.25 * (x - slow_waves()).square().sum()
    assert not why.doubts


def test_a_rattle_is_noise():
    x = slow_waves()
    x[1, 80:160] += 0.7 * noise(80, seed=1)
    why = explain(lambda x: x[:, 1].diff(n=2).abs().mean(1), x)
    assert_leads(why, "noise", BURST)


def test_a_missed_beat_is_a_break_in_the_usual_cycle():
    beats = 3 * wave(240, 20).relu() ** 2
    x = (beats + 0.05 * noise(240))[None]
    x[0, 120:130] -= beats[120:130]
    why = explain(lambda x: 3 - nn.functional.avg_pool1d(x, 20, 1).amin((1, 2)) * 4, x)
    assert_leads(why, "break", cells(x, (0, 121, 130)), 20)
    assert why.masked_inputs[0, 125] == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("seed", range(4))
def test_a_break_names_the_cycle_and_no_multiple_of_it(seed):
    beats = 3 * wave(300, 25.4).relu() ** 2
    x = (beats + 0.08 * noise(300, seed=seed))[None]
    x[0, 127:140] -= beats[127:140]
    why = explain(lambda x: 3 - nn.functional.avg_pool1d(x, 25, 1).amin((1, 2)) * 4, x)
    assert (why.strips[0].aspect, why.strips[0].period) == ("break", pytest.approx(25.4, rel=0.05))


def test_a_stuck_sensor_is_a_break_in_the_usual_cycle():
    x = torch.stack([wave(240, 16), wave(240, 16, 1)]) + 0.03 * noise(2, 240)
    x[1, 100:140] = x[1, 100]
    why = explain(lambda x: torch.exp(-20 * nn.functional.avg_pool1d(x.diff().abs(), 4, 1)).sum((1, 2)), x)
    assert_leads(why, "break", cells(x, (1, 100, 140)), 16)


def test_a_pause_in_a_series_with_no_cycle_is_a_break():
    x = noise(2, 240)
    x[1, 100:140] = 0.02 * noise(40, seed=1)
    why = explain(lambda x: torch.exp(-20 * nn.functional.avg_pool1d(x.diff().abs(), 4, 1)).sum((1, 2)), x)
    assert_leads(why, "break", cells(x, (1, 100, 140)))
    assert "a pause in feature 1" in str(why)
    assert "its usual movement" in str(why)
    assert why.masked_inputs[1, 100:140].std() > 0.5


def test_a_beat_that_is_missed_among_uneven_ones_is_a_pause():
    peaks = (70 + 3 * noise(11)).cumsum(0) - 40
    beats = torch.exp(-(((torch.arange(760)[:, None] - peaks) / 3) ** 2))
    x = (beats.sum(1) - beats[:, 5] + 0.025 * noise(760))[None]
    why = explain(lambda x: 1 - nn.functional.max_pool1d(x, 90, 1).amin((1, 2)), x)
    assert why.strips[0].aspect == "break"
    assert peaks[4] + 10 < why.strips[0].start < why.strips[0].stop < peaks[6] - 10


def test_a_level_that_a_rhythm_needs_beside_it():
    x = slow_waves() + torch.tensor([[1.0], [0.0]])
    x[1, 80:160] += wave(80, 8)
    why = explain(lambda x: torch.minimum(10 * power(x[:, 1], 8, cycles=4).mean(1), 3 * x[:, 0].mean(1)), x)
    assert {(strip.feature, strip.aspect) for strip in why.strips[:2]} == {(0, "level"), (1, "rhythm")}


def test_a_plateau_that_is_known_by_its_edges_counts_beside_a_rhythm():
    """Any piece of it has edges too, and so has any hole in it."""
    x = with_burst()
    x[0] = 0.05 * noise(240)
    x[0, 30:42] += 3
    why = explain(lambda x: 10 * power(x[:, 1], 8, cycles=4).mean(1) * x[:, 0].diff().abs().amax(1), x)
    assert {strip.feature for strip in why.strips} == {0, 1}
    assert f1(why.mask[0], cells(x, (0, 30, 42))[0]) > 0.7


@pytest.mark.parametrize("hertz", [10, 22])
def test_two_models_of_one_eeg_get_the_rhythm_that_each_reads(hertz):
    rate = 128
    x = (wave(512, rate / 10) + 0.7 * wave(512, rate / 22) + 2 * wave(512, rate / 1.5) + 0.3 * noise(512))[None]
    why = explain(lambda x: power(x[:, 0], rate / hertz, cycles=5).mean(1), x)
    assert_leads(why, "rhythm", cells(x, (0, 0, 512)), rate / hertz)
    other = rate / (32 - hertz)
    assert power(why.masked_inputs, other, 5).mean() == pytest.approx(power(x, other, 5).mean().item(), rel=0.2)


@pytest.mark.parametrize("feature", [0, 1], ids=["in two features", "in one"])
def test_a_rhythm_and_a_level_at_once(feature):
    x = torch.stack([2 * wave(240, 60), 2 * wave(240, 48)]) + 0.1 * noise(2, 240)
    x[1, 80:160] += wave(80, 8)
    x[feature] += 1
    why = explain(lambda x: burst_power(x) + 3 * x[:, feature].mean(1), x)
    reasons = {strip.aspect: strip for strip in why.strips[:2]}
    assert {aspect: strip.feature for aspect, strip in reasons.items()} == {"rhythm": 1, "level": feature}
    assert f1(cells(x, *places([reasons["rhythm"]])), BURST) >= 0.8
    assert reasons["level"].contribution == pytest.approx(3, rel=0.15)


def test_a_rhythm_and_a_plain_event_at_once():
    x = with_burst()
    x[0] = 0.2 * noise(240) + 3 * cells(x, (0, 190, 205))[0]
    why = explain(lambda x: burst_power(x) + (x[:, 0] - 1).relu().sum(1) / 10, x)
    assert {(strip.feature, strip.aspect) for strip in why.strips} == {(1, "rhythm"), (0, "values")}
    assert f1(why.mask, BURST | cells(x, (0, 190, 205))) >= 0.85


@pytest.mark.parametrize("baselines", [None, 0.0])
def test_a_forecast_is_its_level_trend_and_season(baselines):
    terms = torch.stack(
        [torch.ones(180), (torch.arange(180) - 83.5) / 84, wave(180, 24), wave(180, 24, math.pi / 2)], 1
    )
    weights = terms[171:178] @ torch.linalg.pinv(terms[:168])  # the hours around tomorrow's peak
    x = (terms[:168] @ torch.tensor([6.0, 2, 4, 0]) + 0.2 * noise(168))[None]
    why = explain(lambda x: x[:, 0] @ weights.T, x, baselines)
    reasons = {strip.aspect: strip for strip in why.strips}
    assert sorted(strip.aspect for strip in why.strips) == ["level", "rhythm", "trend"]
    assert reasons["rhythm"].period == pytest.approx(24, rel=0.05)
    contributions = [reasons[aspect].contribution for aspect in ("level", "trend", "rhythm")]
    assert contributions == pytest.approx([6, 2.15, 3.5], abs=0.7)


@pytest.mark.parametrize("setting", [{"aspects": False}, {"area": 0.2}], ids=str)
def test_without_aspects_every_strip_is_of_values(setting):
    x = with_burst()
    (why,) = CGSMaskAttribution(burst_power, time_dim=-1, **setting).explain(x[None])
    assert {strip.aspect for strip in why.strips + why.against} == {"values"}
    assert why.masked_inputs.equal(why.baselines.where(why.mask.bool(), x))


def test_tokens_are_replaced_and_never_added():
    tokens = 1 + torch.arange(60)[None] % 4
    tokens[0, 20:26] = 9
    worth = (torch.arange(10) == 9).float()
    (why,) = CGSMaskAttribution(lambda tokens: worth[tokens].sum(1)).explain(tokens)
    assert places(why.strips) == [(0, 20, 26)]
    assert why.strips[0].aspect == "values"
    assert why.masked_inputs.dtype == tokens.dtype


def test_a_rhythm_in_a_tuple_of_inputs():
    inputs = noise(1, 3, 50), with_burst()[None], torch.tensor([[40.0, 1.0]])
    cgs = CGSMaskAttribution(lambda other, x, static: burst_power(x), time_dim=(-1, -1, None))
    (why,) = cgs.explain(inputs)
    (strip,) = why.strips
    assert (strip.feature, strip.aspect, strip.period) == (4, "rhythm", pytest.approx(8, rel=0.1))
    assert f1(why.mask[1], BURST) >= 0.8
    assert burst_power(why.masked_inputs[1][None]) < 0.25 * why.value


def test_a_rhythm_with_time_before_the_features():
    x = with_burst()
    (why,) = CGSMaskAttribution(lambda x: burst_power(x.mT), time_dim=1).explain(x.T[None])
    assert_leads(why, "rhythm", BURST.T, 8)
    assert burst_power(why.masked_inputs.T[None]) < 0.25 * why.value


def test_a_rhythm_beside_padding_that_never_changes():
    x = nn.functional.pad(with_burst(), (0, 60), value=-99.0)

    def model(x):
        assert (x[:, :, 240:] == -99).all()
        return burst_power(x[:, :, :240])

    why = explain(model, x, maskable=(x != -99)[None])
    assert_leads(why, "rhythm", cells(x, (1, 80, 160)), 8)
    assert not why.mask[:, 240:].any()


def test_a_rhythm_with_missing_values():
    x = with_burst()
    x[0, 10:40] = x[1, 17::29] = torch.nan

    def model(x):
        return burst_power(x.where(~x.isnan(), (x.roll(1, 2) + x.roll(-1, 2)) / 2).nan_to_num())

    why = explain(model, x)
    assert_leads(why, "rhythm", BURST, 8)
    assert why.masked_inputs.isnan().equal(x.isnan())


def test_a_rhythm_against_a_background():
    why = explain(burst_power, with_burst(), Background(torch.stack([slow_waves(seed) for seed in range(1, 25)])))
    assert_leads(why, "rhythm", BURST, 8)


def test_a_rhythm_is_part_of_the_difference_from_a_given_baseline():
    usual = torch.stack([torch.zeros(240), 2 * wave(240, 5)])  # the model reads this too, but the baseline has it
    why = explain(lambda x: burst_power(x) + power(x[:, 1], 5).mean(1), with_burst() + usual, usual[None])
    assert_leads(why, "rhythm", BURST, 8)
    assert why.baselines.equal(usual)
    assert power(why.masked_inputs[1:], 5).mean() == pytest.approx(4, rel=0.15)


def test_attribute_gives_the_binary_mask_of_a_rhythm():
    x = with_burst()
    (mask,) = CGSMaskAttribution(burst_power, time_dim=-1).attribute(x[None])
    assert mask.unique().tolist() == [0, 1]
    assert mask.equal(explain(burst_power, x).mask)
