"""Each benchmark in quick mode, and its scoring. `make examples` runs this file, as it needs more packages."""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted(path.stem for path in (ROOT / "benchmarks").glob("[!_]*.py") if path.stem != "pretrained")
pytestmark = pytest.mark.usefixtures("as_a_script")


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_prints_a_table(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--quick"])
    runpy.run_module(f"benchmarks.{name}", run_name="__main__", alter_sys=True)
    assert re.search(r"\| --- \|\n\|.*\d", capsys.readouterr().out)


def test_scores_are_judged_by_sign_or_by_size():
    from benchmarks.harness import scoring

    truth = torch.tensor([[[True, True, False, False]]])
    both_ways, one_way = torch.tensor([[[4.0, -2, 1, 0]]]), torch.tensor([[[4.0, 2, -5, 0]]])
    for scores in (both_ways, one_way):
        assert scoring.f1_at_true_size(scores, truth) == 1
        assert scoring.ranking(scores, truth).auprc == 1
        assert scoring.ranking(scores, truth).aur == 0.75
    assert scoring.f1(torch.tensor([[[True, False, True, True]]]), truth) == pytest.approx(0.4)


def test_an_answer_names_its_reasons_with_its_leading_strips():
    from benchmarks.harness import scoring
    from benchmarks.harness.task import Reason
    from captum_cgs import Strip

    level, noise = (Strip(0, "", 0, 9, 1, aspect=aspect) for aspect in ("level", "noise"))
    why = SimpleNamespace(strips=(level, Strip(0, "", 0, 9, 1, aspect="rhythm", period=8.5), noise))
    assert scoring.names_aspects(why, (Reason("rhythm", 8), Reason("level")))
    assert not scoring.names_aspects(why, (Reason("noise"), Reason("level")))
    assert scoring.names_periods(why, (Reason("rhythm", 8), Reason("level")))
    assert not scoring.names_periods(why, (Reason("rhythm", 10), Reason("level")))
    assert not scoring.names_periods(why, (Reason("rhythm", 8),))


def test_the_controls_find_a_bump_without_a_model_and_leave_the_network_alone():
    from benchmarks.harness import controls
    from benchmarks.harness.task import Task

    truth = torch.zeros(2, 2, 48, dtype=torch.bool)
    truth[:, 1, 12:24] = True
    network = torch.nn.Linear(48, 1).requires_grad_(False)
    task, weights = Task("", network, 80.0 - 5 * truth, truth=truth), network.weight.clone()
    assert controls.f1_without_a_model(task) == 1
    shuffled = controls.shuffled(task).model.weight
    assert network.weight.equal(weights)
    assert not shuffled.equal(weights)
    assert shuffled.sort().values.equal(weights.sort().values)


def test_a_peer_stops_short_of_the_area_where_that_gives_more_error():
    from benchmarks.harness import scoring
    from benchmarks.harness.task import Task

    inputs = torch.tensor([[[3.0] * 4 + [-0.1] * 16]])
    task = Task("", lambda x: x.sum(2), inputs, area=0.5)
    assert scoring.damage(task, inputs) == scoring.Damage(pytest.approx(12**2), 1)


@pytest.mark.parametrize(
    "peer", ["IntegratedGradients", "GradientShap", "Occlusion", "KernelShap", "ShapleyValueSampling"]
)
def test_a_peer_finds_the_window_of_a_sum_in_raw_units(peer):
    from benchmarks.harness import peers, scoring
    from benchmarks.harness.task import Task

    truth = torch.zeros(2, 2, 48, dtype=torch.bool)
    truth[:, 1, 12:24] = True
    level = torch.full(truth.shape, 80.0)
    task = Task("", lambda x: x[:, 1:].sum(2), level + 5 * truth, ordinary=level)
    scores = peers.settings(task, peer, quick=False)[0](peers.centred(task))
    assert scoring.f1_at_true_size(scores, truth) == 1
