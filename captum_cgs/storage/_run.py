"""All that decides a data-set run's results, and how two runs differ."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

VERSION = 3


@dataclass(frozen=True)
class Probe:
    """A few results of a function, as code and weights do not tell functions apart."""

    values: list[list[float]]
    tolerances: list[float]  # for each column, since other hardware rounds otherwise

    def __post_init__(self) -> None:
        if np.array(self.values, float).shape[1:] != np.array(self.tolerances, float).shape:
            raise ValueError("a probe needs a tolerance for each column")

    def agrees_with(self, other: "Probe") -> bool:
        if np.shape(self.values) != np.shape(other.values):
            return False
        return bool((np.abs(np.subtract(self.values, other.values)) <= self.tolerances).all())


@dataclass(frozen=True)
class Run:
    settings: dict[str, Any]
    samples: int
    shard_size: int | None
    data: str  # this and `weights` are fingerprints
    weights: str
    probes: dict[str, Probe]  # of the model's "outputs", and of an "objective" or a "search" of the user's own
    version: int = VERSION

    def __post_init__(self) -> None:
        if not (isinstance(self.settings, dict) and isinstance(self.samples, int)):
            raise TypeError("a run needs settings and a number of samples")

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_json(cls, text: bytes, source: object) -> "Run":
        try:
            fields = json.loads(text)
            if (version := fields["version"]) <= VERSION:
                fields = _from_version_1(**fields) if version == 1 else fields
                return cls(**fields | {"probes": {name: Probe(**each) for name, each in fields["probes"].items()}})
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"{source} has damaged metadata ({error!r:.120}). Move it away and run explain_dataset again."
            ) from None
        raise ValueError(f"{source} has format version {version}; this release reads {VERSION}. Upgrade captum-cgs.")

    def difference(self, other: "Run") -> str | None:
        """What `self` was written with that `other` lacks, as a phrase."""
        if self.version != other.version:
            return f"format version {self.version}, whose search and defaults are not those of version {other.version}"
        for name in self.settings | other.settings:
            if (was := self.settings.get(name)) != (now := other.settings.get(name)):
                return f"other settings: {name} was {was!r:.80} and is now {now!r:.80}"
        if self.samples != other.samples:
            return f"other data: {self.samples} samples, where there are now {other.samples}"
        if (self.data, self.shard_size) != (other.data, other.shard_size):
            return "other data: the inputs, labels, targets, baselines or their order differ"
        if self.weights != other.weights:
            return "another model: the weights differ"
        for name, probe in self.probes.items():
            if name not in other.probes or not probe.agrees_with(other.probes[name]):
                return "another model: the outputs differ" if name == "outputs" else f"other settings: {name} differs"
        return None


def _from_version_1(outputs: list[float], tolerance: float, **fields: Any) -> dict[str, Any]:
    tolerances = [tolerance * max(map(abs, outputs))] * len(outputs)
    return fields | {"probes": {"outputs": {"values": [outputs], "tolerances": tolerances}}}
