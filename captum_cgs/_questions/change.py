"""Why did the output move? The default search, with the inputs before as the baseline."""

from dataclasses import replace

import torch

from captum_cgs._engine.call import FollowUp
from captum_cgs._inputs import checks
from captum_cgs._inputs.batch import Batch, Tensors
from captum_cgs._inputs.naming import Naming
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.questions import Change


def differing_cells(before: object, after: object) -> Tensors:
    earlier, later = checks.batches("before", before), checks.batches("after", after)
    if (shapes := [tuple(each.shape) for each in earlier]) != (expected := [tuple(each.shape) for each in later]):
        raise ValueError(
            f"before has shape {', '.join(map(str, shapes))}, but after has {', '.join(map(str, expected))}. "
            "Expected the same samples in the same shape; for a window that has moved on, pass both at one length."
        )
    pairs = [(old.to(new), new) for old, new in zip(earlier, later, strict=True)]
    return tuple((old != new) & ~(old.isnan() & new.isnan()) for old, new in pairs)


def explain_change(call: FollowUp, batch: Batch, naming: Naming) -> list[Explanation]:
    with call.opened(batch) as (box, choice):
        if choice.predictions.budget != 0:
            choice.start = box.outputs(batch.fully_masked(), torch.arange(len(batch), device="cpu"))
        if choice.predictions.budget:
            choice.predictions.budget -= 1
        results = call.search(box, choice)
    return [replace(each.explanation(batch, naming), question=Change()) for each in results]
