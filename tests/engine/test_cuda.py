"""What the simulated device cannot show: real kernels, their rounding, and a real Trainer on a GPU."""

import os

import pandas as pd
import planted
import pytest
import torch
from dataset_runs import run
from training import Model, assert_planted_masks, callback, loader, trainer

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # deterministic mode asks for it


class Reader(torch.nn.Module):
    """Wide enough for cuDNN to round to TF32, with kernels that depend on the call size. It reads the planted strip."""

    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Conv1d(3, 64, 1), torch.nn.Conv1d(64, 64, 5, padding=2)
        self.register_buffer("read", planted.truth(1))
        generator = torch.Generator().manual_seed(0)
        for weights in self.parameters():
            weights.data = torch.rand(weights.shape, generator=generator) / 8

    def forward(self, x):
        return self.second(self.first(x * self.read).relu()).mean((1, 2))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("area", [None, 0.1])
def test_masks_keep_the_device_and_type(area, dtype):
    masks = CGSMaskAttribution(planted.model, time_dim=-1, area=area).attribute(planted.series().to("cuda", dtype), 0)
    assert (masks.device.type, masks.dtype) == ("cuda", dtype)
    assert masks.cpu().float().equal(planted.truth())


@pytest.mark.parametrize("precision", [None, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("baselines", [0, Background(planted.series(6, 1) - 1)], ids=["zero", "background"])
def test_coarse_kernels_are_not_taken_for_evidence(precision, baselines):
    with torch.autocast("cuda", precision, enabled=precision is not None):
        found = CGSMaskAttribution(Reader().cuda(), time_dim=-1).explain(planted.series(8).cuda(), baselines)
    for why in found:
        assert (why.mask != planted.truth()[0]).sum() <= 1
        assert not why.doubts


def test_a_frame_follows_the_weights():
    frame = pd.DataFrame(planted.series(1)[0].T.numpy())
    (why,) = CGSMaskAttribution(Reader().cuda(), time_dim=-1).explain(frame, 0)
    assert why.mask.equal(planted.truth()[0])


def test_as_the_default_device(tmp_path):
    x, model = planted.series(), Reader().cuda()
    with torch.device("cuda"):
        cgs = CGSMaskAttribution(model, time_dim=-1)
        found = cgs.explain(x.numpy(), 0) + run(tmp_path, model, [x.cuda()], baselines=0)
        assert all(str(why) and why.plot() for why in found)
    assert all(why.mask.equal(planted.truth()[0]) for why in found)


def test_a_model_that_samples_leaves_the_generator_as_it_was():
    x = planted.series(1).cuda()
    before = torch.cuda.get_rng_state()
    cgs = CGSMaskAttribution(lambda x: planted.model(x) + 0.1 * torch.randn(len(x), device="cuda"), time_dim=-1)
    first, second = (cgs.attribute(x, 0).cpu() for _ in range(2))
    assert first.equal(planted.truth(1))
    assert first.equal(second)
    assert torch.cuda.get_rng_state().equal(before)


def test_a_compiled_model():
    model = torch.compile(Reader().cuda(), dynamic=False, fullgraph=True, backend="aot_eager")
    try:
        assert (
            CGSMaskAttribution(model, time_dim=-1).attribute(planted.series(5).cuda(), 0).cpu().equal(planted.truth(5))
        )
    finally:
        torch.compiler.reset()


def test_the_other_questions():
    cgs, x = CGSMaskAttribution(Reader().cuda(), time_dim=-1), planted.series(1).cuda()
    (change,) = cgs.explain_change(0 * x, x)
    (least,) = cgs.least_change(x, 0, below=0.7 * change.value + 0.3 * change.reference)
    assert change.mask.equal(planted.truth()[0])
    assert 0 < least.mask.sum() == (least.mask * change.mask).sum() < 6


@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed", "bf16-true"])
def test_deterministic_training_is_as_without_the_callback(tmp_path, request, precision):
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    weights = []
    for folder, callbacks in (tmp_path / "plain", []), (tmp_path, [callback()]):
        torch.manual_seed(0)
        settings = {"accelerator": "gpu", "devices": 1, "deterministic": True, "precision": precision}
        trainer(folder, *callbacks, **settings).fit(model := Model(), loader(), loader())
        weights.append(model.head.weight)
    assert weights[0].equal(weights[1])
    assert_planted_masks(tmp_path, 2)
