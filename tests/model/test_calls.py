"""Calls take the sizes that the model can bear, and every row is counted."""

import numpy as np
import planted
import pytest
import torch
from captum.attr import FeatureAblation
from simulated_device import DEVICE, Simulation
from torch import nn

from captum_cgs import CGSMaskAttribution, PerSample
from captum_cgs._inputs.batch import Batch
from captum_cgs._model.black_box import BlackBox


def explain(model, x, max_evals=None, **arguments):
    return CGSMaskAttribution(model, time_dim=-1, max_evals=max_evals).explain(x, **arguments)


def masks(explanations):
    return torch.stack([why.mask for why in explanations])


def call(box, count):
    samples = torch.randint(len(box.batch), (count,), generator=torch.Generator().manual_seed(count))
    rows = planted.series(count, seed=1)
    assert box.outputs([rows.clone()], samples).equal(planted.model(rows))


def test_on_an_accelerator_rows_per_call_keeps_calls_to_a_few_sizes_without_padding():
    sizes = []

    def model(x):
        sizes.append(len(x))
        return x.sum((1, 2))

    with Simulation():
        box = BlackBox(model, Batch.checked(planted.series().to(DEVICE), -1), rows_per_call=100)
        for count in range(1, 300, 7):
            box.predict(torch.zeros(count, dtype=torch.long))
    assert set(sizes) == {100, 24, 8, 3, 1}
    assert sum(sizes) == box.rows.sum() == sum(range(1, 300, 7))


@pytest.mark.parametrize(
    "error", [torch.cuda.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory"), MemoryError()]
)
def test_running_out_of_memory_halves_the_calls(error):
    answered, failed = planted.Recorder(), []

    def model(x):
        if len(x) > 20:
            failed.append(len(x))
            raise error
        return answered(x)

    found = explain(model, planted.series())
    assert masks(found).equal(planted.truth())
    assert 1 <= len(failed) <= 4
    assert sum(why.rows for why in found) == len(answered.rows)


def test_the_cpu_allocator_is_understood():
    def model(x):
        torch.empty(2**60 if len(x) > 20 else 1, dtype=torch.uint8)
        return planted.model(x)

    call(BlackBox(model, Batch.checked(planted.series(), -1)), 100)


def test_a_model_that_overwrites_its_rows_before_it_runs_out_of_memory():
    def model(x):
        x.sub_(1)
        if len(x) > 20:
            raise MemoryError
        return planted.model(x + 1)

    call(BlackBox(model, Batch.checked(planted.series(), -1)), 100)


def test_an_error_keeps_its_type_and_gains_the_shapes():
    def model(x):
        raise ArithmeticError("no")

    with pytest.raises(ArithmeticError) as caught:
        explain(model, planted.series())
    assert str(caught.value).startswith("no\nforward_func raised this for inputs of shape (2, 3, 40)")


class Planted(nn.Module):
    def forward(self, x):
        return planted.model(x)


@pytest.mark.parametrize(("fixed", "samples"), [(1, 1), (1, 3), (3, 3)])
@pytest.mark.parametrize("perturbations_per_eval", [None, 1])
def test_an_exported_module_with_a_fixed_batch(fixed, samples, perturbations_per_eval):
    module, rows = torch.export.export(Planted(), (planted.series(fixed),)).module(), []

    def model(x):
        outputs = module(x)
        rows.append(len(x))
        return outputs

    found = explain(model, planted.series(samples), 300, perturbations_per_eval=perturbations_per_eval)
    assert masks(found).equal(planted.truth(samples))
    assert sum(why.rows for why in found) == sum(rows)


@pytest.mark.parametrize("max_evals", [50, 100, 200])
def test_the_rows_that_fill_a_fixed_batch_stay_within_max_evals(max_evals):
    model = planted.Recorder(lambda x: (x.view(8, 3, 40).cumsum(2) / 9).sin().sum((1, 2)))
    assert max(why.rows for why in explain(model, planted.series(8) - 1.5, max_evals)) <= max_evals


@pytest.mark.parametrize("samples", [1, 2])
@pytest.mark.parametrize("number", [float, np.float32, lambda value: value.numpy()[()]])
def test_a_number_as_the_output(samples, number):
    found = explain(lambda x: number(planted.model(x).squeeze()), planted.series(samples), 300)
    assert masks(found).equal(planted.truth(samples))


def test_a_list_of_numbers_as_the_output():
    assert masks(explain(lambda x: planted.model(x).tolist(), planted.series())).equal(planted.truth())


def test_one_number_for_all_rows_is_asked_row_by_row():
    assert masks(explain(lambda x: planted.model(x).sum().item(), planted.series(), 300)).equal(planted.truth())


def read_feature(x, names):
    return torch.stack([row["abc".index(name), 10:20].sum() for row, name in zip(x, names, strict=False)])


@pytest.mark.parametrize("container", [list, np.array, lambda names: PerSample(list(names))])
def test_a_list_with_an_item_for_each_sample(container):
    x, names = planted.series(3), container(["c", "a", "b"])
    expected = FeatureAblation(read_feature).attribute(x, additional_forward_args=["c", "a", "b"]) > 0
    assert masks(explain(read_feature, x, additional_forward_args=names)).bool().equal(expected)


def test_a_marked_dict_may_hold_such_a_list_and_keeps_large_calls():
    model = planted.Recorder(lambda x, batch: read_feature(x, batch["names"]) * batch["scale"])
    batch = PerSample({"names": ["c", "a"], "scale": torch.ones(2)})
    assert masks(explain(model, planted.series(), additional_forward_args=batch)).sum(2).tolist() == [
        [0, 0, 10],
        [10, 0, 0],
    ]
    assert max(map(len, model.calls)) > 16


def test_a_shared_list_as_long_as_the_batch_arrives_unchanged():
    def model(x, window):
        return x[:, 1, window[0] : window[1]].sum(1)

    assert masks(explain(model, planted.series(), additional_forward_args=[10, 20])).equal(planted.truth())


@pytest.mark.parametrize("perturbations_per_eval", [None, 1])
def test_a_per_sample_tensor_in_a_closure(perturbations_per_eval):
    weights = planted.truth(3) * torch.tensor([1.0, 2.0, 3.0])[:, None, None]
    weights[2] = weights[2].roll(1, 0)
    found = explain(
        lambda x: (x * weights).sum((1, 2)), planted.series(3), perturbations_per_eval=perturbations_per_eval
    )
    assert masks(found).bool().equal(weights > 0)


def test_a_model_for_one_row_that_drops_the_batch_axis():
    found = explain(lambda x: planted.classifier(x.view(1, 3, 40))[0], planted.series(), 300, target=0)
    assert masks(found).equal(planted.truth())


def test_a_marked_container_of_another_batch_is_refused():
    with pytest.raises(ValueError, match=r"\[2\] rows, but inputs has 6 samples"):
        explain(planted.model, planted.series(6), additional_forward_args=PerSample({"scale": torch.ones(2)}))


def test_a_runtime_may_hand_out_the_same_buffer_on_every_call():
    buffer = torch.empty(8)

    def runtime(x):
        return torch.sum(x[:, 1, 10:20], 1, out=buffer[: len(x)])

    x = planted.series()
    found = CGSMaskAttribution(runtime, time_dim=-1).explain(x, 0, perturbations_per_eval=4)
    assert [why.value for why in found] == pytest.approx(planted.model(x).tolist())
    assert torch.stack([why.mask for why in found]).equal(planted.truth())
