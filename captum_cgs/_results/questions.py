"""What was asked, with the words that suit it. "Why this prediction?" is the default, and the others differ from it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from torch import Tensor

from captum_cgs._results import outcome, phrases, wording
from captum_cgs._results.formatting import counted, listed, number, number_range, percent, roughly, signed

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation
    from captum_cgs._results.reasons import Reason
    from captum_cgs._results.strip import Strip

_MOST_SETTINGS = 3
_LONGEST_ODDS = 1000


@dataclass(frozen=True)
class Question:
    """Why this prediction?"""

    legend: ClassVar[dict[str, str]] = {}  # other words for the keys of a picture
    tells_interplay: ClassVar = True  # and so names the second reason, however weak

    def headline(self, why: Explanation) -> list[str]:
        return wording.why_headline(why)

    def what(self, why: Explanation, strips: Sequence[Strip]) -> str:
        return phrases.what(why, strips)

    def describe(self, why: Explanation, strip: Strip) -> str:
        return wording.describe(why, strip)

    def notes(self, why: Explanation) -> list[str]:
        return wording.notes(why)

    def group(self, strip: Strip) -> Hashable:
        """Like strips share a row of the table only within a group."""
        return None

    def plain(self, why: Explanation) -> dict[str, Any]:
        """For `to_dict`."""
        return asdict(self)


@dataclass(frozen=True)
class Versus(Question):
    """Why the explanation's `target`, and not the `rival` class? `value` is the log of their ratio."""

    rival: int

    tells_interplay: ClassVar = False

    def headline(self, why: Explanation) -> list[str]:
        (own, rival), probabilities = self._names(why), why.probabilities(why.prediction)
        assert probabilities is not None
        own_share, rival_share = (percent(float(probabilities[0, each])) for each in (why.target, self.rival))
        first = f"{outcome.capitalised(why, own)} ({own_share})"
        if why.value < 0:
            sentences = [f"{first} trails {rival} ({rival_share}).", *wording.side(why, f"For {own}")]
        else:
            sentences = [f"{first} rather than {rival} ({rival_share}){wording.because(why)}."]
        if not why.strips:
            sentences.append(f"No strip speaks more for {own} than for {rival}.")
        elif math.isfinite(why.masked_value):
            leader = rival if why.masked_value < 0 else own
            sentences.append(f"Without {wording.all_strips(why)}, {_lead(leader, why.masked_value)}.")
        return sentences + wording.side(why, f"For {rival}", is_against=True)

    def describe(self, why: Explanation, strip: Strip) -> str:
        own, rival = self._names(why)
        side = rival if strip.contribution < 0 else own
        return f"{_with_time(why, strip, f'{strip.name} had {self.what(why, [strip])}')}, which speaks for {side}."

    def notes(self, why: Explanation) -> list[str]:
        own, rival = self._names(why)
        ends = f"{number(why.reference, beside=why.value)} for the baseline, {number(why.value)} here"
        sums = [f"The log-odds of {own} against {rival}, which these add to: {ends}.", *wording.totals(why)]
        return [*(sums if math.isfinite(why.reference) else []), *wording.baseline_note(why)]

    def _names(self, why: Explanation) -> tuple[str, str]:
        assert why.target is not None
        return outcome.class_at(why, why.target), outcome.class_at(why, self.rival)


@dataclass(frozen=True)
class Change(Question):
    """Why did the output move? The explanation's `baselines` are the inputs before, and its `inputs` those after."""

    legend: ClassVar = {"speaks for": "moved it", "speaks against": "pushed back", "without the strips": "before"}
    tells_interplay: ClassVar = False

    def headline(self, why: Explanation) -> list[str]:
        subject, was, now, undone = outcome.before_and_after(why)
        moved = f"{subject} was {was}, and is {now}."
        if why.quantity == "weighted_mean" and why.objective != "drop" and why.reference_prediction is not None:
            was, now = (
                number_range(float(each.min()), float(each.max()), why.output_unit)
                for each in (why.reference_prediction, why.prediction)
            )
            moved, undone = f"{outcome.all_outputs(why)} was {was}, and is {now}.", outcome.outcome(why).masked
        sentences = [outcome.capitalised(why, moved)]
        if not why.reasons:
            is_same = np.array_equal(np.concatenate(why.series), np.concatenate(why.baseline_series), equal_nan=True)
            sentences.append("The inputs are the same." if is_same else "No difference between the inputs stands out.")
        if why.strips:
            main, these = wording.main_reasons(why), wording.all_strips(why)
            extent = "Part of the" if wording.are_minor(why, main) else "The main"
            sentences.append(f"{extent} cause: {self._named(why, main)}.")
            sentences.append(f"With {these} as {'it was' if these == 'this' else 'they were'}: {undone}.")
        if against := wording.main_reasons(why, is_against=True):
            sentences.append(f"Pushing the other way: {self._named(why, against)}.")
        return sentences

    def what(self, why: Explanation, strips: Sequence[Strip]) -> str:
        if compared := phrases.compared(why, strips):
            return f"has {compared[0]}, and had {compared[1]}"
        if strips[0].aspect not in ("values", "level"):
            return f"differs by {phrases.what(why, strips)}"
        now, was = phrases.held(why, strips)
        return f"was {was}, is {now}"

    def describe(self, why: Explanation, strip: Strip) -> str:
        sentence = _with_time(why, strip, f"{strip.name} {self.what(why, [strip])}")
        amount = signed(strip.contribution, outcome.unit(why), wording.largest_share(why))
        return f"{sentence}, which moves {outcome.quantity(why)} by {amount}." if amount else f"{sentence}."

    def notes(self, why: Explanation) -> list[str]:
        if not why.reasons:
            return []
        was, now = outcome.ends(why)
        sums = f"{outcome.capitalised(why, outcome.quantity(why))}, which these add to, was {was} and is {now}."
        return [sums, *wording.totals(why)]

    def _named(self, why: Explanation, reasons: list[Reason]) -> str:
        return "; ".join(f"{placed(why, each.strips)} {self.what(why, each.strips)}" for each in reasons)


@dataclass(frozen=True)
class LeastChange(Question):
    """What is the least change that passes a bound, or with none, that changes the class? It is `masked_inputs`.

    Attributes:
        is_found: Whether the model passed the bound, with the strips changed or with no need for any.
        nearest: The explanation's quantity for the change, or else for the nearest miss.
    """

    below: float | None
    above: float | None
    is_found: bool
    nearest: float

    legend: ClassVar = {"speaks for": "to change", "without the strips": "new values"}

    def headline(self, why: Explanation) -> list[str]:
        subject, changed, given, _ = outcome.before_and_after(why)
        if not self.is_found:
            nearest = f"{subject} is {given}, and came no nearer than {outcome.figure(why, self.nearest, why.value)}"
            return [f"No change was found that {self._goal(why)}: {nearest}."]
        if not why.strips:
            return [f"No change is needed: {subject} is {given}, which is {self._bound(why)} already."]
        settings = [f"{placed(why, each.strips)} {self._set_to(why, each.strips)}" for each in why.reasons]
        result = f"{subject} is {changed}, not {given}"
        if self.below is None and self.above is None:
            result = f"the model predicts {_leader(why, why.masked_prediction)}, not {_leader(why, why.prediction)}"
        return [f"With {listed(settings, _MOST_SETTINGS)}, {result}.", "This is about the model, and is not advice."]

    def what(self, why: Explanation, strips: Sequence[Strip]) -> str:
        given, new = phrases.held(why, strips)
        return f"{new} in place of {given}"

    def describe(self, why: Explanation, strip: Strip) -> str:
        sentence = f"Setting {placed(why, [strip])} to {self.what(why, [strip])}"
        amount = signed(-strip.contribution, outcome.unit(why), wording.largest_share(why))
        return f"{sentence} moves {outcome.quantity(why)} by {amount}." if amount else f"{sentence} is one part."

    def notes(self, why: Explanation) -> list[str]:
        if not why.strips:
            return []
        cells, (changed, given) = sum(strip.length for strip in why.strips), outcome.ends(why)
        source = f"row {why.draws[0]} of the Background" if why.draws else "the baseline"
        quantity = outcome.capitalised(why, outcome.quantity(why))
        return [
            f"{quantity}, which the values as given add to: {changed} with the change, {given} here.",
            f"It sets {counted(cells, 'cell')} to those of {source}; masked_inputs holds each value.",
        ]

    def _set_to(self, why: Explanation, strips: Sequence[Strip]) -> str:
        given, new = phrases.held(why, strips)
        return f"set to {new} (from {given})"

    def _goal(self, why: Explanation) -> str:
        return "changes the class" if self.below is None and self.above is None else f"goes {self._bound(why)}"

    def _bound(self, why: Explanation) -> str:
        side, bound = ("above", self.above) if self.below is None else ("below", self.below)
        assert bound is not None
        return f"{side} {outcome.bound(why, bound)}"


def _lead(leader: str, log_odds: float) -> str:
    odds = math.exp(min(abs(log_odds), math.log(_LONGEST_ODDS)))
    if odds < 1.05:
        return "they are even"
    return f"{leader} leads by {'over ' if odds > _LONGEST_ODDS - 1 else ''}{roughly(odds)} to 1"


def _leader(why: Explanation, outputs: Tensor) -> str:
    probabilities = why.probabilities(outputs)
    assert probabilities is not None
    return f"{outcome.class_at(why, int(probabilities.argmax()))} ({percent(float(probabilities.max()))})"


def placed(why: Explanation, strips: Sequence[Strip]) -> str:
    """Such as "lactate at steps 3-9"."""
    span = phrases.at(why, strips[0]) if len(strips) == 1 else f"({phrases.when(why, strips)})"
    return f"{strips[0].name} {span}".strip()


def _with_time(why: Explanation, strip: Strip, text: str) -> str:
    return ", ".join(filter(None, [text, phrases.at(why, strip)]))
