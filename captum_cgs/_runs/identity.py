"""Describe a data-set run, so that another can tell whether it is the same.

Models, objectives and searches are told apart by their results, since a helper or a closure can change unseen.
"""

import json
from dataclasses import is_dataclass, replace
from typing import Any

import torch
from torch import Tensor

from captum_cgs import __version__
from captum_cgs._engine.call import Call
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.foreign import tree_leaves
from captum_cgs._inputs.layout import Layout
from captum_cgs._model.probe import probed
from captum_cgs._model.state import EvalMode
from captum_cgs._objectives.choose import Choice
from captum_cgs._runs import Explainer, Samples, fingerprint
from captum_cgs.storage._run import Probe, Run

_PAIRS = 16  # of a sample and a masked copy, as two sure models may agree on whole samples
_COLUMNS = 8  # more outputs are summed into these
# What other hardware may change, as shares of a result's range and of its size.
_ROUNDING, _HALF_ROUNDING = (3e-3, 1e-5), (5e-2, 2e-2)
_DEVIATIONS = 6  # of a random model's noise


def describe_run(explainer: Explainer, precision: str, first: Samples, **data: Any) -> Run:
    """`first` is the run's first batch, and `data` the fields of `Run` that describe all batches."""
    layout, naming = first.batch.layout, explainer.naming(first)
    with EvalMode() as held, held.discovering(explainer.model):
        probes = _model_probes(explainer, explainer.with_baselines(first), "16" in precision)
    weights = fingerprint(value for module in held.roots for value in tree_leaves(module.state_dict()))
    if _has_users_code(explainer.settings.search):
        probes["search"] = _search_probe(explainer.settings, layout)
    settings = explainer.settings.described() | {
        "release": ".".join(__version__.split(".")[:2]),  # the next one's search may find other strips
        "time_dim": [part.time_dim for part in layout.parts],
        "feature_names": naming.feature_names,
        "units": (naming.units, naming.output_unit),
        "output_name": naming.output_name,
        "class_names": naming.fields(0)["class_names"],
        "precision": precision,
    }
    if "objective" in probes:
        settings["objective"] = "custom"  # told by its results, whatever its name
    return Run(json.loads(json.dumps(settings)), weights=weights, probes=probes, **data)


def _model_probes(explainer: Explainer, first: Samples, is_half: bool) -> dict[str, Probe]:
    """The outputs for whole and masked samples, and a custom objective's scores for those."""
    (rows, samples), settings = _whole_and_masked(first.batch), explainer.settings
    with explainer.calling(first) as box, probed(box, None, settings.seed) as predictions:
        calls = [box.outputs(rows, samples) for _ in range(2)]  # two show the noise
        results = {"outputs": calls}
        if callable(settings.objective) and settings.output:
            choice = Choice(settings.objective, first.target, predictions, settings.output, False)
            objective = choice.objective(slice(None), None)
            results["objective"] = [objective.scores(each, samples.to(each.device)) for each in calls]
    is_half = is_half or calls[0].dtype in (torch.float16, torch.bfloat16)
    rounding = _HALF_ROUNDING if is_half else _ROUNDING
    return {name: _probe(once, again, rounding) for name, (once, again) in results.items()}


def _whole_and_masked(batch: Batch) -> tuple[list[Tensor], Tensor]:
    """Rows and their samples: each as it is, and then with half of its cells replaced, in ever more pieces."""
    layout, pairs = batch.layout, torch.arange(_PAIRS, device="cpu")
    samples, cells = pairs * len(batch) // _PAIRS, torch.arange(layout.cells, device="cpu")
    ids = cells if batch.groups is None else layout.flatten(batch.groups)[samples].cpu()
    halves = ids * (1 + 2 * pairs[:, None]) * 2 // (ids.abs().max() + 1) % 2 == 0
    masks = layout.unflatten(torch.stack([torch.zeros_like(halves), halves], 1).flatten(0, 1))
    samples = samples.repeat_interleave(2)
    parts = zip(masks, batch.fully_masked(), batch.inputs, strict=True)
    return [torch.where(mask.to(x.device), masked[samples], x[samples]) for mask, masked, x in parts], samples


def _search_probe(settings: Settings, layout: Layout) -> Probe:
    """How often the search masks each cell for a plain linear model."""
    weights = torch.arange(layout.cells, dtype=torch.float64, device="cpu").sin()
    counts = torch.zeros(1, layout.cells, device="cpu")

    def linear(*inputs: Tensor) -> Tensor:
        cells = layout.flatten(inputs)
        counts.add_((cells == 0).sum(0))
        return cells @ weights

    ones = layout.unflatten(torch.ones(1, layout.cells, dtype=torch.float64, device="cpu"))
    batch = Batch.checked(ones, tuple(part.time_dim for part in layout.parts), baselines=0)
    Call(linear, replace(settings, objective=None, output=None)).explain(batch, masks_only=True)
    return _probe(counts, counts, (0, 1e-9))


def _probe(results: Tensor, again: Tensor, rounding: tuple[float, float]) -> Probe:
    """Each column has its own tolerance, or one huge logit would hide a change in the others."""
    values, (of_range, of_size) = _folded(results), rounding
    noise = (values - _folded(again)).square().mean(0).sqrt()
    tolerances = of_range * (values.amax(0) - values.amin(0)) + of_size * values.abs().amax(0) + _DEVIATIONS * noise
    return Probe(values.tolist(), tolerances.tolist())


def _folded(results: Tensor) -> Tensor:
    """With unequal weights, so that swapping two results changes the sums."""
    values = results.detach().cpu().double().reshape(len(results), -1).nan_to_num(0, 0, 0)
    places = torch.arange(values.shape[1], device="cpu")
    sums = values.new_zeros(len(values), min(len(places), _COLUMNS))
    return sums.index_add(1, places % _COLUMNS, values * (1 + (places // _COLUMNS).double().sin() / 2))


def _has_users_code(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_has_users_code, value))
    if not (callable(value) or is_dataclass(value)):
        return False
    is_ours = (getattr(value, "__module__", None) or "").startswith("captum_cgs.")
    return not is_ours or _has_users_code(list(getattr(value, "__dict__", {}).values()))
