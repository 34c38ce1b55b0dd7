"""Pictures for loggers. From one epoch to the next, their lanes stay where they are."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL.Image import Image

from captum_cgs._results.explanation import Explanation
from captum_cgs._results.formatting import stamps
from captum_cgs.plots import _choices
from captum_cgs.plots._choices import AGAINST, SALIENT
from captum_cgs.plots._lettering import short_labels
from captum_cgs.plots._page import FAINT_INK, FULL_INK, LINE, RULE_INK, WIDTH, Lanes, Page, ground, width_of, write
from captum_cgs.plots._time_axis import TimeAxis

_LABEL_LETTERS, _WIDEST_LABEL = (24, 18, 12), 250
_ALL_NAMED, _MOST_NAMED = 16, 10  # of a mask's rows
_PERCENTAGE = 62  # its width
_WARNING, _DOUBT = ground(SALIENT, 0.4), ground(AGAINST, 0.15)


def overview_picture(verdict: str, warns: bool, heading: str, bars: Sequence[tuple[str, float]], note: str) -> Image:
    """The verdict and a note of doubt, and then a bar with its text for each share."""
    page = Page()
    page.paragraph(verdict, 4, fill=_WARNING if warns else 0)
    if note:
        page.paragraph(note, 2, fill=_DOUBT)
    page.block(LINE // 2)
    page.paragraph(heading)
    for text, share in bars:
        block = page.paragraph(text, 1, indent=_PERCENTAGE + 8)
        write(block, f"{share:.0%}", _PERCENTAGE + 6 - width_of(f"{share:.0%}"), 3)
        block[2:-2, : round(share * WIDTH)] |= ground(SALIENT, 0.6)
    return page.finished()


def sentences_picture(entries: Sequence[tuple[str, str]]) -> Image:
    """Up to four entries, each a heading and its text."""
    page = Page()
    for heading, text in entries:
        page.paragraph(heading, 1, fill=ground(SALIENT, 0.15))
        page.paragraph(text, 3 * 4 // len(entries))
    return page.finished()


def shares_picture(
    names: tuple[str, ...], shares: dict[int, list[float]], steps: list[int], text: str, warns: bool
) -> Image:
    """A lane for each feature, darker at the training steps when its share was higher, and its share now."""
    page, (labels, left), limits = Page(), _labels(names), (-0.5, len(steps) - 0.5)
    page.paragraph("Each feature's share of the evidence")
    lanes = Lanes(page, len(shares), 288, limits, max(left, width_of("training step")), _PERCENTAGE)
    lanes.name({lane: labels[feature] for lane, feature in enumerate(shares)})
    columns, ticks = np.arange(lanes.width) * len(steps) // lanes.width, _ticks(len(steps), 5)
    for lane, history in enumerate(shares.values()):
        lanes.shade(lane, *limits, ground(SALIENT, np.array(history)[columns]))
        lanes.note(lane, f"{history[-1]:.0%}")
    lanes.rule()
    lanes.axis("training step", ticks, [str(steps[tick]) for tick in ticks])
    page.paragraph(text, fill=_WARNING if warns else 0)
    return page.finished()


def mask_picture(why: Explanation, heading: str) -> Image:
    """A row for every feature, in order. Of many, those with the strongest strips are named."""
    page, axis, (labels, left) = Page(), TimeAxis(why), _labels(why.feature_names)
    page.paragraph(heading, 1)
    lanes = Lanes(page, len(labels), 340, axis.limits, left)
    strongest = list(dict.fromkeys(strip.feature for strip in why.strips))[:_MOST_NAMED]
    lanes.name({row: labels[row] for row in (range(len(labels)) if len(labels) <= _ALL_NAMED else strongest)})
    lanes.area[:] = RULE_INK
    for strip in why.strips:
        lanes.shade(strip.feature, *axis.span(strip), ground(SALIENT, 1))
    lanes.rule(0)
    _label_time(lanes, why, axis)
    page.key([(ground(SALIENT, 1), "in the mask (1)"), (RULE_INK, "not in it (0)")])
    return page.finished()


def series_picture(why: Explanation, features: list[int], heading: str, text: str, doubts: Sequence[str]) -> Image:
    """These features under their strips, as they are and without the strips."""
    page, axis, (labels, left) = Page(), TimeAxis(why), _labels(why.feature_names)
    folded = f" ({len(features)} of {len(labels):,} features)" if len(features) < len(labels) else ""
    page.paragraph(heading + folded, 1)
    lanes = Lanes(page, len(features), 216, axis.limits, left)
    lanes.name({lane: labels[feature] for lane, feature in enumerate(features)})
    for shade in sorted(_choices.shades(why, features), key=lambda shade: shade.opacity):  # aspects may overlap
        lanes.shade(shade.lane, *axis.span(shade.strip), ground(shade.colour, shade.opacity))
    lanes.rule()
    lines, masked = [], why.by_feature(why.masked_inputs)
    for lane, feature in enumerate(features):
        layers = {FAINT_INK: masked[feature], FULL_INK: why.series[feature]}
        scale = _choices.value_range(*layers.values())
        lines += [(*axis.line(feature, _choices.lane_heights(lane, each, scale)), ink) for ink, each in layers.items()]
    lanes.lines(lines)
    _label_time(lanes, why, axis)
    page.key([(ground(SALIENT, 0.6), "for"), (ground(AGAINST, 0.6), "against"), (FAINT_INK, "without the strips")])
    page.paragraph(text, 3 if doubts else 5)
    if doubts:
        page.paragraph(" ".join(doubts), fill=_DOUBT)
    return page.finished()


def by_strength(why: Explanation) -> list[int]:
    """All the features, with the strongest strips first."""
    return list(dict.fromkeys([*_choices.shown_features(why), *range(len(why.feature_names))]))


def _label_time(lanes: Lanes, why: Explanation, axis: TimeAxis) -> None:
    longest = int(why.layout.steps.argmax())
    places, _ = axis.line(longest, why.series[longest])
    times = None if axis.name == "step" else why.times_of(longest)
    ticks = _ticks(why.layout.steps[longest], 5 if times is None else 2)
    lanes.axis("time", places[ticks], map(str, ticks) if times is None else stamps(times, ticks))


@lru_cache(maxsize=4)
def _labels(names: tuple[str, ...]) -> tuple[list[str], int]:
    """And the width that they need, whichever of them a picture shows."""
    for letters in _LABEL_LETTERS:
        labels = short_labels(names, letters)
        if (width := max(map(width_of, sorted(labels, key=len)[-32:]))) <= _WIDEST_LABEL:
            break
    return labels, max(width, width_of("time"))


def _ticks(count: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, most).round().astype(int)).tolist()
