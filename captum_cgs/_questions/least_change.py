"""What is the least change that takes the output past a bound, or changes the class?"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from captum_cgs._engine.call import FollowUp
from captum_cgs._engine.evidence import samples_of
from captum_cgs._engine.result import Progress, Result
from captum_cgs._engine.server import Server
from captum_cgs._evidence.oracle import UNLIMITED, Asking, Oracle, Rows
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

_MOST_EXACT, _MOST_WEIGHED = 5, 64  # strips. Between these, each takes two rows
_ROWS_PER_REPEAT = 256  # a tighter budget repeats a random model's rows less often
_NONE_FOUND = (
    "The search can miss a change. Let more cells change with maskable, "
    "or pass baselines with the outcome that you want"
)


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
        results = call.in_groups(box, lambda group, show: _Group(call, box, choice, goal, group).results(show))
    return [each.explanation(batch, naming) for each in results]


def _check_classes(choice: Choice, is_told: bool) -> None:
    output, outputs = choice.output, choice.predictions.outputs
    is_mere_number = outputs[0].numel() == 1 and output.kind == "logits" and not is_told
    if not output.is_classifier or is_mere_number or output.logits(outputs).shape[1] > 1:
        raise ValueError(
            "With no bound the class must change, but the model's output is not known to be one choice between "
            'classes. Pass below= or above=; for a classifier with one logit, pass output="logits".'
        )


class _Trial(NamedTuple):
    """What the model made of a changed sample, in a call of its own."""

    value: float
    gap: float
    prediction: Tensor


class _Group:
    """Search some samples side by side, try each change once more, and weigh the strips of those that pass."""

    def __init__(self, call: FollowUp, box: BlackBox, choice: Choice, goal: Goal, group: slice) -> None:
        self.box, self.choice, self.goal, self.first, self.seed = box, choice, goal, group.start, call.settings.seed
        self.samples, self.server = list(samples_of(box.batch, group, call.settings)), Server(box, group.start)
        self.objective = choice.objective(group, None)
        self.fields = self.objective.fields(choice.output)
        self.budget = UNLIMITED if choice.predictions.budget is None else choice.predictions.budget
        self.repeats = 1
        if choice.predictions.is_random:
            self.repeats = int(np.clip(self.budget // _ROWS_PER_REPEAT, 1, MOST_REPEATS))

    def results(self, show: Progress) -> list[Result]:
        reserve = min(max(self.budget // 8, self.repeats), self.budget)
        oracles = [self._oracle(gap, self.budget - reserve) for gap in self._gaps_to_close()]
        searches = [
            LeastSearch(sample, oracle, self.repeats).run()
            for sample, oracle in zip(self.samples, oracles, strict=True)
        ]
        changes = self.server.run(searches, self._read_gaps, show)

        places = range(len(changes))
        trials = self.server.run([self._try(place, changes[place]) for place in places], self._read_trials, _quiet)
        rows_left = [oracle.rows_left + reserve - self.repeats for oracle in oracles]
        weighings = [self._weigh(place, changes[place], trials[place], rows_left[place]) for place in places]
        strips = self.server.run(weighings, self._read_values, _quiet)
        return list(map(self._result, places, changes, trials, strips))

    def _gaps_to_close(self) -> Floats:
        """A change must pass the bound by more than rounding or chance, so that it does when the user tries it."""
        gaps, noise = (each.cpu().double().numpy() for each in (self._given_gaps, self.objective.noise()))
        return np.where(gaps < 0, gaps, gaps + noise / self.repeats**0.5)

    @cached_property
    def _given_gaps(self) -> Tensor:
        view = self.objective.quantity.view
        return self.goal.gaps(self.objective, view.outputs, view.everyone)

    def _oracle(self, prediction: Floats, rows: int) -> Oracle:
        """Of one number. The rest of what an oracle knows serves the default search."""
        return Oracle(prediction, np.zeros(1), 0, True, False, False, self.box.batch.layout.cells, rows)

    def _read_gaps(self, outputs: Tensor, places: Tensor) -> Tensor:
        changes = self.goal.gaps(self.objective, outputs, places) - self._given_gaps[places]
        return changes.where(changes.isfinite(), torch.nan)

    def _read_values(self, outputs: Tensor, places: Tensor) -> Tensor:
        return self.objective.coordinates(outputs, places)

    def _read_trials(self, outputs: Tensor, places: Tensor) -> Tensor:
        values, gaps = self._read_values(outputs, places), self.goal.gaps(self.objective, outputs, places)
        return torch.cat([values, gaps, outputs.reshape(len(outputs), -1).to(values)], 1)

    def _try(self, place: int, change: Change) -> Asking[_Trial]:
        value, prediction = self.fields[place]["value"], self.fields[place]["prediction"]
        if not change.units.any():
            return _Trial(value, change.gap, prediction)
        answers = yield Rows(np.tile(change.values, (self.repeats, 1)), are_proposals=False)
        value, gap = answers[:, :2].mean(0).tolist()
        outputs = torch.from_numpy(answers[:, 2:]).view(-1, *prediction.shape)
        return _Trial(value, max(gap, change.gap), self.choice.mean_output(outputs))

    def _weigh(self, place: int, change: Change, trial: _Trial, rows: int) -> Asking[list[Piece]]:
        """The strips with their Shapley values, strongest first. None if the change did not pass."""
        sample, space = self.samples[place], self.samples[place].units.space
        runs = space.strips(change.units) if trial.gap < 0 else []
        pieces = [Piece(int(space.feature[start]), start, stop, np.nan) for start, stop in runs]
        if not 0 < len(pieces) <= _MOST_WEIGHED:
            return pieces
        if len(pieces) <= _MOST_EXACT:
            coalitions, weights = _shapley.exact(len(pieces))
        else:
            coalitions, weights = _shapley.sampled(len(pieces), 2, np.random.default_rng(self.seed))
        oracle, changed = self._oracle(np.zeros(1), rows), np.tile(change.values, (self.repeats, 1))
        game = game_of(sample, oracle, changed, [[piece] for piece in pieces])
        with_the_rest = np.column_stack([coalitions, np.ones(len(coalitions), bool)])
        shares = weights @ (yield from game.values(with_the_rest))
        weighed = [piece._replace(share=float(share)) for piece, share in zip(pieces, shares, strict=True)]
        return sorted(weighed, key=lambda piece: -abs(piece.share))

    def _result(self, place: int, change: Change, trial: _Trial, pieces: list[Piece]) -> Result:
        """Its baseline is the changed sample, so that the strips share the whole of the way."""
        batch, sample, fields = self.box.batch, self.samples[place], self.fields[place]
        value, prediction = (trial.value, trial.prediction) if pieces else (fields["value"], fields["prediction"])
        is_found, has_cap = bool(trial.gap < 0), self.choice.predictions.budget is not None
        measured = fields | {
            "masked_prediction": prediction.clone(),
            "reference_prediction": prediction.clone(),
            "score": abs(fields["value"] - value),
            "history": (abs(fields["value"] - value),),
            "rows": int(self.box.rows[self.first + place]),
            "reference": value,
            "masked_value": value,
            "draws": batch.baselines.rows[change.donor : change.donor + 1] if pieces else (),
            "doubts": () if is_found else (f"{_NONE_FOUND}{', or raise max_evals' if has_cap else ''}.",),
            "question": LeastChange(self.goal.below, self.goal.above, is_found, trial.value),
        }
        changed = batch.layout.unflatten(torch.from_numpy((change.values if pieces else sample.values)[None]))
        baselines = [own[0].to(like.dtype) for own, like in zip(changed, batch.inputs, strict=True)]
        gains = np.zeros(len(change.units))
        return Result(self.first + place, sample.units, pieces, [], gains, 1, baselines, measured=measured)


def _quiet(_: float) -> None:
    """These steps are too short to show in the progress bar."""
