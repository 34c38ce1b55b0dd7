"""The paper's question: which mask of a given area raises the score most."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from captum_cgs.search._archive import Archive, Findings
from captum_cgs.search._lattice import Lattice
from captum_cgs.search._loop import BatchStage
from captum_cgs.search._requests import Asking
from captum_cgs.search._selection import Selection
from captum_cgs.search._surrogate import Posterior, Prior, Surrogate, in_turn, posterior, power
from captum_cgs.search._trials import Trials

_MOST_CLIMBS = 8
_FITTED_ROWS = 128  # the best so far; more cost time and gain nothing
_NARROWED_AT, _ADAPTS_UNTIL = 0.7, 0.75  # as shares of a climb
_MOMENTUM = 0.4  # of the last niche's slopes, which then remember rows that are no longer fitted
_OPTIMISM = 0.45  # of the gains' root mean square, so that slots in doubt are tried while area is left
_INERTIA = 0.5  # likewise, by the end of a climb, for the slots of a niche's best mask


@dataclass(frozen=True)
class Guided(BatchStage):
    """Thompson sampling in a few niches, each after its own goal, which narrow to the best one.

    Without a budget it makes one climb of `rows` masks. With one it climbs for longer, and again from new starts.
    """

    surrogate: Surrogate = Surrogate()
    selection: Selection = Selection()
    rows: int = 352
    population: int = 20
    niches: int = 6
    temperature: tuple[float, float] = (1.0, 0.45)  # of the draws, at the start and the end of a climb
    adaptation: float = 0.35  # how fast the prior follows the evidence on where effects lie

    def __call__(self, archives: Sequence[Archive], rng: np.random.Generator) -> Asking[list[Findings] | None]:
        first = archives[0]
        rows = self.rows if first.budget is None else first.remaining - first.remaining // 16  # the rest prunes
        if not first.space.area or rows < 2:
            return None
        lattice = Lattice(archives)
        climbs = min(math.ceil(rows / (2 * self.rows)), _MOST_CLIMBS)
        rows = min(rows // climbs, 2 * self.rows)
        # A first climb sets off alike for every seed, so that seeds agree more.
        gains = yield from self._climb(lattice, rows, np.random.default_rng(0), rng)
        for _ in range(climbs - 1):
            yield from self._climb(lattice, rows, rng, rng)
        estimates = lattice.to_units(gains, shared=True)
        return [each.findings._replace(gains=own) for each, own in zip(archives, estimates, strict=True)]

    def _climb(
        self, lattice: Lattice, rows: int, start: np.random.Generator, rng: np.random.Generator
    ) -> Asking[Tensor]:
        """Hand the best masks to the archives, and return the last estimate of each slot's gain."""
        size = min(max(rows // 12, 6), self.population, rows // 2)
        generations = rows // size - 1
        prior, trials = Prior(self.surrogate, lattice), Trials(lattice, self.selection, rows)
        gains = prior.draws(rows - generations * size, start)
        if lattice.hint is not None:
            gains = gains / gains.abs().amax(2, keepdim=True).clamp(min=1e-20) + lattice.hint[:, None]
        yield from trials.try_masks(gains)
        slopes = gains[:, :0]
        for progress in np.linspace(0, 1, generations).tolist():
            niches = max(1, round(min(self.niches, size // 2) * (1 - progress / _NARROWED_AT)))
            design, responses, centres = trials.best_rows(niches, _FITTED_ROWS)
            fit = posterior(prior, design, responses, centres, size, rng, lattice.hint)
            earlier, slopes = slopes, fit.mean / fit.scale
            if earlier.shape[1] == slopes.shape[1] == 1:
                slopes = slopes.lerp(earlier, _MOMENTUM)
            temperature = float(np.interp(progress, (0, 1), self.temperature)) * trials.exploration
            gains = _thompson_draws(lattice, slopes, fit.deviations * temperature)
            best_masks = design.take_along_dim(centres[:, None], 2).mT
            bonus = in_turn(_OPTIMISM + _INERTIA * progress * best_masks, size)
            yield from trials.try_masks(gains.addcmul(bonus, gains.norm(dim=2, keepdim=True) / len(lattice) ** 0.5))
            if progress < _ADAPTS_UNTIL:
                prior.learn_kinds(design, fit)
                prior.amplitude = prior.amplitude * power(_surprise(lattice, fit), self.adaptation / 2)
        trials.hand_over()
        return gains[:, 0]


def _thompson_draws(lattice: Lattice, slopes: Tensor, deviations: Tensor) -> Tensor:
    """Gains for the niches in turn. The first of each is its best guess."""
    niches, draws = slopes.shape[1], deviations.shape[1]
    return in_turn(slopes, draws).addcmul(lattice.tensor(np.arange(draws) >= niches)[:, None], deviations)


def _surprise(lattice: Lattice, fit: Posterior) -> Tensor:
    """How much larger than by chance the fitted slopes are, in each slot's lane and at its place in time."""
    energy = torch.cat([slopes.square().mean(1) for slopes in (fit.mean / fit.scale, fit.explained)])
    energy = energy / energy.mean(1, keepdim=True).clamp(min=1e-20)
    in_lane = energy.unflatten(1, (-1, lattice.width)).mean(2).repeat_interleave(lattice.width, 1)
    in_time = lattice.smoothed(lattice.mean_over_lanes(energy), lattice.width / 16)
    seen, by_chance = ((in_lane + 0.2) * (in_time + 0.2)).chunk(2)
    return seen / by_chance
