"""A Gaussian process that learns from every row what masking each unit would gain."""

from dataclasses import dataclass

import numpy as np
import torch

from captum_cgs.search._archive import Archive
from captum_cgs.search._basis import Basis
from captum_cgs.search._space import Floats, Indices, Singles

_LINEAR = 0.3  # variance of the slope that all masks share; the slope that varies between them has 1
_SLOPE = 1 + _LINEAR


@dataclass(frozen=True)
class Surrogate:
    """The prior of the process: a linear kernel plus a Matern 3/2 one, both over a `Basis`."""

    knots: int = 576
    memory: float = 0.08  # the share of a series over which slopes are alike
    unsigned: float = 0.15  # first guess at the weight of effects that ignore the sign of a change
    spread: float = 1.0  # how far a feature's scale may count in its favour
    reach: float = 6.0  # how far a slope holds, in typical masks
    noise: float = 3e-4
    adaptation: float = 0.7  # how fast the prior follows the evidence on where effects lie
    feature_adaptation: float = 0.7
    max_rows: int = 720

    def basis(self, archive: Archive) -> Basis:
        return Basis(archive.space, archive.relevance, self.knots, self.memory, self.unsigned, self.spread)


class Posterior:
    """The process given some rows of an archive. One factorisation serves all outputs and all niches.

    Its algebra runs in torch: NumPy's BLAS has threads of its own, which would fight the model's.
    """

    def __init__(self, prior: Surrogate, basis: Basis, archive: Archive, typical: Indices) -> None:
        self.prior, self.basis, self.archive = prior, basis, archive
        self._typical = basis.at_knots(archive.masks(typical))
        self.rows = np.zeros(0, np.int64)
        self._at_knots = np.zeros((len(basis), 0), np.float32)
        self._evidence: tuple[Singles, Singles] | None = None
        self._refit()

    def observe(self, rows: Indices, keep_near: int) -> None:
        """Add rows. When there are too many, forget those farthest from the row `keep_near`."""
        rows = rows[np.isfinite(self.archive.scores[rows])]
        blocks = [self.basis.at_knots(self.archive.masks(rows[i : i + 64])) for i in range(0, len(rows), 64)]
        known = len(self.rows)
        self.rows, self._at_knots = np.append(self.rows, rows), np.hstack([self._at_knots, *blocks])
        if len(self.rows) > self.prior.max_rows:
            points = self.basis.coordinates(self._at_knots)
            centre = self.basis.coordinates(self.basis.at_knots(self.archive.masks(np.array([keep_near]))))
            distance = np.where(self.rows == keep_near, -1, np.square(points - centre).sum(1))
            kept = np.sort(np.argsort(distance)[: self.prior.max_rows * 2 // 3])
            self.rows, self._at_knots = self.rows[kept], self._at_knots[:, kept]
            self._refit()
        elif blocks:
            self._extend(self._at_knots[:, known:])

    def sample(self, values: Floats, centres: Indices, heat: Singles, rng: np.random.Generator) -> Singles:
        """Gains near a centre, for each of (niches, draws) temperatures: 0 is the mean, 1 a posterior draw.

        `values` is (rows, niches), and `centres` holds each niche's position among the rows.
        """
        (niches, draws), points = heat.shape, self._points
        centre = points[centres]
        distance = (self._norms[centres, None] + self._norms - 2 * (centre @ points.T)).clamp(min=0).sqrt().numpy()
        near = np.exp(-np.sqrt(3) / self.prior.reach * distance)[:, None].astype(np.float32)

        # The slope at a centre covaries with row i as (near + linear) * points[i] - near * centre.
        drawn = torch.from_numpy(rng.standard_normal((niches, draws, points.shape[1]), np.float32))
        imagined = (near + _LINEAR) * (drawn @ points.T).numpy() - near * (drawn @ centre[..., None]).numpy()
        imagined += self.prior.noise**0.5 * rng.standard_normal(imagined.shape, np.float32)
        values = values.T - values.T[np.arange(niches), centres][:, None]
        values = values / (np.abs(values).max(1, keepdims=True) + 1e-300)
        targets = np.concatenate([values[:, None], imagined], 1)
        dual = self._solve(targets.reshape(-1, len(points))).reshape(targets.shape)
        weights = torch.from_numpy(((near + _LINEAR) * dual).astype(np.float32)) @ points
        weights = weights.numpy() - (near * dual).sum(2, keepdims=True).astype(np.float32) * centre[:, None].numpy()

        spread = np.sqrt(_SLOPE * np.maximum((values * dual[:, 0]).mean(1), 0))
        spread = np.where(spread > 0, spread, 1).astype(np.float32)[:, None, None]
        mean, explained = weights[:, :1] / spread, weights[:, 1:] / np.float32(_SLOPE)
        self._evidence = mean[0], explained[0]
        return self.basis.gains((mean + heat[..., None] * (drawn.numpy() - explained)).reshape(niches * draws, -1))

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

    def _refit(self) -> None:
        self.basis.amplitude /= np.sqrt(np.square(self.basis.coordinates(self._typical)).sum(1).mean()) or 1
        self._points = torch.zeros((0, len(self.basis)), dtype=torch.float32, device="cpu")
        self._norms = self._points.new_zeros(0)
        self._factor = self._points.new_zeros((0, 0), dtype=torch.float64)
        if len(self.rows):
            self._extend(self._at_knots)

    def _extend(self, at_knots: Singles) -> None:
        """Grow the Cholesky factor by a block, which costs far less than a new one."""
        new, known = torch.from_numpy(self.basis.coordinates(at_knots)), len(self._points)
        self._points = torch.cat([self._points, new])
        products = (new @ self._points.T).numpy()
        norms = products[:, known:].diagonal().copy()
        self._norms = torch.cat([self._norms, torch.from_numpy(norms)])
        reach = self.prior.reach / 3**0.5
        distance = np.sqrt(np.maximum(norms[:, None] + self._norms.numpy() - 2 * products, 0)) / reach
        kernel = torch.from_numpy((1 + distance) * np.exp(-distance) * reach**2 + _LINEAR * products).double()

        left = torch.linalg.solve_triangular(self._factor.T, kernel[:, :known], upper=True, left=False)
        corner = kernel[:, known:] - left @ left.T
        # Rounding grows with a row's norm, and so must the noise that keeps the kernel positive.
        corner.diagonal().add_(self.prior.noise * (1 + self._norms[known:] / 4))
        root, failed = torch.linalg.cholesky_ex(corner)
        if failed:
            root = corner.diagonal().abs().add(1).sqrt().diag()
        factor = kernel.new_zeros((len(self._points),) * 2)
        factor[:known, :known], factor[known:, :known], factor[known:, known:] = self._factor, left, root
        self._factor = factor

    def _solve(self, targets: Floats) -> Floats:
        half = torch.linalg.solve_triangular(self._factor.T, torch.from_numpy(targets), upper=True, left=False)
        return torch.linalg.solve_triangular(self._factor, half, upper=False, left=False).numpy()
