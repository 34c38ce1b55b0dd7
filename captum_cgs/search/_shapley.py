"""Shapley values, as sums over coalitions: exact for a few players, and from sampled orders for more."""

from functools import lru_cache
from math import ceil, comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Estimator(NamedTuple):
    """The Shapley values are `weights @ values`, given the game's value for each of `coalitions`."""

    coalitions: NDArray[np.bool_]  # (coalitions, players)
    weights: NDArray[np.float64]  # (players, coalitions)


@lru_cache(maxsize=16)
def exact(players: int) -> Estimator:
    """φ[i] = Σ over coalitions S without i of (v(S + i) - v(S)) / (n C(n - 1, |S|))."""
    coalitions = (np.arange(2**players)[:, None] >> np.arange(players) & 1).astype(bool)
    others = coalitions.sum(1, keepdims=True) - coalitions
    shares = np.array([1 / (players * comb(players - 1, size)) for size in range(players)])
    return Estimator(coalitions, (np.where(coalitions, 1, -1) * shares[others]).T)


def sampled(players: int, orders: int, rng: np.random.Generator) -> Estimator:
    """Each player's mean gain on joining, in random `orders`, each with its reverse.

    The values add up as the exact ones do, and equal them unless three or more players interact.
    """
    places = np.stack([rng.permutation(players) for _ in range(ceil(orders / 2))])
    places = np.concatenate([places, players - 1 - places])[:orders, None]
    sizes = np.arange(players + 1)[:, None]
    weights = ((places + 1 == sizes) * 1.0 - (places == sizes)) / len(places)
    return Estimator((places < sizes).reshape(-1, players), weights.reshape(-1, players).T)
