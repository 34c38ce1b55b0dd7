"""Talk between the processes of a run. Every process must make the same calls."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch.distributed as dist
from lightning.pytorch import Trainer

from ._base import is_kind

Value = TypeVar("Value")

_SHARDED = ("FSDPStrategy", "XLAFSDPStrategy", "ModelParallelStrategy")


def from_all(trainer: Trainer, value: Value) -> list[Value]:
    if trainer.world_size == 1 or not dist.is_initialized():
        return [value]
    values: list[Any] = [None] * trainer.world_size
    dist.all_gather_object(values, value)
    return values


def in_all(trainer: Trainer, function: Callable[[], Value]) -> list[Value]:
    """Each process's result. If one of them raises, all do, so that none is left waiting."""
    try:
        own: Value | Exception = function()
    except Exception as error:
        own = error
    results = []
    for result in from_all(trainer, own):
        if isinstance(result, Exception):
            raise own if isinstance(own, Exception) else result
        results.append(result)
    return results


def in_first(trainer: Trainer, function: Callable[[], Value]) -> Value:
    return cast(Value, in_all(trainer, lambda: function() if trainer.is_global_zero else None)[0])


def refuse_sharded_models(trainer: Trainer) -> None:
    """A sharded model needs all processes in every call, so searches of unequal length would hang."""
    strategy = trainer.strategy
    if is_kind(strategy, *_SHARDED) or getattr(strategy, "zero_stage_3", False):
        raise ValueError(
            f"strategy is {type(strategy).__name__}, which shards the model; captum-cgs needs a whole copy in "
            'each process. Use strategy="ddp", or explain a checkpoint afterwards.'
        )
