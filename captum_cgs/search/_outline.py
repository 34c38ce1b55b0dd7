"""Turn each slot's share of a prediction into strips that are as large as the evidence."""

from typing import NamedTuple

import torch
from torch import Tensor

from captum_cgs.search._lattice import Lattice
from captum_cgs.search._selection import worth

# A cell's price is a part of the evidence's mean share plus a few times the median share, up to a ceiling.
_OF_MEAN, _OF_MEDIAN, _CEILING = 0.2, 3.5, 0.37
_EDGE = 0.58  # in mean shares; half of that where the evidence is scattered
_LONG_EVENT = 30  # slots, beyond which edges cost more in a long series
_FAINT_PRICE, _FAINT_SUM = 0.25, 0.5  # a strip at this part of the price counts if it adds this part to the evidence
_CONSTANT_SUM = 0.15  # likewise, for a feature that never changes
_SPIKE = 0.8  # of a strip's share
_STRAYS = 1.9  # times as far as usual
_SPREAD_SLOTS, _SPREAD_GAIN = 1.2, 3.0


class Level(NamedTuple):
    """How strong the evidence is."""

    mean: Tensor  # (samples, 1): the share of one of its units
    price: Tensor  # (samples, 1): the share that a unit must have to belong to it
    slots: Tensor  # (samples, slots): those that have


def level(lattice: Lattice, shares: Tensor) -> Level:
    """Start from the peak, and go from mean to price and back until they settle."""
    smooth, median = lattice.smoothed(shares / lattice.cost.clamp(min=1), 1), _median_size(lattice, shares)
    mean = 0.7 * smooth.amax(1, keepdim=True)
    for _ in range(4):
        price = torch.minimum(_OF_MEAN * mean + _OF_MEDIAN * median, _CEILING * mean).clamp(min=1e-20)
        units = (smooth > price) * lattice.cost
        mean = (smooth * units).sum(1, keepdim=True) / units.sum(1, keepdim=True).clamp(min=1)
    return Level(mean, price, smooth > price)


def outline(lattice: Lattice, shares: Tensor, edge_price: float) -> Tensor:
    """(samples, slots): 1 on the strips that speak for what is explained, and -1 on those that speak against it."""
    # Evidence in one or two features is an event with ends to find. In four or more it is a scatter of small parts.
    stretches = (_stretch_sums(lattice, level(lattice, shares).slots) > 0) & ~lattice.linked
    scatter = ((stretches.sum(1, keepdim=True) - 2) / 2).clamp(0, 1).float()
    helping, hurting = (_as_events(lattice, side).lerp(side, scatter) for side in (shares, -shares))

    mean, price, slots = level(lattice, helping)
    # A scatter has no natural end, so its price rises with its size.
    price = price * (1 + scatter * (0.2 + 2.5 * slots.float().mean(1, keepdim=True)).clamp(max=0.7))
    # The other side is worth showing only where it is about as strong as the evidence.
    other = level(lattice, hurting)
    # Beside a sharp event, a long and faint one may hold as much, so look again just above the median.
    low = (_OF_MEDIAN * _median_size(lattice, shares)).clamp(_FAINT_PRICE * price, price)
    prices, means = (
        torch.cat([price, low, other.price.maximum(price)]),
        torch.cat([mean, mean, other.mean.maximum(mean)]),
    )
    if lattice.is_sparse:  # screening has ruled out noise, so faint units count too
        prices, means = prices / 20, means / 4
    length = (slots.sum(1, keepdim=True) / _LONG_EVENT).clamp(1, max(1, lattice.space.steps / 200)).sqrt()
    edges = means * (edge_price * _EDGE * length * (1 - scatter / 2)).repeat(3, 1)
    net = torch.cat([helping, helping, hurting]) - prices * lattice.cost
    strong, faint, against = _best_masks(lattice, net, edges).chunk(3)

    total = (shares * strong).sum(1, keepdim=True)
    faint = faint & (_run_sums(lattice, faint, shares) > _FAINT_SUM * total) & (_run_sums(lattice, faint, strong) == 0)
    if lattice.is_sparse:
        return torch.where(strong | faint, 1, -against.long())
    sides = torch.where(_down_to_spikes(lattice, strong | faint, shares), 1, -against.long())
    return _with_constants_whole(lattice, sides, shares, total)


def _down_to_spikes(lattice: Lattice, masks: Tensor, shares: Tensor) -> Tensor:
    """Where one slot holds nearly all of a strip's share, its neighbours came along only by smoothing."""
    spikes = masks & (shares > _SPIKE * _run_sums(lattice, masks, shares.abs()))
    return masks & (spikes | (_run_sums(lattice, masks, spikes) == 0))


def _best_masks(lattice: Lattice, net: Tensor, edges: Tensor) -> Tensor:
    # The end of a series is no edge, but that is no reason to reach for it.
    net = net - edges * ((net < 0) & (lattice.linked ^ lattice.linked.roll(-1)))
    lanes = 1 if lattice.links[:: lattice.width].any() else len(lattice) // lattice.width
    value = worth(net.view(len(net), lanes, -1), edges[:, 0], lattice.linked.view(lanes, -1))
    return (value.flatten(1) > 0) & (lattice.cost > 0)


def _spread(lattice: Lattice, shares: Tensor) -> Tensor:
    """Let a slot have its part of the neighbours' shares, by how far each lies from the baseline.

    A network needs the ends of an event least, though they are as unusual as its middle. A slot with no share of
    its own gets none this way.
    """
    distance = lattice.distance + lattice.smoothed(lattice.distance, lattice.width) / 10 + 1e-12
    fair = distance * lattice.smoothed(shares / lattice.smoothed(distance, _SPREAD_SLOTS), _SPREAD_SLOTS)
    return shares.maximum(fair.minimum(_SPREAD_GAIN * shares.abs()))


def _as_events(lattice: Lattice, shares: Tensor) -> Tensor:
    """Shares to outline events by. A run far from its feature's level is one, even if cells push both ways."""
    spread = _spread(lattice, shares)
    if lattice.is_sparse:
        return spread
    lanes = lattice.change.unflatten(1, (-1, lattice.width))
    strays = lattice.smoothed((lanes - middle(lanes)).abs().flatten(1), 0.6).view_as(lanes)
    excess = (strays / (_STRAYS * middle(strays) + 1e-6)).flatten(1)
    is_event = (excess > 1) & (_run_sums(lattice, excess > 1, shares) > 0)
    return torch.where(is_event, spread.maximum(shares.abs()) * excess.clamp(max=2), spread)


def middle(values: Tensor) -> Tensor:
    """The upper median along the last axis, which stays as an axis."""
    return values.sort(-1).values[..., values.shape[-1] // 2, None]


def _with_constants_whole(lattice: Lattice, sides: Tensor, shares: Tensor, total: Tensor) -> Tensor:
    """Among features that vary, one that never does, such as age, is a single fact.

    It may be constant by chance, though, so where a model reads only a few of its steps, those stay the answer.
    """
    moves = ((lattice.change - lattice.change.roll(1, 1)).abs() > 1e-6 * lattice.distance) & lattice.linked
    varies, outlined, own = (_stretch_sums(lattice, each) for each in (moves, sides != 0, shares))
    counts = (outlined > lattice.steps / 4) | ((outlined == 0) & (own.abs() > _CONSTANT_SUM * total) & (total > 0))
    return sides.where(~(counts & (varies == 0) & moves.any(1, keepdim=True)), own.sign().long())


def _run_sums(lattice: Lattice, masks: Tensor, values: Tensor) -> Tensor:
    """For each slot of a mask, the sum of `values` over the run that holds it."""
    run, values = (~(masks & masks.roll(1, 1) & lattice.linked)).cumsum(1) - 1, values.float()
    return torch.zeros_like(values).scatter_add(1, run, values).gather(1, run)


def _stretch_sums(lattice: Lattice, values: Tensor) -> Tensor:
    return _run_sums(lattice, torch.ones_like(values, dtype=torch.bool), values)


def _median_size(lattice: Lattice, shares: Tensor) -> Tensor:
    """(samples, 1): of a unit's share. Units that are not live count as zero."""
    sizes, order = (shares / lattice.cost.clamp(min=1)).abs().sort(1, descending=True)
    return (sizes * (lattice.cost[order].cumsum(1) > len(lattice.space) / 2)).amax(1, keepdim=True)
