"""The search follows the inputs to their device, and seldom waits for it."""

import planted
import pytest
import torch
from simulated_device import DEVICE, Simulation

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background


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
    assert many.waits <= min(few.waits + 12, 80)
    assert many.uploads <= few.uploads + 20


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("area", [None, 0.1])
def test_on_cuda(area, dtype):
    masks = CGSMaskAttribution(planted.model, time_dim=-1, area=area).attribute(planted.series().to("cuda", dtype))
    assert masks.is_cuda
    assert masks.cpu().float().equal(planted.truth())
