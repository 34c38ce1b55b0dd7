"""Find the modules behind a function."""

import gc
import inspect
from functools import partial

from torch import nn

from captum_cgs._inputs.foreign import is_compiled


def module_behind(function: object) -> nn.Module | None:
    """The module that `function` is, or is a method of."""
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, nn.Module) else None


def modules_named_by(function: object, depth: int = 3) -> list[nn.Module]:
    return [module for part in _parts_of(function, depth) if (module := module_behind(part)) is not None]


def names_compiled_code(function: object) -> bool:
    layers = [layer for module in modules_named_by(function) for layer in module.modules()]
    return any(map(is_compiled, [*_parts_of(function, 3), *layers]))


def _parts_of(value: object, depth: int) -> list[object]:
    """A function and what it refers to, directly or through its helpers and objects."""
    if depth == 0 or inspect.ismodule(value) or module_behind(value) is not None:
        return [value]
    if isinstance(value, partial):
        parts = [value.func, *value.args, *value.keywords.values()]
    elif inspect.isfunction(value):
        parts = [value.__globals__.get(name) for name in value.__code__.co_names] + list(value.__defaults__ or ())
        parts += gc.get_referents(*(value.__closure__ or ()))  # the contents of the cells that have any
    else:
        attributes = getattr(getattr(value, "__self__", value), "__dict__", {})
        parts = [part for part in attributes.values() if isinstance(part, nn.Module)]
    return [value, *(each for part in parts for each in _parts_of(part, depth - 1))]
