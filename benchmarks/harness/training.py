"""Train a network once, and keep its weights."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

CACHE = Path(".cache/benchmarks")
BATCH = 32


def trained(
    name: str, build: Callable[[], nn.Module], data: Callable[[], tuple[Tensor, ...]], steps: int, rate: float = 1e-2
) -> nn.Module:
    """The network from the cache, or else after `steps` batches of `data()`, which gives inputs and labels."""
    torch.manual_seed(0)
    network, path = build(), CACHE / f"{name}-{steps}.pt"
    if not path.exists():
        _train(network, *data()[:2], steps, rate)
        CACHE.mkdir(parents=True, exist_ok=True)
        torch.save(network.state_dict(), path)
    network.load_state_dict(torch.load(path))
    return network.eval().requires_grad_(False)


def _train(network: nn.Module, inputs: Tensor, labels: Tensor, steps: int, rate: float) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    for rows in torch.randint(len(inputs), (steps, BATCH)):
        optimiser.zero_grad()
        _loss(network(inputs[rows]), labels[rows]).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()


def _loss(outputs: Tensor, labels: Tensor) -> Tensor:
    if labels.is_floating_point():
        return nn.functional.mse_loss(outputs, labels.view_as(outputs))
    return nn.functional.cross_entropy(outputs, labels)
