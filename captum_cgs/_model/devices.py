"""What a device can do, found by trying: MPS lacks float64, and gains operations with each release of torch."""

from contextlib import AbstractContextManager, nullcontext

import torch


def widest_float(*devices: torch.device) -> torch.dtype:
    try:
        for device in devices:
            torch.empty(0, dtype=torch.float64, device=device)
    except TypeError:
        return torch.float32
    return torch.float64


def solving_device(device: torch.device) -> torch.device:
    """`device`, or the CPU if that cannot solve linear systems."""
    one = torch.ones(1, 1, 1, dtype=torch.float32, device=device)
    try:
        torch.cholesky_solve(one, torch.linalg.cholesky_ex(one).L)
    except NotImplementedError:
        return torch.device("cpu")
    return device


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    try:
        return torch.autocast(device.type, enabled=False)
    except RuntimeError:  # this device has none
        return nullcontext()
