"""Find the inputs, labels and other arguments in a loader's batch, as `batch_to_inputs` says."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor

Key = str | int  # names a part of a batch or an output; "0.x" goes down two levels
Keys = Key | Sequence[Key]
Reader = Callable[[Any], Any] | Mapping[str, Keys] | Keys | None

MODEL_ARGUMENTS = "additional_forward_args", "feature_mask", "maskable"
_ARGUMENTS = "labels", "target", "baselines", "times", "true_masks", *MODEL_ARGUMENTS


def arguments_in(batch: Any, reader: Reader) -> dict[str, Any]:
    """The "inputs", and any other arguments by name. Unless the reader names them, a pair's second part is labels."""
    parts = batch if isinstance(batch, tuple | list) else [batch]
    if callable(reader):
        found = reader(batch)
    elif isinstance(reader, Mapping):
        found = {name: part_of(batch, keys, "batch_to_inputs") for name, keys in reader.items()}
    elif reader is not None:
        found = part_of(batch, reader, "batch_to_inputs")
    elif len(parts) in (1, 2) and isinstance(parts[0], Tensor):
        found = parts[0]
    else:
        raise TypeError(
            f"A batch is {_outline(batch)}; expected a tensor, or (inputs, labels). Say how to read it, as in "
            'batch_to_inputs={"inputs": 0, "labels": -1}, with the keys or indices of its parts.'
        )
    if not isinstance(found, Mapping):
        found = {"inputs": found, "labels": parts[1] if len(parts) == 2 else None}
    if "inputs" not in found or set(found) - {"inputs", *_ARGUMENTS}:
        raise ValueError(f'batch_to_inputs gives the keys {list(found)}; expected "inputs" and any of {_ARGUMENTS}.')
    inputs = found["inputs"]  # a DataLoader turns tuples into lists
    return {**found, "inputs": tuple(inputs) if isinstance(inputs, list) else inputs}


def part_of(whole: Any, key: Keys, setting: str) -> Any:
    """The item or attribute that `key` names; for a list of keys, a tuple of those."""
    if isinstance(key, tuple | list):
        return tuple(part_of(whole, each, setting) for each in key)
    if isinstance(whole, Mapping) and key in whole:
        return whole[key]
    head, dot, rest = str(key).partition(".")
    if dot:
        return part_of(part_of(whole, head, setting), rest, setting)
    if isinstance(whole, tuple | list) and head in map(str, range(-len(whole), len(whole))):
        return whole[int(head)]
    if not isinstance(whole, Mapping | Tensor) and hasattr(whole, head):
        return getattr(whole, head)
    raise ValueError(f"{setting} names {key!r:.80}, but there is no such part in {_outline(whole)}.")


def _outline(whole: Any) -> str:
    if isinstance(whole, Mapping):
        return f"a dict with the keys {list(whole)}"
    if isinstance(whole, tuple | list):
        return f"({', '.join(type(item).__name__ for item in whole)})"
    return f"an object of type {type(whole).__name__}"
