"""Turn a gain for each slot into strips."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, max_pool1d, pad

from captum_cgs.search._lattice import Lattice


@dataclass(frozen=True)
class Selection:
    """What edges cost, in a mask that fills an area.

    Area has a price: the gain of the last cell that fits. An edge costs `edge_cells` such cells, so edges are free
    while area is to spare. A mask may have an edge for every `cells_per_edge` cells of the area, or `free_edges`.
    """

    edge_cells: float = 0.25
    cells_per_edge: float = 2.4
    free_edges: int = 8

    def most_edges(self, lattice: Lattice) -> float:
        stretch = max(1, lattice.space.steps / 400) ** 0.5  # long series read best with longer strips
        return max(self.free_edges, 1 + (lattice.space.area or 0) / (self.cells_per_edge * stretch))


FREE_EDGES = Selection(edge_cells=0, cells_per_edge=1e-9)


def worth(net: Tensor, edge_price: Tensor, linked: Tensor) -> Tensor:
    """For each slot, the best total with it in the mask, less the best total with it out.

    A mask's total is the sum of its slots' `net` gains, (masks, lanes, steps), less `edge_price`, (masks,), for each
    edge between slots that are `linked`, (lanes, steps). The best mask holds the slots of positive worth.
    """
    # Time first, then direction, so that each step below is two calls on contiguous memory.
    forward = net.flatten(0, 1).T.contiguous()
    totals = torch.stack([forward, forward.flip(0)], 1).unflatten(2, net.shape[:2])
    links = torch.stack([linked.T[1:], linked.T[1:].flip(0)], 1)[:, :, None].to(net.dtype)
    most = edge_price[:, None].expand_as(totals[0]).contiguous()
    steps, least, carried = totals.unbind(), -most, torch.empty_like(most)
    for before, total, link in zip(steps, steps[1:], links, strict=False):
        total.addcmul_(torch.clamp(before, least, most, out=carried), link)
    both = (totals[:, 0] + totals[:, 1].flip(0)).flatten(1).sub_(forward)
    return both.T.contiguous().view(net.shape)


def count_edges(masks: Tensor, linked: Tensor) -> Tensor:
    return ((masks[..., 1:] ^ masks[..., :-1]) & linked[1:]).view(torch.uint8).sum(-1, dtype=torch.int16)


def fill_area(lattice: Lattice, gains: Tensor, edge_cells: Tensor | float, surcharge: Tensor | float = 0.0) -> Tensor:
    """A mask within the area for each of (samples, masks, slots) gains.

    `surcharge`, (samples, masks), adds that many of a mask's mean gains to the price of each of its edges.
    """
    space, area, cost = lattice.space, lattice.space.area or 0, lattice.cost
    is_even = space.unit_costs and not lattice.is_coarse
    per_cell = gains if is_even else gains / cost.clamp(min=1)
    smooth = per_cell.clone()
    if lattice.steps > 1:
        smooth[..., 1:] += per_cell[..., :-1]
        smooth[..., :-1] += per_cell[..., 1:]
        smooth /= 3
    top = _largest(smooth, min(max(round(area / lattice.mean_cost), 1), len(lattice))).clamp(min=0)
    price = top.amin(2, keepdim=True)
    edge_price = (edge_cells * price[..., 0] + surcharge * top.mean(2)).flatten()
    lanes = (per_cell - price).view(len(edge_price), -1, lattice.width)
    value = worth(lanes, edge_price, lattice.linked.view(-1, lattice.width)).view_as(gains).add_(price)
    # All the slots of a strip can be worth the same; keep those that gain most.
    value.add_(smooth, alpha=1e-3)
    shortest = 1 if lattice.is_coarse else space.shortest
    if shortest > 1:
        value = best_window(lattice, value.maximum(-value.amax(2, keepdim=True).abs() / shortest**2), shortest)
    if not is_even:
        order = value.masked_fill(cost > area, -1).argsort(dim=2, descending=True, stable=True)
        masks = torch.zeros_like(order, dtype=torch.bool).scatter(2, order, cost[order].cumsum(2) <= area) & (value > 0)
    elif area < len(lattice):
        masks = value > _largest(value, area + 1).amin(2, keepdim=True).clamp(min=0)
    else:
        masks = value > 0
    return masks & (cost > 0) if shortest == 1 else best_window(lattice, masks.float(), shortest) > 1 - 0.5 / shortest


def best_window(lattice: Lattice, values: Tensor, length: int) -> Tensor:
    """For each slot, the highest mean of `length` linked slots that hold it; in a shorter stretch, its own value."""
    if length > len(lattice):
        return values
    whole = avg_pool1d(lattice.linked[None, 1:].float(), length - 1, 1) > 1 - 0.5 / length
    means = avg_pool1d(values, length, 1).masked_fill(~whole, -torch.inf)
    best = max_pool1d(pad(means, (length - 1, length - 1), value=-torch.inf), length, 1)
    return torch.where(best.isneginf(), values * (lattice.cost > 0), best)


def _largest(values: Tensor, count: int) -> Tensor:
    """The `count` largest along the last axis, in no order."""
    if not values.is_cpu:
        return values.topk(count, sorted=False).values
    # On a CPU, NumPy selects several times faster than torch.
    return torch.from_numpy(np.partition(values.numpy(), -count)[..., -count:])
