"""Pictures for loggers, drawn with Pillow: matplotlib would take longer than the search.

They hold indices into one palette, which makes them several times faster to compress. An index is a ground, which is
white or a shade of a strip's colour, plus an amount of ink.
"""

import textwrap
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_rgb
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from captum_cgs._results.explanation import Explanation
from captum_cgs._results.formatting import stamps
from captum_cgs.plots import _choices
from captum_cgs.plots._choices import AGAINST, INK, SALIENT, Range, Series
from captum_cgs.plots._time_axis import TimeAxis

# TensorBoard shows pictures at about half of this size, so the text is large.
_WIDTH, _LINE, _FONT_SIZE = 440, 23, 19  # of the plotted area, of a line of text, and of its letters
_MARGIN, _LANES = 60, 8
_OVERSAMPLING = 2
_INKS, _SHADES = 8, 15  # amounts of ink on each ground, and grounds of each colour
_FULL_INK, _FAINT_INK, _RULE_INK = _INKS - 1, 3, 1

Ground = int | NDArray[np.uint8]


def mask_picture(why: Explanation) -> Image.Image:
    """A pixel for each cell, a row for each feature: white where salient, black elsewhere."""
    return Image.fromarray(255 * why.layout.padded(np.concatenate(why.by_feature(why.mask))).astype(np.uint8))


def series_picture(why: Explanation, title: str) -> Image.Image:
    """The features that matter, beside their baselines and under their strips."""
    features, axis = _choices.shown_features(why)[:_LANES], TimeAxis(why)
    names = [why.feature_names[feature] for feature in features]
    canvas = _Canvas(names, f"{title} {_choices.folded_note(why, features)}", axis.limits)
    longest = int(why.layout.steps.argmax())
    places, _ = axis.line(longest, why.series[longest])
    times = None if axis.name == "step" else why.times_of(longest)
    ticks = _ticks(why.layout.steps[longest], 5 if times is None else 2)
    labels = map(str, ticks) if times is None else stamps(times, ticks)
    canvas.label_axis("step" if times is None else "time", places[ticks], labels)
    for shade in _choices.shades(why, features):
        canvas.shade(shade.lane, *axis.span(shade.strip), _ground(shade.colour, shade.opacity))
    for lane, feature in enumerate(features):
        given, usual = why.series[feature], why.baseline_series[feature]
        scale = _choices.value_range(given, usual)
        for values, ink in ((usual, _FAINT_INK), (given, _FULL_INK)):
            canvas.line(*axis.line(feature, _choices.lane_heights(lane, values, scale)), ink)
    return canvas.finished()


def shares_picture(rows: Sequence[tuple[str, list[float]]], steps: list[int], title: str, warns: bool) -> Image.Image:
    """A lane for each feature, darker at the steps when its share was higher, and its share now as a number."""
    names, limits, ticks = [name for name, _ in rows], (-0.5, len(steps) - 0.5), _ticks(len(steps), 5)
    canvas = _Canvas(names, title, limits, title_lines=2, title_ground=_ground(SALIENT, 0.4 if warns else 0))
    canvas.label_axis("step", ticks, [str(steps[tick]) for tick in ticks])
    columns = np.arange(_WIDTH) * len(steps) // _WIDTH
    for lane, (_, shares) in enumerate(rows):
        canvas.shade(lane, *limits, _ground(SALIENT, np.array(shares)[columns]))
        canvas.write(f"{shares[-1]:.0%}", canvas.left + _WIDTH + 5, canvas.middle(lane))
    return canvas.finished()


class _Canvas:
    """A title on top, a named lane for each feature, and an axis below. Lanes span the axis's `limits`."""

    def __init__(
        self, names: list[str], title: str, limits: Range, title_lines: int = 4, title_ground: Ground = 0
    ) -> None:
        names, self._limits = list(map(_choices.short_label, names)), limits
        self._lane = min(max(300 // len(names), _LINE), 70)
        self.left, self._top = 20 + max(_text(name).shape[1] for name in ["time", *names]), title_lines * _LINE + 10
        self._bottom = self._top + self._lane * len(names)
        self._ink = np.zeros((self._bottom + _LINE + 8, self.left + _WIDTH + _MARGIN), np.uint8)
        self._ground = np.zeros_like(self._ink)
        self._lines = Image.new("L", (_WIDTH * _OVERSAMPLING, self._lane * len(names) * _OVERSAMPLING))
        self._ground[: self._top - 4] = title_ground
        for number, line in enumerate(textwrap.wrap(title, self._ink.shape[1] // 11, max_lines=title_lines)):
            left = 6
            for word in line.split():  # words recur, so few are rendered anew
                self.write(word, left, 3 + number * _LINE)
                left += _text(word).shape[1] + 6
        for lane, name in enumerate(names):
            self.write(name, self.left - 7 - _text(name).shape[1], self.middle(lane))
        self._ink[self._top : self._bottom + 1 : self._lane, self.left : self.left + _WIDTH] = _RULE_INK

    def middle(self, lane: int) -> int:
        """The top of a line of text in the middle of `lane`."""
        return self._top + lane * self._lane + (self._lane - _LINE) // 2

    def write(self, text: str, left: int, top: int) -> None:
        area = self._ink[top : top + _LINE, left : left + _text(text).shape[1]]
        np.maximum(area, _text(text)[:, : area.shape[1]], out=area)

    def label_axis(self, name: str, places: Iterable[float], labels: Iterable[str]) -> None:
        self.write(name, 6, self._bottom + 4)
        for place, label in zip(places, labels, strict=True):
            width = _text(label).shape[1]
            left = min(max(round(self._pixels(place) - width / 2), -10), _WIDTH + _MARGIN - width)
            self.write(label, max(self.left + left, 0), self._bottom + 4)

    def shade(self, lane: int, start: float, stop: float, ground: Ground) -> None:
        top, left = self._top + lane * self._lane, min(round(self._pixels(start)), _WIDTH - 2)
        right = max(round(self._pixels(stop)), left + 2)
        self._ground[top + 1 : top + self._lane, self.left + left : self.left + right] = ground

    def line(self, places: Series, heights: Series, ink: int) -> None:
        """`heights` are in lanes. Missing ones leave a gap."""
        places, heights = _choices.thinned(places, heights)
        points = np.column_stack([self._pixels(places), (heights + 0.5) * self._lane]) * _OVERSAMPLING
        ends = np.flatnonzero(np.diff(np.isfinite(heights), prepend=False, append=False))
        for start, stop in ends.reshape(-1, 2):
            piece = points[start:stop] if stop - start > 1 else np.add(points[start], [[-2, 0], [2, 0]])  # a short dash
            ImageDraw.Draw(self._lines).line(piece.ravel().tolist(), ink, 2 * _OVERSAMPLING)

    def _pixels(self, places: Any) -> Any:
        first, last = self._limits
        return (places - first) / (last - first) * _WIDTH

    def finished(self) -> Image.Image:
        area = self._ink[self._top : self._bottom, self.left : self.left + _WIDTH]
        np.maximum(area, np.asarray(self._lines.reduce(_OVERSAMPLING)), out=area)
        picture = Image.fromarray(self._ground * _INKS + self._ink)
        picture.putpalette(_palette())
        return picture


def _ground(colour: str, opacity: float | Series) -> Ground:
    return np.round(np.multiply(opacity, _SHADES)).astype(np.uint8) + (_SHADES + 1) * (colour == AGAINST)


def _ticks(count: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, most).round().astype(int)).tolist()


@lru_cache(maxsize=512)
def _text(text: str) -> NDArray[np.uint8]:
    stencil = Image.new("L", (int(_font().getlength(text)) + 1, _LINE))
    ImageDraw.Draw(stencil).text((0, 0), text, _FULL_INK, _font())
    return np.asarray(stencil)


@cache
def _palette() -> bytes:
    grounds = np.concatenate([np.linspace(to_rgb("white"), to_rgb(each), _SHADES + 1) for each in (SALIENT, AGAINST)])
    return (255 * np.linspace(grounds, to_rgb(INK), _INKS, axis=1)).round().astype(np.uint8).tobytes()


@cache
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(f"{mpl.get_data_path()}/fonts/ttf/DejaVuSans.ttf", _FONT_SIZE)
