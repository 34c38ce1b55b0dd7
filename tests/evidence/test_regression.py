"""The regression of shares, against dense solves and exact Shapley values; and the survey that uses it."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from captum_cgs import CGSMaskAttribution
from captum_cgs.search import Search, Survey
from captum_cgs.search._regression import Regression, closeness, smoothed

rngs = st.integers(0, 2**32).map(np.random.default_rng)


def regression_of(kept, responses):
    regression = Regression(np.arange(kept.shape[1]), kept.shape[1])
    regression.add(kept, responses)
    return regression


def flat_prior(slots):
    return np.eye(slots, dtype=np.float32)


@given(rngs, st.integers(3, 40), st.integers(2, 30), st.sampled_from([1e-12, 1, 1e12]))
def test_shares_and_errors_are_the_posterior_of_a_dense_solve(rng, pairs, slots, unit):
    kept, prior = rng.random((pairs, slots)) < 0.5, closeness(np.arange(slots, dtype=float), 2)
    design = np.where(kept, 1.0, -1.0)
    responses = unit * (design @ rng.normal(size=slots) + rng.normal(size=pairs))
    fit = regression_of(kept, responses).fit(prior)

    kernel = design @ prior @ design.T
    kernel += fit.noise * kernel.diagonal().mean() * np.eye(pairs)
    gain = np.linalg.solve(kernel, design @ prior).T
    scale = responses @ np.linalg.solve(kernel, responses) / pairs
    np.testing.assert_allclose(fit.shares, gain @ responses, rtol=0.01, atol=0.01 * unit)
    variances = scale * (prior - gain @ design @ prior).diagonal()
    np.testing.assert_allclose(fit.errors, np.sqrt(variances), rtol=0.02)


@pytest.mark.parametrize("noise", [0.001, 0.03, 1])
def test_the_noise_is_estimated_and_the_errors_cover_the_truth(noise):
    rng = np.random.default_rng(0)
    kept, shares = rng.random((200, 100)) < 0.5, rng.normal(size=100)
    responses = np.where(kept, 1, -1) @ shares + rng.normal(0, np.sqrt(100 * noise), 200)
    fit = regression_of(kept, responses).fit(flat_prior(100))
    assert noise / 3 < fit.noise < 3 * noise
    assert stats.kstest((fit.shares - shares) / fit.errors, "norm").pvalue > 0.01


@given(rngs)
def test_a_game_of_pairwise_interactions_gets_its_shapley_values(rng):
    alone, together = rng.normal(size=6), np.triu(rng.normal(size=(6, 6)), 1)

    def value(kept):
        return kept @ alone + (kept @ together * kept).sum(1)

    kept = np.array(list(product([False, True], repeat=6)))
    fit = regression_of(kept, value(kept) - value(~kept)).fit(flat_prior(6))
    np.testing.assert_allclose(fit.shares, alone + (together + together.T).sum(1) / 2, atol=1e-3)


@given(rngs)
def test_sets_from_before_a_slot_was_halved_stay_valid(rng):
    shares, regression = rng.normal(size=13), Regression(np.array([0, 5]), 13)
    while True:
        kept = rng.random((60, len(regression.starts))) < 0.5
        regression.add(kept, np.where(kept, 1, -1).repeat(regression.lengths, 1) @ shares)
        if not regression.halve(regression.lengths == regression.lengths.max()):
            break
    assert regression.starts.tolist() == list(range(13))
    np.testing.assert_allclose(regression.fit(flat_prior(13)).shares, shares, atol=1e-2)


def test_sets_for_which_the_model_failed_are_left_out():
    kept = np.array(list(product([False, True], repeat=3)))
    responses = np.where(kept, 1, -1) @ [3.0, 0, -1]
    responses[[1, 4]] = np.nan, np.inf
    regression = regression_of(kept, responses)
    assert regression.pairs == 6
    np.testing.assert_allclose(regression.fit(flat_prior(3)).shares, [3, 0, -1], atol=1e-3)


@pytest.mark.parametrize("response", [0, np.nan])
def test_no_response_gives_no_shares(response):
    fit = regression_of(np.eye(3, dtype=bool), np.full(3, response)).fit(flat_prior(3))
    assert fit.shares.tolist() == fit.errors.tolist() == [0, 0, 0]


def test_slots_are_refined_where_the_interest_is_and_no_further_than_allowed():
    regression, interest = Regression(np.zeros(1, int), 1024), np.full(1024, 1e-3)
    interest[512:544] = 1
    regression.refine(interest, 64, np.full(1024, 4))
    lengths = regression.lengths.repeat(regression.lengths)
    assert set(lengths[512:544]) == {4}
    assert len(regression.starts) == 8 + 5  # and one for each halving on the way there


@given(rngs)
def test_blocks_are_runs_of_one_length_in_each_row(rng):
    for row in Regression(np.arange(30), 30).blocks(8, 4, rng):
        first, *inner, last = np.bincount(row)
        assert (np.diff(row) >= 0).all()
        assert min(inner) == max(first, *inner, last) <= 4


@given(rngs)
def test_smoothing_is_a_mean_weighted_by_length_and_closeness(rng):
    places, densities, lengths = 1e9 + 30 * rng.random(12), rng.normal(size=12), rng.integers(1, 9, 12)
    expected = [np.average(densities, weights=lengths * np.exp(-np.abs(places - place) / 3)) for place in places]
    np.testing.assert_allclose(smoothed(densities, lengths, closeness(places, 3)), expected, atol=1e-5)


def test_the_survey_tells_the_next_stage_where_a_long_series_gains():
    x = 0.3 * torch.randn(1, 1, 20_000, generator=torch.Generator().manual_seed(0))
    x[..., 3000:3100] += 3  # which the model hardly reads
    x[..., 7777:7877] += 3
    weights, told = torch.where(torch.arange(20_000) < 5000, 0.01, 1), []

    def listen(archive, rng):
        told.append(archive.findings.gains)
        yield from ()

    search = Search((Survey(), listen))
    cgs = CGSMaskAttribution(lambda x: (weights * x**4).sum((1, 2)), time_dim=-1, area=0.005, search=search)
    cgs.attribute(x, 0.0)
    assert 7777 <= told[0].argmax() < 7877
    assert told[0][7777:7877].mean() > 5 * np.abs(told[0][3000:3100]).mean()
