"""The caller's tensors, model and random state stay as they were, in any mode and after any failure."""

import copy
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import numpy as np
import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution


def attribute(model, x=None, **settings):
    return CGSMaskAttribution(model, time_dim=-1, **settings).attribute(planted.series() if x is None else x)


def random_state():
    return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002


def half_trained():
    model = planted.network().train()
    model[0].eval()
    return model


def assert_untouched(model, original):
    assert [module.training for module in model.modules()] == [module.training for module in original.modules()]
    torch.testing.assert_close(model.state_dict(), original.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: m.forward, lambda m: lambda x: m(x), partial])
def test_a_module_in_training_mode_is_explained_as_in_eval_mode(wrap):
    model = half_trained()
    original = copy.deepcopy(model)
    assert torch.equal(attribute(wrap(model)), attribute(planted.network()))
    assert_untouched(model, original)


def test_a_function_that_turns_dropout_on_leaves_the_model_in_eval_mode():
    model = planted.network()
    attribute(lambda x: planted.model(x) + model.train()(x[:1]).sum() * 0, max_evals=20)
    assert_untouched(model, planted.network())


@pytest.mark.parametrize("failure", [KeyboardInterrupt, RuntimeError])
@pytest.mark.parametrize("calls", [8, 17])
def test_a_failure_leaves_the_model_and_random_state(failure, calls):
    model, countdown = half_trained(), iter(range(calls - 1))
    original, state = copy.deepcopy(model), random_state()

    def failing(x):
        output = model(x) + 1e-3 * (torch.rand(1) + np.random.rand() + random.random())  # noqa: NPY002
        if next(countdown, None) is None:
            raise failure
        return output

    with pytest.raises(failure):
        attribute(failing)
    assert_untouched(model, original)
    assert random_state() == state


def test_a_model_that_writes_to_its_inputs_harms_nothing():
    x, baselines, scale = planted.series(), torch.zeros(2, 3, 40), torch.ones(2)
    cgs = CGSMaskAttribution(lambda x, scale: planted.model(x.mul_(2)) * scale.add_(1), time_dim=-1)
    assert torch.equal(cgs.attribute(x, baselines, None, scale), planted.truth())
    assert torch.equal(x, planted.series())
    assert (baselines.sum(), scale.sum()) == (0, 2)


@pytest.mark.parametrize("mode", [nullcontext, torch.no_grad, torch.inference_mode, partial(torch.autocast, "cpu")])
def test_any_mode(mode):
    weights = planted.truth(1).flatten()[:, None].requires_grad_()

    def model(x):
        assert not torch.is_grad_enabled()
        return x.flatten(1) @ weights

    with mode():
        assert torch.equal(attribute(model), planted.truth())


def test_another_default_dtype():
    torch.set_default_dtype(torch.float64)
    try:
        assert torch.equal(attribute(planted.model), planted.truth())
    finally:
        torch.set_default_dtype(torch.float32)


def test_two_threads_share_a_model_in_training_mode():
    model, both_inside = half_trained(), threading.Barrier(2)
    original = copy.deepcopy(model)

    def explain(max_evals):
        waits = iter([both_inside.wait])

        def forward(x):
            output = model(x)
            next(waits, lambda _: None)(30)
            return output

        return attribute(forward, max_evals=max_evals)

    with ThreadPoolExecutor(2) as pool:
        _, longer = pool.map(explain, [20, 300])
    assert torch.equal(longer, attribute(planted.network(), max_evals=300))
    assert_untouched(model, original)


@pytest.mark.parametrize("settings", [{}, {"max_evals": 80}, {"area": 0.1}, {"area": 0.1, "max_evals": 80}])
def test_a_mask_does_not_depend_on_the_rest_of_the_batch(settings):
    def model(x):
        return (x.cumsum(2) / 9).sin().sum(2)

    x = planted.series(20)
    together = attribute(model, x, **settings)
    for some in ([19, 3], [0], [7]):
        assert torch.equal(together[some], attribute(model, x[some], **settings))


FRESH_PROCESS = """
import multiprocessing, sys, threading
import numpy as np, torch
from captum_cgs import CGSMaskAttribution


def resident_megabytes():
    with open("/proc/self/statm") as numbers:
        return int(numbers.read().split()[1]) / 256


CGSMaskAttribution(lambda x: x[:, 5], time_dim=-1).explain(torch.ones(1, 9), show_progress=True)
assert not {"lightning", "torchmetrics"} & set(sys.modules)
assert not any(name.startswith("matplotlib.backends.backend_") for name in sys.modules)  # Captum imports pyplot
assert threading.active_count() == 1
multiprocessing.set_start_method("spawn")
if sys.platform == "linux":
    before = resident_megabytes()
    last = [np.ones(20 * 2**20, np.uint8) for _ in range(20)][-1]
    assert resident_megabytes() - before < 100
"""


def test_a_fresh_process_is_as_it_was():
    """It loads no Lightning or backend, keeps no thread, may choose how to start processes, and gives memory back."""
    subprocess.run([sys.executable, "-c", FRESH_PROCESS], check=True)


def test_overlapping_calls_on_one_object_give_what_each_would_alone():
    model, all_inside, has_waited = half_trained(), threading.Barrier(3), threading.local()
    original, x = copy.deepcopy(model), planted.series(3)

    def forward(x):
        if not vars(has_waited):
            has_waited.place = all_inside.wait(30)
        return model(x)

    cgs = CGSMaskAttribution(forward, time_dim=-1, max_evals=150)
    with ThreadPoolExecutor(3) as pool:
        masks = list(pool.map(cgs.attribute, x.split(1)))
    assert torch.cat(masks).equal(attribute(planted.network(), x, max_evals=150))
    assert_untouched(model, original)
