"""Shapley values against their definition: the mean gain on joining, over all orders."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from captum_cgs.search import _shapley as shapley


def by_definition(game, players):
    gains = np.zeros(players)
    orders = list(permutations(range(players)))
    for order in orders:
        joined = np.zeros(players, bool)
        for player in order:
            gains[player] -= game(joined)
            joined[player] = True
            gains[player] += game(joined)
    return gains / len(orders)


def estimate(estimator, game):
    return estimator.weights @ np.array([game(coalition) for coalition in estimator.coalitions])


@given(st.integers(1, 5), st.integers(0, 99))
def test_exact_values_of_any_game(players, seed):
    table = np.random.default_rng(seed).normal(size=(2,) * players)

    def game(coalition):
        return table[tuple(coalition.astype(int))]

    assert estimate(shapley.exact(players), game) == pytest.approx(by_definition(game, players))
    total = game(np.ones(players, bool)) - game(np.zeros(players, bool))
    assert estimate(shapley.sampled(players, 2, np.random.default_rng(seed)), game).sum() == pytest.approx(total)


@given(st.integers(0, 99))
def test_one_pair_of_orders_is_exact_where_players_interact_in_twos(seed):
    rng = np.random.default_rng(seed)
    pairs = rng.normal(size=(5, 5))

    def game(coalition):
        return coalition @ pairs @ coalition

    assert estimate(shapley.sampled(5, 2, rng), game) == pytest.approx(by_definition(game, 5))
