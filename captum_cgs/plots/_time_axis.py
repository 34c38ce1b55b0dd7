"""Place steps on a picture's horizontal axis, by their times where the explanation has them."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from captum_cgs._inputs.times import instants, is_in_months, zone_of
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.formatting import stamps, whole_unit
from captum_cgs._results.strip import Strip
from captum_cgs.plots._canvas import whole_ticks
from captum_cgs.plots._choices import Series, short_label

_DATE_FORMATS = ["%Y", "%b", "%b-%d", "%H:%M", "%H:%M", "%S.%f"]  # for ticks that are years apart, months, ...


class TimeAxis:
    """One axis for all the input tensors. A static value spans the whole of it."""

    def __init__(self, why: Explanation) -> None:
        self._part_of = why.layout.part_of_feature
        steps = {number: part.steps for number, part in enumerate(why.layout.parts) if part.steps > 1}
        times = [each for number, each in enumerate(why.times) if number in steps and each is not None]
        self.name, places = "step", [np.arange(count, dtype=float) for count in steps.values()]
        self._zone = next(filter(None, map(zone_of, times)), None)
        self._labels = None  # times that cannot be placed, such as text, still name their steps
        if times and len(times) == len(steps):
            if placed := _placed(list(map(instants, times))):
                self.name, places = placed
            elif all(np.array_equal(times[0], each) for each in times):
                self.name, self._labels = "time", times[0]
        self._places = dict(zip(steps, places, strict=True))
        self._step = {number: float(np.median(np.diff(each))) for number, each in self._places.items()}
        ends = [self._span(number, 0, count) for number, count in steps.items()] or [(-0.5, 0.5)]
        self.limits = min(left for left, _ in ends), max(right for _, right in ends)

    def line(self, feature: int, values: Series) -> tuple[Series, Series]:
        """The places and values that draw a feature."""
        if len(values) == 1:
            return np.array(self.limits), values.repeat(2)
        return self._places[self._part_of[feature]], values

    def span(self, strip: Strip) -> tuple[float, float]:
        """From half a step before its first to half a step after its last."""
        part = self._part_of[strip.feature]
        return self._span(part, strip.start, strip.stop) if part in self._places else self.limits

    def apply(self, ax: Axes) -> None:
        ax.set_xlim(self.limits)
        ax.set_xlabel("" if self.name == "date" else self.name, fontsize=9)
        ax.tick_params(axis="x", labelsize=9)
        ax.xaxis.get_offset_text().set_fontsize(9)
        if self.name == "date":
            locator = dates.AutoDateLocator(self._zone, minticks=3, maxticks=7)
            formatter = dates.ConciseDateFormatter(locator, self._zone, formats=_DATE_FORMATS)
            ax.xaxis.set(major_locator=locator, major_formatter=formatter)
        elif self._labels is not None:
            ax.xaxis.set(major_locator=MaxNLocator(4, integer=True), major_formatter=self._label)
        elif self.name == "step":
            whole_ticks(ax)

    def _span(self, part: int, start: int, stop: int) -> tuple[float, float]:
        return self._places[part][start] - self._step[part] / 2, self._places[part][stop - 1] + self._step[part] / 2

    def _label(self, step: float, _: int) -> str:
        if self._labels is None or not 0 <= step < len(self._labels):
            return ""
        return short_label(stamps(self._labels, [int(step)])[0]).replace("$", r"\$")


def _placed(times: list[NDArray[Any]]) -> tuple[str, list[Series]] | None:
    """The axis's name and the times as numbers, if they are of one kind and rise."""
    kinds = {each.dtype.kind for each in times}
    if kinds == {"M"}:
        name, places = "date", [dates.date2num(each) for each in times]
    elif kinds == {"m"} and len(set(map(is_in_months, times))) == 1:
        unit, unit_name = whole_unit(np.concatenate(times))
        name, places = f"time ({unit_name})", [each / unit for each in times]
    elif kinds <= set("iuf"):
        name, places = "time", [each.astype(float) for each in times]
    else:
        return None
    return (name, places) if all((np.diff(each) > 0).all() for each in places) else None
