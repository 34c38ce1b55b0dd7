"""The names, times and units that a batch's explanations speak in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from captum_cgs._inputs.layout import Layout
from captum_cgs._inputs.names import FeatureNames, Units, checked_units
from captum_cgs._inputs.times import Times, checked_times


@dataclass(frozen=True)
class Naming:
    feature_names: tuple[str, ...]
    class_names: Sequence[str] | None  # only the model's outputs can tell whether they fit
    output_name: str
    times: list[Times]  # for each sample
    units: tuple[str, ...]
    output_unit: str

    @classmethod
    def checked(
        cls,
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
        names, stamps = layout.checked_names(feature_names), checked_times(times, layout, samples)
        return cls(names, class_names, str(output_name), stamps, *checked_units(units, names, str(output_name)))

    def fields(self, sample: int) -> dict[str, Any]:
        """Those of the sample's `Explanation`."""
        class_names = None if self.class_names is None else tuple(map(str, self.class_names))
        return vars(self) | {"class_names": class_names, "times": self.times[sample]}
