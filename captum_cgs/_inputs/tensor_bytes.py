"""A tensor's values as bytes, for hashes and files."""

import torch
from torch import Tensor


def tensor_bytes(tensor: Tensor) -> bytes:
    """In row-major order, for any strides, device and dtype, even one that NumPy lacks."""
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu").copy_(tensor.detach().flatten())
    return flat.view(torch.uint8).numpy().tobytes()
