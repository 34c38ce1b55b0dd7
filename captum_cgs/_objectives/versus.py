"""Read the `versus` argument: the class against which another is explained."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from captum_cgs._objectives.output import Output


def checked_versus(
    versus: Any, samples: int, class_names: Sequence[str] | None, objective: object, output: Output | None
) -> list[int] | None:
    """A class for each sample."""
    if versus is None:
        return None
    if objective not in (None, "cross_entropy") or (output is not None and not output.is_classifier):
        raise ValueError("versus compares two classes, but objective or output asks for something else. Leave it out.")
    names = [] if class_names is None else list(map(str, class_names))
    given = versus.tolist() if hasattr(versus, "tolist") else versus
    given = given if isinstance(given, list) else [given]
    classes = [names.index(each) if each in names else each for each in given]
    if len(classes) not in (1, samples) or not all(isinstance(each, Integral) for each in classes):
        raise ValueError(
            f"versus is {versus!r:.80}; expected the index of a class, or one of class_names; or a list with one for "
            f"each of {samples} sample(s)."
        )
    return list(map(int, classes)) * (samples // len(classes))


def rival_classes(versus: list[int], output: Output, outputs: Tensor, chosen: Tensor | None) -> Tensor:
    """As booleans (samples, 1, classes), like the `chosen` classes, which by default are those predicted."""
    logits = output.logits(outputs).cpu()
    _, decisions, classes = logits.shape
    if decisions > 1 or output.is_independent:
        raise ValueError(
            f"versus needs one choice between classes, but the model makes {decisions} decisions, for labels or steps. "
            "Wrap it to return the classes of one step, or the difference of two labels' logits."
        )
    if chosen is not None and (chosen.sum(2) != 1).any():
        raise ValueError("versus compares two classes, but target marks several. Pass one class for each sample.")
    if outside := [each for each in versus if not 0 <= each < classes]:
        raise ValueError(f"versus is {outside[0]}, but the model has {classes} classes; expected 0 to {classes - 1}.")
    rivals = torch.tensor(versus, device="cpu")[:, None, None] == torch.arange(classes, device="cpu")
    own = rivals.gather(2, logits.argmax(2, keepdim=True)) if chosen is None else rivals & chosen.cpu()
    if len(same := own.nonzero()):
        sample = int(same[0, 0])
        raise ValueError(
            f"versus is class {versus[sample]}, which is the very class that is explained for sample {sample}. "
            "Pass another for that sample, or a target."
        )
    return rivals.to(outputs.device)
