"""Find the few units that a sparse model reads, by group testing."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from captum_cgs.search._archive import Archive, Findings
from captum_cgs.search._loop import Generations
from captum_cgs.search._space import Indices, Masks

_LEAST_ROWS = 60  # a smaller budget is better spent on the regression
_COARSE_SPANS = 300  # a chain is always cut into about this many, and into more only while that pays
_FRAGILE_ROWS = 200
_FAINT = 50  # times the rounding


class _Span(NamedTuple):
    """Units whose masking took the outputs from row `before` to row `after`."""

    units: Indices
    before: int
    after: int


@dataclass(frozen=True)
class Screening:
    """Halve the spans that change the outputs, and drop the spans that do not.

    It costs five rows on a model that reads everything. Spans are masked cumulatively, so one row
    splits a span in two, and an effect that needs two spans at once shows up in the later one.
    """

    max_rows: int = 1000  # on up to 2,500 units; it grows with the square root beyond

    def __call__(self, archive: Archive, rng: np.random.Generator) -> Generations:
        space, guide, known = archive.space, archive.guide, archive.findings
        movable = guide.distance != 0
        if not guide.survives_masking:
            movable &= ~(yield from _fragile(archive, np.flatnonzero(movable)))
            known = known._replace(live=movable)
        if not movable.any():
            return Findings(settled=True)
        was_dense = known.gains is not None and np.count_nonzero(known.gains) > 0.9 * movable.sum()
        if guide.is_random or was_dense or archive.remaining < _LEAST_ROWS:
            return known
        if not (yield from _mostly_ignored(archive, np.flatnonzero(movable), rng)):
            return known

        max_rows = round(self.max_rows * np.clip(len(space) / 2500, 1, 40) ** 0.5)
        last_row = len(archive) + (max_rows if archive.budget is None else archive.remaining * 2 // 3)
        enough = 3 * (space.area or 1)
        spans: list[_Span] = []
        live = np.zeros(len(space), bool)
        while chain := (yield from _unexplained(archive, live, movable & ~live, rng)):
            if len(archive) >= last_row or space.cells(live) > enough:
                break
            if not (found := (yield from _bisect(archive, *chain, last_row, enough))):
                return known
            spans += found
            live[np.concatenate([span.units for span in spans])] = True
        if not spans:
            return known if chain else Findings(settled=True)
        yield np.stack([live, _bridged(archive, live)])
        yield from _strongest_spans(archive, spans, live)
        return known._replace(live=_bridged(archive, live))


def _fragile(archive: Archive, units: Indices) -> Generator[Masks, Indices, Masks]:
    """The units that the model cannot do without: its output is not finite when they are masked."""
    spans, fragile = [units], np.zeros(len(archive.space), bool)
    last_row = len(archive) + min(_FRAGILE_ROWS, archive.remaining // 3)
    while halves := [half for span in spans for half in np.array_split(span, 2) if len(half)]:
        if len(archive) + len(halves) > last_row:
            break
        rows = yield from _rows_of(archive, np.zeros_like(fragile), halves)
        failed = np.isinf(archive.scores[rows])
        spans = [half for half, fails in zip(halves, failed, strict=True) if fails]
        fragile[[span[0] for span in spans if len(span) == 1]] = True
        spans = [span for span in spans if len(span) > 1]
    for span in spans:
        fragile[span] = True
    return fragile


def _mostly_ignored(archive: Archive, units: Indices, rng: np.random.Generator) -> Generator[Masks, Indices, bool]:
    """Mask short spans alone, spread over the input, and see how many change nothing."""
    length = max(1, min(len(units) // _COARSE_SPANS, archive.space.steps // 8))

    def probe(count: int) -> Generator[Masks, Indices, Indices]:
        starts = ((np.arange(count) + rng.random(count)) / count * (len(units) - length + 1)).astype(int)
        masks = np.zeros((count, len(archive.space)), bool)
        masks[np.arange(count)[:, None], units[starts[:, None] + np.arange(length)]] = True
        return (yield masks)

    rows = yield from probe(5)
    if 0 < (~archive.differ(rows, 0)).sum() < 4:
        rows = np.append(rows, (yield from probe(13)))
    return bool((~archive.differ(rows, 0)).mean() >= 1 / 3) and not _fades(archive, rows, 0)


def _fades(archive: Archive, first: Indices, second: Indices | int) -> bool:
    """Whether effects fade into rounding, as a recurrent network's do. They have no edge for screening to find."""
    changed, clearly = (archive.differ(first, second, margin).sum() for margin in (1, _FAINT))
    return changed - clearly >= max(changed / 4, 2) and not archive.space.is_large


def _unexplained(
    archive: Archive, live: Masks, rest: Masks, rng: np.random.Generator
) -> Generator[Masks, Indices, tuple[Masks, Indices] | None]:
    """A context, and units that still change the outputs in it, if a test shows any.

    One unit can hide another or cancel it, so the rest is tried with `live` masked, and by halves.
    """
    nothing = np.zeros_like(live)
    halves = [np.arange(len(rest)) % 2 == 0, *(rng.random((5, len(rest)), np.float32) < 0.5)]
    for tests in ([(nothing, rest), (live, rest)], [(nothing, rest & half) for half in halves]):
        rows = yield np.array([mask for context, units in tests for mask in (context, context | units)])
        for (context, units), (before, after) in zip(tests, rows.reshape(-1, 2), strict=True):
            if units.any() and archive.differ(before, after):
                return context.copy(), np.flatnonzero(units)
    return None


def _bisect(
    archive: Archive, context: Masks, units: Indices, last_row: int, enough: int
) -> Generator[Masks, Indices, list[_Span]]:
    """The spans that matter in a chain of masks, which add `units` to `context` in order; empty if effects fade."""
    spans, live = np.array([[0, len(units)]]), len(units)
    row_at: dict[int, int] = {}
    while True:
        ends = [end for end in np.unique(spans).tolist() if end not in row_at]
        row_at.update(zip(ends, (yield from _rows_of(archive, context, [units[:end] for end in ends])), strict=True))
        rows = np.array([row_at[end] for end in spans.ravel().tolist()]).reshape(-1, 2)
        if _fades(archive, *rows.T):
            return []
        changed = archive.differ(*rows.T)
        if changed.any():  # else the change is spread too thinly to tell from rounding, and the spans stay
            spans, rows = spans[changed], rows[changed]
        lengths = spans[:, 1] - spans[:, 0]
        before, live = live, lengths.sum()
        # Finer spans pay while few units are left or splitting still rules some out, and most at the ends of a run.
        pays = live * archive.space.cost.mean() <= 2 * enough / 3 or live < 0.85 * before
        touching = spans[1:, 0] == spans[:-1, 1]
        at_an_end = ~(np.append(False, touching) & np.append(touching, False))
        is_wanted = (lengths > len(units) / _COARSE_SPANS) | (pays & (at_an_end | (lengths > live // 160)))
        can_split = (lengths > 1) & np.isfinite(archive.scores[rows].sum(1)) & changed.any()
        split = _most_moved(archive, rows, is_wanted & can_split, last_row - len(archive))
        if not split.any():
            return [_Span(units[low:high], *ends) for (low, high), ends in zip(spans, rows, strict=True)]
        spans = _halved(spans, split)


def _most_moved(archive: Archive, rows: Indices, chosen: Masks, most: int) -> Masks:
    """At `most` so many of the `chosen` spans: those whose two `rows` differ most."""
    moved = np.linalg.norm(np.diff(archive.reading(rows).signals, axis=1)[:, 0], axis=1)
    kept = chosen.copy()
    kept[np.argsort(-np.where(chosen, moved, -1), kind="stable")[max(most, 0) :]] = False
    return kept


def _halved(spans: Indices, chosen: Masks) -> Indices:
    middles = spans[chosen].sum(1) // 2
    return np.sort(np.concatenate([spans.ravel(), middles, middles])).reshape(-1, 2)


def _rows_of(archive: Archive, context: Masks, additions: list[Indices]) -> Generator[Masks, Indices, list[int]]:
    rows = []
    for some in archive.space.in_portions(additions):
        masks = np.tile(context, (len(some), 1))
        for mask, units in zip(masks, some, strict=True):
            mask[units] = True
        rows += (yield masks).tolist()
    return rows


def _strongest_spans(archive: Archive, spans: list[_Span], live: Masks) -> Generator[Masks, Indices, None]:
    """If what is live is over the area, try the spans without which it loses most."""
    space = archive.space
    if space.cells(live) <= (space.area or 0) or len(spans) > min(archive.remaining // 3, 100):
        return
    without = np.tile(live, (len(spans), 1))
    for mask, span in zip(without, spans, strict=True):
        mask[span.units] = False
    rows = yield without
    # Where spans hide each other, as under a maximum, a regression cannot rank them, but this does.
    ranked = np.concatenate([spans[number].units for number in archive.scores[rows].argsort(kind="stable")])
    strongest = np.zeros_like(live)
    strongest[ranked[space.cost[ranked].cumsum() <= (space.area or 0)]] = True
    yield strongest[None]


def _bridged(archive: Archive, live: Masks) -> Masks:
    """Close holes of one unit that lies so near its baseline that no test could have shown it."""
    space, size = archive.space, archive.guide.distance
    between = np.roll(live, 1) & space.linked & np.roll(live & space.linked, -1)
    return space.with_long_runs(live | (between & (size < 0.02 * np.maximum(np.roll(size, 1), np.roll(size, -1)))))
