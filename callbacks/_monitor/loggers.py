"""Send scalars, pictures and text to each kind of logger, through its own interface."""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from PIL.Image import Image

from .._base import is_kind
from .._foreign import add_png, prefixed

Table = Sequence[Sequence[str]]  # its first row is the header


class Dashboard:
    """Any logger. It gets pictures if it has the `log_image` of Weights & Biases' logger."""

    def __init__(self, logger: Any) -> None:
        self.logger = logger

    @staticmethod
    def of(logger: Any) -> "Dashboard":
        return next((kind for name, kind in _KINDS.items() if is_kind(logger, name)), Dashboard)(logger)

    @property
    def takes_pictures(self) -> bool:
        return self.takes_text or hasattr(self.logger, "log_image")

    @property
    def takes_text(self) -> bool:
        return type(self) is not Dashboard

    def scalars(self, values: dict[str, float], step: int) -> None:
        self.logger.log_metrics(values, step)

    def picture(self, tag: str, picture: Image, step: int) -> None:
        self.logger.log_image(key=tag, images=[picture.convert("RGB")], step=step)

    def text(self, tag: str, sentence: str, table: Table, step: int) -> None:
        """Log a sentence, above a table that may be empty."""
        raise NotImplementedError


class _TensorBoard(Dashboard):
    def picture(self, tag: str, picture: Image, step: int) -> None:
        add_png(self.logger.experiment, prefixed(self.logger, tag), picture, step)

    def text(self, tag: str, sentence: str, table: Table, step: int) -> None:
        self.logger.experiment.add_text(prefixed(self.logger, tag), _markdown(sentence, table), step)


class _MLflow(Dashboard):
    def scalars(self, values: dict[str, float], step: int) -> None:
        super().scalars({self._key(tag): value for tag, value in values.items()}, step)

    def picture(self, tag: str, picture: Image, step: int) -> None:
        key = prefixed(self.logger, tag)
        self.logger.experiment.log_image(self.logger.run_id, picture.convert("RGB"), key=key, step=step)

    def text(self, tag: str, sentence: str, table: Table, step: int) -> None:
        path = f"{prefixed(self.logger, tag)}/step-{step}.txt"
        self.logger.experiment.log_text(self.logger.run_id, _plain(sentence, table), path)

    @staticmethod
    def _key(tag: str) -> str:
        """MLflow's keys are paths in ASCII. Lightning drops other characters, which would merge features."""
        start, share, name = tag.partition("/share/")
        return start + share + re.sub(r"[^\w -]", lambda found: f"_{ord(found[0]):x}_", name, flags=re.ASCII)


class _Comet(Dashboard):
    def picture(self, tag: str, picture: Image, step: int) -> None:
        self.logger.experiment.log_image(picture.convert("RGB"), name=prefixed(self.logger, tag), step=step)

    def text(self, tag: str, sentence: str, table: Table, step: int) -> None:
        self.logger.experiment.log_text(_plain(sentence, table), step, {"name": prefixed(self.logger, tag)})


class _Lit(Dashboard):
    def picture(self, tag: str, picture: Image, step: int) -> None:
        self.logger.experiment[tag].append(import_module("litlogger").Image(picture.convert("RGB")), step=step)

    def text(self, tag: str, sentence: str, table: Table, step: int) -> None:
        self.logger.experiment[tag].append(import_module("litlogger").Text(_plain(sentence, table)), step=step)


class _Wandb(Dashboard):
    def text(self, tag: str, sentence: str, table: Table, step: int) -> None:
        header, *rows = table or [["text"], [sentence]]
        self.logger.log_text(key=tag, columns=list(header), data=[list(row) for row in rows], step=step)


_KINDS = {
    "TensorBoardLogger": _TensorBoard,
    "MLFlowLogger": _MLflow,
    "CometLogger": _Comet,
    "LitLogger": _Lit,
    "WandbLogger": _Wandb,
}


def _plain(sentence: str, table: Table) -> str:
    return "\n".join([sentence, *map("\t".join, table)])


def _markdown(sentence: str, table: Table) -> str:
    def literal(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>&|#]", lambda found: f"&#{ord(found[0])};", " ".join(text.split()))

    rows = [f"| {' | '.join(map(literal, row))} |" for row in table]
    rule = ["| --- " * len(table[0]) + "|"] if table else []
    return "\n".join([literal(sentence), "", *rows[:1], *rule, *rows[1:]])
