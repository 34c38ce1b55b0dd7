"""The private names of Lightning and TensorBoard that the callbacks use, each with its reason."""

import io
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from torch import nn


def logging_step(trainer: Trainer) -> int:
    """The step of Lightning's own curves. `global_step` is ahead of it, and counts each optimiser."""
    return trainer.fit_loop.epoch_loop._batches_that_stepped


def before_transfer(module: LightningModule, batch: Any, dataloader_idx: int) -> Any:
    """Run `on_before_batch_transfer`, which may be the data module's."""
    return module._on_before_batch_transfer(batch, dataloader_idx)


def prefixed(logger: Any, tag: str) -> str:
    """`tag` as the logger writes those of scalars. Its `prefix` argument has no public reader."""
    prefix = getattr(logger, "_prefix", None)
    return f"{prefix}{getattr(logger, 'LOGGER_JOIN_CHAR', '_')}{tag}" if prefix else tag  # Comet's client joins


def add_png(writer: Any, tag: str, picture: Image.Image, step: int) -> None:
    """`SummaryWriter.add_image` takes three times as long, over conversions and the tightest compression."""
    png = io.BytesIO()
    picture.save(png, "PNG", compress_type=zlib.Z_RLE)
    image = Summary.Image(height=picture.height, width=picture.width, colorspace=3, encoded_image_string=png.getvalue())
    writer._get_file_writer().add_summary(Summary(value=[Summary.Value(tag=tag, image=image)]), step)


@contextmanager
def lent(module: nn.Module | None, trainer: Trainer) -> Iterator[None]:
    """Lightning moves and casts a module in place. Put its own tensors back afterwards, which no public call does."""
    with ExitStack() as undo:
        for each in () if module is None else module.modules():
            for weight in each.parameters(recurse=False):
                for tensor in (weight,) if weight.grad is None else (weight.grad, weight):
                    undo.callback(setattr, tensor, "data", tensor.data)
            undo.callback(each._modules.update, dict(each._modules))  # configure_model may replace layers
            undo.callback(each._buffers.update, dict(each._buffers))
            if "_trainer" in (fields := vars(each)):
                undo.callback(fields.update, {key: fields[key] for key in ("_trainer", "_device", "_dtype")})
                fields["_trainer"] = trainer  # its batch hooks may ask for it
        yield
