"""Each doubt where it is due, and the measurements that only an unusual model needs."""

import numpy as np
import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background


def noise(*shape, seed=0):
    return 0.1 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def explain(model, x, baselines=0.0, target=None, **settings):
    return CGSMaskAttribution(model, time_dim=-1, **settings).explain(x, baselines, target)[0]


def with_events(features, *places):
    x = torch.zeros(1, features, 40)
    for feature, start in places:
        x[0, feature, start : start + 6] = 1
    return x


def test_strips_whose_removal_raises_the_output_are_doubted():
    def model(x):
        """The event adds 10 alone, and takes off 2 beside the rest, whose own share is nothing."""
        event, rest = x[:, 0].sum(1) / 6, x[:, 1:].mean((1, 2))
        return (10 * event + 6 * rest - 12 * event * rest)[:, None]

    x = with_events(2, (0, 5))
    x[:, 1:] = 1
    why = explain(model, x, target=0)
    assert why.masked_value > why.value
    assert "the wrong way" in why.doubts[0]


def test_a_model_whose_noise_is_nearly_as_large_as_the_evidence_is_doubted():
    def model(x):
        return x[:, 0, 5:11].sum(1) - 0.99 * x[:, 1, 20:26].sum(1) + 0.1 * torch.randn(len(x))

    assert "vary between calls" in explain(model, with_events(2, (0, 5), (1, 20))).doubts[0]


def test_an_answer_that_there_were_no_rows_to_check_is_doubted():
    assert "Raise max_evals" in explain(planted.model, planted.series(1), max_evals=3).doubts[0]


def test_features_that_count_only_two_at_a_time_are_not_taken_for_ignored():
    """Alone each adds nothing, and without it the other two are enough."""
    x = with_events(4, (0, 5), (1, 15), (2, 25), (3, 30))
    why = explain(lambda x: 3 * x[:, :3].sum(2).median(1).values + x[:, 3].sum(1), x)
    assert {strip.feature for strip in why.strips} == {0, 1, 2, 3}


def test_two_unequal_events_that_add_up_are_not_both_needed():
    why = explain(lambda x: 4 * x[:, 0].sum(1) + x[:, 1].sum(1), with_events(2, (0, 5), (1, 20)))
    assert why.interplay == "added"


def test_the_contributions_of_many_strips_are_means_over_all_draws():
    x, others = 3 * with_events(5, *((n, 7 * n) for n in range(5))), noise(8, 5, 40) + 4 * noise(8, 1, 1, seed=1)
    why = explain(lambda x: x.square().sum((1, 2)), x + noise(1, 5, 40, seed=2), Background(others))
    exact = why.inputs.square() - others.square().mean(0)
    plain = [strip for strip in why.strips if strip.part is None]
    assert len(plain) == 5
    for strip in plain:
        expected = exact[strip.feature, strip.start : strip.stop].sum().item()
        assert strip.contribution == pytest.approx(expected, rel=1e-4)


def test_codes_stay_whole_numbers_against_a_background():
    def read(x):
        return (x[:, 1] == 7).sum(1) + x[:, 0].square().sum(1)

    data, model = noise(20, 2, 40), planted.Recorder(read)
    data[:, 1] = torch.from_numpy(np.random.default_rng(0).integers(1, 5, (20, 40)))
    data[0, 1, 10:16] = 7
    why = explain(model, data[:1], Background(data[1:]))
    assert why.mask[1].nonzero().ravel().tolist() == list(range(10, 16))
    assert not (model.rows[:, 1] % 1).any()


def test_an_event_on_a_level_takes_out_only_what_the_level_leaves():
    x = 3 + noise(1, 1, 100)
    x[..., 40:46] += 4
    why = explain(lambda x: 5 * x.mean((1, 2)) + 0.5 * (x - x.mean(2, keepdim=True) - 2).relu().sum((1, 2)), x)
    assert {"level", "values"} <= {strip.aspect for strip in why.strips}
    assert why.without(why.strips + why.against)[0, 41:45].abs().max() < 0.01
