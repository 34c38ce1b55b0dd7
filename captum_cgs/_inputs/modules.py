"""Find the modules behind a function."""

import gc
import inspect
from functools import partial

from torch import nn


def module_behind(function: object) -> nn.Module | None:
    """The module that `function` is, or is a method of."""
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, nn.Module) else None


def modules_named_by(value: object, depth: int = 3) -> list[nn.Module]:
    """The modules that a function refers to, directly or through its helpers and objects."""
    if (module := module_behind(value)) is not None:
        return [module]
    if depth == 0 or inspect.ismodule(value):
        return []
    if isinstance(value, partial):
        parts = [value.func, *value.args, *value.keywords.values()]
    elif inspect.isfunction(value):
        parts = [value.__globals__.get(name) for name in value.__code__.co_names] + list(value.__defaults__ or ())
        parts += gc.get_referents(*(value.__closure__ or ()))  # the contents of the cells that have any
    else:
        attributes = getattr(getattr(value, "__self__", value), "__dict__", {})
        parts = [part for part in attributes.values() if isinstance(part, nn.Module)]
    return [module for part in parts for module in modules_named_by(part, depth - 1)]
