"""The baselines against plain NumPy."""

import warnings

import numpy as np
import pytest
import torch

from captum_cgs import baselines


@pytest.fixture
def data():
    """Inputs as (batch, time, features), what is maskable, and the known values with NaN for the rest."""
    x = torch.randn(4, 9, 3, generator=torch.Generator().manual_seed(0)) + 80
    x[0, 2:5, 1] = torch.nan
    maskable = (torch.arange(9) < torch.tensor([9, 6, 1, 7])[:, None])[..., None]
    return x, maskable, x.where(maskable, torch.nan).numpy()


def test_feature_mean(data):
    x, maskable, known = data
    expected = np.where(maskable, np.nanmean(known, 1, keepdims=True), x)
    np.testing.assert_allclose(baselines.feature_mean(x, time_dim=1, maskable=maskable), expected, rtol=1e-6)


@pytest.mark.parametrize("window", [1, 2, 50])
def test_moving_average(data, window):
    x, maskable, known = data
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some windows hold no known value
        means = [np.nanmean(known[:, [s for s in range(9) if 0 < abs(s - t) <= window]], 1) for t in range(9)]
    expected = np.where(maskable.numpy() & ~np.isnan(np.stack(means, 1)), np.stack(means, 1), x)
    np.testing.assert_allclose(baselines.moving_average(x, window, time_dim=1, maskable=maskable), expected, rtol=1e-6)


@pytest.mark.parametrize(("per_step", "axes"), [(False, (0, 1)), (True, 0)])
def test_training_mean(data, per_step, axes):
    x, maskable, known = data
    x[0, 8, 0] = known[0, 8, 0] = 5
    mean = baselines.training_mean(x, time_dim=1, maskable=maskable, per_step=per_step)
    expected = np.nanmean(known, axes, keepdims=True)
    assert (mean.shape, np.asarray(mean).dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(mean, expected, rtol=1e-6)


def test_the_mean_of_integers_is_not_rounded():
    assert baselines.feature_mean(torch.tensor([[1, 2]])).tolist() == [[1.5, 1.5]]
