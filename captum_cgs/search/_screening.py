"""Find the few units that a sparse model reads, by group testing."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from captum_cgs.search._archive import Archive
from captum_cgs.search._selection import FREE_EDGES, Selection, Selector
from captum_cgs.search._space import Floats, Indices, Masks


@dataclass(frozen=True)
class _Finding:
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

    max_rows: int = 1100  # on up to 2,500 units; it grows with the square root beyond
    selection: Selection = Selection()

    def __call__(self, archive: Archive, rng: np.random.Generator) -> Iterator[Masks]:
        space = archive.space
        movable = space.change != 0
        archive.solved = not movable.any()
        was_dense = np.count_nonzero(archive.hint) > 0.9 * movable.sum() and archive.scores[archive.best] > 0
        if archive.solved or was_dense or not (yield from _mostly_ignored(archive, np.flatnonzero(movable), rng)):
            return
        max_rows = round(self.max_rows * np.clip(len(space) / 2500, 1, 40) ** 0.5)
        last_row = len(archive) + (max_rows if archive.budget is None else archive.remaining * 2 // 3)
        findings: list[_Finding] = []
        live, passes = np.zeros(len(space), bool), 0
        while len(archive) < last_row and space.cells(live) <= 3 * space.area:
            chain = yield from _unexplained(archive, live, movable & ~live, rng)
            found = [] if chain is None else (yield from chain.bisect(last_row))
            if not found:
                archive.solved = chain is None and not findings
                break
            for finding in found:
                live[finding.units] = True
            findings, passes = findings + found, passes + 1
        if findings:
            yield from self._propose(archive, findings, live, entangled=passes > 1)
            archive.relevance = _relevance(archive, findings)

    def _propose(self, archive: Archive, findings: list[_Finding], live: Masks, entangled: bool) -> Iterator[Masks]:
        space = archive.space
        yield _bridged(archive, live)[None]
        before, after = np.array([[finding.before, finding.after] for finding in findings]).T
        for _ in range(2):
            yield self._by_effect(archive, findings, before, after)
        if entangled and space.cells(live) > space.area and len(findings) < archive.remaining // 2:
            # Where findings hide each other, as under a maximum, what counts is the loss without each.
            without = np.tile(live, (len(findings) + 1, 1))
            for mask, finding in zip(without, findings, strict=False):
                mask[finding.units] = False
            yield without
            before, after = archive.latest[:-1], np.repeat(archive.latest[-1], len(findings))
            yield self._by_effect(archive, findings, before, after)

    def _by_effect(self, archive: Archive, findings: list[_Finding], before: Indices, after: Indices) -> Masks:
        """The best masks for the main goals if the measured effects add up, with and without free edges."""
        reading = archive.reading(np.concatenate([[archive.best], before, after]))
        reading.scores[np.isinf(reading.scores)] = 0
        values = np.column_stack([archive.guide.heights(reading, 0), archive.guide.goals(reading)])[1:]
        effects = (values[len(findings) :] - values[: len(findings)]).T
        effects = effects[np.unique(np.append(0, np.argsort(-effects.clip(0).sum(1))[:4]))]
        gains = np.full((len(effects), len(archive.space)), -1, np.float32)
        for finding, effect in zip(findings, effects.T / (np.abs(effects).max() or 1), strict=True):
            gains[:, finding.units] = effect[:, None] / len(finding.units)
        plain = Selector(self.selection, archive.space)(gains)
        return np.concatenate([plain, Selector(FREE_EDGES, archive.space)(gains)])


def _mostly_ignored(archive: Archive, units: Indices, rng: np.random.Generator) -> Generator[Masks, None, bool]:
    """Mask short spans alone, spread over the input, and see how many change nothing."""
    length = max(1, min(len(units) // 300, archive.space.steps // 8))
    ignored = 0
    for count in (5, 13):
        starts = ((np.arange(count) + rng.random(count)) / count * (len(units) - length + 1)).astype(int)
        masks = np.zeros((count, len(archive.space)), bool)
        masks[np.arange(count)[:, None], units[starts[:, None] + np.arange(length)]] = True
        yield masks
        ignored += int((~archive.differ(archive.latest, 0)).sum())
        if ignored == 0 or ignored >= 4 == count - 1:
            return ignored > 0
    return ignored >= 6


def _unexplained(
    archive: Archive, live: Masks, rest: Masks, rng: np.random.Generator
) -> Generator[Masks, None, "_Chain | None"]:
    """A chain through units that still change the outputs, if a test shows any.

    One unit can hide another or cancel it, so the rest is tried with `live` masked, and by halves.
    """
    nothing = np.zeros_like(live)
    whole = [(nothing, rest), (live, rest)]
    halves = [np.arange(len(rest)) % 2 == 0, *(rng.random((5, len(rest))) < 0.5)]
    for tests in (whole, [(nothing, rest & half) for half in halves]):
        yield np.array([mask for context, units in tests for mask in (context, context | units)])
        for (context, units), (before, after) in zip(tests, archive.latest.reshape(-1, 2), strict=True):
            if units.any() and archive.differ(before, after):
                return _Chain(archive, context, np.flatnonzero(units))
    return None


@dataclass(frozen=True)
class _Chain:
    """Masks that add `units` to `context` in order. A span (root, low, high) leaves out units before root."""

    archive: Archive
    context: Masks
    units: Indices

    def bisect(self, last_row: int) -> Generator[Masks, None, list[_Finding]]:
        archive = self.archive
        spans = np.array([[0, 0, len(self.units)]])
        rows: dict[tuple[int, int], int] = {}
        live = len(self.units)
        while True:
            before, after = yield from self._ends(spans, rows)
            changed = archive.differ(before, after)
            spans, before, after = spans[changed], before[changed], after[changed]
            lengths = spans[:, 2] - spans[:, 1]
            failed = np.isinf(archive.scores[before] + archive.scores[after])
            # A span behind a NaN is tried again without what came before it.
            retry = failed & (spans[:, 0] < spans[:, 1])
            split = (lengths > 1) & ~retry & (failed | self._worth_splitting(spans, live))
            live = int(lengths.sum())
            room = last_row - len(archive) - 2 * int(retry.sum())
            strongest = np.argsort(-np.where(split, _distance(archive, before, after), -1), kind="stable")
            split[strongest[max(room, 0) :]] = False
            if room < 0 or not (split | retry).any():
                return [
                    _Finding(self.units[low:high], first, second)
                    for (_, low, high), first, second in zip(
                        spans[~failed], before[~failed], after[~failed], strict=True
                    )
                ]
            spans[retry, 0] = spans[retry, 1]
            right = spans[split]
            spans[split, 2] = right[:, 1] = (right[:, 1] + right[:, 2]) // 2
            spans = np.concatenate([spans, right])
            spans = spans[spans[:, 1].argsort()]

    def _worth_splitting(self, spans: Indices, live_before: int) -> Masks:
        """Coarse spans always; finer ones while few units are left or splitting still rules some out."""
        lengths, space = spans[:, 2] - spans[:, 1], self.archive.space
        live = lengths.sum()
        refine = live * space.cost.mean() <= 2 * space.area or live < 0.85 * live_before
        touching = spans[1:, 1] == spans[:-1, 2]
        inside = np.append(False, touching) & np.append(touching, False)
        return (lengths > len(self.units) / 300) | (refine & (~inside[: len(spans)] | (lengths > live // 160)))

    def _ends(self, spans: Indices, rows: dict[tuple[int, int], int]) -> Generator[Masks, None, Indices]:
        """The archive's rows before and after each span."""
        ends = [(root, end) if root < end else (0, 0) for root, *both in spans.tolist() for end in both]
        missing = [end for end in dict.fromkeys(ends) if end not in rows]
        for some in self.archive.space.in_portions(missing):
            masks = np.tile(self.context, (len(some), 1))
            for mask, (root, end) in zip(masks, some, strict=True):
                mask[self.units[root:end]] = True
            yield masks
            rows.update(zip(some, self.archive.latest.tolist(), strict=True))
        return np.array([rows[end] for end in ends]).reshape(-1, 2).T


def _distance(archive: Archive, first: Indices, second: Indices) -> Floats:
    return np.linalg.norm(archive.reading(first).signals - archive.reading(second).signals, axis=1)


def _relevance(archive: Archive, findings: list[_Finding]) -> Floats:
    relevance = np.zeros(len(archive.space))
    before, after = np.array([[finding.before, finding.after] for finding in findings]).T
    for finding, distance in zip(findings, _distance(archive, before, after), strict=True):
        relevance[finding.units] = distance / len(finding.units)
    return relevance


def _bridged(archive: Archive, live: Masks) -> Masks:
    """Close holes of one unit that lies so near its baseline that no test could have shown it."""
    space = archive.space
    size = np.abs(space.change)
    between = np.roll(live, 1) & space.linked & np.roll(live & space.linked, -1)
    bridged = live | (between & (size < 0.02 * np.maximum(np.roll(size, 1), np.roll(size, -1))))
    return bridged if space.cells(bridged) <= space.area else live
