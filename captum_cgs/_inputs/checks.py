"""Checks of single arguments, shared by everything that takes settings."""

from numbers import Integral, Real

import torch
from torch import Tensor


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} is {value!r}; expected a whole number of at least {least}.")
    if int(value) < least:
        raise ValueError(f"{name} is {value}; expected at least {least}.")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} is {value}; the limit is {most:,}.")
    return int(value)


def share(name: str, value: object, *, allow_zero: bool = False) -> float:
    expected = f"expected a share {'from' if allow_zero else 'above'} 0 up to 1, such as 0.1 for 10%."
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} is {value!r}; {expected}")
    if not 0 <= float(value) <= 1 or (value == 0 and not allow_zero):
        raise ValueError(f"{name} is {value}; {expected}")
    return float(value)


def tensor(name: str, value: object) -> Tensor:
    if not isinstance(value, Tensor):
        remedy = (
            "Pass several tensors as a tuple." if isinstance(value, list | dict) else "Convert it with torch.as_tensor."
        )
        raise TypeError(f"{name} is of type {type(value).__name__}; expected a torch.Tensor. {remedy}")
    if value.is_complex() or value.is_nested or value.layout != torch.strided:
        raise TypeError(
            f"{name} is a complex, nested or sparse tensor; expected a dense tensor of real numbers. "
            "Convert it, and convert it back inside forward_func."
        )
    return value.detach()


def batches(name: str, value: object) -> tuple[Tensor, ...]:
    """A batch, or a tuple of batches of the same samples, as a tuple."""
    tensors = tuple(tensor(name, each) for each in (value if isinstance(value, tuple) else (value,)))
    shapes = ", ".join(str(tuple(each.shape)) for each in tensors)
    if not tensors or any(each.ndim == 0 or each.numel() == 0 for each in tensors):
        raise ValueError(f"{name} is empty, of shape {shapes or ()}; expected a batch of at least one sample.")
    if len({len(each) for each in tensors}) > 1:
        raise ValueError(f"{name} has shapes {shapes}; expected the same batch size first in each.")
    return tensors


def broadcast(name: str, value: Tensor, like: Tensor) -> Tensor:
    """`value` as a view of the shape of `like`, on its device."""
    try:
        return value.to(like.device).expand(like.shape)
    except RuntimeError:
        raise ValueError(
            f"{name} has shape {tuple(value.shape)}, which does not broadcast to the inputs' shape "
            f"{tuple(like.shape)}. Give each axis the inputs' size, or 1."
        ) from None


def maskable(value: object, like: Tensor) -> Tensor:
    allowed = tensor("maskable", value)
    if allowed.dtype != torch.bool:
        raise TypeError(
            f"maskable has dtype {allowed.dtype}; expected torch.bool, True where a cell may change. "
            "Pass maskable.bool()."
        )
    return broadcast("maskable", allowed, like)
