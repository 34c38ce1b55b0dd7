"""The random generators that the whole process shares. Other threads draw from them too, so touch them seldom."""

import pickle
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import torch

from captum_cgs._inputs.tensor_bytes import tensor_bytes


class Generator(NamedTuple):
    library: str
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]


_lock = threading.Lock()
_holders = Counter[Generator]()  # calls may overlap: the last to finish puts back what the first had found
_found: dict[Generator, Any] = {}
_outermost = ContextVar["RandomState | None"]("outermost", default=None)


class RandomState:
    """Notes the generators' states. Those that it is told to `hold` are put back when its outermost block ends."""

    def __init__(self, devices: Iterable[torch.device] = (), seed: int = 0) -> None:
        self._seed, self._held = seed % 2**32, set[Generator]()
        with _lock:
            self._states = {each: each.get_state() for each in _generators(devices)}
            self._found = self._states | _found

    def __enter__(self) -> "RandomState":
        self._keeper = _outermost.get() or self
        self._token = _outermost.set(self._keeper)
        return self

    def __exit__(self, *_: object) -> None:
        _outermost.reset(self._token)
        with _lock:
            for generator in self._held:
                _holders[generator] -= 1
                if not _holders[generator] and _has_left(generator, state := _found.pop(generator)):
                    generator.set_state(state)

    def moved(self) -> list[Generator]:
        """Those that something has drawn from since, in this thread or another. Torch's come first."""
        return [generator for generator, state in self._states.items() if _has_left(generator, state)]

    def hold(self, generators: Iterable[Generator]) -> None:
        with _lock:
            for generator in set(generators) - self._keeper._held:
                _found.setdefault(generator, (self._found | self._keeper._found)[generator])
                _holders[generator] += 1
                self._keeper._held.add(generator)

    def seed(self, generators: list[Generator]) -> None:
        self.hold(generators)
        for generator in generators:
            generator.seed(self._seed)


@contextmanager
def kept_random_state(devices: Iterable[torch.device]) -> Iterator[None]:
    """Undo every draw, as a training run must go on exactly as it would have."""
    with RandomState(devices) as state:
        state.hold(state._states)
        yield


def _generators(devices: Iterable[torch.device]) -> list[Generator]:
    of_torch = torch.default_generator, *torch.cuda.default_generators  # CUDA has none until it is used
    generators = [Generator("torch", each.get_state, each.set_state, each.manual_seed) for each in of_torch]
    if any(device.type == "mps" for device in devices):
        generators.append(Generator("torch", torch.mps.get_rng_state, torch.mps.set_rng_state, torch.mps.manual_seed))
    return [
        *generators,
        Generator("numpy", np.random.get_state, np.random.set_state, np.random.seed),
        Generator("python", random.getstate, random.setstate, random.seed),
    ]


def _has_left(generator: Generator, state: Any) -> bool:
    as_bytes = tensor_bytes if isinstance(state, torch.Tensor) else pickle.dumps
    return as_bytes(generator.get_state()) != as_bytes(state)
