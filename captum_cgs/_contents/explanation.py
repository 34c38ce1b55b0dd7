"""One sample's strips, and the measurements behind them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._contents.formatting import coarsened
from captum_cgs._inputs.batch import Tensors, as_tuple
from captum_cgs._inputs.layout import Layout
from captum_cgs._objectives.output import Output

Found = TypeVar("Found", bound="ExplanationData")


@dataclass(frozen=True, eq=False)
class Strip:
    """Steps `start` to `stop - 1` of one feature.

    `contribution` is its signed, fair share of the way from the explanation's `reference` to its `value`:
    its Shapley value among the strips and everything else. `effect` is the score lost when this strip alone
    is put back. Each is NaN if `max_evals` left no rows for it. `recurrence` is the share of repeated
    searches that found it again, and NaN if there were none.
    """

    feature: int
    name: str
    start: int
    stop: int
    effect: float
    contribution: float = math.nan
    recurrence: float = math.nan

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def steps(self) -> str:
        return f"step {self.start}" if self.length == 1 else f"steps {self.start}-{self.stop - 1}"

    def __str__(self) -> str:
        return f"{self.name}, {self.steps}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Strip) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())

    def _values(self) -> tuple[object, ...]:
        """With None for what was not measured, because NaN never equals itself."""
        return tuple(None if isinstance(value, float) and math.isnan(value) else value for value in astuple(self))


@dataclass(frozen=True, eq=False, repr=False)
class ExplanationData:
    """The data of an `Explanation`, whose docstring says what each field means."""

    mask: Tensors
    strips: tuple[Strip, ...]
    prediction: Tensor
    masked_prediction: Tensor
    objective: str
    score: float
    history: tuple[float, ...]
    rows: int
    inputs: Tensors
    baselines: Tensors
    time_dims: tuple[int | None, ...]
    feature_names: tuple[str, ...]
    class_names: tuple[str, ...] | None = None
    label: str | None = None
    sample: int | None = None
    against: tuple[Strip, ...] = ()
    quantity: str | None = None
    target: int | None = None
    value: float = math.nan
    reference: float = math.nan
    rest: float = math.nan
    reference_prediction: Tensor | None = None
    baseline: str = "given"
    draws: tuple[int, ...] = ()
    output: Output | None = None
    times: tuple[NDArray[Any] | None, ...] = ()
    units: tuple[str, ...] = ()
    output_name: str = ""
    output_unit: str = ""
    repeats: int = 0
    stored_summary: str | None = None

    @cached_property
    def layout(self) -> Layout:
        return Layout.of_sample(as_tuple(self.inputs), self.time_dims)

    @property
    def area(self) -> float:
        """The share of the sample's cells that the mask covers."""
        return sum(int(mask.count_nonzero()) for mask in as_tuple(self.mask)) / self.layout.cells

    @property
    def masked_inputs(self) -> Tensors:
        """The sample with its strips replaced by the baseline."""
        parts = zip(as_tuple(self.mask), as_tuple(self.baselines), as_tuple(self.inputs), strict=True)
        masked = tuple(torch.where(mask.bool(), baseline, inputs) for mask, baseline, inputs in parts)
        return masked if isinstance(self.inputs, tuple) else masked[0]

    def by_feature(self, values: Tensors) -> list[NDArray[np.float64]]:
        """Split `values`, which has the sample's shape, into a series for each of `feature_names`."""
        cells = self.layout.flatten([tensor.detach().cpu().double()[None] for tensor in as_tuple(values)])
        return np.split(cells[0].numpy(), self.layout.first_cells[1:])

    @cached_property
    def series(self) -> list[NDArray[np.float64]]:
        """The values of each feature, as given."""
        return self.by_feature(self.inputs)

    @cached_property
    def baseline_series(self) -> list[NDArray[np.float64]]:
        return self.by_feature(self.baselines)

    @property
    def is_classifier(self) -> bool:
        return self.output is not None and self.output.is_classifier

    def probabilities(self, outputs: Tensor) -> Tensor | None:
        """(decisions, classes) from one of the predictions, if the model is a classifier."""
        if self.output is None or not self.is_classifier:
            return None
        return self.output.logits(outputs[None])[0].double().softmax(-1)

    def times_of(self, feature: int) -> NDArray[Any] | None:
        return self.times[self.layout.part_of_feature[feature]] if self.times else None

    def unit_of(self, feature: int) -> str:
        return self.units[feature] if self.units else ""

    @cached_property
    def forecast_feature(self) -> int | None:
        """The feature that the output continues: the one that it is named after, if it is a single series."""
        is_series = self.prediction.squeeze().ndim <= 1 and not self.is_classifier
        if self.output_name and self.output_name in self.feature_names and is_series:
            return self.feature_names.index(self.output_name)
        return None

    @cached_property
    def forecast_times(self) -> NDArray[Any] | None:
        """The times of the forecast's steps, where those of its history are evenly spaced."""
        times = None if self.forecast_feature is None else self.times_of(self.forecast_feature)
        if times is None or times.dtype.kind == "U" or len(times) < 2:
            return None
        gaps = np.diff(times := coarsened(times))  # months are even only when counted as months
        is_even = gaps[0].astype(float) > 0 and np.allclose(gaps / gaps[0], 1)
        return times[-1] + gaps[0] * np.arange(1, self.prediction.numel() + 1) if is_even else None

    @cached_property
    def has_contributions(self) -> bool:
        return any(not math.isnan(strip.contribution) for strip in self.strips + self.against)

    def strength(self, strip: Strip) -> float:
        """The size of the strip's contribution, or its effect where the explanation has no contributions."""
        size = abs(strip.contribution) if self.has_contributions else strip.effect
        return size if 0 < size < math.inf else 0.0


def checked_explanation(name: str, value: object) -> ExplanationData:
    if not isinstance(value, ExplanationData):
        raise TypeError(
            f"{name} is of type {type(value).__name__}; expected an Explanation, such as cgs.explain(inputs)[0]."
        )
    return value


def numbered(explanations: Iterable[Found]) -> Iterator[tuple[int, Found]]:
    """Each explanation with its index in the data set, or else with its place."""
    if isinstance(explanations, str) or not isinstance(explanations, Iterable):
        raise TypeError(
            f"explanations is of type {type(explanations).__name__}; expected the list that explain returns, "
            "or load_explanations(folder)."
        )
    for place, why in enumerate(explanations):
        checked_explanation("an item of explanations", why)
        yield place if why.sample is None else why.sample, why
