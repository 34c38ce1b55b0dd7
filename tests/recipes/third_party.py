"""Models of Darts, NeuralForecast and ONNX Runtime. `make examples` runs this file, as it needs more packages."""

import logging
import runpy
from pathlib import Path

import onnxruntime
import planted
import pytest
import torch
from neuralforecast.models import Informer

from captum_cgs import CGSMaskAttribution

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("name", ["darts_forecast", "neuralforecast_forecast"])
def test_the_advertising_of_three_days_before_leads(name):
    names = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    why, followed = names["why"], names["callback"].explanations
    assert why.prediction.item() > 2
    assert why.mask.nonzero().tolist() == [[21, 1]]
    assert why.strips[0].contribution == pytest.approx(2.5, abs=0.2)
    leading = [each.strips[0] for each in followed if each.strips]
    assert sum(strip.name == "advertising" and strip.start <= 21 < strip.stop for strip in leading) > len(followed) / 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("samples", [1, 3])
def test_an_onnx_model_with_a_batch_of_one(samples):
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(120, 1))
    network[1].weight.data = planted.truth(1).flatten(1)
    torch.onnx.export(network, (planted.series(1),), "model.onnx", input_names=["x"], dynamo=False)
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    cgs = CGSMaskAttribution(lambda x: session.run(None, {"x": x.numpy()})[0], time_dim=-1)
    assert cgs.attribute(planted.series(samples)).equal(planted.truth(samples))


def test_informer_which_is_random_in_eval_mode():
    torch.manual_seed(0)
    informer = Informer(1, 40, hidden_size=16, conv_hidden_size=16, n_head=2, encoder_layers=1, factor=1, dropout=0.0)

    def forecast(past):
        return informer({"insample_y": past[..., None], "futr_exog": None}).flatten()

    optimizer = torch.optim.Adam(informer.parameters(), 0.01)
    for past in torch.randn(150, 32, 40):
        optimizer.zero_grad()
        (forecast(past) - past[:, -1]).square().mean().backward()
        optimizer.step()
    past = torch.randn(4, 40)
    past[:, -1] = 2
    informer.eval()
    assert (forecast(past) - forecast(past)).abs().max() > 1e-3
    for why in CGSMaskAttribution(forecast).explain(past):
        assert why.strips[0].stop == 40
        assert why.mask.sum() <= 4
