"""Other explainers, from their own packages where those exist. Each has a few settings, of which the best counts."""

from collections.abc import Callable
from functools import partial

import torch
from captum import attr
from torch import Tensor

from benchmarks.harness import learnt_peers
from benchmarks.harness.measure import Method, Run, measure
from benchmarks.harness.tasks import Task

_ROWS_IN_A_CALL = 128


def _scalar(task: Task) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """A model whose outputs do not saturate, and the one to explain: the predicted class's log-odds, or the value."""

    def log_odds(x: Tensor) -> Tensor:
        logits = task.model(x)
        rivals = logits[:, None].masked_fill(torch.eye(logits.shape[1], dtype=torch.bool), -torch.inf)
        return logits - rivals.logsumexp(2)

    with torch.no_grad():
        target = task.model(task.inputs).argmax(1)
    return log_odds if task.objective == "cross_entropy" else task.model, target


def _per_eval(task: Task) -> int:
    return max(1, _ROWS_IN_A_CALL // len(task.inputs))


def occlusion(task: Task, window: int) -> Tensor:
    model, target = _scalar(task)
    shape = 1, min(window, task.inputs.shape[-1])
    return attr.Occlusion(model).attribute(task.inputs, shape, target=target, perturbations_per_eval=_per_eval(task))


def _groups(task: Task, steps: int) -> Tensor:
    _, features, length = task.inputs.shape
    return (torch.arange(length) // steps + torch.arange(features)[:, None] * -(-length // steps))[None]


def permutation(task: Task, steps: int) -> Tensor:
    model, target = _scalar(task)
    return attr.FeaturePermutation(model).attribute(
        task.inputs, target=target, feature_mask=_groups(task, steps), perturbations_per_eval=_per_eval(task)
    )


def shapley(task: Task, steps: int, orders: int) -> Tensor:
    model, target = _scalar(task)
    settings = {"feature_mask": _groups(task, steps), "n_samples": orders, "perturbations_per_eval": _per_eval(task)}
    return attr.ShapleyValueSampling(model).attribute(task.inputs, target=target, **settings)


def integrated_gradients(task: Task, log_odds: bool) -> Tensor:
    model, target = _scalar(task)
    method = attr.IntegratedGradients(model if log_odds else task.model)
    return method.attribute(task.inputs, target=target, internal_batch_size=max(_ROWS_IN_A_CALL, len(target)))


def deep_lift(task: Task) -> Tensor:
    return attr.DeepLift(task.model).attribute(task.inputs.clone().requires_grad_(), target=_scalar(task)[1])


@torch.no_grad()
def rise(task: Task, steps: int, kept: float, masks: int) -> Tensor:
    """Petsiuk et al. (2018), which has no package: random smooth masks, weighted by the output under each."""
    (model, target), (features, length) = _scalar(task), task.inputs.shape[1:]
    coarse = (torch.rand(masks, features, length // steps + 2) < kept).float()
    smooth = torch.nn.functional.interpolate(coarse, length + steps, mode="linear")
    shifted = torch.stack(
        [mask[:, shift:][:, :length] for mask, shift in zip(smooth, torch.randint(steps, (masks,)), strict=True)]
    )
    scores = []
    for x, output in zip(task.inputs, target, strict=True):
        values = torch.cat([model(x * some)[:, output] for some in shifted.split(_ROWS_IN_A_CALL)])
        scores.append(torch.einsum("n,nft->ft", values - values.mean(), shifted))
    return torch.stack(scores)


def wide_window(task: Task) -> int:
    return max(5, task.inputs.shape[-1] // 6)


def settings(task: Task, quick: bool) -> dict[str, dict[str, Method]]:
    """For each peer, its settings by name."""
    wide, effort = wide_window(task), 1 if quick else 100
    every = {
        "Occlusion": {f"window {n}": partial(occlusion, window=n) for n in (wide, 3, 1)},
        "FeaturePermutation": {f"groups of {n}": partial(permutation, steps=n) for n in (wide, 3)},
        "IntegratedGradients": {
            "log-odds": partial(integrated_gradients, log_odds=True),
            "output": partial(integrated_gradients, log_odds=False),
        },
        "ShapleyValueSampling": {
            f"groups of {n}": partial(shapley, steps=n, orders=1 if quick else orders)
            for n, orders in ((wide, 10), (3, 4))
        },
        "DeepLift": {"": deep_lift},
        "RISE": {f"{kept:.0%} kept": partial(rise, steps=4, kept=kept, masks=20 * effort) for kept in (0.9, 0.5)},
        "Dynamask": {
            f"size {size}, time {time}, rate {rate}": partial(
                learnt_peers.dynamask, size=size, time=time, rate=rate, epochs=2 * effort
            )
            for size, time, rate in ((0.1, 0, 0.1), (1, 10, 0.1), (1, 0, 0.5), (10, 0, 0.5))
        },
        "ExtremalMask": {
            f"size {size}": partial(learnt_peers.extremal_mask, size=size, epochs=2 * effort) for size in (0.1, 1)
        },
        "FIT": {"": partial(learnt_peers.fit, epochs=1 if quick else 30, draws=1 if quick else 3)},
    }
    return {peer: dict([next(iter(each.items()))]) if quick else each for peer, each in every.items()}


def try_all(task: Task, methods: dict[str, Method]) -> dict[str, Run]:
    torch.manual_seed(0)
    return {name: measure(task, method) for name, method in methods.items()}


def best(runs: dict[str, Run]) -> tuple[str, Run]:
    return max(runs.items(), key=lambda item: item[1].error)
