"""The default search for one sample, from top to bottom. docs/search.md tells the same steps in words."""

from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.baseline import Baseline, propose_baselines, without_pauses
from captum_cgs._evidence.doubts import Doubt, check
from captum_cgs._evidence.features import Features, measure_features
from captum_cgs._evidence.fragile import without_fragile
from captum_cgs._evidence.goal import Goal
from captum_cgs._evidence.lanes import Lanes
from captum_cgs._evidence.levels import needed_levels
from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.outline import whole_facts
from captum_cgs._evidence.sample import Sample
from captum_cgs._evidence.sift import sift
from captum_cgs._evidence.strips import Piece, beside_parts, confirmed, list_strips, parts_of
from captum_cgs._evidence.weighing import Scales, Weighed, rows_to_keep
from captum_cgs._evidence.what import find_reasons
from captum_cgs._evidence.where import locate
from captum_cgs.search import Evidence
from captum_cgs.search._space import Floats


class Found(NamedTuple):
    """What the search estimates, before it is weighed."""

    pieces: list[Piece]
    features: Features
    shares: Floats  # for each unit

    def turned(self) -> "Found":
        pieces = [piece._replace(share=-piece.share) for piece in self.pieces]
        return Found(pieces, self.features._replace(shares=-self.features.shares), -self.shares)


class Answer(NamedTuple):
    """Shares and values are positive toward what is explained, by the `weights` of the outputs."""

    baseline: Baseline
    weights: Floats
    found: Found
    scales: Scales
    weighed: Weighed
    doubts: list[Doubt]
    totals: Floats | None = None
    interplay: str = ""

    @property
    def fails(self) -> bool:
        return any(doubt.fails_mask for doubt in self.doubts)


class EvidenceSearch:
    def __init__(self, sample: Sample, oracle: Oracle, settings: Evidence, seed: int) -> None:
        self.sample, self.oracle, self.settings, self.rng = sample, oracle, settings, np.random.default_rng(seed)
        self._budget = oracle.rows_left

    def run(self, *, masks_only: bool) -> Asking[Answer]:
        """An answer that fails its check is tried again, against the next best baselines."""
        baseline, *others = yield from propose_baselines(self.sample, self.oracle)
        answer = yield from self._answer(baseline)
        if answer.fails and self._has_room:
            # A search that ran to its end, as on wide evidence, would do no better against another plain edit.
            ran_to_its_end = self._budget - self.oracle.rows_left >= 2 * self.settings.pairs
            filled = yield from without_pauses(self.sample, Goal(self.oracle), baseline.draws)
            for other in filled + ([] if ran_to_its_end else others):
                if answer.fails and self._has_room and self._is_worth_a_try(other, baseline):
                    second = yield from self._answer(other)
                    answer = second if second.weighed.strips and not second.doubts else answer
        self.oracle.weights = answer.weights
        if masks_only:
            return answer
        interplay = yield from answer.scales.interplay(answer.weighed.strips)
        return answer._replace(interplay=interplay, totals=(yield from answer.scales.totals(self._features(answer))))

    @property
    def _has_room(self) -> bool:
        """For another whole search."""
        return self.oracle.rows_left >= 2 * self.settings.pairs

    def _is_worth_a_try(self, other: Baseline, failed: Baseline) -> bool:
        """Not if it is the same, or is stranger than the sample where the first was not."""
        is_stranger = other.change @ self.oracle.prediction > 0 > failed.change @ self.oracle.prediction
        return not is_stranger and not np.array_equal(other.values, failed.values, equal_nan=True)

    def _features(self, answer: Answer) -> Features:
        """Features that were tested in groups have equal shares, so the strips and the regression tell them apart."""
        features, space = answer.found.features, self.sample.units.space
        if features.is_resolved or not answer.found.shares.any():
            return features
        unlisted, shares = answer.found.shares.copy(), np.zeros(len(features.shares))
        for piece in answer.weighed.strips + answer.weighed.against:
            if np.isfinite(piece.share):
                unlisted[piece.start : piece.stop] = 0
                shares[piece.feature] += piece.share
        return features._replace(shares=shares + np.bincount(space.feature, unlisted, len(shares)))

    def _answer(self, baseline: Baseline) -> Asking[Answer]:
        oracle = self.oracle
        if np.isnan(baseline.change).any() and oracle.rows_left > 0:
            self.sample, baseline = yield from without_fragile(self.sample, oracle, baseline)
        oracle.aim(baseline.change)
        levels = np.zeros(len(baseline.edits))
        if self.sample.aspects and self.sample.draws is None:
            baseline, levels = yield from needed_levels(self.sample, oracle, baseline)
            oracle.aim(baseline.change)
        found = yield from self._find(baseline, levels)
        found = yield from self._beside_lines(baseline, found, "level")

        scales = yield from Scales.against(self.sample, oracle, baseline, self.rng)
        weighed = yield from scales.weigh(found.pieces)
        if (yield from self._points_the_other_way(scales, weighed)):
            oracle.weights, found = -oracle.weights, found.turned()
            weighed = yield from scales.weigh(found.pieces)
        is_cut_short, is_own_edit = self._budget < 2 * self.settings.pairs, bool(self.sample.is_open.any())
        doubts = check(oracle, weighed, scales.way, is_cut_short=is_cut_short, is_own_edit=is_own_edit)
        return Answer(baseline, oracle.weights, found, scales, weighed, doubts)

    def _find(self, baseline: Baseline, levels: Floats) -> Asking[Found]:
        """Which features, what about them, and where."""
        sample, oracle = self.sample, self.oracle
        reserve = rows_to_keep(oracle, baseline)
        features = yield from measure_features(sample, oracle, baseline.values, baseline.change, baseline.by_feature)
        features = features.with_levels(levels)
        if not len(features.read) or oracle.rows_left < reserve + 2:
            return Found([], features, np.zeros(len(sample.units.space)))
        reasons = (yield from find_reasons(sample, oracle, baseline, features)) if sample.aspects else []
        way, nearness = float(-baseline.change @ oracle.weights), None
        while True:
            lanes = Lanes.of(sample, oracle, baseline.values, features, reasons)
            pairs = int(np.clip((oracle.rows_left - reserve) // 2, 1, self.settings.pairs))
            located = yield from locate(lanes, features, way, pairs, self.settings.edge_price, self.rng, nearness)
            # A band that turns out to be a piece of an event blurs it, so that is found again without the band.
            reasons, nearness = confirmed(lanes, baseline, located), lanes.by_unit(located.nearness)
            if len(reasons) == len(lanes.reasons) or located.is_wide or oracle.rows_left < reserve + tuning.FIRST_PAIRS:
                break
        if sample.aspects:
            located = located._replace(runs=whole_facts(lanes, located.runs, located.shares))
        spare_rows = oracle.rows_left - min(reserve, reserve * len(located.runs) // 4)
        located = yield from sift(lanes, located, spare_rows, is_additive=features.is_additive)
        return Found(list_strips(lanes, baseline, located), features, lanes.by_unit(located.shares))

    def _beside_lines(self, baseline: Baseline, found: Found, aspect: str) -> Asking[Found]:
        """A level that passes through to the output, as in a forecast, dwarfs a trend, and that a season."""
        sample, oracle = self.sample, self.oracle
        lines = [piece for piece in found.pieces if piece.aspect == aspect and piece.part is not None]
        has_room = self._has_room and len(found.pieces) < tuning.MOST_STRIPS
        if oracle.is_log_odds or not lines or lines[0] is not found.pieces[0] or not has_room:
            return found
        raised, edits = baseline.values + parts_of(sample, lines), list(baseline.edits)
        for piece in lines:
            edits[piece.feature] = "median"
        (change,) = yield from oracle.changes_for(sample.replaced_by(raised[None]))
        shapes_outputs = np.ptp(change) > tuning.FAINT * np.ptp(oracle.prediction) > 0
        is_large = np.linalg.norm(change) > tuning.FAINT * np.linalg.norm(baseline.change)
        if not (shapes_outputs or is_large or len(change) == 1):  # in a lone output, a trend and a season may cancel
            return found
        weights = oracle.weights
        beside = baseline._replace(values=raised, change=change, by_feature=None, edits=tuple(edits))
        oracle.aim(change)
        details = yield from self._find(beside, np.zeros(len(edits)))
        if aspect == "level" and len(change) > 1:
            details = yield from self._beside_lines(beside, details, "trend")
        oracle.weights = weights
        # Beside something far larger, only what has a name is worth a row.
        faint = tuning.FAINT * abs(lines[0].share)
        faint_part = 0 if shapes_outputs else tuning.FAINT * faint
        named = [each for each in details.pieces if abs(each.share) > (faint if each.part is None else faint_part)]
        pieces = lines + [piece._replace(is_detail=True) for piece in named]
        return found._replace(pieces=beside_parts(sample, baseline, pieces))

    def _points_the_other_way(self, scales: Scales, weighed: Weighed) -> Asking[bool]:
        """Whether our own edit leads a lone output away from zero, though the strips against would bring it back.

        So it is with the likeness of two recordings: two blanks are alike too.
        """
        value = float(self.oracle.prediction @ self.oracle.weights)
        is_ours = self.sample.is_open.any() and not self.oracle.is_directed and len(self.oracle.prediction) == 1
        if not is_ours or value >= 0 or not weighed.against:
            return False
        return bool((yield from scales.without(weighed.against))[0] > -tuning.UNDONE * value)
