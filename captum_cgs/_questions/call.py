"""What every question is asked with: a model, its settings, a batch, and the names that its answers use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from captum_cgs._engine.evidence import explain_evidence
from captum_cgs._engine.explain import in_groups, opened
from captum_cgs._engine.result import Progress, Result
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs.arrays import ArrayReader
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.layout import Layout
from captum_cgs._inputs.names import FeatureNames, Units, checked_units
from captum_cgs._inputs.targets import checked_target
from captum_cgs._inputs.times import Times, checked_times
from captum_cgs._model.black_box import BlackBox
from captum_cgs._objectives.choose import Choice
from captum_cgs._results.explanation import Explanation


@dataclass(frozen=True)
class Naming:
    feature_names: tuple[str, ...]
    class_names: Sequence[str] | None
    output_name: str
    times: list[Times]  # for each sample
    units: tuple[str, ...]
    output_unit: str

    @classmethod
    def checked(
        cls,
        reader: ArrayReader,
        layout: Layout,
        samples: int,
        *,
        feature_names: FeatureNames = None,
        class_names: Sequence[str] | None = None,
        output_name: str = "",
        times: Any = None,
        units: Units = None,
        **unknown: object,
    ) -> "Naming":
        if unknown:
            raise TypeError(
                f"{next(iter(unknown))} is no argument of this question. Those for its words are feature_names, "
                "class_names, output_name, times and units."
            )
        names = layout.checked_names(reader.columns if feature_names is None else feature_names)
        columns = tuple(map(str, reader.columns or names))
        if moved := [name for name, column in zip(names, columns, strict=True) if name != column and name in columns]:
            raise ValueError(
                f"feature_names gives the name {moved[0]!r} to the frame's column {columns[names.index(moved[0])]!r}; "
                "it renames the columns, and does not reorder them. Pass frame[names], and leave it out."
            )
        stamps = checked_times(reader.times if times is None else times, layout, samples)
        return cls(names, class_names, str(output_name), stamps, *checked_units(units, names, str(output_name)))

    def explanation(self, result: Result, batch: Batch) -> Explanation:
        why = result.explanation(batch, self.feature_names, self.class_names)
        named = replace(why, units=self.units, output_name=self.output_name, output_unit=self.output_unit)
        return replace(named, times=self.times[result.sample])


@dataclass(frozen=True)
class Call:
    """These questions say themselves what is explained, so `settings` has no area and no objective of its own."""

    model: Callable[..., Any]
    settings: Settings
    target: Any
    perturbations_per_eval: int | None
    show_progress: bool

    @classmethod
    def of(cls, model: Callable[..., Any], settings: Settings, *arguments: Any) -> "Call":
        tells_of_classes = settings.objective == "cross_entropy"
        return cls(
            model, replace(settings, area=None, objective="cross_entropy" if tells_of_classes else None), *arguments
        )

    @contextmanager
    def opened(self, batch: Batch, class_names: Sequence[str] | None) -> Iterator[tuple[BlackBox, Choice]]:
        """A classifier's target is a class, also among logits. That of a lone output is its yes."""
        arguments = self.model, self.settings, batch, self.target, self.perturbations_per_eval
        with opened(*arguments, class_names=class_names) as (box, choice):
            target, is_lone = checked_target(self.target, len(batch)), choice.predictions.outputs[0].numel() == 1
            if target is None and is_lone:
                target = int(choice.output.is_classifier)
            objective = "cross_entropy" if choice.output.is_classifier else None
            yield box, Choice(objective, target, choice.predictions, choice.output, True)

    def evidence(self, box: BlackBox, choice: Choice) -> list[Result]:
        """The default search, once the model is `opened`."""

        def explain(group: slice, show: Progress) -> list[Result]:
            return explain_evidence(box, choice, self.settings, group, False, show)

        return in_groups(box, explain, self.show_progress)
