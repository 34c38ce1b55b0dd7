"""The Gaussian process against a dense solve, finite differences and many draws."""

import lattices
import numpy as np
import pytest
import torch

from captum_cgs.search import Surrogate
from captum_cgs.search._kernels import Matern
from captum_cgs.search._surrogate import Prior, posterior

SAMPLES, FEATURES, STEPS, ROWS, NOISE = 2, 3, 7, 12, 0.05
LINEAR = Surrogate(length=3, level=0.3, rough=0.2, unsigned=0.6, linear=1.0, reach=None)
LOCAL = Surrogate(length=3, level=0.3, rough=0.2, unsigned=0.6, linear=0.3, reach=2.0)


class Problem:
    """A small regression, with its maths written out for the second sample in dense NumPy."""

    def __init__(self, surrogate, rows=ROWS):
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

    def fit(self, draws=1, noise=NOISE, **options):
        noise, rng = torch.full((SAMPLES, 1), noise), np.random.default_rng(1)
        return posterior(self.prior, self.design, self.responses, noise, draws, rng, **options)

    def kernel(self, first, second):
        products = self.surrogate.linear * first @ self.scaled @ second.T
        if self.surrogate.reach is None:
            return products
        offsets, radius = first[:, None] - second, self.surrogate.reach / 3**0.5
        distance = np.sqrt(np.einsum("abi,ij,abj->ab", offsets, self.scaled, offsets)) / radius
        return products + radius**2 * (1 + distance) * np.exp(-distance)

    def inverse(self, rows=slice(None)):
        masks = self.masks[rows]
        return np.linalg.inv(self.kernel(masks, masks) + NOISE * np.eye(len(masks)))

    def predict(self, masks, rows=slice(None)):
        return self.kernel(masks, self.masks[rows]) @ self.inverse(rows) @ self.responses[1, 0].double().numpy()[rows]


def test_the_prior_is_the_dense_covariance():
    problem = Problem(LINEAR)
    found = problem.prior.times(problem.design)[1]
    assert found.numpy() == pytest.approx(problem.covariance @ problem.masks.T, abs=1e-4)
    draws = problem.prior.draws(40_000, np.random.default_rng(0))[1]
    assert np.cov(draws.T) == pytest.approx(problem.covariance, abs=0.03 * problem.covariance.max())


def test_the_linear_mean_and_scale_match_a_dense_solve():
    problem = Problem(LINEAR)
    fit, responses = problem.fit(), problem.responses[1, 0].numpy()
    assert fit.mean[1, 0].numpy() == pytest.approx(problem.predict(np.eye(FEATURES * STEPS)), abs=1e-4)
    assert fit.scale[1].item() ** 2 == pytest.approx(responses @ problem.inverse() @ responses / ROWS, rel=1e-3)


def test_draws_have_the_covariance_of_the_posterior():
    problem = Problem(LINEAR)
    cross = problem.scaled @ problem.masks.T
    expected = problem.scaled - cross @ problem.inverse() @ cross.T
    assert np.cov(problem.fit(40_000).deviations[1].T) == pytest.approx(expected, abs=0.03 * expected.max())


@pytest.mark.parametrize("centre", [0, 5])
def test_the_local_slope_is_the_gradient_of_the_mean(centre):
    problem = Problem(LOCAL)
    steps, at = 1e-5 * np.eye(FEATURES * STEPS), problem.masks[centre]
    expected = (problem.predict(at + steps) - problem.predict(at - steps)) / 2e-5
    assert problem.fit(centres=torch.full((SAMPLES, 1), centre)).mean[1, 0].numpy() == pytest.approx(expected, abs=1e-3)


def test_a_row_covaries_with_the_local_slope_as_the_kernel_changes():
    problem, along = Problem(LOCAL), np.random.default_rng(3).normal(size=FEATURES * STEPS)
    masks, at = problem.masks, problem.masks[5, None]
    gram, products = (torch.tensor(masks @ problem.scaled @ other)[None] for other in (masks.T, along))
    kernel = Matern(gram, LOCAL.linear, LOCAL.reach, torch.tensor([[5]]))
    expected = (problem.kernel(at + 1e-5 * along, masks) - problem.kernel(at - 1e-5 * along, masks)) / 2e-5
    assert kernel.responses(products[None])[0].numpy() == pytest.approx(expected, abs=1e-4)


def test_local_draws_vary_less_as_rows_come_in():
    few, many = (Problem(LOCAL, rows).fit(2000, centres=torch.zeros(SAMPLES, 1, dtype=torch.long)) for rows in (2, 200))
    assert many.deviations.var() < 0.5 * few.deviations.var()


def test_a_row_with_nan_counts_for_nothing():
    problem = Problem(LINEAR)
    problem.responses[1, 0, 0] = torch.nan
    expected = problem.predict(np.eye(FEATURES * STEPS), slice(1, None))
    assert problem.fit().mean[1, 0].numpy() == pytest.approx(expected, abs=1e-4)


def test_the_noise_is_found_to_be_too_low_or_too_high():
    problem = Problem(LINEAR, 100)
    exact = problem.prior.draws(1, np.random.default_rng(2)) @ problem.design
    problem.responses = exact
    assert (problem.fit(50).excess_noise < 0.5).all()
    problem.responses = exact + 3 * exact.std() * torch.randn(exact.shape, generator=torch.Generator().manual_seed(0))
    assert (problem.fit(50).excess_noise > 2).all()


def test_a_right_hint_helps_and_a_wrong_one_is_overruled():
    truth, other = torch.randn(2, SAMPLES, FEATURES * STEPS, generator=torch.Generator().manual_seed(0))

    def error(rows, hint):
        problem = Problem(LINEAR, rows)
        problem.responses = truth[:, None] @ problem.design
        return (problem.fit(noise=1e-3, hint=hint).mean[:, 0] - truth).norm() / truth.norm()

    assert error(8, truth) < 0.5 * error(8, None)
    assert error(150, other) < 0.2


@pytest.mark.parametrize("kind", [0, 1, 2], ids=["signed", "unsigned", "rough"])
def test_the_prior_learns_which_kind_of_effect_there_is(kind):
    problem, source = Problem(LINEAR, 100), Problem(LINEAR, 100)
    source.prior.kinds = source.prior.kinds * (torch.arange(3) == kind)[:, None]
    problem.responses = source.prior.draws(8, np.random.default_rng(2)) @ problem.design
    before = problem.prior.kinds
    for _ in range(3):
        problem.prior.learn_kinds(problem.design, problem.fit(8, noise=1e-3))
    assert (problem.prior.kinds / before).mean(2).argmax(1).tolist() == [kind] * SAMPLES
