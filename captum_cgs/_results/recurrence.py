"""How often each strip comes back when the search is repeated."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from captum_cgs._results.explanation import Explanation, Strip


def with_recurrence(explanations: list[Explanation], repeats: Iterable[list[Explanation]]) -> list[Explanation]:
    """Each repeat explains the same samples. They are read one at a time, as each holds copies of the inputs."""
    for repeat in repeats:
        explanations = [_counted(why, again) for why, again in zip(explanations, repeat, strict=True)]
    return explanations


def _counted(why: Explanation, again: Explanation) -> Explanation:
    def measured(strips: Sequence[Strip], found: Sequence[Strip]) -> tuple[Strip, ...]:
        before = [round(strip.recurrence * why.repeats) if why.repeats else 0 for strip in strips]
        return tuple(
            replace(strip, recurrence=(count + _comes_back(strip, found)) / (why.repeats + 1))
            for strip, count in zip(strips, before, strict=True)
        )

    return replace(
        why,
        strips=measured(why.strips, again.strips),
        against=measured(why.against, again.against),
        repeats=why.repeats + 1,
        rows=why.rows + again.rows,
    )


def _comes_back(strip: Strip, others: Sequence[Strip]) -> bool:
    """Whether `others` hold at least half of its cells."""
    shared = (min(strip.stop, s.stop) - max(strip.start, s.start) for s in others if s.feature == strip.feature)
    return 2 * sum(max(steps, 0) for steps in shared) >= strip.length
