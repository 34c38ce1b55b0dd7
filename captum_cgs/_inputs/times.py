"""Read the time stamps that users give to steps."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._inputs.layout import Layout

# An index only for what NumPy cannot hold: dates with a zone, and periods.
Stamps: TypeAlias = NDArray[Any] | pd.DatetimeIndex | pd.PeriodIndex
Times = tuple[Stamps | None, ...]


def checked_times(times: Any, layout: Layout, samples: int) -> list[Times]:
    """For each sample, the stamps of each input tensor."""
    if times is None:
        return [()] * samples
    parts = layout.parts
    if not (isinstance(times, tuple) and all(each is None or pd.api.types.is_list_like(each) for each in times)):
        times = tuple(None if part.time_dim is None else times for part in parts)
    if len(times) != len(parts):
        raise ValueError(
            f"times is a tuple of {len(times)}, for {len(parts)} input tensor(s). Give stamps for each tensor, or "
            "None for static values; the rows of several samples go in a list."
        )
    by_part = [_by_sample(each, part.steps, samples) for each, part in zip(times, parts, strict=True)]
    return list(zip(*by_part, strict=True))


def instants(times: Stamps) -> NDArray[Any]:
    """To measure time by: zoned dates in UTC, and periods by their start."""
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp().to_numpy()
    return times.tz_convert(None).to_numpy() if isinstance(times, pd.DatetimeIndex) else times


def zone_of(times: Stamps) -> Any:
    return times.tz if isinstance(times, pd.DatetimeIndex) else None


def is_in_months(times: Stamps) -> bool:
    """Whether they are durations in months or years, which no number of seconds equals."""
    return times.dtype.kind == "m" and np.datetime_data(times.dtype)[0] in ("Y", "M")


def has_rows(times: Any) -> bool:
    """Whether there is a row of stamps for each sample, and not one for all."""
    if isinstance(times, pd.Index) or not np.iterable(times):
        return False
    return isinstance(times, pd.DataFrame) or np.ndim(next(iter(times), 0)) > 0


def _by_sample(times: Any, steps: int, samples: int) -> list[Stamps | None]:
    if times is None:
        return [None] * samples
    if isinstance(times, Tensor | pd.DataFrame):
        times = np.asarray(times.detach().cpu() if isinstance(times, Tensor) else times)
    rows = list(times) if has_rows(times) else [times]
    for shape in map(np.shape, rows):
        if shape != (steps,) or len(rows) not in (1, samples):
            raise ValueError(
                f"times has shape {(len(rows), *shape) if has_rows(times) else shape}; expected a stamp for each of "
                f"{steps} steps, or a row of those for each of {samples} sample(s). For tuple inputs of several "
                "lengths, give a tuple."
            )
    return list(map(_typed, rows)) * (samples // len(rows))


def _typed(row: Any) -> Stamps:
    """A copy, as dates, periods, durations, numbers or else text."""
    if isinstance(getattr(row, "dtype", None), pd.DatetimeTZDtype | pd.PeriodDtype):
        return pd.Index(row, copy=True)
    if (stamps := np.array(row.tolist() if isinstance(row, Tensor) else row)).dtype.kind in "Mmiuf":
        return stamps
    missing = pd.isna(stamps)
    zones = [getattr(stamp, "tzinfo", None) for stamp in stamps[~missing]]
    match pd.api.types.infer_dtype(stamps[~missing]):
        case "period":
            return pd.PeriodIndex(stamps)
        case "datetime" if all(zones):  # their offsets may differ
            return pd.to_datetime(stamps, utc=True).tz_convert(zones[0])
        case "datetime" | "date" if not any(zones):
            return np.array(["NaT" if pd.isna(stamp) else stamp.isoformat() for stamp in stamps], "M8")
        case "timedelta":
            return pd.to_timedelta(stamps).to_numpy()
        case "integer" | "floating" | "mixed-integer-float":
            return pd.to_numeric(np.where(missing, np.nan, stamps))
    return np.array(list(map(str, stamps)))
