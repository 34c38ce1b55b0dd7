"""Describe a data-set run, so that a later one can tell whether it is the same."""

import inspect
import json
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch.utils._pytree import tree_leaves

from captum_cgs._engine.units import Units
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.state import EvalMode
from captum_cgs._objectives.scores import as_floats
from captum_cgs.storage._shards import Run

from .._explainer import Explainer, Samples
from .._fingerprints import fingerprint

_KEPT_OUTPUTS = 64


class Data(NamedTuple):
    fingerprint: str
    samples: int
    shard_size: int | None


def fingerprint_samples(samples: Samples) -> str:
    batch = samples.batch
    extra = _plain_values(batch.extra_args.for_call(torch.arange(len(batch))))
    tensors = *batch.inputs, *batch.baselines.values, *batch.maskable, *(batch.groups or ())
    return fingerprint([*tensors, *extra, samples.labels, samples.target])


def describe_run(trainer: Trainer, model: Callable[..., Any], explainer: Explainer, first: Samples, data: Data) -> Run:
    settings = explainer.settings
    with EvalMode() as found, found.discovering(model), explainer.calling(trainer, model) as forward:
        outputs = _probe(BlackBox(forward, first.batch, None))
    values = np.nan_to_num(as_floats(outputs).ravel(), posinf=0, neginf=0)
    described = settings.described() | {
        "time_dim": [part.time_dim for part in first.batch.layout.parts],
        "feature_names": first.batch.layout.checked_names(explainer.feature_names),
        "class_names": None if explainer.class_names is None else list(map(str, explainer.class_names)),
        "precision": trainer.precision,
    }
    if callable(settings.objective):
        described["objective"] = f"{described['objective']} {fingerprint(_makings(settings.objective))}"
    return Run(
        json.loads(json.dumps(described)),
        fingerprint(value for module in found.roots for value in tree_leaves(module.state_dict())),
        values[np.linspace(0, len(values) - 1, min(len(values), _KEPT_OUTPUTS)).astype(int)].tolist(),
        1e-3 if trainer.precision in ("32-true", "64-true") and outputs.element_size() > 2 else 5e-2,
        *data,
    )


def _probe(box: BlackBox) -> torch.Tensor:
    """Outputs with parts of a sample masked too, as two confident models may agree on whole samples."""
    units = Units.of(box.batch, 0, 1.0, None)
    place = np.arange(len(units.space)) / max(len(units.space), 1)
    masks = units.to_cells(np.array([place * pieces % 1 < 0.5 for pieces in (1, 3, 7, 19)]))
    return torch.cat([box.predict(torch.arange(len(box.batch))).cpu(), box.evaluate({0: masks})[0]])


def _makings(function: Any) -> list[object]:
    """What tells functions of one name apart: their code and the values bound to them."""
    if isinstance(function, partial):
        return _makings(function.func) + _plain_values((function.args, function.keywords))
    if not inspect.isfunction(function):
        return _plain_values(getattr(function, "__dict__", {}))
    code, bound = function.__code__, inspect.getclosurevars(function)
    return [
        code.co_code,
        code.co_names,
        *_plain_values((code.co_consts, function.__defaults__, bound.nonlocals, bound.globals)),
    ]


def _plain_values(values: object) -> list[object]:
    """Other objects print their address, which changes from run to run."""
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor | np.ndarray | str | int | float)]
