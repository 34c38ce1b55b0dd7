"""A picture of text and lanes, drawn from the top down with Pillow: matplotlib would take longer than the search.

It holds indices into one palette, which makes it several times faster to compress. An index is a ground, which is
white or a shade of a strip's colour, plus an amount of ink.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_rgb
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from captum_cgs.plots._canvas import wrapped
from captum_cgs.plots._choices import AGAINST, INK, SALIENT, Range, Series, thinned
from captum_cgs.plots._lettering import font_for

# TensorBoard's cards have a fixed height, and show this at half its size. So the text is large.
WIDTH, HEIGHT, LINE, _FONT_SIZE = 680, 430, 23, 20
_MARGIN, _SPACE, _POINTER = 8, 6, 18
_LONGEST_WORD = 40  # letters
_OVERSAMPLING = 2
_INKS, _SHADES = 8, 15  # amounts of ink on each ground, and grounds of each colour
FULL_INK, FAINT_INK, RULE_INK = _INKS - 1, 3, 1

Pixels = NDArray[np.uint8]


def ground(colour: str, opacity: float | Series) -> Any:
    return _INKS * (np.round(np.multiply(opacity, _SHADES)).astype(np.uint8) + (_SHADES + 1) * (colour == AGAINST))


class Page:
    def __init__(self) -> None:
        self._indices, self._top = np.zeros((HEIGHT, WIDTH), np.uint8), 0

    def block(self, height: int, fill: int = 0) -> Pixels:
        """The next rows of pixels."""
        block, self._top = self._indices[self._top : self._top + height], self._top + height
        block[:] = fill
        return block

    def paragraph(self, text: str, most_lines: int = HEIGHT, *, fill: int = 0, indent: int = 0) -> Pixels:
        """Cut short at `most_lines`, or at the end of the page: after a whole sentence, if one fits."""
        most_lines = min(most_lines, (HEIGHT - self._top - _SPACE) // LINE)
        words, line, left = list[tuple[str, int, int]](), 0, _MARGIN + indent
        for word in chain(*map(_pieces, text.split())):  # words recur, so few are rendered anew
            if left + width_of(word) > WIDTH - 3 * _MARGIN and words:
                if line + 1 >= most_lines:
                    ends = [count for count, each in enumerate(words, 1) if each[0].endswith(".")]
                    words = words[: ends[-1]] if ends else words
                    last, left, line = words[-1]
                    words.append(("…", left + width_of(last) + _SPACE * bool(ends), line))
                    break
                line, left = line + 1, _MARGIN + indent
            words.append((word, left, line))
            left += width_of(word) + _SPACE
        block = self.block((line + 1) * LINE + _SPACE, fill)
        for word, left, line in words:
            write(block, word, left, _SPACE // 2 + line * LINE)
        return block

    def key(self, entries: Sequence[tuple[int, str]]) -> None:
        """A row of samples, each with its meaning. An amount of ink stands for a line."""
        block, left = self.block(LINE + _SPACE), _MARGIN
        for index, text in entries:
            block[slice(12, 15) if index in (FULL_INK, FAINT_INK) else slice(5, 22), left : left + 20] = index
            write(block, text, left + 26, 2)
            left += width_of(text) + 44

    def finished(self) -> Image.Image:
        picture = Image.fromarray(self._indices)
        picture.putpalette(_palette())
        return picture


class Lanes:
    """Rows on a page, which share its next `height` pixels and span the `limits` of one axis."""

    def __init__(self, page: Page, count: int, height: int, limits: Range, left: int, right: int = 0) -> None:
        """`left` and `right` are the room for text beside them."""
        self._page, self._limits, self._height = page, limits, height / count
        self._left, self.width = _MARGIN + left + _POINTER, WIDTH - left - right - 2 * _MARGIN - _POINTER
        self._block = page.block(height)
        self.area = self._block[:, self._left : self._left + self.width]

    def name(self, names: Mapping[int, str]) -> None:
        """By lane. Names that would touch move apart, and point to their lanes."""
        lanes = sorted(names)
        offsets = _FONT_SIZE * np.arange(len(lanes))
        wanted = [self._middle(lane) for lane in lanes] - offsets
        pushed_down, pushed_up = np.maximum.accumulate(wanted), np.minimum.accumulate(wanted[::-1])[::-1]
        tops = ((pushed_down + pushed_up) // 2).clip(0, len(self._block) - LINE - offsets.max(initial=0)) + offsets
        pointers = Image.new("L", (_POINTER, len(self._block)))
        for lane, top in zip(lanes, tops.tolist(), strict=True):
            write(self._block, names[lane], max(self._left - _POINTER - width_of(names[lane]), 0), top)
            ImageDraw.Draw(pointers).line([2, top + LINE // 2, _POINTER, (lane + 0.5) * self._height], FAINT_INK, 2)
        if self._height < _FONT_SIZE:
            self._block[:, self._left - _POINTER : self._left] = np.asarray(pointers)

    def rule(self, ink: int = RULE_INK) -> None:
        """Between the lanes, unless they are too thin for that. At half the size, a rule of one pixel may vanish."""
        if self._height >= _SPACE:
            tops = np.arange(0, len(self.area) - 2, self._height).round().astype(int)
            self.area[tops] = self.area[tops + 1] = self.area[-2:] = ink

    def shade(self, lane: int, start: float, stop: float, fill: Any) -> None:
        left = min(round(self._pixels(start)), self.width - 2)
        right = max(round(self._pixels(stop)), left + 2)
        top = min(round(lane * self._height), len(self.area) - 2)
        self.area[top : max(round((lane + 1) * self._height), top + 2), left:right] = fill

    def lines(self, lines: Iterable[tuple[Series, Series, int]]) -> None:
        """Each has places, heights in lanes, and an amount of ink. A missing height leaves a gap."""
        stencil = Image.new("L", (self.width * _OVERSAMPLING, len(self.area) * _OVERSAMPLING))
        for *line, ink in lines:
            places, heights = thinned(*line)
            points = np.column_stack([self._pixels(places), (heights + 0.5) * self._height]) * _OVERSAMPLING
            ends = np.flatnonzero(np.diff(np.isfinite(heights), prepend=False, append=False))
            for start, stop in ends.reshape(-1, 2):
                piece = points[start:stop] if stop - start > 1 else np.add(points[start], [[-2, 0], [2, 0]])  # a dash
                ImageDraw.Draw(stencil).line(piece.ravel().tolist(), ink, 2 * _OVERSAMPLING)
        self.area |= np.asarray(stencil.reduce(_OVERSAMPLING))

    def note(self, lane: int, text: str) -> None:
        """To the right of a lane."""
        write(self._block, text, self._left + self.width + _SPACE, self._middle(lane))

    def axis(self, name: str, places: Iterable[float], labels: Iterable[str]) -> None:
        """Labels that would touch move to the right."""
        block, taken = self._page.block(LINE + _SPACE), _MARGIN + width_of(name)
        write(block, name, _MARGIN, 2)
        for place, label in zip(places, labels, strict=True):
            centred = self._left + round(self._pixels(place) - width_of(label) / 2)
            left = max(min(centred, WIDTH - width_of(label)), taken + 2 * _SPACE)
            write(block, label, left, 2)
            taken = left + width_of(label)

    def _middle(self, lane: int) -> int:
        """The top of a line of text beside the lane."""
        return max(round((lane + 0.5) * self._height - LINE / 2), 0)

    def _pixels(self, places: Any) -> Any:
        first, last = self._limits
        return (places - first) / (last - first) * self.width


def write(block: Pixels, text: str, left: int, top: int) -> None:
    area = block[top : top + LINE, left : left + width_of(text)]
    area |= _stencil(text)[: len(area), : area.shape[1]]


def width_of(text: str) -> int:
    return int(_stencil(text).shape[1])


def _pieces(word: str) -> list[str]:
    return [word] if 2 * len(word) <= _LONGEST_WORD else wrapped(word, _LONGEST_WORD)


@lru_cache(maxsize=1024)
def _stencil(text: str) -> Pixels:
    font = _font(font_for(text))
    stencil = Image.new("L", (int(font.getlength(text)) + 1, LINE))
    ImageDraw.Draw(stencil).text((0, _FONT_SIZE - 2), text, FULL_INK, font, anchor="ls")
    return np.asarray(stencil)


@cache
def _palette() -> bytes:
    grounds = np.concatenate([np.linspace(to_rgb("white"), to_rgb(each), _SHADES + 1) for each in (SALIENT, AGAINST)])
    return (255 * np.linspace(grounds, to_rgb(INK), _INKS, axis=1)).round().astype(np.uint8).tobytes()


@cache
def _font(path: str | None) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path or f"{mpl.get_data_path()}/fonts/ttf/DejaVuSans.ttf", _FONT_SIZE)
