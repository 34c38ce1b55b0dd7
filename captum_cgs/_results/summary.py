"""What a model relies on in general, from the explanations of many samples."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from captum_cgs._results.explanation import Explanation, numbered

_STRIP = np.dtype([("row", "i8"), ("feature", "i8"), ("start", "i8"), ("stop", "i8"), ("effect", "f8")])
_PRINTED_FEATURES = 10


class FeatureRank(NamedTuple):
    feature: int
    name: str
    effect: float  # the sum of its strips' effects, averaged over samples
    share: float  # of the samples, that have a strip in it


class Likeness(NamedTuple):
    sample: int
    label: str | None
    likeness: float  # the cosine between its mask and the mean of its classmates' masks, from 0 to 1


class Summary:
    """Reads the explanations once, and keeps only their strips. `captum_cgs.plots` draws each of its parts.

    Args:
        explanations: In memory, or from `load_explanations`.
        labels: A class for each, true or predicted. By default, their own `label`.

    Example:
        >>> import torch
        >>> from captum_cgs import CGSMaskAttribution, Summary
        >>> cgs = CGSMaskAttribution(lambda x: x[:, 1, 2:5].sum(1), time_dim=-1, area=0.5)
        >>> Summary(cgs.explain(torch.ones(4, 2, 6))).frequency()
        array([[0., 0., 0., 0., 0., 0.],
               [0., 0., 1., 1., 1., 0.]])
    """

    def __init__(self, explanations: Iterable[Explanation], labels: Iterable[Any] | None = None) -> None:
        samples, own_labels, strips = [], [], []
        self._lengths: list[tuple[int, ...]] = []  # for each sample, the steps of each input tensor
        for row, (sample, why) in enumerate(numbered(explanations)):
            if row == 0:
                self.feature_names, self._class_names = why.feature_names, why.class_names
                self._features = [part.features for part in why.layout.parts]
            if why.feature_names != self.feature_names:
                raise ValueError(f"explanations has other features at sample {sample} than at its first; split it.")
            samples.append(sample)
            own_labels.append(why.label)
            self._lengths.append(tuple(part.steps for part in why.layout.parts))
            strips.append(np.array([(row, s.feature, s.start, s.stop, s.effect) for s in why.strips], _STRIP))
        if not samples:
            raise ValueError("explanations is empty; expected at least one.")
        self._samples, self._strips = samples, np.concatenate(strips)
        self._labels = np.array(own_labels if labels is None else [self._named(each) for each in labels], object)
        if len(self._labels) != len(samples):
            raise ValueError(f"labels has {len(self._labels)} entries for {len(samples)} explanations; give one each.")

    def __len__(self) -> int:
        return len(self._samples)

    @property
    def classes(self) -> dict[str, int]:
        """The number of samples in each class."""
        counts = Counter(label for label in self._labels if label is not None)
        order = {name: place for place, name in enumerate(self._class_names or ())}

        def place(label: str) -> tuple[int, int, str]:
            return order.get(label, len(order)), len(label) * label.isdigit(), label

        return {label: counts[label] for label in sorted(counts, key=place)}

    def frequency(self, label: Any = None) -> NDArray[np.float64]:
        """(features, steps): the share of samples, or of a class's, whose mask holds each cell.

        A sample counts only for the steps that it has. Steps that no sample has are NaN.
        """
        rows = self._rows(label)
        counts, lengths = self._counts(rows), np.sort(np.array(self._lengths)[rows], 0)
        reached = [len(column) - column.searchsorted(np.arange(counts.shape[1]), "right") for column in lengths.T]
        with np.errstate(invalid="ignore"):
            return counts / np.repeat(reached, self._features, 0)

    def feature_ranking(self, label: Any = None) -> list[FeatureRank]:
        """The features, from the largest measured effect down."""
        rows, count = self._rows(label), len(self.feature_names)
        strips = self._strips_of(rows)
        effects = np.bincount(strips["feature"], np.nan_to_num(strips["effect"], posinf=0), count) / rows.sum()
        used = np.bincount(np.unique(strips["row"] * count + strips["feature"]) % count, minlength=count) / rows.sum()
        order = np.lexsort((-used, -effects)).tolist()
        return [FeatureRank(i, self.feature_names[i], float(effects[i]), float(used[i])) for i in order]

    def strip_lengths(self, label: Any = None) -> NDArray[np.int64]:
        """The length of every strip, in steps."""
        strips = self._strips_of(self._rows(label))
        return strips["stop"] - strips["start"]

    def least_typical(self, count: int | None = 10) -> list[Likeness]:
        """The samples whose masks are least like the others of their class. Without labels, all are one class."""
        found = []
        for label in dict.fromkeys(self._labels):
            rows = self._labels == label
            if rows.sum() > 1:
                pairs = zip(np.flatnonzero(rows), self._likeness(rows).tolist(), strict=True)
                found += [Likeness(self._samples[row], label, likeness) for row, likeness in pairs]
        return sorted(found, key=lambda each: (each.likeness, each.sample))[:count]

    def __str__(self) -> str:
        lengths = self.strip_lengths()
        if not len(lengths):
            return f"{len(self)} samples, with no strips."
        ranks = [rank for rank in self.feature_ranking()[:_PRINTED_FEATURES] if rank.share]
        width = max(len(rank.name) for rank in ranks)
        lines = [
            f"  {rank.name:{width}}  effect {rank.effect:<8.3g} in {rank.share:.0%} of the masks" for rank in ranks
        ]
        strips = f"{len(lengths) / len(self):.1f} strips each, of median length {np.median(lengths):g}"
        return "\n".join([f"{len(self)} samples, with {strips}. The strongest features:", *lines])

    def __repr__(self) -> str:
        return f"Summary({len(self)} samples, {len(self.classes)} classes)"

    def _named(self, label: Any) -> str:
        label = label.item() if hasattr(label, "item") else label
        names = self._class_names or ()
        return names[label] if isinstance(label, int) and 0 <= label < len(names) else str(label)

    def _rows(self, label: Any) -> NDArray[np.bool_]:
        rows = np.ones(len(self), bool) if label is None else self._labels == self._named(label)
        if not rows.any():
            remedy = f"expected one of {list(self.classes)}" if self.classes else "give Summary labels first"
            raise ValueError(f"label is {label!r}, which no sample has; {remedy}.")
        return rows

    def _strips_of(self, rows: NDArray[np.bool_]) -> NDArray[np.void]:
        return self._strips[rows[self._strips["row"]]]

    def _counts(self, rows: NDArray[np.bool_]) -> NDArray[np.float64]:
        strips = self._strips_of(rows)
        changes = np.zeros((len(self.feature_names), max(map(max, self._lengths)) + 1))
        np.add.at(changes, (strips["feature"], strips["start"]), 1)
        np.add.at(changes, (strips["feature"], strips["stop"]), -1)
        return changes.cumsum(1)[:, :-1]

    def _likeness(self, rows: NDArray[np.bool_]) -> NDArray[np.float64]:
        counts, strips = self._counts(rows), self._strips_of(rows)
        totals = np.pad(counts.cumsum(1), ((0, 0), (1, 0)))
        under = totals[strips["feature"], strips["stop"]] - totals[strips["feature"], strips["start"]]
        cells, shared = (
            np.bincount(strips["row"], v, len(self))[rows] for v in (strips["stop"] - strips["start"], under)
        )
        others = np.square(counts).sum() - 2 * shared + cells  # the squared length of the classmates' sum
        return np.where((cells == 0) & (others == 0), 1, (shared - cells) / np.sqrt(np.maximum(cells * others, 1)))
