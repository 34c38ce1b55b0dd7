"""Send scalars, pictures and text to each kind of logger, through its own interface."""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from PIL.Image import Image

from .._base import is_kind
from .._foreign import add_png, prefixed

Table = Sequence[Sequence[str]]  # its first row is the header


def takes_text(logger: Any) -> bool:
    return is_kind(logger, "TensorBoardLogger", "MLFlowLogger", "CometLogger", "LitLogger", "WandbLogger")


def takes_pictures(logger: Any) -> bool:
    return takes_text(logger) or hasattr(logger, "log_image")


def log_scalars(logger: Any, scalars: dict[str, float], step: int) -> None:
    if is_kind(logger, "MLFlowLogger"):
        scalars = {_mlflow_key(tag): value for tag, value in scalars.items()}
    logger.log_metrics(scalars, step)


def log_picture(logger: Any, tag: str, picture: Image, step: int) -> None:
    if is_kind(logger, "TensorBoardLogger"):
        add_png(logger.experiment, prefixed(logger, tag), picture, step)
    elif is_kind(logger, "MLFlowLogger"):
        logger.experiment.log_image(logger.run_id, picture.convert("RGB"), key=prefixed(logger, tag), step=step)
    elif is_kind(logger, "CometLogger"):
        logger.experiment.log_image(picture.convert("RGB"), name=prefixed(logger, tag), step=step)
    elif is_kind(logger, "LitLogger"):
        logger.experiment[tag].append(import_module("litlogger").Image(picture.convert("RGB")), step=step)
    else:  # Weights & Biases, and any logger that follows it
        logger.log_image(key=tag, images=[picture.convert("RGB")], step=step)


def log_text(logger: Any, tag: str, sentence: str, table: Table, step: int) -> None:
    """Log a sentence, above a table that may be empty."""
    plain = "\n".join([sentence, *map("\t".join, table)])
    if is_kind(logger, "TensorBoardLogger"):
        logger.experiment.add_text(prefixed(logger, tag), _markdown(sentence, table), step)
    elif is_kind(logger, "MLFlowLogger"):
        logger.experiment.log_text(logger.run_id, plain, f"{prefixed(logger, tag)}/step-{step}.txt")
    elif is_kind(logger, "CometLogger"):
        logger.experiment.log_text(plain, step, {"name": prefixed(logger, tag)})
    elif is_kind(logger, "LitLogger"):
        logger.experiment[tag].append(import_module("litlogger").Text(plain), step=step)
    else:
        header, *rows = table or [["text"], [sentence]]
        logger.log_text(key=tag, columns=list(header), data=[list(row) for row in rows], step=step)


def _mlflow_key(tag: str) -> str:
    """MLflow's keys are paths in ASCII. Lightning drops other characters, which would merge features."""
    start, share, name = tag.partition("/share/")
    return start + share + re.sub(r"[^\w -]", lambda found: f"_{ord(found[0]):x}_", name, flags=re.ASCII)


def _markdown(sentence: str, table: Table) -> str:
    def literal(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>&|#]", lambda found: f"&#{ord(found[0])};", " ".join(text.split()))

    rows = [f"| {' | '.join(map(literal, row))} |" for row in table]
    rule = ["| --- " * len(table[0]) + "|"] if table else []
    return "\n".join([literal(sentence), "", *rows[:1], *rule, *rows[1:]])
