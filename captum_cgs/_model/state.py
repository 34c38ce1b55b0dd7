"""Run the user's model as in evaluation, and leave it as it was."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from captum_cgs._inputs.modules import module_behind, modules_named_by, names_compiled_code

# Larger weights are not copied. Few layers write to a weight in a call, and a copy would double a large model's memory.
_MOST_COPIED_WEIGHTS = 2**24


class _Snapshot:
    """One module, less its children, as it was."""

    def __init__(self, module: nn.Module, with_weights: bool) -> None:
        self.module, self.holders = module, 0
        self.training = getattr(module, "training", None)  # a frozen TorchScript module has no flag
        named = list(module.named_buffers(recurse=False))
        if with_weights or getattr(module, "max_norm", None):  # an embedding with that rescales its weights
            named += module.named_parameters(recurse=False)
        self.tensors = [(name, tensor, tensor.detach().clone()) for name, tensor in named if _is_plain(tensor)]

    def restore(self) -> None:
        if self.training is not None:
            self.module.training = self.training
        for name, tensor, copy in self.tensors:
            if tensor.shape == copy.shape and not torch.equal(tensor, copy.to(tensor)):
                with torch.inference_mode():
                    tensor.data.copy_(copy)
            # A buffer that was replaced by one of another shape is a cache, which the module keeps track of.
            if (now := getattr(self.module, name, None)) is not tensor and getattr(now, "shape", None) == copy.shape:
                setattr(self.module, name, tensor)


_lock = threading.Lock()
_held: dict[int, _Snapshot] = {}  # threads may share a model: the last to finish restores it


class EvalMode:
    """Holds modules in eval mode until it is left, and then restores their flags, buffers and weights.

    It sets flags, as an overridden `train` may do more. A traced or exported module ignores them.
    """

    def __init__(self) -> None:
        self.roots: list[nn.Module] = []  # the outermost modules that were called
        self._keys: set[int] = set()

    def __enter__(self) -> "EvalMode":
        return self

    def __exit__(self, *_: object) -> None:
        with _lock:
            for key in self._keys:
                _held[key].holders -= 1
                if not _held[key].holders:
                    _held.pop(key).restore()

    def _hold(self, root: nn.Module) -> None:
        if id(root) in self._keys:
            return
        is_small = sum(weight.numel() for weight in root.parameters() if _is_plain(weight)) <= _MOST_COPIED_WEIGHTS
        with _lock:
            for module in root.modules():
                if (key := id(module)) not in self._keys:
                    if key not in _held:
                        _held[key] = _Snapshot(module, is_small)
                    _held[key].holders += 1
                    self._keys.add(key)
                    if _held[key].training:
                        module.training = False

    @contextmanager
    def discovering(self, function: Callable[..., object]) -> Iterator[None]:
        """Hold the modules of `function`, even those that it hides in a closure and calls in this block."""
        for module in (named := modules_named_by(function)):  # a call of a method, such as predict, fires no hook
            self._hold(module)
        if module_behind(function) is not None or names_compiled_code(function):  # a hook would make it compile anew
            self.roots += named
            yield
            return
        thread, called = threading.get_ident(), set[int]()

        def on_call(module: nn.Module, _: object) -> None:
            if not torch.compiler.is_compiling() and threading.get_ident() == thread and id(module) not in called:
                called.update(map(id, module.modules()))
                self.roots.append(module)
                self._hold(module)

        with nn.modules.module.register_module_forward_pre_hook(on_call):
            yield


def _is_plain(tensor: Tensor) -> bool:
    """Not lazy, sharded, quantised, sparse or without data."""
    is_dense = type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
    return is_dense and not (tensor.is_meta or tensor.is_quantized)
