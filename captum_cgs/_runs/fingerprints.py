"""Recognise tensors again without keeping them."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.tensor_bytes import tensor_bytes


def fingerprint(values: Iterable[object]) -> str:
    """A hash of tensors, by shape and bits, and of other values by their `repr`."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):  # whose repr leaves values out
            value = value.tolist()
        elif isinstance(value, pd.DatetimeIndex | pd.PeriodIndex):
            value = str(value.dtype), value.asi8.tolist()
        if isinstance(value, Tensor):
            value = value.dequantize() if value.is_quantized else value.to_dense()
            digest.update(f"{value.dtype}{tuple(value.shape)}".encode())
            digest.update(tensor_bytes(value))
        else:
            digest.update(repr(value).encode())
    return digest.hexdigest()[:32]


def sample_keys(batch: Batch) -> list[str]:
    """Each sample's fingerprint. It leaves out zeros at the end, as padding changes with a sample's batch."""
    trimmed = []
    for inputs, part in zip(batch.inputs, batch.layout.parts, strict=True):
        inputs = inputs.cpu()
        if part.time_dim is None:
            trimmed.append(list(inputs))
            continue
        lengths = (part.to_grid(inputs != 0).any(1) * torch.arange(1, part.steps + 1, device="cpu")).amax(1).tolist()
        trimmed.append([row.narrow(part.time_dim - 1, 0, n) for row, n in zip(inputs, lengths, strict=True)])
    return [fingerprint(tensors) for tensors in zip(*trimmed, strict=True)]
