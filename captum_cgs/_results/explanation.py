"""One sample's explanation, as users read and see it."""

from typing import overload

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from captum_cgs._contents import table, wording
from captum_cgs._contents.explanation import ExplanationData, Strip
from captum_cgs._results import html
from captum_cgs.plots import plot_strips

__all__ = ["Explanation", "Strip"]


class Explanation(ExplanationData):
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

    @property
    def summary(self) -> str:
        """A few sentences: the prediction as given and masked, the strongest strip, and the baseline."""
        return " ".join([*wording.answer(self), *wording.baseline_note(self)])

    def describe(self, strip: Strip) -> str:
        """One sentence on a strip of `strips` or `against`: what it held, when, and what that adds."""
        return wording.describe(self, strip)

    @overload
    def plot(self, ax: None = None) -> Figure: ...
    @overload
    def plot(self, ax: Axes) -> Axes: ...
    def plot(self, ax: Axes | None = None) -> Figure | Axes:
        """Draw the series with its strips shaded, on `ax` or on a new figure, and return that."""
        return plot_strips(self, ax)

    def __str__(self) -> str:
        notes = [*table.footnotes(self), *wording.baseline_note(self)]
        return "\n".join([*wording.answer(self), *table.as_lines(table.strip_rows(self)), *notes])

    def _repr_html_(self) -> str:
        return html.explanation(self)

    def __repr__(self) -> str:
        return f"Explanation({len(self.strips)} strips, {len(self.against)} against, {self.rows} rows)"
