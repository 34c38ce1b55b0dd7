"""Numbers and times as a person would write them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DURATIONS = {"D": "days", "h": "h", "m": "min", "s": "s", "ms": "ms", "us": "µs", "ns": "ns"}


def number(value: float, unit: str = "", *, beside: float = 0, sign: str = "") -> str:
    """Three digits, or as many as tell it from `beside`."""
    if math.isnan(value):
        return "missing"
    digits = 3
    if math.isfinite(value - beside) and value not in (0, beside):
        digits = int(np.clip(math.log10(abs(value / (value - beside))) + 2, 3, 7))
    text = f"{value:{sign},.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value + 0.0:{sign},.{digits}g}"
    return f"{text} {unit}".rstrip()


def signed(value: float, unit: str = "") -> str:
    return "" if math.isnan(value) else number(value, unit, sign="+")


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


def coarsened(times: NDArray[Any]) -> NDArray[Any]:
    """Dates or durations in the largest unit that loses nothing. Other stamps stay as they are."""
    kind = times.dtype.kind
    if kind not in "Mm":
        return times
    codes = ["M", "D", "m", "s", "ms", "us", "ns"] if kind == "M" else list(_DURATIONS)
    candidates = (times.astype(f"{kind}8[{code}]") for code in codes)
    return next((each for each in candidates if np.array_equal(each, times, equal_nan=True)), times)


def whole_unit(durations: NDArray[np.timedelta64]) -> tuple[NDArray[np.timedelta64], str]:
    """The largest unit that divides them all, and its name."""
    unit = np.array(1, coarsened(durations).dtype)
    code, _ = np.datetime_data(unit.dtype)
    return unit, _DURATIONS.get(code, code)


def stamps(times: NDArray[Any], steps: list[int]) -> list[str]:
    """The times at `steps`, no finer than the series needs. A date is not said twice in a row."""
    if times.dtype.kind == "m":
        unit, name = whole_unit(times)
        return [f"{times[step] / unit:.0f} {name}" for step in steps]
    if times.dtype.kind == "f":
        whole_digits = len(f"{np.abs(times[steps]).max():.0f}")
        digits = max(min(np.finfo(times.dtype).precision, 12), whole_digits)
        return [f"{times[step]:.{digits}g}" for step in steps]
    if times.dtype.kind != "M":
        return [str(times[step]) for step in steps]
    first, *later = ("unknown" if np.isnat(time) else str(time).replace("T", " ") for time in coarsened(times)[steps])
    return [first, *(text.removeprefix(first.split()[0] + " ") for text in later)]
