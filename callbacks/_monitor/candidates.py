"""Hold a bounded choice of validation samples through one pass."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence

from torch import Tensor

from captum_cgs._runs import Samples

_MOST_SAMPLES, _MOST_CELLS = 256, 2**23


class Candidates:
    """Equally many samples of each label, chosen by lowest fingerprint, and any that are `wanted`."""

    def __init__(self, fewest: int, wanted: Collection[str]) -> None:
        self._fewest, self._wanted = fewest, set(wanted)
        self._labels: dict[str, Hashable] = {}  # by fingerprint, of those that are still in the running
        self._batches: list[Samples] = []

    def offer(self, samples: Samples) -> None:
        labels = dict(zip(samples.keys, plain_labels(samples), strict=True)) | self._labels
        room = max(min(_MOST_SAMPLES, _MOST_CELLS // samples.batch.layout.cells), self._fewest)
        kept = {*in_turns(labels)[:room], *self._wanted}
        if new := samples.among(kept - self._labels.keys()):
            self._batches.append(new)
        self._labels = {key: label for key, label in labels.items() if key in kept}
        if sum(map(len, self._batches)) > 2 * room:
            self._batches = self.batches()

    def batches(self, keys: Collection[str] | None = None) -> list[Samples]:
        """The samples of `keys`, by default all, in as few batches as they allow."""
        missing, batches = set(self._labels if keys is None else keys), list[Samples]()
        for held in self._batches:
            if some := held.among(missing):
                missing -= set(some.keys)
                if batches and (both := batches[-1].joined(some)):
                    batches[-1] = both
                else:
                    batches.append(some)
        return batches


def in_turns(labels: Mapping[str, Hashable]) -> list[str]:
    """The fingerprints in an order in which the labels take turns, each from its lowest."""
    counts, rank_in_class = Counter[Hashable](), {}
    for key in sorted(labels):
        counts[labels[key]] += 1
        rank_in_class[key] = counts[labels[key]]
    return sorted(rank_in_class, key=rank_in_class.__getitem__)


def plain_labels(samples: Samples) -> Sequence[Hashable]:
    """A class or a count; for one-hot and multi-hot rows, the classes that they mark; or else None."""
    labels = samples.labels
    if isinstance(labels, Tensor) and labels.ndim == 1:
        return labels.tolist()
    if isinstance(labels, Tensor) and labels.ndim == 2 and ((labels == 0) | (labels == 1)).all():
        return [tuple(row.nonzero().flatten().tolist()) for row in labels]
    return labels if isinstance(labels, list) else [None] * len(samples)
