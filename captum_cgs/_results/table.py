"""An explanation's strips as a table of plain text."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from captum_cgs._results import wording
from captum_cgs._results.formatting import counted, number, percent, signed

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation
    from captum_cgs._results.strip import Strip

MAX_STRIPS = 10  # on each side


def strip_rows(why: Explanation) -> list[list[str]]:
    """A header, and a row for each of the strongest strips. Columns with nothing to say are left out."""
    rows = [
        {"#": str(place), "speaks": side, **_cells(why, strip)}
        for side, strips, first in (("for", why.strips, 1), ("against", why.against, len(why.strips) + 1))
        for place, strip in enumerate(strips[:MAX_STRIPS], first)
    ]
    if not rows:
        return []
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    return [header, *([row[column] for column in header] for row in rows)]


def footnotes(why: Explanation) -> list[str]:
    """What the table leaves out, and how its contributions add up."""
    notes = []
    if left_out := sum(len(strips[MAX_STRIPS:]) for strips in (why.strips, why.against)):
        notes.append(f"Not listed: {counted(left_out, 'weaker strip')}.")
    if why.has_contributions and not math.isnan(why.rest):
        sides = {"from the strips": why.strips, "from those against": why.against}
        terms = [f"{signed(sum(s.contribution for s in strips))} {side}" for side, strips in sides.items() if strips]
        first, last = end_levels(why)
        notes.append(
            f"{wording.quantity(why)}: {first} with everything masked, {', '.join(terms)}, "
            f"{signed(why.rest)} from the other cells: {last} as given."
        )
    return notes


def end_levels(why: Explanation) -> tuple[str, str]:
    """The reference and the value, each with its unit or its probability."""

    def level(value: float, beside: float) -> str:
        text = number(value, wording.unit(why), beside=beside)
        return f"{text} ({percent(wording.probability(value))})" if wording.is_one_class(why) else text

    return level(why.reference, why.value), level(why.value, why.reference)


def tagged(why: Explanation, strip: Strip, text: object) -> str:
    """`text`, and how often the strip comes back where that is known."""
    return f"{text} ({_comes_back(why, strip)})" if why.repeats else str(text)


def as_lines(rows: list[list[str]]) -> list[str]:
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _cells(why: Explanation, strip: Strip) -> dict[str, str]:
    given, baseline = wording.values(why, strip)
    cells = {"feature": strip.name, "when": wording.when(why, strip), "as given": given, "baseline": baseline}
    if not why.has_contributions:
        cells["effect"] = "" if math.isnan(strip.effect) else number(strip.effect)
    elif why.quantity == "log_odds":
        cells["log-odds"] = signed(strip.contribution)
        has_points = wording.is_one_class(why) and not math.isnan(strip.contribution)
        cells["points"] = f"{wording.points(why, strip):+.1f}" if has_points else ""
    else:
        cells["adds"] = signed(strip.contribution, wording.unit(why))
    return cells | {"comes back": _comes_back(why, strip)}


def _comes_back(why: Explanation, strip: Strip) -> str:
    return "" if math.isnan(strip.recurrence) else f"{round(strip.recurrence * why.repeats)} of {why.repeats}"
