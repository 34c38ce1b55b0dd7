"""CGSMaskAttribution as a Captum method, inside Captum's own tools."""

import inspect

import numpy as np
import planted
import pytest
import torch
from captum.attr import FeatureAblation, NoiseTunnel, PerturbationAttribution
from captum.metrics import infidelity, sensitivity_max

from captum_cgs import CGSMaskAttribution, PerSample
from captum_cgs.baselines import Background


@pytest.fixture
def cgs():
    return CGSMaskAttribution(planted.model, time_dim=-1)


def test_it_is_a_perturbation_method(cgs):
    assert isinstance(cgs, PerturbationAttribution)
    assert (cgs.get_name(), cgs.multiplies_by_inputs, cgs.has_convergence_delta()) == ("CGS-Mask", False, False)
    with pytest.raises(NotImplementedError):
        cgs.attribute_future(planted.series())


def test_arguments_come_in_the_order_of_feature_ablation():
    theirs = [name for name in inspect.signature(FeatureAblation.attribute).parameters if name != "kwargs"]
    for method in (CGSMaskAttribution.attribute, CGSMaskAttribution.explain):
        assert list(inspect.signature(method).parameters)[: len(theirs)] == theirs


def test_the_result_is_a_tuple_exactly_when_the_input_is(cgs):
    assert torch.equal(cgs.attribute(planted.series()), planted.truth())
    (mask,) = cgs.attribute((planted.series(),))
    assert torch.equal(mask, planted.truth())


@pytest.mark.parametrize(
    "baselines",
    [-3, -3.0, np.float32(-3), (-3.0,), lambda x: x * 0 - 3]
    + [torch.full(shape, -3.0) for shape in [(), (3, 1), (3, 40), (1, 3, 40), (2, 3, 40)]],
)
def test_every_form_of_baseline(cgs, baselines):
    for why in cgs.explain(planted.series(), baselines):
        assert why.masked_prediction == -30


def test_each_sample_gets_its_own_baseline(cgs):
    baselines = torch.tensor([-1.0, -2.0]).view(2, 1, 1)
    assert [why.masked_prediction for why in cgs.explain(planted.series(), baselines)] == [-10, -20]


def by_feature(x):
    return x[:, :, 10:20].sum(2)


@pytest.mark.parametrize(
    "target", [1, -1, (2,), torch.tensor(1), torch.tensor([2]), [0, 2], torch.tensor([2, 1]), [(1,), (0,)]]
)
def test_targets_select_what_feature_ablation_selects(target):
    x = planted.series()
    expected = FeatureAblation(by_feature).attribute(x, target=target) > 0
    assert torch.equal(CGSMaskAttribution(by_feature, time_dim=-1).attribute(x, target=target).bool(), expected)


@pytest.mark.parametrize("target", [np.int64(1), np.array([1, 1]), torch.ones(2, 1), torch.ones(2, dtype=torch.int32)])
def test_labels_as_loaders_give_them(target):
    masks = CGSMaskAttribution(by_feature, time_dim=-1).attribute(planted.series(), target=target)
    assert torch.equal(masks, planted.truth())


def test_a_target_means_its_drop_and_not_any_change():
    x = torch.ones(1, 3, 40)
    x[0, 1, 10:17] = -1
    mask = CGSMaskAttribution(by_feature, time_dim=-1).attribute(x, target=1)
    assert mask.nonzero()[:, 2].tolist() == [17, 18, 19]


@pytest.mark.parametrize("perturbations_per_eval", [None, 1, 4])
def test_extra_arguments_stay_with_their_rows(perturbations_per_eval):
    shared, options = torch.eye(3), [torch.ones(2)]

    def model(x, feature, adjacency, listed, nested, scale):
        assert adjacency is shared
        assert listed is options
        assert torch.equal(nested["feature"], feature)
        return scale * by_feature(x).gather(1, feature[:, None])

    feature = torch.tensor([2, 0])
    masks = CGSMaskAttribution(model, time_dim=-1).attribute(
        planted.series(),
        additional_forward_args=(feature, shared, options, PerSample({"feature": feature}), torch.tensor(2.0)),
        perturbations_per_eval=perturbations_per_eval,
    )
    assert masks.sum(2).tolist() == [[0, 0, 10], [10, 0, 0]]


def test_a_lone_extra_argument_need_not_be_a_tuple():
    cgs = CGSMaskAttribution(lambda x, span: x[:, 1, span[0] : span[1]].sum(1), time_dim=-1)
    assert torch.equal(cgs.attribute(planted.series(), additional_forward_args=[10, 20]), planted.truth())


def test_perturbations_per_eval_caps_rows_and_keeps_the_result():
    model, x = planted.Recorder(lambda x: (x.cumsum(2) / 9).sin().sum(2)), planted.series(3)
    cgs = CGSMaskAttribution(model, time_dim=-1)
    capped = cgs.attribute(x, perturbations_per_eval=4)
    assert max(map(len, model.calls)) == 12
    assert torch.equal(capped, cgs.attribute(x))


def test_samples_share_model_calls():
    alone, together = planted.Recorder(), planted.Recorder()
    CGSMaskAttribution(alone, time_dim=-1).attribute(planted.series(1))
    CGSMaskAttribution(together, time_dim=-1).attribute(planted.series(8))
    assert len(together.calls) < 2 * len(alone.calls)


@pytest.mark.parametrize("search", ["guided", "paper"])
@pytest.mark.parametrize(
    ("ids", "area", "expected"),
    [
        (torch.arange(3)[:, None], 0.4, (1, slice(None))),
        (torch.arange(40) // 5, 0.25, (slice(None), slice(10, 20))),
        (100 - torch.arange(120).view(1, 3, 40) // 5 * 7, 0.1, (1, slice(10, 20))),
    ],
    ids=["features", "windows", "blocks"],
)
def test_cells_with_one_id_change_together(ids, area, expected, search):
    model, x = planted.Recorder(), planted.series(1)
    (why,) = CGSMaskAttribution(model, time_dim=-1, area=area, search=search).explain(x, feature_mask=ids)
    truth = torch.zeros(3, 40)
    truth[expected] = 1
    assert torch.equal(why.mask, truth)
    assert sum(strip.length for strip in why.strips) == truth.sum()
    for group in ids.unique():
        changed = (model.rows == 0)[:, (ids == group).expand(1, 3, 40)[0]]
        assert torch.equal(changed.all(1), changed.any(1))


def test_groups_may_differ_by_sample_and_span_tensors():
    ids = torch.stack([torch.arange(120).view(3, 40) // size for size in (5, 20)])
    cgs = CGSMaskAttribution(lambda x, static: planted.model(x), time_dim=(-1, None), area=0.2)
    masks, static = cgs.attribute((planted.series(), torch.ones(2, 2)), feature_mask=(ids, torch.tensor([10, 99])))
    assert masks.sum((1, 2)).tolist() == [10, 20]
    assert static.tolist() == [[1, 0], [0, 0]]


def test_show_progress_draws_a_bar_to_the_end(cgs, capsys):
    cgs.attribute(planted.series())
    assert capsys.readouterr().err == ""
    cgs.attribute(planted.series(), show_progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("baselines", [None, 0.0, torch.zeros(1, 3, 40)])
def test_inside_noise_tunnel(baselines):
    tunnel = NoiseTunnel(CGSMaskAttribution(by_feature, time_dim=-1))
    masks = tunnel.attribute(planted.series(), nt_samples=3, stdevs=0.05, baselines=baselines, target=[1, 1])
    assert torch.equal(masks, planted.truth())


def test_inside_sensitivity_max_with_a_transposed_input():
    cgs = CGSMaskAttribution(lambda x: planted.model(x.transpose(1, 2)), time_dim=1)
    assert sensitivity_max(cgs.attribute, planted.series().transpose(1, 2), n_perturb_samples=2).tolist() == [0, 0]


def test_inside_infidelity(cgs):
    def perturb(x):
        noise = 0.1 * torch.randn_like(x)
        return noise, x - noise

    x = planted.series()
    # The mask is this model's gradient, so it predicts every change.
    assert infidelity(planted.model, perturb, x, cgs.attribute(x)).max() < 1e-8


def test_a_background_inside_captums_tools(cgs):
    background = Background(planted.series(20, seed=1) - 1)
    soft = NoiseTunnel(cgs).attribute(planted.series(), nt_samples=2, stdevs=0.05, baselines=background)
    assert torch.equal(soft, planted.truth())
    assert sensitivity_max(cgs.attribute, planted.series(), n_perturb_samples=2, baselines=background).tolist() == [
        0,
        0,
    ]
