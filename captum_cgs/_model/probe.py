"""The model's outputs for the unmasked samples, and proof that it is fit to be explained."""

from dataclasses import dataclass

import torch
from torch import Tensor

from captum_cgs._inputs.layout import ADD_BATCH_AXIS
from captum_cgs._model.black_box import ANY_ROWS, BlackBox


class NonFiniteOutputError(ValueError):
    """The model's state or the sample is at fault, and not a setting."""

    def __init__(self, sample: int | str) -> None:
        super().__init__(sample)
        self.sample = sample

    def __str__(self) -> str:
        return (
            f"forward_func returned NaN or infinity for the unmasked inputs of sample {self.sample}. "
            "Check the model's weights, and fill any missing values in inputs that it cannot take."
        )


@dataclass(frozen=True)
class Predictions:
    outputs: Tensor
    noise: Tensor  # for each sample, how far rounding moved an output between calls, over the largest output
    rows: int  # spent on each sample


def checked_predictions(box: BlackBox, max_evals: int) -> Predictions:
    samples = torch.arange(len(box.batch))
    try:
        outputs = box.predict(samples)
    except Exception as error:
        if _lacks_batch_axis(box):
            shape = tuple(box.batch.inputs[0].shape)
            raise ValueError(
                f"inputs has shape {shape}, but forward_func takes {(1, *shape)}. {ADD_BATCH_AXIS}"
            ) from error
        raise
    broken = ~outputs.reshape(len(samples), -1).isfinite().all(1).cpu()
    if broken.any():
        raise NonFiniteOutputError(int(samples[broken][0]))
    if max_evals < 3:
        return Predictions(outputs, torch.zeros(len(samples)), 1)

    # Other company in the call exposes both randomness and rows that depend on each other.
    regrouped = torch.cat([box.predict(half) for half in samples.tensor_split(min(2, len(samples)))])
    noise, rounding = _gap(outputs, regrouped), _epsilon(outputs)
    if noise.max() <= min(64 * rounding, 1e-5):
        return Predictions(outputs, noise, 2)
    if not _gap(outputs, box.predict(samples)).max() <= max(1e-5, 2 * rounding):
        raise ValueError(
            "forward_func is random: it gave different outputs for the same inputs, so a mask would show noise. "
            "Turn off its dropout or sampling, or return the mean or a quantile of its distribution."
        )
    if not _gap(outputs.flatten()[None], regrouped.flatten()[None]) <= max(1e-2, 16 * rounding):
        raise ValueError(
            f"forward_func's output for a row of inputs {tuple(box.batch.inputs[0].shape)} depends on the other "
            f"rows in the call. {ANY_ROWS}"
        )
    return Predictions(outputs, noise.clamp(max=max(1e-4, rounding)), 3)


def _gap(first: Tensor, second: Tensor) -> Tensor:
    first, second = (outputs.cpu().double().reshape(len(outputs), -1) for outputs in (first, second))
    return (first - second).abs().amax(1) / first.abs().amax(1).clamp(min=1e-300)


def _epsilon(outputs: Tensor) -> float:
    return torch.finfo(outputs.dtype).eps if outputs.is_floating_point() else 0.0


def _lacks_batch_axis(box: BlackBox) -> bool:
    """Whether the model, having failed on a 2-D input, takes it as a single sample."""
    inputs, *others = box.batch.inputs
    if others or inputs.ndim != 2:
        return False
    try:
        output = box.forward_func(inputs[None].clone(), *box.batch.extra_args.for_call(torch.arange(len(inputs))))
        return isinstance(output, Tensor) and (output.ndim == 0 or len(output) == 1)
    except Exception:
        return False
