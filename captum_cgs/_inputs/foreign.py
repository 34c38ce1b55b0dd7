"""The private names of torch and Captum that we use, each with its reason."""

import inspect
import sys

# Captum's own reading of `target`, so that ours cannot drift from it.
from captum._utils.common import _select_targets as select_targets

# They walk any container that torch knows, such as a named tuple or a Hugging Face output; torch has no public form.
from torch.utils._pytree import tree_leaves, tree_map

__all__ = ["has_compiled", "is_compiled", "select_targets", "tree_leaves", "tree_map"]


def has_compiled() -> bool:
    """Whether `torch.compile` has made a graph in this process. Only its statistics tell."""
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return bool(counters.get("stats", {}).get("unique_graphs"))


def is_compiled(value: object) -> bool:
    """Whether `torch.compile` made this function, or this module's call or `forward`."""
    calls = value, *(getattr(value, name, None) for name in ("_compiled_call_impl", "forward") if callable(value))
    return any(inspect.isroutine(call) and hasattr(call, "_torchdynamo_orig_callable") for call in calls)
