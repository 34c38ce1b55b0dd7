"""Propose masks from what the surrogate has learnt so far."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from captum_cgs.search._archive import Archive
from captum_cgs.search._selection import Selection, Selector
from captum_cgs.search._space import Floats, Indices, Masks, Singles
from captum_cgs.search._surrogate import Posterior, Surrogate

_NARROWED_AT = 0.6  # the share of a climb after which one niche is left
_ROUGHNESS_TESTED_AT, _ROUGHNESS_ODDS = 6, 14  # the generation, and the log odds that convince
_WARM_HEAT = 0.6  # a climb that builds on an earlier search explores less


@dataclass(frozen=True)
class Guided:
    """Thompson sampling in a few niches, each after its own goal, which narrow to the best one.

    Without a budget it makes one climb of about `rows` rows, longer while it gains. With a budget it
    climbs again from new random masks, until that is spent or `restarts` climbs have gained nothing.
    """

    surrogate: Surrogate = Surrogate()
    rough: Surrogate | None = Surrogate(knots=2048, memory=0.01)  # takes over where the rows call for it
    selection: Selection = Selection()
    rows: int = 470
    population: int = 24
    niches: int = 4
    heat: tuple[float, float] = (1.3, 0.6)  # of the draws, at the start and the end of a climb
    loyalty: float = 0.5  # how much a niche comes to favour the units of its best mask
    restarts: int = 5

    def __call__(self, archive: Archive, rng: np.random.Generator) -> Iterator[Masks]:
        if not archive.space.change.any():
            return
        fruitless = 0
        for climb in count():
            score = archive.scores[archive.best]
            climbs = -(-archive.remaining // (2 * self.rows))
            rows = self.rows if archive.budget is None else archive.remaining // max(climbs, 1)
            yield from _Climb(self, archive, rng, fresh=climb > 0).generations(rows)
            fruitless = 0 if archive.scores[archive.best] > score * 1.001 else fruitless + 1
            if archive.budget is None or fruitless >= self.restarts:
                return


class _Climb:
    def __init__(self, settings: Guided, archive: Archive, rng: np.random.Generator, fresh: bool) -> None:
        self.settings, self.archive, self.rng = settings, archive, rng
        self.basis = settings.surrogate.basis(archive)
        self.selector = Selector(settings.selection, archive.space)
        self.fresh = fresh
        self.first_row = len(archive) if fresh else 0
        self.eligible = np.array([0] if fresh else [0, archive.best])  # rows that a niche may centre on
        self.safe = np.zeros(len(archive.space), bool)
        self.blame = np.zeros(len(archive.space))

    def generations(self, rows: int) -> Iterator[Masks]:
        archive, settings = self.archive, self.settings
        warm = archive.start is not None and not self.fresh
        size = int(np.clip(rows // (9 if warm else 12), 6, settings.population))
        yield self._select(self._near_start(size) if warm else self._first_design(2 * size))
        first_rows = archive.latest
        posterior = Posterior(settings.surrogate, self.basis, archive, first_rows)
        self._note_latest()
        posterior.observe(np.union1d(self.eligible, np.arange(self.first_row, len(archive))), archive.best)

        planned, peaks, boost = max(2, (rows - len(archive.latest)) // size), [], 1.0
        for generation in range(3 * planned):
            due = generation == _ROUGHNESS_TESTED_AT and generation < planned - 2
            if due and (rough := self._rough_posterior(posterior, first_rows)):
                posterior, planned = rough, planned + generation
            progress = min(generation / (planned - 1), 1)
            if generation % 3 == 0 and progress < 0.75:
                posterior.adapt()
            niches = max(1, round(settings.niches * (1 - progress / _NARROWED_AT)))
            values, centres = self._niches(posterior.rows, niches)
            temperature = boost * (_WARM_HEAT if warm else 1) * np.interp(progress, (0, 1), settings.heat)
            heat = np.full((len(centres), size // len(centres)), temperature, np.float32)
            heat[:, 0] = 0  # each niche also tries its best guess
            gains = posterior.sample(values, centres, heat, self.rng)
            if not self.fresh:
                archive.gains = gains[0].astype(np.float64)
            gains = self._loyal(gains, posterior.rows[centres], progress)
            known = len(archive)
            yield self._select(gains)
            # Draws that repeat earlier masks are too cold.
            boost = max(1, boost * np.exp(1 - 1.2 * (len(archive) - known) / heat.size))
            self._note_latest()
            posterior.observe(np.arange(known, len(archive)), self._summit())
            peaks.append(archive.scores[self._summit()])
            if _stalled(peaks, progress):
                return

    def _first_design(self, count: int) -> Singles:
        """Draws from the prior. A first climb's are the same for every seed, so that seeds set off alike."""
        rng = self.rng if self.fresh else np.random.default_rng(0)
        return self.basis.gains(rng.standard_normal((count, len(self.basis)), np.float32))

    def _near_start(self, count: int) -> Singles:
        weights = self.rng.standard_normal((count, len(self.basis)), np.float32)
        if self.basis.hinted:
            weights[:, -1] = 1
        gains = self.basis.gains(weights)
        return gains + 2 * gains.std() * self.archive.best_mask

    def _rough_posterior(self, smooth: Posterior, typical: Indices) -> Posterior | None:
        """A finer one, for a model with its own weight for each step, such as a dense layer over the series."""
        rough = self.settings.rough
        if rough is None or len(self.archive.space) > 8 * rough.knots:  # too long to resolve single steps
            return None
        if not smooth.roughness(self._niches(smooth.rows, self.settings.niches)[0]) > _ROUGHNESS_ODDS:
            return None
        posterior = Posterior(rough, rough.basis(self.archive), self.archive, typical)
        posterior.observe(smooth.rows, self._summit())
        return posterior

    def _summit(self) -> int:
        return int(self.eligible[self.archive.scores[self.eligible].argmax()])

    def _niches(self, rows: Indices, niches: int) -> tuple[Floats, Indices]:
        """What each niche maximises at each row, and the position of its best row."""
        guide, reading = self.archive.guide, self.archive.reading(rows)
        barred = np.full(len(self.archive), -np.inf)
        barred[self.eligible] = 0
        barred = barred[rows]
        if niches == 1:
            summit = int((reading.scores + barred).argmax())
            return guide.heights(reading, summit)[None], np.array([summit])
        goals = guide.goals(reading)
        reached = goals + barred[:, None]
        leading = np.argsort(-reached.max(0), kind="stable")[:niches]
        return goals[:, leading].T, reached[:, leading].argmax(0)

    def _loyal(self, gains: Singles, centres: Indices, progress: float) -> Singles:
        """Favour the units of each niche's best mask, more as the climb goes on."""
        masks = np.repeat(self.archive.masks(centres), len(gains) // len(centres), 0)
        bonus = 2 * self.settings.loyalty * progress * self.rng.random((len(gains), 1)) * gains.std(1, keepdims=True)
        return gains + bonus.astype(np.float32) * masks

    def _select(self, gains: Singles) -> Masks:
        archive = self.archive
        barred = False if archive.relevance is None else (archive.relevance == 0) & (archive.space.change != 0)
        if self.blame.any():
            barred = barred | (~self.safe & (self.rng.random(gains.shape) < self.blame / (1 + self.blame)))
        if barred is not False:
            gains = np.where(barred, -np.abs(gains).max(), gains)
        portions = archive.space.in_portions(list(range(len(gains))))
        return np.concatenate([self.selector(gains[rows[0] : rows[-1] + 1]) for rows in portions])

    def _note_latest(self) -> None:
        """Admit the last generation as centres, and share the blame for NaN among its untried units."""
        archive = self.archive
        failed = np.isinf(archive.scores[archive.latest])
        own = archive.latest[~failed]
        self.eligible = np.append(self.eligible, own[own >= self.first_row])
        if failed.any() or self.blame.any():
            self.safe |= archive.masks(own).any(0)
            suspects = archive.masks(archive.latest[failed]) & ~self.safe
            self.blame += (suspects / np.maximum(suspects.sum(1, keepdims=True), 1)).sum(0)


def _stalled(peaks: list[float], progress: float) -> bool:
    def gained(generations: int, share: float) -> bool:
        return len(peaks) <= generations or peaks[-1] > peaks[-1 - generations] * (1 + share)

    return not gained(3, 0.015) if progress >= 1 else progress > 0.6 and not gained(6, 0.002)
