"""What can be wrong with a model, and the remedies."""

from torch import Tensor

from captum_cgs._inputs.layout import BATCH_FIRST

ROW_ADVICE = (
    "It must treat each row alone. Pass per-sample tensors in additional_forward_args, "
    f"and bind a shared tensor whose length equals the batch size with functools.partial. {BATCH_FIRST} "
    "For one series pass inputs[None]."
)


class OutputShapeError(ValueError):
    """The model's result does not have a row for each row of inputs."""


class UnfitModelError(ValueError):
    """The model answers, but a mask of its answers would mean nothing."""


class NonFiniteOutputError(ValueError):
    """The model's state or the sample is at fault, and not a setting."""

    def __init__(self, sample: int | str) -> None:
        super().__init__(sample)
        self.sample = sample

    def __str__(self) -> str:
        return (
            f"forward_func returned NaN or infinity for the unmasked inputs of sample {self.sample}. "
            "Check the model's weights, and fill any missing values in inputs that it cannot take. "
            'For logits that rule a class out with -inf, pass output="logits".'
        )


def refuse_non_finite(broken: Tensor) -> None:
    """`broken` is like the outputs, and true at those that cannot be explained."""
    if len(samples := broken.nonzero()):
        raise NonFiniteOutputError(int(samples[0, 0]))


def failed_when_masked(sample: int) -> UnfitModelError:
    return UnfitModelError(
        f"forward_func returned NaN or infinity when cells of sample {sample} were replaced by the baseline. "
        "Pass baselines that the model can take, such as Background(data), or protect those cells with maskable."
    )


def drowned_in_noise(sample: int) -> UnfitModelError:
    return UnfitModelError(
        f"forward_func is random: its outputs for sample {sample} differ between calls by more than masking the "
        "inputs moves them, so a mask would show noise. Turn off its dropout, return the mean of more sampled paths "
        "or a quantile of its distribution, or raise max_evals. If it keeps a state between calls, as some RNNs do, "
        "reset that in forward_func."
    )
