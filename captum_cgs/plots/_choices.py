"""What a picture of strips shows, whatever draws it: colours, the features and their order, shades and scales."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from captum_cgs._results.explanation import Explanation
from captum_cgs._results.strip import Strip
from captum_cgs.plots._lettering import short_labels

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
_MOST_POINTS = 4000
_OPACITY = 0.15, 0.65  # of a strip of no strength, and of the strongest

Series = NDArray[np.float64]
Range = tuple[float, float]


class Shade(NamedTuple):
    number: int  # as in the table of strips
    strip: Strip
    lane: int
    colour: str
    opacity: float


def shown_features(why: Explanation) -> list[int]:
    """The features that get a lane, with the strongest strips first."""
    totals: dict[int, float] = defaultdict(float)
    for strip in why.strips + why.against:
        totals[strip.feature] += why.strength(strip)
    count = len(why.feature_names)
    lanes = count if count <= _ALL_SHOWN else min(max(len(totals), _FEWEST_LANES), MAX_LANES)
    ranked = sorted(totals, key=lambda feature: -totals[feature])
    return [*ranked, *(feature for feature in range(count) if feature not in totals)][:lanes]


def are_bands(names: Sequence[str]) -> bool:
    """Whether these are many features of one kind, whose order matters: their names differ only in numbers."""
    return len(names) >= _FEWEST_BANDS and len({re.sub(r"[\d.]+", "", name) for name in names}) == 1


def folded_note(why: Explanation, features: list[int]) -> str:
    """What the picture leaves out, or nothing."""
    folded = len(why.feature_names) - len(features)
    with_strips = len({strip.feature for strip in why.strips + why.against} - set(features))
    if not folded:
        return ""
    return f"Not shown: {folded:,} of {len(why.feature_names):,} features, {with_strips or 'none'} with strips."


def shades(why: Explanation, features: Sequence[int]) -> list[Shade]:
    """The strips of `features`, for and then against, darker where they are stronger."""
    strengths = [reason.strength for reason in why.reasons]
    opacities = np.interp(strengths, (0, max(strengths, default=0)), _OPACITY).tolist()
    return [
        Shade(reason.number, strip, features.index(strip.feature), AGAINST if reason.is_against else SALIENT, opacity)
        for reason, opacity in zip(why.reasons, opacities, strict=True)
        for strip in reason.strips
        if strip.feature in features
    ]


def value_range(*series: Series) -> Range:
    values = np.concatenate(series)
    known = values[np.isfinite(values)]
    return (float(known.min()), float(known.max())) if len(known) else (np.nan, np.nan)


def lane_heights(lane: int, values: Series, scale: Range) -> Series:
    """Where to draw values, on an axis that runs downward with a lane around each whole number."""
    low, high = scale
    return lane - 0.8 * (values - (low + high) / 2) / (high - low or 1)


def thinned(places: Series, values: Series) -> tuple[Series, Series]:
    """Of many points under one pixel, only the extremes can be seen."""
    if len(places) <= _MOST_POINTS:
        return places, values
    starts = np.arange(0, len(places), 2 * len(places) // _MOST_POINTS)
    extremes = np.column_stack([side.reduceat(values, starts) for side in (np.fmin, np.fmax)])
    return places[starts].repeat(2), extremes.ravel()


def short_label(name: str) -> str:
    return short_labels([name])[0]
