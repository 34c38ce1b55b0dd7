"""The paper's three genetic operators. Each works on many cells of the grid at once."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from captum_cgs.search._space import Floats, Indices, Masks, Space


@dataclass
class Population:
    """One mask in each cell of the grid. Strip `j` of every mask has length `lengths[j]`."""

    space: Space
    lengths: Indices
    neighbours: Indices  # (cells, neighbours)
    starts: Indices  # (cells, strips): the unit where each strip begins
    fitness: Floats  # positive

    def random_starts(self, lengths: Indices, rng: np.random.Generator) -> Indices:
        first, last = self.start_range(rng.integers(len(self.space), size=lengths.shape), lengths)
        return rng.integers(first, last + 1)

    def start_range(self, units: Indices, lengths: Indices) -> tuple[Indices, Indices]:
        """The first and last start that keep strips inside the stretches of `units`."""
        starts, stops = (ends[units] for ends in self.space.stretches)
        return starts, np.maximum(starts, stops - lengths)

    def masks(self) -> Masks:
        space, lengths = self.space, self.lengths
        offsets = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
        last = space.stretches[1][self.starts] - 1
        units = np.minimum(self.starts.repeat(lengths, 1) + offsets, last.repeat(lengths, 1))
        masks = np.zeros((len(units), len(space)), bool)
        places = units + len(space) * np.arange(len(units))[:, None]
        if not space.unit_costs:  # groups differ in size, so the last strips may not fit
            places = places[space.cost[units].cumsum(1) <= (space.area or 0)]
        masks.ravel()[places] = True
        return masks


class Operator(Protocol):
    @property
    def rate(self) -> float:
        """The chance that a cell gets this operator in a generation."""

    def __call__(self, population: Population, cells: Indices, rng: np.random.Generator) -> Indices:
        """The strip starts of the children of `cells`."""


@dataclass(frozen=True)
class Crossover:
    """Mate with a neighbour that is at least as fit; fitness weighs the mate and each strip's parent."""

    rate: float = 0.7

    def __call__(self, population: Population, cells: Indices, rng: np.random.Generator) -> Indices:
        own, neighbours = population.fitness[cells, None], population.neighbours[cells]
        theirs = population.fitness[neighbours]
        odds = (theirs * (theirs >= own)).cumsum(1)
        drawn = (odds > rng.random(own.shape) * odds[:, -1:]).argmax(1)
        mates = np.where(odds[:, -1] > 0, neighbours[np.arange(len(cells)), drawn], cells)
        mate = population.fitness[mates, None]
        inherited = rng.random((len(cells), len(population.lengths))) < mate / (mate + own)
        return np.where(inherited, population.starts[mates], population.starts[cells])


@dataclass(frozen=True)
class Mutation:
    """Replace one strip with a random one."""

    rate: float = 0.1

    def __call__(self, population: Population, cells: Indices, rng: np.random.Generator) -> Indices:
        children, strips = population.starts[cells], rng.integers(len(population.lengths), size=len(cells))
        children[np.arange(len(cells)), strips] = population.random_starts(population.lengths[strips], rng)
        return children


@dataclass(frozen=True)
class Translation:
    """Move one strip earlier or later, by up to `reach` steps."""

    rate: float = 0.1
    reach: int = 2

    def __call__(self, population: Population, cells: Indices, rng: np.random.Generator) -> Indices:
        children, strips = population.starts[cells], rng.integers(len(population.lengths), size=len(cells))
        moved = np.arange(len(cells)), strips
        shifts = rng.integers(-self.reach, self.reach, len(cells))
        first, last = population.start_range(children[moved], population.lengths[strips])
        children[moved] = np.minimum(np.maximum(children[moved] + shifts + (shifts >= 0), first), last)
        return children
