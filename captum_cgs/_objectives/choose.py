"""Match the `objective` setting and the `target` argument to the model's outputs."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from captum_cgs._inputs.targets import selected_outputs
from captum_cgs._model.devices import widest_float
from captum_cgs._model.repeatability import Predictions
from captum_cgs._objectives import quantities, scores
from captum_cgs._objectives.objective import Objective
from captum_cgs._objectives.output import Output, as_votes
from captum_cgs._objectives.scores import ScoreFunction
from captum_cgs._objectives.versus import rival_classes
from captum_cgs._objectives.view import View

ObjectiveSetting = str | ScoreFunction | None


def checked_objective(objective: ObjectiveSetting) -> ObjectiveSetting:
    if objective is None or callable(objective) or objective in ("cross_entropy", "squared_error"):
        return objective
    raise ValueError(
        f'objective is {objective!r}; expected None, "cross_entropy", "squared_error", '
        "or a function (original, perturbed) -> a score for each row."
    )


class Choice:
    """What is explained about a batch.

    With no setting, `prefer_classes` scores a known classifier by cross-entropy rather than squared error.

    Attributes:
        versus: For each sample, the class against which another is explained, in place of all the others.
        start: Earlier outputs. If they are set, evidence is what moved the quantity from there, up or down.
    """

    def __init__(
        self,
        setting: ObjectiveSetting,
        target: Any,
        predictions: Predictions,
        output: Output,
        prefer_classes: bool,
        versus: list[int] | None = None,
    ) -> None:
        self.setting, self.predictions, self.output = setting, predictions, output
        outputs, shape = predictions.outputs, tuple(predictions.outputs.shape)
        # A target among logits is that output, as in Captum. Among probabilities it is a class.
        is_output = target is not None and output.kind == "logits" and outputs[0].numel() > 1
        self.in_log_odds = setting == "cross_entropy" or (setting is None and output.is_classifier and not is_output)
        self.scored_by_class = setting is not None or target is not None or prefer_classes
        if target is None:
            self.target = None
        elif self.in_log_odds:
            self.target = output.chosen_classes(target, shape).to(outputs.device)
        else:
            self.target = torch.from_numpy(selected_outputs(target, shape, output.class_axis or -1)).to(outputs.device)
        self.versus = versus
        self._rivals = None if versus is None else rival_classes(versus, output, outputs, self.target)
        self.start: Tensor | None = None

    @property
    def precision(self) -> torch.dtype:
        return widest_float(self.predictions.outputs.device)

    def mean_output(self, outputs: Tensor) -> Tensor:
        """Of one sample's rows. Probabilities are averaged as log-odds, as the numbers that are explained are."""
        like = self.predictions.outputs
        if len(outputs) == 1:
            return outputs[0].to(like.dtype, copy=True)
        mean = outputs.double().mean(0)
        if self.in_log_odds and self.output.kind in ("probabilities", "label_probabilities"):
            logits = self.output.logits(outputs.double())
            logits = as_votes(logits) if self.output.are_votes(outputs).all() else logits
            mean = self.output.probabilities_like(logits.mean(0), mean.shape)
        return mean.to(torch.promote_types(like.dtype, torch.float32))

    def objective(self, samples: slice, way: Tensor | None) -> Objective:
        """For some of the samples. Where nothing else gives a direction, that is the `way` from the reference."""
        objective = self._objective(samples, way)
        if self.start is None or not objective.quantity.is_directed:
            return objective
        return Objective(objective.score, quantities.moved_from(objective.quantity, self.start[samples]))

    def _objective(self, samples: slice, way: Tensor | None) -> Objective:
        view = partial(View, self.predictions, samples, self.precision)
        target = None if self.target is None else self.target[samples]
        is_drop = self.setting is None and target is not None
        if self._rivals is not None:
            quantity = quantities.log_odds(view(classes=self.output), target, self._rivals[samples])
            return Objective(quantities.fall_of(quantity), quantity)
        if self.in_log_odds:
            quantity = quantities.log_odds(logits := view(classes=self.output), target)
            if not self.scored_by_class:
                return Objective(scores.squared_error(view()), quantity)
            as_drop = is_drop and self.output.kind in ("probabilities", "label_probabilities")
            return Objective(scores.cross_entropy(logits, target, as_drop=as_drop), quantity)
        values = view(selected=target)
        if callable(self.setting):
            score = scores.custom(values, self.setting)
            return Objective(score, quantities.lost_score(score))
        if is_drop:
            return Objective(scores.drop(values), quantities.mean(values))
        return Objective(scores.squared_error(values), quantities.weighted_mean(values, way))
