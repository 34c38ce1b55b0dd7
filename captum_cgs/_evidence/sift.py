"""Take out of the runs what the model never reads. A regression smooths over that, and bisection does not."""

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.lanes import Lanes
from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.outline import Run, best_runs
from captum_cgs._evidence.where import Located
from captum_cgs.search._space import Floats, Indices, Masks

_PROBED_RUNS = 3
_TRIES = 5  # one for each context of a position, and one to confirm
_CLEAR = 5  # times the rounding: a smaller share of a position could pass for none
_MOST_HOLES = 400  # to look for in as many positions; it grows with their square root


def sift(lanes: Lanes, found: Located, spare_rows: int, *, is_additive: bool) -> Asking[Located]:
    """Probe a few positions of the strongest runs. Where one changes nothing, find just those that do."""
    oracle = lanes.oracle
    strong = [run for run in found.runs[:_PROBED_RUNS] if run.stop - run.start > 1]
    strong = [run for run in strong if abs(run.share) >= tuning.FAINT * abs(strong[0].share)]
    if not strong or oracle.is_random or spare_rows < 9 * len(strong):
        return found
    last_row = oracle.rows_left - spare_rows
    # In a run so thin that one position cannot show, only bisection can tell what is read.
    runs = [run for run in strong if abs(run.share) > _CLEAR * oracle.tolerance * (run.stop - run.start)]
    probes = [probe for run in runs for probe in _probes(lanes, run)]
    across = []
    if runs and is_additive and len(set(lanes.lane[[run.start for run in found.runs]])) > 2:
        own = np.flatnonzero(lanes.lane == lanes.lane[runs[0].start])
        across = _probes(lanes, Run(own[0], own[-1] + 1, runs[0].share))
    dead = np.unique(probes + across).astype(int)
    if runs:
        dead = dead[(yield from _are_dead(lanes, found.runs, dead))]
    if len(dead) or len(runs) < len(strong):
        # A model that adds up many features, and reads little of each, has all of them sifted.
        is_sparse = np.isin(across, dead).sum() >= 2
        if found.is_wide and not is_sparse:  # only the strongest will be listed
            found = found._replace(runs=found.runs[: 2 * tuning.MOST_STRIPS])
        sifted = np.isin(lanes.lane, lanes.lane[[run.start for run in found.runs]])
        cuts = [*dead, *(dead + 1), *(end for run in found.runs for end in run[:2])]
        if (shares := (yield from _read_positions(lanes, sifted | is_sparse, cuts, last_row))) is not None:
            return _within(lanes, found, shares, is_sparse)
    # Where rows were too few to bisect, the probes still hold.
    runs = [
        run._replace(start=run.start + (run.start in dead), stop=run.stop - (run.stop - 1 in dead))
        for run in found.runs
    ]
    return found._replace(runs=[run for run in runs if run.start < run.stop])


def _probes(lanes: Lanes, run: Run) -> list[int]:
    """Both ends, and then two positions inside, among those far enough from the baseline to show."""
    sizes = lanes.moved[run.start : run.stop]
    # A share may fall with the square of the size, so the nearer a run is to rounding, the larger a probe must be.
    rounding = _CLEAR * lanes.oracle.tolerance * len(sizes) / abs(run.share)
    clear = run.start + np.flatnonzero(sizes >= sizes.mean() * np.clip(rounding**0.5, 0.1, 0.9))
    return clear[[0, -1, int(0.38 * len(clear)), int(0.59 * len(clear))]].tolist()


def _are_dead(lanes: Lanes, runs: list[Run], probes: Indices) -> Asking[Masks]:
    """Whether each changes nothing, both among the runs and by itself."""
    count, players = len(probes), np.full(len(lanes), len(probes) + 1)
    for run in runs:
        players[run.start : run.stop] = count
    players[probes] = np.arange(count)
    game, each = lanes.game(players, count + 1), np.eye(count + 1, count + 2, dtype=bool)
    each[-1] = False
    changes = yield from game.changes(each ^ (np.arange(count + 2) <= count))
    is_dead = lanes.oracle.are_nothing(changes[:-1] - changes[-1])
    if is_dead.any():
        changes = yield from game.changes(each[np.append(is_dead, True)])
        is_dead[is_dead] = lanes.oracle.are_nothing(changes[:-1] - changes[-1])
    return is_dead


def _read_positions(lanes: Lanes, sifted: Masks, cuts: list[int], last_row: int) -> Asking[Floats | None]:
    """Each position's share, and NaN for those that are never read or not `sifted`. None if that could not be shown.

    One position can hide another, or need it, so what seems unread is tried again beside and without the rest.
    """
    unread, shares = sifted.copy(), np.full(len(lanes), np.nan)
    for tries_left in reversed(range(_TRIES)):
        if lanes.oracle.rows_left - 8 < last_row:
            break
        players = np.where(unread, 0, 2 - sifted)
        kept = np.array([[own, read, rest] for read, rest in ((1, 1), (0, 1), (1, 0), (0, 0)) for own in (1, 0)], bool)
        changes = yield from lanes.game(players, 2).changes(kept)
        gaps = changes[::2] - changes[1::2]
        matters = ~lanes.oracle.are_nothing(gaps) & ~np.isnan(gaps).any(1)
        if not matters.any():
            return None if unread[sifted].all() else shares
        if not tries_left:
            break
        positions = np.flatnonzero(unread)
        gains = yield from _bisect(lanes, positions, players, kept[2 * matters.argmax()], cuts, last_row + 8)
        if not np.isnan(gains).any() and unread[sifted].all():
            break
        shares[positions], unread[positions] = gains, np.isnan(gains)
    return None


def _bisect(
    lanes: Lanes, positions: Indices, players: Indices, context: Masks, cuts: list[int], last_row: int
) -> Asking[Floats]:
    """What each of the `positions` adds as they join the `context` in order, or NaN for nothing.

    One row splits a span in two. A span is split if it lies at an end of what is read, or could hide a hole as long
    as one that has been found.
    """
    oracle, count, lane = lanes.oracle, len(positions), lanes.lane[positions]
    ends, changes = np.zeros(0, int), np.zeros((0, len(oracle.prediction)))
    new = np.unique([0, count, *positions.searchsorted([*cuts, *lanes.firsts])])
    energies, shares = np.append(0, np.cumsum(lanes.moved[positions] ** 2)), np.zeros(count)
    while 0 < len(new) <= oracle.rows_left - last_row:
        spans = players + len(new)
        spans[positions] = np.arange(len(new) + 1).repeat(np.diff(new, prepend=0, append=count))
        kept = np.column_stack([np.tri(len(new), len(new) + 1, dtype=bool), np.tile(context[1:], (len(new), 1))])
        changes = np.concatenate([changes, (yield from lanes.game(spans, len(new) + 2).changes(kept))])
        ends = np.concatenate([ends, new])
        ends, changes = np.sort(ends), changes[ends.argsort()]
        gains, lengths = np.diff(changes, axis=0), np.diff(ends)
        is_first = np.diff(lane[ends[:-1]], prepend=-1) != 0
        is_read = _are_read(oracle, gains, np.diff(energies[ends]), is_first)
        shares = np.where(is_read, np.nan_to_num(gains @ oracle.weights) / lengths, np.nan).repeat(lengths)

        read = np.flatnonzero(is_read)
        holes = np.where(np.diff(lane[ends[read]]) == 0, ends[read[1:]] - ends[read[:-1] + 1], np.inf)
        at_an_end = (np.append(holes, 1) > 0) | (np.append(1, holes) > 0)
        shortest = holes[holes > np.sqrt(lengths[read].sum() / _MOST_HOLES)].min(initial=np.inf)
        could_hide = lengths[read] > shortest
        halves_can_show = (lengths[read] > 1) & ~oracle.are_nothing(gains[read] / _CLEAR)
        is_split = halves_can_show & (at_an_end | could_hide)[: len(read)]
        new = (ends[read] + lengths[read] // 2)[is_split]
    return shares


def _are_read(oracle: Oracle, gains: Floats, energies: Floats, is_first: Masks) -> Masks:
    """A stretch that adds nothing is unread if it ends its lane, or would have shown, by what its neighbours add."""
    is_silent = oracle.are_nothing(gains)
    stretch = np.cumsum(is_first | ~is_silent | ~np.roll(is_silent, 1)) - 1
    rates = np.where(is_silent, np.inf, np.abs(gains @ oracle.weights) / energies)
    before, after = np.where(is_first, np.nan, np.roll(rates, 1)), np.roll(np.where(is_first, np.nan, rates), -1)
    firsts = np.flatnonzero(np.diff(stretch, prepend=-1))
    least = np.minimum.reduceat(np.minimum(before, after), firsts)
    is_faint = least * np.bincount(stretch, energies) < _CLEAR * oracle.tolerance
    return ~oracle.are_nothing(np.add.reduceat(gains, firsts))[stretch] | is_faint[stretch]


def _within(lanes: Lanes, found: Located, shares: Floats, is_sparse: bool) -> Located:
    """With the runs cut down to what is read; or else with each stretch that is read.

    That is so where runs have holes, and where a model adds up more stretches than the strongest runs can hold.
    """
    is_read, gains = ~np.isnan(shares), np.nan_to_num(shares)
    signs = np.zeros(len(lanes))
    for run in found.runs:
        signs[run.start : run.stop] = np.sign(run.share)
    # A lane keeps its runs if it seems unread as a whole, as where two others do its work.
    is_hidden = (np.bincount(lanes.lane, is_read) == 0)[lanes.lane] & (signs != 0)
    is_read, gains = is_read | is_hidden, np.where(is_hidden, found.shares, gains)
    linked = lanes.linked & is_read & np.roll(is_read, 1)
    cut = best_runs(signs * is_read, 0 * gains, 0 * gains, linked)
    held = sum(sorted(abs(gains[start:stop].sum()) for start, stop in cut)[-tuning.MOST_STRIPS :])
    is_complete = is_sparse and is_read.mean() < 2 / 3 and held < tuning.HELD * np.abs(gains).sum()
    if is_complete or len(cut) > len(found.runs):
        cut = best_runs(gains, 0 * gains, np.full(len(lanes), tuning.EDGE * np.abs(gains[is_read]).mean()), linked)
    else:
        gains = np.where(is_read | (signs == 0), found.shares, 0)
    found = found._replace(runs=[Run(start, stop, gains[start:stop].sum()) for start, stop in cut], shares=gains)
    return found._replace(is_wide=False, noise=0.0) if is_complete else found
