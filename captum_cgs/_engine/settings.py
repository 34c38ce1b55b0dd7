"""The method's settings, checked once."""

from dataclasses import dataclass, fields, is_dataclass

from captum_cgs._inputs import checks
from captum_cgs._inputs.layout import TimeDim
from captum_cgs._objectives.choose import ObjectiveSetting, checked_objective
from captum_cgs._objectives.output import Output, OutputSetting, checked_output
from captum_cgs.search import Search
from captum_cgs.search._presets import checked_search

MAX_EVALS = 1_000_000


@dataclass(frozen=True)
class Settings:
    time_dim: TimeDim
    area: float | None
    objective: ObjectiveSetting
    output: Output | None
    strip_length: tuple[int, int] | None
    max_evals: int | None
    search: Search
    seed: int
    aspects: bool

    @classmethod
    def checked(
        cls,
        time_dim: TimeDim,
        area: float | None,
        objective: ObjectiveSetting,
        output: OutputSetting,
        strip_length: tuple[int, int] | None,
        max_evals: int | None,
        search: Search | str | None,
        seed: int,
        aspects: bool,
    ) -> "Settings":
        if not isinstance(aspects, bool):
            raise TypeError(f"aspects is {aspects!r}; expected True, or False for strips of plain values alone.")
        search = checked_search(search)
        return cls(
            time_dim,
            search.area if area is None else checks.share("area", area),
            checked_objective(objective),
            checked_output(output),
            None if strip_length is None else _checked_lengths(strip_length),
            None if max_evals is None else checks.whole_number("max_evals", max_evals, most=MAX_EVALS),
            search,
            checks.whole_number("seed", seed, 0),
            aspects,
        )

    def described(self) -> dict[str, object]:
        """The settings in plain values that are the same in every process and run."""
        return {field.name: _described(getattr(self, field.name)) for field in fields(self)}


def _described(value: object) -> object:
    if is_dataclass(value) and not isinstance(value, type):
        return {type(value).__name__: {field.name: _described(getattr(value, field.name)) for field in fields(value)}}
    if isinstance(value, tuple | list):
        return [_described(item) for item in value]
    return getattr(value, "__qualname__", type(value).__qualname__) if callable(value) else value


def _checked_lengths(strip_length: object) -> tuple[int, int]:
    expected = f"strip_length is {strip_length!r}; expected (shortest, longest) in steps, such as (2, 6)."
    if not isinstance(strip_length, tuple | list) or len(strip_length) != 2:
        raise TypeError(expected)
    shortest, longest = (checks.whole_number("an end of strip_length", end) for end in strip_length)
    if shortest > longest:
        raise ValueError(expected)
    return shortest, longest
