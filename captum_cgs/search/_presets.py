"""The two settings of the generation loop."""

from collections.abc import Callable
from functools import partial
from numbers import Real

from captum_cgs.search._exhaustive import Exhaustive
from captum_cgs.search._genetic import CellularGA, Neighbourhood, anyone, moore, von_neumann
from captum_cgs.search._guided import Guided
from captum_cgs.search._loop import Evidence, Search
from captum_cgs.search._operators import Crossover, Mutation, Translation
from captum_cgs.search._screening import Screening
from captum_cgs.search._selection import FREE_EDGES, Selection
from captum_cgs.search._survey import Survey

_NEIGHBOURHOODS = {"moore": moore, "von_neumann": von_neumann}
_ABLATIONS = ("no_strips", "no_grid", "no_translation")


def guided(*, edge_price: float = Selection.edge_cells) -> Search:
    """The default search, which learns from every row.

    Args:
        edge_price: What an end of a strip costs. Try 1 or 4 for fewer, longer strips, or 0 for any number of edges.
    """
    if not isinstance(edge_price, Real) or not 0 <= edge_price <= 1e6:
        raise ValueError(f"edge_price is {edge_price!r}; expected a number from 0 up, such as 1.")
    factor = edge_price / Selection.edge_cells
    selection = Selection(edge_price, Selection.cells_per_edge * max(factor, 1) ** 0.5) if edge_price else FREE_EDGES
    stages = Exhaustive(), Screening(), Survey(), Guided(selection=selection)
    return Search(stages, area=None, evidence=Evidence(edge_price=factor))


def paper(
    *,
    generations: int = 100,
    strips: int | None = None,
    grid: tuple[int, int] = (10, 10),
    neighbourhood: str | Neighbourhood = "moore",
    crossover: float = 0.7,
    mutation: float = 0.1,
    translation: float = 0.1,
    ablation: str | None = None,
) -> Search:
    """Algorithm 1 of the CGS-Mask paper.

    Args:
        generations: How many follow the random first one.
        strips: Strips in each mask. By default, as many of middling length as fill the area.
        grid: Rows and columns of the grid, whose edges wrap around.
        neighbourhood: "moore", "von_neumann", or a function like those of the same names.
        crossover, mutation, translation: The chance of each operator, together at most 1.
        ablation: "no_strips" (single steps), "no_grid" (any mate) or "no_translation".
    """
    if ablation not in (None, *_ABLATIONS):
        raise ValueError(f"ablation is {ablation!r}; expected None or one of {_ABLATIONS}.")
    if not callable(neighbourhood):
        if neighbourhood not in _NEIGHBOURHOODS:
            raise ValueError(f"neighbourhood is {neighbourhood!r}; expected one of {tuple(_NEIGHBOURHOODS)}.")
        neighbourhood = _NEIGHBOURHOODS[neighbourhood]
    stage = CellularGA(
        generations,
        grid,
        anyone if ablation == "no_grid" else neighbourhood,
        (Crossover(crossover), Mutation(mutation), Translation(0 if ablation == "no_translation" else translation)),
        strips,
        single_steps=ablation == "no_strips",
    )
    return Search((stage,), typical_rows=grid[0] * grid[1] * (generations + 1))


_BY_NAME: dict[str, Callable[[], Search]] = {"guided": guided, "paper": paper}
_BY_NAME |= {f"paper_{name}": partial(paper, ablation=name) for name in _ABLATIONS}


def checked_search(search: object) -> Search:
    if isinstance(search, Search):
        return search
    if search is None or (isinstance(search, str) and search in _BY_NAME):
        return _BY_NAME[search or "guided"]()
    raise ValueError(
        f"search is {search!r}; expected one of {tuple(_BY_NAME)}, or a Search such as "
        "captum_cgs.search.paper(generations=200)."
    )
