"""Properties of the default answer, on random models whose answer can be worked out."""

from itertools import permutations
from typing import NamedTuple

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scenarios.common import cells, explain, noise, overlap, places, power, wave

from captum_cgs.baselines import Background

FEATURES, STEPS = 4, 72
few = settings(max_examples=12)


class Scene(NamedTuple):
    """Plateaus on noise, each with a weight. The first weight is the largest, and positive."""

    x: torch.Tensor
    events: list
    weights: torch.Tensor

    def heights(self, x):
        return torch.stack([x[:, feature, start:stop].mean(1) for feature, start, stop in self.events], 1)

    def linear(self, x):
        return self.heights(x) @ self.weights

    def excess(self, x):
        """Reads every step of the first event's feature, and only what lies well above the noise."""
        return (x[:, self.events[0][0]] - 1).relu().sum(1) + self.heights((x - 1).relu())[:, 1:] @ self.weights[1:]


@st.composite
def scenes(draw):
    events = []
    for slot in draw(st.lists(st.integers(0, 2 * FEATURES - 1), min_size=2, max_size=4, unique=True)):
        start = STEPS // 2 * (slot % 2) + draw(st.integers(2, 20))
        events.append((slot // 2, start, start + draw(st.integers(5, 12))))
    weights = [4.0] + [draw(st.sampled_from([-1.0, 1.0, 2.0, 3.0])) for _ in events[1:]]
    x = 0.2 * noise(FEATURES, STEPS, seed=draw(st.integers(0, 99)))
    return Scene(x + 3 * cells(x, *events), events, torch.tensor(weights))


def shapley_values(players, worth):
    """The mean gain of each player on joining, over every order. `worth` takes the set of those present."""
    orders = list(permutations(range(players)))

    def gain(player, order):
        before = frozenset(order[: order.index(player)])
        return worth(before | {player}) - worth(before)

    return [sum(gain(player, order) for order in orders) / len(orders) for player in range(players)]


def by_event(why, events):
    """The contributions of the strips that touch each event."""
    strips = why.strips + why.against
    return [
        sum(each.contribution for each in strips if each.feature == feature and each.start < stop and start < each.stop)
        for feature, start, stop in events
    ]


def assert_alike(why, other, rows=slice(None)):
    """`rows` are the features of `other` that stand for those of `why`."""
    assert why.strips
    assert overlap(why.mask, other.mask[rows]) >= 0.9
    assert other.mask.sum() == other.mask[rows].sum()
    assert torch.tensor(other.feature_totals)[rows].tolist() == pytest.approx(
        why.feature_totals, abs=0.05 * abs(why.value - why.reference)
    )


@few
@given(scenes(), st.sampled_from([0, 0.3, -0.1]))
def test_signs_and_sizes_are_those_of_exact_shapley_values(scene, interaction):
    def model(x):
        return scene.linear(x) + interaction * scene.heights(x)[:, :2].prod(1)

    def worth(present):
        return float(model((scene.x * cells(scene.x, *(scene.events[each] for each in present)))[None]))

    exact = shapley_values(len(scene.events), worth)
    why = explain(model, scene.x, 0.0)
    assert by_event(why, scene.events) == pytest.approx(exact, rel=0.1)
    assert all(strip.contribution > 0 for strip in why.strips)
    assert all(strip.contribution < 0 for strip in why.against)


@few
@given(scenes(), st.integers(1, 20), st.sampled_from([(0, 1), (0, 50), (1000, 5)]))
def test_ignored_features_change_nothing(scene, count, level_and_spread):
    level, spread = level_and_spread
    wider = torch.cat([level + spread * noise(count, STEPS, seed=100), scene.x])
    other = explain(lambda x: scene.excess(x[:, count:]), wider)
    assert_alike(explain(scene.excess, scene.x), other, slice(count, None))


@few
@given(scenes(), st.lists(st.sampled_from([(1, 0), (1e-3, 0), (500, 0), (1.8, 32), (-2, 7)]), min_size=4, max_size=4))
def test_a_change_of_units_changes_nothing(scene, units):
    scale, shift = torch.tensor(units).T[:, :, None]
    other = explain(lambda x: scene.excess((x - shift) / scale), scene.x * scale + shift)
    assert_alike(explain(scene.excess, scene.x), other)


@few
@given(scenes(), st.permutations(range(FEATURES)))
def test_the_order_of_features_changes_nothing(scene, order):
    back = torch.tensor(order).argsort()
    assert_alike(explain(scene.excess, scene.x), explain(lambda x: scene.excess(x[:, back]), scene.x[order]), back)


@few
@given(scenes(), st.sampled_from([0, 2]))
def test_for_a_linear_model_a_background_gives_what_its_mean_gives(scene, height):
    data = 0.5 * noise(8, FEATURES, STEPS, seed=100)
    data[:2] += height * cells(scene.x, *scene.events)  # some of the ordinary samples have the events too
    why, other = (explain(scene.linear, scene.x, each) for each in (data.mean(0, keepdim=True), Background(data)))
    assert_alike(why, other)
    assert by_event(other, scene.events) == pytest.approx(by_event(why, scene.events), rel=0.05)
    assert other.reference == pytest.approx(why.reference, abs=1e-4)


@few
@given(scenes(), st.sampled_from([torch.clone, torch.square, torch.tanh]), st.sampled_from([None, 0.0, "background"]))
def test_totals_of_an_additive_model_are_within_five_percent(scene, curve, baselines):
    weights = torch.tensor([1.0, -0.5, 2, 0.3])
    x, data = scene.x + 0.3, 0.2 * noise(8, FEATURES, STEPS, seed=100)  # a little evidence in every cell

    def terms(x):
        return curve(x).sum(2) * weights

    why = explain(lambda x: terms(x).sum(1), x, Background(data) if baselines == "background" else baselines)
    exact = terms(x[None])[0] - terms(data if why.draws else why.baselines[None]).mean(0)
    assert list(why.totals) == list(why.feature_names)
    assert list(why.totals.values()) == pytest.approx(exact.tolist(), rel=0.05, abs=0.005 * float(exact.abs().max()))


@few
@given(scenes(), st.sampled_from([0, 4, 9]), st.sampled_from([None, 0.0]))
def test_every_number_can_be_recomputed_through_without(scene, period, baselines):
    x = torch.cat([scene.x, (2 * wave(STEPS, 36) + (wave(STEPS, period) if period else 1))[None]])

    def model(x):
        last = power(x[:, -1], period).mean(1) if period else x[:, -1].mean(1)
        return (scene.linear(x) * (1 + last) / 2)[:, None]

    def output(sample):
        return float(model(sample[None]))

    why = explain(model, x, baselines, target=0)
    strips, close = why.strips + why.against, {"rel": 1e-3, "abs": 1e-3}
    assert why.strips
    assert why.without([]).equal(x)
    assert why.mask.bool().equal(cells(x, *places(why.strips)))
    assert (why.value, why.reference) == pytest.approx((output(x), output(why.baselines)), **close)
    left = output(why.without(why.strips))
    assert (why.masked_value, float(why.masked_prediction), why.value - why.score) == pytest.approx([left] * 3, **close)
    for strip in why.strips:
        assert strip.effect == pytest.approx(output(why.without(set(why.strips) - {strip})) - left, **close)
    assert why.reference + sum(strip.contribution for strip in strips) + why.rest == pytest.approx(why.value, **close)

    def worth(present):
        """The last player is the rest: all that still differs from the baseline once every strip is out."""
        sample = why.without([strip for number, strip in enumerate(strips) if number not in present])
        return output(sample if len(strips) in present else sample - why.without(strips) + why.baselines)

    if len(strips) <= 3:
        exact = shapley_values(len(strips) + 1, worth)
        assert [*(strip.contribution for strip in strips), why.rest] == pytest.approx(exact, **close)
