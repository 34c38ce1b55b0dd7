import io

import matplotlib.pyplot as plt
import numpy as np
import planted
import pytest
import torch
from matplotlib.figure import Figure
from matplotlib.text import Text

from captum_cgs import CGSMaskAttribution, Summary, plots

AWKWARD = "$\\broken{$ <b>"
ON_AXES = {
    plots.plot_strips: lambda found: found[0],
    plots.plot_history: lambda found: found[0],
    plots.plot_error_by_area: list,
    plots.plot_feature_ranking: Summary,
    plots.plot_strip_lengths: Summary,
    plots.plot_least_typical: lambda found: Summary(found, [AWKWARD] * 2),
}
ON_FIGURES = {
    plots.plot_before_after: lambda found: [found[0]],
    plots.plot_comparison: lambda found: [found[0], {AWKWARD: found[1], "scores": torch.rand(1, 3, 40)}],
    plots.plot_frequency: lambda found: [Summary(found, [0, 1])],
}


def explained(model=planted.classifier, objective="cross_entropy", **settings):
    return CGSMaskAttribution(model, time_dim=-1, objective=objective).explain(planted.series(), **settings)


@pytest.fixture(scope="module", params=[planted.classifier, lambda x: torch.zeros(len(x), 3)])
def found(request):
    return explained(request.param, feature_names=["a", AWKWARD, "c"], class_names=[AWKWARD, "y", "z"])


@pytest.mark.parametrize("plot", [*ON_AXES, *ON_FIGURES])
def test_each_picture_draws_where_it_is_told_and_leaves_pyplot_alone(found, plot):
    settings, figure = dict(plt.rcParams), Figure()
    if plot in ON_AXES:
        arguments, target = [ON_AXES[plot](found)], figure.add_subplot()
    else:
        arguments, target = ON_FIGURES[plot](found), figure
    assert plot(*arguments, target) is target
    assert figure.axes[0].has_data()
    plot(*arguments).savefig(io.BytesIO())
    assert not plt.get_fignums()
    assert dict(plt.rcParams) == settings


def test_a_classifier_is_shown_as_probabilities():
    why = explained()[0]
    widths = [bar.get_width() for bar in plots.plot_before_after(why).axes[1].patches]
    np.testing.assert_allclose(widths, torch.cat([why.prediction.softmax(0), why.masked_prediction.softmax(0)]), 1e-4)


def test_a_forecast_is_shown_as_lines():
    why = explained(lambda x: x[:, :2, 10:30].mT, None)[0]
    before, after = plots.plot_before_after(why).axes[2].lines
    assert np.array_equal(before.get_ydata(), why.prediction[:, 1])
    assert np.array_equal(after.get_ydata(), why.masked_prediction[:, 1])


def test_the_comparison_shows_each_mask_in_the_layout_of_the_first():
    (why,) = CGSMaskAttribution(lambda x: planted.model(x.mT), time_dim=1).explain(planted.series(1).mT)
    figure = plots.plot_comparison(why, {"other": -planted.truth(1)[0].T})
    assert all(np.array_equal(ax.images[0].get_array(), planted.truth(1)[0]) for ax in figure.axes)
    assert "other" in [text.get_text() for text in figure.findobj(Text)]
    with pytest.raises(ValueError, match=r"others\['other'\] has shape"):
        plots.plot_comparison(why, {"other": planted.truth(1)[0]})
