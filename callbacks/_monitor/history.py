"""What the followed samples' masks have been, and the figures that come from that."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from captum_cgs._inputs.batch import as_tuple
from captum_cgs._results.explanation import Explanation
from captum_cgs.metrics import MaskAUP, MaskAUR, MaskDiscreteness, MaskEntropy

from .._explainer import Found

RECENT_MASKS = 5
MAX_COLUMNS = 128


@dataclass
class History:
    """Bounded in size, and made of values that a weights-only checkpoint can hold. It holds no inputs."""

    fingerprints: list[str] = field(default_factory=list)
    recent: dict[str, Tensor] = field(default_factory=dict)  # by fingerprint: (explanations, cells) booleans
    memories: dict[str, Tensor] = field(default_factory=dict)  # by fingerprint: what the last search learnt
    steps: list[int] = field(default_factory=list)
    shares: list[list[float]] = field(default_factory=list)  # at each of `steps`, each feature's share of the masks

    def state(self) -> dict[str, Any]:
        return {"version": 1, **{name: value.copy() for name, value in vars(self).items()}}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "History":
        recent, memories = ({key: value.cpu() for key, value in state[name].items()} for name in ("recent", "memories"))
        return cls(list(state["fingerprints"]), recent, memories, list(state["steps"]), list(state["shares"]))

    def follow(self, fingerprints: list[str]) -> None:
        self.fingerprints = fingerprints
        self.recent = {key: masks for key, masks in self.recent.items() if key in fingerprints}
        self.memories = {key: self.memories[key] for key in self.recent}
        if not self.recent:
            self.steps, self.shares = [], []

    def record(self, step: int, found: list[Found]) -> dict[str, float]:
        """Add the explanations of `fingerprints`, and return the scalars to log, as means over them."""
        explanations = [each.explanation for each in found]
        # Only one process explains, so the metrics must not wait for the others.
        edges = MaskDiscreteness(explanations[0].time_dims, sync_on_compute=False)
        entropy, averaged = MaskEntropy(sync_on_compute=False), MaskEntropy(sync_on_compute=False)
        aup, aur = MaskAUP(sync_on_compute=False), MaskAUR(sync_on_compute=False)
        overlaps = []
        for key, (why, memory, truth) in zip(self.fingerprints, found, strict=True):
            self.memories[key] = memory
            masks = tuple(mask[None] for mask in as_tuple(why.mask))
            cells = why.layout.flatten(masks).bool()
            if key in self.recent:
                last = self.recent[key][-1]
                either = int((cells | last).sum())
                overlaps.append(int((cells & last).sum()) / either if either else 1.0)
            self.recent[key] = torch.cat([self.recent.get(key, cells[:0])[1 - RECENT_MASKS :], cells])
            edges.update(masks)
            entropy.update(cells)
            averaged.update(self.recent[key].float().mean(0, keepdim=True))
            if truth is not None:
                aup.update(cells, truth[None])
                aur.update(cells, truth[None])
        self._add_column(step, explanations)

        metrics = {"discreteness": edges, "entropy": entropy, "averaged_entropy": averaged, "aup": aup, "aur": aur}
        scalars = {name: float(metric.compute()) for name, metric in metrics.items() if metric.update_called}
        return (
            scalars
            | ({"overlap": fmean(overlaps)} if overlaps else {})
            | {
                "perturbation_error": fmean(why.score for why in explanations),
                "area": fmean(why.area for why in explanations),
                "rows": float(sum(why.rows for why in explanations)),
            }
        )

    def _add_column(self, step: int, explanations: list[Explanation]) -> None:
        cells = [0] * len(explanations[0].feature_names)
        for strip in (strip for why in explanations for strip in why.strips):
            cells[strip.feature] += strip.length
        if len(self.steps) == MAX_COLUMNS:  # keep the whole run in view, at half the detail
            self.steps, self.shares = self.steps[::2], self.shares[::2]
        total = max(sum(cells), 1)
        self.steps.append(step)
        self.shares.append([count / total for count in cells])
