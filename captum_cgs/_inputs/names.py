"""Read the names and units that users give to features."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, product
from math import prod
from typing import Any

Shape = tuple[int, ...]
FeatureNames = Iterable[Any] | None
Units = Mapping[str, str] | Sequence[str | None] | None


def checked_names(given: FeatureNames, shapes: Sequence[Shape]) -> tuple[str, ...]:
    """A name for each feature. `shapes` holds the sizes of each input tensor's feature axes."""
    prefixes = [f"input {number}, " for number in range(len(shapes))] if len(shapes) > 1 else [""]
    if given is None:
        return tuple(chain.from_iterable(map(_numbered, shapes, prefixes)))
    if isinstance(given, Mapping | set):
        raise TypeError(f"feature_names is a {type(given).__name__}; expected a list in the order of the features.")
    entries = [given] if isinstance(given, str) else list(given)
    by_tensor = [entries] if len(shapes) == 1 else entries
    if len(by_tensor) == len(shapes) and all(map(_is_list, by_tensor)):
        found = [
            _numbered(shape, prefix) if names is None else _from_axes(list(names), shape)
            for names, shape, prefix in zip(by_tensor, shapes, prefixes, strict=True)
        ]
        if all(found):
            return tuple(chain.from_iterable(found))
    if len(entries) == (count := sum(map(prod, shapes))):
        return tuple(map(str, entries))
    raise ValueError(
        f"feature_names has {len(entries)} name(s), but inputs has {count} feature(s), on axes of sizes "
        f"{', '.join(map(str, shapes))}. Give one for each, through all the input tensors in order, or a list of "
        "names for each feature axis; check time_dim too."
    )


def checked_units(given: Units, names: tuple[str, ...], output_name: str) -> tuple[tuple[str, ...], str]:
    """A unit for each feature, or none at all; and the output's. A forecast of a feature has that feature's."""
    if given is None:
        return (), ""
    if hasattr(given, "items"):
        by_name = {str(name): _unit(unit) for name, unit in given.items()}
        if unknown := sorted(by_name.keys() - {*names, output_name}):
            raise ValueError(
                f"units names {unknown[0]!r}, which is neither output_name nor among the features {names!r:.200}."
            )
        return tuple(by_name.get(name, "") for name in names), by_name.get(output_name, "")
    if not isinstance(given, Iterable):
        raise TypeError(f'units is {given!r}; expected a dict such as {{"pulse": "bpm"}}, or one for each feature.')
    units = (given,) * len(names) if isinstance(given, str) else tuple(map(_unit, given))
    if len(units) != len(names):
        raise ValueError(
            f"units has {len(units)} entries, but inputs has {len(names)} feature(s). Give one for each, "
            'or a dict such as {"pulse": "bpm"}.'
        )
    return units, units[names.index(output_name)] if output_name in names else ""


def _unit(unit: object) -> str:
    """A table's column of units has NaN where there is none."""
    return "" if unit is None or isinstance(unit, float) else str(unit)


def _numbered(shape: Shape, prefix: str) -> list[str]:
    indices = product(*map(range, shape)) if len(shape) > 1 else range(prod(shape))
    return [f"{prefix}feature {index}" for index in indices]


def _is_list(entry: object) -> bool:
    return entry is None or (isinstance(entry, Iterable) and not isinstance(entry, str))


def _from_axes(entries: list[Any], shape: Shape) -> list[str]:
    """One tensor's names, from a name for each feature, a list for each axis, or one axis's. Empty if none fits."""
    if len(entries) == len(shape) and all(map(_is_list, entries)):
        axes = [range(size) if axis is None else list(axis) for axis, size in zip(entries, shape, strict=True)]
    elif len(entries) == prod(shape):
        return list(map(str, entries))
    elif shape.count(len(entries)) == 1:
        axes = [entries if size == len(entries) else range(size) for size in shape]
    else:
        return []
    return [", ".join(map(str, parts)) for parts in product(*axes)] if tuple(map(len, axes)) == shape else []
