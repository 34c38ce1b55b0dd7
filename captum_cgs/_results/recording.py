"""The events of a long recording, in words."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from captum_cgs._inputs.batch import as_tuple
from captum_cgs._results import outcome, phrases, wording
from captum_cgs._results.formatting import counted, listed
from captum_cgs._results.questions import Question

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation
    from captum_cgs._results.reasons import Reason
    from captum_cgs._results.strip import Strip

_MOST_NAMED = 3


class Event(NamedTuple):
    """Steps `start` to `stop - 1`, and the highest score of a window that overlaps them."""

    start: int
    stop: int
    peak: float


@dataclass(frozen=True)
class Recording(Question):
    """Where in a recording does the output pass a bound, and why? A strip's contribution is to its own window.

    Attributes:
        events: In order of time. Strips within half a window of each other are one event.
        passing, still_passing: How many windows pass, as given and with the strips taken out.
        scores: For each window, the output or the class's log-odds. The last window ends with the recording.
    """

    above: float
    window: int
    stride: int
    events: tuple[Event, ...]
    passing: int
    still_passing: int
    scores: NDArray[np.float64] = field(repr=False, compare=False)

    def headline(self, why: Explanation) -> list[str]:
        subject, windows = outcome.capitalised(why, outcome.subject(why)), counted(len(self.scores), "window")
        count = f"{self.passing:,}" if self.passing else "none"
        passes = f"{subject} passes {outcome.bound(why, self.above)} in {count} of {windows}"
        if not self.passing:
            return [f"{passes}: the highest has {outcome.figure(why, why.value, 0)}."]
        if not self.events:
            return [f"{passes}, but no strip stood out."]
        named = [self.caption(why, event) for event in self.highest(_MOST_NAMED)]
        which = ":" if len(named) == len(self.events) else ". The highest:"
        sentence = f"{passes}, for {counted(len(self.events), 'event')}{which} {listed(named)}."
        return [sentence, *([] if self.still_passing else ["Without the strips, none does."])]

    def notes(self, why: Explanation) -> list[str]:
        if not why.strips:
            return []
        adds = f"Each strip adds to {outcome.quantity(why)} in its own window of {counted(self.window, 'step')}."
        baseline = {
            "ordinary windows": ["The baseline is the most similar window nearby that does not pass."],
            "chosen": ["The baseline is an edit of each window."],
        }
        return [adds, *(baseline.get(why.baseline) or wording.baseline_note(why))]

    def group(self, strip: Strip) -> int:
        """The number of its event."""
        return bisect_right(self.events, strip.start, key=lambda event: event.start) - 1

    def plain(self, why: Explanation) -> dict[str, Any]:
        counts = {"windows": len(self.scores), "passing": self.passing, "still_passing": self.still_passing}
        events = [event._asdict() | {"sentence": self.caption(why, event)} for event in self.events]
        return {"above": self.above, "window": self.window, "stride": self.stride, "events": events} | counts

    def highest(self, most: int) -> list[Event]:
        """In order of time."""
        return sorted(sorted(self.events, key=lambda event: -event.peak)[:most])

    def reasons(self, why: Explanation, event: Event) -> list[Reason]:
        return [each for each in why.reasons if event.start <= each.strip.start < event.stop]

    def caption(self, why: Explanation, event: Event) -> str:
        """Its strongest reason, and its peak."""
        return f"{phrases.reason(why, self.reasons(why, event)[0])} (peak {outcome.figure(why, event.peak, 0)})"


def excerpt(why: Explanation, start: int, stop: int) -> Explanation:
    """These steps of a recording, in its own times, with the strips that lie within them."""
    (part,), times = why.layout.parts, why.times_of(0)
    assert part.time_dim is not None
    mask, inputs, baselines = (
        as_tuple(each)[0].narrow(part.time_dim - 1, start, stop - start)
        for each in (why.mask, why.inputs, why.baselines)
    )
    within = [strip for strip in why.strips if start <= strip.start and strip.stop <= stop]
    return replace(
        why,
        mask=mask,
        inputs=inputs,
        baselines=baselines,
        baseline="given",
        strips=tuple(replace(strip, start=strip.start - start, stop=strip.stop - start) for strip in within),
        times=(np.arange(start, stop) if times is None else times[start:stop],),
        output_name="",
        question=Question(),
    )
