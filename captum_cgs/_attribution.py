"""CGS-Mask as a Captum method."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from captum.attr import PerturbationAttribution
from captum.log import log_usage
from torch import Tensor

from captum_cgs._engine.call import Call, FollowUp
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs import checks
from captum_cgs._inputs.arrays import ArrayReader
from captum_cgs._inputs.background import Background
from captum_cgs._inputs.batch import Baselines, Batch, Tensors
from captum_cgs._inputs.layout import TimeDim
from captum_cgs._inputs.names import FeatureNames, Units
from captum_cgs._inputs.naming import Naming
from captum_cgs._objectives.choose import ObjectiveSetting
from captum_cgs._objectives.output import OutputSetting
from captum_cgs._questions import change, least_change
from captum_cgs._questions.bound import checked_bound
from captum_cgs._questions.recording import RecordingSearch
from captum_cgs._questions.windows import Windows
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.recurrence import with_repeat
from captum_cgs.search import Search

MAX_REPEATS = 100

Inputs = TypeVar("Inputs", Tensor, tuple[Tensor, ...])


class CGSMaskAttribution(PerturbationAttribution):
    """Find the strips of a time series that are the evidence for a prediction.

    A strip is a run of steps in one feature. The search uses only the model's outputs.

    Args:
        forward_func: The model, or any function from a batch to one tensor with a result for each row.
        time_dim: The inputs' time axis; for tuple inputs a tuple, with None for static values.
        area: By default the mask is as large as the evidence, and empty if the inputs hardly move the prediction.
            A number asks another question: which such share of the cells changes it most when masked?
        objective: What is explained. By default the `target` output; without a target, a classifier's predicted
            class, or else the way from the output with everything masked to the actual one. With an `area`, the
            drop in the `target` output, or else the squared change of all outputs. Also "cross_entropy",
            "squared_error", or a function `(original, perturbed) -> scores` of two batches of outputs.
        output: The kind of output, where its values cannot tell: an `Output`, or the name of its kind.
        strip_length: (shortest, longest) in steps. By default a strip may be as long as the series.
        max_evals: The most rows that a search may send through the model for each sample.
        search: "guided" (the default), "paper", or a `Search` from `captum_cgs.search`.
        seed: Each sample's search starts from this seed, wherever it stands in a batch.
        binary: False makes `attribute` return a signed score for each cell in place of the mask: its estimated
            share of the way from the output with everything masked to the actual one.
        aspects: False keeps to strips of plain "values", as finely as they can be told apart. By default a strip may
            also be a level, a trend, a rhythm, noise or a break, and wide evidence is given in a few long strips.

    Example:
        >>> import torch
        >>> from captum_cgs import CGSMaskAttribution
        >>> cgs = CGSMaskAttribution(lambda x: x[:, 1, 10:20].sum(1), time_dim=-1)
        >>> mask = cgs.attribute(torch.ones(1, 3, 40))
        >>> mask[0, 1].nonzero().flatten().tolist()
        [10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
    """

    def __init__(
        self,
        forward_func: Callable[..., Any],
        *,
        time_dim: TimeDim = None,
        area: float | None = None,
        objective: ObjectiveSetting = None,
        output: OutputSetting = None,
        strip_length: tuple[int, int] | None = None,
        max_evals: int | None = None,
        search: Search | str | None = None,
        seed: int = 0,
        binary: bool = True,
        aspects: bool = True,
    ) -> None:
        if not callable(forward_func):
            raise TypeError(
                f"forward_func is of type {type(forward_func).__name__}; expected a model or a function. "
                "For an estimator, pass lambda x: estimator.predict_proba(x.numpy())."
            )
        if not isinstance(binary, bool):
            raise TypeError(f"binary is {binary!r}; expected True for masks, or False for a score for each cell.")
        super().__init__(forward_func)
        self.binary = binary
        self.settings = Settings.checked(
            time_dim, area, objective, output, strip_length, max_evals, search, seed, aspects
        )

    @log_usage()
    def attribute(
        self,
        inputs: Inputs,
        baselines: Baselines = None,
        target: Any = None,
        additional_forward_args: object = None,
        feature_mask: Tensors | None = None,
        perturbations_per_eval: int | None = None,
        show_progress: bool = False,
        *,
        maskable: Tensors | None = None,
        versus: Any = None,
    ) -> Inputs:
        """Return a mask like `inputs`, with 1.0 where a cell is salient and 0.0 elsewhere; or see `binary`.

        The arguments are those of Captum's `FeatureAblation.attribute`, with `maskable` and `versus`.

        Args:
            inputs: A batch, or a tuple of batches that share one area.
            baselines: What replaces masked cells: a number, a tensor that broadcasts to the inputs, a function
                of the inputs, or a `Background` of ordinary samples. With None, the model's outputs choose among
                plain edits of the sample, such as its median or its usual cycle; see docs/choosing.md.
            target: The output to explain, for all samples or for each.
            additional_forward_args: Further arguments of `forward_func`. A tensor with a row for each
                sample is matched to the rows of each call; anything else is passed as it is.
            feature_mask: Integer ids that broadcast to the inputs. Cells with one id change together.
            perturbations_per_eval: Allows this many times the batch size in rows a call. By default
                calls are sized for speed, within a bound on memory.
            show_progress: Draw a progress bar.
            maskable: Booleans that broadcast to the inputs. False cells never change, and do not
                count toward the area.
            versus: A class, for all samples or for each. The mask then shows why `target`, or else the predicted
                class, rather than this one.
        """
        batch = Batch.checked(
            inputs, self.settings.time_dim, baselines, additional_forward_args, feature_mask, maskable
        )
        call = Call(self.forward_func, self.settings, target, perturbations_per_eval, show_progress, versus=versus)
        found = call.explain(batch, masks_only=self.binary)
        if failed := [each for each in found if each.failures]:
            warnings.warn(
                f"The masks of {len(failed)} of {len(found)} sample(s) failed a check against the model. For sample "
                f"{failed[0].sample}: {failed[0].failures[0]} `explain` gives each sample's `doubts`.",
                stacklevel=3,
            )
        return cast(Inputs, batch.like_inputs([each.cells if self.binary else each.scores for each in found]))

    def explain(
        self,
        inputs: Any,
        baselines: Any = None,
        target: Any = None,
        additional_forward_args: object = None,
        feature_mask: Any = None,
        perturbations_per_eval: int | None = None,
        show_progress: bool = False,
        *,
        maskable: Any = None,
        versus: Any = None,
        feature_names: FeatureNames = None,
        class_names: Sequence[str] | None = None,
        output_name: str = "",
        times: Any = None,
        units: Units = None,
        repeats: int = 0,
    ) -> list[Explanation]:
        """Run the search of `attribute`, and return each sample's mask with its evidence.

        Args:
            inputs: As for `attribute`, or NumPy arrays, or a DataFrame or a list of them. A frame is one sample
                with a row for each step, and brings its names and times. The model gets tensors on the device of
                its weights. Arrays of float64 take their dtype too; without weights they become torch's default,
                unless that would visibly round them.
            versus: As for `attribute`, or one of `class_names`.
            feature_names: A name for each feature, through all the input tensors in order. For features on
                several axes, a list of names for each axis will do.
            class_names: A name for each class.
            output_name: What the model predicts. A feature's name makes the output a forecast of its next steps.
            times: A stamp for each step, or a row of those for each sample; for tuple inputs, a tuple.
            units: A dict from the names of features, and `output_name`, to their units; or one for each feature.
            repeats: Search this many more times, with other seeds and other draws of a `Background`, and give
                each strip its `recurrence`. Each search has its own `max_evals`.
        """
        reader = ArrayReader(inputs, self.settings.time_dim, self.forward_func)
        batch = reader.batch(inputs, baselines, additional_forward_args, feature_mask, maskable)
        naming = reader.naming(
            batch.layout,
            len(batch),
            feature_names=feature_names,
            class_names=class_names,
            output_name=output_name,
            times=times,
            units=units,
        )
        repeats = checks.whole_number("repeats", repeats, 0, MAX_REPEATS)

        def search(batch: Batch, seed: int) -> list[Explanation]:
            settings = replace(self.settings, seed=seed)
            call = Call(self.forward_func, settings, target, perturbations_per_eval, show_progress, class_names, versus)
            return [each.explanation(batch, naming) for each in call.explain(batch)]

        explanations = search(batch, self.settings.seed)
        for number in range(1, repeats + 1):
            again = reader.batch(inputs, _redrawn(baselines, number), additional_forward_args, feature_mask, maskable)
            explanations = list(map(with_repeat, explanations, search(again, self.settings.seed + number)))
        return explanations

    def explain_change(
        self,
        before: Any,
        after: Any,
        target: Any = None,
        additional_forward_args: object = None,
        feature_mask: Any = None,
        perturbations_per_eval: int | None = None,
        show_progress: bool = False,
        **names: Any,
    ) -> list[Explanation]:
        """Why each sample's output moved, up or down. Strips cover only cells that differ.

        Args:
            before, after: Two batches of one shape, in any form that `explain` takes. They are compared step by step,
                and the times are those of `after`.
            target: The output or class to explain. By default all outputs, or the class predicted for `after`.
            names: `feature_names`, `class_names`, `output_name`, `times` and `units`, as for `explain`.
        """
        reader = ArrayReader(after, self.settings.time_dim, self.forward_func)
        before, after = reader.tensors("before", before), reader.tensors("after", after)
        differ = change.differing_cells(before, after)
        batch = reader.batch(after, before, additional_forward_args, feature_mask, maskable=differ)
        naming = reader.naming(batch.layout, len(batch), **names)
        call = self._follow_up(target, perturbations_per_eval, show_progress, naming)
        return change.explain_change(call, batch, naming)

    def least_change(
        self,
        inputs: Any,
        baselines: Any,
        target: Any = None,
        additional_forward_args: object = None,
        feature_mask: Any = None,
        perturbations_per_eval: int | None = None,
        show_progress: bool = False,
        *,
        below: float | None = None,
        above: float | None = None,
        maskable: Any = None,
        **names: Any,
    ) -> list[Explanation]:
        """For each sample, the fewest and shortest strips that take the output past a bound, or change the class.

        The changed sample is `masked_inputs`, and has been tried on the model. If no change is found, there are no
        strips and `question.is_found` is False. It tells what would move the model, and is not advice.

        Args:
            baselines: The values to change to. Of a `Background`, they are those of the one draw that serves best.
            target: The output or class to bound; by default the predicted class, or the yes of a lone output. With no
                bound, the class to leave if it is predicted, or else to reach.
            below, above: The bound, on the output or on a classifier's probability.
            names: `feature_names`, `class_names`, `output_name`, `times` and `units`, as for `explain`.
        """
        goal = least_change.Goal.checked(below, above)
        reader = ArrayReader(inputs, self.settings.time_dim, self.forward_func)
        batch = reader.batch(inputs, baselines, additional_forward_args, feature_mask, maskable)
        naming = reader.naming(batch.layout, len(batch), **names)
        call = self._follow_up(target, perturbations_per_eval, show_progress, naming)
        return least_change.least_change(call, batch, goal, naming)

    def explain_recording(
        self,
        series: Any,
        baselines: Any = None,
        target: Any = None,
        *,
        window: int,
        above: float,
        stride: int | None = None,
        maskable: Any = None,
        perturbations_per_eval: int | None = None,
        show_progress: bool = False,
        **names: Any,
    ) -> Explanation:
        """Where in one long series a model of windows passes a bound, and why. Each event is told once.

        Args:
            series: A tensor, an array or a DataFrame with no batch axis, though `time_dim` still counts one.
            baselines: As for `explain`, for a window. By default, the most similar window nearby that does not pass.
            target: The output or class to bound. A lone output needs none, nor does the second of two classes.
            window: The steps that the model takes.
            above: The bound, on the output or on a classifier's probability.
            stride: The steps from one window to the next; by default half a window.
            maskable: Booleans that broadcast to the series.
            names: `feature_names`, `class_names`, `output_name`, `times` and `units`, for the whole series.
        """
        above = checked_bound("above", above)
        reader = ArrayReader(series, self.settings.time_dim, self.forward_func)
        values = checks.tensor("series", reader.tensors("series", series))
        values = values[None] if reader.columns is None else values  # a frame is read as a batch of one
        windows = Windows.checked(values, reader.time_dim, window, stride, reader.tensors("maskable", maskable))
        naming = reader.naming(windows.layout, 1, **names)
        call = self._follow_up(target, perturbations_per_eval, show_progress, naming)
        return RecordingSearch(call, windows, reader.tensors("baselines", baselines), naming, above).run()

    def attribute_future(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("CGSMaskAttribution needs each result to choose its next masks; use attribute.")

    @property
    def multiplies_by_inputs(self) -> bool:
        return not self.binary

    @classmethod
    def get_name(cls) -> str:
        return "CGS-Mask"

    def _follow_up(self, target: Any, per_eval: int | None, show_progress: bool, naming: Naming) -> FollowUp:
        """These questions take no area and no objective, though cross-entropy still tells of a classifier."""
        objective = "cross_entropy" if self.settings.objective == "cross_entropy" else None
        settings = replace(self.settings, area=None, objective=objective)
        return FollowUp(self.forward_func, settings, target, per_eval, show_progress, naming.class_names)


def _redrawn(baselines: Any, number: int) -> Any:
    if isinstance(baselines, tuple):
        return tuple(_redrawn(each, number) for each in baselines)
    return baselines.redrawn(baselines.seed + number) if isinstance(baselines, Background) else baselines
