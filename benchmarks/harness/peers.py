"""Other explainers, from their own packages where those exist. Each replaces cells with zero."""

import io
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial

import torch
from captum import attr
from torch import Tensor, nn

from benchmarks.harness import learnt_peers
from benchmarks.harness.measure import Method
from benchmarks.harness.task import Task

warnings.filterwarnings("ignore", "Setting forward, backward hooks")  # DeepLift says so on every call
warnings.filterwarnings("ignore", "Casting complex values")  # as the frequency peer does at every step

CAPTUM = ["IntegratedGradients", "GradientShap", "Occlusion", "KernelShap", "ShapleyValueSampling"]
ROWS_IN_A_CALL = 256
MOST_WINDOWS = 4000  # beyond this many cells, Occlusion's window moves by more than a step
# The weights of size and of smoothness, the learning rate, and whether the mask deletes or keeps.
DYNAMASK = (1, 10, 0.1, True), (1, 0, 0.5, True), (10, 0, 0.5, True), (1, 1, 0.5, False), (1, 10, 0.5, False)


class _Shifted(nn.Module):
    def __init__(self, model: Callable[[Tensor], Tensor], shift: Tensor) -> None:
        super().__init__()
        self.model, self.shift = model, shift

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x + self.shift)


def centred(task: Task) -> Task:
    """The same task, in which zero stands for each feature's training mean."""
    mean = task.ordinary.mean((0, 2), keepdim=True)
    return replace(task, model=_Shifted(task.model, mean), inputs=task.inputs - mean, ordinary=task.ordinary - mean)


def _scalar(task: Task) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """A model that does not saturate, and the output to explain: the predicted class's log-odds, or the values' sum."""

    def log_odds(x: Tensor) -> Tensor:
        logits = task.model(x)
        rivals = logits[:, None].masked_fill(torch.eye(logits.shape[1], dtype=torch.bool), -torch.inf)
        return logits - rivals.logsumexp(2)

    if task.objective != "cross_entropy":
        return lambda x: task.model(x).sum(1, keepdim=True), torch.zeros(len(task.inputs), dtype=torch.long)
    with torch.no_grad():
        return log_odds, task.model(task.inputs).argmax(1)


def _per_eval(task: Task) -> int:
    return max(1, ROWS_IN_A_CALL // len(task.inputs))


def _groups(task: Task, steps: int) -> Tensor:
    _, features, length = task.inputs.shape
    return (torch.arange(length) // steps + torch.arange(features)[:, None] * -(-length // steps))[None]


def occlusion(task: Task, steps: int, stride: int | None = None) -> Tensor:
    model, target = _scalar(task)
    stride = stride or min(steps, -(-task.inputs[0].numel() // MOST_WINDOWS))
    return attr.Occlusion(model).attribute(
        task.inputs, (1, steps), (1, stride), target=target, perturbations_per_eval=_per_eval(task)
    )


def permutation(task: Task, steps: int) -> Tensor:
    model, target = _scalar(task)
    return attr.FeaturePermutation(model).attribute(
        task.inputs, target=target, feature_mask=_groups(task, steps), perturbations_per_eval=_per_eval(task)
    )


def shapley(task: Task, steps: int, rows: int) -> Tensor:
    (model, target), groups = _scalar(task), _groups(task, steps)
    orders = max(1, rows // (int(groups.max()) + 1))
    return attr.ShapleyValueSampling(model).attribute(
        task.inputs, target=target, feature_mask=groups, n_samples=orders, perturbations_per_eval=_per_eval(task)
    )


def kernel_shap(task: Task, steps: int, rows: int) -> Tensor:
    model, target = _scalar(task)
    settings = {"feature_mask": _groups(task, steps), "n_samples": rows, "perturbations_per_eval": ROWS_IN_A_CALL}
    samples = zip(task.inputs.split(1), target.tolist(), strict=True)
    return torch.cat([attr.KernelShap(model).attribute(x, target=output, **settings) for x, output in samples])


def integrated_gradients(task: Task) -> Tensor:
    model, target = _scalar(task)
    return attr.IntegratedGradients(model).attribute(task.inputs, target=target, internal_batch_size=ROWS_IN_A_CALL)


def gradient_shap(task: Task, from_data: bool, rows: int) -> Tensor:
    model, target = _scalar(task)
    baselines = task.ordinary if from_data else torch.zeros_like(task.inputs[:1])
    samples = zip(task.inputs.split(1), target.tolist(), strict=True)
    return torch.cat([attr.GradientShap(model).attribute(x, baselines, rows, target=output) for x, output in samples])


def deep_lift(task: Task) -> Tensor:
    return attr.DeepLift(task.model).attribute(task.inputs.clone().requires_grad_(), target=_scalar(task)[1])


@torch.no_grad()
def rise(task: Task, steps: int, kept: float, rows: int) -> Tensor:
    """Petsiuk et al. (2018), which has no package: random smooth masks, weighted by the output under each."""
    (model, target), (features, length) = _scalar(task), task.inputs.shape[1:]
    coarse = (torch.rand(rows, features, length // steps + 2) < kept).float()
    smooth = nn.functional.interpolate(coarse, length + steps, mode="linear")
    shifted = torch.stack(
        [mask[:, shift:][:, :length] for mask, shift in zip(smooth, torch.randint(steps, (rows,)), strict=True)]
    )
    scores = []
    for x, output in zip(task.inputs, target, strict=True):
        values = torch.cat([model(x * some)[:, output] for some in shifted.split(ROWS_IN_A_CALL)])
        scores.append(torch.einsum("n,nft->ft", values - values.mean(), shifted))
    return torch.stack(scores)


def frequency_periods(task: Task) -> Tensor:
    """Each sample's leading period, by Integrated Gradients over its Fourier transform (cross-domain-saliency-maps)."""
    from cross_domain_saliency_maps.torch_ig.cross_domain_integrated_gradients import FourierIG

    (model, target), length, periods = _scalar(task), task.inputs.shape[2], []
    for x, output in zip(task.inputs.split(1), target.tolist(), strict=True):
        with redirect_stderr(io.StringIO()):  # its progress bar has no switch
            scores = FourierIG(model, 50, output, torch.device("cpu")).run(x.numpy(), 0 * x.numpy())[0]
        both_halves = (scores[:, 1:] + scores[:, 1:].flip(1))[:, : length // 2]
        periods.append(length / (1 + both_halves.amax(0).argmax()))
    return torch.stack(periods)


def settings(task: Task, peer: str, quick: bool) -> list[Method]:
    """The settings of one peer, of which the best counts."""
    length = task.inputs.shape[-1]
    narrow, wide = max(3, length // 200), max(8, length // 50)
    rows, epochs = (20, 2) if quick else (1000, 150)
    every = {
        "IntegratedGradients": [integrated_gradients],
        "GradientShap": [partial(gradient_shap, from_data=data, rows=rows // 10) for data in (True, False)],
        "DeepLift": [deep_lift],
        "Occlusion": [partial(occlusion, steps=steps) for steps in (narrow, wide)],
        "FeaturePermutation": [partial(permutation, steps=steps) for steps in (narrow, wide)],
        "KernelShap": [partial(kernel_shap, steps=steps, rows=rows) for steps in (narrow, wide)],
        "ShapleyValueSampling": [partial(shapley, steps=steps, rows=2 * rows) for steps in (narrow, wide)],
        "RISE": [partial(rise, steps=narrow, kept=kept, rows=2 * rows) for kept in (0.9, 0.5)],
        "Dynamask": [
            partial(learnt_peers.dynamask, size=size, time=time, rate=rate, epochs=epochs, deletion=deletion)
            for size, time, rate, deletion in DYNAMASK
        ],
        "ExtremalMask": [partial(learnt_peers.extremal_mask, size=size, epochs=epochs) for size in (0.1, 1)],
        "FIT": [partial(learnt_peers.fit, epochs=max(1, epochs // 15), draws=1 if quick else 3)],
    }
    return every[peer][:1] if quick else every[peer]
