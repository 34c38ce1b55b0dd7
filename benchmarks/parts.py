"""What each part of the default search is worth: the search without it, beside the whole."""

from benchmarks import synthetic, tasks
from benchmarks.measure import cgs, header, measure, overlap, row, typical
from captum_cgs.search import Guided, Screening, Search, Surrogate, guided


def changed(**settings: object) -> Search:
    return Search((Screening(), Guided(**settings)))


VARIANTS = {
    "nothing": changed(),
    "screening": Search((Guided(),)),
    "niches": changed(niches=1),
    "random draws": changed(heat=(0.05, 0.05)),
    "loyalty": changed(loyalty=0),
    "the prior over time": changed(surrogate=Surrogate(memory=1e-3)),
    "unsigned effects": changed(surrogate=Surrogate(unsigned=0)),
    "local slopes": changed(surrogate=Surrogate(reach=100)),
    "adapting the prior": changed(surrogate=Surrogate(adaptation=0)),
    "the rough prior": changed(rough=None),
    "the price of edges": guided(edge_price=0),
}

if __name__ == "__main__":
    options = tasks.options(__doc__, tasks.BUNDLED).parse_args()
    real, formulas = list(tasks.real_tasks(options)), [synthetic.known_truth(name, 0) for name in synthetic.KNOWN_TRUTH]
    formulas += [] if options.quick else synthetic.strains(2)
    header(
        "Without", "Error", "On the worst task", "Edges", "Rows", "Seed overlap", "Error on formulas", "On the worst"
    )
    whole = None
    for part, search in list(VARIANTS.items())[: 2 if options.quick else None]:
        runs = [[measure(task, cgs(search=search, seed=seed)) for seed in (0, 1)] for task in real]
        sums = {key: [getattr(a, key) + getattr(b, key) for a, b in runs] for key in ("error", "edges", "rows")}
        sums["formulas"] = [measure(task, cgs(search=search)).error for task in formulas]
        whole = whole or sums
        error, edges, rows, other = ([a / b for a, b in zip(sums[key], whole[key], strict=True)] for key in sums)
        stable = typical(overlap(a.masks, b.masks) for a, b in runs)
        row(part, typical(error), min(error), typical(edges), typical(rows), stable, typical(other), min(other))
