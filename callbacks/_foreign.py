"""The private names of Lightning and TensorBoard that the callbacks use, each with its reason."""

import io
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary


def logging_step(trainer: Trainer) -> int:
    """The step of Lightning's own curves. `global_step` is ahead of it, and counts each optimiser."""
    return trainer.fit_loop.epoch_loop._batches_that_stepped


def before_transfer(module: LightningModule, batch: Any, dataloader_idx: int) -> Any:
    """Run `on_before_batch_transfer`, which may be the data module's."""
    return module._on_before_batch_transfer(batch, dataloader_idx)


def prefixed(logger: Any, tag: str) -> str:
    """`tag` as the logger writes those of scalars. Its `prefix` argument has no public reader."""
    prefix = getattr(logger, "_prefix", None)
    return f"{prefix}{getattr(logger, 'LOGGER_JOIN_CHAR', '-')}{tag}" if prefix else tag


def add_png(writer: Any, tag: str, picture: Image.Image, step: int) -> None:
    """`SummaryWriter.add_image` takes three times as long, over conversions and the tightest compression."""
    png = io.BytesIO()
    picture.save(png, "PNG", compress_level=1)
    image = Summary.Image(height=picture.height, width=picture.width, colorspace=3, encoded_image_string=png.getvalue())
    writer._get_file_writer().add_summary(Summary(value=[Summary.Value(tag=tag, image=image)]), step)
