"""The default question: which strips are the evidence for a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from captum_cgs.search._archive import Archive, Findings
from captum_cgs.search._lattice import Lattice
from captum_cgs.search._loop import BatchStage
from captum_cgs.search._outline import level, outline
from captum_cgs.search._pairs import affordable_pairs, choose_baselines, responses
from captum_cgs.search._regression import Regression
from captum_cgs.search._requests import Asking
from captum_cgs.search._space import MOST_UNITS
from captum_cgs.search._surrogate import Prior, Surrogate, power

SLOTS_AFTER_SURVEY = 768
_FIRST_ROUND, _LATER_ROUND = 0.29, 32  # a part of all pairs, and a number of pairs
_REGION = 0.15  # of the peak's nearness
_SMALL_EVIDENCE = 24  # slots, at which half of a round's sets take it apart


@dataclass(frozen=True)
class Evidence(BatchStage):
    """Estimate each slot's share from pairs of masks, and outline the strips whose shares stand out."""

    surrogate: Surrogate = Surrogate()
    pairs: int = 264  # a budget may allow up to twice as many
    edge_price: float = 1.0

    def __call__(self, archives: Sequence[Archive], rng: np.random.Generator) -> Asking[list[Findings] | None]:
        first = archives[0]
        if first.space.area is not None:
            return None
        lattice = Lattice(archives, SLOTS_AFTER_SURVEY if first.space.is_large else MOST_UNITS)
        wanted = self.pairs * 7 // 8 if first.guide.draws else self.pairs
        pairs = min(wanted if first.budget is None else 2 * wanted, affordable_pairs(first), 8 + 8 * len(lattice))
        if pairs < 2:
            return None
        shares, scale = yield from estimate_shares(lattice, self.surrogate, pairs, rng)
        sides = lattice.to_units(outline(lattice, shares, self.edge_price))
        return [
            Findings(settled=True, gains=gains * abs(unit), sides=side, direction=-1 if unit < 0 else 1)
            for gains, side, unit in zip(lattice.to_units(shares, shared=True), sides, scale.tolist(), strict=True)
        ]


def estimate_shares(
    lattice: Lattice, surrogate: Surrogate, pairs: int, rng: np.random.Generator
) -> Asking[tuple[Tensor, Tensor]]:
    """Each slot's share, (samples, slots), in multiples of a scale, (samples,), which is negative if they turned.

    A first round covers all slots. Each later one looks closer at what has been found.
    """
    is_warm, is_calm = lattice.hint is not None, choose_baselines(lattice)
    first = max(round(_FIRST_ROUND * pairs), min(pairs, 12 if is_warm else 24))
    stops = np.linspace(first, pairs, 1 + -(-(pairs - first) // _LATER_ROUND)).round().astype(int)
    regression = Regression(Prior(surrogate, lattice), is_calm.shape[1], first, pairs)
    if lattice.hint is not None:
        regression.prior.amplitude = (_nearness(lattice, lattice.hint) + 0.05).sqrt()

    # The first round is the same for every seed, so that seeds agree more, unless it adds to an earlier search.
    kept = _blocks(lattice, first, (3, 4), (0.1, 0.5), rng if is_warm else np.random.default_rng(0))
    kept[0] = True  # the whole way from the reference to the prediction
    kept, scatter = kept.expand(len(is_calm), -1, -1), torch.zeros_like(lattice.change[:, :1])
    for following in np.diff(stops).tolist():
        regression.add(kept, (yield from responses(lattice, kept, regression.count, is_calm)))
        shares, deviations = regression.fit(following, scatter, rng)
        nearness, found = _nearness(lattice, shares), level(lattice, shares)
        scatter = 1 - 1 / (1 + (found.slots.float().sum(1, keepdim=True) / _SMALL_EVIDENCE) ** 2)
        regression.prior.amplitude = _amplitude(lattice, nearness)
        draws = shares[:, None].add(deviations, alpha=0.8)
        kept = _next_sets(lattice, draws, found.price, nearness > _REGION, scatter, rng)
    regression.add(kept, (yield from responses(lattice, kept, regression.count, is_calm)))
    return regression.fit(1, scatter, rng)[0], regression.scale


def _nearness(lattice: Lattice, shares: Tensor) -> Tensor:
    """From 0 to 1, how near each slot is to the largest shares. Those against count for less."""
    return _up_to_one(lattice.smoothed(shares.maximum(-0.4 * shares), 2))


def _amplitude(lattice: Lattice, nearness: Tensor) -> Tensor:
    """Expect large shares near those found, and a little at the same time in other features."""
    return (nearness + 0.02).sqrt() * power(_up_to_one(lattice.mean_over_lanes(nearness)) + 0.02, 0.2)


def _up_to_one(values: Tensor) -> Tensor:
    return values / values.amax(1, keepdim=True).clamp(min=1e-20)


def _next_sets(
    lattice: Lattice, draws: Tensor, price: Tensor, region: Tensor, scatter: Tensor, rng: np.random.Generator
) -> Tensor:
    """Random parts of the region found so far, or outlines of posterior draws at various prices.

    A saturated network shows the ends of an event only when little else is kept, so small evidence is taken apart.
    Evidence that is spread wide has too many parts for that, and its shares are best measured near the answer.
    """
    count = draws.shape[1]
    prices = (price * lattice.cost)[:, None] * lattice.tensor(np.exp(rng.uniform(-0.8, 1, (count, 1))))
    outlines = lattice.smoothed(draws, 1) > prices
    parts = region[:, None] & _blocks(lattice, count, (2, 5), (0.1, 0.9), rng)
    is_outline = lattice.tensor((np.arange(count) + 0.5) / count) < scatter
    return torch.where(is_outline[..., None], outlines, parts)


def _blocks(
    lattice: Lattice, count: int, lengths: tuple[int, int], cover: tuple[float, float], rng: np.random.Generator
) -> Tensor:
    """(count, slots) booleans. Each row has blocks of one length, and keeps its own share of them."""
    shortest, longest = lengths if lattice.steps >= 16 else (1, 2)
    length, stretch = rng.integers(shortest, longest + 1, (count, 1)), np.cumsum(~lattice.links) - 1
    # Shifting each stretch by two lengths and a random phase keeps its blocks apart from its neighbours'.
    shifts = 2 * length * np.arange(stretch[-1] + 1) + rng.integers(length, size=(count, stretch[-1] + 1))
    block = (np.arange(len(lattice)) + shifts[:, stretch]) // length
    kept = rng.random((count, block.max() + 1), np.float32) < rng.uniform(*cover, (count, 1))
    return torch.from_numpy(np.take_along_axis(kept, block, 1)).to(lattice.guide.device)
