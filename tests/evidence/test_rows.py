"""The rows that reach the model: what they hold, and how many there are."""

from types import SimpleNamespace

import numpy as np
import planted
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from captum_cgs import CGSMaskAttribution
from captum_cgs._engine.server import Server
from captum_cgs._evidence.game import Game, Part
from captum_cgs._evidence.oracle import Oracle
from captum_cgs._inputs.batch import Batch
from captum_cgs._model.black_box import BlackBox
from captum_cgs.baselines import Background

rngs = st.integers(0, 2**32).map(np.random.default_rng)
pytestmark = pytest.mark.filterwarnings("ignore:The masks of")


def oracle_of(outputs=1, cells=12, rows=1000):
    flags = {"is_directed": False, "is_log_odds": False, "is_random": False}
    return Oracle(prediction=np.zeros(outputs), noise=np.zeros(outputs), least=0, cells=cells, rows_left=rows, **flags)


def answered(asking, model):
    """Its result, and the number of rows in each of its requests."""
    counts, changes = [], None
    try:
        while True:
            rows = asking.send(changes).values
            counts.append(len(rows))
            changes = model(rows)
    except StopIteration as finished:
        return finished.value, counts


def noise(*shape, seed=0):
    return 0.3 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@given(rngs, st.sampled_from([1, 3]))
def test_a_row_is_its_baseline_plus_what_its_players_keep(rng, draws):
    values, baselines, maskable = rng.normal(size=12), rng.normal(size=(draws, 12)), rng.random(12) < 0.8
    level, rhythm = rng.normal(size=(2, 12)) * maskable * (np.arange(12) >= 6)
    players, of_rhythm = rng.integers(4, size=12), rng.integers(5, 7, 12)
    parts = [Part(slice(6, 12), level[6:], np.array([4])), Part(slice(6, 12), rhythm[6:], of_rhythm[6:])]
    game = Game(SimpleNamespace(values=values, maskable=maskable), oracle_of(), baselines, players, parts)
    kept, drawn = rng.random((20, 7)) < 0.5, rng.integers(draws, size=20)
    kept[0] = True

    rows = game.rows(kept, drawn)
    remainder = (values - baselines[drawn] - level - rhythm) * kept[:, players]
    expected = baselines[drawn] + remainder + level * kept[:, [4]] + rhythm * kept[:, of_rhythm]
    np.testing.assert_allclose(rows, np.where(maskable, expected, values), atol=1e-12)
    np.testing.assert_array_equal(rows[0], values)


@given(rngs)
def test_a_coalition_and_its_complement_are_each_a_mean_over_the_baselines(rng):
    values, baselines, kept = rng.normal(size=12), rng.normal(size=(3, 12)), rng.random((5, 12)) < 0.5
    game = Game(SimpleNamespace(values=values, maskable=np.ones(12, bool)), oracle_of(), baselines, np.arange(12))
    found, counts = answered(game.pairs(kept), lambda rows: (rows**2).sum(1, keepdims=True))
    expected = [each @ values**2 + ~each @ (baselines**2).mean(0) for each in (kept, ~kept)]
    np.testing.assert_allclose(found, expected)
    assert counts == [2 * 5 * 3]


@given(st.integers(-3, 30), st.lists(st.integers(0, 12), max_size=5), st.sampled_from([12, 500_000]))
def test_the_oracle_keeps_its_budget_and_leaves_the_rest_nan(budget, requests, cells):
    oracle, left = oracle_of(cells=cells, rows=budget), max(budget, 0)
    for count in requests:
        rows = np.arange(count, dtype=float)[:, None]
        changes, counts = answered(oracle.changes_for(rows), lambda rows: 2 * rows)
        np.testing.assert_array_equal(changes, np.where(rows < left, 2 * rows, np.nan))
        assert sum(counts) == min(count, left)
        assert all(0 < each * cells < 2**22 for each in counts)
        left -= sum(counts)


def test_outputs_are_weighed_by_how_far_the_baseline_moves_them():
    oracle, change = oracle_of(outputs=3), np.array([-3.0, 1, 0])
    oracle.aim(change)
    values, _ = answered(oracle.values(2, np.array([change, [0, 0, 5]]).__getitem__), lambda rows: rows)
    assert values.tolist() == [-(9 + 1) / 4, 0]


@pytest.mark.parametrize("max_evals", [12, 45, 150])
def test_a_model_of_whole_batches_is_called_at_most_max_evals_times(max_evals):
    x, calls = noise(3, 3, 40), []
    x[0, 1, 10:20] += 3  # the samples need different numbers of rows
    x[1] = 0
    scales = torch.tensor([1.0, 2.0, 3.0])

    def model(rows):
        outputs = rows.square().sum((1, 2)).view(3) * scales
        calls.append(len(rows))
        return outputs

    found = CGSMaskAttribution(model, time_dim=-1, max_evals=max_evals).explain(x)
    assert len(calls) <= max_evals
    assert all(why.rows <= max_evals for why in found)
    assert max_evals < 100 or found[0].mask[1, 10:20].all()


def test_requests_of_other_sizes_go_in_step_through_a_model_of_whole_batches():
    def asking(requests, size):
        for _ in range(requests):
            yield from oracle_of(cells=120).changes_for(np.ones((size, 120)))

    box = BlackBox(model := planted.Recorder(), Batch.checked(planted.series(2), -1))
    box.whole_batches = True
    Server(box, 0).run([asking(1, 10), asking(10, 1)], lambda outputs, _: outputs.view(-1, 1), lambda _: None)
    assert len(model.calls) == 10


def test_integers_too_large_for_float64_reach_the_model_and_the_answer_unchanged():
    ids, model = 2**60 + 1 + 2 * torch.arange(40).view(2, 1, 20), planted.Recorder(lambda x: x[:, 0, 5:9].sum(1) % 1000)
    found = CGSMaskAttribution(lambda x: model(x).float(), time_dim=-1).explain(ids, 0)
    assert ((model.rows == 0) | (model.rows == ids[0]) | (model.rows == ids[1])).all()
    for why, sample in zip(found, ids, strict=True):
        assert why.mask.nonzero()[:, 1].tolist() == [5, 6, 7, 8]
        assert why.masked_inputs.equal(sample * (why.mask == 0))


def test_a_model_may_refuse_an_edit_that_nobody_asked_for():
    def model(x):
        if (x <= 0).any():
            raise ValueError("prices must be positive")
        return (x.log() - 1.6).square().sum((1, 2))

    x = 5 + noise(2, 2, 60)
    x[:, 1, 20:30] += 6
    for why in CGSMaskAttribution(model, time_dim=-1).explain(x):
        assert why.mask.nonzero().tolist() == [[1, step] for step in range(20, 30)]
    with pytest.raises(ValueError, match="prices must be positive"):
        CGSMaskAttribution(model, time_dim=-1).explain(x, 0.0)


def rows_for(steps, events):
    x = noise(1, 2, steps)
    for number in range(events):
        x[0, 1].narrow(0, (2 * number + 1) * steps // (2 * events), 10).add_(3)
    (why,) = CGSMaskAttribution(lambda x: (x - 1.5).relu().sum((1, 2)), time_dim=-1).explain(x)
    assert why.mask.equal((x[0] > 1.5).float())
    return why.rows


def test_rows_grow_with_the_evidence_and_not_with_the_length():
    short, long = rows_for(200, 1), rows_for(20_000, 1)
    assert short < 220
    assert long < 3 * short
    assert short < rows_for(200, 6)


@pytest.mark.parametrize("baselines", [None, Background(noise(8, 2, 120, seed=1))], ids=["default", "background"])
@pytest.mark.parametrize("max_evals", [None, 90])
def test_an_answer_is_the_same_in_any_batch(baselines, max_evals):
    def model(x):
        return x[:, 0].diff().square().sum(1) + 3 * x[:, 1].relu().square().sum(1)

    x = noise(4, 2, 120).double()
    x[0, 1, 30:40] += 3
    x[1, 0, 50:110] += 3 * torch.arange(60).sin()
    x[2, 1] += 2
    cgs = CGSMaskAttribution(model, time_dim=-1, max_evals=max_evals)
    together = cgs.explain(x, baselines)
    for why, sample in zip(together, x, strict=True):
        (alone,) = cgs.explain(sample[None], baselines)
        assert str(why) == str(alone)
        assert why.masked_inputs.equal(alone.masked_inputs)
        assert why.feature_totals == pytest.approx(alone.feature_totals)
    assert {why.strips[0].aspect for why in together} >= {"values", "rhythm"}


def test_few_rows_still_give_each_of_many_features_its_own_total():
    weights, x = torch.linspace(-1, 2, 30).roll(7) * (torch.arange(30) % 2), 1 + noise(1, 30, 12)
    (why,) = CGSMaskAttribution(lambda x: x.mean(2) @ weights, time_dim=-1, max_evals=80).explain(x, 0)
    assert why.rows <= 80
    np.testing.assert_allclose(why.feature_totals, x[0].mean(1) * weights, atol=1e-4)
