"""Check an answer against what the model showed, and say what is wrong with it and what to do."""

from typing import NamedTuple

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.oracle import Oracle
from captum_cgs._evidence.strips import trains
from captum_cgs._evidence.weighing import Weighed

_REMEDY = "Pass a Background of ordinary samples, or another baseline."


class Doubt(NamedTuple):
    sentence: str
    fails_mask: bool  # as opposed to there being little to explain


def check(oracle: Oracle, weighed: Weighed, way: float, *, is_cut_short: bool, is_own_edit: bool) -> list[Doubt]:
    """`way` leads from the reference to the prediction."""
    value = float(oracle.prediction @ oracle.weights)
    carried, undone = sum(piece.share for piece in weighed.strips), -weighed.masked
    more = "Raise max_evals." if is_cut_short else "Read the totals, or pass feature_mask to explain coarser parts."
    if oracle.is_log_odds and value > 0 and way < min(value / 2, 1):
        apart = "more surely, so read the strips against it" if way < -1 else "too, so little sets this sample apart"
        remedy = "Pass a Background of samples from other classes."
        return [Doubt(f"The baseline gets this class {apart}. {remedy}", False)]
    if oracle.is_random and oracle.tolerance > abs(way) / 2:
        sentence = "The model's outputs vary between calls nearly as much as the inputs move them."
        return [Doubt(f"{sentence} Turn off its dropout, or return a mean over more sampled paths.", True)]
    if np.isnan(carried + undone) or (is_cut_short and np.isnan(way) and oracle.rows_left <= 0):
        return [Doubt("There were too few rows to check this answer against the model. Raise max_evals.", True)]
    if weighed.strips and _is_further_out(oracle, value, undone):
        sentence = "Taking the strips out moves the output far further from zero. If it is an anomaly score, the"
        return [Doubt(f"{sentence} baseline is stranger than the sample. {_REMEDY}", True)]
    if weighed.strips and undone < -oracle.tolerance:
        return [Doubt(f"Taking the strips out moves the prediction the wrong way. {_REMEDY}", True)]
    if weighed.without_first > max(tuning.ENOUGH * abs(way), oracle.tolerance):
        return [Doubt(f"Taking the first strip out alone moves the prediction the wrong way. {_REMEDY}", True)]
    if weighed.against and not weighed.strips and not way > 0:
        sentence = "The baseline scores higher than the sample, so no strip speaks for this output."
        return [Doubt(f"{sentence} Read the strips against it, or pass a baseline that scores lower.", False)]
    if not way > max(oracle.least, oracle.tolerance):
        return []
    if is_own_edit and not oracle.is_log_odds and way < tuning.ENOUGH * abs(value) and len(trains(weighed.strips)) > 2:
        sentence = "Edits of the sample itself leave most of the output, and cannot show what lasts throughout."
        return [Doubt(f"{sentence} {_REMEDY}", False)]
    if carried < tuning.ENOUGH * way:
        sentence = f"The strips carry only {carried / way:.0%} of the way from the baseline: the rest is spread thinly."
        return [Doubt(f"{sentence} {more}", True)]
    still_leads = oracle.is_log_odds and value - undone > max(tuning.STANDING, value - way * (1 - tuning.ENOUGH))
    is_overturned = oracle.is_log_odds and undone > value > 0
    if still_leads or (undone < tuning.ENOUGH * way and not is_overturned):
        return [Doubt(f"Taking the strips out leaves the prediction standing: other cells do as well. {more}", True)]
    return []


def _is_further_out(oracle: Oracle, value: float, undone: float) -> bool:
    is_score = not oracle.is_directed and len(oracle.prediction) == 1 and oracle.prediction[0] > 0
    return is_score and value < 0 and undone > -2 * value
