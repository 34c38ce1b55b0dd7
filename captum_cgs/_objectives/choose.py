"""Match the `objective` setting and the `target` argument to the model's outputs."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from captum_cgs._inputs.layout import Layout
from captum_cgs._inputs.targets import selected_outputs
from captum_cgs._model.probe import Predictions
from captum_cgs._objectives.cross_entropy import CrossEntropy, ProbabilityDrop, is_distribution
from captum_cgs._objectives.scores import Custom, Drop, Objective, ScoreFunction, SquaredError

ObjectiveSetting = str | ScoreFunction | None


def checked_objective(objective: ObjectiveSetting) -> ObjectiveSetting:
    if objective is None or callable(objective) or objective in (CrossEntropy.name, SquaredError.name):
        return objective
    raise ValueError(
        f'objective is {objective!r}; expected None, "cross_entropy", "squared_error", '
        "or a function (original, perturbed) -> a score for each row."
    )


def objectives(setting: ObjectiveSetting, target: Any, predictions: Predictions, layout: Layout) -> Iterator[Objective]:
    """An objective for each sample."""
    outputs, shape = predictions.outputs, tuple(predictions.outputs.shape)
    class_axis = _class_axis(outputs, layout)
    if setting == CrossEntropy.name and (len(shape) == 1 or shape[class_axis] == 1):
        shape = (*(shape[:-1] if len(shape) > 1 else shape), 2)
    try:
        selected = None if target is None else selected_outputs(target, shape, class_axis)
    except ValueError as error:
        if shape == outputs.shape:
            raise
        raise ValueError(
            f"target is {target!r:.80}, but the model's output has shape {tuple(outputs.shape)}: "
            "a binary classifier, whose labels are 0 and 1."
        ) from error

    for sample, output in enumerate(outputs):
        common = output, None if selected is None else selected[sample], float(predictions.noise[sample])
        if callable(setting):
            yield Custom(*common, setting)
        elif setting == CrossEntropy.name:
            yield CrossEntropy(*common, class_axis)
        elif setting == SquaredError.name or selected is None:
            yield SquaredError(*common)
        elif is_distribution(output):
            yield ProbabilityDrop(*common, class_axis)
        else:
            yield Drop(*common)


def _class_axis(outputs: Tensor, layout: Layout) -> int:
    """Last, but for (batch, classes, steps), which its probabilities or the inputs' length give away."""
    if outputs.ndim != 3 or 1 in outputs.shape[1:]:
        return -1
    values = outputs[:1].cpu().double()
    for axis in (-1, -2):
        if any((form.sum(axis) - 1).abs().max() < 1e-3 for form in (values, values.exp())):
            return axis
    steps = layout.parts[0].steps
    return -2 if outputs.shape[2] == steps != outputs.shape[1] else -1
