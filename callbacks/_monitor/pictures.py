"""Pictures for loggers, drawn with Pillow: matplotlib would take longer than the search.

They hold indices into one palette, which makes them several times faster to compress.
"""

import textwrap
from collections.abc import Sequence
from functools import lru_cache

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_rgb
from PIL import Image, ImageDraw, ImageFont

from captum_cgs._results.explanation import Explanation
from captum_cgs.plots._choices import (
    INK,
    MAX_LANES,
    SALIENT,
    SERIES,
    lane_lines,
    short_label,
    shown_features,
    value_range,
)

# TensorBoard shows pictures at about half of this size, so the text is large.
_WIDTH, _LINE, _FONT_SIZE = 440, 23, 19  # of the plotted area, of a line of text, and of its letters
_TITLE_LINES = 3
_OVERSAMPLING = 2

# The palette is four ramps of 64 colours. These are their first indices.
_ON_WHITE, _ON_STRIP, _TEXT, _HEAT = range(0, 256, 64)
_RULE = _TEXT + 9


def mask_picture(explanation: Explanation) -> Image.Image:
    """A pixel for each cell, a row for each feature: white where salient, black elsewhere."""
    rows = explanation.by_feature(explanation.mask)
    pixels = np.zeros((len(rows), max(map(len, rows))), np.uint8)
    for target, row in zip(pixels, rows, strict=True):
        target[: len(row)] = 255 * row
    return Image.fromarray(pixels)


class SeriesPicture:
    """One sample's series under its strips. The series stays the same, so it is drawn once."""

    def __init__(self) -> None:
        self._features: list[int] = []

    def __call__(self, explanation: Explanation) -> Image.Image:
        if (features := shown_features(explanation)) != self._features:
            self._features = features
            self._draw_series(explanation)
        picture, frame = self._background.copy(), self._frame
        step_width = _WIDTH / int(explanation.layout.steps.max())
        for strip in explanation.strips:
            if strip.feature in features:
                box = frame.box(features.index(strip.feature), strip.start * step_width, strip.stop * step_width)
                picture.paste(self._shaded.crop(box), box)
        label = "" if explanation.label is None else f"Label: {short_label(explanation.label)}. "
        return frame.finished(picture, label + explanation.summary)

    def _draw_series(self, explanation: Explanation) -> None:
        self._frame = frame = _Frame([explanation.feature_names[feature] for feature in self._features])
        everything = explanation.by_feature(explanation.inputs)
        series, steps = [everything[feature] for feature in self._features], int(explanation.layout.steps.max())
        size = np.array([_WIDTH, frame.lane * len(series)])
        ink = Image.new("L", tuple(size * _OVERSAMPLING))
        pen = ImageDraw.Draw(ink)
        for line in lane_lines(series, [value_range(values) for values in series]):
            points = (line + 0.5) / [steps, len(series)] * size * _OVERSAMPLING
            for piece in np.split(points, np.flatnonzero(~np.isfinite(points[:, 1]))):
                pen.line(piece[np.isfinite(piece[:, 1])].ravel().tolist(), 255, 2 * _OVERSAMPLING)
        levels = np.asarray(ink.reduce(_OVERSAMPLING)) // 4
        self._background = frame.blank("step", {(step + 0.5) / steps: step for step in _ticks(steps)})
        self._shaded, corner = self._background.copy(), (frame.left, frame.top)
        self._shaded.paste(Image.fromarray(levels + _ON_STRIP), corner)
        self._background.paste(Image.fromarray(levels + _ON_WHITE), corner, Image.fromarray(levels > 0))


def shares_picture(names: Sequence[str], steps: list[int], shares: list[list[float]]) -> Image.Image:
    """A row for each feature and a column for each explanation, darker where more of the masks lie."""
    table = np.array(shares).T
    shown = np.sort(np.argsort(-table.max(1), kind="stable")[:MAX_LANES])
    frame = _Frame([names[feature] for feature in shown])
    picture = frame.blank("global step", {(i + 0.5) / len(steps): steps[i] for i in _ticks(len(steps))})
    colours = (_HEAT + 63 * table[shown] / (table.max() or 1)).round().astype(np.uint8)
    heat = Image.fromarray(colours).resize((_WIDTH, frame.lane * len(shown)), Image.Resampling.NEAREST)
    picture.paste(heat, (frame.left, frame.top))
    leader = int(table[:, -1].argmax())
    now = f" Now {short_label(names[leader])} leads, with {table[leader, -1]:.0%}." if table[leader, -1] else ""
    return frame.finished(
        picture, f"Each feature's share of the masks, from 0% (white) to {table.max():.0%} (darkest).{now}"
    )


class _Frame:
    """A title on top, a named lane for each feature, and an axis below."""

    def __init__(self, names: list[str]) -> None:
        self.names = [short_label(name) for name in names]
        self.lane = int(np.clip(300 // len(names), _LINE, 70))
        self.left = 20 + max(_text(name).width for name in ["global step", *self.names])
        self.top = _TITLE_LINES * _LINE + 6

    def box(self, lane: int, left: float, right: float) -> tuple[int, int, int, int]:
        top, start = self.top + lane * self.lane, self.left + round(left)
        return start, top + 1, max(self.left + round(right), start + 1), top + self.lane

    def blank(self, axis: str, ticks: dict[float, int]) -> Image.Image:
        bottom = self.top + self.lane * len(self.names)
        picture = Image.new("L", (self.left + _WIDTH + 30, bottom + _LINE + 8), _ON_WHITE)
        for lane, name in enumerate(self.names):
            top = self.top + lane * self.lane
            picture.paste(_text(name), (self.left - 7 - _text(name).width, top + (self.lane - _LINE) // 2))
            picture.paste(_RULE, (self.left, top + self.lane, self.left + _WIDTH, top + self.lane + 1))
        picture.paste(_text(axis), (self.left - 18 - _text(axis).width, bottom + 4))
        for place, value in ticks.items():
            text = _text(str(value))
            picture.paste(text, (self.left + round(place * _WIDTH) - text.width // 2, bottom + 4))
        return picture

    def finished(self, picture: Image.Image, title: str) -> Image.Image:
        lines = textwrap.wrap(title, picture.width // 11, max_lines=_TITLE_LINES)
        for number, line in enumerate(lines):
            left = 6
            for word in map(_text, line.split()):  # words recur, so few are rendered anew
                picture.paste(word, (left, 3 + number * _LINE))
                left += word.width + 6
        picture.putpalette(_palette())
        return picture


def _ticks(count: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, 5).round().astype(int)).tolist()


@lru_cache(maxsize=256)
def _text(text: str) -> Image.Image:
    stencil = Image.new("L", (int(_font().getlength(text)) + 1, _LINE))
    ImageDraw.Draw(stencil).text((0, 0), text, 255, _font())
    return Image.fromarray(np.asarray(stencil) // 4 + _TEXT)


@lru_cache(maxsize=1)
def _palette() -> bytes:
    white, salient, series, ink = np.array([to_rgb(colour) for colour in ("white", SALIENT, SERIES, INK)])
    ramps = [
        np.linspace(*ends, 64) for ends in ((white, series), (0.45 * white + 0.55 * salient, series), (white, ink))
    ]
    ramps.append(mpl.colormaps["Blues"](np.linspace(0, 1, 64))[:, :3])
    return (255 * np.concatenate(ramps)).round().astype(np.uint8).tobytes()


@lru_cache(maxsize=1)
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(f"{mpl.get_data_path()}/fonts/ttf/DejaVuSans.ttf", _FONT_SIZE)
