"""What a picture of strips shows, whatever draws it: colours, the features and their order, shades and scales."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from captum_cgs._contents.explanation import ExplanationData, Strip

# Okabe and Ito's orange and blue, which every kind of colour-blind reader can tell apart.
SALIENT = "#E69F00"
AGAINST = "#0072B2"
SERIES = "#34404D"
INK = "#222222"
FAINT = "#6B6B6B"
RULE = "#DDDDDD"

MAX_LANES = 16
_ALL_SHOWN = 8  # up to this many features, none is folded away
_FEWEST_LANES = 3
_FEWEST_BANDS = 32
_OPACITY = 0.15, 0.65  # of a strip of no strength, and of the strongest
_LONGEST_LABEL = 40

Series = NDArray[np.float64]
Range = tuple[float, float]


class Shade(NamedTuple):
    number: int  # as in the table of strips
    strip: Strip
    colour: str
    opacity: float


def shown_features(why: ExplanationData) -> list[int]:
    """The features that get a lane, with the strongest strips first."""
    count, strips = len(why.feature_names), why.strips + why.against
    totals = np.zeros(count)
    np.add.at(totals, [strip.feature for strip in strips], [why.strength(strip) for strip in strips])
    ranked = sorted(dict.fromkeys(strip.feature for strip in strips), key=lambda feature: -totals[feature])
    lanes = count if count <= _ALL_SHOWN else int(np.clip(len(ranked), _FEWEST_LANES, MAX_LANES))
    return list(dict.fromkeys([*ranked, *range(count)]))[:lanes]


def are_bands(names: Sequence[str]) -> bool:
    """Whether these are many features of one kind, whose order matters: their names differ only in numbers."""
    return len(names) >= _FEWEST_BANDS and len({re.sub(r"[\d.]+", "", name) for name in names}) == 1


def folded_note(why: ExplanationData, features: list[int]) -> str:
    """What the picture leaves out, or nothing."""
    folded = len(why.feature_names) - len(features)
    with_strips = len({strip.feature for strip in why.strips + why.against} - set(features))
    if not folded:
        return ""
    return f"Not shown: {folded:,} of {len(why.feature_names):,} features, {with_strips or 'none'} with strips."


def shades(why: ExplanationData) -> list[Shade]:
    """The strips for and then against, darker where they are stronger."""
    sides = [(strip, SALIENT) for strip in why.strips] + [(strip, AGAINST) for strip in why.against]
    strongest = max((why.strength(strip) for strip, _ in sides), default=0)
    return [
        Shade(number, strip, colour, float(np.interp(why.strength(strip), (0, strongest), _OPACITY)))
        for number, (strip, colour) in enumerate(sides, 1)
    ]


def value_range(*series: Series) -> Range:
    values = np.concatenate(series)
    known = values[np.isfinite(values)]
    return (float(known.min()), float(known.max())) if len(known) else (np.nan, np.nan)


def lane_heights(lane: int, values: Series, scale: Range) -> Series:
    """Where to draw values, on an axis that runs downward with a lane around each whole number."""
    low, high = scale
    return lane - 0.8 * (values - (low + high) / 2) / (high - low or 1)


def lane_lines(series: list[Series], ranges: list[Range]) -> list[Series]:
    """For each lane, its points as (step, height). A single value becomes a short line."""
    heights = [lane_heights(lane, *pair) for lane, pair in enumerate(zip(series, ranges, strict=True))]
    return [np.column_stack([range(len(y)), y] if len(y) > 1 else [(-0.3, 0.3), y.repeat(2)]) for y in heights]


def short_label(name: str) -> str:
    label = " ".join(name.split())
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"
