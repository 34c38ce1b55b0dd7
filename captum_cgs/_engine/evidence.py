"""Ask the default question of a group of samples side by side, and measure the answers for their explanations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._engine.cohorts import units_of
from captum_cgs._engine.result import Progress, Result
from captum_cgs._engine.server import Server
from captum_cgs._engine.settings import Settings
from captum_cgs._evidence.oracle import UNLIMITED, Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs._evidence.search import Answer, EvidenceSearch
from captum_cgs._evidence.strips import game_of
from captum_cgs._evidence.weighing import MOST_REPEATS
from captum_cgs._inputs.batch import Batch
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.errors import drowned_in_noise, failed_when_masked
from captum_cgs._objectives.choose import Choice
from captum_cgs._objectives.objective import Objective
from captum_cgs.search._space import Floats


def explain_evidence(
    box: BlackBox, choice: Choice, settings: Settings, group: slice, masks_only: bool, show_progress: Progress
) -> list[Result]:
    samples, server = list(samples_of(box.batch, group, settings)), Server(box, group.start)
    objective = choice.objective(group, None)
    # The outputs that an explanation shows come first in a budget.
    budget, draws = choice.predictions.budget, len(box.batch.baselines.rows)
    reserve = 0 if budget is None else min(2 * (draws or (MOST_REPEATS if choice.predictions.is_random else 1)), budget)
    oracles = list(_oracles(choice, objective, box.batch, UNLIMITED if budget is None else budget - reserve))

    def read_changes(outputs: Tensor, places: Tensor) -> Tensor:
        changes = objective.coordinates(outputs, places) - objective.given[places]
        return changes.where(changes.isfinite().all(1, keepdim=True), torch.nan)

    searches = [
        EvidenceSearch(sample, oracle, settings.search.evidence, settings.seed).run(masks_only=masks_only)
        for sample, oracle in zip(samples, oracles, strict=True)
    ]
    answers = server.run(searches, read_changes, show_progress)
    objective = choice.objective(group, torch.from_numpy(np.array([oracle.weights for oracle in oracles])))
    results = []
    for place, (answer, sign) in enumerate(zip(answers, objective.quantity.sign.tolist(), strict=True)):
        _refuse_failures(group.start + place, samples[place], oracles[place], answer)
        failures = tuple(doubt.sentence for doubt in answer.doubts if doubt.fails_mask)
        found = answer.weighed.strips, answer.weighed.against, answer.found.shares
        results.append(Result(group.start + place, samples[place].units, *found, sign, failures=failures))
    if masks_only:
        return results

    def read_outputs(outputs: Tensor, places: Tensor) -> Tensor:
        scores = objective.scores(outputs, places)
        return torch.cat([scores[:, None], outputs.reshape(len(outputs), -1).to(scores)], 1)

    width = 1 + choice.predictions.outputs[0].numel()
    finals = [
        _final_rows(sample, replace(oracle, prediction=np.zeros(width), rows_left=oracle.rows_left + reserve), answer)
        for sample, oracle, answer in zip(samples, oracles, answers, strict=True)
    ]
    measured = server.run(finals, read_outputs, lambda _: None)
    shared = objective.fields(choice.output)
    return [
        _with_measures(result, box, choice, answer, fields, *final)
        for result, answer, fields, final in zip(results, answers, shared, measured, strict=True)
    ]


def samples_of(batch: Batch, group: slice, settings: Settings) -> Iterator[Sample]:
    def on_host(tensors: Sequence[Tensor]) -> np.ndarray:
        return batch.layout.flatten([tensor.cpu().double() for tensor in tensors]).numpy()

    layout, baselines = batch.layout, batch.baselines
    values, given, maskable = (
        on_host([each[group] for each in tensors]) for tensors in (batch.inputs, baselines.values, batch.maskable)
    )
    is_float = np.array([inputs.is_floating_point() for inputs in batch.inputs])[layout.part_of_feature]
    is_open = np.array(baselines.are_open)[layout.part_of_feature] & (not baselines.rows)
    draws = None
    if count := len(baselines.rows):
        is_drawn = np.repeat([each is not None for each in baselines.drawn], [part.cells for part in layout.parts])
        pairs = zip(baselines.drawn, baselines.values, strict=True)
        draws = on_host([values[:1].expand(count, *values.shape[1:]) if own is None else own for own, values in pairs])
    aspects = settings.aspects and batch.groups is None
    for place, units in enumerate(units_of(batch, group, settings)):
        own = draws if draws is None or is_drawn.all() else np.where(is_drawn, draws, given[place])
        yield Sample(values[place], layout, units, maskable[place] > 0, given[place], own, is_open, is_float, aspects)


def _oracles(choice: Choice, objective: Objective, batch: Batch, rows: int) -> Iterator[Oracle]:
    given, noise = (each.cpu().double().numpy() for each in (objective.given, objective.noise()))
    quantity, is_random = objective.quantity, choice.predictions.is_random
    for prediction, own in zip(given, noise, strict=True):
        is_log_odds = quantity.name == "log_odds" and not quantity.is_change
        yield Oracle(
            prediction, own, quantity.least, quantity.is_directed, is_log_odds, is_random, batch.layout.cells, rows
        )


def _refuse_failures(number: int, sample: Sample, oracle: Oracle, answer: Answer) -> None:
    """Never pass off a model's NaN or its noise as an answer."""
    strips, against, masked, _ = answer.weighed
    if oracle.rows_left <= 0 or not sample.differs_from(answer.baseline.values).any():
        return
    if np.isnan(masked) or (not strips and not against and np.isnan(answer.scales.way)):
        raise failed_when_masked(number)
    if oracle.is_random and not strips and not against:
        raise drowned_in_noise(number)


def _final_rows(sample: Sample, oracle: Oracle, answer: Answer) -> Asking[tuple[Floats, Floats]]:
    """By draw, the score and outputs with everything and with the strips taken out; and the score with each kept."""
    strips, draws = answer.weighed.strips, answer.scales.draws.values
    game, rest = game_of(sample, oracle, draws, [[piece] for piece in strips]), len(strips)
    ends = np.zeros((2, rest + 1), bool)
    ends[1, rest] = True
    ends = ends[: 1 + bool(strips)].repeat(len(draws), 0)
    outputs = yield from game.changes(ends, np.arange(len(ends)) % len(draws))
    if len(strips) < 2:
        return outputs.reshape(-1, len(draws), outputs.shape[1]), np.zeros(len(strips))
    oracle.weights = np.eye(1, outputs.shape[1])[0]
    kept = np.eye(rest, rest + 1, dtype=bool)
    kept[:, rest] = True
    return outputs.reshape(2, len(draws), -1), (yield from game.values(kept))


def _with_measures(
    result: Result,
    box: BlackBox,
    choice: Choice,
    answer: Answer,
    fields: dict[str, Any],
    outputs: Floats,
    scores_without: Floats,
) -> Result:
    batch, prediction = box.batch, fields["prediction"]
    reference, *masked = (
        choice.mean_output(torch.from_numpy(each[:, 1:]).view(-1, *prediction.shape)) for each in outputs
    )
    score = float(outputs[1, :, 0].mean()) if masked else 0.0
    has_reference = bool(np.isfinite(outputs[0, :, 0]).all())
    way = answer.scales.way if has_reference else np.nan
    is_chosen = any(batch.baselines.are_open) and not batch.baselines.rows
    edits = answer.baseline.edits if is_chosen else ()
    baselines = [values[result.sample] for values in batch.baselines.values]
    if is_chosen:
        chosen = batch.layout.unflatten(torch.from_numpy(answer.baseline.values[None]))
        baselines = [own[0].to(like.dtype) for own, like in zip(chosen, baselines, strict=True)]
    measured = fields | {
        "masked_prediction": masked[0] if masked else prediction.clone(),
        "reference_prediction": reference if has_reference else None,
        "score": score,
        "history": (score,),
        "rows": int(box.rows[result.sample]),
        "reference": float(fields["value"] - result.sign * way),
        "masked_value": float(fields["value"] + result.sign * answer.weighed.masked),
        "baseline": _name_of(set(edits)) if is_chosen else batch.baselines.names[result.sample],
        "draws": batch.baselines.rows,
        "feature_baselines": edits,
        "feature_totals": () if answer.totals is None else tuple((result.sign * answer.totals + 0.0).tolist()),
        "interplay": answer.interplay,
        "doubts": tuple(doubt.sentence for doubt in answer.doubts),
    }
    return replace(result, baselines=baselines, effects=(score - scores_without).tolist(), measured=measured)


def _name_of(edits: set[str]) -> str:
    return edits.pop() if edits in ({"zero"}, {"median"}) else "chosen"
