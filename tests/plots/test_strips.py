"""What the pictures of one explanation show."""

import io
import warnings
from dataclasses import replace

import handmade
import numpy as np
import pytest
import torch
from matplotlib import dates
from matplotlib.colors import to_hex
from matplotlib.text import Text

from captum_cgs import plots
from captum_cgs._results.html import NARROW
from captum_cgs.plots._choices import AGAINST, SALIENT
from captum_cgs.plots._lettering import font_for, short_labels
from captum_cgs.plots._strips import strips_picture


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def texts(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


def series(ax):
    return [line for line in ax.lines if line.get_marker() == "."]


def boxes(ax):
    return [path.get_extents() for path in ax.collections[-1].get_paths()]


def test_strips_lie_on_a_real_time_axis_with_the_strongest_first():
    (ax,) = handmade.patient().plot().axes
    assert names(ax) == ["Lactate", "Age", "Pulse"]
    hours = [(box.intervalx - dates.date2num(handmade.HOURS[0])) * 24 for box in boxes(ax)]
    np.testing.assert_allclose(hours, [(13.5, 22.5), (-0.5, 23.5), (2.5, 4.5)], atol=1e-6)
    faces = ax.collections[-1].get_facecolors()
    assert [to_hex(face).upper() for face in faces] == [SALIENT, SALIENT, AGAINST]
    assert faces[0, 3] > faces[1, 3] > faces[2, 3]


def test_uneven_times_are_spaced_by_time_and_others_by_step():
    why = handmade.explanation(torch.rand(1, 4), [(0, 2, 3, 1.0)], times=(np.array([0, 2, 10, 12]),))
    assert boxes(why.plot().axes[0])[0].intervalx.tolist() == [9, 11]
    backward = replace(why, times=(np.array([12, 10, 2, 0]),))
    assert boxes(backward.plot().axes[0])[0].intervalx.tolist() == [1.5, 2.5]


def test_features_that_do_not_matter_fold_away():
    strips = [(feature, 2, 5, 10.0 - place) for place, feature in enumerate([30, 4, 17, 2, 9])]
    figure = handmade.explanation(torch.rand(31, 10), strips).plot()
    assert names(figure.axes[0]) == [f"feature {feature}" for feature, *_ in strips]
    assert "Not shown: 26 of 31 features, none with strips." in texts(figure)


def test_a_spectrogram_is_a_heat_map_with_its_strips_outlined():
    bands = torch.rand(64, 30)
    why = handmade.explanation(bands, [(40, 5, 9, 1.0)], names=[f"{62.5 * band} Hz" for band in range(64)])
    ax = why.plot().axes[0]
    np.testing.assert_allclose(ax.images[0].get_array(), bands)
    assert boxes(ax)[0].bounds == (4.5, 39.5, 4, 1)
    assert ax.collections[1].get_datalim(ax.transData).bounds == (4.5, 39.5, 4, 1)
    assert not plots.plot_strips(why, heat_map=False).axes[0].images


def test_a_forecast_is_drawn_after_its_history():
    history, given, masked = series(handmade.forecast().plot().axes[0])[-3:]
    np.testing.assert_allclose((given.get_xdata() - history.get_xdata()[-1]) * 24, range(1, 7), atol=1e-6)
    lowest, highest = history.get_ydata()[0], given.get_ydata()[-1]  # 500 and 810
    assert masked.get_ydata()[-1] == pytest.approx(np.interp(650, (500, 810), (lowest, highest)))


def test_the_range_label_is_the_series_own_whatever_the_baseline():
    figure = plots.plot_before_after(handmade.patient(baselines=torch.full((3, 24), -500.0)))
    assert "2.1 to 9.2 mmol/L" in texts(figure)
    assert "500" not in texts(figure)


def test_the_waterfall_leads_from_the_reference_to_the_prediction():
    (ax,) = plots.plot_waterfall(handmade.patient()).axes
    assert [(bar.get_x(), bar.get_width()) for bar in ax.patches] == [
        (-2, 2.5),
        (0.5, 0.75),
        (1.25, -0.5),
        (0.75, 0.25),
    ]
    assert names(ax)[2] == "2. high Age"


def test_the_waterfall_of_many_strips_still_adds_up():
    why = handmade.explanation(torch.rand(20, 4), [(feature, 1, 3, 1.0) for feature in range(20)])
    assert [bar.get_width() for bar in plots.plot_waterfall(why).axes[0].patches] == [1] * 6 + [14, 0]
    with pytest.raises(ValueError, match="has no contributions"):
        plots.plot_waterfall(replace(why, rest=float("nan")))


@pytest.mark.parametrize("plot", [plots.plot_strips, plots.plot_waterfall])
def test_pictures_show_how_often_a_strip_comes_back(plot):
    why = handmade.patient(repeats=5)
    sure = {side: tuple(replace(s, recurrence=0.4) for s in getattr(why, side)) for side in ("strips", "against")}
    assert "(2 of 5)" in texts(plot(replace(why, **sure)))


def test_what_is_taken_out_is_drawn_beside_the_signal():
    why = handmade.runner()
    figure = why.plot()
    gyroscope, rhythm, trend, accelerometer, level, zero, _, pulse, cycle = series(figure.axes[0])

    def values(line, given, feature):
        """Read off the lane's scale, which the line of the series as given shows."""
        return np.polyval(np.polyfit(given.get_ydata(), why.series[feature], 1), line.get_ydata())

    assert np.isnan(rhythm.get_ydata()[:8]).all()
    assert np.ptp(values(rhythm, gyroscope, 0)[8:99] - why.strips[0].part) < 1e-9
    np.testing.assert_allclose(values(trend, gyroscope, 0), np.linspace(-1, 1, 100), atol=1e-9)
    np.testing.assert_allclose(values(level, accelerometer, 1), -0.9)
    np.testing.assert_allclose(values(zero, accelerometer, 1), 0, atol=1e-9)
    np.testing.assert_allclose(values(cycle, pulse, 2)[40:50], np.sin(np.arange(10) * np.pi / 10), atol=1e-9)
    assert all(tag in texts(figure) for tag in ("1 rhythm", "2 level", "3 trend", "4 noise", "5 break"))


@pytest.mark.parametrize("plot", [plots.plot_strips, plots.plot_waterfall])
def test_pictures_show_doubts(plot):
    assert "Doubt: Too erratic." in texts(plot(handmade.patient(doubts=("Too erratic.",))))


def test_a_short_strip_in_a_long_series_gets_a_pointer_and_a_close_up():
    inputs = torch.rand(1, 60_000)
    inputs[0, 31_000] = 9
    whole, close_up = handmade.explanation(inputs, [(0, 31_000, 31_001, 9.0)]).plot().axes
    (pointer,) = (line for line in whole.lines if line.get_marker() == "^")
    assert pointer.get_xdata() == pytest.approx([31_000], abs=1)
    assert len(series(whole)[0].get_xdata()) < 5000
    assert series(whole)[0].get_ydata().min() == pytest.approx(-0.4)  # the spike is still the top of its lane
    assert close_up.get_xlim() == pytest.approx((30_975, 31_025), abs=1)


@pytest.mark.parametrize("names", [("x", "y", "z"), ("a gyroscope on the left wrist, about z", "accelerometer y", "z")])
def test_nothing_is_cut_off_at_the_width_of_a_phone(names):
    figure = strips_picture(handmade.runner(feature_names=names), [], None, None)
    figure.set_figwidth(NARROW)
    figure.draw_without_rendering()
    assert len(figure.axes[0].get_legend().get_texts()) == 4
    assert 0 <= figure.get_tightbbox().x0 < figure.get_tightbbox().x1 <= NARROW


def test_long_names_are_told_apart():
    names = [
        f"plant north/production line/{machine} of the cooling loop/bearing temperature {end}"
        for machine in ("pump A", "pump B")
        for end in ("left", "right")
    ]
    labels = short_labels([*names, "short", "short"])
    assert len(set(labels)) == 5
    assert max(map(len, labels)) <= 40
    assert "pump B" in labels[2]
    assert labels[3].endswith("right")


@pytest.mark.skipif(font_for("心拍数") is None, reason="needs a font with Japanese letters")
@pytest.mark.parametrize("plot", [plots.plot_strips, plots.plot_waterfall, plots.plot_before_after])
def test_japanese_names_have_their_letters(plot):
    why = handmade.patient(names=["心拍数", "年齢", "乳酸"], class_names=("生存", "死亡"), units=("回", "歳", ""))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        plot(why).savefig(io.BytesIO())


def test_higher_values_are_drawn_higher():
    (ax,) = handmade.explanation(torch.arange(10.0)[None], [(0, 2, 4, 1.0)]).plot().axes
    line = max(ax.lines, key=lambda line: np.isfinite(line.get_ydata()).sum())
    assert (np.diff(ax.transData.transform(line.get_xydata())[:, 1]) > 0).all()
