"""Where the time goes: inside the model, beside Captum's Occlusion, and on a model that costs nothing."""

from dataclasses import replace
from functools import partial

from benchmarks.harness import peers, tasks
from benchmarks.harness.measure import cgs, genetic, header, measure, row, typical

if __name__ == "__main__":
    options = tasks.options(__doc__, tasks.BUNDLED).parse_args()
    header("Task", "Seconds", "Inside the model", "Faster than Occlusion", "On a free model, faster than the paper's")
    leads = []
    for task in tasks.real_tasks(options):
        measure(replace(task, inputs=task.inputs[:1]), cgs(max_evals=60))  # the first call pays for loading code
        ours, occlusion = measure(task, cgs()), measure(task, partial(peers.occlusion, window=3))
        free = replace(task, model=lambda x: x.flatten(1)[:, : x[0].numel() // 4 * 4].view(len(x), -1, 4).mean(1))
        leads.append(occlusion.seconds / ours.seconds)
        on_free = measure(free, genetic()).seconds / measure(free, cgs()).seconds
        row(task.name, ours.seconds, f"{ours.model_seconds / ours.seconds:.0%}", leads[-1], on_free)
    row("geometric mean", "", "", typical(leads), "")
