"""The default baseline, and a Background."""

import pickle

import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background

CGS = CGSMaskAttribution(planted.model, time_dim=-1)


def test_with_an_area_each_sample_gets_zero_or_in_its_own_units_its_medians():
    x, cgs = planted.series(), CGSMaskAttribution(planted.model, time_dim=-1, area=0.1)
    x[1, 0] += 80
    x[1, 0, 30:] = -999  # padding
    scaled, raw = cgs.explain(x, maskable=torch.arange(40) < 30)
    assert (scaled.baseline, raw.baseline) == ("zero", "median")
    assert not scaled.baselines.any()
    assert raw.baselines.equal(x[1, :, :30].median(1, keepdim=True).values.expand(3, 40))
    assert not cgs.explain(x, 0)[1].baselines.any()


def test_a_model_that_refuses_zero_gets_another_edit():
    def excess(x):
        if (x <= 0).any():
            raise ValueError("A pulse is positive.")
        return (x - 90).relu().sum((1, 2))

    x = 80 + planted.series(1) + 30 * planted.truth(1)
    assert CGSMaskAttribution(excess, time_dim=-1).attribute(x).equal(planted.truth(1))


def test_an_event_that_leaves_a_quiet_level_is_shown_without_that_level():
    x = 0.5 + 0.02 * planted.series(1)
    x[0, 1, 12:18] += 0.4
    (why,) = CGSMaskAttribution(lambda x: (x - 0.5).square().sum((1, 2)), time_dim=-1).explain(x)
    assert (why.baseline, [(each.feature, each.start, each.stop) for each in why.strips]) == ("median", [(1, 12, 18)])


def test_a_dip_in_scaled_values_is_shown_though_zero_lies_beyond_it():
    x = 0.6 + 0.12 * torch.arange(96).div(4).sin().expand(1, 3, 96)
    x[0, 1, 40:50] -= 0.45
    (why,) = CGSMaskAttribution(lambda x: (0.45 - x).relu().sum((1, 2)), time_dim=-1).explain(x)
    assert list(map(str, why.strips)) == ["feature 1, steps 40-49"]


def test_a_rush_among_counts_is_shown_without_the_ordinary_ones():
    x = torch.poisson(torch.ones(1, 4, 60), torch.Generator().manual_seed(0))
    x[0, 2, 20:30] += 6
    (why,) = CGSMaskAttribution(lambda x: x.unfold(2, 10, 1).sum(3).amax((1, 2)), time_dim=-1).explain(x)
    assert list(map(str, why.strips)) == ["feature 2, steps 20-29"]


def test_a_background_draws_from_every_kind_of_sample():
    data = planted.series(200) + (torch.arange(200) >= 150).view(-1, 1, 1)
    background = Background(data, 8)
    assert sum(row >= 150 for row in background.rows) == 2
    assert background.rows != background.redrawn(1).rows
    assert pickle.loads(pickle.dumps(background)).rows == background.rows


def test_numbers_are_means_over_the_draws():
    x, data = planted.series(1) + 1, planted.series(40, seed=1)
    (why,) = CGS.explain(x, Background(data))
    assert why.reference == pytest.approx(planted.model(data[list(why.draws)]).mean().item())
    assert why.strips[0].contribution == pytest.approx(why.value - why.reference)


def test_a_model_that_returns_booleans_takes_a_background():
    x, data = planted.series(1) + 3 * planted.truth(1), planted.series(20, seed=1)
    mask = CGSMaskAttribution(lambda x: planted.model(x) > 30, time_dim=-1).attribute(x, Background(data))
    assert (mask * planted.truth(1)).sum() == mask.sum() >= 5


def test_only_codes_that_the_background_holds_reach_the_model():
    x, data = planted.series(1) + 1, planted.series(20, seed=1)
    x[:, 2], data[:, 2] = 3, torch.arange(20 * 40).view(20, 40) % 7 % 2 * 5
    model = planted.Recorder(lambda x: planted.model(x) + 1e-3 * x.sum((1, 2)))
    CGSMaskAttribution(model, time_dim=-1).attribute(x, Background(data))
    assert set(model.rows[:, 2].unique().tolist()) == {0, 3, 5}


@pytest.mark.parametrize(
    ("data", "message"),
    [(torch.ones(5, 3, 39), r"shape \(5, 3, 39\), but inputs"), ((torch.ones(5, 3, 40),) * 2, "of 2 tensors, for 1")],
)
def test_a_background_of_other_samples_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        CGS.attribute(planted.series(), Background(data))


def test_a_tight_budget_keeps_draws_of_every_kind():
    data = planted.series(16) + 5 * (torch.arange(16) % 2).view(-1, 1, 1)
    (why,) = CGSMaskAttribution(planted.model, time_dim=-1, max_evals=160).explain(planted.series(1), Background(data))
    assert len(why.draws) < 8
    assert abs(sum(row % 2 - 0.5 for row in why.draws)) <= 0.5
