"""Events in a long recording, planted where a model of windows must find them."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from captum_cgs import CGSMaskAttribution
from captum_cgs._questions import recording

FAULTS = [(0, 95, 105), (1, 1200, 1206), (0, 2993, 3000)]  # across an edge of windows, within one, and at the very end


def energy(x):
    return x.square().sum((1, 2))


def with_faults(faults=FAULTS, steps=3000):
    series = torch.zeros(2, steps)
    for feature, start, stop in faults:
        series[feature, start:stop] = 2
    return series


def explained(series, model=energy, **arguments):
    return CGSMaskAttribution(model, time_dim=-1).explain_recording(series, **{"window": 50, "above": 10} | arguments)


def spans(why):
    return sorted(((each.feature, each.start, each.stop) for each in why.strips), key=lambda span: span[1])


@pytest.mark.parametrize("stride", [None, 1, 7, 50])
def test_each_event_is_told_once(stride):
    series = with_faults()
    why = explained(series, stride=stride)
    assert spans(why) == FAULTS
    assert [each.contribution for each in why.strips] == pytest.approx([40, 28, 24])
    assert [event[:2] for event in why.question.events] == [fault[1:] for fault in FAULTS]
    assert why.mask.equal((series > 0).float())
    assert not why.masked_inputs.any()
    assert not why.doubts
    assert series.equal(with_faults())


def test_its_words_and_data_tell_the_events():
    why = explained(with_faults(), feature_names=["flow", "heat"], output_name="Energy")
    assert why.summary == (
        "Energy passes 10 in 6 of 119 windows, for 3 events: high flow at steps 95-104 (peak 40), high heat at steps "
        "1200-1205 (peak 24) and high flow at steps 2993-2999 (peak 28). Without the strips, none does."
    )
    assert [event["start"] for event in json.loads(json.dumps(why.to_dict()))["question"]["events"]] == [95, 1200, 2993]


def test_an_event_longer_than_the_window_is_one_strip():
    assert spans(explained(with_faults([(1, 500, 683)]), stride=5, above=100)) == [(1, 500, 683)]


def test_like_events_keep_a_row_and_a_close_up_each():
    why = explained(with_faults([(0, start, start + 5) for start in range(300, 3000, 500)]))
    assert len(why.reasons) == 6
    _, *close_ups = why.plot().axes
    assert [round(np.mean(ax.get_xlim())) for ax in close_ups] == list(range(302, 3000, 500))


def test_a_dropout_is_found_by_the_cycles_around_it():
    cycle = torch.sin(torch.arange(2000) * torch.pi / 10)
    series = cycle[None].index_fill(1, torch.arange(1005, 1036), 0)
    why = explained(series, lambda x: (x[:, 0, 20:] - x[:, 0, :-20]).square().sum(1), window=80, above=4)
    assert spans(why) == [(0, 1005, 1036)]
    assert torch.allclose(why.masked_inputs[0], cycle, atol=1e-4)


def test_a_frame_brings_its_own_times_and_a_class_its_probability():
    frame = pd.DataFrame(
        with_faults().T.numpy(), pd.date_range("2026-03-02", periods=3000, freq="min"), ["flow", "heat"]
    )
    cgs = CGSMaskAttribution(lambda x: torch.stack([0 * x[:, 0, 0], x[:, :, 1].sum(1) - 10], 1))
    why = cgs.explain_recording(frame, 0, window=50, above=0.8, class_names=["sound", "fault"])
    assert why.summary.startswith(
        "The probability of fault passes 80% in 2 of 119 windows, for 1 event: "
        "high heat from 2026-03-02 20:00 to 20:05 (peak 88%)."
    )
    assert why.mask.shape == (3000, 2)
    assert len(why.plot().axes) == 2


def test_time_dim_counts_the_batch_of_windows():
    with pytest.raises(ValueError, match="pass time_dim=1"):
        CGSMaskAttribution(energy, time_dim=0).explain_recording(with_faults().T, window=50, above=10)


def test_rows_beyond_one_pass_do_not_grow_with_the_length(capsys):
    short, long = (explained(with_faults(FAULTS[:2], steps), show_progress=True) for steps in (3000, 300_000))
    assert long.rows - len(long.question.scores) == short.rows - len(short.question.scores)
    assert "11999/11999" in capsys.readouterr().err


def test_it_says_when_nothing_passes_or_something_is_left():
    why = explained(with_faults(), above=50)
    assert why.summary == "The output passes 50 in none of 119 windows: the highest has 40."
    assert why.plot().axes

    series = with_faults()
    series[0, :10] = torch.nan
    why = explained(series, maskable=torch.tensor([[True], [False]]))
    assert spans(why) == [FAULTS[0], FAULTS[2]]
    assert "NaN for 1 window" in why.doubts[0]
    assert "still passed in 2 windows" in why.doubts[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": 4000}, "window is 4000, but series of shape"),
        ({"stride": 51}, "would skip steps"),
        ({"feature_name": ["a", "b"]}, "feature_name is no argument"),
        ({"above": None}, "above is None"),
        ({"above": -1}, "119 of 119 windows pass"),
        ({"model": lambda x: x.sum(2)}, "returns 2 for each sample"),
        ({"model": lambda x: x[:, 0, :3].softmax(1), "above": 0.5}, "Pass a target"),
        ({"series": (with_faults(), with_faults())}, "series is of type tuple"),
        ({"series": with_faults()[None]}, "first axis of length 1"),
    ],
)
def test_bad_questions_are_refused(arguments, message, monkeypatch):
    monkeypatch.setattr(recording, "MAX_STRETCHES", 20)
    with pytest.raises((TypeError, ValueError), match=message):
        explained(**{"series": with_faults()} | arguments)


def test_noise_that_outlasts_a_window_is_one_strip_whose_part_can_be_taken_out():
    def roughness(windows):
        return windows.diff().square().mean((1, 2))

    series = torch.sin(torch.arange(2000) / 8)[None]
    series[0, 900:1150] += (-1) ** torch.arange(250)
    why = explained(series, roughness, window=100, above=0.5)
    (strip,) = why.strips
    assert strip.part is not None
    assert (strip.start, strip.stop) == pytest.approx((900, 1150), abs=10)
    assert roughness(why.masked_inputs.unfold(1, 100, 50).transpose(0, 1)).max() < 0.5
    assert "in its own window of 100 steps" in str(why)
