"""CGS-Mask as a Captum method."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from captum.attr import PerturbationAttribution
from captum.log import log_usage
from torch import Tensor

from captum_cgs._engine.explain import explain_batch
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs.batch import Baselines, Batch, Tensors
from captum_cgs._inputs.layout import TimeDim
from captum_cgs._objectives.choose import ObjectiveSetting
from captum_cgs._objectives.output import OutputSetting
from captum_cgs._results.explanation import Explanation
from captum_cgs.search import Search

Inputs = TypeVar("Inputs", Tensor, tuple[Tensor, ...])


class CGSMaskAttribution(PerturbationAttribution):
    """Search for the few strips of a time series whose removal changes the prediction most.

    A strip is a run of steps in one feature. The search uses only the model's outputs.

    Args:
        forward_func: The model, or any function from a batch to one tensor with a result for each row.
        time_dim: The inputs' time axis; for tuple inputs a tuple, with None for static values.
        area: The largest share of a sample's cells that a mask may cover.
        objective: What the mask maximises. By default, the drop in the `target` output, or without a
            target the squared change of all outputs. Also "cross_entropy", "squared_error", or a
            function `(original, perturbed) -> scores` of two batches of outputs.
        strip_length: (shortest, longest) in steps. By default a strip may be as long as the series.
        max_evals: The most rows to send through the model for each sample. By default the search
            stops when it no longer gains.
        search: "guided" (the default), "paper", or a `Search` from `captum_cgs.search`.
        seed: Each sample's search starts from this seed, wherever it stands in a batch.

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
    ) -> None:
        if not callable(forward_func):
            raise TypeError(
                f"forward_func is of type {type(forward_func).__name__}; expected a model or a function. "
                "For an estimator, pass lambda x: estimator.predict_proba(x.numpy())."
            )
        super().__init__(forward_func)
        self.settings = Settings.checked(
            time_dim=time_dim,
            area=area,
            objective=objective,
            output=output,
            strip_length=strip_length,
            max_evals=max_evals,
            search=search,
            seed=seed,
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
    ) -> Inputs:
        """Return a mask like `inputs`, with 1.0 where a cell is salient and 0.0 elsewhere.

        The arguments are those of Captum's `FeatureAblation.attribute`, and `maskable`.

        Args:
            inputs: A batch, or a tuple of batches that share one area.
            baselines: What replaces masked cells: a number, a tensor that broadcasts to the inputs,
                or a function of the inputs. None is zero. See `captum_cgs.baselines`.
            target: The output to explain, for all samples or for each.
            additional_forward_args: Further arguments of `forward_func`. A tensor with a row for each
                sample is matched to the rows of each call; anything else is passed as it is.
            feature_mask: Integer ids that broadcast to the inputs. Cells with one id change together.
            perturbations_per_eval: Allows this many times the batch size in rows a call. By default
                calls are sized for speed, within a bound on memory.
            show_progress: Draw a progress bar.
            maskable: Booleans that broadcast to the inputs. False cells never change, and do not
                count toward the area.
        """
        batch = Batch.checked(
            inputs, self.settings.time_dim, baselines, additional_forward_args, feature_mask, maskable
        )
        found = explain_batch(self.forward_func, self.settings, batch, target, perturbations_per_eval, show_progress)
        return cast(Inputs, batch.like_inputs([each.cells for each in found]))

    def explain(
        self,
        inputs: Tensors,
        baselines: Baselines = None,
        target: Any = None,
        additional_forward_args: object = None,
        feature_mask: Tensors | None = None,
        perturbations_per_eval: int | None = None,
        show_progress: bool = False,
        *,
        maskable: Tensors | None = None,
        feature_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
    ) -> list[Explanation]:
        """Run the search of `attribute`, and return each sample's mask with its evidence.

        Args:
            feature_names: A name for each feature, through all the input tensors in order.
            class_names: A name for each class.
        """
        batch = Batch.checked(
            inputs, self.settings.time_dim, baselines, additional_forward_args, feature_mask, maskable
        )
        names = batch.layout.checked_names(feature_names)
        found = explain_batch(
            self.forward_func,
            self.settings,
            batch,
            target,
            perturbations_per_eval,
            show_progress,
            class_names=class_names,
        )
        return [each.explanation(batch, names, class_names) for each in found]

    def attribute_future(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("CGSMaskAttribution needs each result to choose its next masks; use attribute.")

    @property
    def multiplies_by_inputs(self) -> bool:
        return False

    @classmethod
    def get_name(cls) -> str:
        return "CGS-Mask"
