"""Explain a group of samples side by side, so that they share the model's calls and the search's algebra."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._engine.result import Measured, Result
from captum_cgs._engine.settings import Settings
from captum_cgs._engine.units import changes, cohorts
from captum_cgs._engine.weighing import Weighed, weigh
from captum_cgs._model.perturbation import Masked, Perturbation
from captum_cgs._model.probe import UnfitModelError, drowned_in_noise
from captum_cgs._objectives.choose import Choice
from captum_cgs.search import Archive, Findings, Guide, Reading
from captum_cgs.search._requests import Asking, Request, one_by_one, side_by_side, split_on_host

_WEIGHING_MASKS = 96  # set aside from a budget, up to a quarter of it


class Group:
    """Samples are numbered by their place in the group."""

    def __init__(self, perturbation: Perturbation, choice: Choice, settings: Settings, samples: slice) -> None:
        self.perturbation, self.settings, self.samples, self.choice = perturbation, settings, samples, choice
        self.cohorts = cohorts(perturbation.batch, samples, settings)
        units = {place: own for own, places in self.cohorts for place in places}
        self.units = [units[place] for place in range(len(units))]
        self.given = choice.predictions.outputs[samples]
        # Every mask's budget leaves out the reference, and the final mask, which is evaluated once more.
        budget, rows = choice.predictions.budget, perturbation.rows_per_mask
        self.budget = None if budget is None else budget - 2 * rows
        self.can_search = self.budget is None or self.budget >= 0

    def explain(
        self, memories: Sequence[Tensor | None], masks_only: bool, show_progress: Callable[[float], object]
    ) -> list[Result]:
        everyone = np.arange(len(self.units))
        replaced = self._outputs([np.full(len(units.space), self.can_search) for units in self.units])
        # MPS has no float64.
        dtype = torch.float32 if "mps" in (self.perturbation.device.type, self.given.device.type) else torch.float64
        self.objective = self.choice.objective(self.samples, _mean(replaced, self.given), dtype)
        least = self.objective.least_change(self.perturbation.rows_per_mask).tolist()
        empties, references = self._read_each([given[None] for given in self.given]), self._read_each(replaced)
        with np.errstate(all="ignore"):
            cells = zip(*changes(self.perturbation.batch, self.samples), strict=True)
            archives = [
                self._archive(*each) for each in zip(everyone, cells, empties, references, memories, strict=True)
            ]

        runs = [self._search([archives[place] for place in places], least, masks_only) for _, places in self.cohorts]
        expected = self.budget or self.settings.search.typical_rows
        found = self._drive(
            side_by_side(runs), lambda: show_progress(sum(min(each.spent / expected, 0.95) for each in archives))
        )
        weighed = {
            place: each
            for (_, places), some in zip(self.cohorts, found, strict=True)
            for place, each in zip(places, some, strict=True)
        }

        masked = self._outputs([weighed[place].mask for place in everyone])
        finals, signs, values = (
            self._read_each(masked),
            self.objective.quantity.sign.tolist(),
            self.objective.values.tolist(),
        )
        outputs = [each.cpu() for each in (self.given, _mean(masked, self.given), _mean(replaced, self.given))]
        results = []
        for place, archive in enumerate(archives):
            final, reference, sample = finals[place], references[place], self.samples.start + place
            self._check(sample, archive, weighed[place], final, least[place])
            is_known = self.can_search and archive.guide.survives_masking
            measured = Measured(
                *(each[place].clone() for each in outputs),
                score=float(final.scores[0]) if weighed[place].mask.any() else 0.0,
                value=values[place],
                reference=values[place] + signs[place] * float(reference.values[0]) if is_known else np.nan,
                sign=signs[place],
                objective=self.objective.name,
                quantity=self.objective.quantity.name,
                target=self.objective.quantity.targets[place],
                output=self.choice.output,
                rows=int(self.perturbation.box.rows[sample]),
            )
            results.append(
                Result(
                    sample,
                    self.units[place],
                    weighed[place],
                    measured,
                    archive.findings.gains,
                    archive.history,
                    self.perturbation.batch.baselines,
                )
            )
        return results

    def _archive(
        self, place: int, cells: tuple[Any, Any], empty: Reading, reference: Reading, memory: Tensor | None
    ) -> Archive:
        units, perturbation = self.units[place], self.perturbation
        start, gains = (None, None) if memory is None else memory.double().numpy()[:, units.first_cell]
        change, distance = map(units.sums, cells)
        guide = Guide(
            sample=place,
            change=change,
            distance=distance,
            empty=empty,
            start=None if start is None else start > 0,
            survives_masking=bool(np.isfinite(reference.scores[0])),
            is_random=self.choice.predictions.is_random,
            draws=perturbation.draws,
            rows_per_mask=perturbation.rows_per_mask,
            device=perturbation.device,
        )
        archive = Archive(units.space, guide, self.budget)
        archive.findings = Findings(settled=not self.can_search, gains=gains if gains is None or gains.any() else None)
        if self.can_search and len(units.space):
            archive.update_best(archive.record(np.ones((1, len(units.space)), bool), reference))
        return archive

    def _search(self, archives: list[Archive], least: list[float], masks_only: bool) -> Asking[list[Weighed]]:
        if self.budget is not None:
            for archive in archives:
                archive.budget = self.budget - min(self.budget // 4, _WEIGHING_MASKS * self.perturbation.rows_per_mask)
        yield from self.settings.search.run(archives, self.settings.seed)
        for archive in archives:
            archive.budget = self.budget
        runs = [weigh(each, least[each.guide.sample], masks_only, self.settings.seed) for each in archives]
        return (yield from one_by_one(archives, runs))

    def _drive(self, run: Asking[Any], on_step: Callable[[], object]) -> Any:
        readings: Any = None
        while True:
            # The caller's autocast is for the model. Non-finite outputs are expected, and never win.
            with ExitStack() as plain, np.errstate(all="ignore"):
                if self.perturbation.device.type in ("cpu", "cuda"):
                    plain.enter_context(torch.autocast(self.perturbation.device.type, enabled=False))
                try:
                    requests = run.send(readings)
                except StopIteration as finished:
                    return finished.value
            readings = self._answer(requests)
            on_step()

    def _answer(self, requests: list[Request]) -> list[Reading]:
        pieces = self.perturbation.outputs([self._in_cells(request) for request in requests])
        readings = [self.objective.read(outputs, samples - self.samples.start) for outputs, samples in pieces]
        rows = [1 if each.draws is not None else self.perturbation.rows_per_mask for each in requests]
        counts = [len(each.samples) * per_mask for each, per_mask in zip(requests, rows, strict=True)]
        columns = [
            torch.cat(column).to(self.perturbation.device).split(counts) for column in zip(*readings, strict=True)
        ]
        return [_mean_reading(Reading(*own), per_mask) for per_mask, *own in zip(rows, *columns, strict=True)]

    def _in_cells(self, request: Request) -> Masked:
        units, columns = self.units[request.samples[0]], request.column_of_unit
        columns = units.unit_of_cell if columns is None else units.to_cells(columns, -1)
        return Masked(request.samples + self.samples.start, request.masks, columns, request.draws)

    def _outputs(self, masks: list[Any]) -> list[Tensor]:
        """Each sample's rows of outputs under its mask. An empty one needs no call."""
        found = [given[None] for given in self.given]
        requests = [
            Request(np.array(some), torch.from_numpy(np.stack([masks[place] for place in some])))
            for _, places in self.cohorts
            if (some := [place for place in places if masks[place].any()])
        ]
        if requests:
            outputs = torch.cat([each for each, _ in self.perturbation.outputs(list(map(self._in_cells, requests)))])
            for place, own in zip(
                np.concatenate([each.samples for each in requests]),
                outputs.split(self.perturbation.rows_per_mask),
                strict=True,
            ):
                found[place] = own
        return found

    def _read_each(self, outputs: list[Tensor]) -> list[Reading]:
        """The mean reading of each sample's rows, on the host."""
        counts = [len(rows) for rows in outputs]
        reading = self.objective.read(torch.cat(outputs), torch.from_numpy(np.repeat(np.arange(len(counts)), counts)))
        return [_mean_reading(each, count) for each, count in zip(split_on_host(reading, counts), counts, strict=True)]

    def _check(self, sample: int, archive: Archive, weighed: Weighed, final: Reading, least: float) -> None:
        """Refuse to pass off noise or a failure as an answer."""
        if not self.can_search or not archive.guide.distance.any():
            return
        if np.isinf(final.scores[0]) or not (archive.guide.survives_masking or weighed.mask.any()):
            raise UnfitModelError(
                f"forward_func returned NaN or infinity when cells of sample {sample} were replaced by the baseline. "
                "Pass baselines that the model can take, such as Background(data), or protect those cells with maskable."
            )
        if archive.guide.is_random and not (
            weighed.against or (weighed.mask.any() and (self.settings.area is None or abs(final.values[0]) > least))
        ):
            raise drowned_in_noise(sample)


def _mean(outputs: list[Tensor], like: Tensor) -> Tensor:
    """Each sample's one row, or the mean of its rows."""
    if all(len(rows) == 1 for rows in outputs):
        return torch.cat(outputs)
    return torch.stack([rows.to(torch.promote_types(like.dtype, torch.float32)).mean(0) for rows in outputs])


def _mean_reading(reading: Reading, rows: int) -> Reading:
    return (
        reading if rows == 1 else Reading(*(column.reshape(-1, rows, *column.shape[1:]).mean(1) for column in reading))
    )
