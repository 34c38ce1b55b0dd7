"""Turn a gain for each unit into a mask of a few strips."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from captum_cgs.search._space import Masks, Singles, Space

_LONGEST_CHAIN = 1000  # steps in one pass of the dynamic programme, which loops in Python
_RAGGED_SHARE = 0.15  # of the masks, that may need a second pass before the price of an edge rises
_TINY = np.float32(1e-30)


@dataclass(frozen=True)
class Selection:
    """Fill the area with the units that gain most, at a price for each edge.

    Area has a price too: the gain of the last cell that fits. An edge costs `edge_cells` such cells,
    so edges are free while area is to spare. Masks with under `cells_per_edge` cells of the area for
    each edge are chosen again at a higher price.
    """

    edge_cells: float = 0.25
    cells_per_edge: float = 3.0
    free_edges: int = 10


FREE_EDGES = Selection(edge_cells=0, cells_per_edge=1e-9)


class Selector:
    """A selection for one space. It carries the price of an edge from call to call, so one pass is mostly enough."""

    def __init__(self, settings: Selection, space: Space) -> None:
        self.space = space
        stretch = max(1.0, space.steps / 100) ** 0.5  # long series read best with longer strips
        self._edge_cells = settings.edge_cells * stretch
        self._allowance = max(settings.free_edges, space.area / (settings.cells_per_edge * stretch))
        self._fitting = int(np.clip(space.area / space.cost.mean(), 1, len(space)))
        self._step = 0.15 * stretch
        self._surcharge = 0.0  # for each edge, in mean gains of a masked cell

    def __call__(self, gains: Singles) -> Masks:
        """A mask for each row of `gains`."""
        space = self.space
        if not space.unit_costs:
            gains = np.divide(gains, space.cost, dtype=np.float32)
        smooth = _smoothed(space, gains)
        top = np.maximum(np.partition(smooth, -self._fitting, axis=1)[:, -self._fitting :], 0)
        cell_price, mean_gain = top[:, :1], top.mean(1, keepdims=True)

        def select(rows: slice | Masks, surcharge: float) -> Masks:
            edge_price = self._edge_cells * cell_price[rows] + surcharge * mean_gain[rows]
            worth = _worth(space, gains[rows] - cell_price[rows], edge_price) + cell_price[rows]
            return _fill(space, worth, smooth[rows])

        masks = select(slice(None), self._surcharge)
        ragged = space.count_edges(masks) > self._allowance
        if ragged.any():
            masks[ragged] = select(ragged, 1.5 * self._surcharge + 2 * self._step)
        excess = float(ragged.mean()) - _RAGGED_SHARE
        self._surcharge = min(max(self._surcharge + self._step * excess, 0), 2.5 * self._step)
        return masks


def _smoothed(space: Space, gains: Singles) -> Singles:
    if space.steps == 1:
        return gains
    smooth = gains.copy()
    smooth[:, 1:] += gains[:, :-1]
    smooth[:, :-1] += gains[:, 1:]
    return np.multiply(smooth, np.float32(1 / 3), out=smooth)


def _worth(space: Space, net: Singles, edge_price: Singles) -> Singles:
    """The best total with each unit in the mask, less the best with it out, by a pass in each direction."""
    (rows, units), steps = net.shape, min(space.steps, _LONGEST_CHAIN)
    chains, linked = -(-units // steps), space.linked
    if spare := chains * steps - units:
        net, linked = np.pad(net, ((0, 0), (0, spare))), np.pad(linked, (0, spare))

    # Time first, then direction, so that each step below is three calls on contiguous memory.
    forward = _transposed(net.reshape(-1, steps))
    totals = np.stack([forward, forward[::-1]], 1)
    links = linked.reshape(chains, steps).T[1:]
    # Most steps have the same links, so their bounds are made once.
    bounds: dict[bytes, tuple[Singles, Singles]] = {}
    carried = np.empty_like(totals[0])
    for before, total, link in zip(totals, totals[1:], np.stack([links, links[::-1]], 1), strict=False):
        if (key := link.tobytes()) not in bounds:
            price = (link[:, None] * edge_price).reshape(carried.shape)
            bounds[key] = -price, price
        low, high = bounds[key]
        np.maximum(before, low, out=carried)
        np.minimum(carried, high, out=carried)
        total += carried
    np.subtract(totals[:, 0], forward, out=forward)
    forward += totals[::-1, 1]
    return _transposed(forward).reshape(rows, -1)[:, :units]


def _transposed(matrix: Singles) -> Singles:
    """In torch, which unlike NumPy copies in blocks that fit the cache."""
    return torch.from_numpy(matrix).T.clone(memory_format=torch.contiguous_format).numpy()


def _fill(space: Space, worth: Singles, smooth: Singles) -> Masks:
    if (shortest := space.shortest) > 1:
        worth = _window_worth(space, worth, shortest)
    useful = worth > _TINY
    # All the units of a strip can be worth the same; keep those that gain most.
    order = worth + np.float32(1e-3) * smooth if shortest == 1 else worth
    if space.unit_costs and shortest == 1:
        if space.area >= len(space):
            return useful
        masks = order > np.partition(order, -space.area - 1, axis=1)[:, -space.area - 1, None]
        if (masks.sum(1) >= np.minimum(useful.sum(1), space.area)).all():
            return masks & useful
    ranked = np.argsort(-order, axis=1, kind="stable")
    cost = np.where(space.cost <= space.area, space.cost, 0)[ranked]
    masks = np.empty(worth.shape, bool)
    np.put_along_axis(masks, ranked, (cost.cumsum(1) <= space.area) & (cost > 0), 1)
    return space.without_short_runs(masks & useful)


def _window_worth(space: Space, worth: Singles, length: int) -> Singles:
    """For each unit, the mean worth of the best strip of `length` that covers it."""
    first, stop = space.stretches
    starts = np.maximum(np.minimum(np.arange(len(space)), stop - length), first)
    stops = np.minimum(starts + length, stop)
    sums = np.pad(
        np.maximum(worth, -np.abs(worth.max(1, keepdims=True)) / length**2).cumsum(1, np.float64), ((0, 0), (1, 0))
    )
    means = ((sums[:, stops] - sums[:, starts]) / (stops - starts)).astype(np.float32)
    opens = np.where(np.arange(len(space)) + length <= stop, means, -np.inf)
    return np.maximum(means, ndimage.maximum_filter1d(opens, length, mode="nearest", origin=(length - 1) // 2))
