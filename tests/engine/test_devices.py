"""The search follows the inputs to their device, and seldom waits for it."""

import pandas as pd
import planted
import pytest
import torch
from dataset_runs import run
from simulated_device import DEVICE, Simulation
from training import Model, callback, loader, trainer

from captum_cgs import CGSMaskAttribution, Summary, metrics
from captum_cgs._inputs.batch import Batch
from captum_cgs._model.black_box import BlackBox
from captum_cgs.baselines import Background, feature_mean, moving_average, training_mean


def dense(x):
    return (x.cumsum(2) / 9).sin().sum(2)


def on_device(model, x, background, **settings):
    with Simulation() as simulation:
        baselines = Background(planted.series(6, 1)) if background else None
        masks = CGSMaskAttribution(model, time_dim=-1, **settings).attribute(x.to(DEVICE), baselines)
        assert masks.device == DEVICE
        return masks.cpu(), simulation


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("model", [dense, planted.classifier], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"area": 0.1, "objective": "cross_entropy"}, {"area": 0.2, "strip_length": (3, 6)}, {"search": "paper"}],
    ids=["evidence", "area", "lengths", "paper"],
)
def test_it_gives_the_masks_of_the_cpu(model, background, settings):
    x, settings = planted.series(), {"max_evals": 400, **settings}
    baselines = Background(planted.series(6, 1)) if background else None
    expected = CGSMaskAttribution(model, time_dim=-1, **settings).attribute(x, baselines)
    assert on_device(model, x, background, **settings)[0].equal(expected)


@pytest.mark.parametrize("area", [None, 0.1])
def test_transfers_do_not_grow_with_the_batch(area):
    few, many = (on_device(dense, planted.series(samples), False, area=area)[1] for samples in (4, 32))
    # Eight times the samples take as many rounds as the slowest of them.
    assert many.waits <= min(few.waits + 12, 80)
    assert many.uploads <= few.uploads + 25


@pytest.mark.parametrize("shape", [(24, 51), (1, 5000)], ids=["wide", "long"])
def test_sparse_and_long_samples_share_their_kernel_launches(shape):
    x = 1 + torch.rand(32, *shape, generator=torch.Generator().manual_seed(0))
    with Simulation() as simulation:
        masks = CGSMaskAttribution(lambda x: x[:, -1, 10:30].sum(1), time_dim=-1).attribute(x.to(DEVICE)).cpu()
    assert masks.sum() == masks[:, -1, 10:30].sum() == 32 * 20
    assert simulation.launches < 5000


LIMITED = pytest.mark.parametrize("like", ["deterministic cuda", "mps"])


@pytest.mark.parametrize(
    ("like", "operation", "error"),
    [
        ("deterministic cuda", lambda x: x.nanmedian(1), RuntimeError),
        ("deterministic cuda", lambda x: x.cumsum(1), RuntimeError),
        ("mps", lambda x: torch.linalg.cholesky_ex(x), NotImplementedError),
        ("mps", lambda x: x.double(), TypeError),
    ],
)
def test_the_simulation_refuses_what_those_devices_do(like, operation, error):
    with Simulation(like):
        operation(torch.eye(2))
        with pytest.raises(error):
            operation(torch.eye(2).to(DEVICE))


@LIMITED
@pytest.mark.parametrize("baselines", [None, Background(planted.series(6, 1) - 1)], ids=["default", "background"])
@pytest.mark.parametrize("settings", [{}, {"area": 0.1}, {"search": "paper"}], ids=["evidence", "area", "paper"])
def test_a_device_that_lacks_operations(like, baselines, settings):
    cgs, x = CGSMaskAttribution(planted.classifier, time_dim=-1, max_evals=300, **settings), planted.series()
    with Simulation(like):
        found = cgs.explain(x.to(DEVICE), baselines, target=torch.tensor([0, 0]).to(DEVICE), class_names=list("abc"))
    for why, expected in zip(found, cgs.explain(x, baselines, target=0, class_names=list("abc")), strict=True):
        assert why.value == pytest.approx(expected.value)
        assert why.score == pytest.approx(expected.score, rel=0.15)  # narrower floats break ties otherwise


@LIMITED
def test_metrics_and_baselines_on_such_a_device(like):
    x, truth = planted.series() - 1, planted.truth()
    pairs = [metrics.aup, metrics.aur]
    singles = [metrics.discreteness, metrics.entropy, feature_mean, moving_average, training_mean]
    with Simulation(like):
        found = [function(x.to(DEVICE), truth.to(DEVICE)).cpu() for function in pairs]
        found += [function(x.to(DEVICE), time_dim=-1).cpu() for function in singles]
    expected = [function(x, truth) for function in pairs] + [function(x, time_dim=-1) for function in singles]
    torch.testing.assert_close(found, expected)


@LIMITED
def test_the_callback_on_such_a_device(tmp_path, like):
    watcher = callback(
        batch_to_inputs=lambda batch: {"inputs": batch[0].to(DEVICE), "labels": batch[1].to(DEVICE)},
        forward_func=lambda module, x: planted.classifier(x),
        baselines=None,
        num_samples=2,
    )
    with Simulation(like):
        trainer(tmp_path, watcher, max_epochs=1).fit(Model(), loader(), loader())
    assert {strip.feature for why in watcher.explanations for strip in why.strips + why.against} == {1}


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(3, 1).to(DEVICE), requires_grad=False)

    def forward(self, x):
        return planted.model(x * self.scale)


@pytest.mark.parametrize("wrap", [lambda module: module, lambda module: lambda x: module(x)])
def test_a_frame_follows_the_weights(wrap):
    frame = pd.DataFrame(planted.series(1)[0].T.double().numpy())
    with Simulation("mps"):
        cgs = CGSMaskAttribution(wrap(Scaled()), time_dim=-1)
        (why,) = cgs.explain(frame, baselines=0 * frame, maskable=frame > 0)
    assert why.mask.equal(planted.truth()[0])


@pytest.mark.parametrize("area", [None, 0.1])
def test_another_default_device(tmp_path, area):
    x, others = planted.series(), planted.series(20, 1)

    def model(x):
        return torch.stack([planted.model(x), torch.zeros(len(x))], 1)

    cgs = CGSMaskAttribution(model, time_dim=-1, area=area, max_evals=300)
    with Simulation(), torch.device(DEVICE):
        found = cgs.explain(x.numpy(), 0, target=[0, 0], class_names=["yes", "no"])
        found += cgs.explain(x.to(DEVICE), Background(others - 1), target=0)
        assert cgs.attribute(x.to(DEVICE)).device == DEVICE
        found += run(tmp_path, lambda x: model(x.to(DEVICE)), [x], area=area, max_evals=300, class_names=["a", "b"])
        assert all(str(why) and why.masked_inputs.is_cpu and why.plot() for why in found)
        Summary(found[:2]).to_html(tmp_path / "report.html")
    assert all(why.mask[1, 10:20].sum() >= 9 for why in found)


@pytest.mark.parametrize("form", ["module", "module in a function", "function"])
def test_a_model_that_is_compiled_for_each_size(form):
    sizes = []

    def backend(graph, examples):
        sizes.append(next(len(each) for each in examples if each.shape[1:] == (3, 40)))
        return graph.forward

    network, settings = planted.network(), {"dynamic": False, "fullgraph": True, "backend": backend}
    compiled = torch.compile((lambda x: network(x)) if form == "function" else network, **settings)
    model = (lambda x: compiled(x)) if form == "module in a function" else compiled
    try:
        for samples, settings in (5, {}), (1, {"area": 0.1}), (7, {}), (2, {"max_evals": 77}):
            found = CGSMaskAttribution(model, time_dim=-1, **settings).explain(planted.series(samples))
            torch.testing.assert_close(found[0].prediction, planted.network()(planted.series(samples))[0])
    finally:
        torch.compiler.reset()
    assert len(sizes) == len(set(sizes)) <= 7


def test_any_other_model_gets_each_request_in_one_call():
    box = BlackBox(model := planted.Recorder(), Batch.checked(planted.series(1), -1))
    box.outputs([planted.series(77)], torch.zeros(77, dtype=torch.long))
    assert list(map(len, model.calls)) == [77]
