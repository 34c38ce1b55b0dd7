"""What a data-set run explains, in one process. test_folders.py has resumes, and test_processes.py more processes."""

import copy
import random

import lightning.pytorch as L
import numpy as np
import pandas as pd
import planted
import pytest
import pytorch_lightning
import torch
from dataset_runs import contents, labelled, run
from torch.utils import data
from torch.utils.data import DataLoader, TensorDataset

from captum_cgs import CGSMaskAttribution, PerSample
from captum_cgs.baselines import Background


class Stream(data.IterableDataset):
    def __init__(self, series):
        self.series = series

    def __iter__(self):
        return iter(self.series)


def test_each_sample_gets_the_explanation_that_it_would_get_alone(tmp_path):
    net, names = planted.network(), list("abcd")
    found = run(tmp_path, net, labelled(7, 3, shuffle=True, drop_last=True), class_names=names)
    cgs = CGSMaskAttribution(net, time_dim=-1, max_evals=120, output="logits")
    expected = [why for part in planted.series(7).split(3) for why in cgs.explain(part, 0, class_names=names)]
    assert [(why.sample, why.label) for why in found] == list(enumerate("abcabca"))
    assert [why.strips for why in found] == [why.strips for why in expected]


@pytest.mark.parametrize(
    ("loader", "samples"),
    [
        (DataLoader(Stream(planted.series(7)), 3), range(7)),
        (list(planted.series(7).split(4)), range(7)),
        (DataLoader(planted.series(7), batch_sampler=[[0, 1, 2, 3], [4], [5, 6]]), range(7)),
        (DataLoader(planted.series(7), 2, sampler=data.SubsetRandomSampler([6, 1, 4])), [1, 4, 6]),
        (DataLoader(planted.series(7), 100, num_workers=1), range(7)),
    ],
)
def test_loaders_of_every_kind(tmp_path, loader, samples):
    found = run(tmp_path, planted.model, loader, max_evals=None)
    assert [why.sample for why in found] == list(samples)
    assert torch.equal(torch.stack([why.inputs for why in found]), planted.series(7)[list(samples)])
    assert torch.equal(torch.stack([why.mask for why in found]), planted.truth(len(samples)))


@pytest.mark.parametrize(
    "sampler",
    [
        data.SequentialSampler(range(4)),
        data.RandomSampler(range(16), num_samples=4, generator=torch.Generator().manual_seed(1)),
        data.WeightedRandomSampler([0, 0, 0, 1] * 4, 4, replacement=False),
        data.DistributedSampler(range(16), num_replicas=4, rank=1),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_a_sampler_picks_the_samples_that_it_picks_in_predict(tmp_path, sampler):
    class Echo(L.LightningModule):
        def forward(self, batch):
            return batch

    found = run(tmp_path, loader=DataLoader(planted.series(16), 3, sampler=sampler), max_evals=5)
    trainer = L.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    picked = torch.cat(trainer.predict(Echo(), DataLoader(range(16), 3, sampler=sampler)))
    assert [why.sample for why in found] == sorted(picked.tolist())
    assert len(found) == 4


def test_an_unseeded_sampler_picks_the_same_samples_again(tmp_path):
    loader = DataLoader(planted.series(16), 3, sampler=data.RandomSampler(range(16), num_samples=4))
    first = [why.sample for why in run(tmp_path, loader=loader, max_evals=5)]
    torch.rand(1)
    assert [why.sample for why in run(tmp_path, loader=loader, max_evals=5)] == first


def test_the_data_are_their_own_baseline_for_any_batches_and_after_a_resume(tmp_path):
    series = planted.series(20) + 80
    series[3, 1, 10:20] += 30
    loaders = {"small": DataLoader(series, 3), "large": DataLoader(series, 32), "stream": DataLoader(Stream(series), 7)}
    settings = {"baselines": None, "max_evals": None}
    found = {name: run(tmp_path / name, planted.model, loader, **settings) for name, loader in loaders.items()}
    (tmp_path / "small" / "shard-0000001.parquet").unlink()
    found["small"] = run(tmp_path / "small", planted.model, loaders["large"], **settings)
    draws = list(found["large"][0].draws)
    assert len(set(draws)) == 16
    for why in (why for each in found.values() for why in each):
        assert (why.baseline, list(why.draws)) == ("background", draws)
        torch.testing.assert_close(why.baselines, series[draws].mean(0))
    masks = [torch.stack([why.mask for why in each]) for each in found.values()]
    assert all(torch.equal(each, masks[0]) for each in masks)
    assert torch.equal(masks[0][3], planted.truth()[0])


def test_the_default_baseline_shows_a_level(tmp_path):
    series = planted.series(6) + 80
    series[3, 1] += 30  # a whole feature is high, which its own median would hide
    why = run(tmp_path, planted.model, DataLoader(series, 6), baselines=None, max_evals=None)[3]
    assert torch.equal(why.mask, planted.truth()[0])
    alone = CGSMaskAttribution(planted.model, time_dim=-1).explain(series[3:4], Background(series[list(why.draws)]))
    assert why.strips[0].effect == pytest.approx(alone[0].strips[0].effect, rel=1e-3)


def test_a_lone_sample_is_not_its_own_baseline(tmp_path):
    (why,) = run(tmp_path, planted.model, [planted.series(1)], baselines=None, max_evals=None)
    assert (why.baseline, why.draws) == ("zero", ())
    assert torch.equal(why.mask, planted.truth()[0])


@pytest.mark.parametrize("each_its_own", [False, True])
def test_times_units_and_the_kind_of_output_are_kept(tmp_path, each_its_own):
    hours = np.datetime64("2026-01-01T00") + np.arange(40) + 100 * each_its_own * np.arange(7)[:, None]
    captions = {"feature_names": list("abc"), "output_name": "risk", "units": {"b": "bpm", "risk": "points"}}
    found = run(
        tmp_path,
        lambda x: {"scores": planted.classifier(x)},
        DataLoader(planted.series(7), 2, sampler=[1, 4, 6]),
        times=hours if each_its_own else hours[0],
        output="label_logits",
        output_key="scores",
        **captions,
    )
    assert np.array_equal([why.times[0] for why in found], hours[[1, 4, 6]])
    assert {(why.units, why.output_unit, why.output.kind) for why in found} == {
        (("", "bpm", ""), "points", "label_logits")
    }


@pytest.mark.parametrize(
    ("loader", "times"),
    [(labelled(7, 3), np.zeros((3, 40))), ([planted.series(), planted.series()[..., :30]], np.arange(40))],
    ids=["a row for each sample of one batch", "a later batch of another length"],
)
def test_times_that_do_not_fit_are_refused_before_any_search(tmp_path, loader, times):
    with pytest.raises(ValueError, match="times has shape"):
        run(tmp_path, loader=loader, times=times)
    assert not contents(tmp_path)


def test_batches_of_several_lengths_share_the_default_baseline(tmp_path):
    found = run(
        tmp_path, planted.model, [planted.series(3), planted.series(3, 1)[..., :30]], baselines=None, max_evals=None
    )
    assert sorted(found[5].draws) == list(range(6))
    torch.testing.assert_close(found[0].baselines[:, :30], found[5].baselines)


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (
            torch.cat([torch.eye(3)[torch.arange(19) % 3], torch.tensor([[1.0, 1, 0]])]).roll(-3, 0).bool(),
            "label_logits",
        ),
        (torch.tensor([0, 1] * 9 + [15, 2]), "values"),
        (torch.tensor([0, 1] * 9 + [0.5, 2]), "values"),
        (torch.tensor([0, 1] * 9 + [2, 2]), "logits"),
    ],
)
@pytest.mark.parametrize("batch_size", [3, 20])
def test_the_kind_of_output_follows_all_labels_and_not_the_first_batchs(tmp_path, labels, kind, batch_size):
    found = run(tmp_path, loader=DataLoader(TensorDataset(planted.series(20), labels), batch_size), max_evals=1)
    assert {why.output.kind for why in found} == {kind}


def test_a_model_that_packs_sorted_lengths(tmp_path):
    def packing(x, lengths):
        torch.nn.utils.rnn.pack_padded_sequence(x.mT, lengths, batch_first=True)
        return planted.model(x)

    loader, reader = [(planted.series(3), torch.tensor([40, 30, 22]))], {"inputs": 0, "additional_forward_args": 1}
    assert len(run(tmp_path, packing, loader, batch_to_inputs=reader, max_evals=20)) == 3


def test_dict_batches_with_further_arguments(tmp_path):
    found = run(
        tmp_path,
        lambda x, extra: x[torch.arange(len(x)), extra["feature"], :5].sum(1),
        DataLoader([{"x": x, "feature": i % 3} for i, x in enumerate(planted.series(4))], 2),
        batch_to_inputs=lambda batch: {"inputs": batch["x"], "additional_forward_args": PerSample(batch)},
        max_evals=None,
    )
    assert [str(why.strips[0]) for why in found] == [f"feature {i % 3}, steps 0-4" for i in range(4)]


@pytest.mark.parametrize("namespace", [L, pytorch_lightning])
def test_batch_hooks_run_and_the_model_and_random_state_stay(tmp_path, namespace):
    class Shifting(namespace.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = planted.network().train()

        def forward(self, x):
            return self.net(x)

        def on_after_batch_transfer(self, batch, dataloader_idx):
            return batch[0] + self.trainer.predicting, batch[1]

    model = Shifting()
    model(planted.series()).sum().backward()
    weights, gradient = copy.deepcopy(model.state_dict()), model.net[-1].weight.grad.clone()
    states = torch.get_rng_state(), random.getstate()
    found = run(tmp_path, model, precision="bf16-true", max_evals=20)
    assert torch.equal(found[0].inputs, planted.series(7)[0].bfloat16() + 1)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    torch.testing.assert_close(model.net[-1].weight.grad, gradient, rtol=0, atol=0)
    assert (model.net[3].training, model._trainer, model.dtype) == (True, None, torch.float32)
    assert torch.equal(torch.get_rng_state(), states[0])
    assert random.getstate() == states[1]


def built_in(hook, namespace=L, *, again=False):
    def build(self, stage=None):
        if again or not hasattr(self, "net"):
            self.net = planted.network()

    return type("Late", (namespace.LightningModule,), {hook: build, "forward": lambda self, x: self.net(x)})()


@pytest.mark.parametrize("namespace", [L, pytorch_lightning])
@pytest.mark.parametrize("hook", ["configure_model", "setup"])
def test_layers_that_a_hook_builds(tmp_path, hook, namespace):
    found = run(tmp_path, built_in(hook, namespace), max_evals=5)
    torch.testing.assert_close(torch.stack([why.prediction for why in found]), planted.network()(planted.series(7)))


def test_a_hook_that_builds_layers_anew_does_not_replace_trained_ones(tmp_path):
    trained, in_setup, in_configure = (
        planted.network(seed=1),
        built_in("setup", again=True),
        built_in("configure_model", again=True),
    )
    in_setup.net = in_configure.net = trained
    with pytest.raises(ValueError, match="configure_model replaced layers"):
        run(tmp_path, in_configure)
    torch.testing.assert_close(run(tmp_path, in_setup, max_evals=5)[0].prediction, trained(planted.series(7))[0])
    assert in_setup.net is in_configure.net is trained


def test_a_sample_that_the_model_cannot_take_is_named_before_any_search(tmp_path):
    loader = labelled(7, 3)
    loader.dataset.tensors[0][5, 1, 12] = torch.nan
    with pytest.raises(ValueError, match=r"NaN .* sample 5\."):
        run(tmp_path, loader=loader)
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    ("loader", "message"),
    [
        (TensorDataset(planted.series()), "expected a DataLoader"),
        (iter([planted.series()]), "more than once"),
        ([], "loader is empty"),
        (DataLoader(Stream(iter(planted.series(4))), 2), "other data each time"),
        (DataLoader([], 2), "loader is empty"),
        (DataLoader(range(4), 2, collate_fn=lambda rows: torch.rand(len(rows), 3, 40)), "other data each time"),
    ],
)
def test_bad_loaders(tmp_path, loader, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(tmp_path, loader=loader)
    assert not contents(tmp_path)


def test_it_has_a_progress_bar(tmp_path, capsys):
    run(tmp_path, max_evals=5, enable_progress_bar=True)
    assert "3/3" in capsys.readouterr().out


def test_missing_values_that_decide_the_class_are_the_evidence(tmp_path):
    x, labels = planted.series(8), torch.arange(8) % 2
    x[labels == 0, 1, 10:20] = torch.nan

    def measured(x):
        count = x[:, 1, 10:20].isfinite().sum(1) - 5.0
        return torch.stack([-count, count], 1)

    for why in run(tmp_path, measured, DataLoader(TensorDataset(x, labels), 8), baselines=None, max_evals=None)[:2]:
        assert why.mask.equal(planted.truth()[0])


def two_labels(x):
    """Sure sigmoids, which add up to 1 unless both labels hold."""
    first = 40 * (planted.model(x) - 15.1).sign()
    return torch.stack([first, torch.where(x[:, 0, 0] > 5, first, -first)], 1).sigmoid()


@pytest.mark.parametrize(("settings", "kind"), [({}, "values"), ({"class_names": ["a", "b"]}, "label_probabilities")])
def test_the_kind_of_output_follows_all_outputs_and_not_the_first_batchs(tmp_path, settings, kind):
    x = planted.series(40)
    x[30, 0, 0], x[30, 1] = 9, 2
    found = run(tmp_path, two_labels, DataLoader(x, 8), max_evals=10, **settings)
    assert [why.output.kind for why in found] == [kind] * 40
    (tmp_path / "shard-0000003.parquet").unlink()
    assert len(run(tmp_path, two_labels, DataLoader(x, 8), max_evals=10, **settings)) == 40


def batches_with_a_last(last, **others):
    first = {"inputs": planted.series(), **others}
    return {"loader": [first, first, first | last], "batch_to_inputs": dict}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (batches_with_a_last({"target": torch.tensor([0, 3])}, target=torch.tensor([0, 1])), "target"),
        (batches_with_a_last({"target": [-4, 0]}, target=[0, 1]), "target"),
        (batches_with_a_last({"inputs": torch.ones(2, 4, 30)}) | {"feature_names": list("abc")}, "feature_names"),
        (batches_with_a_last({"inputs": torch.ones(2, 3, 20)}) | {"area": 0.1, "strip_length": (9, 9)}, "area"),
        (batches_with_a_last({"inputs": torch.zeros(2, 3, 40)}) | {"model": lambda x: x[:, 1, :2].log()}, "batch 2"),
        (
            batches_with_a_last({"inputs": 3 * torch.ones(2, 3, 30)})
            | {"model": lambda x: x[:, 1] / 2, "output": "label_probabilities"},
            "values from 1.5",
        ),
    ],
)
def test_what_only_the_last_batch_would_raise_is_raised_before_any_work(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        run(tmp_path, **settings)
    assert not list(tmp_path.iterdir())


def test_class_names_in_a_series_count_by_their_place(tmp_path):
    found = run(tmp_path, class_names=pd.Series(["walk", "run", "rest"], index=[2, 1, 0]), max_evals=1)
    assert [why.label for why in found[:3]] == list(found[0].class_names) == ["walk", "run", "rest"]


def test_a_run_that_is_refused_leaves_the_class_of_loaders_unpatched(tmp_path):
    methods = dict(vars(DataLoader))
    with pytest.raises(ValueError, match="class_names"):
        run(tmp_path, class_names=["too", "few"])
    assert vars(DataLoader) == methods
