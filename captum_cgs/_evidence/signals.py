"""Signal processing: pure functions of a series, or of a grid with a series in each row."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from captum_cgs.search._space import Floats

_WIDEST_WINDOW = 32  # values on either side of a step; a longer window is thinned
_NEAREST_CYCLES = 6
_MOST_RELATED = 128  # series
_SHORTEST_PAUSE, _MOST_LAGS = 6, 4096


def quantiles(grid: Floats, shares: list[float]) -> Floats:
    """(series, shares): values that each series has, NaN aside. Zero for a series with none."""
    known = np.maximum(grid.shape[1] - np.isnan(grid).sum(1, keepdims=True), 1)
    found = np.sort(grid)[np.arange(len(grid))[:, None], np.rint((known - 1) * shares).astype(int)]
    return np.where(np.isnan(found), 0, found)


def running_median(grid: Floats, window: float) -> Floats:
    """Over that share of the series; near an end, over the first or last such window. Or its median, if it is short."""
    steps = grid.shape[1]
    if (half := int(steps * window / 2)) < 2:
        return np.broadcast_to(quantiles(grid, [0.5]), grid.shape)
    stride = 1 + half // _WIDEST_WINDOW
    half //= stride
    medians = np.sort(sliding_window_view(grid[:, ::stride], 2 * half + 1, 1))[..., half]
    return medians.take(np.arange(steps) // stride - half, 1, mode="clip")


def autocorrelation(grid: Floats) -> Floats:
    """Of each series about its mean, at each lag, over the steps that overlap there."""
    steps = grid.shape[1]
    power = np.abs(np.fft.rfft(grid - grid.mean(1, keepdims=True), 2 * steps)) ** 2
    means = np.fft.irfft(power)[:, :steps] / np.arange(steps, 0, -1)
    return means / (means[:, :1] + 1e-300)


def likely_periods(grid: Floats, least: float, cycles: float) -> dict[int, list[float]]:
    """By series, the lags at which its autocorrelation peaks above `least` and all earlier peaks, the best first."""
    if (longest := int(grid.shape[1] / cycles)) < 4:
        return {}
    centred = grid - quantiles(grid, [0.5])
    likeness = autocorrelation(np.sign(centred) * np.sqrt(np.abs(centred)))  # so that one large event hides no cycle
    before, at, after = (likeness[:, shift : shift + longest] for shift in range(3))
    stands_out = at > np.maximum(np.minimum.accumulate(at, 1), 0) + least
    peaks = at * (stands_out & (at > before) & (at >= after))
    found: dict[int, list[float]] = {}
    for series, lag in np.argwhere((peaks > 0) & (peaks == np.maximum.accumulate(peaks, 1))).tolist():
        found.setdefault(series, []).insert(0, _refined(likeness[series], lag + 1))
    return found


def _refined(likeness: Floats, lag: int) -> float:
    """The period to a fraction of a step, from parabolas through the peaks at `lag` and at its multiples."""
    period = float(lag)
    for turns in (1, 2, 4):
        if turns > 1 and turns * period > 0.6 * len(likeness):
            break
        near = round(turns * period)
        near += int(likeness[near - 1 : near + 2].argmax()) - 1
        left, top, right = likeness[near - 1 : near + 2].tolist()
        if left < top > right:
            period = (near + (right - left) / (2 * (2 * top - left - right))) / turns
    return period


def usual_cycle(series: Floats, period: float) -> Floats:
    """At each step, the median of the same phase in the nearest other cycles."""
    turns = np.outer(np.arange(1, _NEAREST_CYCLES + 1), [-1, 1]).ravel()
    places = np.arange(len(series))[:, None] + np.rint(turns * period).astype(int)
    is_inside = (places >= 0) & (places < len(series))
    others = np.where(is_inside & (is_inside.cumsum(1) <= _NEAREST_CYCLES), series.take(places, mode="clip"), np.nan)
    return quantiles(others, [0.5])[:, 0]


def without_pause(grid: Floats, still: float) -> Floats:
    """Where a series pauses for far longer than anywhere else, it goes on as it does elsewhere.

    It pauses where its steps are under that share of its usual one.
    """
    filled, steps = grid.copy(), grid.shape[1]
    for series, moves in zip(filled, np.abs(np.diff(grid)), strict=True):
        usual = np.nansum(moves**3) / np.nansum(moves**2)  # by energy, or the quiet between pulses would set it
        is_still = moving_mean(np.where(np.isnan(moves), usual, moves), 2) < still * usual
        pauses = np.flatnonzero(np.diff(is_still, prepend=False, append=False)).reshape(-1, 2)
        lengths = np.sort(np.append(np.diff(pauses), [0, 0]))
        if max(_SHORTEST_PAUSE, 1.5 * lengths[-2]) <= lengths[-1] < steps / 2:
            start, stop = (pauses[np.diff(pauses).argmax()] + [-1, 2]).clip(0, steps)
            series[start:stop] = series.take(np.arange(start, stop) + _best_lag(series, start, stop), mode="wrap")
    return filled


def _best_lag(series: Floats, start: int, stop: int) -> int:
    """To another stretch of that length, whose surroundings are most like those of this one."""
    length = stop - start
    reach = np.unique(np.linspace(1, length / 2, _WIDEST_WINDOW).astype(int))
    around = np.concatenate([start - reach, stop - 1 + reach])
    lags = np.arange(length, max(len(series) - length, length + 1))[:_MOST_LAGS]
    misfits = np.abs(series.take(around + lags[:, None], mode="wrap") - series.take(around, mode="wrap"))
    return int(lags[np.nan_to_num(misfits, nan=1e30).sum(1).argmin()])


def fitted_to_others(grid: Floats, most_unexplained: float) -> Floats:
    """At each step, the series that strays most from what the others predict is set to that prediction.

    The grid itself, unless some series can be predicted to within that share of its variance.
    """
    spread = grid.std(1, keepdims=True)
    if not (varies := np.ptp(grid, 1) > 0).all():
        fitted, others = grid.copy(), grid[varies]
        fitted[varies] = own = fitted_to_others(others, most_unexplained)
        return grid if own is others else fitted
    count, steps = grid.shape
    if not 3 <= count <= steps / 4 or count > _MOST_RELATED:
        return grid
    usual = scaled = grid / spread
    for _ in range(3):  # each fit leaves out the steps that the last one found strangest
        centre = usual.mean(1, keepdims=True)
        precision = np.linalg.inv((usual - centre) @ (usual - centre).T / usual.shape[1] + 1e-4 * np.eye(count))
        if precision.diagonal().max() * most_unexplained < 1:
            return grid
        strays = precision @ (scaled - centre)
        usual = scaled[:, (strays * (scaled - centre)).sum(0).argsort()[: 2 * steps // 3]]
    weights = precision.diagonal()[:, None]
    is_worst = np.arange(count)[:, None] == (strays**2 / weights).argmax(0)
    return grid - is_worst * strays / weights * spread


def bands(series: Floats, octaves: float, cycles: float) -> Floats:
    """Overlapping bands of the cosine transform, which add up to the series. The first repeats under `cycles` times."""
    steps = len(series)
    places = np.log2(np.maximum(np.arange(steps + 1) / (2 * cycles), 1e-9)) / octaves + 0.5
    last = max(int(places[-1]), 0)
    spectrum, places = np.fft.rfft(np.concatenate([series, series[::-1]])), places.clip(0, last)
    return np.stack([np.fft.irfft(spectrum * (1 - np.abs(places - band)).clip(0))[:steps] for band in range(last + 1)])


def peak(series: Floats) -> tuple[float, float, float]:
    """The period of the spectrum's peak, the share of the energy near it, and its height over the rest's usual one."""
    steps = len(series)
    size = max(steps, min(8 * steps, 2**15))  # padding places the peak of a short series more finely
    power = np.abs(np.fft.rfft(series * np.sin(np.pi * (np.arange(steps) + 0.5) / steps), size)) ** 2
    power /= power.sum() or 1
    top = max(int(power.argmax()), 1)
    height, reach = power[top], int(max(1.5 * size / steps, 0.08 * top))
    power[max(top - reach, 0) : top + reach + 1] = 0
    return size / top, float(1 - power.sum()), float(height * power.sum() / (power @ power + 1e-300))


def envelope(series: Floats) -> Floats:
    """The size of an oscillation at each step, whatever its phase: the modulus of the analytic signal."""
    return 2 * np.abs(np.fft.ifft(np.fft.rfft(series, 2 * len(series)), 2 * len(series))[: len(series)])


def moving_mean(series: Floats, reach: int) -> Floats:
    """Over the steps within `reach` of each."""
    sums, steps = np.concatenate([[0], series.cumsum()]), np.arange(len(series))
    first, stop = np.maximum(steps - reach, 0), np.minimum(steps + reach + 1, len(series))
    return (sums[stop] - sums[first]) / (stop - first)
