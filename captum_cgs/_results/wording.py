"""An explanation in sentences."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TYPE_CHECKING

from captum_cgs._results import phrases
from captum_cgs._results.formatting import counted, listed, number, percent, signed
from captum_cgs._results.outcome import Outcome, capitalised, ends, log_odds, outcome, probability, quantity, unit
from captum_cgs._results.reasons import Reason, are_codes, baseline_of, told_aspect

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation
    from captum_cgs._results.strip import Strip

_MOST_NAMED, _MOST_TOTALS = 3, 6
_MAIN = 0.25  # of the strongest reason
_SAME_PERIOD = 0.1  # the relative difference up to which one figure stands for two periods
_SMALL_CHANGE = 0.05  # of an output
_SMALL_LOG_ODDS, _SMALL_STEP = 1.0, 0.1  # a change in a class's log-odds, and in its probability
_EDITS = {
    "zero": "zero",
    "low level": "a low level",
    "high level": "a high level",
    "other features": "a fit to the other features",
}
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
    told, (value, reference, masked) = outcome(why), log_odds(why)
    step = probability(value) - probability(reference)
    is_near = abs(value - reference) < _SMALL_LOG_ODDS and abs(step) < _SMALL_STEP
    if value > 0 and reference > 0 and (is_near or value < reference):
        return _in_the_baselines_class(why, told, percent(probability(reference)), is_near)
    if why.objective == "drop" and not why.is_classifier and why.against and why.value < why.reference:
        return _below_the_baseline(why, told)
    if not why.strips:
        sentences = _without_strips(why, told)
    elif told.passed_over:
        sentences = [f"{told.statement}.", f"For {told.passed_over}: {named(why)}.", *_test_of_strips(why, told)]
    elif value > reference > 0 and masked > 0:  # the class stands without the strips
        shared = f"{told.statement}, which the baseline gets too ({percent(probability(reference))})."
        sentences = [shared, f"It is surer here{because(why)}.", *_test_of_strips(why, told)]
    else:
        sentences = [f"{told.statement}{because(why)}.", *_test_of_strips(why, told)]
    return sentences + side(why, "Pushing the other way", is_against=True)


def doubts(why: Explanation) -> list[str]:
    return [f"Doubt: {doubt}" for doubt in why.doubts]


def main_reasons(why: Explanation, *, is_against: bool = False) -> list[Reason]:
    """The few on one side that are not far weaker than the strongest of all."""
    own = [reason for reason in why.reasons if reason.is_against == is_against]
    least = _MAIN * max((reason.strength for reason in why.reasons), default=0)
    fewest = 0 if is_against else 2 if _tells_interplay(why) else 1
    return [reason for place, reason in enumerate(own[:_MOST_NAMED]) if place < fewest or reason.strength >= least]


def because(why: Explanation, *, is_against: bool = False) -> str:
    """A clause on the main reasons of one side, if it has any."""
    main = main_reasons(why, is_against=is_against)
    extent = "partly" if are_minor(why, main) else "mainly"
    return f", {extent} because of {named(why, is_against=is_against)}" if main else ""


def side(why: Explanation, heading: str, *, is_against: bool = False) -> list[str]:
    """A sentence on the main reasons of one side, if it has any."""
    text = named(why, is_against=is_against)
    return [f"{heading}: {text}."] if text else []


def all_strips(why: Explanation) -> str:
    """What is taken out for `masked_value`, as seen from the main reasons."""
    main = len(main_reasons(why))
    these = ["this", "these two", "these three"][main - 1]
    weaker = sum(not reason.is_against for reason in why.reasons) - main
    return f"{these.split()[0]} and {counted(weaker, 'weaker reason')}" if weaker else these


def are_minor(why: Explanation, main: list[Reason]) -> bool:
    """Whether they carry less than half of all that pushes their way."""
    carried = sum(reason.contribution for reason in main)
    shares = [*(strip.contribution for strip in why.strips + why.against), why.rest]
    return abs(carried) < sum(abs(share) for share in shares if share * carried > 0) / 2


def named(why: Explanation, *, is_against: bool = False) -> str:
    """The main reasons of one side. The first has its time, and so have those that might be mistaken for another."""
    reasons, others = main_reasons(why, is_against=is_against), main_reasons(why, is_against=not is_against)
    gists = [phrases.reason(why, reason, timed=False) for reason in reasons]
    subjects = [(reason.strip.feature, reason.strip.aspect == "rhythm") for reason in reasons + others]
    opposed = {phrases.reason(why, reason, timed=False) for reason in others}
    texts = [
        phrases.reason(
            why, reason, timed=place == 0 or subjects.count(subjects[place]) > 1, even_if_long=gist in opposed
        )
        for place, (reason, gist) in enumerate(zip(reasons, gists, strict=True))
    ]
    groups: list[list[str]] = []  # one rhythm in several features is said once
    for place, text in enumerate(texts):
        if place and texts[place - 1] == gists[place - 1] and _share_a_rhythm(*reasons[place - 1 : place + 1]):
            groups[-1].append(text.partition(" in ")[2])
        else:
            groups.append([text])
    return ", and ".join(map(listed, groups)) if len(groups) < len(texts) else listed(texts)


def describe(why: Explanation, strip: Strip) -> str:
    verb = "was" if told_aspect(why, strip) == "values" and not are_codes(why, strip) else "had"
    sentence = f"{strip.name} {verb} {phrases.what(why, [strip])}"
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
    edits = defaultdict(list)
    for feature in dict.fromkeys(reason.strip.feature for reason in why.reasons) or range(len(why.feature_names)):
        edit = baseline_of(why, feature)
        edits[_EDITS.get(edit, f"the {edit}")].append(why.feature_names[feature])
    if len(edits) == 1 and len(set(why.feature_baselines)) <= 1:
        (edit,) = edits
        return [f"The baseline is {edit}{' of each feature' if edit.startswith('the') else ''}."]
    each = [f"{edit} for {listed(names, _MOST_NAMED)}" for edit, names in edits.items()]
    return [f"The baseline is {'; '.join(each)}."]


def largest_share(why: Explanation) -> float:
    """The scale on which contributions are rounded."""
    shares = [*(reason.contribution for reason in why.reasons), *why.feature_totals, why.rest]
    return max((abs(share) for share in shares if math.isfinite(share)), default=0)


def _share_a_rhythm(reason: Reason, other: Reason) -> bool:
    one, two = reason.strip, other.strip
    are_rhythms = one.aspect == two.aspect == "rhythm" and one.feature != two.feature
    return are_rhythms and math.isclose(one.period, two.period, rel_tol=_SAME_PERIOD)


def _in_the_baselines_class(why: Explanation, told: Outcome, baseline: str, is_near: bool) -> list[str]:
    """The baseline gets the predicted class too, at least about as surely. So the strips for it are not the story."""
    alike = f"sets this sample apart: {told.statement}, and the baseline gets {baseline}."
    if not is_near:
        sentences = [
            f"{told.statement}, but less surely than the baseline ({baseline}){because(why, is_against=True)}."
        ]
    elif any(reason.strength >= _SMALL_LOG_ODDS for reason in why.reasons):
        sentences = [f"On balance nothing {alike}"]
        sentences += side(why, "Pushing against it", is_against=True)
    else:
        return [f"Nothing {alike}"]
    return sentences + side(why, "Pushing for it")


def _below_the_baseline(why: Explanation, told: Outcome) -> list[str]:
    """A target asks what raises the output. Where that is outweighed, what lowers it is the story."""
    return [
        f"{told.statement}, below the baseline's {ends(why)[0]}{because(why, is_against=True)}.",
        *side(why, "Pushing it up"),
    ]


def _test_of_strips(why: Explanation, told: Outcome) -> list[str]:
    """How the strongest act together, and what becomes of the prediction without them all."""
    sentences = [_INTERPLAY[why.interplay][len(main_reasons(why)) > 2]] if _tells_interplay(why) else []
    result = f", {told.passed_over} gets" if told.passed_over else ":"
    return sentences + ([f"Without {all_strips(why)}{result} {told.masked}."] if told.masked else [])


def _tells_interplay(why: Explanation) -> bool:
    """It is about the two strongest strips, so it is told only where each leads a reason."""
    leading = [reason.strip for reason in why.reasons[:2] if not reason.is_against]
    return bool(why.interplay) and why.question.tells_interplay and set(leading) == set(why.strips[:2])


def _without_strips(why: Explanation, told: Outcome) -> list[str]:
    way = why.value - why.reference
    scale = 1 if why.quantity == "log_odds" else max(abs(why.value), abs(why.reference))
    is_small = abs(way) <= _SMALL_CHANGE * scale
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
    others = [total for _, total in ranked[len(shown) :]]
    if others and (abs(sum(others)) > largest / 100 or not shown):
        shown.append((counted(len(others), "other"), sum(others)))
    text = ", ".join(f"{name} {signed(total, largest=largest)}" for name, total in shown)
    return [f"Totals, in strips or not: {text}."] if text else []
