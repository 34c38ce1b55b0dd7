"""Send scalars, pictures and text to each kind of logger, through its own interface."""

import re
from collections.abc import Sequence
from importlib import import_module
from itertools import accumulate
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from .._base import is_kind
from .._foreign import add_png, prefixed

Table = Sequence[Sequence[str]]  # its first row is the header

_GAP = 12  # pixels


def takes_text(logger: Any) -> bool:
    return is_kind(logger, "TensorBoardLogger", "MLFlowLogger", "CometLogger", "LitLogger", "WandbLogger")


def takes_pictures(logger: Any) -> bool:
    return takes_text(logger) or hasattr(logger, "log_image")


def log_scalars(logger: Any, scalars: dict[str, float], step: int) -> None:
    if is_kind(logger, "MLFlowLogger"):
        scalars = {_mlflow_key(tag): value for tag, value in scalars.items()}
    logger.log_metrics(scalars, step)


def log_pictures(logger: Any, prefix: str, pictures: dict[str, Image.Image], step: int) -> None:
    if is_kind(logger, "LitLogger"):
        # Its client waits for each upload, and keeps what it is given for good: so one sheet, by the name of a file.
        with TemporaryDirectory() as folder:
            _sheet(list(pictures.values())).save(path := f"{folder}/pictures.png")
            logger.experiment[f"{prefix}/pictures"].append(import_module("litlogger").Image(path), step=step)
        return
    for name, picture in pictures.items():
        tag = f"{prefix}/{name}"
        if is_kind(logger, "TensorBoardLogger"):
            add_png(logger.experiment, prefixed(logger, tag), picture, step)
        elif is_kind(logger, "MLFlowLogger"):
            logger.experiment.log_image(logger.run_id, picture.convert("RGB"), key=prefixed(logger, tag), step=step)
        elif is_kind(logger, "CometLogger"):
            logger.experiment.log_image(picture.convert("RGB"), name=prefixed(logger, tag), step=step)
        else:  # Weights & Biases, and any logger that follows it
            logger.log_image(key=tag, images=[picture.convert("RGB")], step=step)


def log_texts(logger: Any, prefix: str, texts: dict[str, tuple[str, Table]], step: int) -> None:
    """Each is a sentence, above a table that may be empty."""
    if is_kind(logger, "LitLogger"):
        page = "\n\n".join(f"{name}: {_plain(*text)}" for name, text in texts.items())
        logger.experiment[f"{prefix}/text"].append(import_module("litlogger").Text(page), step=step)
        return
    for name, (sentence, table) in texts.items():
        tag = f"{prefix}/{name}"
        if is_kind(logger, "TensorBoardLogger"):
            logger.experiment.add_text(prefixed(logger, tag), _markdown(sentence, table), step)
        elif is_kind(logger, "MLFlowLogger"):
            path = f"{prefixed(logger, tag)}/step-{step}.txt"
            logger.experiment.log_text(logger.run_id, _plain(sentence, table), path)
        elif is_kind(logger, "CometLogger"):
            logger.experiment.log_text(_plain(sentence, table), step, {"name": prefixed(logger, tag)})
        else:  # Weights & Biases takes only tables, so the sentence gets a column
            header, *rows = table or [[]]
            cells = [["" if place else sentence, *row] for place, row in enumerate(rows or [[""] * len(header)])]
            logger.log_text(key=tag, columns=["text", *header], data=cells, step=step)


def _sheet(pictures: list[Image.Image]) -> Image.Image:
    """One beneath another."""
    tops = [0, *accumulate(picture.height + _GAP for picture in pictures)]
    sheet = Image.new("RGB", (max(picture.width for picture in pictures), tops[-1] - _GAP), "white")
    for picture, top in zip(pictures, tops, strict=False):
        sheet.paste(picture.convert("RGB"), (0, top))
    return sheet


def _plain(sentence: str, table: Table) -> str:
    return "\n".join([sentence, *map("\t".join, table)])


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
