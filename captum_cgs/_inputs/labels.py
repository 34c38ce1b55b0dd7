"""Read a batch's labels, and name their classes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

# Whole numbers or booleans on the CPU, with the samples first; or a name for each sample.
Labels = Tensor | list[str]

IGNORED = -100  # torch's label for a step that has none


def read_labels(given: object, samples: int) -> Labels | None:
    """What could be classes in `given`, whatever its dtype. Whether they are depends on the model too."""
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(given, list | tuple) and len(given) == samples:
        if all(isinstance(label, str) for label in given):
            return list(given)
        if not any(isinstance(label, Tensor) for label in given):  # a loader collates a tuple of targets into those
            try:
                given = torch.tensor(given, device="cpu")
            except (RuntimeError, TypeError, ValueError):
                return None
    if not isinstance(given, Tensor) or given.shape[:1] != (samples,) or given.numel() == 0:
        return None
    labels = given.detach().cpu()
    if labels.is_floating_point() and not (labels.frac() == 0).all():
        return None
    labels = labels if labels.dtype == torch.bool else labels.long()
    return labels.reshape(samples) if labels.numel() == samples else labels


def label_names(labels: Labels | None, classes: int, class_names: Sequence[str] | None) -> list[str] | None:
    """Each sample's class by name, or None if the labels are not one of the model's `classes` for each sample."""
    if labels is None or isinstance(labels, list):
        return labels
    if labels.shape[1:] == (classes,) and is_one_hot(labels, 1):
        labels = labels.long().argmax(1)
    if labels.ndim > 1 or not are_classes(labels, classes):
        return None
    return [class_name(int(label), class_names) for label in labels]


def class_name(label: int, class_names: Sequence[str] | None) -> str:
    """By its place: a pandas Series would look the label up in its index."""
    names = [] if class_names is None else list(class_names)
    return str(names[label] if 0 <= label < len(names) else label)


def are_classes(labels: Tensor, classes: int) -> bool:
    return bool((((labels >= 0) & (labels < classes)) | (labels == IGNORED)).all())


def is_one_hot(labels: Tensor, axis: int) -> bool:
    return are_classes(labels, 2) and bool((labels.sum(axis) == 1).all())
