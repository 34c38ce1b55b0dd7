"""The paper's Algorithm 1: a genetic algorithm on a grid."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from captum_cgs._inputs import checks
from captum_cgs.search._archive import Archive
from captum_cgs.search._loop import Generations
from captum_cgs.search._operators import Crossover, Mutation, Operator, Population, Translation
from captum_cgs.search._space import Indices, Space

Neighbourhood = Callable[[int, int], Indices]

MAX_SIDE = 64


def moore(rows: int, columns: int) -> Indices:
    """The 8 cells around each cell."""
    return _on_torus(rows, columns, [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j])


def von_neumann(rows: int, columns: int) -> Indices:
    """The 4 cells beside each cell."""
    return _on_torus(rows, columns, [(-1, 0), (0, -1), (0, 1), (1, 0)])


def anyone(rows: int, columns: int) -> Indices:
    """All other cells: a plain genetic algorithm."""
    size = rows * columns
    return (np.arange(size)[:, None] + np.arange(1, max(size, 2))) % size


def _on_torus(rows: int, columns: int, offsets: list[tuple[int, int]]) -> Indices:
    row, column = np.divmod(np.arange(rows * columns), columns)
    return np.stack([(row + i) % rows * columns + (column + j) % columns for i, j in offsets], 1)


@dataclass(frozen=True)
class CellularGA:
    """Each cell gets at most one operator in a generation, and its child always replaces it."""

    generations: int = 100
    grid: tuple[int, int] = (10, 10)
    neighbourhood: Neighbourhood = moore
    operators: tuple[Operator, ...] = (Crossover(), Mutation(), Translation())
    strips: int | None = None  # by default, as many of middling length as fill the area
    single_steps: bool = False

    def __post_init__(self) -> None:
        checks.whole_number("generations", self.generations, 0)
        if not isinstance(self.grid, tuple | list) or len(self.grid) != 2:
            raise ValueError(f"grid is {self.grid!r}; expected (rows, columns), such as (10, 10).")
        for side in self.grid:
            checks.whole_number("a side of grid", side, most=MAX_SIDE)
        if self.strips is not None:
            checks.whole_number("strips", self.strips)
        rates = [checks.share(type(each).__name__.lower(), each.rate, allow_zero=True) for each in self.operators]
        if sum(rates) > 1 + 1e-9:
            raise ValueError(f"The operators' rates are {rates}; a cell gets one at most, so lower their sum to 1.")

    def __call__(self, archive: Archive, rng: np.random.Generator) -> Generations:
        neighbours, lengths = self.neighbourhood(*self.grid), self._lengths(archive.space, rng)
        size = len(neighbours)
        population = Population(archive.space, lengths, neighbours, np.zeros(0, np.int64), np.ones(size))
        population.starts = population.random_starts(np.tile(lengths, (size, 1)), rng)
        thresholds = np.cumsum([operator.rate for operator in self.operators])
        rows = yield population.masks()
        for _ in range(self.generations):
            scores = archive.scores[rows]
            lowest = scores.min(initial=0, where=np.isfinite(scores))
            population.fitness = np.maximum(scores - lowest, 1e-300)
            drawn, children = thresholds.searchsorted(rng.random(size), "right"), population.starts.copy()
            for number, operator in enumerate(self.operators):
                cells = np.flatnonzero(drawn == number)
                children[cells] = operator(population, cells, rng)
            population.starts = children
            rows = yield population.masks()
        return None

    def _lengths(self, space: Space, rng: np.random.Generator) -> Indices:
        """A length for each strip, together as near to the area as their range allows."""
        units = max(1, (space.area or 0) // int(space.cost.min()))
        if self.single_steps:
            return np.ones(units, np.int64)
        shortest, longest = space.strip_length or (math.ceil(space.steps / 30), math.ceil(space.steps / 12))
        strips = self.strips or round(2 * units / (shortest + longest))
        strips = max(1, min(strips, units // shortest))
        room = np.full(strips, longest - shortest)
        spare = int(np.clip(units - strips * shortest, 0, room.sum()))
        return shortest + rng.multivariate_hypergeometric(room, spare)
