"""The default question: masks that are the evidence, and nothing else."""

import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background
from captum_cgs.search import guided


def noise(*shape, seed=0):
    return 0.3 * torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def detector(x):
    """How much each feature holds of bumps. It reads every cell a little, as a network does, and saturates."""
    smooth = torch.nn.functional.avg_pool1d(x, 3, 1, 1)
    return (torch.nn.functional.softplus(4 * smooth - 5).sum(2) / 30 + 1e-3 * x.mean(2)).tanh()


def any_bump(x):
    return detector(x).sum(1)


def with_events(shape, *events):
    truth = torch.zeros(1, *shape)
    for feature, start, stop in events:
        truth[0, feature, start:stop] = 1
    return noise(1, *shape) + 3 * truth, truth


def f1(mask, truth):
    return float(2 * (mask * truth).sum() / (mask.sum() + truth.sum()))


def explain(model, x, baselines=None, target=None, **settings):
    return CGSMaskAttribution(model, time_dim=-1, **settings).explain(x, baselines, target)[0]


def places(strips):
    return sorted((strip.feature, strip.start, strip.stop) for strip in strips)


@pytest.mark.parametrize("length", [3, 10, 40])
def test_the_mask_is_as_large_as_the_event(length):
    x, truth = with_events((4, 80), (2, 20, 20 + length))
    why = explain(any_bump, x)
    assert f1(why.mask, truth) > 0.9
    assert len(why.strips) == 1


@pytest.mark.parametrize(
    ("shape", "event", "rows"),
    [((1, 20_000), (0, 7777, 7900), 900), ((300, 50), (123, 20, 32), 1200), ((1, 300_000), (0, 5000, 5040), 1200)],
    ids=["long", "wide", "very long"],
)
def test_large_inputs(shape, event, rows):
    x, truth = with_events(shape, event)
    why = explain(lambda x: (x * x * x * x).mean((1, 2)), x)
    assert f1(why.mask, truth) > 0.9
    assert why.rows <= rows


@pytest.mark.parametrize("combine", [torch.minimum, torch.maximum, torch.mul], ids=["both", "either", "product"])
def test_two_events_that_are_both_needed_or_each_enough(combine):
    x, truth = with_events((4, 60), (0, 5, 15), (3, 40, 50))
    why = explain(lambda x: combine(detector(x)[:, 0], detector(x)[:, 3]) + 1e-3 * any_bump(x), x)
    assert f1(why.mask, truth) > 0.85
    assert why.strips[0].contribution == pytest.approx(why.strips[1].contribution, rel=0.3)


@pytest.mark.parametrize(
    ("features", "steps", "strips", "length"), [(20, 60, 12, 7), (1, 5000, 3, 90), (300, 50, 9, 20)]
)
def test_a_model_that_reads_few_cells_gets_just_those(features, steps, strips, length):
    truth = torch.zeros(1, features, steps)
    for number in range(strips):
        truth[0, 7 * number % features].narrow(0, 977 * number % (steps - length), length).fill_(1)
    why = explain(lambda x: (x * truth).sum((1, 2)), 1.5 + noise(1, features, steps))
    assert why.mask.equal(truth[0])
    assert why.rows < 1500


@pytest.mark.parametrize("aspects", [True, False])
def test_a_model_that_adds_up_a_moment_of_many_features_gets_it_in_all(aspects):
    x, truth = noise(1, 30, 50), torch.zeros(1, 30, 50)
    truth[0, 5:, 20:25] = 1
    why = explain(lambda x: (x * truth).square().sum(1), x, aspects=aspects)
    assert f1(why.mask, truth) > 0.95


def test_many_features_that_are_read_nearly_throughout_are_not_all_sifted():
    is_read = torch.arange(200) >= 20
    why = explain(lambda x: (x.square() * is_read).sum((1, 2)), noise(1, 100, 200))
    assert not why.mask[:, :20].any()
    assert why.rows < 1600


def test_a_sharp_event_in_many_features_is_not_widened():
    x, truth = with_events((20, 60), *((feature, 30, 34) for feature in range(0, 16, 2)))
    assert f1(explain(lambda x: (x + 0.3).relu().square().sum((1, 2)).sqrt(), x).mask, truth) > 0.85


def test_a_long_series_that_is_read_throughout_is_not_sifted_cell_by_cell():
    why = explain(lambda x: x.square().sum((1, 2)), noise(1, 1, 200_000))
    assert why.mask.mean() > 0.99
    assert why.rows < 600


def test_few_rows_are_spent_on_screening_a_model_that_forgets_gradually():
    x, truth = with_events((4, 120), (2, 112, 120))
    why = explain(lambda x: 5 + (x * 0.8 ** torch.arange(119, -1, -1)).sum((1, 2)), x)
    assert f1(why.mask, truth) > 0.7
    assert why.rows < 650


def test_four_cells():
    why = explain(lambda x: x[:, 1, 0] + 0.001 * x.sum((1, 2)), torch.ones(1, 2, 2))
    assert places(why.strips) == [(1, 0, 1)]


@pytest.mark.parametrize("sign", [1, -1])
def test_strips_point_from_the_reference_to_the_prediction(sign):
    why = explain(lambda x: sign * (2 * planted.model(x) - x[:, 0, 25:35].sum(1)), torch.ones(1, 3, 40))
    assert (places(why.strips), places(why.against)) == ([(1, 10, 20)], [(0, 25, 35)])
    assert [strip.contribution for strip in why.strips + why.against] == pytest.approx([20 * sign, -10 * sign])
    assert (why.value, why.reference, why.rest) == pytest.approx((10 * sign, 0, 0))


def test_a_target_is_explained_by_what_raises_it():
    why = explain(lambda x: -planted.classifier(x), planted.series(1), 0.0, target=0)
    assert (places(why.strips), places(why.against)) == ([], [(1, 10, 20)])


def test_a_known_classifier_is_explained_by_what_speaks_for_its_class():
    why = explain(lambda x: planted.classifier(x).softmax(1), planted.series(1))
    assert (why.quantity, why.target, places(why.strips)) == ("log_odds", 0, [(1, 10, 20)])


def test_an_anomaly_score_in_raw_units_shows_the_anomaly():
    x, truth = with_events((3, 60), (1, 30, 38))
    level = torch.tensor([[80.0], [1500.0], [0.4]])
    why = explain(lambda x: (x - level).square().mean((1, 2)), x + level)
    assert (why.baseline, f1(why.mask, truth)) == ("median", 1)


@pytest.mark.parametrize("model", [lambda x: 5 + 0 * x.sum((1, 2)), lambda x: 5 + 1e-7 * x.sum((1, 2))])
def test_a_prediction_that_hardly_moves_has_no_strips(model):
    why = explain(model, planted.series(1))
    assert not why.strips + why.against
    assert why.value == pytest.approx(why.reference + why.rest)


@pytest.mark.parametrize(
    ("max_evals", "draws"),
    [(None, 16), (200, 6)],
)
def test_a_background_shows_a_stuck_sensor(max_evals, draws):
    def stillness(x):
        return (-50 * x.diff().square()).exp().unfold(2, 4, 1).prod(3).sum((1, 2))

    x, truth = with_events((2, 60), (1, 20, 36))
    why = explain(stillness, x * (1 - truth), Background(noise(40, 2, 60, seed=1)), max_evals=max_evals)
    assert f1(why.mask, truth) > 0.85
    assert (why.baseline, len(why.draws)) == ("background", draws)
    assert why.rows <= (max_evals or 1400)


def test_a_sample_with_less_of_an_event_than_the_background_shows_its_own():
    others = torch.cat([with_events((4, 60), (n % 4, 7 * n % 45, 7 * n % 45 + 15))[0] for n in range(16)])
    x, truth = with_events((4, 60), (1, 20, 26))
    why = explain(any_bump, x, Background(others + noise(16, 4, 60, seed=1)))
    assert f1(why.mask, truth) > 0.9
    assert why.value < why.reference
    assert why.strips[0].contribution > 0


def test_a_tight_budget_divides_what_the_strips_contribute_together():
    x, truth = with_events((8, 60), *((feature, 5 * feature, 5 * feature + 8) for feature in range(8)))
    why = explain(lambda x: x.square().sum((1, 2)), x, 0.0, max_evals=120)
    assert f1(why.mask, truth) > 0.85
    assert len(why.strips) >= 8
    assert sum(strip.contribution for strip in why.strips) == pytest.approx((x * why.mask).square().sum().item())


def test_a_single_step_is_not_widened_to_unusual_neighbours():
    x, weights = noise(1, 3, 24), 0.1 * noise(3, 24, seed=1)
    x[0, 1, 19:22], weights[1, 19:22] = torch.tensor([1.6, -1.3, 2.5]), torch.tensor([0.08, 0.1, 1])
    assert places(explain(lambda x: (x * weights).sum((1, 2)), x).strips) == [(1, 21, 22)]


def test_a_background_hides_what_all_samples_share():
    x, truth = with_events((2, 60), (0, 40, 48))
    daily = with_events((2, 60), (1, 10, 25))[1] * 3
    assert f1(explain(any_bump, x + daily, Background(noise(40, 2, 60, seed=1) + daily)).mask, truth) > 0.9


def test_strip_lengths_hold():
    x, _ = with_events((2, 60), (0, 30, 32), (1, 5, 30))
    why = explain(any_bump, x, strip_length=(6, 12))
    assert why.mask[0, 30:32].all()
    assert all(6 <= strip.length <= 12 for strip in why.strips)


def test_a_price_on_edges_joins_strips():
    x, _ = with_events((2, 60), (0, 20, 28), (0, 38, 46))
    usual, dear = (explain(any_bump, x, search=guided(edge_price=price)) for price in (0.25, 4))
    assert (len(usual.strips), len(dear.strips)) == (2, 1)


def test_cells_that_the_model_cannot_lose_are_left_alone():
    x, truth = with_events((3, 40), (1, 10, 20))
    why = explain(lambda x: any_bump(x) + 0 * x[:, 2, 7].abs().log(), x, 0.0)
    assert f1(why.mask, truth) > 0.9
    with pytest.raises(ValueError, match=r"NaN or infinity when cells of sample 0 were replaced.*Background"):
        explain(lambda x: x.log().sum((1, 2)), planted.series(1), 0.0)


def test_a_random_model_is_explained_where_the_evidence_stands_out():
    x, truth = with_events((3, 40), (1, 10, 20))
    assert f1(explain(lambda x: any_bump(x) + 0.02 * torch.randn(len(x)), x).mask, truth) > 0.85


def test_a_value_that_never_changes_is_evidence_as_a_whole():
    x = noise(1, 3, 40)
    x[:, 0] = 2
    why = explain(lambda x: (x[:, 0] * torch.linspace(0, 1, 40) ** 4).sum(1) + any_bump(x), x)
    assert places(why.strips) == [(0, 0, 40)]


@pytest.mark.parametrize("with_background", [False, True])
def test_a_constant_that_is_faint_at_each_step_still_shows(with_background):
    (x, _), others = with_events((3, 40), (1, 10, 16)), noise(30, 3, 40, seed=1)
    x[:, 0], others[:, 0] = 2, noise(30, 1)
    why = explain(
        lambda x: 0.15 * x[:, 0].mean(1) + any_bump(x[:, 1:]), x, Background(others) if with_background else None
    )
    assert places(why.strips) == [(0, 0, 40), (1, 10, 16)]
