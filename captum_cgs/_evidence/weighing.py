"""Measure strips against the reference: their Shapley values, what taking them out does, and each feature's total."""

from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.baseline import Baseline, Draws
from captum_cgs._evidence.features import Features, measure_features
from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs._evidence.strips import Piece, game_of, trains
from captum_cgs.search import _shapley
from captum_cgs.search._space import Floats, Masks

MOST_REPEATS = 8  # of a random model, for each number that is reported
_ROWS = 64  # for Shapley values, unless one order of the strips for each draw needs more
_TOTALS_ROWS = 200  # to measure the totals again; ten times that where features add up, and the result is exact

_Coalition = tuple[frozenset[str], bool]  # whether the rest is kept, after the strips that go the other way


class Weighed(NamedTuple):
    """The pieces' shares are now measured, or NaN where no rows were left."""

    strips: list[Piece]
    against: list[Piece]
    masked: float  # the change from the prediction with all of `strips` taken out
    without_first: float  # likewise, with only the first


def rows_to_keep(oracle: Oracle, baseline: Baseline) -> int:
    """What the search must leave for weighing."""
    draws = _repeats(oracle) if baseline.draws is None else len(baseline.draws.values)
    return min(max(oracle.rows_left // 6, 5 * draws), _ROWS + 3 * draws)


def _repeats(oracle: Oracle) -> int:
    return int(np.clip(oracle.rows_left // 32, 1, MOST_REPEATS)) if oracle.is_random else 1


class Scales:
    """Every value is a mean over the `draws`, and no coalition is asked for twice."""

    def __init__(self, sample: Sample, oracle: Oracle, draws: Draws, rng: np.random.Generator) -> None:
        self.sample, self.oracle, self.draws, self.rng = sample, oracle, draws, rng
        self._known: dict[_Coalition, Floats] = {
            (frozenset(), True): np.zeros(len(oracle.prediction)),
            (frozenset(), False): draws.changes.mean(0),
        }

    @classmethod
    def against(cls, sample: Sample, oracle: Oracle, baseline: Baseline, rng: np.random.Generator) -> Asking["Scales"]:
        """The draws are a Background's, or else the baseline: once, or for a random model several times."""
        draws = baseline.draws or Draws(baseline.values[None], baseline.change[None])
        if baseline.draws is None and (repeats := _repeats(oracle)) > 1:
            values = np.broadcast_to(baseline.values, (repeats, oracle.cells))
            draws = Draws(values, (yield from oracle.changes_for(sample.replaced_by(values))))
        return cls(sample, oracle, draws, rng)

    @property
    def way(self) -> float:
        """From the reference to the prediction."""
        return float(-self.draws.changes.mean(0) @ self.oracle.weights)

    def weigh(self, pieces: list[Piece]) -> Asking[Weighed]:
        """A strip goes to the side that the measurement says, unless it is faint by that."""
        draws = len(self.draws.values)
        players = trains(pieces)
        if self.oracle.rows_left < max(2, draws) * len(players) + 3 * draws:
            players = [evidence] if (evidence := [piece for piece in pieces if piece.share > 0]) else []
        least = max(self.oracle.least, self.oracle.tolerance * min((2 / draws) ** 0.5, 1))
        while True:
            values, variances = yield from self._shapley_values(players)
            if variances is not None and draws == 1:
                # A few orders are noisy where strips interact, and the search's estimates rest on far more rows.
                estimates = np.array([sum(piece.share for piece in own) for own in players])
                values = _shrunk(values, variances, estimates, tuning.ESTIMATED * estimates)
            floors = (
                tuning.FAINT / 3 * np.abs(values).max(initial=0) * np.array([not own[0].is_detail for own in players])
            )
            stays = ~(np.abs(values) <= np.maximum(floors, least))
            values, players = values[stays], [own for own, each in zip(players, stays, strict=True) if each]
            if stays.all() or variances is not None:  # the smaller exact game needs no new rows
                break
        weighed = [
            piece._replace(share=float(value * piece.share / sum(each.share for each in own)))
            for value, own in zip(values, players, strict=True)
            for piece in own
            if not (np.isnan(value) and piece.share < 0)
        ]
        weighed.sort(key=lambda piece: -abs(piece.share))
        strips, against = ([piece for piece in weighed if (piece.share < 0) == side] for side in (False, True))
        return Weighed(strips, against, *(yield from self.without(strips, strips[:1])).tolist())

    def without(self, *groups: list[Piece]) -> Asking[Floats]:
        """The value with each group of strips taken out, and all else kept."""
        pieces = {_key(piece): piece for group in groups for piece in group}
        taken = [set(map(_key, group)) for group in groups]
        kept = np.array([[*(key not in own for key in pieces), True] for own in taken])
        return self._values([[piece] for piece in pieces.values()], kept)

    def interplay(self, strips: list[Piece]) -> Asking[str]:
        """How the two strongest act together."""
        if len(strips) < 2:
            return ""
        one, other, both = -(yield from self.without(strips[:1], strips[1:2], strips[:2]))
        if not both > self.oracle.tolerance:
            return ""
        if min(one, other) > 3 / 4 * both:
            return "both needed"
        if max(one, other) < both / 3:
            return "either enough"
        return "added" if abs(one + other - both) < both / 5 else ""

    def totals(self, features: Features) -> Asking[Floats]:
        """Each feature's share of the way: as the search measured it, unless in groups or without the draws."""
        totals, feature, draws = features.shares.copy(), self.sample.units.space.feature, len(self.draws.values)
        has_draws = self.sample.draws is not None and draws > 1
        read = np.unique(feature) if has_draws else features.read
        most = min(self.oracle.rows_left, _TOTALS_ROWS * (10 if features.is_additive else 1))
        if (has_draws or not features.is_resolved) and len(read) * max(draws, 2) + 2 * draws <= most:
            ends = zip(read.tolist(), feature.searchsorted(read), feature.searchsorted(read, "right"), strict=True)
            players = [[Piece(each, start, stop, 1.0)] for each, start, stop in ends]
            values, variances = yield from self._shapley_values(players)
            # Unless features add up, orders are noisy, as where the draws are out of phase with the sample.
            if variances is not None and not (features.is_additive and len(features.read) > 1):
                values = _shrunk(values, variances, totals[read], tuning.ENOUGH * self.way)
            totals[read] = np.nan_to_num(values)
        elif has_draws and 8 * min(len(read), tuning.GROUPS) <= self.oracle.rows_left:  # their mean must do
            mean = self.sample.centre
            (change,) = yield from self.oracle.changes_for(self.sample.replaced_by(mean[None]))
            totals = (yield from measure_features(self.sample, self.oracle, mean, change)).shares
        # What interactions of three or more leave over goes to each by its size.
        return totals + np.nan_to_num(self.way - totals.sum()) * np.abs(totals) / (np.abs(totals).sum() or 1)

    def _shapley_values(self, players: list[list[Piece]]) -> Asking[tuple[Floats, Floats | None]]:
        """Among them and the rest, with their variances unless they are exact.

        A model that fails without the rest always keeps it.
        """
        if not players:
            return np.zeros(0), None
        has_rest, draws = not np.isnan(self.way), len(self.draws.values)
        count, rows = len(players) + has_rest, min(_ROWS, self.oracle.rows_left - draws)
        if count <= 2 or (count < 8 and (2**count - 2) * draws <= rows):
            coalitions, weights = _shapley.exact(count)
            values = yield from self._values(players, _with_rest(coalitions, has_rest))
            return (weights @ values)[: len(players)], None
        # Each order meets one draw, and all draws are met equally often.
        turns = max(draws, 2)
        orders = turns * max(rows // (count * turns), 1)
        coalitions, weights = _shapley.sampled(count, orders, self.rng)
        kept, own = _with_rest(coalitions, has_rest), np.arange(orders).repeat(count + 1) % draws
        values = np.where(kept.any(1), 0, (self.draws.changes @ self.oracle.weights)[own])
        inner = kept.any(1) & ~kept.all(1)
        values[inner] = yield from game_of(self.sample, self.oracle, self.draws.values, players).values(
            kept[inner], own[inner]
        )
        gains = (orders * weights * values).reshape(count, orders, -1).sum(2)[: len(players)]
        return gains.mean(1), gains.var(1, ddof=1) / orders

    def _values(self, players: list[list[Piece]], kept: Masks) -> Asking[Floats]:
        keys = [frozenset(map(_key, own)) for own in players]
        coalitions = [
            (frozenset().union(*(own for own, stays in zip(keys, row, strict=True) if stays != rest)), rest)
            for *row, rest in kept.tolist()
        ]
        if new := {coalition: row for row, coalition in enumerate(coalitions) if coalition not in self._known}:
            game = game_of(self.sample, self.oracle, self.draws.values, players)
            self._known.update(zip(new, (yield from game.changes(kept[list(new.values())])), strict=True))
        return np.array([self._known[coalition] @ self.oracle.weights for coalition in coalitions])


def _shrunk(values: Floats, variances: Floats, estimates: Floats, errors: Floats | float) -> Floats:
    """The mean of sampled values and of the search's estimates, each by its precision."""
    return values + (estimates - values) * variances / (variances + errors**2 + 1e-300)


def _key(piece: Piece) -> str:
    return f"{piece.start} {piece.stop} {piece.aspect} {piece.period} {piece.part is None}"


def _with_rest(coalitions: Masks, has_rest: bool) -> Masks:
    return coalitions if has_rest else np.column_stack([coalitions, np.ones(len(coalitions), bool)])
