"""The model that the examples train."""

import logging
import warnings

import lightning as L
import torch
from torch import Tensor, nn

QUIET = {"enable_checkpointing": False, "enable_model_summary": False, "enable_progress_bar": False, "logger": False}


def small_network(features: int, outputs: int, width: int = 32) -> nn.Module:
    return nn.Sequential(
        nn.Conv1d(features, width, 7, padding=3),
        nn.ReLU(),
        nn.Conv1d(width, width, 5, padding=4, dilation=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool1d(3),
        nn.Flatten(),
        nn.Linear(3 * width, outputs),
    )


class Learner(L.LightningModule):
    """Trains `net` as a classifier on integer labels, and otherwise as a regressor."""

    def __init__(self, net: nn.Module, rate: float = 3e-3) -> None:
        super().__init__()
        self.net, self.rate = net, rate

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        x, y = batch[:2]
        if y.is_floating_point():
            return nn.functional.mse_loss(self(x)[:, 0], y)
        return nn.functional.cross_entropy(self(x), y)

    def validation_step(self, batch: list[Tensor]) -> None:
        x, y = batch[:2]
        self.log("val_loss", self.training_step(batch))
        if not y.is_floating_point():
            self.log("val_accuracy", (self(x).argmax(1) == y).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.rate)


def quiet_trainer(**settings: object) -> L.Trainer:
    """A Trainer that leaves the terminal to the explanations."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    return L.Trainer(**{**QUIET, "devices": 1, **settings})
