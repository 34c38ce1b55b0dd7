"""Turn each slot's share of a prediction into strips that are as large as the evidence."""

from typing import NamedTuple

import torch
from torch import Tensor

from captum_cgs.search._lattice import Lattice
from captum_cgs.search._selection import worth

# A cell must earn part of the mean share of the evidence, plus a few times the median share of all cells.
K = dict(of_level=0.27, of_median=3.5, cap=0.45, spread=1.5, gain=3.0, eps=0.1, cost=0.55, weak=0.25, sec=0.5, whole=1)


class Level(NamedTuple):
    """How strong the evidence is, as (samples, 1) tensors."""

    mean: Tensor  # the share of one of its cells
    price: Tensor  # the share that a cell must have to belong to it
    slots: Tensor  # how many do


def level(lattice: Lattice, shares: Tensor) -> Level:
    """Start from the peak, and go from mean to price and back until they settle."""
    per_cell = shares / lattice.cost.clamp(min=1)
    smooth, usual = lattice.smoothed(per_cell, 1), _usual(lattice, per_cell)
    mean = 0.7 * smooth.amax(1, keepdim=True)
    for _ in range(4):
        price = torch.minimum(K["of_level"] * mean + K["of_median"] * usual, K["cap"] * mean).clamp(min=1e-20)
        cells = (smooth > price) * lattice.cost
        mean = (smooth * cells).sum(1, keepdim=True) / cells.sum(1, keepdim=True).clamp(min=1)
    return Level(mean, price, (smooth > price).sum(1, keepdim=True))


def outline(lattice: Lattice, shares: Tensor, edge_price: float) -> Tensor:
    """(samples, slots): 1 on the strips that speak for what is explained, and -1 on those that speak against it."""
    sides = torch.cat([_spread(lattice, shares), _spread(lattice, -shares)])
    mean, price, slots = level(lattice, sides)
    # The other side is worth showing only where it is about as strong as the evidence.
    mean, price = (values.maximum(values[: len(shares)].repeat(2, 1)) for values in (mean, price))
    if lattice.is_sparse:  # screening has ruled out noise, so faint cells count too
        mean, price = mean / 4, price / 20
    stretch = (
        (slots[:, 0] / 30).clamp(1, max(1, lattice.space.steps / 200)).sqrt()
    )  # long events read best in one piece
    edges = K["cost"] * edge_price * stretch * mean[:, 0]
    # Beside a sharp event, a long and faint one may hold as much, so look again just above the usual share.
    own = len(shares)
    low = (K["of_median"] * _usual(lattice, shares / lattice.cost.clamp(min=1))).clamp(
        price[:own] * K["weak"], price[:own]
    )
    net = torch.cat([sides, sides[:own]]) - torch.cat([price, low]) * lattice.cost
    edges = torch.cat([edges, edges[:own]])
    # The end of a series is no edge, but that is no reason to reach for it.
    net = net - edges[:, None] * ((net < 0) & (lattice.linked ^ lattice.linked.roll(-1)))
    lanes = len(lattice) // lattice.width if not lattice.links[:: lattice.width].any() else 1
    value = worth(net.view(len(net), lanes, -1), edges, lattice.linked.view(lanes, -1))
    strong, against, faint = ((value.flatten(1) > 0) & (lattice.cost > 0)).chunk(3)
    is_large = _run_sums(lattice, faint, shares) > K["sec"] * (shares * strong).sum(1, keepdim=True)
    speaks_for = strong | (faint & is_large & (_run_sums(lattice, faint, strong.float()) == 0))
    found = speaks_for.long() - (against & ~speaks_for).long()
    return _with_constants_whole(lattice, found, shares) if K["whole"] else found


def _with_constants_whole(lattice: Lattice, sides: Tensor, shares: Tensor) -> Tensor:
    """Among features that vary, one that never does, such as age, is a single fact: no step of it is special."""
    everything = torch.ones_like(sides, dtype=torch.bool)
    moves = ((lattice.change - lattice.change.roll(1, 1)).abs() > 1e-6 * lattice.distance) & lattice.linked
    varies, touched, total = (_run_sums(lattice, everything, each.float()) for each in (moves, sides != 0, shares))
    # Without a Background it may be constant by chance, and a model that reads just its last steps should show that.
    least = 0 if lattice.guide.draws else lattice.steps / 4
    is_whole = (varies == 0) & (touched > least) & moves.any(1, keepdim=True) & (not lattice.is_sparse)
    return sides.where(~is_whole, total.sign().long())


def _run_sums(lattice: Lattice, masks: Tensor, values: Tensor) -> Tensor:
    """For each slot of a mask, the sum of `values` over the run that holds it."""
    run = (~(masks & masks.roll(1, 1) & lattice.linked)).cumsum(1) - 1
    return torch.zeros_like(values).scatter_add(1, run, values).gather(1, run)


def _spread(lattice: Lattice, shares: Tensor) -> Tensor:
    """Let a slot have its part of the neighbours' shares, by how far each lies from the baseline.

    A network needs the ends of an event least, though they are as unusual as its middle. A slot with no share of
    its own gets none this way.
    """
    distance = lattice.distance + K["eps"] * lattice.smoothed(lattice.distance, lattice.width) + 1e-12
    fair = distance * lattice.smoothed(shares / lattice.smoothed(distance, K["spread"]), K["spread"])
    return shares.maximum(fair.minimum(K["gain"] * shares.abs()))


def _usual(lattice: Lattice, per_cell: Tensor) -> Tensor:
    """The size of the median cell's share. Units that are not live count as zero."""
    sizes, order = per_cell.abs().sort(1, descending=True)
    beyond = lattice.cost[order].cumsum(1) > lattice.space.cost.sum() / 2
    return (sizes * beyond).amax(1, keepdim=True)
