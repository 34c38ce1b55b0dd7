"""The probe refuses models whose masks would mean nothing, and measures the noise of the rest."""

import copy
import itertools
import warnings
from functools import partial

import numpy as np
import planted
import pytest
import torch
from torch import nn

from captum_cgs import CGSMaskAttribution
from captum_cgs._inputs.batch import Batch
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.probe import probed
from captum_cgs._objectives.view import View


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def probe(model, x=None, max_evals=None):
    with probed(BlackBox(model, Batch.checked(planted.series() if x is None else x, -1)), max_evals, 0) as predictions:
        return predictions


def attribute(model, x=None, target=None, **settings):
    return CGSMaskAttribution(model, time_dim=-1, **settings).attribute(planted.series() if x is None else x, 0, target)


@pytest.mark.parametrize("samples", [1, 2, 5])
@pytest.mark.parametrize("level", [0, 1000])
def test_an_lstm_that_lacks_batch_first_is_refused(samples, level):
    lstm = nn.LSTM(3, 8)
    with pytest.raises(ValueError, match=r"depends on the other rows.*batch_first=True"):
        attribute(lambda x: level + lstm(x.mT)[0][:, -1], planted.series(samples))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
def test_so_is_one_without_biases_which_a_baseline_of_zero_leaves_at_rest(layer, seed):
    torch.manual_seed(seed)
    rnn, head = layer(3, 8, bias=False), nn.Linear(8, 1)
    with pytest.raises(ValueError, match="depends on the other rows"):
        probe(lambda x: head(rnn(x.mT)[0][:, -1]), torch.randn(1, 3, 40))


@pytest.mark.parametrize("samples", [2, 3])
def test_a_model_that_scales_by_the_largest_value_of_its_call_is_refused(samples):
    x = planted.series(samples) * torch.arange(1, samples + 1)[:, None, None]
    for batch in (x, x.flip(0)):
        with pytest.raises(ValueError, match="depends on the other rows"):
            probe(lambda x: planted.model(x) / x.max().clamp(min=1), batch)


def test_a_random_model_that_mixes_rows_is_refused():
    with pytest.raises(ValueError, match="depends on the other rows"):
        probe(lambda x: planted.model(x - x.mean(0)) + 0.01 * torch.randn(len(x)))


def traced(module, x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.jit.trace(module, x, check_trace=False)


def exported(module, x):
    return torch.export.export(module, (x,), dynamic_shapes=[{0: torch.export.Dim("rows")}]).module()


@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize("freeze", [traced, exported])
def test_batch_norm_frozen_in_training_mode_is_refused_and_keeps_its_statistics(freeze, samples):
    module = freeze(nn.Sequential(nn.BatchNorm1d(3), nn.Flatten(), nn.Linear(120, 2)), planted.series(4))
    before = copy.deepcopy(module.state_dict())
    for model in (module, lambda x: module(x)):
        with pytest.raises(ValueError, match=r"depends on the other rows.*training mode"):
            attribute(model, planted.series(samples))
        torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


class Restless(nn.Module):
    """Writes to its buffers and weights even in eval mode."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("last", torch.zeros(3))
        self.codes = nn.Embedding(4, 8, max_norm=1)

    def forward(self, x):
        self.calls += 1
        self.last = x[0, :, 0]
        return planted.model(x) + self.codes(torch.tensor(1)).sum()


def test_buffers_and_weights_are_as_they_were():
    model = Restless()
    before, last = copy.deepcopy(model.state_dict()), model.last
    assert attribute(model).equal(planted.truth())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.last is last


def test_a_graph_that_awaits_its_backward_pass_survives():
    model = planted.network().train()
    loss = model(planted.series()).sum()
    attribute(model, max_evals=20)
    loss.backward()
    assert model[0].weight.grad is not None


def test_a_lazy_module_keeps_the_weights_that_it_builds():
    model = nn.Sequential(nn.Flatten(), nn.LazyLinear(2))
    (why,) = CGSMaskAttribution(model, time_dim=-1, max_evals=20).explain(planted.series(1))
    torch.testing.assert_close(model(planted.series(1))[0], why.prediction)


@pytest.mark.parametrize("resets", [False, True], ids=["one state", "a new state for each size"])
@pytest.mark.parametrize("samples", [1, 3])
def test_an_rnn_that_keeps_its_state_is_refused_by_name(resets, samples):
    gru, state = nn.GRU(3, 8, batch_first=True), [None]

    def model(x):
        is_stale = resets and state[0] is not None and state[0].shape[1] != len(x)
        outputs, state[0] = gru(x.mT, None if is_stale else state[0])
        return outputs.mean(1)

    with pytest.raises(ValueError, match="keeps a state between calls"):
        attribute(model, planted.series(samples))


@pytest.mark.parametrize("kind", ["at random", "in turn", "by size"])
def test_rounding_near_zero_is_no_fault(kind):
    x, calls, rng = planted.series(256), itertools.count(), np.random.default_rng(0)
    level = planted.model(x[:1]).item()

    def model(x):
        wobble = {"at random": torch.tensor(rng.uniform(-1, 1, len(x))), "in turn": next(calls) % 2}.get(kind)
        return (planted.model(x) - level) / 10 + 3e-7 * (len(x) % 3 if wobble is None else wobble)

    for samples in (x, x[:1]):
        assert not probe(model, samples).is_random


def test_other_kernels_for_other_sizes_count_as_noise():
    def model(x):
        return (1000 + planted.model(x)) * (1 + 2e-3 * (len(x) > 2))

    found = probe(model)
    assert not found.is_random
    assert (found.noise > 2).all()


def test_rounding_is_judged_for_each_output():
    noise = probe(lambda x: torch.stack([1e6 + 0 * planted.model(x), 1e-3 * planted.model(x)], 1)).noise
    assert (noise[:, 0] > 0.06).all()
    assert (noise[:, 1] < 1e-7).all()


@pytest.mark.parametrize("draw", [torch.randn, np.random.default_rng(0).standard_normal], ids=["global", "own"])
def test_the_noise_of_a_model_that_samples_is_measured(draw):
    deviations = torch.tensor([0.01, 1.0])
    x = planted.series(50)
    found = probe(lambda x: planted.model(x)[:, None] + deviations * torch.as_tensor(draw((len(x), 2))), x)
    assert found.is_random
    assert found.noise.mean(0).tolist() == pytest.approx((3 * deviations).tolist(), rel=0.15)
    assert (found.outputs[:, 1] - planted.model(x)).std() < 0.5


@pytest.mark.parametrize("max_evals", [None, 1, 7, 8, 12, 30])
@pytest.mark.parametrize("deviation", [0, 0.1])
def test_its_rows_are_few_and_counted(max_evals, deviation):
    model = planted.Recorder(lambda x: planted.model(x) + (deviation and deviation * torch.randn(len(x))))
    found = probe(model, max_evals=max_evals)
    rows = len(model.rows) / 2
    assert rows <= min(13 if deviation else 5, max_evals or 13)
    if max_evals:
        assert 0 <= found.budget <= max_evals - rows


def test_a_model_that_samples_from_the_same_seed_in_every_call_is_random():
    def model(x):
        torch.manual_seed(1)
        return planted.model(x) + torch.randn(len(x))

    found = probe(model, planted.series(40))
    assert found.is_random
    assert found.noise.mean().item() == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("has_compiled", [False, True])
def test_rows_that_mix_only_in_large_calls_are_refused(monkeypatch, has_compiled):
    monkeypatch.setattr("captum_cgs._model.black_box.has_compiled", lambda: has_compiled)
    with pytest.raises(ValueError, match="depends on the other rows"):
        attribute(lambda x: planted.model(x - x.mean(0) * (len(x) > 16)), planted.series(1))


def test_kernels_of_large_calls_widen_the_noise_for_one_row():
    model = planted.Recorder(lambda x: planted.model(x) * (1 + 1e-3 * (len(x) > 16)))
    box = BlackBox(model, Batch.checked(planted.series(), -1))
    with probed(box, None, 0) as found:
        view, spent, rows = View(found, slice(1, 2), torch.float64), len(model.rows), planted.series(300, seed=1)
    assert view.noise.item() < 1e-4
    for _ in range(2):
        torch.testing.assert_close(box.outputs([rows], torch.arange(300) % 2), 1.001 * planted.model(rows))
    assert view.noise.item() > 0.015
    assert len(model.rows) == box.rows.sum() == spent + 601


class Forecaster(nn.Module):
    def forward(self, x):
        return nn.functional.dropout(planted.model(x), 0.5, self.training)

    def predict(self, x):
        return self.forward(x)


class Pipeline:
    def __init__(self, model):
        self.model = model

    def __call__(self, x):
        return self.model.predict(x)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: lambda x: model.predict(x),
        lambda model: lambda x, model=model: model.forward(x),
        lambda model: partial(Forecaster.predict, model),
        lambda model: lambda x, pipeline=Pipeline(model): pipeline(x),  # noqa: B008
        Pipeline,
    ],
)
def test_a_module_that_is_reached_through_a_method_is_in_eval_mode_too(wrap):
    model = Forecaster()
    (why,) = CGSMaskAttribution(wrap(model), time_dim=-1, max_evals=20).explain(planted.series(1))
    assert why.prediction == planted.model(planted.series(1))
    assert model.training


@pytest.mark.parametrize("seed", range(20))
def test_sampled_counts_that_often_agree_are_not_taken_for_a_fault(seed):
    torch.manual_seed(seed)
    assert probe(lambda x: torch.poisson(planted.model(x) / 15), planted.series(1)).is_random


def is_refused(model):
    box = BlackBox(model, Batch.checked(planted.series(1), -1))
    try:
        with probed(box, None, 0):
            box.outputs([planted.series(40)], torch.zeros(40, dtype=torch.long))  # the first large call is checked too
    except ValueError:
        return True
    return False


@pytest.mark.parametrize("chance", [0.5, 0.15])
def test_nor_are_those_from_a_generator_of_its_own(chance):
    """But for a first answer that none of seven repeats gives again, which is how a kept state looks."""
    generator = torch.Generator().manual_seed(0)

    def model(x):
        return planted.model(x) + 5 * (torch.rand(len(x), generator=generator) < chance)

    assert sum(is_refused(model) for _ in range(100)) <= 8
