"""The peers from time-interpret, which train a mask or a generator. They take (batch, time, features)."""

import logging
import warnings
from collections.abc import Callable

import torch
from pytorch_lightning import Trainer
from tint.attr import DynaMask, ExtremalMask, Fit
from tint.attr.models import ExtremalMaskNet, MaskNet
from torch import Tensor

from benchmarks.harness.task import Task
from examples.small_model import QUIET

for logger in ("pytorch_lightning", "lightning.pytorch.utilities.rank_zero"):
    logging.getLogger(logger).setLevel(logging.WARNING)
warnings.filterwarnings("ignore", module="pytorch_lightning")


class _RegularisedMaskNet(MaskNet):
    """time-interpret 0.3 adds the regulariser in a hook that Lightning 2 never calls."""

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        return self.net.regularisation(super().training_step(batch, batch_idx))


def _time_first(task: Task) -> Callable[[Tensor], Tensor]:
    return lambda x: task.model(x.mT)


def _loss(task: Task) -> str:
    return "soft_cross_entropy" if task.objective == "cross_entropy" else "mse"


def _trainer(epochs: int) -> Trainer:
    return Trainer(max_epochs=epochs, accelerator="cpu", **QUIET)


def dynamask(task: Task, size: float, time: float, rate: float, epochs: int, deletion: bool = True) -> Tensor:
    model = _time_first(task)
    regularisers = {"size_reg_factor_init": size, "size_reg_factor_dilation": 1000, "time_reg_factor": time}
    net = _RegularisedMaskNet(
        model,
        "fade_reference",
        x_ref=0.0,
        deletion_mode=deletion,
        keep_ratio=task.area,
        loss=_loss(task),
        lr=rate,
        **regularisers,
    )
    kept = DynaMask(model).attribute(
        task.inputs.mT, trainer=_trainer(epochs), mask_net=net, batch_size=len(task.inputs)
    )
    return (1 - kept if deletion else kept).mT.clamp(0, 1)  # it returns what stays


def extremal_mask(task: Task, size: float, epochs: int) -> Tensor:
    model = _time_first(task)
    net = ExtremalMaskNet(model, lambda_1=size, loss=_loss(task), lr=0.05)
    return (
        ExtremalMask(model)
        .attribute(task.inputs.mT, trainer=_trainer(epochs), mask_net=net, batch_size=len(task.inputs))
        .mT
    )


def fit(task: Task, epochs: int, draws: int) -> Tensor:
    def logits(x: Tensor) -> Tensor:  # FIT explains classifiers, so a value becomes the logit of "high"
        output = task.model(x.mT)
        return output if task.objective == "cross_entropy" else torch.cat([output, torch.zeros_like(output)], 1)

    background = task.ordinary[:256]
    # Its generator's covariance is too close to singular for float32.
    method = Fit(logits, features=background[: len(background) // 2 * 2].mT, trainer=_trainer(epochs))
    method.generator.double()
    method.forward_func = lambda x: logits(x.float()).double()
    with torch.no_grad():
        return method.attribute(task.inputs.mT.double(), n_samples=draws).mT.nan_to_num()
