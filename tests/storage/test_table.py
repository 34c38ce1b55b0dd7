import csv
import datetime as dt
import io
from dataclasses import replace

import fsspec
import numpy as np
import pandas as pd
import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution, Strip
from captum_cgs.storage import export_strips, strip_table

NAMES = ["=1+1", '007, "NA"\n$x$', "température 温度"]
HOURS = np.datetime64("2026-01-01T00") + np.arange(40)


@pytest.fixture(scope="module")
def found():
    return CGSMaskAttribution(planted.model, time_dim=-1).explain(planted.series(), 0)


@pytest.fixture(scope="module")
def of_tuple():
    cgs = CGSMaskAttribution(lambda *parts: parts[-1], time_dim=(-1, 1, None), max_evals=10)
    why = cgs.explain((planted.series(1), torch.ones(1, 12), torch.ones(1)))[0]
    return replace(why, strips=(Strip(1, "a", 10, 20, 1.0), Strip(3, "b", 3, 5, 1.0), Strip(4, "c", 0, 1, 1.0)))


def test_the_table_has_a_row_for_each_strip_for_and_against(found):
    rhythm = Strip(1, "pulse", 10, 20, 3.0, 2.5, aspect="rhythm", period=4.5, part=np.ones(10))
    fields = {"strips": (rhythm,), "against": (Strip(2, "age", 4, 5, np.nan, -0.5),), "doubts": ("One.", "Two.")}
    table = strip_table([replace(found[0], doubts=()), replace(found[1], **fields, label="ill", target=1)])
    common = {"sample": 1, "label": "ill", "target": 1, "doubts": "One. Two."}
    assert table["doubts"][0].as_py() is None
    assert table.to_pylist()[-2:] == [
        common
        | {"feature": "pulse", "start": 10, "end": 19, "steps": 10, "first_step": 10}
        | {"effect": 3.0, "contribution": 2.5, "against": False, "aspect": "rhythm", "period": 4.5},
        common
        | {"feature": "age", "start": 4, "end": 4, "steps": 1, "first_step": 4}
        | {"effect": None, "contribution": -0.5, "against": True, "aspect": "values", "period": None},
    ]
    assert strip_table([]).schema == table.schema


@pytest.mark.parametrize(
    ("times", "start", "end"),
    [
        (torch.arange(40) / 2, 5.0, 9.5),
        (np.arange(80).reshape(2, 40), 50, 59),
        (HOURS, dt.datetime(2026, 1, 1, 10), dt.datetime(2026, 1, 1, 19)),
        (
            pd.Series(pd.date_range("2026-01-01", periods=40, tz="Asia/Tokyo"), index=range(100, 140)),
            pd.Timestamp("2026-01-11", tz="Asia/Tokyo"),
            pd.Timestamp("2026-01-20", tz="Asia/Tokyo"),
        ),
        (pd.period_range("2026Q1", periods=40, freq="Q"), dt.datetime(2028, 7, 1), dt.datetime(2030, 10, 1)),
        (np.arange(40).astype("m8[M]"), "10 months", "19 months"),
        ([f"day {i}" for i in range(40)], "day 10", "day 19"),
    ],
)
def test_time_stamps(found, times, start, end):
    row = strip_table(found, times).to_pylist()[1]
    assert (row["start"], row["end"]) == (start, end)


def test_an_explanation_brings_its_own_time_stamps(found):
    minutes = np.datetime64("2026-01-01T00:00") + np.arange(40)
    table = strip_table([replace(found[0], times=(HOURS,)), replace(found[1], times=(minutes,))])
    assert table["start"].to_pylist() == [dt.datetime(2026, 1, 1, 10), dt.datetime(2026, 1, 1, 0, 10)]
    assert table["first_step"].to_pylist() == [10, 10]


@pytest.mark.parametrize(
    ("first", "starts"),
    [(np.arange(40) + 100, [110, 203, None]), (HOURS, ["2026-01-01T10", "203", None])],
)
def test_time_stamps_of_tuple_inputs(of_tuple, first, starts):
    assert strip_table([of_tuple], (first, np.arange(12) + 200, None))["start"].to_pylist() == starts


def test_too_few_time_stamps(found):
    with pytest.raises(ValueError, match="each of 40 steps"):
        strip_table(found, np.arange(39))


def test_an_export_to_a_url(found, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export_strips(found, url := f"memory://{tmp_path.name}/strips.parquet")
    with fsspec.open(url) as file:
        assert pd.read_parquet(io.BytesIO(file.read()))["start"].tolist() == [10, 10]
    assert not list(tmp_path.iterdir())


def test_an_export_into_a_missing_folder(found, tmp_path):
    with pytest.raises(FileNotFoundError, match="create that first"):
        export_strips(found, tmp_path / "missing" / "strips.csv")


def test_names_stay_text_in_files(tmp_path):
    cgs = CGSMaskAttribution(lambda x: x[:, :, 5].sum(1), time_dim=-1)
    found = cgs.explain(planted.series(1), 0, feature_names=NAMES)
    export_strips(found, tmp_path / "strips.parquet")
    export_strips(found, tmp_path / "strips.csv")
    assert set(pd.read_parquet(tmp_path / "strips.parquet")["feature"]) == set(NAMES)
    with (tmp_path / "strips.csv").open(encoding="utf-8", newline="") as file:
        assert {row["feature"] for row in csv.DictReader(file)} == {"'=1+1", *NAMES[1:]}
