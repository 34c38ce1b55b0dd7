"""Kernels between masks, from their (samples, rows, rows) products zᵀSz' under the prior covariance S of effects."""

import torch
from torch import Tensor


class Linear:
    """k(z, z') = linear * zᵀSz': one slope holds for all masks.

    Attributes:
        variance: Of the slope, as a multiple of S.
    """

    def __init__(self, gram: Tensor, linear: float) -> None:
        self.matrix, self.variance = gram.mul_(linear), linear

    def responses(self, products: Tensor) -> Tensor:
        """The covariance of each row's response with the slope along e, given the (samples, draws, rows) zᵀe."""
        return self.variance * products

    def slope_weights(self, dual: Tensor) -> Tensor:
        """The gradient of Σ dual[i] k(z, z[i]), as a weight for each row's S z[i]."""
        return self.variance * dual


class Matern:
    """k(z, z') = linear * zᵀSz' + r² (1 + d / r) exp(-d / r), with d² = (z - z')ᵀS(z - z') and r = reach / √3.

    The second term lets the slope vary between masks. It is taken at the rows `centres`: one for each response, and
    then one for each draw. All else is as for `Linear`.
    """

    def __init__(self, gram: Tensor, linear: float, reach: float, centres: Tensor) -> None:
        radius, norms = reach / 3**0.5, gram.diagonal(dim1=1, dim2=2)
        exponent = (norms[:, None] + norms[..., None]).sub_(gram, alpha=2).clamp_(min=0).sqrt_().div_(-radius)
        closeness = exponent.exp()
        self.matrix = torch.addcmul(closeness, closeness, exponent, value=-1).mul_(radius**2).add_(gram, alpha=linear)
        self.variance, self._linear, self._centres = 1 + linear, linear, centres[..., None]
        self._closeness = closeness.take_along_dim(self._centres, 1)

    def responses(self, products: Tensor) -> Tensor:
        closeness, centres = (each[:, -products.shape[1] :] for each in (self._closeness, self._centres))
        return (closeness + self._linear) * products - closeness * products.gather(2, centres)

    def slope_weights(self, dual: Tensor) -> Tensor:
        at_centres = -(self._closeness * dual).sum(2, keepdim=True)
        return ((self._closeness + self._linear) * dual).scatter_add(2, self._centres, at_centres)
