"""Place steps on a picture's horizontal axis, by their times where the explanation has them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from captum_cgs._contents.explanation import ExplanationData
from captum_cgs._contents.formatting import in_whole_units, stamps
from captum_cgs.plots._canvas import whole_ticks
from captum_cgs.plots._choices import Series, short_label

_DATE_FORMATS = ["%Y", "%b", "%b-%d", "%H:%M", "%H:%M", "%S.%f"]  # for ticks that are years apart, months, ...


@dataclass(frozen=True)
class TimeAxis:
    places: list[Series]  # for each input tensor, of each of its steps
    name: str = "step"
    labels: NDArray[Any] | None = None  # times that cannot be placed, such as text, still name their steps

    @classmethod
    def of(cls, why: ExplanationData) -> "TimeAxis":
        parts, times = why.layout.parts, list(why.times or [None] * len(why.layout.parts))
        steps = [np.arange(part.steps, dtype=float) for part in parts]
        timed = {place: each for place, each in enumerate(times) if each is not None and len(each) > 1}
        if not timed or len(timed) < sum(part.steps > 1 for part in parts):
            return cls(steps)
        first = next(iter(timed.values()))
        kinds = {each.dtype.kind.replace("i", "f").replace("u", "f") for each in timed.values()}
        if kinds not in ({"M"}, {"m"}, {"f"}) or not all((each[1:] > each[:-1]).all() for each in timed.values()):
            return cls(steps, "time", first) if all(np.array_equal(first, t) for t in timed.values()) else cls(steps)
        joined, name = np.concatenate(list(timed.values())), "time"
        if kinds == {"M"}:
            joined, name = dates.date2num(joined), ""
        elif kinds == {"m"}:
            joined, unit = in_whole_units(joined)
            name = f"time ({unit})"
        pieces = np.split(joined.astype(float), np.cumsum([len(each) for each in timed.values()]))
        placed = dict(zip(timed, pieces, strict=False))
        return cls([placed.get(place, pieces[0][:1]) for place in range(len(parts))], name)

    def span(self, part: int, start: int, stop: int) -> tuple[float, float]:
        """From half a step before `start` to half a step after `stop - 1`. A static value spans the whole axis."""
        if len(places := self.places[part]) == 1:
            return self.limits
        half = float(np.median(np.diff(places))) / 2
        return places[start] - half, places[stop - 1] + half

    def edges(self, part: int) -> Series:
        """The borders of cells that leave no gap between them."""
        places, (first, last) = self.places[part], self.limits
        return np.array([first, *(places[1:] + places[:-1]) / 2, last])

    @property
    def limits(self) -> tuple[float, float]:
        ends = [self.span(part, 0, len(places)) for part, places in enumerate(self.places) if len(places) > 1]
        return (float(np.min(ends)), float(np.max(ends))) if ends else (-0.5, 0.5)

    def apply(self, ax: Axes) -> None:
        ax.set_xlim(self.limits)
        ax.set_xlabel(self.name, fontsize=9)
        ax.tick_params(axis="x", labelsize=9)
        ax.xaxis.get_offset_text().set_fontsize(9)
        if not self.name:
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)
            formatter = dates.ConciseDateFormatter(locator, formats=_DATE_FORMATS)
            ax.xaxis.set(major_locator=locator, major_formatter=formatter)
        elif self.labels is not None:
            ax.xaxis.set(major_locator=MaxNLocator(4, integer=True), major_formatter=FuncFormatter(self._label))
        elif self.name == "step":
            whole_ticks(ax)

    def _label(self, step: float, _: int) -> str:
        if self.labels is None or not 0 <= step < len(self.labels):
            return ""
        return short_label(stamps(self.labels, [int(step)])[0]).replace("$", r"\$")
