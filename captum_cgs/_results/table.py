"""An explanation's reasons as a table of plain text."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from captum_cgs._results import phrases, wording
from captum_cgs._results.formatting import counted, number, signed, width_of
from captum_cgs._results.outcome import unit

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation
    from captum_cgs._results.reasons import Reason

_MOST_ROWS = {False: 8, True: 4}  # for the prediction, and against it


def strip_rows(why: Explanation) -> list[list[str]]:
    """A header, and a row for each of the strongest reasons. Columns with nothing to say are left out."""
    rows = [_cells(why, reason) for reason in listed_reasons(why)]
    if not rows:
        return []
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    return [header, *([row[column] for column in header] for row in rows)]


def listed_reasons(why: Explanation) -> list[Reason]:
    sides = ([each for each in why.reasons if each.is_against == side][:most] for side, most in _MOST_ROWS.items())
    return [reason for side in sides for reason in side]


def footnotes(why: Explanation) -> list[str]:
    left_out = len(why.reasons) - len(listed_reasons(why))
    return ([f"Not listed: {counted(left_out, 'weaker reason')}."] if left_out else []) + why.question.notes(why)


def tagged(why: Explanation, reason: Reason, text: object) -> str:
    """`text`, and how often the reason comes back where that is known."""
    return f"{text} ({_comes_back(why, reason)})" if why.repeats else str(text)


def as_lines(rows: list[list[str]]) -> list[str]:
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - width_of(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return ["  " + "  ".join(row).rstrip() for row in padded]


def _cells(why: Explanation, reason: Reason) -> dict[str, str]:
    effect = sum(strip.effect for strip in reason.strips)
    return {
        "#": str(reason.number),
        "speaks": "against" if reason.is_against else "for" if why.against else "",
        "feature": reason.strip.name,
        "when": phrases.when(why, reason.strips),
        "what": why.question.what(why, reason.strips),
        "adds": signed(reason.contribution, unit(why), wording.largest_share(why)),
        "effect": "" if why.has_contributions or math.isnan(effect) else number(effect),
        "comes back": _comes_back(why, reason),
    }


def _comes_back(why: Explanation, reason: Reason) -> str:
    recurrence = sum(strip.recurrence for strip in reason.strips) / len(reason.strips)
    return "" if math.isnan(recurrence) else f"{round(recurrence * why.repeats)} of {why.repeats}"
