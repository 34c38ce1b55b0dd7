"""Data-set runs in one process. test_processes.py has those with two, and the kill."""

import copy
import errno
import os
import random
import shutil

import lightning.pytorch
import planted
import pytest
import pytorch_lightning
import torch
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler, TensorDataset
from training import Steps, loader

from captum_cgs import CGSMaskAttribution, PerSample
from captum_cgs.callbacks import explain_dataset
from captum_cgs.storage import load_explanations


def run(folder, model=planted.classifier, data=None, **settings):
    defaults = {"time_dim": -1, "max_evals": 120, "accelerator": "cpu", "enable_progress_bar": False}
    return explain_dataset(model, loader(7, 3) if data is None else data, folder, **defaults | settings)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Stream(IterableDataset):
    def __iter__(self):
        return iter(planted.series(7))


def test_each_sample_gets_the_explanation_that_it_would_get_alone(tmp_path):
    net = planted.network()
    found = run(tmp_path, net, loader(7, 3, shuffle=True, drop_last=True), class_names=list("abcd"))
    cgs = CGSMaskAttribution(net, time_dim=-1, objective="cross_entropy", max_evals=120)
    expected = [why for part in planted.series(7).split(3) for why in cgs.explain(part)]
    assert [(why.sample, why.label) for why in found] == list(enumerate("abcabca"))
    assert [why.strips for why in found] == [why.strips for why in expected]


@pytest.mark.parametrize(
    ("data", "samples"),
    [
        (DataLoader(Stream(), 3), range(7)),
        (list(planted.series(7).split(4)), range(7)),
        (DataLoader(planted.series(7), batch_sampler=[[0, 1, 2, 3], [4], [5, 6]]), range(7)),
        (DataLoader(planted.series(7), 2, sampler=SubsetRandomSampler([6, 1, 4])), [1, 4, 6]),
        (DataLoader(planted.series(7), 100, num_workers=1), range(7)),
    ],
)
def test_loaders_of_every_kind(tmp_path, data, samples):
    found = run(tmp_path, planted.model, data)
    assert [why.sample for why in found] == list(samples)
    assert torch.equal(torch.stack([why.inputs for why in found]), planted.series(7)[list(samples)])
    assert torch.equal(torch.stack([why.mask for why in found]), planted.truth(len(samples)))


def test_dict_batches_with_further_arguments(tmp_path):
    data = DataLoader([{"x": x, "feature": i % 3} for i, x in enumerate(planted.series(4))], 2)
    found = run(
        tmp_path,
        lambda x, extra: x[torch.arange(len(x)), extra["feature"], :5].sum(1),
        data,
        batch_to_inputs=lambda batch: {"inputs": batch["x"], "additional_forward_args": PerSample(batch)},
    )
    assert [str(why.strips[0]) for why in found] == [f"feature {i % 3}, steps 0-4" for i in range(4)]


def test_after_a_full_disk_it_does_only_what_is_missing(tmp_path, monkeypatch):
    def fail_after_one(descriptor):
        if list(tmp_path.glob("*.parquet")):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_after_one)
        with pytest.raises(OSError, match="No space"):
            run(tmp_path)
    assert list(before := contents(tmp_path)) == ["shard-0000000.parquet"]
    with pytest.warns(UserWarning, match="3 of 7 samples"):
        assert load_explanations(tmp_path).missing == 4

    (tmp_path / ".shard-0000001.parquet.abc.draft").write_text("half")
    model = planted.Recorder(planted.classifier)
    found = run(tmp_path, model, loader(7, 5))  # another batch size too
    assert [why.sample for why in found] == list(range(7))
    assert len(model.rows) - sum(why.rows for why in found[3:]) < 10
    assert before.items() <= contents(tmp_path).items()
    assert len(contents(tmp_path)) == 3


def nudged():
    net = planted.network()
    net[0].weight.data[0, 0, 0] += 1e-6
    return net


def last_sample_changed():
    data = loader(7, 3)
    data.dataset.tensors[0][6, 0, 0] += 1
    return data


@pytest.fixture(scope="module")
def unfinished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unfinished")
    run(folder, planted.network(), max_evals=10)
    (folder / "shard-0000000.parquet").unlink()
    return folder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"area": 0.2}, "other settings: area was 0.1 and is now 0.2"),
        ({"search": "paper"}, "other settings: search"),
        ({"feature_names": list("abc")}, "other settings: feature_names"),
        ({"baselines": 1.0}, "other data"),
        ({"data": loader(8, 3)}, "other data: 7 samples"),
        ({"data": last_sample_changed()}, "other data"),
        ({"model": nudged()}, "another model: the weights"),
        ({"model": lambda x, net=nudged(): net(x)}, "another model: the weights"),  # noqa: B008
        ({"forward_func": lambda net, x: 2 * net(x)}, "another model: the outputs"),
    ],
)
def test_a_folder_from_another_run_is_refused_and_left_alone(unfinished, change, message):
    before = contents(unfinished)
    with pytest.raises(ValueError, match=message):
        run(unfinished, **{"model": planted.network(), "max_evals": 10} | change)
    assert contents(unfinished) == before


def test_objectives_of_one_name_are_told_apart(tmp_path):
    def weighted(weight):
        return lambda original, perturbed: weight * (original - perturbed)[:, 0]

    for _ in range(2):
        run(tmp_path, objective=weighted(1), max_evals=5)
    with pytest.raises(ValueError, match="other settings: objective"):
        run(tmp_path, objective=weighted(-1), max_evals=5)


def test_a_shard_from_elsewhere_is_named(tmp_path, unfinished):
    run(tmp_path, max_evals=5)
    shutil.copy(unfinished / "shard-0000002.parquet", tmp_path)
    with pytest.raises(ValueError, match=r"shard-0000002\.parquet is from another run"):
        load_explanations(tmp_path)


@pytest.mark.parametrize("namespace", [lightning.pytorch, pytorch_lightning])
def test_batch_hooks_run_and_the_model_and_random_state_stay(tmp_path, namespace):
    class Shifting(Steps, namespace.LightningModule):
        def on_after_batch_transfer(self, batch, dataloader_idx):
            return batch[0] + self.trainer.predicting, batch[1]

    model = Shifting()
    model(planted.series()).sum().backward()
    weights, gradient = copy.deepcopy(model.state_dict()), model.head.weight.grad.clone()
    states = torch.get_rng_state(), random.getstate()
    found = run(tmp_path, model, precision="bf16-true", max_evals=20)
    assert torch.equal(found[0].inputs, planted.series(7)[0].bfloat16() + 1)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    torch.testing.assert_close(model.head.weight.grad, gradient, rtol=0, atol=0)
    assert (model.drop.training, model._trainer, model.dtype) == (True, None, torch.float32)
    assert torch.equal(torch.get_rng_state(), states[0])
    assert random.getstate() == states[1]


def test_a_sample_that_the_model_cannot_take_is_named_before_any_search(tmp_path):
    data = loader(7, 3)
    data.dataset.tensors[0][5, 1, 12] = torch.nan
    with pytest.raises(ValueError, match=r"NaN .* sample 5\."):
        run(tmp_path, data=data)
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TensorDataset(planted.series()), "expected a DataLoader"),
        (iter([planted.series()]), "more than once"),
        ([], "loader is empty"),
        (DataLoader(range(4), 2, collate_fn=lambda rows: torch.rand(len(rows), 3, 40)), "other data each time"),
    ],
)
def test_bad_loaders(tmp_path, data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(tmp_path, data=data)
    assert not contents(tmp_path)


def test_it_has_a_progress_bar(tmp_path, capsys):
    run(tmp_path, max_evals=5, enable_progress_bar=True)
    assert "3/3" in capsys.readouterr().out


def test_functions_that_agree_on_whole_samples_are_told_apart(tmp_path):
    run(tmp_path, lambda x: (x[:, 0].mean(1) > 1).float(), max_evals=5)
    with pytest.raises(ValueError, match="another model: the outputs"):
        run(tmp_path, lambda x: (x[:, 2].mean(1) > 1).float(), max_evals=5)
