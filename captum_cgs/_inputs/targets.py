"""Read Captum's `target` argument."""

from math import prod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._inputs.foreign import select_targets


def checked_target(target: Any, samples: int) -> Any:
    """`target` in plain Python values, but for a tensor with a label at each step or for each output."""
    if isinstance(target, list) and target and all(isinstance(row, list | Tensor | np.ndarray) for row in target):
        target = torch.stack([torch.as_tensor(row, device="cpu") for row in target])
    if isinstance(target, Tensor | np.ndarray | np.generic):
        labels = torch.as_tensor(target, device="cpu").detach()
        if labels.is_floating_point() and not (labels == labels.round()).all():
            raise TypeError("target holds fractions; expected integer indices into the model's output.")
        labels = labels.long()
        if labels.numel() == 1:
            return labels.item()
        target = labels.flatten().tolist() if labels.numel() == len(labels) else labels
    elif isinstance(target, list):
        target = [checked_target(entry, 1) for entry in target]
    elif isinstance(target, int):
        return int(target)  # as an index, True would select everything
    elif not (target is None or isinstance(target, tuple)):
        raise TypeError(
            f"target is {target!r}; expected an integer, a tuple of integers, or a list or tensor "
            "with one entry for each sample."
        )
    if isinstance(target, list | Tensor) and len(target) != samples:
        raise ValueError(f"target has {len(target)} entries for {samples} samples; expected one for each.")
    return target


def selected_outputs(target: Any, shape: tuple[int, ...], class_axis: int) -> NDArray[np.int64]:
    """For each sample, the flat indices of the outputs that `target` selects from a batch of `shape`."""
    each = shape[1:] or (1,)
    indices = torch.arange(prod(each), device="cpu").reshape(each).expand(shape[0], *each)
    try:
        if isinstance(target, Tensor):
            if target.shape != indices.select(class_axis, 0).shape:
                raise IndexError("labels for each step must match the output, less its class axis")
            selected = indices.gather(class_axis, target.unsqueeze(class_axis))
        else:
            selected = select_targets(indices, target)
    except (AssertionError, IndexError, RuntimeError, TypeError) as error:
        if prod(each) == 1:
            remedy = 'Leave target out, or for a binary classifier pass objective="cross_entropy" and labels 0 or 1.'
        else:
            remedy = (
                f"Expected indices below {shape[1:]}, one for each axis after the batch: "
                "an integer or a tuple for all samples, or a list with one for each sample."
            )
        raise ValueError(f"{target_mismatch(target, shape)}. {remedy}") from error
    if selected.numel() == 0:
        raise ValueError(f"target is {target!r:.80}, which selects nothing from an output of shape {shape}.")
    return selected.reshape(shape[0], -1).numpy()


def target_mismatch(target: Any, shape: tuple[int, ...]) -> str:
    shown = f"a tensor of shape {tuple(target.shape)}" if isinstance(target, Tensor) else f"{target!r:.80}"
    return f"target is {shown}, but the model's output has shape {shape}"
