"""Numbers and times as a person would write them."""

import math
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from captum_cgs._inputs.times import Stamps, instants, is_in_months

_DURATIONS = {"D": "days", "h": "h", "m": "min", "s": "s", "ms": "ms", "us": "µs", "ns": "ns"}
_TELLING = 5000  # stamps at an end of a long series, which show how fine all are
# From how many seconds on a unit is used, its length, and its name.
_PERIODS = (172_800, 86_400, "days"), (7200, 3600, "hours"), (120, 60, "minutes"), (1, 1, "s"), (0, 0.001, "ms")


def number(value: float, unit: str = "", *, beside: float = 0, scale: float = 0, sign: str = "") -> str:
    """Three digits, or as many as tell it from `beside`. Zero if it is a mere rounding error beside that or `scale`."""
    if math.isnan(value):
        return "missing"
    if abs(value) < 1e-4 and (abs(value) < abs(beside) / 1000 or abs(value) < scale / 1000):
        value = 0
    digits = 3
    if math.isfinite(value - beside) and value not in (0, beside):
        digits = int(np.clip(math.log10(abs(value / (value - beside))) + 2, 3, 12))
    text = f"{value:{sign},.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value + 0.0:{sign},.{digits}g}"
    return f"{text} {unit}".rstrip()


def roughly(value: float, unit: str = "") -> str:
    """Two digits, or the whole number."""
    return number(value if abs(value) >= 100 else float(f"{value:.2g}"), unit)


def signed(value: float, unit: str = "", largest: float = 0) -> str:
    """With no more decimals than the `largest` of its kind gets."""
    if math.isnan(value):
        return ""
    if largest:
        value = round(value, max(2 - math.floor(math.log10(largest)), 0))
    return number(value, unit, sign="+" if value else "")


def in_time(seconds: float, *, hertz: bool = True) -> str:
    """A period in the unit that people use for it. Nothing for NaN."""
    if not seconds > 0:
        return ""
    if hertz and seconds < 60:
        return roughly(0.001 / seconds, "kHz") if seconds < 1 / 999.5 else roughly(1 / seconds, "Hz")
    length, name = next((length, name) for least, length, name in _PERIODS if seconds >= least)
    return roughly(seconds / length, name)


def seconds_per_step(stamps: Stamps | None) -> float:
    """NaN unless the times are dates or durations: plain numbers have no unit."""
    if stamps is None or (times := instants(stamps[: 2 * _TELLING])).dtype.kind not in "Mm":
        return math.nan
    if np.datetime_data(times.dtype)[0] in ("Y", "M"):  # which have no fixed length
        times = times.astype(f"{times.dtype.kind}8[s]")
    gaps = np.abs(np.diff(times[~np.isnat(times)]) / np.timedelta64(1, "s"))
    if not len(gaps):
        return math.nan
    usual = np.median(gaps)
    return float(gaps[gaps <= 1.5 * usual].mean())  # months differ, and a night without readings is no step


def number_range(low: float, high: float, unit: str) -> str:
    return f"{number(low, beside=high)} to {number(high, unit, beside=low)}" if low < high else number(low, unit)


def percent(probability: float) -> str:
    """Never 0% or 100%, which would claim certainty."""
    if probability < 0.001:
        return "under 0.1%"
    if probability > 0.999:
        return "over 99.9%"
    return f"{probability:.0%}" if 0.095 < probability < 0.99 else f"{probability:.1%}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: list[str], most: int | None = None) -> str:
    """As in "a, b and c", or "a, b and 5 more"."""
    if most is not None and len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def width_of(text: str) -> int:
    """In columns, of which a Japanese letter takes two."""
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)


def coarsened(times: NDArray[Any]) -> NDArray[Any]:
    """Dates or durations in the largest unit that loses nothing. Other stamps stay as they are."""
    kind = times.dtype.kind
    if kind not in "Mm" or is_in_months(times):
        return times
    codes = ["M", "D", "m", "s", "ms", "us", "ns"] if kind == "M" else list(_DURATIONS)
    candidates = (times.astype(f"{kind}8[{code}]") for code in codes)
    return next((each for each in candidates if np.array_equal(each, times, equal_nan=True)), times)


def whole_unit(durations: NDArray[np.timedelta64]) -> tuple[NDArray[np.timedelta64], str]:
    """The largest unit that divides them all, and its name. Fractions of a second are fine where they add up to one."""
    unit = np.array(1, coarsened(durations).dtype)
    if not is_in_months(durations):
        longest = np.fmax.reduce(np.abs(durations))
        units = (np.array(1, f"m8[{code}]") for code in ("s", "ms", "us"))
        unit = next((each for each in units if unit < each <= longest), unit)
    code, _ = np.datetime_data(unit.dtype)
    return unit, (_DURATIONS | {"Y": "years", "M": "months"}).get(code, code)


def stamps(times: Stamps, steps: list[int]) -> list[str]:
    """The times at `steps`, no finer than the series needs. A date is not said twice in a row."""
    if len(times) > 2 * _TELLING + len(steps):
        kept = np.union1d(np.r_[:_TELLING, len(times) - _TELLING : len(times)], steps)
        return stamps(times[kept], kept.searchsorted(steps).tolist())
    if isinstance(times, pd.DatetimeIndex):
        return _zoned_stamps(times, steps)
    if times.dtype.kind == "m":
        unit, name = whole_unit(times)
        counts = times / unit
        gaps = np.abs(np.diff(counts))
        decimals = math.ceil(-math.log10(gaps.min(initial=1, where=gaps > 0)) - 1e-6)  # enough to tell steps apart
        texts = (np.format_float_positional(counts[step], decimals, trim="-") for step in steps)
        return ["unknown" if text == "nan" else f"{text} {name}" for text in texts]
    if times.dtype.kind == "f":
        whole_digits = len(f"{np.abs(times[steps]).max():.0f}")
        digits = max(min(np.finfo(times.dtype).precision, 12), whole_digits)
        return ["unknown" if np.isnan(times[step]) else f"{times[step]:.{digits}g}" for step in steps]
    if times.dtype.kind != "M":
        return [str(times[step]) for step in steps]
    first, *later = ("unknown" if np.isnat(time) else str(time).replace("T", " ") for time in coarsened(times)[steps])
    return [first, *(text.removeprefix(first.split()[0] + " ") for text in later)]


def _zoned_stamps(times: pd.DatetimeIndex, steps: list[int]) -> list[str]:
    """By the local clock. The zone is named at the end, and wherever the clocks change before the next."""
    clock = coarsened(times.tz_localize(None).to_numpy())
    texts = stamps(clock, steps)
    if np.datetime_data(clock.dtype)[0] in ("M", "D"):
        return texts
    zones = ["" if time is pd.NaT else time.tzname() or time.strftime("%z") for time in times[steps]]
    following = [*zones[1:], None]
    named = ["" if zone == then else zone for zone, then in zip(zones, following, strict=True)]
    return [f"{text} {zone}".strip() for text, zone in zip(texts, named, strict=True)]


def continued(times: Stamps, count: int) -> Stamps | None:
    """The next `count` stamps, if these are evenly spaced in time or on the calendar."""
    if len(times) < 2 or times.dtype.kind == "U" or pd.isna(times).any():
        return None
    if isinstance(times, pd.PeriodIndex):
        ordinals = continued(times.asi8, count)
        return None if ordinals is None else pd.PeriodIndex.from_ordinals(ordinals, freq=times.freq)
    if isinstance(times, pd.DatetimeIndex):
        clock = times.tz_localize(None).to_numpy()
        if (clock[1] - clock[0]) >= np.timedelta64(1, "D") and (days := continued(clock, count)) is not None:
            return pd.DatetimeIndex(days).tz_localize(times.tz, np.ones(count, bool), nonexistent="shift_forward")
        later = continued(instants(times), count)
        return None if later is None else pd.DatetimeIndex(later, tz="UTC").tz_convert(times.tz)
    gaps = np.diff(times := coarsened(times))  # months are even only when counted as months
    if gaps[0].astype(float) <= 0:
        return None
    if np.allclose(gaps / gaps[0], 1):
        return times[-1] + gaps[0] * np.arange(1, count + 1)
    if times.dtype.kind == "M" and len(times) > 2 and (frequency := pd.infer_freq(pd.DatetimeIndex(times))):
        return pd.date_range(times[-1], periods=count + 1, freq=frequency)[1:].to_numpy()  # such as business days
    return None
