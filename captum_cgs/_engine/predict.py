"""What a run over a data set asks of the model besides explanations: its outputs, and their kind."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from captum_cgs._engine.settings import Settings
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.labels import Labels
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.errors import NonFiniteOutputError
from captum_cgs._model.probe import checked_predictions
from captum_cgs._objectives.output import Output
from captum_cgs._objectives.settle import settled_output


def predict_batch(forward_func: Callable[..., Any], batch: Batch, rows_per_call: int | None, finite: bool) -> Tensor:
    """The outputs for whole samples. With `finite`, a sample that could not be explained is an error."""
    box = BlackBox(forward_func, batch, None, rows_per_call)
    try:
        return checked_predictions(box, max_evals=1).outputs
    except NonFiniteOutputError:
        if finite:
            raise
        return box.predict(torch.arange(len(batch)))


def output_kind(
    forward_func: Callable[..., Any],
    settings: Settings,
    batch: Batch,
    target: Any,
    labels: Labels | None,
    class_names: Sequence[str] | None,
    rows_per_call: int | None,
) -> Output:
    """What `explain_batch` would settle on, so that all the batches of a run can share it."""
    box = BlackBox(forward_func, batch, None, rows_per_call)
    evidence: dict[str, Any] = {"objective": settings.objective, "target": target, "class_names": class_names}
    return settled_output(box, checked_predictions(box, None), settings.output, labels=labels, **evidence)[0]
