"""Match the `objective` setting and the `target` argument to the model's outputs."""

from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from captum_cgs._inputs.targets import selected_outputs
from captum_cgs._model.repeatability import Predictions
from captum_cgs._objectives import quantities, scores
from captum_cgs._objectives.objective import Objective
from captum_cgs._objectives.output import Output
from captum_cgs._objectives.scores import ScoreFunction
from captum_cgs._objectives.views import Classes, Values

ObjectiveSetting = str | ScoreFunction | None


def checked_objective(objective: ObjectiveSetting) -> ObjectiveSetting:
    if objective is None or callable(objective) or objective in ("cross_entropy", "squared_error"):
        return objective
    raise ValueError(
        f'objective is {objective!r}; expected None, "cross_entropy", "squared_error", '
        "or a function (original, perturbed) -> a score for each row."
    )


class Choice(NamedTuple):
    """What is explained about a batch."""

    setting: ObjectiveSetting
    output: Output
    predictions: Predictions
    by_class: bool  # whether the quantity is log-odds
    scored_by_class: bool
    target: Tensor | None  # for each sample: its classes as booleans if by class, or else its flat outputs

    @classmethod
    def checked(
        cls, setting: ObjectiveSetting, target: Any, predictions: Predictions, output: Output, prefer_classes: bool
    ) -> "Choice":
        """With no setting, `prefer_classes` scores a known classifier by cross-entropy rather than squared error."""
        shape = tuple(predictions.outputs.shape)
        # A target among logits is that output, as in Captum. Among probabilities it is a class.
        is_output = target is not None and output.kind == "logits" and prod(shape[1:]) > 1
        by_class = setting == "cross_entropy" or (setting is None and output.is_classifier and not is_output)
        scored_by_class = by_class and (setting is not None or target is not None or prefer_classes)
        if target is not None:
            axis = output.class_axis or -1
            target = output.chosen_classes(target, shape) if by_class else selected_outputs(target, shape, axis)
            target = torch.as_tensor(target).to(predictions.outputs.device)
        return cls(setting, output, predictions, by_class, scored_by_class, target)

    def objective(self, samples: slice, reference: Tensor, dtype: torch.dtype) -> Objective:
        """For some of the samples, given their outputs with every cell masked."""
        setting, target = self.setting, None if self.target is None else self.target[samples]
        if self.by_class:
            classes = Classes(self.predictions, samples, dtype, self.output)
            if self.scored_by_class:
                are_probabilities = self.output.kind in ("probabilities", "label_probabilities")
                as_drop = setting is None and target is not None and are_probabilities
                score = scores.cross_entropy(classes, target, as_drop=as_drop)
            else:
                score = scores.squared_error(Values(self.predictions, samples, dtype, None))
            return Objective(score, quantities.log_odds(classes, target))
        values = Values(self.predictions, samples, dtype, target)
        if callable(setting):
            score = scores.custom(values, setting)
            return Objective(score, quantities.lost_score(score))
        if setting is None and target is not None:
            return Objective(scores.drop(values), quantities.weighted_mean(values, None))
        return Objective(scores.squared_error(values), quantities.weighted_mean(values, reference))
