"""An explanation as plain data, fit for strict JSON."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from captum_cgs._inputs.labels import class_name
from captum_cgs._results import phrases
from captum_cgs._results.outcome import predicted_class

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation
    from captum_cgs._results.strip import Strip

_FIELDS = (
    *("summary", "doubts", "sample", "label", "prediction", "masked_prediction", "quantity", "target"),
    *("value", "masked_value", "reference", "rest", "totals", "interplay", "baseline", "rows"),
)
_STRIP_FIELDS = "feature", "name", "start", "stop", "aspect", "period", "contribution", "effect", "recurrence"


def as_dict(why: Explanation) -> dict[str, Any]:
    predicted = predicted_class(why)
    fields = {name: getattr(why, name) for name in _FIELDS} | {
        "predicted_class": None if predicted is None else class_name(predicted, why.class_names),
        "question": why.question.plain(why),
        "strips": [_strip(why, strip) for strip in why.strips],
        "against": [_strip(why, strip) for strip in why.against],
    }
    # The round trip turns tensors and NumPy's numbers into Python's, and NaN and the infinities into None.
    return json.loads(json.dumps(fields, default=lambda array: array.tolist()), parse_constant=lambda _: None)


def _strip(why: Explanation, strip: Strip) -> dict[str, Any]:
    what = why.question.what(why, [strip])
    words = {"when": phrases.when(why, [strip]), "what": what, "sentence": why.describe(strip)}
    return {name: getattr(strip, name) for name in _STRIP_FIELDS} | words
