"""Arrays, frames, times, units and names, as `explain` takes them."""

import datetime
import pickle

import numpy as np
import pandas as pd
import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background

NAMES = ["pulse", "lactate", "pressure"]


def frame(**index):
    hours = pd.date_range("2025-03-01", periods=40, freq="h", **index)
    return pd.DataFrame(planted.series(1)[0].T.double().numpy(), hours, NAMES)


def explain(inputs=None, model=planted.model, time_dim=-1, **arguments):
    cgs = CGSMaskAttribution(model, time_dim=time_dim, max_evals=arguments.pop("max_evals", 20))
    return cgs.explain(planted.series() if inputs is None else inputs, **arguments)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_an_array_reaches_the_model_in_the_dtype_of_its_weights(dtype):
    model, x = planted.network().to(dtype), planted.series(1).flip(2)
    array = planted.series(1).double().numpy()[..., ::-1]
    array.flags.writeable = False
    (why,) = explain(array, model, baselines=np.ones((3, 1)), maskable=array > 1.1)
    (expected,) = explain(x.to(dtype), model, baselines=1, maskable=x > 1.1)
    assert why.strips == expected.strips
    assert torch.equal(why.prediction, expected.prediction)


@pytest.mark.parametrize(("model", "time_dim"), [(planted.model, -1), (lambda x: planted.model(x.mT), None)])
def test_a_frame_is_one_sample_with_its_names_and_times(model, time_dim):
    (why,) = explain(frame(tz="Asia/Tokyo"), model, time_dim, max_evals=None, baselines=0, units={"lactate": "mmol/L"})
    assert (why.strips[0].name, why.unit_of(1)) == ("lactate", "mmol/L")
    assert "2025-03-01 10:00 to 19:00 JST" in str(why)


def test_frames_beside_the_inputs_are_matched_by_column():
    data = frame().astype("Float64")
    data.iloc[0, 0] = pd.NA
    usual = pd.Series({"pressure": 3, "pulse": 1, "lactate": 2})
    first, second = explain([data, data.shift(1, "D")[NAMES[::-1]]], baselines=usual, maskable=data.notna())
    assert first.baselines[:, 5].tolist() == [1, 2, 3]
    assert first.inputs[0, 0].isnan()
    assert torch.equal(first.inputs[:, 1:], second.inputs[:, 1:])
    assert second.times[0][0] == np.datetime64("2025-03-02")


def test_a_series_with_a_plain_index_is_one_feature_without_times():
    (why,) = explain(pd.Series([1, 2, 3], name="sales"), lambda x: x[:, -1, 0] / 2, None)
    assert (why.feature_names, why.times, why.inputs.dtype) == (("sales",), (), torch.float32)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (torch.arange(40) / 2, 0.5),
        (np.arange(80).reshape(2, 40), 41),
        (pd.period_range("2025-01", periods=40, freq="M"), pd.Period("2025-02")),
        ([datetime.date(2025, 1, 1) + datetime.timedelta(day) for day in range(40)], np.datetime64("2025-01-02")),
        ([datetime.timedelta(hours=hour) for hour in range(40)], np.timedelta64(1, "h")),
        (pd.array([0, 1, *[None] * 38], "Int64"), 1),
        (pd.Index([None, *range(1, 40)], "Int64"), 1),
        ([None, *range(1, 40)], 1),
        (np.arange(40).astype("m8[M]"), np.timedelta64(1, "M")),
        (np.arange(40).astype("m8[Y]"), np.timedelta64(1, "Y")),
        (pd.CategoricalIndex(["day", "night"] * 20), "night"),
        (pd.MultiIndex.from_product([["a", "b"], range(20)]), "('a', 1)"),
        (pd.DataFrame(np.arange(80).reshape(2, 40)), 41),
        (
            [None, *(datetime.datetime(2025, 1, 1, 0, minute) for minute in range(1, 40))],
            np.datetime64("2025-01-01T00:01"),
        ),
        (pd.DatetimeIndex([None, *frame(tz="UTC").index[1:]]), pd.Timestamp("2025-03-01 01:00Z")),
        (frame(tz="UTC").index.to_series().astype("timestamp[s, tz=UTC][pyarrow]"), pd.Timestamp("2025-03-01 01:00Z")),
        ([datetime.datetime(2025, 3, 1), *frame(tz="UTC").index[1:]], "2025-03-01 01:00:00+00:00"),
        (tuple(f"week {week}" for week in range(40)), "week 1"),
    ],
)
def test_times(times, expected):
    why = explain(times=times)[1]
    assert why.times[0][1] == expected
    assert str(why)
    why.plot().draw_without_rendering()


@pytest.mark.parametrize("index", [pd.Index([None, *range(1, 40)], "Int64"), pd.Index([None, *"x" * 39], "string")])
def test_an_index_with_a_missing_stamp(index):
    (why,) = explain(frame().set_axis(index))
    assert why.times[0][2] == index[2]


@pytest.mark.parametrize("time_dim", [1, -1])
def test_a_background_of_frames_is_matched_by_column_and_one_of_arrays_by_place(time_dim):
    data = planted.series(30, seed=1) * torch.tensor([[1], [2], [3]])
    frames = [pd.DataFrame(sample.T.numpy(), columns=NAMES)[NAMES[::-1]] for sample in data]
    data, model = (data, planted.model) if time_dim == -1 else (data.mT, lambda x: planted.model(x.mT))
    backgrounds = Background(data), Background(data.double().numpy()), pickle.loads(pickle.dumps(Background(frames)))
    expected, *others = (explain(frame(), model, time_dim, baselines=each, max_evals=200)[0] for each in backgrounds)
    for why in others:
        assert why.draws == expected.draws
        torch.testing.assert_close(why.baselines, expected.baselines)


def test_readings_that_float32_would_round_reach_a_function_whole():
    readings = pd.DataFrame({"meter": 5e8 + 91.0 * np.arange(40), "temperature": np.linspace(5, 20, 40)})
    (why,) = explain(readings, lambda x: x[:, 20, 0] - x[:, 19, 0], None)
    assert why.prediction == 91
    assert explain(readings[["temperature"]] + 273.15, lambda x: x[:, 20, 0], None)[0].inputs.dtype == torch.float32
    layer = torch.nn.Linear(2, 1)
    assert explain(readings, lambda x: layer(x)[:, 20], None)[0].inputs.dtype == torch.float32


def test_large_float32_times_keep_their_digits_and_a_missing_unit_is_none():
    cgs = CGSMaskAttribution(planted.model, time_dim=-1)
    (why,) = cgs.explain(planted.series(1), 0, times=1_234_560.0 + torch.arange(40), units=["bpm", float("nan"), None])
    assert "from 1234570 to 1234579" in why.summary
    assert why.units == ("bpm", "", "")


def test_times_names_and_units_of_tuple_inputs():
    inputs = planted.series(1), torch.ones(1, 2)
    names = {"feature_names": (NAMES, ["age", "weight"]), "units": {"age": "years", "risk": "%"}, "output_name": "risk"}
    (why,) = explain(inputs, lambda x, static: planted.model(x), (-1, None), times=range(40), **names)
    assert why.feature_names == (*NAMES, "age", "weight")
    assert (why.units, why.output_unit, why.times[1]) == (("", "", "", "years", ""), "%", None)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([["north", "mid", "south"], ["speed", "flow"]], ("north, flow", "south, flow")),
        (["north", "mid", "south"], ("north, 1", "south, 1")),
        ([None, ["speed", "flow"]], ("0, flow", "2, flow")),
        (list("abcdef"), ("b", "f")),
    ],
)
def test_names_for_each_axis(names, expected):
    (why,) = explain(torch.rand(1, 3, 2, 8), lambda x: x[:, 2, 1, 3], feature_names=names)
    assert (why.feature_names[1], why.feature_names[5]) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"times": range(39)}, r"times has shape \(39,\); expected a stamp for each of 40 steps"),
        ({"times": (range(40), range(40))}, "times is a tuple of 2, for 1 input"),
        ({"units": ["bpm"]}, "units has 1 entries, but inputs has 3"),
        ({"units": {"puls": "bpm"}, "feature_names": NAMES}, "units names 'puls'"),
        ({"feature_names": [["a", "b"]]}, r"inputs has 3 feature\(s\), on axes of sizes \(3,\)"),
        ({"feature_names": dict(enumerate(NAMES))}, "feature_names is a dict"),
        ({"feature_names": set(NAMES)}, "feature_names is a set"),
        ({"inputs": np.ma.masked_greater(planted.series().numpy(), 1.9)}, r"masked array.*inputs.filled"),
        ({"repeats": -1}, "repeats is -1"),
        ({"inputs": frame().reset_index(names="day")}, r"pass frame.set_index\('day'\)"),
        ({"inputs": [frame(), frame()[1:]]}, r"frames of \[39, 40\] rows"),
        ({"inputs": frame(), "baselines": frame()[["pulse"]]}, "baselines has the columns"),
        ({"inputs": frame(), "time_dim": 0}, "time_dim is 0, but inputs is a DataFrame"),
        ({"baselines": Background([frame()] * 2)}, "Background of DataFrames, but inputs has no columns"),
        ({"inputs": frame(), "baselines": Background([frame()[["pulse"]]])}, "baselines has the columns"),
        ({"inputs": frame()[:9], "baselines": Background(frame())}, "a batch of samples shaped like the inputs"),
        ({"inputs": np.array([["a"]])}, "inputs is an array of dtype"),
    ],
)
def test_bad_arguments_are_refused_before_the_model_is_called(arguments, message):
    model = planted.Recorder()
    with pytest.raises((TypeError, ValueError), match=message):
        explain(model=model, **arguments)
    assert not model.calls
