"""Hand the scalars to `EarlyStopping` and `ModelCheckpoint`, and keep stale ones from them."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning.pytorch import Trainer

from .._base import is_kind


class Monitors:
    """The run's callbacks that monitor a tag under `prefix`.

    Both kinds raise if their tag is missing, and take an old value for a new one. So while it has no
    fresh value, the tag is withdrawn, `EarlyStopping` is not strict, and `ModelCheckpoint` ranks nothing.
    """

    def __init__(self, callbacks: Sequence[Any], prefix: str) -> None:
        monitors = (each for each in callbacks if is_kind(each, "EarlyStopping", "ModelCheckpoint"))
        self._callbacks = [each for each in monitors if (each.monitor or "").startswith(f"{prefix}/")]
        self._paused: list[tuple[Any, str, object]] = []  # a callback, a setting and its value
        self.tags: list[str] = [each.monitor for each in self._callbacks]

    @property
    def are_waiting(self) -> bool:
        return bool(self._paused)

    def check(self, possible: Sequence[str]) -> None:
        """A paused callback cannot complain of a tag that never comes."""
        for each in self._callbacks:
            if each.monitor not in possible:
                raise ValueError(
                    f"{type(each).__name__} monitors {each.monitor!r}, which CGSMaskCallback does not log in this "
                    f"run. Pass one of {', '.join(possible):.600}."
                )

    def publish(self, trainer: Trainer, scalars: Mapping[str, float]) -> None:
        """Make `scalars` the current values. `module.log` would be refused in some hooks, and log them twice."""
        if not (scalars or self._callbacks):
            return
        self.release()
        metrics = trainer.callback_metrics
        metrics.update({tag: torch.tensor(value) for tag, value in scalars.items()})
        for each in self._callbacks:
            if each.monitor not in scalars:
                metrics.pop(each.monitor, None)
                setting, idle = ("strict", False) if is_kind(each, "EarlyStopping") else ("save_top_k", 0)
                self._paused.append((each, setting, getattr(each, setting)))
                setattr(each, setting, idle)

    def release(self) -> None:
        """Give the callbacks their settings back."""
        while self._paused:
            setattr(*self._paused.pop())
