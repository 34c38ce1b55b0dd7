"""Count the strips of many explanations."""

from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._inputs.labels import class_name, is_one_hot, read_labels
from captum_cgs._results import table
from captum_cgs._results.explanation import Explanation, numbered
from captum_cgs._results.formatting import counted

_PLACE = [(name, "i8") for name in ("row", "feature", "start", "stop")]
_STRIP = np.dtype([*_PLACE, ("effect", "f8"), ("contribution", "f8")])
_PRINTED_FEATURES = 10


class FeatureRank(NamedTuple):
    feature: int
    name: str
    effect: float  # the sum of its strips' effects, averaged over samples
    share: float  # of the samples, that have a strip in it
    contribution: float  # the same sum of its strips' contributions, by size; NaN if none was measured
    weight: float  # its share of all the features' contributions, or without those of their effects


class Likeness(NamedTuple):
    sample: int
    label: str | None
    likeness: float  # the cosine between its mask and the mean of its classmates' masks, from 0 to 1


class Summary:
    """What a model relies on in general. `captum_cgs.plots` draws each part, and `to_html` writes them all.

    Args:
        explanations: In memory, or from `load_explanations`, which are read a shard at a time.
        labels: A class for each, as a number, a one-hot row or a name. By default, their own `label`.

    Example:
        >>> import torch
        >>> from captum_cgs import CGSMaskAttribution, Summary
        >>> cgs = CGSMaskAttribution(lambda x: x[:, 1, 2:5].sum(1), time_dim=-1, area=0.5)
        >>> Summary(cgs.explain(torch.linspace(1, 2, 6).expand(4, 2, 6))).frequency()
        array([[0., 0., 0., 0., 0., 0.],
               [0., 0., 1., 1., 1., 0.]])
    """

    def __init__(self, explanations: Iterable[Explanation], labels: Iterable[Any] | None = None) -> None:
        source = tuple(explanations) if isinstance(explanations, list) else explanations
        self._source = source if isinstance(source, Sequence) else None
        self.samples: list[int] = []
        own_labels, strips = [], []
        self._predicted: list[str | None] = []
        self._lengths: list[tuple[int, ...]] = []  # for each sample, the steps of each input tensor
        for row, (sample, why) in enumerate(numbered(explanations)):
            if row == 0:
                self.feature_names, self._class_names = why.feature_names, why.class_names
                self._features = [part.features for part in why.layout.parts]
                self._model_classes = why.output.classes(why.prediction.shape) if why.output else 0
            if why.feature_names != self.feature_names:
                raise ValueError(f"explanations has other features at sample {sample} than at its first; split it.")
            self.samples.append(sample)
            own_labels.append(why.label)
            self._predicted.append(_predicted_class(why))
            self._lengths.append(tuple(part.steps for part in why.layout.parts))
            found = [(row, s.feature, s.start, s.stop, s.effect, abs(s.contribution)) for s in why.strips]
            strips.append(np.array(found, _STRIP))
        if not self.samples:
            raise ValueError("explanations is empty; expected at least one.")
        self._strips = np.concatenate(strips)
        self.has_strips = np.array([len(each) > 0 for each in strips])
        self.labels = np.array(own_labels if labels is None else [self._named(each) for each in labels], object)
        if len(self.labels) != len(self):
            raise ValueError(f"labels has {len(self.labels)} entries for {len(self)} explanations; give one each.")

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def measure(self) -> str:
        """What features are ranked by: "contribution", or "effect" where no strip has one."""
        return "effect" if np.isnan(self._strips["contribution"]).all() else "contribution"

    @property
    def classes(self) -> dict[str, int]:
        """The number of samples in each class."""
        counts = Counter(label for label in self.labels if label is not None)
        order = {name: place for place, name in enumerate(self._class_names or ())}

        def place(label: str) -> tuple[int, int, str]:
            return order.get(label, len(order)), int(label) if label.isdecimal() else -1, label

        return {label: counts[label] for label in sorted(counts, key=place)}

    def largest_classes(self, count: int) -> dict[str, int]:
        kept = dict(Counter(self.classes).most_common(count))
        return {label: size for label, size in self.classes.items() if label in kept}

    @property
    def correct(self) -> NDArray[np.bool_] | None:
        """Whether each prediction is its sample's label. None unless every label is one of the model's classes."""
        known = {class_name(index, self._class_names) for index in range(self._model_classes)}
        if None in self._predicted or not set(self.labels) <= known:
            return None
        return self.labels == np.array(self._predicted, object)

    def frequency(self, label: Any = None, *, correct: bool | None = None) -> NDArray[np.float64]:
        """(features, steps): the share of samples, or of a class's, whose mask holds each cell.

        A sample counts only for the steps that it has. Steps that no sample has are NaN.
        """
        rows = self._rows(label, correct)
        counts = self._counts(rows)
        by_tensor = np.sort(np.array(self._lengths)[rows], 0).T
        reached = [len(lengths) - lengths.searchsorted(np.arange(counts.shape[1]), "right") for lengths in by_tensor]
        with np.errstate(invalid="ignore"):
            return counts / np.repeat(reached, self._features, 0)

    def feature_ranking(self, label: Any = None, *, correct: bool | None = None) -> list[FeatureRank]:
        """The features, from the largest contribution down: over all samples, a class, or right or wrong ones."""
        rows, count = self._rows(label, correct), len(self.feature_names)
        strips = self._strips_of(rows)
        effects, contributions = (
            np.bincount(strips["feature"], np.nan_to_num(strips[name], posinf=0), count) / rows.sum()
            for name in ("effect", "contribution")
        )
        pairs = np.unique(strips["row"] * count + strips["feature"])  # each sample counts once for a feature
        used = np.bincount(pairs % count, minlength=count) / rows.sum()
        sizes = contributions
        if self.measure == "effect":
            sizes, contributions = effects.clip(0), np.full(count, np.nan)
        numbers = np.column_stack([effects, used, contributions, sizes / (sizes.sum() or 1)]).tolist()
        return [FeatureRank(i, self.feature_names[i], *numbers[i]) for i in np.lexsort((-used, -sizes)).tolist()]

    def strip_lengths(self, label: Any = None) -> NDArray[np.int64]:
        """The length of every strip, in steps."""
        strips = self._strips_of(self._rows(label))
        return strips["stop"] - strips["start"]

    def likeness(self) -> NDArray[np.float64]:
        """For each sample, its mask's likeness to the others of its class; NaN if there are none."""
        likeness = np.full(len(self), np.nan)
        for label, size in Counter(self.labels).items():
            if size > 1:
                rows = self.labels == label
                likeness[rows] = self._likeness(rows)
        return likeness

    def least_typical(self, count: int | None = 10) -> list[Likeness]:
        """The samples whose masks are least like the others of their class. Without labels, all are one class."""
        everyone = map(Likeness, self.samples, self.labels, self.likeness().tolist())
        found = [each for each in everyone if not np.isnan(each.likeness)]
        return sorted(found, key=lambda each: (each.likeness, each.sample))[:count]

    def to_html(self, path: str | PathLike[str], *, title: str = "What the model relies on") -> None:
        """Write one page that needs no other file and no network. It shows the values of up to 12 samples."""
        from captum_cgs._results import html

        if self._source is None:
            raise TypeError(
                "This Summary read its explanations from an iterator, and the report needs some of them again. "
                "Give Summary a list, or load_explanations(folder)."
            )
        if not Path(path).parent.is_dir():
            raise FileNotFoundError(f"path is {str(path)!r}, in a folder that does not exist; create that first.")
        Path(path).write_text(html.report(self, self._source, title), encoding="utf-8")

    def __str__(self) -> str:
        lengths = self.strip_lengths()
        if not len(lengths):
            return f"{counted(len(self), 'sample')}, with no strips."
        ranks = [rank for rank in self.feature_ranking()[:_PRINTED_FEATURES] if rank.share]
        rows = [[rank.name, f"{rank.weight:.0%}", f"{rank.share:.0%}"] for rank in ranks]
        strips = f"{len(lengths) / len(self):.1f} strips each, of median length {np.median(lengths):g}"
        lines = table.as_lines([["feature", f"share of {self.measure}s", "in masks"], *rows])
        return "\n".join([f"{counted(len(self), 'sample')}, with {strips}. The strongest features:", *lines])

    def __repr__(self) -> str:
        return f"Summary({len(self)} samples, {len(self.classes)} classes)"

    def _named(self, label: Any) -> str | None:
        label = label.tolist() if hasattr(label, "tolist") else label
        read = read_labels([label], 1)
        if isinstance(read, Tensor) and read.ndim == 2 and is_one_hot(read, 1):
            read = read.long().argmax(1)
        if isinstance(read, Tensor) and read.ndim == 1:
            return class_name(int(read), self._class_names)
        return None if label is None else str(label)

    def _rows(self, label: Any, correct: bool | None = None) -> NDArray[np.bool_]:
        rows = np.ones(len(self), bool) if label is None else self.labels == self._named(label)
        if not rows.any():
            remedy = f"expected one of {list(self.classes)}" if self.classes else "give Summary labels first"
            raise ValueError(f"label is {label!r}, which no sample has; {remedy}.")
        if correct is not None:
            if self.correct is None:
                raise ValueError("correct needs a classifier's explanations, and labels that are among its classes.")
            rows = rows & (self.correct == correct)
            if not rows.any():
                raise ValueError(f"correct is {correct}, but no such prediction is {'right' if correct else 'wrong'}.")
        return rows

    def _strips_of(self, rows: NDArray[np.bool_]) -> NDArray[np.void]:
        return self._strips[rows[self._strips["row"]]]

    def _counts(self, rows: NDArray[np.bool_]) -> NDArray[np.float64]:
        """(features, steps): how many of the masks hold each cell."""
        strips = self._strips_of(rows)
        changes = np.zeros((len(self.feature_names), max(map(max, self._lengths)) + 1))
        np.add.at(changes, (strips["feature"], strips["start"]), 1)
        np.add.at(changes, (strips["feature"], strips["stop"]), -1)
        return changes.cumsum(1)[:, :-1]

    def _likeness(self, rows: NDArray[np.bool_]) -> NDArray[np.float64]:
        counts, strips = self._counts(rows), self._strips_of(rows)
        totals = np.pad(counts.cumsum(1), ((0, 0), (1, 0)))
        under = totals[strips["feature"], strips["stop"]] - totals[strips["feature"], strips["start"]]
        cells = np.bincount(strips["row"], strips["stop"] - strips["start"], len(self))[rows]
        shared = np.bincount(strips["row"], under, len(self))[rows]  # each mask's product with the sum of all
        others = np.square(counts).sum() - 2 * shared + cells  # the squared length of the classmates' sum
        return np.where((cells == 0) & (others == 0), 1, (shared - cells) / np.sqrt(np.maximum(cells * others, 1)))


def _predicted_class(why: Explanation) -> str | None:
    """None unless the model makes one decision between classes."""
    probabilities = why.probabilities(why.prediction)
    if probabilities is None or len(probabilities) > 1:
        return None
    return class_name(int(probabilities.argmax()), why.class_names)
