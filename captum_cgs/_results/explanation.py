"""One sample's strips, and the measurements behind them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._inputs.batch import Tensors, as_tuple
from captum_cgs._inputs.layout import Layout
from captum_cgs._inputs.times import Stamps, Times
from captum_cgs._objectives.output import Output
from captum_cgs._results import plain_data, table, wording
from captum_cgs._results.formatting import continued
from captum_cgs._results.questions import Question
from captum_cgs._results.reasons import Reason, gathered
from captum_cgs._results.strip import Strip


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Why the model made one prediction. Its tensors are copies on the CPU, without a batch axis.

    Attributes:
        mask: Like the sample, 1.0 where salient.
        strips: The mask's strips, strongest first.
        prediction: The model's whole output for the sample.
        masked_prediction: Its output with the strips replaced by the baseline.
        objective: The name of what the mask maximises.
        score: Its value, less its value for an empty mask.
        history: The best score after each generation.
        rows: How many rows went through the model for this sample.
        inputs, baselines: The sample, and what replaces its masked cells.
        time_dims: Each input tensor's time axis, counted with the batch axis.
        feature_names: Through all the input tensors, in order.
        class_names: As they were given, or None.
        label: The sample's true class, where its batch had one.
        sample: Its index in the data set, where `explain_dataset` explained it.
        against: Strips that push the other way, strongest first. They are not in the mask.
        quantity: What `value` measures: the "log_odds" of a class, one "output", a "weighted_mean" of
            several outputs, or a "custom" objective.
        target: The class, or the flat index of the output, that `value` measures; None if there are several.
        value: That quantity for the sample as given.
        reference: That quantity with every maskable cell replaced by the baseline.
        rest: The share of all other cells: `value = reference + the contributions of strips and against + rest`.
        reference_prediction: The model's whole output with every maskable cell replaced.
        baseline: Where `baselines` came from: "zero", "median", "chosen" (see `feature_baselines`), "background" or
            "given".
        draws: With a `Background`, the rows of its data that were used. Every output and number that involves
            the baseline is then a mean over them, and `baselines` is their mean.
        output: The kind of output that the model gives. None if it was read from a shard of version 1.
        times: For each input tensor, None or a stamp for each step: a NumPy array of datetime64, timedelta64, numbers
            or text, or pandas' index of zoned dates or of periods. Empty if none has any.
        units: One for each feature, "" where it has none. Empty if none has any.
        output_name, output_unit: What the model predicts, and in which unit; "" if they were not given.
        repeats: How many further searches stand behind each strip's `recurrence`.
        stored_summary: The sentence of a shard of version 1, which lacks the fields to make one from.
        masked_value: The quantity with all of `strips` taken out.
        feature_totals: `totals` in the order of `feature_names`. Empty with an `area`, or if they were not measured.
        feature_baselines: Where no baseline was given, the edit that the model chose for each feature: "zero",
            "median", "low level", "high level", "running median", "usual cycle", "usual movement" or "other
            features", which is a fit to those. Otherwise empty.
        interplay: How the two strongest strips act together: "both needed", "either enough" or "added". Empty if there
            are fewer, or that is unclear.
        doubts: A sentence, with a remedy, on each check against the model that this answer failed.
        question: What was asked, if not plainly why: see docs/questions.md. It chooses the words.
    """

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
    times: Times = ()
    units: tuple[str, ...] = ()
    output_name: str = ""
    output_unit: str = ""
    repeats: int = 0
    stored_summary: str | None = None
    masked_value: float = math.nan
    feature_totals: tuple[float, ...] = ()
    feature_baselines: tuple[str, ...] = ()
    interplay: str = ""
    doubts: tuple[str, ...] = ()
    question: Question = Question()

    @cached_property
    def layout(self) -> Layout:
        return Layout.of_sample(as_tuple(self.inputs), self.time_dims)

    @property
    def area(self) -> float:
        """The share of the sample's cells that the mask covers."""
        return sum(int(mask.count_nonzero()) for mask in as_tuple(self.mask)) / self.layout.cells

    @property
    def totals(self) -> dict[str, float]:
        """For each feature's name, its signed share of `value - reference`, in strips or not."""
        totals: dict[str, float] = {}
        for name, total in zip(self.feature_names, self.feature_totals, strict=False):
            totals[name] = totals.get(name, 0.0) + total
        return totals

    @property
    def masked_inputs(self) -> Tensors:
        """The sample with all of `strips` taken out."""
        return self.without(self.strips)

    def without(self, strips: Iterable[Strip]) -> Tensors:
        """The sample with these strips taken out: their `part` subtracted, or their steps set to the baseline."""
        layout = self.layout
        replaced, parts = np.zeros(layout.cells, bool), np.zeros(layout.cells)
        for strip in self._own(strips):
            first = layout.first_cells[strip.feature]
            if strip.part is None:
                replaced[first + strip.start : first + strip.stop] = True
            else:
                parts[first + strip.start : first + strip.stop] += strip.part
        masks, removed = (layout.unflatten(torch.from_numpy(cells)[None]) for cells in (replaced, parts))
        edited = []
        tensors = zip(masks, removed, as_tuple(self.baselines), as_tuple(self.inputs), strict=True)
        for mask, part, baseline, inputs in tensors:
            without_parts = inputs.where(part[0] == 0, (inputs.double() - part[0]).to(inputs.dtype))
            edited.append(torch.where(mask[0], baseline, without_parts))
        return tuple(edited) if isinstance(self.inputs, tuple) else edited[0]

    def _own(self, strips: Iterable[Strip]) -> list[Strip]:
        given = list(strips) if isinstance(strips, Iterable) else None
        if given is None or not all(isinstance(strip, Strip) for strip in given):
            raise TypeError(f"strips is {strips!r}; expected a list of strips, such as why.strips[:3].")
        for strip in given:
            steps = self.layout.steps[strip.feature] if 0 <= strip.feature < len(self.feature_names) else 0
            if not 0 <= strip.start < strip.stop <= steps:
                raise ValueError(f"strips holds {strip}, which lies outside this sample; pass strips of its own.")
        return list(dict.fromkeys(given))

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

    def times_of(self, feature: int) -> Stamps | None:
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
    def forecast_times(self) -> Stamps | None:
        """The times of the forecast's steps, where those of its history are evenly spaced."""
        times = None if self.forecast_feature is None else self.times_of(self.forecast_feature)
        return None if times is None else continued(times, self.prediction.numel())

    @cached_property
    def has_contributions(self) -> bool:
        return any(not math.isnan(strip.contribution) for strip in self.strips + self.against)

    def strength(self, strip: Strip) -> float:
        """The size of the strip's contribution, or its effect where the explanation has no contributions."""
        size = abs(strip.contribution) if self.has_contributions else strip.effect
        return size if 0 < size < math.inf else 0.0

    @cached_property
    def reasons(self) -> list[Reason]:
        """The rows of its table: each is a strip, or like strips that repeat."""
        return gathered(self)

    @property
    def summary(self) -> str:
        """A few sentences: the prediction, its main reasons, what it is without the strips, and any doubt."""
        return " ".join([*wording.headline(self), *wording.doubts(self)])

    def describe(self, strip: Strip) -> str:
        """One sentence on a strip of `strips` or `against`: what it held, when, and what that adds."""
        return self.question.describe(self, strip)

    def to_dict(self) -> dict[str, Any]:
        """The sentences, strips and numbers, fit for strict JSON: a number that is not finite is None."""
        return plain_data.as_dict(self)

    @overload
    def plot(self, ax: None = None) -> Figure: ...
    @overload
    def plot(self, ax: Axes) -> Axes: ...
    def plot(self, ax: Axes | None = None) -> Figure | Axes:
        """Draw the series with its strips shaded, on `ax` or on a new figure, and return that."""
        from captum_cgs.plots import plot_strips

        return plot_strips(self, ax)

    def __str__(self) -> str:
        answer = [" ".join(wording.headline(self)), *wording.doubts(self)]
        return "\n".join([*answer, *table.as_lines(table.strip_rows(self)), *table.footnotes(self)])

    def _repr_html_(self) -> str:
        from captum_cgs._results import html

        return html.notebook(self)

    def __repr__(self) -> str:
        return f"Explanation({len(self.strips)} strips, {len(self.against)} against, {self.rows} rows)"


def checked_explanation(name: str, value: object) -> Explanation:
    if not isinstance(value, Explanation):
        raise TypeError(
            f"{name} is of type {type(value).__name__}; expected an Explanation, such as cgs.explain(inputs)[0]."
        )
    return value


def numbered(explanations: Iterable[Explanation]) -> Iterator[tuple[int, Explanation]]:
    """Each explanation with its index in the data set, or else with its place."""
    if isinstance(explanations, str) or not isinstance(explanations, Iterable):
        raise TypeError(
            f"explanations is of type {type(explanations).__name__}; expected the list that explain returns, "
            "or load_explanations(folder)."
        )
    for place, why in enumerate(explanations):
        checked_explanation("an item of explanations", why)
        yield place if why.sample is None else why.sample, why
