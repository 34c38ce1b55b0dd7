"""One sample's mask, with the evidence for it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._inputs.batch import Tensors, as_tuple
from captum_cgs._inputs.layout import Layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from captum_cgs._objectives.output import Output

_PRINTED_STRIPS = 30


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

    def __str__(self) -> str:
        steps = f"step {self.start}" if self.length == 1 else f"steps {self.start}-{self.stop - 1}"
        return f"{self.name}, {steps}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Strip) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())

    def _values(self) -> tuple[object, ...]:
        """With None for what was not measured, because NaN never equals itself."""
        return tuple(None if isinstance(value, float) and math.isnan(value) else value for value in astuple(self))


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
        baseline: Where `baselines` came from: "zero", "median", "background" or "given".
        draws: With a `Background`, the rows of its data that were used. Every output and number that involves
            the baseline is then a mean over them, and `baselines` is their mean.
        output: The kind of output that the model gives. None if it was read from a shard of version 1.
        times: For each input tensor, None or a 1-D NumPy array with a stamp for each step: datetime64 (by
            the local clock, without a zone), timedelta64, integers, floats or text. Empty if none has any.
        units: One for each feature, "" where it has none. Empty if none has any.
        output_name, output_unit: What the model predicts, and in which unit; "" if they were not given.
        repeats: How many further searches stand behind each strip's `recurrence`.
        stored_summary: The sentence of a shard of version 1, which lacks the fields to make one from.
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
    output: "Output | None" = None
    times: tuple[NDArray[Any] | None, ...] = ()
    units: tuple[str, ...] = ()
    output_name: str = ""
    output_unit: str = ""
    repeats: int = 0
    stored_summary: str | None = None

    @property
    def summary(self) -> str:
        """A few sentences on the prediction, as given and with the strips masked."""
        if self.stored_summary is not None:
            return self.stored_summary
        given, masked = self.prediction.flatten().double(), self.masked_prediction.flatten().double()
        moved = int((given - masked).abs().argmax())
        return f"Output {moved} is {given[moved]:.4g} as given, and {masked[moved]:.4g} with the strips masked."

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

    @overload
    def plot(self, ax: None = None) -> "Figure": ...
    @overload
    def plot(self, ax: "Axes") -> "Axes": ...
    def plot(self, ax: "Axes | None" = None) -> "Figure | Axes":
        """Draw the series with its strips shaded, on `ax` or on a new figure, and return that."""
        from captum_cgs.plots import plot_strips

        return plot_strips(self, ax)

    def __str__(self) -> str:
        if not self.strips:
            return f"No strips: masking nothing that was tried raised the {self.objective} score.\n{self.summary}"
        shown = self.strips[:_PRINTED_STRIPS]
        labels = [strip.name if self.layout.steps[strip.feature] == 1 else str(strip) for strip in shown]
        width = max(map(len, labels))
        count = "1 strip covers" if len(self.strips) == 1 else f"{len(self.strips)} strips cover"
        lines = [f"{count} {self.area:.1%} of the cells, for a {self.objective} score of {self.score:.4g}:"]
        lines += [f"  {label:{width}}  effect {strip.effect:.3g}" for label, strip in zip(labels, shown, strict=True)]
        if len(shown) < len(self.strips):
            lines.append(f"  and {len(self.strips) - len(shown)} weaker ones")
        return "\n".join([*lines, self.summary])

    def __repr__(self) -> str:
        return f"Explanation({len(self.strips)} strips, {self.objective} score {self.score:.4g}, {self.rows} rows)"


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
    for place, item in enumerate(explanations):
        why = checked_explanation("an item of explanations", item)
        yield place if why.sample is None else why.sample, why
