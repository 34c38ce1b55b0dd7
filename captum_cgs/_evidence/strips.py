"""Say what each run is, and choose those that are worth listing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.baseline import Baseline
from captum_cgs._evidence.game import Game, Part
from captum_cgs._evidence.lanes import Lanes
from captum_cgs._evidence.oracle import Oracle
from captum_cgs._evidence.outline import Run
from captum_cgs._evidence.sample import Sample
from captum_cgs._evidence.what import Reason, name_of
from captum_cgs._evidence.where import Located
from captum_cgs.search._space import Floats

_LEAST_TRAIN = 4  # like strips at even distances, which then count as one


class Piece(NamedTuple):
    """A strip, in units."""

    feature: int
    start: int
    stop: int
    share: float
    aspect: str = "values"
    period: float = np.nan
    part: Floats | None = None  # for each of its cells, what taking it out subtracts; None if they become the baseline
    is_detail: bool = False  # whether it was found beside a level that dwarfs it


def list_strips(lanes: Lanes, baseline: Baseline, found: Located) -> list[Piece]:
    """The strongest first."""
    pieces = [_described(lanes, baseline, run) for run in _fitted(lanes, found.runs, found.shares)]
    pieces = beside_parts(lanes.sample, baseline, _strongest(_joined(pieces), None))
    if found.is_wide:
        return sorted(pieces, key=lambda piece: -abs(piece.share))[: tuning.MOST_STRIPS]
    pieces = [piece for piece in pieces if not _is_background(lanes.sample, piece, pieces[0])]
    return _strongest(pieces, tuning.MOST_STRIPS if lanes.sample.aspects and found.noise > tuning.EXACT else None)


def _is_background(sample: Sample, piece: Piece, first: Piece) -> bool:
    """Beside a flat baseline, a series' ordinary movement has a share too. It is thin, and lies nearly everywhere."""
    length, weight = piece.stop - piece.start, abs(piece.share / first.share)
    is_thin = weight * (first.stop - first.start) < tuning.THIN * length
    is_everywhere = 2 * length > sample.layout.steps[piece.feature] > 1
    return piece.aspect in ("values", "noise") and is_thin and is_everywhere and weight < 0.5


def confirmed(lanes: Lanes, baseline: Baseline, found: Located) -> list[Reason]:
    """The reasons, less the bands whose strongest run turned out to be a piece of an event, which they blur."""
    strongest = {lanes.reason[run.start]: run for run in sorted(found.runs, key=lambda run: abs(run.share))}
    names = {number: _described(lanes, baseline, run).aspect for number, run in strongest.items() if number >= 0}
    return [
        reason
        for number, reason in enumerate(lanes.reasons)
        if reason.aspect in ("level", "trend") or names.get(number) not in ("values", "break")
    ]


def _joined(pieces: list[Piece]) -> list[Piece]:
    """Strips of values that overlap, as when a reason turned out to be plain values, become one."""
    joined = [piece for piece in pieces if piece.part is not None]
    for piece in sorted((piece for piece in pieces if piece.part is None), key=lambda piece: piece.start):
        if joined and (last := joined[-1]).part is None and piece.start < last.stop:
            joined[-1] = last._replace(stop=max(last.stop, piece.stop), share=last.share + piece.share)
        else:
            joined.append(piece)
    return joined


def trains(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Like strips that repeat evenly together, and the others each alone."""
    alike = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: piece.start):
        alike[piece.feature, piece.aspect, piece.share > 0].append(piece)
    found = []
    for some in alike.values():
        gaps = np.diff([piece.start + piece.stop for piece in some])
        is_even = len(some) >= _LEAST_TRAIN and (np.abs(gaps / np.median(gaps) - 1) < 0.2).mean() > 0.7
        found += [some] if is_even else [[piece] for piece in some]
    return found


def game_of(sample: Sample, oracle: Oracle, baselines: Floats, players: Sequence[Sequence[Piece]]) -> Game:
    """Each player is some strips, and one more is all the rest."""
    by_unit, parts = np.full(len(sample.units.space), len(players)), []
    for player, pieces in enumerate(players):
        for piece in pieces:
            if piece.part is None:
                by_unit[piece.start : piece.stop] = player
            else:
                parts.append(Part(_cells(sample, piece), piece.part, np.array([player])))
    return Game(sample, oracle, baselines, sample.units.to_cells(by_unit, len(players)), parts)


def parts_of(sample: Sample, pieces: list[Piece]) -> Floats:
    """For each cell, the sum of their parts."""
    parts = np.zeros(sample.layout.cells)
    for piece in pieces:
        if piece.part is not None:
            parts[_cells(sample, piece)] += piece.part
    return parts


def _cells(sample: Sample, piece: Piece) -> slice:
    first = int(sample.units.first_cell[piece.start])
    return slice(first, first + piece.stop - piece.start)


def _fitted(lanes: Lanes, runs: list[Run], shares: Floats) -> Iterator[Run]:
    """Cut where positions do not follow each other, and widened or cut to `strip_length`."""
    space = lanes.sample.units.space.along(lanes.unit, lanes.linked)
    taken = np.zeros(len(lanes), bool)
    for sign in (1, -1):
        mask = space.strip_of_unit([run[:2] for run in runs if sign * run.share > 0]) >= 0
        taken = space.with_long_runs(mask) & ~taken
        yield from (Run(start, stop, shares[start:stop].sum()) for start, stop in space.strips(taken))


def _described(lanes: Lanes, baseline: Baseline, run: Run) -> Piece:
    sample, start = lanes.sample, int(lanes.unit[run.start])
    piece = Piece(int(sample.units.space.feature[start]), start, start + run.stop - run.start, run.share)
    cells, whole = _cells(sample, piece), sample.cells_of(piece.feature)
    if lanes.reason[run.start] >= 0:
        reason = lanes.reasons[lanes.reason[run.start]]
        part = reason.part[cells.start - whole.start : cells.stop - whole.start]
        is_short, aspect, period = 2 * len(part) < len(reason.part), reason.aspect, np.nan
        if aspect in ("rhythm", "noise"):
            aspect, period = name_of(part, sample.known[cells], lists_pulses=is_short)
        elif is_short and len(lanes.oracle.prediction) == 1:  # a forecast may read only the latest steps
            aspect = "values"
        if aspect != "values":
            return piece._replace(aspect=aspect, period=period, part=part)
    if not sample.aspects:
        return piece
    if baseline.edits[piece.feature] in ("usual cycle", "usual movement"):
        part = sample.difference(baseline.values)[cells]
        if len(part) > baseline.periods[piece.feature] and abs(part.mean()) > 2 * part.std():
            return piece._replace(aspect="level", part=np.full(len(part), part.mean()))
        # A Background's draws are the baseline that is shown, so the strip must carry its own edit.
        part = None if sample.draws is None else part
        return piece._replace(aspect="break", period=baseline.periods[piece.feature], part=part)
    is_whole = sample.units.space.cost[piece.start : piece.stop].sum() == whole.stop - whole.start
    is_level = is_whole and sample.is_float[piece.feature] and not np.ptp(sample.values[whole] - baseline.values[whole])
    return piece._replace(aspect="level") if is_level else piece


def beside_parts(sample: Sample, baseline: Baseline, pieces: list[Piece]) -> list[Piece]:
    """Keep strips from taking out the same thing twice: where values meet a part, they hold only what that leaves.

    Values that mostly run along with the part are the lesser side of the same thing, and go into their feature's total.
    """
    parts = [piece for piece in pieces if piece.aspect not in ("values", "break") and piece.part is not None]
    left, kept = sample.difference(baseline.values) - parts_of(sample, parts), []
    for piece in pieces:
        met = [each for each in parts if each.start < piece.stop and piece.start < each.stop]
        if piece.aspect not in ("values", "break") or not met:
            kept.append(piece)
        elif all(piece.stop - piece.start < (each.stop - each.start) / 2 for each in met):
            kept.append(piece._replace(part=left[_cells(sample, piece)]))
    return kept


def _strongest(pieces: list[Piece], most: int | None) -> list[Piece]:
    """Without the faint ones, and beyond the first `most`, only those about as strong as the first."""
    sized = sorted(
        ((abs(sum(piece.share for piece in train)), train) for train in trains(pieces)), key=lambda each: -each[0]
    )
    floors = [tuning.FAINT / 3 if most is None or rank < most else 0.6 for rank in range(len(sized))]
    return [
        piece
        for (size, train), floor in zip(sized, floors, strict=True)
        if size > floor * sized[0][0]
        for piece in train
    ]
