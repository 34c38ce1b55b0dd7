"""The Gaussian process against a dense solve, finite differences and many draws."""

from dataclasses import replace

import lattices
import numpy as np
import pytest
import torch

from captum_cgs.search import Surrogate
from captum_cgs.search._surrogate import NOISE, Matern, Prior, posterior

SAMPLES, FEATURES, STEPS, ROWS = 2, 3, 7, 12
SURROGATE = Surrogate(length=3, level=0.3, rough=0.2, unsigned=0.6, linear=0.3, reach=2.0)
NEARLY_LINEAR = replace(SURROGATE, linear=1e3)


class Problem:
    """A small regression, with its maths written out for the second sample in dense NumPy."""

    def __init__(self, rows=ROWS, surrogate=SURROGATE):
        rng, self.surrogate = np.random.default_rng(0), surrogate
        self.lattice = lattices.lattice(lattices.space(FEATURES, STEPS), rng.normal(size=(SAMPLES, FEATURES * STEPS)))
        self.prior = Prior(surrogate, self.lattice)
        self.prior.amplitude = self.amplitude = self.lattice.tensor(rng.uniform(0.5, 2, (SAMPLES, FEATURES * STEPS)))
        self.design = self.lattice.tensor(rng.random((SAMPLES, FEATURES * STEPS, rows)) < 0.4)
        self.responses = self.lattice.tensor(rng.normal(size=(SAMPLES, 1, rows)))

        gaps = np.abs(np.subtract.outer(np.arange(STEPS), np.arange(STEPS)))
        ties = np.kron(np.eye(FEATURES), np.exp(-gaps / 3) + 0.3 * np.exp(-gaps / 3.5))
        signed = (self.lattice.change * self.amplitude)[1].double().numpy()
        self.covariance = ties * (np.outer(signed, signed) + 0.6**2 * np.abs(np.outer(signed, signed)))
        self.covariance += np.diag((0.2 * signed) ** 2)
        self.masks = self.design[1].T.double().numpy()
        self.scaled = self.covariance / np.diag(self.masks @ self.covariance @ self.masks.T).mean()

    def fit(self, draws=1, centre=0, hint=None):
        centres, rng = torch.full(self.responses.shape[:2], centre), np.random.default_rng(1)
        return posterior(self.prior, self.design, self.responses, centres, draws, rng, hint)

    def kernel(self, first, second):
        products = self.surrogate.linear * first @ self.scaled @ second.T
        offsets, radius = first[:, None] - second, self.surrogate.reach / 3**0.5
        distance = np.sqrt(np.einsum("abi,ij,abj->ab", offsets, self.scaled, offsets)) / radius
        return products + radius**2 * (1 + distance) * np.exp(-distance)

    def inverse(self):
        return np.linalg.inv(self.kernel(self.masks, self.masks) + NOISE * np.eye(len(self.masks)))

    def gradient(self, centre):
        """(slots, rows): of the kernel with each row, by finite differences."""
        steps, at = 1e-5 * np.eye(FEATURES * STEPS), self.masks[centre]
        return (self.kernel(at + steps, self.masks) - self.kernel(at - steps, self.masks)) / 2e-5


def test_the_prior_is_the_dense_covariance():
    problem = Problem()
    found = problem.prior.times(problem.design)[1]
    assert found.numpy() == pytest.approx(problem.covariance @ problem.masks.T, abs=1e-4)
    draws = problem.prior.draws(40_000, np.random.default_rng(0))[1]
    assert np.cov(draws.T) == pytest.approx(problem.covariance, abs=0.03 * problem.covariance.max())


@pytest.mark.parametrize("centre", [0, 5])
def test_the_slope_and_scale_match_a_dense_solve(centre):
    problem = Problem()
    fit, responses = problem.fit(centre=centre), problem.responses[1, 0].numpy()
    assert fit.mean[1, 0].numpy() == pytest.approx(problem.gradient(centre) @ problem.inverse() @ responses, abs=1e-3)
    assert fit.scale[1].item() ** 2 == pytest.approx(responses @ problem.inverse() @ responses / ROWS, rel=1e-3)


def test_draws_have_the_covariance_of_the_posterior_where_one_slope_holds_for_all_masks():
    problem = Problem(surrogate=NEARLY_LINEAR)
    cross = problem.gradient(0)
    expected = (1 + NEARLY_LINEAR.linear) * problem.scaled - cross @ problem.inverse() @ cross.T
    assert np.cov(problem.fit(40_000).deviations[1].T) == pytest.approx(expected, abs=0.03 * expected.max())


def test_a_row_covaries_with_the_slope_as_the_kernel_changes():
    problem, along = Problem(), np.random.default_rng(3).normal(size=FEATURES * STEPS)
    masks = problem.masks
    gram, products = (torch.tensor(masks @ problem.scaled @ other)[None] for other in (masks.T, along))
    kernel = Matern(gram, SURROGATE.linear, SURROGATE.reach, torch.tensor([[5]]))
    assert kernel.responses(products[None])[0, 0].numpy() == pytest.approx(along @ problem.gradient(5), abs=1e-4)


def test_draws_vary_less_as_rows_come_in():
    few, many = (Problem(rows).fit(2000) for rows in (2, 200))
    assert many.deviations.var() < 0.5 * few.deviations.var()


def test_a_right_hint_helps_and_a_wrong_one_is_overruled():
    truth, other = torch.randn(2, SAMPLES, FEATURES * STEPS, generator=torch.Generator().manual_seed(0))

    def error(rows, hint):
        problem = Problem(rows, NEARLY_LINEAR)
        problem.responses = truth[:, None] @ problem.design
        return (problem.fit(hint=hint).mean[:, 0] - truth).norm() / truth.norm()

    assert error(8, truth) < 0.5 * error(8, None)
    assert error(150, other) < 0.2


@pytest.mark.parametrize("kind", [0, 1, 2], ids=["signed", "unsigned", "rough"])
def test_the_prior_learns_which_kind_of_effect_there_is(kind):
    problem, source = Problem(100), Problem(100)
    source.prior.kinds = source.prior.kinds * (torch.arange(3) == kind)[:, None]
    problem.responses = source.prior.draws(8, np.random.default_rng(2)) @ problem.design
    before = problem.prior.kinds
    for _ in range(3):
        problem.prior.learn_kinds(problem.design, problem.fit(8))
    assert (problem.prior.kinds / before).mean(2).argmax(1).tolist() == [kind] * SAMPLES
