"""The default question: which strips are the evidence for a prediction.

Masks are tried in pairs. For a set of slots, the response is the value with only that set kept, less the value with
only that set masked. That credits a slot both for being enough and for being needed, and interactions of even order
cancel. Regressed on the sets, coded as +1 and -1, it gives each slot's share of the prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from captum_cgs.search._archive import Archive, Findings
from captum_cgs.search._lattice import Lattice
from captum_cgs.search._loop import BatchStage
from captum_cgs.search._outline import level, middle, outline
from captum_cgs.search._requests import Asking
from captum_cgs.search._space import MOST_UNITS
from captum_cgs.search._surrogate import Prior, Surrogate, posterior, power

SLOTS_AFTER_SURVEY = 768
_FIRST_ROUND, _LATER_ROUND = 0.29, 32  # a part of all pairs, and a number of pairs
_ROWS_FOR_BOTH = 480  # a smaller budget tries pairs with a Background's calm composite alone
_FIRST_NOISE, _NOISE_RANGE = 0.05, (3e-4, 3.0)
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
        gains = lattice.to_units(shares, shared=True) * scale.cpu().numpy()
        return [Findings(settled=True, gains=own, sides=side) for own, side in zip(gains, sides, strict=True)]


def affordable_pairs(archive: Archive) -> int:
    return archive.remaining * archive.guide.rows_per_mask // (2 * _baselines(archive))


def estimate_shares(
    lattice: Lattice, surrogate: Surrogate, pairs: int, rng: np.random.Generator
) -> Asking[tuple[Tensor, Tensor]]:
    """Each slot's share, (samples, slots), in multiples of a scale, (samples, 1).

    A first round covers all slots. Each later one looks closer at what has been found.
    """
    first = max(round(_FIRST_ROUND * pairs), min(pairs, 24))
    stops = np.linspace(first, pairs, 1 + -(-(pairs - first) // _LATER_ROUND)).round().astype(int).tolist()
    prior, samples, baselines = Prior(surrogate, lattice), len(lattice.archives), _baselines(lattice.archives[0])
    if lattice.hint is not None:
        prior.amplitude = (_nearness(lattice, lattice.hint) + 0.1).sqrt()
    design = lattice.change.new_empty(samples, len(lattice), pairs)
    noise, responses = lattice.change.new_full((samples, 1), _FIRST_NOISE), []

    # The first round is the same for every seed, so that seeds agree more, unless it adds to an earlier search.
    kept = _blocks(lattice, first, (3, 4), (0.1, 0.5), np.random.default_rng(0) if lattice.hint is None else rng)
    kept[0] = True  # the whole way from the reference to the prediction
    kept = kept.expand(samples, -1, -1)
    for start, stop, following in zip([0, *stops], stops, [*np.diff(stops).tolist(), 1], strict=False):
        design[..., start:stop].copy_(kept.mT).mul_(2).sub_(1)
        responses.append((yield from _responses(lattice, kept, start, baselines)))
        observed = torch.cat(responses, 2)
        scale = observed.nan_to_num(0).abs().amax((1, 2), keepdim=True).clamp(min=torch.finfo(observed.dtype).tiny)
        fit = posterior(prior, design[..., :stop], (observed / scale).float(), noise, following, rng, hint=lattice.hint)
        weights = _clarity(lattice, fit.mean)
        shares = (weights * fit.mean).sum(1)
        if stop < pairs:
            noise = (noise * (weights[..., 0] * fit.excess_noise).sum(1, keepdim=True)).clamp(*_NOISE_RANGE)
            nearness = _nearness(lattice, shares)
            prior.amplitude = _amplitude(lattice, nearness)
            deviations = (weights * fit.scale).sum(1, keepdim=True) * fit.deviations
            kept = _next_sets(lattice, shares, deviations, nearness > _REGION, rng)
    return shares, scale[:, 0]


def _baselines(archive: Archive) -> int:
    """How many a pair is tried with."""
    return 2 if archive.guide.draws and archive.remaining * archive.guide.rows_per_mask >= _ROWS_FOR_BOTH else 1


def _responses(lattice: Lattice, kept: Tensor, done: int, baselines: int) -> Asking[Tensor]:
    """(samples, baselines, pairs), with NaN where the model failed.

    A Background gives two baselines: its draws in turn, and its calm composite, which adds no events of its own.
    """
    count, draws = kept.shape[1], lattice.guide.draws
    turns = [(done + np.arange(count)) % max(draws, 1), np.full(count, draws)][-baselines:]
    reading = yield from lattice.evaluate(torch.cat([~kept, kept] * baselines, 1), np.repeat(turns, 2, 0).ravel())
    values = reading.values.masked_fill(reading.scores.isinf(), torch.nan).unflatten(1, (baselines, 2, count))
    return values[:, :, 0] - values[:, :, 1]


def _clarity(lattice: Lattice, shares: Tensor) -> Tensor:
    """Weights for (samples, baselines, slots) shares, high for the baseline under which a few slots stand out."""
    if shares.shape[1] == 1:
        return torch.ones_like(shares[..., :1])
    smooth = lattice.smoothed(shares, 1)
    median = middle(smooth.abs())
    clear = (smooth - 3 * median).clamp(min=0).sum(2, keepdim=True) / smooth.abs().sum(2, keepdim=True).clamp(min=1e-20)
    # Where nothing stands out, the draws decide: they are what contributions are measured against.
    weights = power(clear + lattice.tensor([[0.02], [0.0]]), 4)
    return weights / weights.sum(1, keepdim=True)


def _nearness(lattice: Lattice, shares: Tensor) -> Tensor:
    """From 0 to 1, how near each slot is to the largest shares. Those against count for less."""
    return _up_to_one(lattice.smoothed(shares.maximum(-0.4 * shares), 2))


def _amplitude(lattice: Lattice, nearness: Tensor) -> Tensor:
    """Expect large shares near those found, and a little at the same time in other features."""
    return (nearness + 0.02).sqrt() * power(_up_to_one(lattice.mean_over_lanes(nearness)) + 0.02, 0.2)


def _up_to_one(values: Tensor) -> Tensor:
    return values / values.amax(1, keepdim=True).clamp(min=1e-20)


def _next_sets(
    lattice: Lattice, shares: Tensor, deviations: Tensor, region: Tensor, rng: np.random.Generator
) -> Tensor:
    """Random parts of the region found so far, or outlines of posterior draws at various prices.

    A saturated network shows the ends of an event only when little else is kept, so small evidence is taken apart.
    Evidence that is spread wide has too many parts for that, and its shares are best measured near the answer.
    """
    count = deviations.shape[1]
    _, price, slots = level(lattice, shares)
    prices = (price * lattice.cost)[:, None] * lattice.tensor(np.exp(rng.uniform(-0.8, 1, (count, 1))))
    outlines = lattice.smoothed(shares[:, None].add(deviations, alpha=0.8), 1) > prices
    parts = region[:, None] & _blocks(lattice, count, (2, 5), (0.1, 0.9), rng)
    share_of_parts = 1 / (1 + (slots.sum(1, keepdim=True) / _SMALL_EVIDENCE) ** 2)
    return torch.where((lattice.tensor((np.arange(count) + 0.5) / count) < share_of_parts)[..., None], parts, outlines)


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
