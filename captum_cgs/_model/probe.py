"""Probe the model before the search, in the first form of call that it can take."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from captum_cgs._inputs.layout import ADD_BATCH_AXIS
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.errors import NonFiniteOutputError, OutputShapeError, UnfitModelError
from captum_cgs._model.randomness import RandomState
from captum_cgs._model.repeatability import Predictions, RepeatabilityCheck
from captum_cgs._model.state import EvalMode


@contextmanager
def probed(box: BlackBox, max_evals: int | None, seed: int) -> Iterator[Predictions]:
    """Check the model, and hold it as in evaluation until the block ends. One that samples draws from `seed`.

    It takes 5 rows a sample unless the model is suspect, and sets `box` to the calls that worked.
    """
    devices = [inputs.device for inputs in box.batch.inputs]
    with torch.no_grad(), RandomState(devices, seed) as random_state, EvalMode() as eval_mode:
        with eval_mode.discovering(box.forward_func):
            predictions = _in_any_form(box, lambda: RepeatabilityCheck(box, max_evals, random_state).run())
        yield predictions


def _in_any_form(box: BlackBox, check: Callable[[], Predictions]) -> Predictions:
    try:
        return check()
    except (NonFiniteOutputError, UnfitModelError):
        raise
    except Exception as error:
        if _lacks_batch_axis(box):
            shape = tuple(box.batch.inputs[0].shape)
            raise ValueError(
                f"inputs has shape {shape}, but forward_func takes {(1, *shape)}. {ADD_BATCH_AXIS}"
            ) from error
        if box.whole_batches or (predictions := _probe_fixed_batch(box, check, error)) is None:
            raise
        return predictions


def _probe_fixed_batch(box: BlackBox, check: Callable[[], Predictions], error: Exception) -> Predictions | None:
    """Try calls of the whole batch, as FeatureAblation makes them, and then calls of one row."""
    # With one row in every call, an output whose first axis is not the batch would pass for a squeezed one.
    box.may_squeeze = not isinstance(error, OutputShapeError)
    forms = [(True, box.rows_per_call)]
    if box.may_squeeze and len(box.batch) > 1:
        forms.append((False, 1))
    for whole_batches, rows_per_call in forms:
        box.whole_batches, box.rows_per_call, box.output_shape = whole_batches, rows_per_call, None
        try:
            return check()
        except (NonFiniteOutputError, UnfitModelError):
            raise
        except Exception:
            continue
    return None


def _lacks_batch_axis(box: BlackBox) -> bool:
    """Whether the model, having failed on a 2-D input, takes it as a single sample."""
    inputs, *others = box.batch.inputs
    if others or inputs.ndim != 2 or box.rows.any():
        return False
    try:
        output = box.forward_func(
            inputs[None].clone(), *box.batch.extra_args.for_call(torch.arange(len(inputs), device="cpu"))
        )
    except Exception:
        return False
    return isinstance(output, Tensor) and (output.ndim == 0 or len(output) == 1)
