"""A Gaussian process that learns from every row what masking each unit would gain."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from captum_cgs.search._archive import Archive
from captum_cgs.search._basis import Basis
from captum_cgs.search._space import Floats, Indices, Singles

_LINEAR = 0.3  # variance of the slope that all masks share; the slope that varies between them has 1
_SLOPE = 1 + _LINEAR


@dataclass(frozen=True)
class Surrogate:
    """The prior of the process: a linear kernel plus a Matern 3/2 one, both over a `Basis`."""

    knots: int = 576
    memory: float = 0.08  # the share of a series over which slopes are alike, up to three knots
    unsigned: float = 0.15  # first guess at the weight of effects that ignore the sign of a change
    reach: float = 6.0  # how far a slope holds, in typical masks
    noise: float = 3e-4
    adaptation: float = 0.7  # how fast the prior follows the evidence on where effects lie
    feature_adaptation: float = 0.7
    max_rows: int = 240

    def basis(self, archive: Archive) -> Basis:
        return Basis(archive.space, archive.relevance, archive.hint, self.knots, self.memory, self.unsigned)


class Posterior:
    """The process given some rows of an archive. One factorisation serves all outputs and all niches."""

    def __init__(self, prior: Surrogate, basis: Basis, archive: Archive, typical: Indices) -> None:
        self.prior, self.basis, self.archive = prior, basis, archive
        self.rows = np.zeros(0, np.int64)
        self._typical = self._knot_values(typical)
        self._evidence: tuple[Singles, Singles] | None = None
        self._at_knots, self._points = np.empty((2, prior.max_rows, len(basis)), np.float32)
        self._norms = np.empty(prior.max_rows, np.float32)
        # The inverse of the kernel's Cholesky factor: new rows extend it, and every solve is a product.
        self._whiten = np.zeros((prior.max_rows, prior.max_rows))
        self._refit()

    def observe(self, rows: Indices, keep_near: int) -> None:
        """Add rows. When there are too many, forget those farthest from the row `keep_near`."""
        rows = rows[np.isfinite(self.archive.scores[rows])]
        if not len(rows):
            return
        known, at_knots = len(self.rows), self._knot_values(rows)
        self.rows = np.append(self.rows, rows)
        if len(self.rows) <= self.prior.max_rows:
            self._at_knots[known : len(self.rows)] = at_knots
            self._extend(known)
            return
        at_knots = np.concatenate([self._at_knots[:known], at_knots])
        offsets = self.basis.coordinates(at_knots - self._knot_values(np.array([keep_near])))
        distance = np.where(self.rows == keep_near, -1, np.square(offsets).sum(1))
        kept = np.sort(np.argsort(distance)[: self.prior.max_rows * 2 // 3])
        self.rows, self._at_knots[: len(kept)] = self.rows[kept], at_knots[kept]
        self._refit()

    def sample(self, values: Floats, centres: Indices, heat: Singles, rng: np.random.Generator) -> Singles:
        """Gains near a centre, for each of (niches, draws) temperatures: 0 is the mean, 1 a posterior draw.

        `values` is (niches, rows), and `centres` holds each niche's position among the rows.
        """
        count, (niches, draws) = len(self.rows), heat.shape
        points, norms, whiten = self._points[:count], self._norms[:count], self._whiten[:count, :count]
        centre = points[centres, None]
        drawn = _unit_noise((niches, draws, points.shape[1]), rng)
        products = _product(np.concatenate([centre, drawn], 1), points.T)
        distance = np.sqrt(np.maximum(norms[centres, None, None] + norms - 2 * products[:, :1], 0))
        near = np.exp(distance * (-(3**0.5) / self.prior.reach))

        # The slope at a centre covaries with row i as (near + linear) * points[i] - near * centre.
        at_centre = products[np.arange(niches), 1:, centres][..., None]
        imagined = (near + _LINEAR) * products[:, 1:] - near * at_centre
        imagined += self.prior.noise**0.5 * _unit_noise(imagined.shape, rng)
        values = _warped(values - values[np.arange(niches), centres, None])
        white = _product(np.concatenate([values[:, None], imagined], 1), whiten.T)
        white[:, 0] /= np.sqrt(np.square(white[:, 0]).mean(1, keepdims=True) * _SLOPE) + 1e-300
        dual = _product(white, whiten).astype(np.float32)
        weights = _product((near + _LINEAR) * dual, points) - (near * dual).sum(2, keepdims=True) * centre

        mean, explained = weights[:, :1], weights[:, 1:] / _SLOPE
        self._evidence = mean[:, 0], explained.reshape(-1, points.shape[1])
        return self.basis.gains((mean + heat[..., None] * (drawn - explained)).reshape(niches * draws, -1))

    def roughness(self, values: Floats) -> float:
        """The log odds, from (niches, rows) `values`, that half of each slope is unrelated to its neighbours'."""
        points = self._points[: len(self.rows)]
        changes = self.archive.masks(self.rows) * self.basis.signed_change
        smooth, rough = _product(points, points.T), _product(changes, changes.T)
        mixed = (smooth + rough * (smooth.trace() / (rough.trace() or 1))) / 2
        return self._log_likelihood(mixed, values) - self._log_likelihood(smooth, values)

    def adapt(self) -> None:
        """Raise the prior where the fitted slopes are larger than chance would make them, and lower it elsewhere."""
        if self._evidence is None or not self.prior.adaptation:
            return
        basis = self.basis
        fitted, chance = (np.square(basis.slopes(weights)).mean(1) + 1e-30 for weights in self._evidence)
        for groups, rate, floor in (
            (basis.time_bin, self.prior.adaptation, 0.2),
            (basis.feature, self.prior.feature_adaptation, 0.2),
            (basis.channel, self.prior.adaptation, 0.02),
        ):
            sizes = np.maximum(np.bincount(groups), 1)
            seen, expected = (np.bincount(groups, each) / sizes / each.mean() + floor for each in (fitted, chance))
            basis.amplitude *= ((seen / expected) ** (rate / 2)).astype(np.float32)[groups, None]
        self._refit()

    def _log_likelihood(self, products: Singles, values: Floats) -> float:
        norms = products.diagonal()
        whiten = _inverse_root(self._kernel(products, norms, norms) + self._noise(norms))
        residuals = np.square(_product(values, whiten.T)).sum(1)
        return float(np.log(whiten.diagonal()).sum() - len(norms) / 2 * np.log(residuals).mean())

    def _kernel(self, products: Singles, first_norms: Singles, second_norms: Singles) -> Floats:
        reach = self.prior.reach / 3**0.5
        distance = np.sqrt(np.maximum(first_norms[:, None] + second_norms - 2 * products, 0)) / reach
        return ((1 + distance) * np.exp(-distance) * reach**2 + _LINEAR * products).astype(np.float64)

    def _noise(self, norms: Singles) -> Floats:
        """Rounding grows with a row's norm, and so must the noise that keeps the kernel positive."""
        return np.diag(self.prior.noise * (1 + norms / 4)).astype(np.float64)

    def _knot_values(self, rows: Indices) -> Singles:
        portions = self.archive.space.in_portions(rows.tolist())
        return np.concatenate([self.basis.at_knots(self.archive.masks(np.array(some))) for some in portions])

    def _refit(self) -> None:
        self.basis.amplitude /= np.sqrt(np.square(self.basis.coordinates(self._typical)).sum(1).mean()) or 1
        if len(self.rows):
            self._extend(0)

    def _extend(self, known: int) -> None:
        """Factorise the rows from `known` on, which costs far less than starting again."""
        count = len(self.rows)
        self._points[known:count] = self.basis.coordinates(self._at_knots[known:count])
        products = _product(self._points[known:count], self._points[:count].T)
        self._norms[known:count] = norms = products[:, known:].diagonal()
        kernel = self._kernel(products, norms, self._norms[:count])

        whiten = self._whiten[:known, :known]
        left = _product(kernel[:, :known], whiten.T)
        corner = kernel[:, known:] - _product(left, left.T) + self._noise(norms)
        self._whiten[known:count, known:count] = inverse = _inverse_root(corner)
        self._whiten[known:count, :known] = _product(-inverse, _product(left, whiten))


def _warped(offsets: Floats) -> Floats:
    """Compress values far from the centre's, which would otherwise drown the small differences near it."""
    near = np.sort(np.abs(offsets), 1)[:, min(offsets.shape[1] // 4, 40), None]
    warped = np.arcsinh(offsets / (near + 1e-300))
    return warped / (np.abs(warped).max(1, keepdims=True) + 1e-300)


def _inverse_root(covariance: Floats) -> Floats:
    root, failed = torch.linalg.cholesky_ex(torch.from_numpy(covariance))
    if failed:  # rounding won after all; these rows then count for nothing
        return np.zeros_like(covariance)
    return torch.linalg.solve_triangular(root, torch.from_numpy(np.eye(len(root))), upper=False).numpy()


def _product(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """A matrix product in torch: NumPy's BLAS has threads of its own, which would fight the model's."""
    rows = first.reshape(prod(first.shape[:-1]), len(second))
    return torch.mm(torch.from_numpy(rows), torch.from_numpy(second)).numpy().reshape(*first.shape[:-1], -1)


def _unit_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Singles:
    """Uniform with variance 1. Only sums of many are used, so it serves as normal noise at a fifth of the cost."""
    return (rng.random(shape, np.float32) - 0.5) * 12**0.5
