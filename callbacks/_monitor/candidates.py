"""Hold a bounded choice of validation samples through one pass, and describe each for `followed`."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from captum_cgs import Output

from .._samples import Samples
from .followed import Profile

Group = tuple[list[str], Samples]  # samples that can share model calls, with their fingerprints

_MOST_SAMPLES, _MOST_CELLS = 256, 2**23


class Candidates:
    """Equally many samples of each label, chosen by lowest fingerprint, and any that are `wanted`."""

    def __init__(self, fewest: int, wanted: Collection[str]) -> None:
        self._fewest, self._wanted = fewest, set(wanted)
        self._labels: dict[str, Hashable] = {}  # of those that are still in the running
        self._groups: list[Group] = []

    def offer(self, samples: Samples, keys: list[str]) -> None:
        rows = {key: row for row, key in enumerate(keys) if key not in self._labels}
        own = _plain_labels(samples)
        labels = self._labels | {key: own[row] for key, row in rows.items()}
        seen, places = Counter[Hashable](), {}
        for key in sorted(labels):
            places[key] = seen[labels[key]] = seen[labels[key]] + 1
        room = max(min(_MOST_SAMPLES, _MOST_CELLS // samples.batch.layout.cells), self._fewest)
        kept = {*sorted(places, key=places.__getitem__)[:room], *self._wanted}
        self._labels = {key: label for key, label in labels.items() if key in kept}
        if new := [key for key in rows if key in kept]:
            self._groups.append((new, samples.take([rows[key] for key in new])))
        if sum(len(keys) for keys, _ in self._groups) > 2 * room:
            self._groups = self.groups()

    def groups(self, keys: Collection[str] | None = None) -> list[Group]:
        """The samples of `keys`, by default all, in as few batches as they allow."""
        missing, found = set(self._labels if keys is None else keys), list[Group]()
        for held, samples in self._groups:
            if rows := [row for row, key in enumerate(held) if key in missing]:
                own, some = [held[row] for row in rows], samples.take(rows)
                if found and (both := found[-1][1].joined(some)):
                    own, some = found.pop()[0] + own, both
                found.append((own, some))
                missing -= set(own)
        return found


def profiles(group: Group, outputs: Tensor, kind: Output, class_names: Sequence[str] | None) -> Iterator[Profile]:
    keys, samples = group
    outputs = outputs.cpu()
    labels: Sequence[Hashable] | None = samples.label_names(kind, outputs.shape[1:], class_names)
    if labels is None and kind.is_independent and samples.labels is not None:
        labels = _plain_labels(samples)
    elif labels is None and kind.is_classifier and (logits := kind.logits(outputs)).shape[1] == 1:
        labels = logits[:, 0].argmax(1).tolist()
    levels = (outputs.double().reshape(len(keys), -1) if samples.amounts is None else samples.amounts).nanmean(1)
    errors, peaks = _errors(samples, outputs, kind, class_names), _peaks(samples)
    for row, key in enumerate(keys):
        label = None if labels is None else labels[row]
        yield Profile(key, label, float(levels[row]), float(errors[row]), peaks[row].numpy())


def _plain_labels(samples: Samples) -> Sequence[Hashable]:
    """A class or a count; for one-hot and multi-hot rows, the classes that they mark; or else None."""
    labels = samples.labels
    if isinstance(labels, Tensor) and labels.ndim == 1:
        return labels.tolist()
    if isinstance(labels, Tensor) and labels.ndim == 2 and ((labels == 0) | (labels == 1)).all():
        return [tuple(row.nonzero().flatten().tolist()) for row in labels]
    return labels if isinstance(labels, list) else [None] * len(samples)


def _errors(samples: Samples, outputs: Tensor, kind: Output, class_names: Sequence[str] | None) -> Tensor:
    """How wrong each prediction is. NaN where the labels do not tell."""
    labels, truth, values = samples.labels, samples.amounts, outputs.double().reshape(len(samples), -1)
    if isinstance(labels, list) and class_names is not None and set(labels) <= set(class_names):
        labels = torch.tensor([list(class_names).index(label) for label in labels])
    if kind.is_independent and truth is not None and truth.shape == values.shape:
        return -torch.stack([1 - truth, truth], -1).mul(kind.logits(outputs).log_softmax(-1)).sum((1, 2))
    if kind.is_classifier and isinstance(labels, Tensor):
        with suppress(ValueError):
            chosen = kind.chosen_classes(labels, tuple(outputs.shape))
            return -kind.logits(outputs).log_softmax(-1).where(chosen, 0).sum((1, 2))
    if kind.is_classifier or truth is None:
        return torch.full((len(samples),), torch.nan)
    if truth.shape != values.shape:  # as with quantiles
        return (values.mean(1) - truth.nanmean(1)).abs()
    if ((truth == 0) | (truth == 1)).all():  # the outputs may be logits
        return ((1 - 2 * truth) * (values - 0.5)).mean(1)
    return (values - truth).abs().nanmean(1)


def _peaks(samples: Samples) -> Tensor:
    """(samples, 2 * features): each feature's highest value, and the negative of its lowest."""
    batch, peaks = samples.batch, []
    for part, inputs, free in zip(batch.layout.parts, batch.inputs, batch.maskable, strict=True):
        grid = part.to_grid(inputs.float().where(free, torch.nan))
        peaks += [side.nan_to_num(-torch.inf).amax(2).nan_to_num(0, 0, 0).cpu() for side in (grid, -grid)]
    return torch.cat(peaks, 1)
