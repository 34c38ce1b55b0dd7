"""Send pictures to the loggers that take them, in either Lightning namespace."""

import inspect
import io
from collections.abc import Iterable
from typing import Any

from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary


def takes_pictures(logger: Any) -> bool:
    return hasattr(logger, "log_image") or _is_tensorboard(logger)


def log_pictures(loggers: Iterable[Any], pictures: dict[str, Image.Image], step: int) -> None:
    for logger in loggers:
        for tag, picture in pictures.items():
            if _is_tensorboard(logger):
                logger.experiment._get_file_writer().add_summary(_summary(tag, picture), step)
            elif hasattr(logger, "log_image"):
                logger.log_image(key=tag, images=[picture.convert("RGB")], step=step)


def _is_tensorboard(logger: Any) -> bool:
    return any(kind.__name__ == "TensorBoardLogger" for kind in inspect.getmro(type(logger)))


def _summary(tag: str, picture: Image.Image) -> Summary:
    # SummaryWriter.add_image would take three times as long, over conversions and the tightest compression.
    png = io.BytesIO()
    picture.save(png, "PNG", compress_level=1)
    image = Summary.Image(height=picture.height, width=picture.width, colorspace=3, encoded_image_string=png.getvalue())
    return Summary(value=[Summary.Value(tag=tag, image=image)])
