"""Match the `objective` setting and the `target` argument to the model's outputs."""

from collections.abc import Iterator
from typing import Any

from captum_cgs._inputs.targets import selected_outputs
from captum_cgs._model.probe import Predictions
from captum_cgs._objectives.cross_entropy import CrossEntropy
from captum_cgs._objectives.output import Output
from captum_cgs._objectives.scores import Custom, Drop, Objective, ScoreFunction, SquaredError

ObjectiveSetting = str | ScoreFunction | None


def checked_objective(objective: ObjectiveSetting) -> ObjectiveSetting:
    if objective is None or callable(objective) or objective in (CrossEntropy.name, SquaredError.name):
        return objective
    raise ValueError(
        f'objective is {objective!r}; expected None, "cross_entropy", "squared_error", '
        "or a function (original, perturbed) -> a score for each row."
    )


def objectives(setting: ObjectiveSetting, target: Any, predictions: Predictions, kind: Output) -> Iterator[Objective]:
    """An objective for each sample."""
    outputs, shape = predictions.outputs, tuple(predictions.outputs.shape)
    by_class = setting == CrossEntropy.name or (setting is None and kind.is_classifier)
    chosen = kind.chosen_classes(target, shape).numpy() if by_class and target is not None else None
    selected = None if by_class or target is None else selected_outputs(target, shape, kind.class_axis or -1)
    for sample, output in enumerate(outputs):
        size = output.double().abs().nan_to_num(0, 0).max().clamp(min=1e-300)
        noise = min(float(predictions.noise[sample].max() / size) / 4, 1e-4)
        common = output, None if selected is None else selected[sample], noise
        if callable(setting):
            yield Custom(*common, setting)
        elif by_class:
            yield CrossEntropy(output, None if chosen is None else chosen[sample], noise, kind)
        elif setting == SquaredError.name or selected is None:
            yield SquaredError(*common)
        else:
            yield Drop(*common)
