"""The paper's question: which mask of a given area raises the score most."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from captum_cgs.search._archive import Archive, Findings, Reading
from captum_cgs.search._lattice import Lattice
from captum_cgs.search._loop import BatchStage
from captum_cgs.search._requests import Asking, split_on_host
from captum_cgs.search._selection import Selection, count_edges, fill_area
from captum_cgs.search._space import MOST_UNITS
from captum_cgs.search._surrogate import Posterior, Prior, Surrogate, posterior

_MOST_CLIMBS = 8
_NOISE = 4e-3  # keeps the kernel positive in float32


@dataclass(frozen=True)
class Guided(BatchStage):
    """Thompson sampling in a few niches, each after its own goal, which narrow to the best one.

    Without a budget it makes one climb of `rows` masks. With one it climbs for longer, and again from new starts.
    """

    surrogate: Surrogate = Surrogate(rough=0.35, unsigned=0.4, linear=0.35, reach=7.0)
    selection: Selection = Selection()
    rows: int = 357
    population: int = 21
    niches: int = 6
    narrowed_at: float = 0.5  # the share of a climb after which one niche is left
    temperature: tuple[float, float] = (1.2, 0.6)  # of the draws, at the start and the end of a climb
    adaptation: float = 0.25  # how fast the prior follows the evidence on where effects lie
    warp: float = 1.3
    window: int = 160
    by: int = 0
    fill: float = 0.0
    hope: float = 0.0
    loyal: float = 0.0
    chan: float = 1.0
    noise: float = 2e-3
    first: int = 2
    t0: float = 1.1
    t1: float = 0.4
    jitter: float = 0.0
    spread: float = 0.5
    target: float = 0.9

    def __call__(self, archives: Sequence[Archive], rng: np.random.Generator) -> Asking[list[Findings] | None]:
        first = archives[0]
        rows = self.rows if first.budget is None else first.remaining - first.remaining // 16
        if not first.space.area or rows < 2:
            return None
        lattice = Lattice(archives, MOST_UNITS)
        climbs = min(-(-rows // (2 * self.rows)), _MOST_CLIMBS)
        # A first climb sets off alike for every seed, so that seeds agree more.
        gains = yield from self._climb(lattice, min(rows // climbs, 2 * self.rows), np.random.default_rng(0), rng)
        for _ in range(climbs - 1):
            yield from self._climb(lattice, min(rows // climbs, 2 * self.rows), rng, rng)
        estimates = lattice.to_units(gains, shared=True)
        return [each.findings._replace(gains=own) for each, own in zip(archives, estimates, strict=True)]

    def _climb(
        self, lattice: Lattice, rows: int, start: np.random.Generator, rng: np.random.Generator
    ) -> Asking[Tensor]:
        """Hand the best masks to the archives, and return the last estimate of each slot's gain."""
        size = min(max(rows // 12, 6), self.population, rows // 2)
        generations = rows // size - self.first
        prior, tried = Prior(self.surrogate, lattice), _Tried(lattice, self.selection, rows)
        gains = prior.draws(rows - generations * size, start)
        if lattice.hint is not None:
            gains = gains / gains.abs().amax(2, keepdim=True).clamp(min=1e-20) + lattice.hint[:, None]
        yield from tried.evaluate(gains, self)
        for generation in range(generations):
            progress = generation / max(generations - 1, 1)
            niches = max(1, round(min(self.niches, size // 2) * (1 - progress / self.narrowed_at)))
            responses, centres = tried.responses(niches, self.warp, self.hope * (1 - progress))
            noise = torch.full_like(lattice.change[:, :1], self.noise)
            design = tried.design
            if design.shape[2] > self.window:
                closeness = (
                    responses.amax(1)
                    if self.by == 0
                    else (design.take_along_dim(centres[:, None], 2).mT @ design).amax(1)
                )
                closeness = closeness.scatter(1, centres, torch.inf)
                rows_ = closeness.argsort(dim=1, descending=True, stable=True)[:, : self.window]
                design, responses = (
                    design.take_along_dim(rows_[:, None], 2),
                    responses.take_along_dim(rows_[:, None], 2),
                )
                centres = (rows_[:, None] == centres[..., None]).long().argmax(2)
            fit = posterior(prior, design, responses, noise, size, rng, centres=centres, hint=lattice.hint)
            niche = np.arange(size) % centres.shape[1]
            # Each niche also tries its best guess.
            temperature = (
                np.interp(progress, (0, 1), (self.t0, self.t1))
                * np.exp(self.jitter * rng.uniform(-1, 1, size))
                * (np.arange(size) > niche)
            )
            means = (fit.mean / fit.scale).repeat(1, -(-size // centres.shape[1]), 1)[:, :size]
            gains = means.addcmul(lattice.tensor(temperature)[:, None] * tried.boldness, fit.deviations)
            gains = gains + self.fill * gains.std(2, keepdim=True)
            if self.loyal:
                own = design.take_along_dim(centres[:, None], 2).mT.repeat(1, -(-size // centres.shape[1]), 1)[:, :size]
                gains = (
                    gains
                    + 2
                    * self.loyal
                    * progress
                    * lattice.tensor(rng.random((size, 1)))
                    * gains.std(2, keepdim=True)
                    * own
                )
            yield from tried.evaluate(gains, self)
            if progress < 0.75:
                prior.learn_kinds(design, fit, self.chan)
                prior.amplitude = prior.amplitude * _surprise(lattice, fit) ** (self.adaptation / 2)
        tried.hand_over()
        return gains[:, 0]


class _Tried:
    """The masks of a climb, from the empty one on, and what they did."""

    def __init__(self, lattice: Lattice, selection: Selection, rows: int) -> None:
        self.lattice, self.selection = lattice, selection
        samples = len(lattice.archives)
        self._design, self._ends = lattice.change.new_zeros(samples, len(lattice), 1 + rows), [1]
        self._readings: list[Reading] = []
        self._allowed = [lattice.change.new_ones(samples, 1, dtype=torch.bool)]
        self._surcharge = lattice.change.new_full((samples, 1), 0.15)
        self.boldness = lattice.change.new_ones(samples, 1, 1)

    @property
    def design(self) -> Tensor:
        return self._design[..., : self._ends[-1]]

    def evaluate(self, gains: Tensor, o: Guided) -> Asking[None]:
        """Try a mask for each of (samples, masks, slots) gains, and steer the next ones' edges and variety."""
        lattice, count, most_edges = self.lattice, gains.shape[1], self.selection.most_edges(self.lattice)
        variety = lattice.tensor(1 + o.spread * np.cos(2.4 * (np.arange(count) + len(self._ends))))
        masks = fill_area(lattice, gains, self.selection.edge_cells, self._surcharge * variety)
        edges = count_edges(masks, lattice.linked)
        excess = edges.float().mean(1, keepdim=True) / (o.target * most_edges)
        self._surcharge = (self._surcharge * excess.clamp(0.67, 1.5) ** 2).clamp(max=5)
        self._allowed.append(edges <= most_edges)

        known = self._ends[-1]
        self._ends.append(known + count)
        self._design[..., known : known + count] = masks.mT
        reading = yield from lattice.evaluate(masks)
        self._readings.append(reading)
        # Draws that repeat the score of an earlier mask are too timid.
        repeats = (reading.scores[..., None] == self._column("scores")[:, None, :known]).any(2).float().mean(1)
        self.boldness = (self.boldness * (1.2 * repeats - 0.2).exp()[:, None, None]).clamp(1, 10)

    def responses(self, niches: int, warp: float, hope: float) -> tuple[Tensor, Tensor]:
        """What each niche maximises, as (samples, niches, rows), and its best row."""
        goals, failed = self._column("goals").mT, self._column("scores").isinf()[:, None]
        if min(niches, goals.shape[1]) == 1:
            centres = self._best_so_far()[1][:, -1:]
            slopes = self._column("slopes").take_along_dim(centres[..., None], 1)
            responses = slopes @ goals
        else:
            reached, centres = goals.masked_fill(failed | ~torch.cat(self._allowed, 1)[:, None], -torch.inf).max(2)
            reached = reached + hope * goals.std(2)
            leading = reached.argsort(dim=1, descending=True, stable=True)[:, :niches]
            # A goal that never moves is no way up.
            moves = (goals.amax(2) > goals.amin(2)).gather(1, leading)
            leading = leading.where(moves, leading[:, :1])
            responses, centres = goals.take_along_dim(leading[..., None], 1), centres.gather(1, leading)
        offsets = responses - responses.gather(2, centres[..., None])
        return _warped(offsets.where(~failed, offsets.amin(2, keepdim=True)), warp).float(), centres

    def hand_over(self) -> None:
        """Give each archive the best mask, and the best score after each generation."""
        scores, rows = self._best_so_far()
        best = rows[:, -1:].clamp(min=1)
        masks = self.lattice.to_units(self.design.take_along_dim(best[:, None], 2)[..., 0]) > 0
        columns = (torch.cat(column, 1) for column in zip(*self._readings, strict=True))
        samples = torch.arange(len(best), device=best.device)
        readings = split_on_host(Reading(*(column[samples, best[:, 0] - 1] for column in columns)), [1] * len(best))
        histories = scores.cpu().numpy()[:, np.array(self._ends[1:]) - 1]
        for archive, mask, reading, history in zip(self.lattice.archives, masks, readings, histories, strict=True):
            archive.history += np.maximum(history, archive.scores[archive.best]).tolist()
            archive.update_best(archive.record(mask[None], reading))

    def _best_so_far(self) -> tuple[Tensor, Tensor]:
        return self._column("scores").masked_fill(~torch.cat(self._allowed, 1), -torch.inf).cummax(1)

    def _column(self, name: str) -> Tensor:
        pieces = [getattr(reading, name) for reading in self._readings]
        empty = np.stack([getattr(archive.guide.empty, name) for archive in self.lattice.archives])
        return torch.cat([torch.from_numpy(empty).to(pieces[0]), *pieces], 1)


def _warped(offsets: Tensor, warp: float) -> Tensor:
    """Compress values far from the centre's, which would otherwise drown the small differences near it."""
    sizes = offsets.abs()
    near = sizes.sort(2).values[..., min(sizes.shape[2] // 4, 40), None]
    return (offsets / (warp * near + 1e-4 * sizes.amax(2, keepdim=True))).nan_to_num(0).asinh()


def _surprise(lattice: Lattice, fit: Posterior) -> Tensor:
    """How much larger than by chance the fitted slopes are, in each slot's lane and at its place in time."""
    factors = []
    for slopes in (fit.mean / fit.scale, fit.explained):
        power = slopes.square().mean(1)
        power = (power / power.mean(1, keepdim=True).clamp(min=1e-20)).unflatten(1, (-1, lattice.width))
        in_time = lattice.smoothed(power.mean(1, keepdim=True).expand_as(power).flatten(1), lattice.width / 16)
        factors.append(((power.mean(2, keepdim=True) + 0.2) * (in_time.view_as(power) + 0.2)).flatten(1))
    return factors[0] / factors[1]
