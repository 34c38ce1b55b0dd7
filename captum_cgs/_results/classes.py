"""Match the labels that people have to a model's classes."""

from collections.abc import Sequence
from typing import Any

from captum_cgs._inputs.labels import class_name


class ClassNamer:
    """Names labels in any form: an index, a one-hot row, or a name in any case. All are read in the same way.

    Floats are classes only if all are whole and under `float_limit`; otherwise they are the targets of a regression.
    """

    def __init__(
        self, labels: list[Any], names: Sequence[str] | None, predicted: list[str | None], float_limit: float
    ) -> None:
        self._names = names or ()
        plain = list(map(_plain, labels))
        numbers = {label for label in plain if isinstance(label, int | float)}
        floats = {label for label in plain if isinstance(label, float)}
        self._are_values = not all(each.is_integer() and each < float_limit for each in floats)
        # Where the classes are named 1 and 2, a label of 1 may be a name or an index.
        by_number = {number: name for name in self._names if (number := _as_number(name)) is not None}
        are_names = numbers <= by_number.keys()
        if are_names and numbers <= set(range(len(self._names))):  # both fit, so the predictions decide

            def right(reading: dict[float, str]) -> int:
                return sum(self._name(label, reading) == each for label, each in zip(plain, predicted, strict=True))

            are_names = right(by_number) > right({})
        self._by_number = by_number if are_names else {}

    def __call__(self, label: Any) -> str | None:
        return self._name(_plain(label), self._by_number)

    def _name(self, label: int | float | str | None, by_number: dict[float, str]) -> str | None:
        if isinstance(label, int | float):
            return None if self._are_values else by_number.get(label) or class_name(int(label), self._names)
        if label is None or label in self._names:
            return label
        alike = [name for name in self._names if name.strip().casefold() == label.strip().casefold()]
        return alike[0] if len(alike) == 1 else label


def _plain(label: Any) -> int | float | str | None:
    label = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(label, list | tuple) and len(label) == 1:
        return _plain(label[0])
    if isinstance(label, list | tuple) and label.count(1) == 1 and label.count(0) == len(label) - 1:
        return label.index(1)
    if isinstance(label, list | tuple) and any(isinstance(each, float) and each % 1 for each in label):
        return None  # several targets of a regression
    if not isinstance(label, str) and str(label) in ("None", "nan", "<NA>"):
        return None
    return label if isinstance(label, int | float) else str(label)


def _as_number(name: str) -> float | None:
    try:
        return float(name)
    except ValueError:
        return None
