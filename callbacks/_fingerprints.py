"""Recognise tensors again without keeping them."""

import hashlib
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor


def fingerprint(values: Iterable[object]) -> str:
    """A hash of tensors, by shape and bits, and of other values by their `repr`."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):  # whose repr leaves values out
            value = value.tolist()
        if isinstance(value, Tensor):
            value = value.dequantize() if value.is_quantized else value.to_dense()
            flat = torch.empty(value.numel(), dtype=value.dtype, device="cpu").copy_(value.detach().flatten())
            digest.update(f"{value.dtype}{tuple(value.shape)}".encode())
            digest.update(flat.view(torch.uint8).numpy().data)
        else:
            digest.update(repr(value).encode())
    return digest.hexdigest()[:32]
