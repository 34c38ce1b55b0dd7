"""The search: one generation loop, its two presets, and the parts to build others from.

It knows nothing of Captum or of the model. It proposes masks and is told their scores.
"""

from captum_cgs.search._archive import Archive, Findings, Guide, Reading
from captum_cgs.search._exhaustive import Exhaustive
from captum_cgs.search._genetic import CellularGA, anyone, moore, von_neumann
from captum_cgs.search._guided import Guided
from captum_cgs.search._loop import Evidence, Search, Stage
from captum_cgs.search._operators import Crossover, Mutation, Operator, Population, Translation
from captum_cgs.search._presets import guided, paper
from captum_cgs.search._screening import Screening
from captum_cgs.search._selection import Selection
from captum_cgs.search._space import Space
from captum_cgs.search._surrogate import Surrogate
from captum_cgs.search._survey import Survey

__all__ = [
    "Archive",
    "CellularGA",
    "Crossover",
    "Evidence",
    "Exhaustive",
    "Findings",
    "Guide",
    "Guided",
    "Mutation",
    "Operator",
    "Population",
    "Reading",
    "Screening",
    "Search",
    "Selection",
    "Space",
    "Stage",
    "Surrogate",
    "Survey",
    "Translation",
    "anyone",
    "guided",
    "moore",
    "paper",
    "von_neumann",
]
