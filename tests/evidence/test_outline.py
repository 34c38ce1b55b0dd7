"""The best mask and its runs, against trying every mask."""

from itertools import groupby, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from captum_cgs._evidence.outline import best_mask, best_runs

rngs = st.integers(0, 2**32).map(np.random.default_rng)


def earnings(masks, gains, edges):
    return np.where(masks, gains, 0).sum(-1) - (masks[..., 1:] != masks[..., :-1]) @ edges[1:]


def brute_force(gains, edges):
    masks = np.array(list(product([False, True], repeat=len(gains))))
    return masks[earnings(masks, gains, edges).argmax()]


def runs_of(mask, linked):
    lanes = (~linked).cumsum()
    groups = (list(group) for (inside, _), group in groupby(range(len(mask)), lambda n: (mask[n], lanes[n])) if inside)
    return [(group[0], group[-1] + 1) for group in groups]


@given(rngs, st.integers(1, 10), st.sampled_from([0, 0.3, 3]))
def test_no_mask_earns_more_than_the_best(rng, size, price):
    gains, edges = rng.normal(size=size), price * rng.random(size)
    gains[rng.random(size) < 0.1] = -np.inf
    expected = earnings(brute_force(gains, edges), gains, edges)
    assert earnings(best_mask(gains, edges), gains, edges) == pytest.approx(expected)


@given(rngs, st.integers(1, 10))
def test_runs_for_come_first_and_runs_against_take_what_is_left(rng, size):
    shares, costs, edges = rng.normal(size=size), 0.3 * rng.random(size), rng.random(size)
    linked = (rng.random(size) < 0.8) & (np.arange(size) > 0)
    supports = brute_force(shares - costs, edges * linked)
    opposes = brute_force(np.where(supports, -np.inf, -shares - costs), edges * linked)
    assert best_runs(shares, costs, edges, linked) == runs_of(supports, linked) + runs_of(opposes, linked)


@pytest.mark.parametrize(("edge", "runs"), [(0.4, [(1, 3), (4, 6)]), (0.6, [(1, 6)])])
def test_a_gap_is_bridged_where_it_costs_less_than_two_edges(edge, runs):
    shares = np.array([0.0, 3, 3, 0, 3, 3, 0])
    assert best_runs(shares, np.ones(7), np.full(7, edge), np.arange(7) > 0) == runs
