"""Choose the validation samples to follow, and find them again in a later run."""

from dataclasses import dataclass, field, replace

import torch

from .._fingerprints import fingerprint
from .._samples import Samples

Group = tuple[list[str], Samples]  # samples from one batch, which can share model calls, with their fingerprints


@dataclass
class Candidates:
    """The first `count` distinct samples that pass, and any that were followed before."""

    count: int
    wanted: list[str]
    groups: list[Group] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        held = self._held()
        return len(held) >= self.count and set(self.wanted) <= set(held)

    def offer(self, samples: Samples) -> None:
        held = self._held()
        kept: dict[str, int] = {}
        for row in range(len(samples)):
            room = len(held) + len(kept) < self.count
            if not room and not self.wanted:
                break
            key = fingerprint(inputs[row] for inputs in samples.batch.inputs)
            if key not in held and key not in kept and (room or key in self.wanted):
                kept[key] = row
        if kept:
            self.groups.append((list(kept), samples.take(list(kept.values()))))

    def _held(self) -> list[str]:
        return [key for keys, _ in self.groups for key in keys]


def choose(candidates: list[Candidates], device: torch.device) -> tuple[list[str], list[Group]]:
    """The fingerprints to follow, in order, and their samples, from the candidates of all processes."""
    count, wanted = candidates[0].count, candidates[0].wanted
    groups = [group for each in candidates for group in each.groups]
    seen = list(dict.fromkeys(key for keys, _ in groups for key in keys))
    order = list(dict.fromkeys([*(key for key in wanted if key in seen), *seen]))[:count]
    missing, chosen = set(order), []
    for keys, samples in groups:
        if rows := [row for row, key in enumerate(keys) if key in missing]:
            some = samples.take(rows)
            if some.batch.inputs[0].device.type == device.type:
                some = replace(some, batch=some.batch.moved_to(device))
            chosen.append(([keys[row] for row in rows], some))
            missing -= set(keys)
    return order, chosen
