"""Bad arguments and unfit models get an error that names the cause, before any search."""

from collections import namedtuple
from types import SimpleNamespace

import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution
from captum_cgs.search import paper

X = planted.series()


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"time_dim": None}, {}, r"\(2, 3, 40\).*time_dim=1 reads it as 3 steps.*time_dim=2 reads it as 40 steps"),
        ({"time_dim": 0}, {}, "batch axis must come first.*transpose"),
        ({"time_dim": 3}, {}, r"no time axis at time_dim=3.*inputs\[None\]"),
        ({"time_dim": "last"}, {}, "time_dim is 'last'"),
        ({"time_dim": (1, 1)}, {}, "1 tensor"),
        ({}, {"inputs": (X, torch.ones(2, 5))}, r"time_dim=\(1, None\)"),
        ({}, {"inputs": [X]}, "inputs is of type list.*tuple"),
        ({}, {"inputs": X[0]}, r"inputs has shape \(3, 40\).*inputs\[None\]"),
        ({}, {"inputs": X[0, 0]}, r"inputs\[None\]"),
        ({}, {"inputs": X[:0]}, r"inputs is empty, of shape \(0, 3, 40\)"),
        ({}, {"inputs": (X, X[:1])}, "same batch size"),
        ({}, {"inputs": X.cfloat()}, "complex"),
        ({}, {"inputs": torch.zeros(1).expand(1, 10**5, 10**5)}, "the limit is 2,000,000"),
        ({}, {"baselines": torch.zeros(40, 3)}, r"baselines has shape \(40, 3\).*\(2, 3, 40\)"),
        ({}, {"baselines": (0, 0)}, "baselines holds 2"),
        ({}, {"baselines": "mean"}, "baselines is of type str"),
        ({}, {"target": [0, 1, 2]}, "target has 3 entries for 2 samples"),
        ({}, {"target": 0.5}, "target is 0.5"),
        ({}, {"target": torch.tensor([0.5, 1])}, "target holds fractions"),
        ({}, {"target": 3}, r"target is 3, but the model's output has shape \(2, 3\)"),
        ({}, {"target": (0, 0)}, r"output has shape \(2, 3\)"),
        ({}, {"feature_mask": torch.rand(40)}, "feature_mask holds fractions"),
        (
            {"area": 0.1},
            {"feature_mask": torch.arange(3)[:, None]},
            "smallest strip has 40. Raise area to at least 0.34",
        ),
        ({}, {"maskable": torch.ones(40)}, "maskable has dtype torch.float32"),
        ({}, {"maskable": torch.ones(7, dtype=torch.bool)}, r"maskable has shape \(7,\)"),
        ({}, {"perturbations_per_eval": 0}, "perturbations_per_eval is 0"),
        ({}, {"feature_names": ["a", "b"]}, "feature_names has 2 name.*3 feature"),
        ({}, {"class_names": ["a", "b"]}, "class_names has 2 name.*3 class"),
        ({"area": 10}, {}, "area is 10.*0.1 for 10%"),
        ({"area": 0}, {}, "area is 0"),
        ({"area": float("nan")}, {}, "area is nan"),
        ({"strip_length": (50, 60)}, {}, r"strip_length is \(50, 60\), but the series has 40 steps"),
        ({"area": 0.001}, {}, "allows 0 cells.*smallest strip has 1.*leave it out"),
        ({"strip_length": (20, 30), "area": 0.1}, {}, "allows 12 cells.*smallest strip has 20"),
        ({"strip_length": (4, 2)}, {}, "shortest, longest"),
        ({"strip_length": 3}, {}, "shortest, longest"),
        ({"max_evals": 0}, {}, "max_evals is 0"),
        ({"max_evals": 10**9}, {}, "the limit is 1,000,000"),
        ({"objective": "mse"}, {}, "objective is 'mse'.*squared_error"),
        ({"objective": lambda a, b: a - b}, {}, r"objective returned shape \(2, 3\)"),
        ({"search": "fast"}, {}, "search is 'fast'"),
        ({"seed": -1}, {}, "seed is -1"),
    ],
)
def test_bad_arguments(settings, arguments, message):
    model = planted.Recorder(planted.classifier)
    with pytest.raises((TypeError, ValueError), match=message):
        CGSMaskAttribution(model, **{"time_dim": -1, **settings}).explain(**{"inputs": X, **arguments})
    assert sum(map(len, model.calls)) <= 6 * len(X)  # the probe's rows at most


@pytest.mark.parametrize(
    "settings",
    [{"crossover": 0.9}, {"grid": (0, 3)}, {"grid": 3}, {"ablation": "x"}, {"neighbourhood": "x"}, {"generations": -1}],
)
def test_bad_settings_of_the_paper_preset(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))}|rates"):
        paper(**settings)


Output = namedtuple("Output", "prediction attention")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: (x, x), r"returned tuple.*lambda \*args: model\(\*args\)\[0\]"),
        (lambda x: Output(x, x), r"returned Output.*\[0\]"),
        (lambda x: {"logits": x}, r"returned dict.*\['logits'\]"),
        (lambda x: SimpleNamespace(loss=None, logits=x), r"returned SimpleNamespace.*\.logits"),
        (lambda x: x.sum(), "a result for each row"),
        (lambda x: x.sum(1) / 0, "NaN or infinity for the unmasked inputs"),
        (lambda x: x.sum(1) + 1e3 * torch.randn(len(x), 1), "is random"),
        (lambda x: torch.nn.functional.dropout(x).sum(1), "is random"),
        (lambda x: x - x.mean(0), "depends on the other rows"),
        (lambda x: x[:, :1, :1].expand(-1, 3000, 3000), "the limit is 4,000,000"),
    ],
)
def test_unfit_models(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CGSMaskAttribution(model, time_dim=-1).attribute(X)


@pytest.mark.parametrize(("objective", "target"), [(None, 1), ("cross_entropy", 2)])
def test_a_target_out_of_range_for_one_output(objective, target):
    with pytest.raises(ValueError, match=r"output has shape \(2,\).*binary classifier"):
        CGSMaskAttribution(planted.model, time_dim=-1, objective=objective).attribute(X, target=target)


@pytest.mark.parametrize("time_dim", [0, 1])
@pytest.mark.parametrize("pick", [lambda out: out, lambda out: out[-1]], ids=["all steps", "last step"])
def test_a_model_that_takes_time_first(time_dim, pick):
    lstm = torch.nn.LSTM(3, 4)
    with pytest.raises(ValueError, match=r"batch axis must come first.*transpose"):
        CGSMaskAttribution(lambda x: pick(lstm(x)[0]), time_dim=time_dim).attribute(X.permute(2, 0, 1))


def test_a_shared_matrix_as_long_as_the_batch_works_as_in_captum():
    cgs = CGSMaskAttribution(lambda x, adjacency: (adjacency @ x).sum(2), time_dim=-1)
    assert cgs.attribute(planted.series(3), target=1, additional_forward_args=torch.eye(3))[:, [0, 2]].sum() == 0
