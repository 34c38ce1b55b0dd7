"""Run the user's model as in evaluation, and leave it and the random state as they were."""

import random
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import nn

_lock = threading.Lock()
# Threads may share a model: the last to finish restores its flag. Maps id to (holders, flag).
_held: dict[int, tuple[int, bool]] = {}


class EvalMode:
    """Holds modules in eval mode until it is left. It sets flags, as an overridden `train` may do more."""

    def __init__(self) -> None:
        self.roots: list[nn.Module] = []
        self._modules: dict[int, nn.Module] = {}

    def __enter__(self) -> "EvalMode":
        return self

    def __exit__(self, *_: object) -> None:
        with _lock:
            for key, module in self._modules.items():
                holders, training = _held.pop(key)
                if holders > 1:
                    _held[key] = holders - 1, training
                else:
                    module.training = training

    def _hold(self, root: nn.Module) -> None:
        self.roots.append(root)
        with _lock:
            for module in root.modules():
                # A frozen TorchScript module has no flag.
                if id(module) not in self._modules and hasattr(module, "training"):
                    holders, training = _held.get(id(module), (0, module.training))
                    _held[id(module)] = holders + 1, training
                    self._modules[id(module)] = module
                    module.training = False

    @contextmanager
    def discovering(self, function: Callable[..., object]) -> Iterator[None]:
        """Hold the modules of `function`, even those that it hides in a closure and calls in this block."""
        if (owner := module_behind(function)) is not None:
            self._hold(owner)
            yield
            return
        thread = threading.get_ident()

        @torch.compiler.disable
        def on_call(module: nn.Module, _: object) -> None:
            if threading.get_ident() == thread and id(module) not in self._modules:
                self._hold(module)

        with nn.modules.module.register_module_forward_pre_hook(on_call):
            yield


def module_behind(function: object) -> nn.Module | None:
    """The module that `function` is, or is a method of."""
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, nn.Module) else None


@contextmanager
def kept_random_state(devices: Iterable[torch.device]) -> Iterator[None]:
    """Undo whatever the model draws from the global generators."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        stack.enter_context(torch.random.fork_rng([device for device in set(devices) if device.type == "cuda"]))
        yield
