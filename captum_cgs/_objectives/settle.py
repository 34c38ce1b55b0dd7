"""Settle the kind of output once, before the search, from the best evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from captum_cgs._inputs.labels import IGNORED, Labels, are_classes, is_one_hot
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.errors import refuse_non_finite
from captum_cgs._model.extremes import EXTREME_ROWS, extreme_outputs
from captum_cgs._model.repeatability import Predictions
from captum_cgs._objectives.output import Output

# Below 0.5, a probability says no and a logit says yes. An untrained sigmoid stays near 0.5, and a trained one nears 0.
_DOUBTFUL_RANGE = 0.1, 0.45
_LEVELLED_OFF = 1e-3  # of its usual size: a variance that extreme inputs have driven to its floor
_ROUNDED_SUM = 0.02  # how far from 1 probabilities may add up to, if they were rounded to two digits


def settled_output(
    box: BlackBox,
    predictions: Predictions,
    declared: Output | None,
    *,
    objective: object = None,
    target: Any = None,
    class_names: Sequence[str] | None = None,
    labels: Labels | None = None,
    has_float_labels: bool = False,
    elsewhere: Sequence[Tensor] = (),
) -> Output:
    """The output with its kind and class axis. Any further rows come out of `predictions.budget`.

    It must hold for the outputs `elsewhere` too: the `telling_rows` of other batches.
    """
    seen, *others = (each[:, None] if each.ndim == 1 else each for each in (predictions.seen, *elsewhere))
    seen = torch.cat([seen, *(each for each in others if each.shape[1:] == seen.shape[1:])])
    if class_names is not None and len(class_names) == 1 == seen[0].numel():
        class_names = None  # the name of the one output, and of no class
    steps = box.batch.layout.parts[0].steps

    output = _distribution(seen)
    if declared is not None and (output is None or declared != Output(output.kind)):
        output = declared
    if output is None:
        is_told = objective == "cross_entropy" or class_names is not None
        output = _inferred(box, predictions, seen, is_told, target, labels)
        if output.kind == "logits" and not is_told and isinstance(labels, Tensor):
            _refuse_mean_and_variance(box, seen, labels, has_float_labels)
    if output.class_axis is None:
        given = [each for each in (target, labels) if isinstance(each, Tensor)]
        output = replace(output, class_axis=_class_axis(output, seen.shape, steps, class_names, given))

    for each in others if declared is None else [seen, *others]:
        _check_declared(output, each, objective)
    if declared is None and output.kind == "logits":
        _refuse_unlikely_logits(predictions.seen, steps if class_names is None and labels is None else 0)
    if not output.is_classifier:
        refuse_non_finite(predictions.outputs.isinf())
    _check_names(output, seen.shape[output.class_axis or -1], class_names)
    return output


def telling_rows(outputs: Tensor) -> Tensor:
    """The few of these outputs that tell most of their kind: the lowest and highest, in a value or in a sum."""
    values = outputs.double().reshape(len(outputs), *(outputs.shape[1:] or [1]))
    sums = [shares.sum(axis) for shares in (values, values.exp()) for axis in range(1, values.ndim)]
    flat = [each.reshape(len(outputs), -1) for each in (values, *sums)]
    return outputs[
        torch.stack([row for each in flat for row in (each.amin(1).argmin(), each.amax(1).argmax())]).unique()
    ]


def _inferred(
    box: BlackBox, predictions: Predictions, seen: Tensor, is_told: bool, target: Any, labels: Labels | None
) -> Output:
    """The kind of outputs that are no distribution. `is_told` if a setting says that they are a classifier's."""
    marks = [each for each in (target, labels) if _marks_each_output(each, predictions.outputs)]
    target_marks = any(each is target for each in marks)
    is_classifier = is_told or target_marks or _are_class_labels(labels, seen)
    if not (is_classifier or marks):
        return Output("values")

    # The rows leave the budget even if they are not needed, as that depends on the other samples.
    has_rows = predictions.budget is None or predictions.budget >= 2 * EXTREME_ROWS
    if has_rows and predictions.budget is not None:
        predictions.budget -= EXTREME_ROWS
    extremes = extreme_outputs(box) if has_rows and _in_unit_range(seen) else None
    if extremes is not None:
        seen = torch.cat([seen, extremes.reshape(-1, *seen.shape[1:])])

    # On labels alone, a low range proves nothing: the logit of an untrained network often has one.
    if _in_unit_range(seen) and (is_classifier or (seen >= _DOUBTFUL_RANGE[1]).any()):
        if labels is None:  # labels come with unwatched runs, whose models may be untrained
            _refuse_doubtful_range(seen, is_tested=extremes is not None)
        are_exclusive = seen.shape[-1] == 1 or not ((seen.double().sum(-1) - 1).abs() > _ROUNDED_SUM).any()
        return Output("probabilities", -1) if are_exclusive else Output("label_probabilities")
    return _kind_of_logits(seen, marks, target_marks) if is_classifier else Output("values")


def _marks_each_output(labels: object, outputs: Tensor) -> bool:
    """Whether `labels` are zeros and ones, one for each output."""
    return isinstance(labels, Tensor) and labels.numel() == outputs.numel() and are_classes(labels, 2)


def _distribution(seen: Tensor) -> Output | None:
    """Probabilities or log-probabilities, which give themselves and their axis away by their sum."""
    values = seen.double()
    # Told by the values, as a model may widen what it computed in half precision.
    halves = [torch.finfo(dtype).eps for dtype in (torch.bfloat16, torch.float16) if (seen.to(dtype) == values).all()]
    slack = 2 * max(halves, default=5e-5)
    for kind, shares in (("probabilities", values), ("log_probabilities", values.exp())):
        if _in_unit_range(shares):
            for axis in range(-1, -seen.ndim, -1):
                if seen.shape[axis] > 1 and (shares.sum(axis) - 1).abs().max() <= slack:
                    return Output(kind, axis)
    return None


def _in_unit_range(values: Tensor) -> bool:
    return not ((values < 0) | (values > 1 + 1e-6)).any()


def _are_class_labels(labels: Labels | None, seen: Tensor) -> bool:
    """Zeros and ones for each output are no proof: they may be counts, of which a batch held no more."""
    if labels is None or isinstance(labels, list):
        return labels is not None
    if labels.shape[1:].numel() == seen[0].numel():
        return labels.dtype == torch.bool or (labels.ndim == 2 and is_one_hot(labels, 1))
    for axis in _axes_left_out(labels, seen.shape):
        are_quantiles = labels.ndim > 1 and seen.shape[axis] > 2 and (seen.double().diff(dim=axis) >= 0).all()
        if are_classes(labels, seen.shape[axis]) and not are_quantiles:
            return True
    return False


def _axes_left_out(labels: Tensor, shape: torch.Size) -> list[int]:
    """The axes of the output that would be its classes, were `labels` a class for each sample or step."""

    def sizes(axes: Sequence[int]) -> list[int]:
        return [size for size in axes if size > 1]

    axes = range(1, len(shape))
    return [axis - len(shape) for axis in axes if sizes(shape[1:axis] + shape[axis + 1 :]) == sizes(labels.shape[1:])]


def _refuse_doubtful_range(seen: Tensor, is_tested: bool) -> None:
    values = seen[seen.isfinite()].double()
    low, high = float(values.min()), float(values.max())
    if not is_tested or _DOUBTFUL_RANGE[0] < low <= high < _DOUBTFUL_RANGE[1]:
        prefix = "label_" if seen[0].numel() > 1 else ""
        raise ValueError(
            f"The model's outputs lay between {low:.3g} and {high:.3g} for all inputs tried, so they could be logits "
            f'or probabilities. Say which: output="logits" or output="{prefix}probabilities".'
        )


def _refuse_mean_and_variance(box: BlackBox, seen: Tensor, labels: Tensor, has_float_labels: bool) -> None:
    """Two outputs beside labels of 0 and 1.

    A loss over classes takes no floats, logits do not fit the labels as a Gaussian, and none levels off at zero.
    """
    if not (axes := [axis for axis in _axes_left_out(labels, seen.shape) if seen.shape[axis] == 2]):
        return
    first, spread = seen.unbind(axes[0])
    is_doubtful = has_float_labels or _fit_as_gaussians(first[: len(labels)], spread[: len(labels)], labels)
    if not is_doubtful and (spread > 0).all() and (extremes := extreme_outputs(box)) is not None:
        far = extremes.select(axes[0], 1)
        is_doubtful = bool((far >= 0).all() and (far < _LEVELLED_OFF * spread.max()).double().mean() >= 0.25)
    if is_doubtful:
        raise ValueError(
            "The model returns two outputs and the labels are 0 and 1, so they could be two classes' logits, or a mean "
            'and a variance. Say which: output="logits" or output="values".'
        )


def _fit_as_gaussians(means: Tensor, log_variances: Tensor, labels: Tensor) -> bool:
    """Whether both the errors of the means and the variances that they claim are below the labels' own variance."""
    is_labelled = labels.flatten() != IGNORED
    means, log_variances, true = (each.flatten().double()[is_labelled] for each in (means, log_variances, labels))
    if len(true) < 4:
        return False
    return bool(max((means - true).square().mean(), log_variances.mean().exp()) < true.var(correction=0))


def _kind_of_logits(seen: Tensor, marks: list[Any], target_marks: bool) -> Output:
    if seen[0].numel() == 1 or (seen.shape[-1] == 1 and marks):
        return Output("logits", -1)
    for each in marks:
        if not any(is_one_hot(each, axis) for axis in range(1, each.ndim)):
            return Output("label_logits")
    if target_marks and len(marks) == 1:
        raise ValueError(
            "target marks one output in each row, so the outputs could be classes that exclude each other, or "
            'independent labels. Say which: output="logits" or output="label_logits".'
        )
    return Output("logits")


def _class_axis(
    output: Output, shape: torch.Size, steps: int, class_names: Sequence[str] | None, labels: list[Tensor]
) -> int:
    """Each clue in turn narrows the axes down, unless it would leave none."""
    axes = list(range(-1, -len(shape), -1))
    clues = [
        [axis for axis in axes if class_names is not None and max(shape[axis], 2) == len(class_names)],
        *(_axes_left_out(each, shape) for each in labels),
        *([axis for axis in axes if each.shape[1:] == shape[1:] and is_one_hot(each, axis)] for each in labels),
        [axis for axis in axes if shape[axis] != steps],
        [-1] if shape[1:].numel() == shape[-1] else [],
    ]
    for clue in clues:
        axes = [axis for axis in axes if axis in clue] or axes
    if len(axes) > 1 and output.is_classifier and not output.is_independent:
        raise ValueError(
            f"The model's output has shape {tuple(shape[1:])} for each sample, and nothing tells which axis holds the "
            f'classes. Pass class_names, or output=Output("{output.kind}", class_axis=1) for (batch, classes, steps) '
            "and class_axis=-1 for (batch, steps, classes)."
        )
    return axes[0]


def _refuse_unlikely_logits(seen: Tensor, steps: int) -> None:
    are_shares = seen.min() >= 0 and (seen.double().reshape(len(seen), -1).sum(1) - 100).abs().max() < 0.01
    if are_shares or not seen.is_floating_point():
        raise ValueError(
            "The model returns whole numbers or percentages, such as predicted classes or votes; expected a "
            'classifier\'s logits or probabilities. Return those, as predict_proba does, or pass output="values".'
        )
    if steps > 2 and seen.shape[1:] == (steps,):
        raise ValueError(
            f"The model returns {steps} outputs for {steps} steps, so they could be classes, or a yes or no at each "
            'step. Say which: output="logits" or output="label_logits".'
        )


def _check_declared(output: Output, seen: Tensor, objective: object) -> None:
    if abs(output.class_axis or -1) >= seen.ndim:
        raise ValueError(
            f"class_axis is {output.class_axis}, but the model's output has shape {tuple(seen.shape[1:])} for each "
            "sample. Count the axes with the batch axis as 0."
        )
    if objective == "cross_entropy" and not output.is_classifier:
        raise ValueError('objective="cross_entropy" needs a classifier, but output is "values". Leave one of them out.')
    if not output.kind.endswith("probabilities"):
        return
    shares = seen.double().exp() if output.kind == "log_probabilities" else seen.double()
    if not _in_unit_range(shares):
        raise ValueError(
            f'output is "{output.kind}", but the model returned values from {float(seen.min()):.3g} to '
            f'{float(seen.max()):.3g}. For scores before a softmax or sigmoid, pass "logits" or "label_logits".'
        )
    sums = shares.sum(output.class_axis or -1)
    if not output.is_independent and sums.numel() < shares.numel() and (sums - 1).abs().max() > _ROUNDED_SUM:
        raise ValueError(
            f'output is "{output.kind}", but the classes\' probabilities add up to {float(sums.max()):.3g}. Check '
            'class_axis; for a sigmoid on each output, pass "label_probabilities".'
        )


def _check_names(output: Output, size: int, class_names: Sequence[str] | None) -> None:
    if isinstance(class_names, str | Mapping | set):
        raise TypeError(f"class_names is a {type(class_names).__name__}; expected a list in the order of the outputs.")
    expected = max(size, 2) if output.is_classifier else size
    if class_names is not None and (count := len(class_names)) != expected:
        raise ValueError(
            f"class_names has {count} name(s), but the model has {expected} class(es). Give one for each, in the "
            "order of its outputs; a single output has two, no and yes."
        )
