"""A folder of results belongs to one run."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import fsspec
import lightning.pytorch as L
import numpy as np
import planted
import pytest
import torch
from dataset_runs import contents, labelled, run

from captum_cgs.baselines import Background
from captum_cgs.search import Search, guided
from captum_cgs.storage import export_strips, load_explanations

VERSION_1 = Path(__file__).parents[2] / "storage" / "version_1" / "classifier"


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
    resumed, idle = planted.Recorder(planted.classifier), planted.Recorder(planted.classifier)
    found = run(tmp_path, resumed, labelled(7, 5))  # another batch size too
    run(tmp_path, idle)
    assert [why.sample for why in found] == list(range(7))
    assert len(resumed.rows) - len(idle.rows) == sum(why.rows for why in found[3:])
    assert before.items() <= contents(tmp_path).items()
    assert len(contents(tmp_path)) == 3


def nudged():
    net = planted.network()
    net[0].weight.data[0, 0, 0] += 1e-6
    return net


def last_sample_changed():
    loader = labelled(7, 3)
    loader.dataset.tensors[0][6, 0, 0] += 1
    return loader


@pytest.fixture(scope="module")
def unfinished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unfinished")
    run(folder, planted.network(), max_evals=10)
    (folder / "shard-0000000.parquet").unlink()
    return folder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"area": 0.2}, "other settings: area was None and is now 0.2"),
        ({"search": "paper"}, "other settings"),
        ({"output": "values"}, "other settings"),
        ({"feature_names": list("abc")}, "other settings: feature_names"),
        ({"units": "g"}, "other settings: units"),
        ({"times": np.arange(40)}, "other data"),
        ({"baselines": 1.0}, "other data"),
        ({"baselines": None}, "other data"),
        ({"loader": labelled(8, 3)}, "other data: 7 samples"),
        ({"loader": last_sample_changed()}, "other data"),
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


def test_backgrounds_with_one_mean_are_told_apart(tmp_path):
    signs = torch.tensor([1.0, -1])[:, None, None].expand(2, 3, 40)
    run(tmp_path, baselines=Background(signs), max_evals=5)
    with pytest.raises(ValueError, match="other data"):
        run(tmp_path, baselines=Background(2 * signs), max_evals=5)


class Configured:
    """Its setting is out of sight of its code, its closure and its attributes."""

    sign = 1

    def __call__(self, original, perturbed):
        return self.sign * (original - perturbed).reshape(len(original), -1)[:, 0]


@pytest.mark.parametrize("reader", [None, {"inputs": 0, "target": 1}])
def test_objectives_are_told_apart_by_their_results(tmp_path, monkeypatch, reader):
    helper, settings = Configured(), {"max_evals": 5, "batch_to_inputs": reader}
    run(tmp_path, objective=lambda original, perturbed: helper(original, perturbed), **settings)
    run(tmp_path, objective=helper, **settings)
    monkeypatch.setattr(Configured, "sign", -1)
    with pytest.raises(ValueError, match="other settings: objective"):
        run(tmp_path, objective=lambda original, perturbed: helper(original, perturbed), **settings)


def test_stages_of_a_search_are_told_apart_by_their_results(tmp_path):
    def with_shift(shift):
        def nudge(archive, rng):
            yield np.roll(archive.best_mask, shift)[None]

        return {"search": Search((*guided().stages, nudge)), "loader": [planted.series(1)], "max_evals": None}

    for _ in range(2):
        run(tmp_path, **with_shift(1))
    with pytest.raises(ValueError, match="other settings: search"):
        run(tmp_path, **with_shift(2))


def beside(huge, weight):
    return lambda x: torch.stack([torch.full((len(x),), huge), weight * planted.model(x)], 1)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda x: (x[:, 0].mean(1) > 1).float(), lambda x: (x[:, 2].mean(1) > 1).float()),
        (beside(-1e9, 1), beside(-1e9, 1.1)),
        (lambda x: 1e4 + planted.model(x), lambda x: 1e4 + 1.1 * planted.model(x)),
        (lambda x: x.flatten(1).repeat(1, 9), lambda x: x.flatten(1).repeat(1, 9) * (torch.arange(1080) != 77)),
    ],
    ids=["agreeing on whole samples", "beside a huge output", "on a large offset", "in one of many outputs"],
)
def test_functions_are_told_apart(tmp_path, first, second):
    run(tmp_path, first, [planted.series()], max_evals=5)
    with pytest.raises(ValueError, match="another model: the outputs"):
        run(tmp_path, second, [planted.series()], max_evals=5)


@pytest.mark.parametrize("noise", [1e-6, 0.05])
def test_rounding_and_sampling_do_not_make_another_model(tmp_path, noise):
    generator = torch.Generator().manual_seed(0)
    for _ in range(3):
        found = run(tmp_path, lambda x: planted.model(x) + noise * torch.randn(len(x), generator=generator))
    assert len(found) == 7


class Waiting(L.Callback):
    def __init__(self, hook):
        self.arrived, self.go = Event(), Event()
        setattr(self, hook, self.wait)

    def wait(self, *_, **__):
        self.arrived.set()
        assert self.go.wait(60)


@pytest.mark.parametrize("scheme", ["", "memory://"])
@pytest.mark.parametrize(("hook", "refused"), [("setup", "slow"), ("on_predict_start", "fast")])
def test_of_two_runs_into_one_empty_folder_one_is_refused(tmp_path, scheme, hook, refused):
    folder, waiting = f"{scheme}{tmp_path}", Waiting(hook)
    models = {"slow": planted.classifier, "fast": planted.network()}
    with ThreadPoolExecutor(2) as pool:
        runs = {"slow": pool.submit(run, folder, models["slow"], max_evals=5, callbacks=waiting)}
        assert waiting.arrived.wait(60)
        runs["fast"] = pool.submit(run, folder, models["fast"], max_evals=5)
        runs["fast"].exception()
        waiting.go.set()
    assert "another model" in str(runs.pop(refused).exception())
    ((winner, found),) = runs.items()
    predictions = torch.stack([why.prediction for why in found.result()])
    torch.testing.assert_close(predictions, models[winner](planted.series(7)))


def test_a_run_that_fails_before_its_first_shard_frees_the_folder(tmp_path):
    class Failing(L.Callback):
        def on_predict_start(self, *_):
            self.claims = contents(tmp_path)
            raise RuntimeError("stopped")

    with pytest.raises(RuntimeError, match="stopped"):
        run(tmp_path, max_evals=5, callbacks=(failing := Failing()))
    assert not contents(tmp_path)

    ((name, claim),) = failing.claims.items()
    (tmp_path / name).write_bytes(claim)  # as a kill leaves it
    with pytest.raises(ValueError, match=f"if that run was killed, delete .*{name}"):
        run(tmp_path, max_evals=6)
    assert len(run(tmp_path, max_evals=5)) == 7
    assert name not in contents(tmp_path)


def test_a_shard_from_elsewhere_is_named(tmp_path, unfinished):
    run(tmp_path, max_evals=5)
    shutil.copy(unfinished / "shard-0000002.parquet", tmp_path)
    with pytest.raises(ValueError, match=r"shard-0000002\.parquet is from another run"):
        load_explanations(tmp_path)


@pytest.mark.filterwarnings("ignore:.*2 of 3 samples")
@pytest.mark.parametrize("shards", [1, 2])
def test_a_folder_of_version_1_is_not_resumed_and_stays_readable(tmp_path, shards):
    for path in sorted(VERSION_1.iterdir())[:shards]:
        shutil.copy(path, tmp_path)
    before, names = contents(tmp_path), ["pulse", "température", "movement"]
    with pytest.raises(ValueError, match=r"format version 1.*load_explanations opens it"):
        run(tmp_path, loader=labelled(3, 2), area=0.1, feature_names=names, class_names=list("abc"))
    assert contents(tmp_path) == before
    assert len(list(load_explanations(tmp_path))) == 1 + shards


def test_a_url_is_written_and_resumed_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url, memory = f"memory://{tmp_path.name}/masks [1]", fsspec.filesystem("memory")
    expected = [why.strips for why in run(url)]
    memory.rm_file(f"{url}/shard-0000001.parquet")
    run(url)
    assert [why.strips for why in load_explanations(url)] == expected
    assert len(memory.ls(url)) == 3
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        (Path("memory://bucket/masks"), "lost a slash"),
        ("unheard://bucket/masks", "Protocol not known"),
        (None, "folder is None"),
        ("", "folder is ''"),
        (__file__, "which is a file"),
    ],
)
def test_bad_folders(tmp_path, monkeypatch, folder, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((NotADirectoryError, TypeError, ValueError), match=message):
        run(folder)
    assert not contents(tmp_path)


@pytest.mark.parametrize("name", ["model::v2", "local:v2", "data:1", "run [1]*?#"])
def test_a_local_name_is_taken_as_it_is(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    export_strips(run(name, max_evals=20), f"{name}.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == [name, f"{name}.csv"]
    assert len(load_explanations(tmp_path / name)) == 7


def test_a_url_that_would_be_read_as_a_chain_is_refused(tmp_path):
    with pytest.raises(ValueError, match="chains file systems"):
        run(f"file://{tmp_path}/model::v2")
    assert not list(tmp_path.iterdir())
