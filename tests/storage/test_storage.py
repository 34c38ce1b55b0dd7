import csv
import dataclasses
import datetime as dt
import json

import numpy as np
import pandas as pd
import planted
import pyarrow.parquet as pq
import pytest
import torch

from captum_cgs import CGSMaskAttribution, Explanation
from captum_cgs.storage import export_strips, load_explanations, strip_table
from captum_cgs.storage._shards import Run, write_shard

NAMES = ["=1+1", '007, "NA"\n$x$', "température 温度"]


def explained(**settings):
    return CGSMaskAttribution(planted.model, time_dim=-1).explain(planted.series(), **settings)


def store(folder, explanations):
    write_shard(folder, 0, Run({}, "", [0.0], 0.0, "", len(explanations), None), explanations)
    return folder / "shard-0000000.parquet"


def tuple_explanations(dtype=torch.float32):
    inputs = (3 * planted.series()).mT.to(dtype), torch.ones(2, 2, 12, 2), torch.ones(2)
    inputs[1][0, 0, 0, 0] = torch.nan
    cgs = CGSMaskAttribution(
        lambda a, b, c: planted.model(a.mT.float()) + b[:, 1, 3:5, 0].sum(1) + c, time_dim=(1, 2, None)
    )
    return cgs.explain(inputs)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int64, torch.bool, None])
def test_every_field_comes_back(tmp_path, dtype):
    expected = tuple_explanations(dtype) if dtype else explained(feature_names=NAMES, class_names=["only"])
    store(tmp_path, expected)
    for ours, theirs in zip(load_explanations(tmp_path), expected, strict=True):
        for field in dataclasses.fields(Explanation):
            a, b = getattr(ours, field.name), getattr(theirs, field.name)
            assert type(a) is type(b)
            if "Tensor" in str(field.type):
                torch.testing.assert_close(a, b, rtol=0, atol=0, equal_nan=True)
            else:
                assert a == b


def test_pandas_and_numpy_read_a_folder_as_documented(tmp_path):
    store(tmp_path, explained())
    row = pd.read_parquet(tmp_path).iloc[1]
    assert [(strip["name"], strip["start"], strip["stop"]) for strip in row["strips"]] == [("feature 1", 10, 20)]
    (tensor,) = row["inputs"]
    assert np.array_equal(np.frombuffer(tensor["data"], tensor["dtype"]).reshape(tensor["shape"]), planted.series()[1])


def test_damaged_newer_and_absent_shards_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="holds no shards"):
        load_explanations(tmp_path)
    path = store(tmp_path, explained())
    whole, table = path.read_bytes(), pq.read_table(path)
    path.write_bytes(whole[:-100])
    with pytest.raises(ValueError, match=r"0\.parquet is damaged"):
        load_explanations(tmp_path)
    path.write_bytes(whole[:300] + bytes(300) + whole[600:])
    with pytest.raises(ValueError, match=r"0\.parquet is damaged"):
        load_explanations(tmp_path)[0]
    pq.write_table(table.replace_schema_metadata({"captum_cgs": json.dumps({"version": 99})}), path)
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        load_explanations(tmp_path)


def test_the_table_has_a_row_for_each_strip():
    found = explained()
    common = {"label": None, "feature": "feature 1", "start": 10, "end": 19, "steps": 10}
    assert strip_table(found).to_pylist() == [{"sample": i, **common, "effect": found[i].score} for i in range(2)]
    assert strip_table([]).column_names == strip_table(found).column_names


@pytest.mark.parametrize(
    ("times", "start", "end"),
    [
        (torch.arange(40) / 2, 5.0, 9.5),
        (np.arange(80).reshape(2, 40), 50, 59),
        (np.datetime64("2026-01-01T00") + np.arange(40), dt.datetime(2026, 1, 1, 10), dt.datetime(2026, 1, 1, 19)),
        (
            pd.Series(pd.date_range("2026-01-01", periods=40, tz="Asia/Tokyo"), index=range(100, 140)),
            pd.Timestamp("2026-01-11", tz="Asia/Tokyo"),
            pd.Timestamp("2026-01-20", tz="Asia/Tokyo"),
        ),
        ([f"day {i}" for i in range(40)], "day 10", "day 19"),
    ],
)
def test_time_stamps(times, start, end):
    row = strip_table(explained(), times).to_pylist()[1]
    assert (row["start"], row["end"]) == (start, end)


def test_time_stamps_of_tuple_inputs():
    table = strip_table(tuple_explanations()[:1], (np.arange(40) + 100, np.arange(12) + 200, None))
    assert table["start"].to_pylist() == [110, 203, None]
    with pytest.raises(ValueError, match="each of 40 steps"):
        strip_table(explained(), np.arange(39))


def test_names_stay_text_in_files(tmp_path):
    cgs = CGSMaskAttribution(lambda x: x[:, :, 5].sum(1), time_dim=-1)
    found = cgs.explain(planted.series(1), feature_names=NAMES)
    export_strips(found, tmp_path / "strips.parquet")
    export_strips(found, tmp_path / "strips.csv")
    assert set(pd.read_parquet(tmp_path / "strips.parquet")["feature"]) == set(NAMES)
    with (tmp_path / "strips.csv").open(encoding="utf-8", newline="") as file:
        assert {row["feature"] for row in csv.DictReader(file)} == {"'=1+1", *NAMES[1:]}
