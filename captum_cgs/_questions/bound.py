"""A bound on an output, or on a class's probability."""

import math
from numbers import Real

from captum_cgs._objectives.quantities import Quantity


def checked_bound(name: str, value: object) -> float:
    value = value.item() if getattr(value, "ndim", None) == 0 and hasattr(value, "item") else value
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise TypeError(f"{name} is {value!r}; expected one finite number: an output, or a class's probability.")
    return float(value)


def in_terms_of(quantity: Quantity, name: str, bound: float) -> float:
    """For a class, the bound's log-odds."""
    if not quantity.is_directed:
        raise ValueError(
            f"{name} bounds one number, but the model returns {quantity.view.original.shape[1]} for each sample. Pass "
            "a target, or wrap the model to return one, such as their maximum; for a classifier, pass class_names."
        )
    if quantity.name != "log_odds":
        return bound
    if None in quantity.targets:
        raise ValueError(f"{name} bounds one class's probability, but several are explained. Pass a target for one.")
    if not 0 < bound < 1:
        raise ValueError(
            f"{name} is {bound:g}, but the model is a classifier; expected a probability between 0 and 1. "
            'To bound its raw output, pass output="values".'
        )
    if quantity.view.are_votes is not None and not 0.001 <= bound <= 0.999:
        raise ValueError(
            f"{name} is {bound:g}, but the model returns hard labels or shares of votes, which count as no surer than "
            "99.9%. Pass a bound from 0.001 to 0.999, or wrap the model to return its logits."
        )
    return math.log(bound / (1 - bound))
