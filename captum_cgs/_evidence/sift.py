"""Take out of the runs what the model never reads. A regression smooths over that, and bisection does not."""

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.lanes import Lanes
from captum_cgs._evidence.oracle import Asking
from captum_cgs._evidence.outline import Run, best_runs
from captum_cgs._evidence.where import Located
from captum_cgs.search._space import Floats, Indices, Masks

_PROBED_RUNS = 3
_TRIES = 5  # one for each context of a position, and one to confirm
_CLEAR = 5  # times the rounding: a smaller share of a position could pass for none
_MOST_ROWS = 400  # for up to 400 positions; it grows with the square root beyond, or as far as halving rules some out


def sift(lanes: Lanes, found: Located, spare_rows: int) -> Asking[Located]:
    """Probe a few positions of the strongest runs. Where one changes nothing, find just those that do."""
    oracle = lanes.oracle
    strong = [run for run in found.runs[:_PROBED_RUNS] if run.stop - run.start > 1]
    strong = [run for run in strong if abs(run.share) >= tuning.FAINT * abs(strong[0].share)]
    if not strong or oracle.is_random or spare_rows < 9 * len(strong):
        return found
    last_row = oracle.rows_left - spare_rows
    # In a run so thin that one position cannot show, only bisection can tell what is read.
    runs = [run for run in strong if abs(run.share) > _CLEAR * oracle.tolerance * (run.stop - run.start)]
    probes = np.array([_probes(lanes, run) for run in runs], int).reshape(-1, 4)
    is_dead = np.zeros(probes.shape, bool)
    if runs:
        is_dead = (yield from _are_dead(lanes, found.runs, probes.ravel())).reshape(probes.shape)
    is_suspect = is_dead.any() or len(runs) < len(strong)
    for lane in dict.fromkeys(lanes.lane[[run.start for run in found.runs]].tolist() if is_suspect else ()):
        has_holes = bool(is_dead[lanes.lane[probes[:, 0]] == lane, 2:].any())
        shares = yield from _read_positions(lanes, found, lane, has_holes, last_row)
        if shares is not None:
            found = _within(lanes, found, lane, shares, has_holes)
    # Where rows were too few to bisect, the probes still hold.
    dead = set(probes[is_dead].tolist())
    runs = [
        run._replace(start=run.start + (run.start in dead), stop=run.stop - (run.stop - 1 in dead))
        for run in found.runs
    ]
    return found._replace(runs=[run for run in runs if run.start < run.stop])


def _probes(lanes: Lanes, run: Run) -> list[int]:
    """Both ends, and then two positions inside, among those far enough from the baseline to show."""
    sizes = lanes.size[run.start : run.stop]
    # A share may fall with the square of the size, so the nearer a run is to rounding, the larger a probe must be.
    rounding = _CLEAR * lanes.oracle.tolerance * len(sizes) / abs(run.share)
    clear = run.start + np.flatnonzero(sizes >= sizes.mean() * np.clip(rounding**0.5, 0.1, 0.9))
    return clear[[0, -1, int(0.38 * len(clear)), int(0.59 * len(clear))]].tolist()


def _are_dead(lanes: Lanes, runs: list[Run], probes: Indices) -> Asking[Masks]:
    """Whether each changes nothing, both among the runs and by itself."""
    probes, back = np.unique(probes, return_inverse=True)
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
    return is_dead[back]


def _read_positions(lanes: Lanes, found: Located, lane: int, has_holes: bool, last_row: int) -> Asking[Floats | None]:
    """Each position's share, and NaN for those that are never read. None if that could not be shown.

    One position can hide another, or need it, so what seems unread is tried again beside and without the rest.
    """
    unread, shares = lanes.lane == lane, np.full(len(lanes), np.nan)
    cuts = [end for run in found.runs for end in run[:2]]
    others = (lanes.lane != lane).astype(int)
    for tries_left in reversed(range(_TRIES)):
        if lanes.oracle.rows_left - 8 < last_row:
            break
        players = np.where(unread, 0, 1 + others)
        kept = np.array([[own, read, rest] for read, rest in ((1, 1), (0, 1), (1, 0), (0, 0)) for own in (1, 0)], bool)
        changes = yield from lanes.game(players, 2).changes(kept)
        gaps = changes[::2] - changes[1::2]
        matters = ~lanes.oracle.are_nothing(gaps) & ~np.isnan(gaps).any(1)
        if not matters.any():
            return shares if lanes.oracle.rows_left >= last_row and not unread[lanes.lane == lane].all() else None
        if not tries_left:
            break
        positions = np.flatnonzero(unread)
        gains = yield from _bisect(lanes, positions, players, kept[2 * matters.argmax()], cuts, has_holes, last_row)
        if gains is None:
            break
        shares[positions], unread[positions] = gains, np.isnan(gains)
    return None


def _bisect(
    lanes: Lanes, positions: Indices, players: Indices, context: Masks, cuts: list[int], has_holes: bool, last_row: int
) -> Asking[Floats | None]:
    """What each of the `positions` adds as they join the `context` in order, or NaN for nothing.

    One row splits a span in two. Without holes, only the spans at the ends of what is read need splitting.
    """
    oracle, count = lanes.oracle, len(positions)
    ends, changes = np.zeros(0, int), np.zeros((0, len(oracle.prediction)))
    new, first_row = np.unique([0, count, *positions.searchsorted(cuts)]), oracle.rows_left
    while len(new):
        if oracle.rows_left - len(new) < last_row:
            return None
        spans = players + len(new)
        spans[positions] = new.searchsorted(np.arange(count), "right")
        kept = np.column_stack([np.tri(len(new), len(new) + 1, dtype=bool), np.tile(context[1:], (len(new), 1))])
        changes = np.concatenate([changes, (yield from lanes.game(spans, len(new) + 2).changes(kept))])
        ends = np.concatenate([ends, new])
        ends, changes = np.sort(ends), changes[ends.argsort()]
        gains, lengths = np.diff(changes, axis=0), np.diff(ends)
        is_read = ~oracle.are_nothing(gains)
        at_an_end = ~(np.append(False, is_read[:-1]) & np.append(is_read[1:], False))
        new = (ends[:-1] + lengths // 2)[is_read & (lengths > 1) & (at_an_end | has_holes)]
        if is_read.all() and first_row - oracle.rows_left > _MOST_ROWS * max(count / _MOST_ROWS, 1) ** 0.5:
            return None
    return np.where(is_read, np.nan_to_num(gains @ oracle.weights) / lengths, np.nan).repeat(lengths)


def _within(lanes: Lanes, found: Located, lane: int, shares: Floats, has_holes: bool) -> Located:
    """With the lane's runs cut down to what is read; or, between holes, with each stretch that is read."""
    is_own, is_read = lanes.lane == lane, ~np.isnan(shares)
    signs = np.zeros(len(lanes))
    for run in found.runs:
        signs[run.start : run.stop] = np.sign(run.share)
    shares = np.where(is_own, np.where(is_read, shares if has_holes else found.shares, 0), found.shares)
    own = np.flatnonzero(is_own)
    linked = lanes.linked[own] & is_read[own] & is_read[own - 1]
    gains = (shares if has_holes else signs * is_read)[own]
    edges = np.full(len(own), tuning.EDGE * np.abs(gains).sum() / is_read.sum() * has_holes)
    runs = [
        Run(own[0] + start, own[0] + stop, shares[own[start:stop]].sum())
        for start, stop in best_runs(gains, 0 * gains, edges, linked)
    ]
    return found._replace(runs=[run for run in found.runs if not is_own[run.start]] + runs, shares=shares)
