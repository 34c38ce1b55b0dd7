"""Tell models, objectives and searches apart by their results, since a helper or a closure can change unseen."""

from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from captum_cgs import CGSMaskAttribution
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.layout import Layout
from captum_cgs._inputs.targets import selected_outputs
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.probe import checked_predictions
from captum_cgs._model.state import kept_random_state
from captum_cgs.storage._run import Probe

from .._explainer import Explainer
from .._samples import Samples

_PAIRS = 16  # of a sample and a masked copy, as two sure models may agree on whole samples
_COLUMNS = 8  # more outputs are summed into these
# What other hardware may change, as shares of a result's range and of its size.
_ROUNDING, _HALF_ROUNDING = (3e-3, 1e-5), (5e-2, 2e-2)
_DEVIATIONS = 6  # of a random model's noise


def model_probes(trainer: Trainer, model: Callable[..., Any], explainer: Explainer, first: Samples) -> dict[str, Probe]:
    if explainer.donors and not first.has_baselines:
        first = first.with_baselines(explainer.donors.background(first.batch.layout))
    batch, objective = first.batch, explainer.settings.objective
    samples, calls = torch.arange(_PAIRS) * len(batch) // _PAIRS, []
    with explainer.calling(trainer, model) as forward:
        checked_predictions(box := BlackBox(forward, batch, None, explainer.rows_per_call), None)
        for seed in range(2):  # two calls show the noise
            with kept_random_state([trainer.strategy.root_device], seed):
                calls.append(box.outputs(_whole_and_masked(batch, samples), samples.repeat_interleave(2)))
    is_half = "16" in trainer.precision or (calls[0].is_floating_point() and calls[0].element_size() <= 2)
    results = {"outputs": calls}
    if callable(objective):
        with torch.no_grad():
            results["objective"] = [_scores(objective, outputs, first, samples, explainer) for outputs in calls]
    rounding = _HALF_ROUNDING if is_half else _ROUNDING
    return {name: _probe(once, again, *rounding) for name, (once, again) in results.items()}


def search_probes(settings: Settings, layout: Layout) -> dict[str, Probe]:
    """For a search with code of the user's own: how often it masks each cell for a plain linear model."""
    if not _has_foreign_code(settings.search):
        return {}
    weights, counts = torch.arange(layout.cells, dtype=torch.float64).sin(), torch.zeros(layout.cells)

    def linear(*inputs: Tensor) -> Tensor:
        cells = layout.flatten(inputs)
        counts.add_((cells == 0).sum(0))
        return cells @ weights

    names = "area", "strip_length", "max_evals", "search", "seed"
    time_dims = tuple(part.time_dim for part in layout.parts)
    method = CGSMaskAttribution(linear, time_dim=time_dims, **{name: getattr(settings, name) for name in names})
    method.attribute(layout.unflatten(torch.ones(1, layout.cells, dtype=torch.float64)), baselines=0)
    return {"search": _probe(counts[None], counts[None], 0, 1e-9)}


def _whole_and_masked(batch: Batch, samples: Tensor) -> list[Tensor]:
    """Each sample, and then a copy with half of its cells replaced, in ever more pieces."""
    layout, baselines = batch.layout, batch.baselines
    ids = torch.arange(layout.cells) if batch.groups is None else layout.flatten(batch.groups)[samples].cpu()
    pieces = 1 + 2 * torch.arange(len(samples))[:, None]
    masks = layout.unflatten(ids * pieces * 2 // (ids.abs().max() + 1) % 2 == 0)
    rows = []
    for x, mask, free, values, draws in zip(
        batch.inputs, masks, batch.maskable, baselines.values, baselines.drawn, strict=True
    ):
        other = values[samples] if draws is None else draws[0]  # the draws' mean may be no valid input
        masked = torch.where(mask.to(x.device) & free[samples], other, x[samples])
        rows.append(torch.stack([x[samples], masked], 1).flatten(0, 1))
    return rows


def _scores(
    objective: Callable[..., Any], outputs: Tensor, first: Samples, samples: Tensor, explainer: Explainer
) -> Tensor:
    """The objective from each sample to its masked copy, back again, and to another sample."""
    whole, masked = outputs[0::2], outputs[1::2]
    sides = [whole, masked, whole.flip(0)]
    if first.target is not None:
        axis = getattr(explainer.settings.output, "class_axis", None) or -1
        chosen = torch.from_numpy(selected_outputs(first.target, (len(first), *outputs.shape[1:]), axis))[samples]
        sides = [side.reshape(len(side), -1).gather(1, chosen.to(side.device)).squeeze(1) for side in sides]
    scores = [objective(sides[start].clone(), sides[end].clone()) for start, end in ((0, 1), (1, 0), (0, 2))]
    return torch.cat([torch.as_tensor(each).reshape(-1, 1) for each in scores])  # the search checks their shape


def _probe(results: Tensor, again: Tensor, of_range: float, of_size: float) -> Probe:
    """Each column has its own tolerance, or one huge logit would hide a change in the others."""
    values, others = _folded(results), _folded(again)
    noise = (values - others).square().mean(0).sqrt()
    rounding = of_range * (values.amax(0) - values.amin(0)) + of_size * values.abs().amax(0)
    return Probe(values.tolist(), (rounding + _DEVIATIONS * noise).tolist())


def _folded(results: Tensor) -> Tensor:
    """With unequal weights, so that swapping two results changes the sums."""
    values = results.detach().cpu().double().reshape(len(results), -1).nan_to_num(0, 0, 0)
    places = torch.arange(values.shape[1])
    sums = values.new_zeros(len(values), min(len(places), _COLUMNS))
    return sums.index_add(1, places % _COLUMNS, values * (1 + (places // _COLUMNS).double().sin() / 2))


def _has_foreign_code(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_has_foreign_code, value))
    if not (callable(value) or is_dataclass(value)):
        return False
    is_ours = (getattr(value, "__module__", None) or "").startswith("captum_cgs.")
    return not is_ours or _has_foreign_code(list(getattr(value, "__dict__", {}).values()))
