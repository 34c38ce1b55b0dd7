"""How often each strip comes back when the search is repeated."""

from dataclasses import replace

from captum_cgs._results.explanation import Explanation
from captum_cgs._results.reasons import are_unlike
from captum_cgs._results.strip import Strip


def with_repeat(why: Explanation, again: Explanation) -> Explanation:
    """`why`, with one more search of the same sample counted in each strip's `recurrence`."""

    def counted(strip: Strip, found: tuple[Strip, ...]) -> Strip:
        overlaps = (min(strip.stop, s.stop) - max(strip.start, s.start) for s in found if _are_alike(s, strip))
        comes_back = sum(max(steps, 0) for steps in overlaps) >= strip.length / 2
        before = round(strip.recurrence * why.repeats) if why.repeats else 0
        return replace(strip, recurrence=(before + comes_back) / (why.repeats + 1))

    strips = tuple(counted(strip, again.strips) for strip in why.strips)
    against = tuple(counted(strip, again.against) for strip in why.against)
    return replace(why, strips=strips, against=against, repeats=why.repeats + 1, rows=why.rows + again.rows)


def _are_alike(one: Strip, other: Strip) -> bool:
    return (one.feature, one.aspect) == (other.feature, other.aspect) and not are_unlike(one.period, other.period)
