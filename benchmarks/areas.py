"""Perturbation error against area, from 10% to 60%."""

from dataclasses import replace

from benchmarks.harness import peers, tasks
from benchmarks.harness.measure import cgs, genetic, header, measure, row, top_cells

if __name__ == "__main__":
    options = tasks.options(__doc__, tasks.BUNDLED, samples=4).parse_args()
    areas = (0.1, 0.6) if options.quick else (0.1, 0.2, 0.4, 0.6)
    header("Task", "Method", *(f"{area:.0%}" for area in areas))
    for task in tasks.real_tasks(options):
        sized, settings = [replace(task, area=area) for area in areas], peers.settings(task, options.quick)
        row(task.name, "captum-cgs", *(measure(each, cgs()).error for each in sized))
        row("", "Paper's algorithm", *(measure(each, genetic(strips=None)).error for each in sized))
        row("", "Dynamask", *(peers.best(peers.try_all(each, settings["Dynamask"]))[1].error for each in sized))
        for peer in ("IntegratedGradients", "Occlusion"):  # whose scores do not depend on the area
            runs = peers.try_all(task, settings[peer]).values()
            row(
                "",
                peer,
                *(max(each.error(top_cells(each, run.scores)).mean().item() for run in runs) for each in sized),
            )
