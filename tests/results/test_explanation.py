"""What a person reads and sees."""

import io
import pickle

import matplotlib.pyplot as plt
import planted
import pytest
import torch
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from captum_cgs import CGSMaskAttribution, Strip

NAMES = ["cost in $ or $\\bad", "heart rate", "_hidden"]


def two_strips(x):
    return x[:, 0, 30:32].sum(1) + planted.model(x)


@pytest.fixture(scope="module")
def why():
    return CGSMaskAttribution(two_strips, time_dim=-1).explain(torch.ones(1, 3, 40), feature_names=NAMES)[0]


def test_it_prints_strips_by_name_strongest_first(why):
    assert str(why).splitlines() == [
        "2 strips cover 10.0% of the cells, for a squared_error score of 144:",
        "  heart rate, steps 10-19          effect 140",
        "  cost in $ or $\\bad, steps 30-31  effect 44",
        "Output 0 is 12 as given, and 0 with the strips masked.",
    ]


def test_equal_strips_are_equal_though_nothing_was_measured():
    one, other = (Strip(0, "pulse", 2, 5, float("nan"), float("nan")) for _ in range(2))
    assert len({one, other}) == 1
    assert one != Strip(0, "pulse", 2, 5, 1.0)


def test_effects_are_the_score_lost_without_each_strip():
    model, x = planted.network(), planted.series(1) - 1.5
    (why,) = CGSMaskAttribution(model, time_dim=-1).explain(x)
    for strip in why.strips:
        restored = why.masked_inputs.clone()
        restored[strip.feature, strip.start : strip.stop] = x[0, strip.feature, strip.start : strip.stop]
        rest = (model(restored[None]) - model(x)).square().sum().item()
        assert 0 < strip.effect == pytest.approx(why.score - rest, rel=1e-3)


def test_long_runs_are_cut_to_strip_length():
    (why,) = CGSMaskAttribution(planted.model, time_dim=-1, strip_length=(2, 4)).explain(planted.series(1))
    assert sorted((strip.start, strip.stop) for strip in why.strips) == [(10, 13), (13, 16), (16, 20)]


def test_it_pickles(why):
    assert str(pickle.loads(pickle.dumps(why))) == str(why)


def test_the_plot_shades_the_strips_and_keeps_names_as_text(why):
    figure = why.plot()
    figure.savefig(io.BytesIO())
    (ax,) = figure.axes
    assert [label.get_text() for label in ax.get_yticklabels()] == NAMES
    (shades,) = (each for each in ax.collections if isinstance(each, PolyCollection))
    boxes = [path.get_extents() for path in shades.get_paths()]
    assert [(box.x0, box.x1, round(box.y0 + 0.47)) for box in boxes] == [(9.5, 19.5, 1), (29.5, 31.5, 0)]
    assert not plt.get_fignums()


def test_the_plot_returns_the_axes_that_it_is_given(why):
    ax = Figure().add_subplot()
    assert why.plot(ax) is ax


def test_the_plot_of_many_features_keeps_the_salient_ones():
    (why,) = CGSMaskAttribution(lambda x: x[:, 77, 2:5].sum(1), time_dim=-1).explain(torch.ones(1, 90, 10))
    labels = [label.get_text() for label in why.plot().axes[0].get_yticklabels()]
    assert (len(labels), labels[-1]) == (40, "feature 77")
