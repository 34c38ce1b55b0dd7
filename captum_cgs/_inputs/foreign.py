"""The private names of torch and Captum that we use, each with its reason."""

# Captum's own reading of `target`, so that ours cannot drift from it.
from captum._utils.common import _select_targets as select_targets

# They walk any container that torch knows, such as a named tuple or a Hugging Face output; torch has no public form.
from torch.utils._pytree import tree_leaves, tree_map

__all__ = ["select_targets", "tree_leaves", "tree_map"]
