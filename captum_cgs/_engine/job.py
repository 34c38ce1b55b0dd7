"""Run the searches of several samples side by side, so that they share model calls."""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from captum_cgs._engine.units import Units
from captum_cgs._model.black_box import BlackBox
from captum_cgs._objectives.scores import Objective
from captum_cgs.search import Archive, Search


class Job:
    """The search for one sample. `asked` holds the masks that it waits for, and is None once it is done."""

    def __init__(self, units: Units, objective: Objective, archive: Archive, search: Search, seed: int) -> None:
        self.units, self.objective, self.archive = units, objective, archive
        self.effects: dict[tuple[int, int], float] = {}
        self.best_output: Tensor | None = None  # of the best mask other than the empty one
        self._expected_rows = archive.budget or search.typical_rows
        self._run = search.run(archive, np.random.default_rng(seed))
        self._advance(None)

    @property
    def progress(self) -> float:
        return 1.0 if self.asked is None else min(len(self.archive) / self._expected_rows, 0.95)

    def tell(self, outputs: Tensor) -> None:
        first_row = len(self.archive)
        self._advance(outputs)
        if self.archive.best >= first_row:
            self.best_output = outputs[self.archive.best - first_row].clone()

    def _advance(self, outputs: Tensor | None) -> None:
        # The caller's autocast is for the model. Non-finite outputs are expected, and never win.
        plain = torch.autocast("cpu", enabled=False) if torch.is_autocast_enabled("cpu") else nullcontext()
        with plain, np.errstate(all="ignore"):
            try:
                masks = next(self._run) if outputs is None else self._run.send(self.objective.read(outputs))
                self.asked: Tensor | None = self.units.to_cells(masks)
            except StopIteration as finished:
                self.asked, self.effects = None, finished.value


def run_together(box: BlackBox, jobs: dict[int, Job]) -> Iterator[float]:
    """Finish the jobs, which are keyed by sample, and at each step yield how many samples' worth is done."""
    while True:
        yield sum(job.progress for job in jobs.values())
        asked = {sample: job.asked for sample, job in jobs.items() if job.asked is not None}
        if not asked:
            return
        for sample, outputs in box.evaluate(asked).items():
            jobs[sample].tell(outputs)
