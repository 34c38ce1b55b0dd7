"""What the followed samples' masks have been, and the figures that come from that."""

from copy import deepcopy
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._runs import Found
from captum_cgs.metrics import aup, aur, discreteness, entropy

from .shares import Shares, Suspect

VERSION = 3
RECENT_MASKS = 5
MAX_COLUMNS = 128
_LEADERS, _CURVES = 3, 12


@dataclass
class History:
    """Bounded in size, and made of values that a weights-only checkpoint can hold. It holds no inputs."""

    fingerprints: list[str] = field(default_factory=list)
    donors: list[str] = field(default_factory=list)  # the fingerprints of the default baseline's samples
    recent: dict[str, Tensor] = field(default_factory=dict)  # by fingerprint: (explanations, cells) booleans
    memories: dict[str, Tensor] = field(default_factory=dict)  # by fingerprint: what the last search learnt
    is_warm: bool = False  # whether the memories come from today's search, under the same settings
    steps: list[int] = field(default_factory=list)
    shares: list[list[float]] = field(default_factory=list)  # at each of `steps`, each feature's share
    accused: Suspect | None = None  # of the alarm that stands
    rows: dict[str, list[int]] = field(default_factory=dict)  # by picture: the features that it showed last

    def state(self) -> dict[str, Any]:
        accused = [self.accused.start, self.accused.stop] if isinstance(self.accused, range) else self.accused
        return {"version": VERSION, **deepcopy(vars(self)), "accused": accused}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "History":
        """Version 2 lacks `accused` and `rows`, and version 1 `donors` and `is_warm` too."""
        if state["version"] > VERSION:
            raise ValueError(
                f"The checkpoint holds CGSMaskCallback's state in version {state['version']}, and this release reads "
                f"up to {VERSION}. Upgrade captum-cgs."
            )
        fields = {name: value for name, value in deepcopy(state).items() if name != "version"}
        for name in ("recent", "memories"):
            fields[name] = {key: value.cpu() for key, value in fields[name].items()}
        if isinstance(fields.get("accused"), list):
            fields["accused"] = range(*fields["accused"])
        return cls(**fields)

    def follow(self, fingerprints: list[str], donors: list[str]) -> None:
        self.is_warm &= set(fingerprints) <= set(self.fingerprints) and donors == self.donors
        self.fingerprints, self.donors = fingerprints, donors
        self.recent = {key: masks for key, masks in self.recent.items() if key in fingerprints}
        self.memories = {key: self.memories[key] for key in self.recent}
        if not self.recent:
            self.steps, self.shares, self.accused, self.rows = [], [], None, {}

    def warm_start(self, key: str, cells: int) -> Tensor | None:
        """After a resume, a sample may come with other padding."""
        return self.memories[key] if self.is_warm and self.memories[key].shape[1] == cells else None

    def record(self, step: int, found: list[Found], shares: Shares) -> dict[str, float]:
        """Add the explanations of `fingerprints`, and return the scalars on their masks."""
        measured = [self._record_sample(key, each) for key, each in zip(self.fingerprints, found, strict=True)]
        if len(self.steps) == MAX_COLUMNS:  # keep the whole run in view, at half the detail
            self.steps, self.shares = self.steps[::2], self.shares[::2]
        self.steps.append(step)
        self.shares.append(shares.by_feature.tolist())
        self.is_warm = True
        names = dict.fromkeys(name for values in measured for name in values)
        means = {name: fmean(values[name] for values in measured if name in values) for name in names}
        return means | {"rows": float(sum(each.explanation.rows for each in found))}

    def leading_features(self) -> list[int]:
        """Those that lead now, and those that have held most at any time, by their share now."""
        table = np.array(self.shares)
        now, ever = (np.argsort(-shares, kind="stable").tolist() for shares in (table[-1], table.max(0)))
        chosen = list(dict.fromkeys(now[:_LEADERS] + ever))[:_CURVES]
        return sorted(chosen, key=now.index)

    def seated(self, picture: str, ranked: list[int], leading: int) -> list[int]:
        """The picture's rows, as many as `ranked`. A feature keeps its row until one of the `leading` needs it."""
        rows = self.rows.setdefault(picture, sorted(ranked))  # as in the mask: an untrained model's order means little
        for feature in ranked[:leading]:
            if feature not in rows:
                rows[max(row for row, each in enumerate(rows) if each not in ranked)] = feature
        return rows

    def _record_sample(self, key: str, found: Found) -> dict[str, float]:
        why, self.memories[key], truth = found
        masks = tuple(mask[None] for mask in (why.mask if isinstance(why.mask, tuple) else [why.mask]))
        cells, values = why.layout.flatten(masks).bool(), {}
        earlier = self.recent.get(key, cells[:0])
        if earlier.shape[1:] != cells.shape[1:]:
            earlier = cells[:0]
        if len(earlier):
            either = int((cells | earlier[-1]).sum())
            values["overlap"] = int((cells & earlier[-1]).sum()) / either if either else 1.0
        self.recent[key] = torch.cat([earlier[1 - RECENT_MASKS :], cells])
        if truth is not None and truth.any():
            values |= {"aup": float(aup(cells, truth[None])), "aur": float(aur(cells, truth[None]))}
        return values | {
            "discreteness": float(discreteness(masks, time_dim=why.time_dims)),
            "entropy": float(entropy(cells)),
            "averaged_entropy": float(entropy(self.recent[key].float().mean(0, keepdim=True))),
            "perturbation_error": why.score,
            "area": why.area,
        }
