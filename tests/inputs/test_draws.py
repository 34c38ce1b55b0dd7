"""A few draws stand for all the samples."""

import pytest
import torch

from captum_cgs.baselines import Background


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def distance_of_means(data, rows):
    return ((data[list(rows)].mean(0) - data.mean(0)) / data.std(0)).square().mean().sqrt()


@pytest.mark.parametrize("seed", range(3))
def test_their_mean_is_near_the_datas_in_any_unit_and_in_a_small_tensor_too(seed):
    """Sixteen random draws would be a quarter of a deviation off."""
    series = (noise(400, 4, 1) + 0.1 * noise(400, 4, 700)).double() * torch.tensor([[1e-6], [1], [1], [1e6]]) + 5e3
    ages = noise(401, 1)[1:].flip(0)
    rows = Background((series, ages), seed=seed).rows
    assert max(distance_of_means(series, rows), distance_of_means(ages, rows)) < 0.07


@pytest.mark.parametrize("seed", range(3))
def test_they_spread_over_the_classes_though_the_middle_one_is_nearest_the_mean(seed):
    classes = torch.arange(300) % 3
    data = classes[:, None, None] + 0.3 * noise(300, 3, 96)
    for draws, counts in (3, [1, 1, 1]), (15, [5, 5, 5]):
        assert classes[list(Background(data, draws, seed).rows)].bincount().tolist() == counts


def test_they_have_the_datas_share_of_gaps():
    data = noise(200, 2, 30)
    data[:50, 0, 5:25] = torch.nan
    assert sum(row < 50 for row in Background(data).rows) == 4


def test_another_seed_gives_mostly_other_draws():
    data = noise(300, 4, 1) + 0.3 * noise(300, 4, 50)
    assert len(set(Background(data).rows) & set(Background(data, seed=1).rows)) <= 8


def test_identical_samples():
    assert len(set(Background(torch.ones(40, 2, 5)).rows)) == 16
