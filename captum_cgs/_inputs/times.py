"""Read the time stamps that users give to steps."""

from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._inputs.layout import Layout

Times = tuple[NDArray[Any] | None, ...]


def checked_times(times: Any, layout: Layout, samples: int) -> list[Times]:
    """For each sample, the stamps of each input tensor."""
    if times is None:
        return [()] * samples
    parts = layout.parts
    if not (isinstance(times, tuple) and all(each is None or np.ndim(each) for each in times)):
        times = tuple(None if part.time_dim is None else times for part in parts)
    if len(times) != len(parts):
        raise ValueError(
            f"times is a tuple of {len(times)}, for {len(parts)} input tensor(s). Give stamps for each tensor, or "
            "None for static values; the rows of several samples go in a list."
        )
    by_part = [_by_sample(each, part.steps, samples) for each, part in zip(times, parts, strict=True)]
    return list(zip(*by_part, strict=True))


def _by_sample(times: Any, steps: int, samples: int) -> list[NDArray[Any] | None]:
    if times is None:
        return [None] * samples
    stamps = np.array(times.detach().cpu().numpy() if isinstance(times, Tensor) else times)
    if stamps.shape not in ((steps,), (1, steps), (samples, steps)):
        raise ValueError(
            f"times has shape {stamps.shape}; expected a stamp for each of {steps} steps, or a row of those for each "
            f"of {samples} sample(s). For tuple inputs of several lengths, give a tuple."
        )
    if stamps.dtype.kind not in "Mmiuf":
        stamps = np.array([_plain(stamp) for stamp in stamps.flat]).reshape(stamps.shape)
    stamps = stamps.astype(str) if stamps.dtype == object else stamps  # of several kinds
    return list(np.broadcast_to(stamps, (samples, steps)))


def _plain(stamp: Any) -> Any:
    """As a NumPy time by the local clock, or else as text."""
    if hasattr(stamp, "to_timestamp"):  # a period of pandas
        stamp = stamp.to_timestamp()
    if isinstance(stamp, date):
        return np.datetime64((stamp.replace(tzinfo=None) if isinstance(stamp, datetime) else stamp).isoformat())
    return np.timedelta64(stamp) if isinstance(stamp, timedelta) else str(stamp)
