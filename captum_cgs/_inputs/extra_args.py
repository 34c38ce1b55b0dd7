"""Keep `additional_forward_args` aligned with the rows of each model call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from captum_cgs._inputs.foreign import tree_leaves, tree_map


@dataclass(frozen=True)
class PerSample:
    """Marks a dict, list or tuple in `additional_forward_args` that holds something for each sample.

    That is tensors or arrays with a row for each sample, or lists with an item for each. The model receives the same
    container, with those matched to the rows that it is given. Without the mark a container reaches the model
    unchanged, as in Captum.
    """

    value: Any


@dataclass(frozen=True)
class _Rows:
    """A tensor, an array, a list or a tuple, with an entry for each sample."""

    entries: Any

    def take(self, samples: Tensor) -> "_Rows":
        if isinstance(self.entries, list | tuple):
            return _Rows(type(self.entries)(self.entries[sample] for sample in samples.tolist()))
        return _Rows(self.entries[samples if isinstance(self.entries, Tensor) else samples.numpy()])


@dataclass(frozen=True)
class ExtraArgs:
    """What is per sample is settled once, so that a part of the batch cannot be misread."""

    values: tuple[object, ...]
    # An unmarked list as long as the batch may be per sample or shared. Calls of the whole batch are right for both.
    need_whole_batches: bool = False

    @classmethod
    def of(cls, values: tuple[object, ...], samples: int) -> "ExtraArgs":
        def has_rows(value: object) -> bool:
            return isinstance(value, Tensor | np.ndarray) and value.shape[:1] == (samples,)

        def has_items(value: Any) -> bool:
            return type(value) in (list, tuple) and len(value) == samples and not any(map(has_rows, tree_leaves(value)))

        def mark(value: Any) -> object:
            if has_rows(value) or has_items(value):
                return _Rows(value.detach() if isinstance(value, Tensor) else value)
            return value

        def is_doubtful(value: object) -> bool:
            return not isinstance(value, Tensor) and (has_rows(value) or has_items(value))

        def mark_inside(container: object) -> PerSample:
            marked = tree_map(mark, container, is_leaf=has_items)
            lengths = {len(leaf) for leaf in tree_leaves(container) if isinstance(leaf, Tensor) and leaf.ndim}
            if lengths - {1} and not any(isinstance(leaf, _Rows) for leaf in tree_leaves(marked)):
                raise ValueError(
                    f"PerSample holds tensors of {sorted(lengths)} rows, but inputs has {samples} samples. NoiseTunnel "
                    "and sensitivity_max repeat only bare tensors: pass each as an argument of its own."
                )
            return PerSample(marked)

        marked = (mark_inside(value.value) if isinstance(value, PerSample) else mark(value) for value in values)
        return cls(tuple(marked), any(map(is_doubtful, values)))

    def for_call(self, samples: Tensor) -> tuple[object, ...]:
        values = self._map(lambda item: item.take(samples).entries if isinstance(item, _Rows) else item)
        return tuple(value.value if isinstance(value, PerSample) else value for value in values)

    def take(self, samples: Tensor) -> "ExtraArgs":
        taken = self._map(lambda item: item.take(samples) if isinstance(item, _Rows) else item)
        return ExtraArgs(taken, self.need_whole_batches)

    def _map(self, function: Callable[[Any], object]) -> tuple[object, ...]:
        return tuple(
            PerSample(tree_map(function, value.value)) if isinstance(value, PerSample) else function(value)
            for value in self.values
        )
