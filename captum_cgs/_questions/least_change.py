"""What is the least change that takes the output past a bound, or changes the class?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._engine.call import FollowUp
from captum_cgs._engine.evidence import samples_of
from captum_cgs._engine.result import Progress, Result
from captum_cgs._engine.server import Server
from captum_cgs._evidence.oracle import UNLIMITED, Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs._evidence.strips import Piece, game_of
from captum_cgs._evidence.weighing import MOST_REPEATS
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.naming import Naming
from captum_cgs._model.black_box import BlackBox
from captum_cgs._objectives.choose import Choice
from captum_cgs._objectives.objective import Objective
from captum_cgs._questions.bound import checked_bound, in_terms_of
from captum_cgs._questions.least_search import Change, LeastSearch
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.questions import LeastChange
from captum_cgs.search import _shapley
from captum_cgs.search._space import Floats

_MOST_WEIGHED = 64  # strips, each of which takes two rows
_NONE_FOUND = "Let more cells change with maskable, or pass baselines with the outcome that you want"


@dataclass(frozen=True)
class Goal:
    """With no bound, the class changes: away from the one explained, or to it if it is not predicted."""

    below: float | None
    above: float | None

    @classmethod
    def checked(cls, below: object, above: object) -> "Goal":
        if below is not None and above is not None:
            raise ValueError(f"below is {below!r} and above is {above!r}; expected one bound. Leave the other out.")
        bounds = {"below": below, "above": above}
        return cls(*(None if value is None else checked_bound(name, value) for name, value in bounds.items()))

    @property
    def is_new_class(self) -> bool:
        return self.below is None and self.above is None

    def gaps(self, objective: Objective, outputs: Tensor, samples: Tensor) -> Tensor:
        """(rows, 1): how far each has to go, which is negative once it is there."""
        quantity = objective.quantity
        if self.below is not None:
            return objective.coordinates(outputs, samples) - in_terms_of(quantity, "below", self.below)
        if self.above is not None:
            return in_terms_of(quantity, "above", self.above) - objective.coordinates(outputs, samples)
        targets = torch.tensor(quantity.targets, device="cpu").to(outputs.device)[samples, None]

        def lead(logits: Tensor) -> Tensor:
            return logits[:, 0].gather(1, targets) - logits[:, 0].scatter(1, targets, -torch.inf).amax(1, True)

        given, now = lead(quantity.view.original[samples]), lead(quantity.view(outputs, samples))
        return now.where(given >= 0, -now)


def least_change(call: FollowUp, batch: Batch, goal: Goal, naming: Naming) -> list[Explanation]:
    if any(batch.baselines.are_open):
        raise TypeError(
            "baselines is None, but a least change needs values to change to. Pass a Background of samples with the "
            "outcome that you want, or a number or a tensor."
        )
    settings = call.settings
    is_told = settings.output is not None or settings.objective is not None or naming.class_names is not None
    if goal.is_new_class and settings.output is None:
        call = replace(call, settings=replace(settings, objective="cross_entropy"))
    with call.opened(batch) as (box, choice):
        if goal.is_new_class:
            _check_classes(choice, is_told)
        results = call.in_groups(box, lambda *group: _search(call, box, choice, goal, *group))
    return [each.explanation(batch, naming) for each in results]


def _check_classes(choice: Choice, is_told: bool) -> None:
    output, outputs = choice.output, choice.predictions.outputs
    is_mere_number = outputs[0].numel() == 1 and output.kind == "logits" and not is_told
    if not output.is_classifier or is_mere_number or output.logits(outputs).shape[1] > 1:
        raise ValueError(
            "With no bound the class must change, but the model's output is not known to be one choice between "
            'classes. Pass below= or above=; for a classifier with one logit, pass output="logits".'
        )


def _search(call: FollowUp, box: BlackBox, choice: Choice, goal: Goal, group: slice, show: Progress) -> list[Result]:
    samples, server = list(samples_of(box.batch, group, call.settings)), Server(box, group.start)
    objective, predictions = choice.objective(group, None), choice.predictions
    view, budget = objective.quantity.view, UNLIMITED if predictions.budget is None else predictions.budget
    repeats = int(np.clip(budget // 256, 1, MOST_REPEATS)) if predictions.is_random else 1
    given = goal.gaps(objective, view.outputs, view.everyone)

    def read_gaps(outputs: Tensor, places: Tensor) -> Tensor:
        return (goal.gaps(objective, outputs, places) - given[places]).nan_to_num(torch.nan, torch.nan, torch.nan)

    def read_outputs(outputs: Tensor, places: Tensor) -> Tensor:
        values = objective.coordinates(outputs, places)
        return torch.cat(
            [values, goal.gaps(objective, outputs, places), outputs.reshape(len(outputs), -1).to(values)], 1
        )

    # A change must pass the bound by more than rounding or chance, so that it still does when the user tries it.
    gaps, noise = (each.cpu().double().numpy() for each in (given, objective.noise()))
    gaps = np.where(gaps < 0, gaps, gaps + noise / repeats**0.5)
    reserve, cells = min(max(budget // 8, repeats), budget), box.batch.layout.cells
    oracles = [Oracle(gap, 0 * gap, 0, True, False, False, cells, budget - reserve) for gap in gaps]
    donors = [_donors(sample) for sample in samples]
    searches = [LeastSearch(*each, repeats).run() for each in zip(samples, oracles, donors, strict=True)]
    changes = server.run(searches, read_gaps, show)

    pieces = [_pieces(sample, change) for sample, change in zip(samples, changes, strict=True)]
    width, rng = 2 + view.outputs[0].numel(), np.random.default_rng
    weighings = [
        _weigh(
            sample,
            replace(oracle, prediction=np.zeros(width), rows_left=oracle.rows_left + reserve),
            own[[change.donor] * repeats],
            strips,
            rng(call.settings.seed),
        )
        for sample, oracle, own, change, strips in zip(samples, oracles, donors, changes, pieces, strict=True)
    ]
    weighed = server.run(weighings, read_outputs, lambda _: None)
    found = zip(samples, donors, changes, weighed, objective.fields(choice.output), strict=True)
    return [_result(box, choice, goal, group.start + place, *each) for place, each in enumerate(found)]


def _donors(sample: Sample) -> Floats:
    """Each draw of a Background by itself, so that all new values are those of one real sample. Its gaps set none."""
    if sample.draws is None:
        return sample.baseline[None]
    return np.where(np.isnan(sample.draws), sample.values, sample.draws)


def _pieces(sample: Sample, change: Change) -> list[Piece]:
    space = sample.units.space
    return [Piece(int(space.feature[start]), start, stop, np.nan) for start, stop in space.strips(change.units)]


def _weigh(
    sample: Sample, oracle: Oracle, donor: Floats, pieces: list[Piece], rng: np.random.Generator
) -> Asking[tuple[list[Piece], Floats]]:
    """The strips with their Shapley values; and with all changed, the quantity, the gap and the outputs by repeat."""
    if not pieces:
        return [], np.empty((0, 0))
    game, count = game_of(sample, oracle, donor, [[piece] for piece in pieces]), len(pieces)
    outputs = yield from game.changes(np.eye(1, count + 1, count, bool).repeat(len(donor), 0), np.arange(len(donor)))
    if count > _MOST_WEIGHED:
        return pieces, outputs
    coalitions, weights = _shapley.exact(count) if count <= 5 else _shapley.sampled(count, 2, rng)
    oracle.weights = np.eye(1, outputs.shape[1])[0]
    shares = weights @ (yield from game.values(np.column_stack([coalitions, np.ones(len(coalitions), bool)])))
    weighed = [piece._replace(share=float(share)) for piece, share in zip(pieces, shares, strict=True)]
    return sorted(weighed, key=lambda piece: -abs(piece.share)), outputs


def _result(
    box: BlackBox,
    choice: Choice,
    goal: Goal,
    number: int,
    sample: Sample,
    donors: Floats,
    change: Change,
    weighed: tuple[list[Piece], Floats],
    fields: dict[str, Any],
) -> Result:
    """Its baseline is the changed sample, so that the strips share the whole of the way."""
    (pieces, outputs), batch = weighed, box.batch
    is_found = bool(change.gap < 0 and (not pieces or outputs[:, 1].mean() < 0))  # on a call of its own too
    value, prediction = fields["value"], fields["prediction"]
    nearest = float(outputs[:, 0].mean()) if pieces else value
    pieces, reached = (pieces, nearest) if is_found else ([], value)
    if pieces:
        prediction = choice.mean_output(torch.from_numpy(outputs[:, 2:]).view(-1, *prediction.shape))
    cells = np.where(sample.units.to_cells(change.units & is_found), donors[change.donor], sample.values)
    changed = batch.layout.unflatten(torch.from_numpy(cells[None]))
    is_cut_short = choice.predictions.budget is not None
    doubt = f"The search can miss a change. {_NONE_FOUND}{', or raise max_evals' if is_cut_short else ''}."
    measured = fields | {
        "masked_prediction": prediction.clone(),
        "reference_prediction": prediction.clone(),
        "score": abs(value - reached),
        "history": (abs(value - reached),),
        "rows": int(box.rows[number]),
        "reference": reached,
        "masked_value": reached,
        "draws": batch.baselines.rows[change.donor : change.donor + 1] if pieces else (),
        "doubts": () if is_found else (doubt,),
        "question": LeastChange(goal.below, goal.above, is_found, nearest),
    }
    baselines = [own[0].to(like.dtype) for own, like in zip(changed, batch.inputs, strict=True)]
    return Result(number, sample.units, pieces, [], np.zeros(len(change.units)), 1, baselines, measured=measured)
