"""explain_dataset of 0.1.0 wrote the shards in version_1/, and that of 0.2.0 those in version_2/, from planted.py."""

import dataclasses
import json
import math
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pyarrow.parquet as pq
import pytest
import torch

from captum_cgs import CGSMaskAttribution, Explanation, Output, Strip, Summary
from captum_cgs.storage import load_explanations, strip_table
from captum_cgs.storage._files import Location
from captum_cgs.storage._folder import Folder
from captum_cgs.storage._run import Run

VERSION_1, VERSION_2 = (Path(__file__).with_name(name) for name in ("version_1", "version_2"))
NAMES = "=1+1", '007, "NA"\n$x$', "température 温度"


@pytest.fixture(scope="module")
def found():
    return CGSMaskAttribution(planted.model, time_dim=-1).explain(planted.series(), 0, feature_names=NAMES)


def store(folder, explanations, weights=""):
    numbered = [dataclasses.replace(why, sample=number) for number, why in enumerate(explanations)]
    Folder(folder).write(0, Run({}, len(numbered), None, "", weights, {}), numbered)
    return folder / "shard-0000000.parquet"


def check_round_trip(folder, why):
    store(folder, [why])
    (loaded,), why = load_explanations(folder), dataclasses.replace(why, sample=0)
    for field in dataclasses.fields(Explanation):
        ours, theirs = getattr(loaded, field.name), getattr(why, field.name)
        assert type(ours) is type(theirs), field.name
        if "Tensor" in str(field.type):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
        elif field.name == "times":
            assert [None if each is None else list(map(str, each)) for each in ours] == [
                None if each is None else list(map(str, each)) for each in theirs
            ]
        else:
            np.testing.assert_equal(ours, theirs, field.name)
    assert str(loaded) == str(why)
    for strips in (why.strips[:1], why.strips + why.against):
        torch.testing.assert_close(loaded.without(strips), why.without(strips), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int64, torch.bool])
def test_tuple_inputs_come_back(tmp_path, dtype):
    inputs = (3 * planted.series(1)).mT.to(dtype), torch.ones(1, 2, 12, 2), torch.ones(1)
    inputs[1][0, 0, 0, 0] = torch.nan
    cgs = CGSMaskAttribution(
        lambda a, b, c: planted.model(a.mT.float()) + b[:, 1, 3:5, 0].sum(1) + c, time_dim=(1, 2, None), max_evals=200
    )
    check_round_trip(tmp_path, dataclasses.replace(cgs.explain(inputs)[0], times=(np.arange(40), None, None)))


@pytest.mark.parametrize(
    "times",
    [
        np.datetime64("2026-01-01T00") + np.arange(40),
        np.arange(40).astype("m8[m]"),
        np.arange(40).astype("m8[M]"),
        pd.date_range("2025-10-26", periods=40, freq="5min", tz="Europe/Berlin"),
        pd.date_range("2025-10-26", periods=40, freq="h", tz="dateutil/Europe/Berlin"),
        pd.date_range("2025-10-26 00:00+05:30", periods=40, freq="h"),
        pd.period_range("2025Q1", periods=40, freq="Q-MAR"),
        pd.period_range("2025-01", periods=40, freq="M"),
        np.arange(80, dtype=np.float32)[::2],
        np.array([f"día {day}" for day in range(40)]),
    ],
)
def test_every_field_comes_back(tmp_path, found, times):
    rhythm = Strip(1, NAMES[1], 10, 20, 1.5, 2.5, 0.75, "rhythm", 4.5, np.sin(np.arange(20) * 0.7)[::2])
    filled = {
        "strips": (rhythm, Strip(1, NAMES[1], 12, 14, 0.5, 0.25)),
        "against": (Strip(0, NAMES[0], 3, 4, math.nan, -1.0),),
        "class_names": ("no", "yes"),
        "label": "no",
        "quantity": "log_odds",
        "target": 1,
        "value": 3.0,
        "reference": 1.0,
        "rest": 0.5,
        "reference_prediction": torch.tensor(1.0),
        "baseline": "background",
        "draws": (4, 7),
        "output": Output("logits", -1),
        "times": (times,),
        "units": ("bpm", "", "°C"),
        "output_name": "risk",
        "output_unit": "points",
        "repeats": 4,
        "masked_value": 0.25,
        "feature_totals": (-1.0, 3.0, 0.0),
        "feature_baselines": ("zero", "usual cycle", "median"),
        "interplay": "added",
        "doubts": ("The strips carry little of the way.",),
    }
    optional = {field.name for field in dataclasses.fields(Explanation) if field.default is not dataclasses.MISSING}
    assert optional - filled.keys() == {"sample", "stored_summary", "question"}  # a data-set run asks only why
    check_round_trip(tmp_path, dataclasses.replace(found[0], mask=planted.truth()[0], **filled))


def test_pandas_and_numpy_read_a_folder_as_documented(tmp_path, found):
    store(tmp_path, found)
    row = pd.read_parquet(tmp_path).iloc[1]
    assert [(strip["name"], strip["start"], strip["stop"]) for strip in row["strips"]] == [(NAMES[1], 10, 20)]
    assert row["summary"] == found[1].summary
    (tensor,) = row["inputs"]
    assert np.array_equal(np.frombuffer(tensor["data"], tensor["dtype"]).reshape(tensor["shape"]), planted.series()[1])


def test_version_1_opens_whole():
    loaded = load_explanations(VERSION_1 / "classifier")
    assert [(why.sample, why.label, why.rows) for why in loaded] == [(0, "a", 117), (1, "b", 117), (2, "c", 117)]
    why = loaded[1]
    assert why.strips == (Strip(1, "température", 10, 20, 0.858139026366033),)
    assert why.summary == "Probability of class a: 1 with the strips, 0.422 without them."
    assert (why.objective, why.score, why.history[-1]) == ("cross_entropy", *[why.strips[0].effect] * 2)
    assert (why.feature_names, why.class_names) == (("pulse", "température", "movement"), ("a", "b", "c"))
    assert (why.against, why.output, why.baseline, math.isnan(why.value)) == ((), None, "zero", True)
    torch.testing.assert_close((why.inputs, why.mask), (planted.series(3)[1], planted.truth()[0]))
    torch.testing.assert_close(why.prediction, planted.classifier(why.inputs[None])[0])
    torch.testing.assert_close(why.masked_prediction, planted.classifier(why.masked_inputs[None])[0])
    assert "température" in str(why)
    assert "température" in str(Summary(loaded))
    assert why.plot().axes
    assert strip_table(loaded)["contribution"].to_pylist() == [None] * 3


def test_version_1_with_tuple_inputs():
    (why,) = load_explanations(VERSION_1 / "tuples")
    torch.testing.assert_close(why.mask, (planted.truth()[0].mT.double(), torch.tensor([1.0, 0])))
    assert why.time_dims == (1, None)


def test_version_2_opens_whole():
    loaded, x = load_explanations(VERSION_2), planted.series(5)
    assert [(why.sample, why.label) for why in loaded] == list(enumerate("abcab"))
    why = loaded[1]
    assert (why.baseline, tuple(sorted(why.draws)), why.output) == ("background", (0, 1, 2, 3, 4), Output("logits", -1))
    assert (why.units, why.times[0][1]) == (("bpm", "°C", ""), np.datetime64("2026-01-01T01"))
    assert (why.totals, why.doubts, why.interplay, math.isnan(why.masked_value)) == ({}, (), "", True)
    strips = why.strips + why.against
    assert {(strip.name, strip.aspect, strip.part) for strip in strips} == {("température", "values", None)}
    assert why.reference + sum(strip.contribution for strip in strips) + why.rest == pytest.approx(why.value)
    torch.testing.assert_close((why.inputs, why.baselines), (x[1], x.mean(0)))
    torch.testing.assert_close(why.masked_prediction, planted.classifier(why.masked_inputs[None])[0])
    assert "température" in str(why)
    assert "température" in str(Summary(loaded))
    assert why.plot().axes
    assert set(strip_table(loaded)["aspect"].to_pylist()) == {"values"}


def test_a_long_footer(tmp_path, found):
    run = Run({"feature_names": ["x" * 100] * 1000}, 1, None, "", "", {})
    Folder(tmp_path).write(0, run, [dataclasses.replace(found[0], sample=0)])
    assert Folder(tmp_path).owner() == run


def test_damaged_and_absent_shards_are_named(tmp_path, found):
    with pytest.raises(FileNotFoundError, match="holds no shards"):
        load_explanations(tmp_path)
    path = store(tmp_path, found)
    whole, table = path.read_bytes(), pq.read_table(path)
    for content in (b"", whole[:-100], whole[:300] + bytes(300) + whole[600:]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"0\.parquet is damaged"):
            load_explanations(tmp_path)[0]
    pq.write_table(table.drop_columns("rest"), path)
    with pytest.raises(ValueError, match=r"0\.parquet is damaged.*rest"):
        load_explanations(tmp_path)[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: None, "was not written by explain_dataset"),
        (lambda run: json.dumps({"version": 99}), "has format version 99.*Upgrade"),
        (lambda run: json.dumps(run)[:-9], "has damaged metadata"),
        (lambda run: b"\xff\xfe", "has damaged metadata"),
        (lambda run: "[]", "has damaged metadata"),
        (lambda run: "{}", "has damaged metadata"),
        (lambda run: json.dumps({"version": 1}), "has damaged metadata"),
        (lambda run: json.dumps(run | {"version": "2"}), "has damaged metadata"),
        (lambda run: json.dumps(run | {"samples": "2"}), "has damaged metadata"),
        (lambda run: json.dumps(run | {"extra": 1}), "has damaged metadata"),
        (lambda run: json.dumps(run | {"probes": {"outputs": {"values": [[1]], "tolerances": []}}}), "has damaged"),
    ],
)
def test_damaged_metadata_is_named(tmp_path, found, change, message):
    table = pq.read_table(path := store(tmp_path, found))
    text = change(json.loads(table.schema.metadata[b"captum_cgs"]))
    pq.write_table(table.replace_schema_metadata(text and {"captum_cgs": text}), path)
    with pytest.raises(ValueError, match=rf"0\.parquet {message}"):
        load_explanations(tmp_path)


def test_a_copied_shard_is_not_counted_twice(tmp_path, found):
    shutil.copy(store(tmp_path, found), tmp_path / "shard-0000001.parquet")
    with pytest.raises(ValueError, match=r"1\.parquet does not follow on"):
        load_explanations(tmp_path)


def test_shards_of_two_versions_do_not_mix(tmp_path, found):
    store(tmp_path, found)
    shutil.copy(VERSION_1 / "classifier" / "shard-0000001.parquet", tmp_path)
    with pytest.raises(ValueError, match=r"1\.parquet is from another run.*version 1"):
        load_explanations(tmp_path)


def test_a_folder_that_was_written_anew_is_not_read_as_the_old_one(tmp_path, found):
    path, loaded = store(tmp_path, found), load_explanations(tmp_path)
    path.unlink()
    store(tmp_path, found, weights="other")
    with pytest.raises(ValueError, match="has changed since it was loaded"):
        loaded[0]


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_of_two_runs_that_claim_at_the_same_moment_one_wins(tmp_path, monkeypatch, scheme):
    folder, together, write = Location.checked("folder", f"{scheme}{tmp_path}"), threading.Barrier(2), Location.write
    written = []

    def write_together(file, content):
        if is_first := file not in written:
            together.wait(30)  # both have found the folder free
        write(file, content)
        written.append(file)
        if is_first:
            together.wait(30)  # both will see the other's claim

    monkeypatch.setattr(Location, "write", write_together)
    with ThreadPoolExecutor(2) as pool:
        tries = [pool.submit(Folder(str(folder)).claim, Run({}, 1, None, "", weights, {})) for weights in "ab"]
    (error,) = [each.exception() for each in tries if each.exception()]
    assert "is taken by a run with another model" in str(error)
    assert len(folder.names()) == 1
