"""The generators that the process shares, beside other threads that use them."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import planted
import pytest
import torch
from dataset_runs import labelled, run

from captum_cgs import CGSMaskAttribution

DRAWS = {"torch": lambda: torch.rand((), dtype=torch.float64).item(), "numpy": np.random.rand, "python": random.random}


def start_from(seed):
    torch.manual_seed(seed), np.random.seed(seed), random.seed(seed)  # noqa: NPY002


def next_draws(seed=None, count=1):
    if seed is not None:
        start_from(seed)
    return [[draw() for draw in DRAWS.values()] for _ in range(count)]


def explain(model, **settings):
    return CGSMaskAttribution(model, time_dim=-1, max_evals=200, **settings).explain(planted.series(1), 0)[0]


@pytest.fixture
def other_thread():
    with ThreadPoolExecutor(1) as pool:
        yield lambda function: pool.submit(function).result()


@pytest.mark.parametrize("whole_data_set", [False, True])
def test_another_threads_draws_go_on_as_if_nothing_were_explained(other_thread, tmp_path, whole_data_set):
    drawn = []

    def model(x):
        drawn.extend(other_thread(next_draws))
        return planted.classifier(x)

    start_from(5)
    for turn in range(2):
        run(tmp_path / str(turn), model, labelled(4, 2, shuffle=True)) if whole_data_set else explain(model)
    assert drawn + next_draws() == next_draws(5, len(drawn) + 1)


@pytest.mark.parametrize("libraries", [["torch"], ["numpy"], ["python"], list(DRAWS)], ids=" ".join)
def test_a_model_that_samples_follows_the_seed_and_leaves_the_generators(libraries):
    def model(x):
        return planted.model(x) + sum(DRAWS[library]() for library in libraries) / 10

    values = []
    for outside, seed in (1, 0), (2, 0), (1, 1):
        start_from(outside)
        why = explain(model, seed=seed)
        values.append((why.value, why.strips))
        assert next_draws() == next_draws(outside)
    assert values[0] == values[1] != values[2]


def test_so_does_its_data_set_run(tmp_path):
    start_from(5)
    run(tmp_path, lambda x: planted.classifier(x) + torch.rand(len(x), 3) / 10)
    assert next_draws() == next_draws(5)


def test_a_model_that_sets_its_own_seed_leaves_the_generator():
    def model(x):
        torch.manual_seed(1)
        return planted.model(x) + torch.randn(len(x)) / 3

    start_from(5)
    explain(model)
    assert next_draws() == next_draws(5)


def test_a_model_that_samples_from_torch_leaves_pythons_generator_to_other_threads(other_thread):
    drawn = []

    def model(x):
        drawn.append(other_thread(random.random))
        return planted.model(x) + torch.rand(len(x)) / 10

    start_from(5)
    explain(model), explain(model)
    expected = random.Random(5)
    assert drawn == [expected.random() for _ in drawn]


@pytest.mark.parametrize("calls_before_the_first_ends", [0, 6])
def test_overlapping_calls_of_a_model_that_samples_leave_no_seed_behind(calls_before_the_first_ends):
    """The second starts while the first has seeded the generator, and ends after it."""
    first_is_seeded, second_is_inside, first_has_ended = (threading.Event() for _ in range(3))

    def waiting_at(call, says, awaits):
        counter = iter(range(1000))

        def model(x):
            if next(counter) == call:
                says.set()
                assert awaits.wait(60)
            return planted.model(x) + torch.rand(len(x)) / 10

        return model

    start_from(5)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(explain, waiting_at(6, first_is_seeded, second_is_inside))
        assert first_is_seeded.wait(60)
        second = pool.submit(explain, waiting_at(calls_before_the_first_ends, second_is_inside, first_has_ended))
        first.result()
        first_has_ended.set()
        second.result()
    assert next_draws() == next_draws(5)


@pytest.mark.parametrize("seed", range(12))
def test_counts_from_a_devices_generator_are_explained_for_one_sample(monkeypatch, seed):
    monkeypatch.setattr(torch.cuda, "default_generators", (generator := torch.Generator().manual_seed(seed),))
    before = generator.get_state()
    why = explain(lambda x: planted.model(x) + 4 * (torch.rand(len(x), generator=generator) < 0.3), seed=seed)
    assert why.mask[1, 10:20].any()
    assert generator.get_state().equal(before)
