"""Coordinates for masks, in which a model's response is nearly linear and has a white prior."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from captum_cgs.search._space import Floats, Indices, Masks, Singles, Space

_TIME_BINS = 12
_LONGEST_MEMORY = 3  # in knots; a long series with few features has detail that its knots can resolve


class Basis:
    """A unit's effect is its change times a slope, and the slope is interpolated between knots in time.

    A second, coarser set of knots takes effects that ignore the change's sign, as an energy does.
    The gains that an earlier search estimated, as a `hint`, get one more knot, with the variance of all the rest.
    """

    def __init__(
        self, space: Space, relevance: Floats | None, hint: Floats, knots: int, memory: float, unsigned: float
    ) -> None:
        units = np.flatnonzero(space.change if relevance is None else relevance)
        _, counts = np.unique(space.feature[units], return_counts=True)
        change = space.change[units]
        if relevance is None:
            signed = _in_common_units(change, counts)
            channels = [(signed, knots), (unsigned * np.abs(signed), knots // 3)]
        else:
            size = relevance[units] / relevance.max()
            channels = [(size * np.sign(change), knots), (size, knots)]
        self.signed_change = np.zeros(len(space), np.float32)
        self.signed_change[units] = channels[0][0]
        hats, sizes = zip(*(_hats(values, counts, total) for values, total in channels if values.any()), strict=True)
        self.hinted = bool(hint[units].any())
        if self.hinted:
            scale = np.sqrt(sum(np.square(each.data).sum() for each in hats) / np.square(hint[units]).sum())
            hats += (sparse.coo_array((scale * hint[None, units]).astype(np.float32)),)
            sizes += (np.array([1]),)
        self.channel = np.repeat(np.arange(len(hats)), [each.shape[0] for each in hats])
        local = sparse.vstack(hats, format="coo")
        self._hats = sparse.csr_array((local.data, (local.row, units[local.col])), (local.shape[0], len(space)))
        self._hats_t = self._hats.T.tocsr()
        self._root = _block_diagonal([_prior_root(size, memory) for size in np.concatenate(sizes).tolist()])
        self._root_t = self._root.T.tocsr()
        self.amplitude = np.ones((local.shape[0], 1), np.float32)

        weights = abs(self._hats)
        time = (weights @ space.time) / np.maximum(weights.sum(1), 1e-30)
        self.time_bin = (time * _TIME_BINS).astype(int)
        self.feature = np.concatenate([np.repeat(np.arange(len(each)), each) for each in sizes])

    def __len__(self) -> int:
        return len(self.amplitude)

    def at_knots(self, masks: Masks) -> Singles:
        """(rows, knots): the change that each mask makes around each knot."""
        return (self._hats @ np.ascontiguousarray(masks.T).astype(np.float32)).T

    def coordinates(self, at_knots: Singles) -> Singles:
        return (self._root_t @ np.multiply(self.amplitude, at_knots.T, order="C")).T

    def slopes(self, weights: Singles) -> Singles:
        """(knots, rows): the slopes that `weights` stand for, relative to the amplitude."""
        return self._root @ weights.T

    def gains(self, weights: Singles) -> Singles:
        """(rows, units): what masking each unit adds."""
        return np.ascontiguousarray((self._hats_t @ (self.amplitude * self.slopes(weights))).T)


def _in_common_units(change: Floats, counts: Indices) -> Floats:
    """Scale each feature's changes to a root mean square of 1, so that its unit does not count."""
    change = change / np.abs(change).max()
    size = np.sqrt(np.add.reduceat(change**2, counts.cumsum() - counts) / counts) + 1e-150
    return change / np.repeat(size, counts)


def _hats(values: Floats, counts: Indices, total: int) -> tuple[sparse.coo_array, Indices]:
    """Interpolation weights from about `total` knots to units, times `values`; and each feature's knots."""
    knots = np.minimum(counts, np.maximum(3, np.round(total * counts / counts.sum()))).astype(int)
    unit = np.arange(counts.sum())
    rank = unit - np.repeat(counts.cumsum() - counts, counts)
    place = rank * np.repeat((knots - 1) / np.maximum(counts - 1, 1), counts)
    left = np.floor(place + 1e-9)
    past = place - left
    left = left.astype(int) + np.repeat(knots.cumsum() - knots, counts)
    between = past > 1e-6
    weights = np.concatenate([values * (1 - past), (values * past)[between]]).astype(np.float32)
    where = np.concatenate([left, left[between] + 1]), np.concatenate([unit, unit[between]])
    return sparse.coo_array((weights, where), (knots.sum(), len(unit))), knots


@lru_cache(maxsize=256)
def _prior_root(knots: int, memory: float) -> sparse.csr_array:
    """A square root of the covariance exp(-distance / memory) between knots, with time from 0 to 1."""
    lag = np.subtract.outer(np.arange(knots), np.arange(knots))
    kept = np.exp(-1 / min(memory * knots, _LONGEST_MEMORY))
    root = np.where(lag >= 0, kept ** np.abs(lag), 0)
    root[:, 1:] *= np.sqrt(1 - kept**2)
    return sparse.csr_array(np.where(root > 0.02 * root.diagonal(), root, 0).astype(np.float32))


def _block_diagonal(blocks: list[sparse.csr_array]) -> sparse.csr_array:
    # scipy's block_diag converts every block, which costs more than the rest of a short search's set-up.
    offsets = np.cumsum([0] + [block.shape[0] for block in blocks])
    data = np.concatenate([block.data for block in blocks])
    columns = np.concatenate([block.indices + offset for block, offset in zip(blocks, offsets, strict=False)])
    starts = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)]).cumsum()
    return sparse.csr_array((data, columns, starts), (offsets[-1], offsets[-1]))
