"""What a model relies on, over many explanations."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from captum_cgs._inputs.labels import class_name
from captum_cgs._results import outcome, reliance, table
from captum_cgs._results.classes import ClassNamer
from captum_cgs._results.explanation import Explanation, numbered
from captum_cgs._results.formatting import counted, listed
from captum_cgs._results.reliance import Reliance

_STRIP = np.dtype([*((name, "i8") for name in ("row", "feature", "start", "stop")), ("effect", "f8")])
_PRINTED_FEATURES, _PRINTED_REASONS = 10, 2


class FeatureRank(NamedTuple):
    feature: int
    name: str
    effect: float  # the sum of its strips' effects, averaged over samples
    share: float  # of the samples, that have a strip in it
    contribution: float  # the mean size of its total, or without totals of its strips' sum; NaN if none was measured
    weight: float  # its share of all the features' contributions, or without those of their effects


class Likeness(NamedTuple):
    sample: int
    label: str | None
    likeness: float  # of what it rests on to what its classmates do, from 0 to 1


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
        self._lengths: list[tuple[int, ...]] = []  # for each sample, the steps of each input tensor
        strips, reasons, totals, facts = [], [], [], []
        for row, (sample, why) in enumerate(numbered(explanations)):
            if row == 0:
                self.feature_names, self._class_names = why.feature_names, why.class_names
                self._features = [part.features for part in why.layout.parts]
                self._model_classes = why.output.classes(why.prediction.shape) if why.output else 0
                self.is_classifier, self._is_forecast = why.is_classifier, why.forecast_feature is not None
            if why.feature_names != self.feature_names:
                raise ValueError(f"explanations has other features at sample {sample} than at its first; split it.")
            self.samples.append(sample)
            self._lengths.append(tuple(part.steps for part in why.layout.parts))
            predicted, explained = _classes(why)
            facts.append((why.label, predicted, explained, bool(why.doubts)))
            strips.append(np.array([(row, s.feature, s.start, s.stop, s.effect) for s in why.strips], _STRIP))
            # Where another class was explained, what speaks against that is what the prediction rests on.
            reasons.append(reliance.recorded(row, why, is_against=explained != predicted))
            totals.append(_totals(why))
        if not self.samples:
            raise ValueError("explanations is empty; expected at least one.")
        self._strips, self._reasons, self._totals = np.concatenate(strips), np.concatenate(reasons), np.stack(totals)
        self.has_strips = np.array([len(each) > 0 for each in strips])
        own_labels, self.predicted, self.explained, has_doubts = np.array(facts, object).T
        self.has_doubts = has_doubts.astype(bool)
        given = list(own_labels if labels is None else labels)
        if len(given) != len(self):
            raise ValueError(f"labels has {len(given)} entries for {len(self)} explanations; give one each.")
        float_limit = np.inf if self.is_classifier else max(why.prediction.numel(), 2)  # plain outputs may be logits
        self._named = ClassNamer(given, self._class_names, list(self.predicted), float_limit)
        self.labels = np.array(list(map(self._named, given)), object)

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def measure(self) -> str:
        """What features are ranked by: "contribution", or "effect" where no strip has one."""
        return "effect" if np.isnan(self._totals).all() else "contribution"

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
        is_known = None not in self.predicted and self.classes and not self.label_mismatch
        return self.labels == self.predicted if is_known else None

    @cached_property
    def label_mismatch(self) -> str:
        """Why a classifier's predictions cannot be told right from wrong by the labels that were given, if so."""
        known = [class_name(index, self._class_names) for index in range(self._model_classes)]
        if None in self.predicted or not self.classes:
            return ""
        if strangers := [repr(label) for label in self.classes if label not in known]:
            cause = f"the labels hold {listed(strangers, 3)}, and the classes are {listed(list(map(repr, known)), 6)}"
        elif None in self.labels:
            cause = f"there is no label for {counted(list(self.labels).count(None), 'sample')}"
        else:
            return ""
        return f"Right cannot be told from wrong: {cause}."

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
        """The features, from the largest total down: over all samples, a class, or right or wrong ones."""
        rows, count = self._rows(label, correct), len(self.feature_names)
        strips = self._strips_of(rows)
        effects = np.bincount(strips["feature"], np.nan_to_num(strips["effect"], posinf=0), count) / rows.sum()
        contributions = np.nan_to_num(self._totals[rows], posinf=0).mean(0)
        pairs = np.unique(strips["row"] * count + strips["feature"])  # each sample counts once for a feature
        used = np.bincount(pairs % count, minlength=count) / rows.sum()
        sizes = contributions
        if self.measure == "effect":
            sizes, contributions = effects.clip(0), np.full(count, np.nan)
        numbers = np.column_stack([effects, used, contributions, sizes / (sizes.sum() or 1)]).tolist()
        return [FeatureRank(i, self.feature_names[i], *numbers[i]) for i in np.lexsort((-used, -sizes)).tolist()]

    def reliances(self, label: Any = None, *, correct: bool | None = None) -> list[Reliance]:
        """What about the features the predictions rest on, such as a rhythm of some period, the strongest first."""
        return self.reliances_of(self._rows(label, correct))

    def reliances_of(self, rows: NDArray[np.bool_]) -> list[Reliance]:
        reasons = self._reasons[rows[self._reasons["row"]]]
        return reliance.pooled(reasons, int(rows.sum()), self.feature_names, self._is_forecast)

    def strip_lengths(self, label: Any = None) -> NDArray[np.int64]:
        """The length of every strip, in steps."""
        strips = self._strips_of(self._rows(label))
        return strips["stop"] - strips["start"]

    def likeness(self) -> NDArray[np.float64]:
        """For each sample, how like the others of its class it is in what it rests on; NaN if there are none."""
        likeness = np.full(len(self), np.nan)
        for label, size in Counter(self.labels).items():
            if size > 1:
                rows = self.labels == label
                likeness[rows] = reliance.likeness(self._reasons[rows[self._reasons["row"]]], len(self))[rows]
        return likeness

    def least_typical(self, count: int | None = 10) -> list[Likeness]:
        """The samples that rest on other things than their class does. Without labels, all are one class."""
        everyone = map(Likeness, self.samples, self.labels, self.likeness().tolist())
        found = [each for each in everyone if not np.isnan(each.likeness)]
        return sorted(found, key=lambda each: (each.likeness, each.sample))[:count]

    def to_html(
        self, path: str | PathLike[str], *, title: str = "What the model relies on", before: "Summary | None" = None
    ) -> None:
        """Write one page that needs no other file and no network. It holds values from every sample.

        Args:
            before: The `Summary` of an earlier model. The page then says what this one relies on that it did not.
        """
        from captum_cgs._results.report import report

        if before is not None and not isinstance(before, Summary):
            raise TypeError(f"before is of type {type(before).__name__}; expected the Summary of an earlier model.")
        if self._source is None:
            raise TypeError(
                "This Summary read its explanations from an iterator, and the report needs some of them again. "
                "Give Summary a list, or load_explanations(folder)."
            )
        if not Path(path).parent.is_dir():
            raise FileNotFoundError(f"path is {str(path)!r}, in a folder that does not exist; create that first.")
        Path(path).write_text(report(self, self._source, title, before), encoding="utf-8")

    def __str__(self) -> str:
        correct, reliances = self.correct, self.reliances()
        facts = [counted(len(self), "sample")]
        facts += [] if correct is None else [f"{correct.sum():,} predicted right"]
        facts += [f"{self.has_doubts.sum():,} with a doubt"] if self.has_doubts.any() else []
        rows = [["feature", "share", "in samples", "mostly"]]
        for rank in self.feature_ranking()[:_PRINTED_FEATURES]:
            own = [each.text for each in reliances if each.feature == rank.feature][:_PRINTED_REASONS]
            if rank.share or rank.weight >= 0.005:
                rows.append([rank.name, f"{rank.weight:.0%}", f"{rank.share:.0%}", ", ".join(own)])
        lines = [f"{', '.join(facts)}. " + ("The model relies on:" if rows[1:] else "There are no strips.")]
        return "\n".join([*lines, *(table.as_lines(rows) if rows[1:] else []), self.label_mismatch]).rstrip()

    def __repr__(self) -> str:
        return f"Summary({len(self)} samples, {len(self.classes)} classes)"

    def _rows(self, label: Any, correct: bool | None = None) -> NDArray[np.bool_]:
        rows = np.ones(len(self), bool) if label is None else self.labels == self._named(label)
        if not rows.any():
            remedy = f"expected one of {list(self.classes)}" if self.classes else "give Summary labels first"
            raise ValueError(f"label is {label!r}, which no sample has; {remedy}.")
        if correct is not None:
            if self.correct is None:
                need = "correct needs a classifier's explanations, and labels that are among its classes."
                raise ValueError(f"{need} {self.label_mismatch}".strip())
            rows = rows & (self.correct == correct)
            if not rows.any():
                raise ValueError(f"correct is {correct}, but no such prediction is {'right' if correct else 'wrong'}.")
        return rows

    def _strips_of(self, rows: NDArray[np.bool_]) -> NDArray[np.void]:
        return self._strips[rows[self._strips["row"]]]

    def _counts(self, rows: NDArray[np.bool_]) -> NDArray[np.float64]:
        """(features, steps): how many of the masks hold each cell."""
        strips = np.sort(self._strips_of(rows), order=["row", "feature", "start"])
        changes = np.zeros((len(self.feature_names), max(map(max, self._lengths)) + 1))
        # Strips of different aspects may overlap, so each counts only for the steps past those before it.
        offsets = strips["row"] * changes.size + strips["feature"] * changes.shape[1]
        reached = np.maximum.accumulate(np.append(0, offsets + strips["stop"]))
        np.add.at(changes, (strips["feature"], np.maximum(strips["start"], reached[:-1] - offsets)), 1)
        np.add.at(changes, (strips["feature"], reached[1:] - offsets), -1)
        return changes.cumsum(1)[:, :-1]


def _classes(why: Explanation) -> tuple[str | None, str | None]:
    """The class that is predicted, and that which is explained. None unless the model makes one decision."""
    predicted, explained = outcome.predicted_class(why), outcome.explained_class(why)
    if predicted is None:
        return None, None
    explained = predicted if explained is None else explained
    return class_name(predicted, why.class_names), class_name(explained, why.class_names)


def _totals(why: Explanation) -> NDArray[np.float64]:
    """The size of each feature's total, or without those of its strips' sum. NaN if neither was measured."""
    if why.feature_totals:
        return np.abs(why.feature_totals)
    strips, features = why.strips + why.against, len(why.feature_names)
    if not why.has_contributions:
        return np.full(features, np.nan)
    return np.abs(np.bincount([s.feature for s in strips], np.nan_to_num([s.contribution for s in strips]), features))
