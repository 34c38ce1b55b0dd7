"""The regression of the model's response on masks: a Gaussian process, for many samples at once.

A slot's effect is `change * a + unsigned * distance * b + rough * distance * c`, times an amplitude, where a and b
are alike in neighbouring slots and c is not. That is a prior covariance S over effects, and the products zᵀSz'
of masks z and z' give the kernel.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from captum_cgs.search._lattice import Lattice

_CHANCE_DRAWS = 8
_JITTERS = 0.01, 0.1, 1.0
NOISE = np.float32(1e-3)  # its variance, as a share of a typical response's. It keeps the kernel positive


@dataclass(frozen=True)
class Surrogate:
    """The prior of the process."""

    length: float = 4.5  # in slots, over which effects are alike
    steps: int = 50  # in a longer series, that length grows with the square root
    level: float = 0.2  # the variance of an effect that a whole lane shares
    rough: float = 0.2  # the weight of effects that each slot has alone
    unsigned: float = 1.8  # the weight of effects that ignore the sign of a change, as an energy does
    linear: float = 0.25  # the variance of a slope that holds for all masks, beside one of 1 that varies between them
    reach: float = 6.5  # how far the latter holds, in typical masks


class Posterior(NamedTuple):
    mean: Tensor  # (samples, responses, slots): the slope of each response
    deviations: Tensor  # (samples, draws, slots): draws from the posterior, less the mean, for a response of scale 1
    explained: Tensor  # like `deviations`: what the mean would be by chance, were the response drawn from the prior
    scale: Tensor  # (samples, responses, 1): of each response, by maximum likelihood
    dual: Tensor  # (samples, responses and then draws, rows): K⁻¹ y


class Prior:
    """A surrogate on a lattice, for each sample.

    Attributes:
        amplitude: (samples, slots): how large each slot's effect is expected to be.
        kinds: (samples, 3, slots): the size of signed, unsigned and rough effects, at an amplitude of 1.
    """

    def __init__(self, surrogate: Surrogate, lattice: Lattice) -> None:
        self.surrogate, self.lattice = surrogate, lattice
        self.amplitude = torch.ones_like(lattice.change)
        self.kinds = torch.stack(
            [lattice.change, surrogate.unsigned * lattice.distance, surrogate.rough * lattice.distance], 1
        )
        length = surrogate.length * max(1, lattice.steps / surrogate.steps) ** 0.5
        self.ties = lattice.ties(length) + surrogate.level * lattice.ties(lattice.width / 2)
        self._root = torch.linalg.cholesky_ex(self.ties, upper=True).L

    @property
    def loadings(self) -> Tensor:
        return self.kinds * self.amplitude[:, None]

    def times(self, design: Tensor) -> Tensor:
        """S @ design, for a design of (samples, slots, rows)."""
        lanes = -1, self.lattice.width
        smooth, rough = self.loadings.unflatten(2, lanes).transpose(1, 2).split(2, 2)
        covariance = (smooth.mT @ smooth).mul_(self.ties)
        covariance.diagonal(dim1=2, dim2=3).add_(rough[:, :, 0].square())
        return (covariance @ design.unflatten(1, lanes)).flatten(1, 2)

    def draws(self, count: int, rng: np.random.Generator) -> Tensor:
        """(samples, count, slots) effects with the covariance S."""
        noise = unit_noise(self.lattice, (3, count, len(self.lattice)), rng)
        a, b = self.lattice.by_lane(noise[:2], self._root)
        signed, unsigned, rough = self.loadings.split(1, 1)
        return (signed * a).addcmul_(unsigned, b).addcmul_(rough, noise[2])

    def learn_kinds(self, design: Tensor, fit: Posterior) -> None:
        """Raise each kind of effect as far as it accounts for more of the responses than it would by chance.

        With u = Z K⁻¹ y, the likelihood is level in a term S' of S where uᵀS'u equals its mean over prior draws of y.
        """
        count = fit.mean.shape[1]
        dual = torch.cat([fit.dual[:, :count] / fit.scale, fit.dual[:, count:][:, :_CHANCE_DRAWS]], 1)
        loaded = self.loadings[:, :, None] * (dual @ design.mT)[:, None]
        smooth = self.lattice.by_lane(loaded[:, :2], self._root.mT)
        energy = torch.cat([smooth.square().sum(3), loaded[:, 2:].square().sum(3)], 1) + 1e-30
        surprise = energy[..., :count].mean(2) / energy[..., count:].mean(2)
        self.kinds = self.kinds * (surprise / surprise.amax(1, keepdim=True)).clamp(min=0.25).sqrt()[..., None]


class Matern:
    """k(z, z') = linear * zᵀSz' + r² (1 + d / r) exp(-d / r), with d² = (z - z')ᵀS(z - z') and r = reach / √3.

    It is built from `gram`, the (samples, rows, rows) products zᵀSz'. The second term lets the slope vary between
    masks, so it is taken at the rows `centres`: one for each response, and then one for each draw.

    Attributes:
        variance: Of the slope, as a multiple of S.
    """

    def __init__(self, gram: Tensor, linear: float, reach: float, centres: Tensor) -> None:
        radius, norms = reach / 3**0.5, gram.diagonal(dim1=1, dim2=2)
        exponent = (norms[:, None] + norms[..., None]).sub_(gram, alpha=2).clamp_(min=0).sqrt_().div_(-radius)
        closeness = exponent.exp()
        self.matrix = torch.addcmul(closeness, closeness, exponent, value=-1).mul_(radius**2).add_(gram, alpha=linear)
        self.variance, self._linear, self._centres = 1 + linear, linear, centres[..., None]
        self._closeness = closeness.take_along_dim(self._centres, 1)

    def responses(self, products: Tensor) -> Tensor:
        """The covariance of each row's response with the slope along e, given the (samples, draws, rows) zᵀe."""
        closeness, centres = (each[:, -products.shape[1] :] for each in (self._closeness, self._centres))
        return (closeness + self._linear) * products - closeness * products.gather(2, centres)

    def slope_weights(self, dual: Tensor) -> Tensor:
        """The gradient of Σ dual[i] k(z, z[i]), as a weight for each row's S z[i]."""
        at_centres = -(self._closeness * dual).sum(2, keepdim=True)
        return ((self._closeness + self._linear) * dual).scatter_add(2, self._centres, at_centres)


def posterior(
    prior: Prior,
    design: Tensor,
    responses: Tensor,
    centres: Tensor,
    draws: int,
    rng: np.random.Generator,
    hint: Tensor | None = None,
) -> Posterior:
    """Fit (samples, responses, rows) to a design of (samples, slots, rows).

    Args:
        centres: (samples, responses): the row at which each slope is taken. Draws take these centres in turn.
        hint: (samples, slots): effects that the truth may be a multiple of, which get as much variance as all of S.
    """
    covaried, effects = prior.times(design), prior.draws(draws, rng)
    if hint is not None:
        along = hint[:, None] @ design
        weight = ((covaried * design).sum((1, 2)) / along.square().sum((1, 2)).clamp(min=1e-20))[:, None, None]
        covaried = covaried + weight * hint[..., None] * along
        effects = effects + weight.sqrt() * hint[:, None] * unit_noise(prior.lattice, (draws, 1), rng)
    gram = design.mT @ covaried
    typical = gram.diagonal(dim1=1, dim2=2).mean(1).clamp(min=1e-20)[:, None, None]
    gram, effects = gram.div_(typical), effects / typical.sqrt()
    (_, count, rows), surrogate = responses.shape, prior.surrogate
    kernel = Matern(gram, surrogate.linear, surrogate.reach, torch.cat([centres, in_turn(centres, draws)], 1))

    # Matheron's rule: a draw from the prior, less the fit to what that draw would have shown, is a posterior draw.
    shown = kernel.responses(effects @ design) / kernel.variance**0.5
    shown = shown + math.sqrt(NOISE) * unit_noise(prior.lattice, (draws, rows), rng)
    observed = torch.cat([responses, shown], 1)
    kernel.matrix.diagonal(dim1=1, dim2=2).add_(float(NOISE))
    dual = _solve(kernel.matrix, observed)
    weights = kernel.slope_weights(dual)
    mean, explained = ((weights / typical) @ covaried.mT).split([count, draws], 1)
    scale = ((dual * observed).sum(2).clamp(min=1e-20)[:, :count, None] / rows).sqrt()
    return Posterior(mean, kernel.variance**0.5 * effects - explained, explained, scale, dual)


def _solve(kernel: Tensor, observed: Tensor) -> Tensor:
    """K⁻¹ y for each row y of `observed`."""
    rows = kernel.shape[1]
    # LAPACK rounds by a matrix's address, so each must be aligned alike wherever it stands in the batch.
    if spare := -rows % 16:
        kernel, observed = pad(kernel, (0, spare, 0, spare)), pad(observed, (0, spare))
        kernel.diagonal(dim1=1, dim2=2)[:, rows:] = 1
    factor, failed = torch.linalg.cholesky_ex(kernel.mT, upper=True)  # on several threads, far faster than the lower
    # Coarse products, as under TF32, can leave a kernel indefinite. More noise mends that.
    for jitter in _JITTERS:
        if not failed.any():
            break
        kernel.diagonal(dim1=1, dim2=2).add_(failed[:, None] > 0, alpha=jitter)
        factor, failed = torch.linalg.cholesky_ex(kernel.mT, upper=True)
    return torch.cholesky_solve(observed.mT, factor, upper=True).mT[..., :rows].nan_to_num(0, 0, 0)


def power(values: Tensor, exponent: float) -> Tensor:
    """Unlike `pow`, it rounds each value alike wherever it stands in the batch."""
    return values.log().mul_(exponent).exp_()


def in_turn(values: Tensor, count: int) -> Tensor:
    """Repeat the entries along the second axis until there are `count`."""
    return torch.cat([values] * math.ceil(count / values.shape[1]), 1)[:, :count]


def unit_noise(lattice: Lattice, shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    """Uniform with variance 1. Only sums of many are used, so it serves as normal noise at a fifth of the cost."""
    return lattice.tensor((rng.random(shape, np.float32) - 0.5) * 12**0.5)
