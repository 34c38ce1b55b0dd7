"""An explanation in sentences."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TYPE_CHECKING

from captum_cgs._results import phrases
from captum_cgs._results.formatting import counted, listed, number, percent, signed
from captum_cgs._results.outcome import Outcome, capitalised, ends, is_one_class, outcome, probability, quantity, unit

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation
    from captum_cgs._results.reasons import Reason
    from captum_cgs._results.strip import Strip

_MOST_NAMED, _MOST_TOTALS = 3, 6
_MAIN = 0.25  # of the strongest reason
_SAME_PERIOD = 0.1  # the relative difference up to which one figure stands for two periods
_SMALL_CHANGE, _SMALL_LOG_ODDS = 0.05, 1.0
_INTERPLAY = {  # where two reasons are named, and where more are
    "both needed": ("Both are needed.", "Both of the first two are needed."),
    "either enough": ("Either is enough.", "Either of the first two is enough."),
    "added": ("They add up.", "The first two add up."),
}


def headline(why: Explanation) -> list[str]:
    return why.question.headline(why)


def why_headline(why: Explanation) -> list[str]:
    """The prediction, its main reasons, and what it is without the strips."""
    if why.stored_summary is not None:
        return [why.stored_summary]
    told = outcome(why)
    if _is_like_the_baseline(why):
        baseline = percent(probability(why.reference))
        sentences = [f"Nothing sets this sample apart: {told.statement}, and the baseline gets {baseline}."]
        if not any(reason.strength >= _SMALL_LOG_ODDS for reason in why.reasons):
            return sentences
        sentences += [f"Pushing for it: {named(why, main_reasons(why))}."] if why.strips else []
    else:
        sentences = _because(why, told) if why.strips else _without_strips(why, told)
    if against := main_reasons(why, is_against=True):
        sentences.append(f"Pushing the other way: {named(why, against)}.")
    return sentences


def doubts(why: Explanation) -> list[str]:
    return [f"Doubt: {doubt}" for doubt in why.doubts]


def main_reasons(why: Explanation, *, is_against: bool = False) -> list[Reason]:
    """The few on one side that are not far weaker than the strongest of all."""
    side = [reason for reason in why.reasons if reason.is_against == is_against]
    least = _MAIN * max((reason.strength for reason in why.reasons), default=0)
    fewest = 0 if is_against else 2 if _tells_interplay(why) else 1
    return [reason for place, reason in enumerate(side[:_MOST_NAMED]) if place < fewest or reason.strength >= least]


def named(why: Explanation, reasons: list[Reason]) -> str:
    """The first with its time, and the others with theirs only where they would read alike."""
    gists = [phrases.reason(why, reason, timed=False) for reason in reasons]
    is_timed = [place == 0 or gists.count(gist) > 1 for place, gist in enumerate(gists)]
    texts = [phrases.reason(why, each, timed=timed) for each, timed in zip(reasons, is_timed, strict=True)]
    for place in reversed(range(1, len(reasons))):  # one rhythm in several features is said once
        earlier, later = reasons[place - 1].strip, reasons[place].strip
        is_shared = earlier.aspect == later.aspect == "rhythm" and earlier.feature != later.feature
        if is_shared and texts[place - 1] == gists[place - 1] and abs(earlier.period / later.period - 1) < _SAME_PERIOD:
            texts[place - 1] += " and " + texts.pop(place).partition(" in ")[2]
    return ", and ".join(texts) if 1 < len(texts) < len(reasons) else listed(texts)


def describe(why: Explanation, strip: Strip) -> str:
    sentence = f"{strip.name} {'was' if strip.aspect == 'values' else 'had'} {phrases.what(why, [strip])}"
    if span := phrases.at(why, strip):
        sentence += f", {span}"
    if math.isnan(strip.contribution):
        return f"{sentence}."
    amount = number(abs(strip.contribution), unit(why), scale=largest_share(why))
    change = f"adds {amount} to" if strip.contribution >= 0 else f"takes {amount} off"
    return f"{sentence}, which {change} {quantity(why)}."


def notes(why: Explanation) -> list[str]:
    """How the contributions add up, and what the baseline was."""
    return [*_arithmetic(why), *baseline_note(why)]


def baseline_note(why: Explanation) -> list[str]:
    if why.stored_summary is not None:
        return []
    if why.baseline == "background":
        return [f"The baseline is {counted(len(why.draws), 'background sample')}."]
    if why.baseline == "given":
        return ["The baseline is the one given."]
    if len(everywhere := set(why.feature_baselines) or {why.baseline}) == 1:
        edit = everywhere.pop()
        return [f"The baseline is {edit if edit == 'zero' else f'{_edit(edit)} of each feature'}."]
    edits = defaultdict(list)
    for feature in dict.fromkeys(reason.strip.feature for reason in why.reasons if why.feature_baselines):
        edits[why.feature_baselines[feature]].append(why.feature_names[feature])
    some = [f"{_edit(edit)} for {listed(names, _MOST_NAMED)}" for edit, names in edits.items()]
    return [f"The baseline is {'; '.join(some) or 'an edit of each feature'}."]


def largest_share(why: Explanation) -> float:
    """The scale on which contributions are rounded."""
    shares = [*(reason.contribution for reason in why.reasons), *why.feature_totals, why.rest]
    return max((abs(share) for share in shares if math.isfinite(share)), default=0)


def _is_like_the_baseline(why: Explanation) -> bool:
    """Whether the baseline gets the predicted class too, and about as surely."""
    is_same_class = is_one_class(why) and why.value > 0 and why.reference > 0
    return is_same_class and abs(why.value - why.reference) < _SMALL_LOG_ODDS


def _edit(edit: str) -> str:
    return edit if edit == "zero" else f"{'a' if edit.endswith('level') else 'the'} {edit}"


def _because(why: Explanation, told: Outcome) -> list[str]:
    main = main_reasons(why)
    weaker = sum(not reason.is_against for reason in why.reasons) - len(main)
    these = ["this", "these two", "these three"][len(main) - 1]
    if weaker:
        these = f"{these.split()[0]} and {counted(weaker, 'weaker reason')}"
    if told.passed_over:
        sentences = [f"{told.statement}.", f"For {told.passed_over}: {named(why, main)}."]
    else:
        sentences = [
            f"{told.statement}, {'partly' if _are_minor(why, main) else 'mainly'} because of {named(why, main)}."
        ]
    if _tells_interplay(why):
        sentences.append(_INTERPLAY[why.interplay][len(main) > 2])
    if told.masked:
        sentences.append(f"Without {these}{f', {told.passed_over} gets' if told.passed_over else ':'} {told.masked}.")
    return sentences


def _are_minor(why: Explanation, main: list[Reason]) -> bool:
    """Whether they carry less than half of all that pushes their way."""
    carried = sum(reason.contribution for reason in main)
    shares = [*(strip.contribution for strip in why.strips), why.rest]
    return abs(carried) < sum(abs(share) for share in shares if share * carried > 0) / 2


def _tells_interplay(why: Explanation) -> bool:
    """It is about the two strongest strips, so it is told only where each leads a reason."""
    leading = [reason.strip for reason in why.reasons[:2] if not reason.is_against]
    return bool(why.interplay) and set(leading) == set(why.strips[:2])


def _without_strips(why: Explanation, told: Outcome) -> list[str]:
    way = why.value - why.reference
    is_small = abs(way) <= _SMALL_CHANGE * (
        1 if why.quantity == "log_odds" else max(abs(why.value), abs(why.reference))
    )
    if why.against or (way < 0 and not is_small and why.objective != "squared_error"):
        cause = f"Nothing speaks for {told.passed_over or 'that'}."
    elif is_small:
        cause = "The inputs hardly move it."
    else:
        cause = f"No strip stood out in {counted(why.rows, 'model row')}."
    baseline = [f"The baseline {f'gives {told.passed_over}' if told.passed_over else 'gets'} {told.masked}."]
    return [f"{told.statement}.", cause, *(baseline if told.masked else [])]


def _arithmetic(why: Explanation) -> list[str]:
    if math.isnan(why.rest) or not (why.has_contributions or any(why.feature_totals)):
        return []
    largest, (first, last) = largest_share(why), ends(why)
    sentences = [f"{capitalised(why, quantity(why))}, which these add to: {first} for the baseline, {last} here."]
    if not why.feature_totals:
        rest = signed(why.rest, unit(why), largest)
        return [*sentences, f"All that is in no strip adds {rest}."] if abs(why.rest) > largest / 100 else sentences
    return [*sentences, *totals(why)]


def totals(why: Explanation) -> list[str]:
    largest = largest_share(why)
    ranked = sorted(why.totals.items(), key=lambda each: -abs(each[1]))
    shown = [(name, total) for name, total in ranked[:_MOST_TOTALS] if abs(total) > largest / 100]
    if abs(sum(others := [total for _, total in ranked[len(shown) :]])) > largest / 100 or not shown:
        shown.append((counted(len(others), "other"), sum(others)))
    text = ", ".join(f"{name} {signed(total, largest=largest)}" for name, total in shown)
    return [f"Totals, in strips or not: {text}."] if text else []
