"""Explain a group of samples side by side, so that they share the model's calls and the search's algebra."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from torch import Tensor

from captum_cgs._engine.changes import changes
from captum_cgs._engine.evaluator import Evaluator, mean_output
from captum_cgs._engine.result import Measured, Result
from captum_cgs._engine.settings import Settings
from captum_cgs._engine.units import cohorts
from captum_cgs._engine.weighing import Weighed, weigh
from captum_cgs._model.errors import UnfitModelError, drowned_in_noise
from captum_cgs._model.perturbation import Perturbation
from captum_cgs._objectives.choose import Choice
from captum_cgs.search import Archive, Findings, Guide, Reading
from captum_cgs.search._requests import one_by_one, side_by_side

_WEIGHING_MASKS = 96


class Group:
    """Search, weigh the strips that were found, and measure the final mask. Samples are numbered from zero."""

    def __init__(self, perturbation: Perturbation, choice: Choice, settings: Settings, samples: slice) -> None:
        self.perturbation, self.choice, self.settings, self.samples = perturbation, choice, settings, samples
        self.cohorts = cohorts(perturbation.batch, samples, settings)
        units = {place: own for own, places in self.cohorts for place in places}
        self.units = [units[place] for place in range(len(units))]
        # The references and the final mask come first in a budget.
        budget = choice.predictions.budget
        self.budget = None if budget is None else budget - 2 * perturbation.rows_per_mask - bool(perturbation.draws)
        self.has_rows = self.budget is None or self.budget >= 0
        self.evaluator = Evaluator(perturbation, choice, samples, self.units, self.has_rows)
        self.references = self.evaluator.read_each(self.evaluator.replaced)

    def explain(
        self, memories: Sequence[Tensor | None], masks_only: bool, show_progress: Callable[[float], object]
    ) -> list[Result]:
        archives, evaluator, settings = self._archives(memories), self.evaluator, self.settings

        def on_step() -> None:
            show_progress(
                sum(min(each.spent / (self.budget or settings.search.typical_rows), 0.95) for each in archives)
            )

        alike = [[archives[place] for place in places] for _, places in self.cohorts]
        evaluator.run(side_by_side([settings.search.run(some, settings.seed) for some in alike]), on_step)

        least = evaluator.objective.least_change(self.perturbation.rows_per_mask).tolist()
        for archive in archives:
            archive.budget = self.budget
        weighings = [
            one_by_one(some, [weigh(each, least[each.guide.sample], masks_only, settings.seed) for each in some])
            for some in alike
        ]
        found = chain.from_iterable(evaluator.run(side_by_side(weighings), on_step))
        weighed = dict(zip(chain.from_iterable(alike), found, strict=True))
        return self._results(archives, [weighed[archive] for archive in archives], least)

    def _search_budget(self) -> int | None:
        """What is left once some masks are set aside for weighing. Strips of evidence can be weighed as one."""
        if self.budget is None:
            return None
        rows = self.perturbation.rows_per_mask
        masks = self.budget // rows // (8 if self.settings.area is None else 4)
        return self.budget - rows * min(max(masks, 2), _WEIGHING_MASKS)

    def _archives(self, memories: Sequence[Tensor | None]) -> list[Archive]:
        perturbation, objective, archives = self.perturbation, self.evaluator.objective, []
        change, distance = changes(perturbation.batch, self.samples)
        empties, budget = self.evaluator.read_each(self.evaluator.given), self._search_budget()
        calms = self.evaluator.read_each(self.evaluator.calm) if perturbation.draws else self.references
        for place, (units, memory, reference) in enumerate(zip(self.units, memories, self.references, strict=True)):
            earlier = None if memory is None or not memory.any() else memory.double().numpy()[:, units.first_cell]
            guide = Guide(
                sample=place,
                change=units.sums(change[place]),
                distance=units.sums(distance[place]),
                empty=empties[place],
                start=None if earlier is None else earlier[0] > 0,
                way=-float(reference.values[0]),
                way_from_calm=-float(calms[place].values[0]),
                survives_masking=bool(np.isfinite(reference.scores[0])),
                is_random=self.choice.predictions.is_random,
                either_way=objective.name == "squared_error" and objective.quantity.name != "log_odds",
                draws=perturbation.draws,
                rows_per_mask=perturbation.rows_per_mask,
                device=self.evaluator.device,
            )
            archives.append(archive := Archive(units.space, guide, budget))
            archive.findings = Findings(settled=not self.has_rows, gains=None if earlier is None else earlier[1])
            if self.has_rows and len(units.space):
                archive.update_best(archive.record(np.ones((1, len(units.space)), bool), reference))
        return archives

    def _results(self, archives: list[Archive], weighed: list[Weighed], least: list[float]) -> list[Result]:
        evaluator, objective, baselines = self.evaluator, self.evaluator.objective, self.perturbation.batch.baselines
        masked = evaluator.outputs([each.mask for each in weighed])
        outputs = [mean_output(each).cpu() for each in (evaluator.given, masked, evaluator.replaced)]
        signs, values, results = objective.quantity.sign.tolist(), objective.values.tolist(), []
        for place, (archive, own, final) in enumerate(zip(archives, weighed, evaluator.read_each(masked), strict=True)):
            sample = self.samples.start + place
            if self.has_rows and archive.guide.distance.any():
                _refuse_failures(sample, archive, own, final, least[place])
            has_reference = self.has_rows and archive.guide.survives_masking
            measured = Measured(
                prediction=outputs[0][place].clone(),
                masked_prediction=outputs[1][place].clone(),
                reference_prediction=outputs[2][place].clone(),
                score=float(final.scores[0]) if own.mask.any() else 0.0,
                value=values[place],
                reference=values[place] - signs[place] * archive.guide.way if has_reference else np.nan,
                sign=signs[place] * archive.findings.direction,
                objective=objective.name,
                quantity=objective.quantity.name,
                target=objective.quantity.targets[place],
                output=self.choice.output,
                rows=int(self.perturbation.box.rows[sample]),
            )
            gains = archive.findings.gains
            results.append(Result(sample, self.units[place], own, measured, gains, archive.history, baselines))
        return results


def _refuse_failures(sample: int, archive: Archive, weighed: Weighed, final: Reading, least: float) -> None:
    """Never pass off a model's NaN or its noise as an answer."""
    if np.isinf(final.scores[0]) or not (archive.guide.survives_masking or weighed.mask.any()):
        raise UnfitModelError(
            f"forward_func returned NaN or infinity when cells of sample {sample} were replaced by the baseline. "
            "Pass baselines that the model can take, such as Background(data), or protect those cells with maskable."
        )
    stands_out = abs(final.values[0]) > least if archive.space.area else weighed.strips or weighed.against
    if archive.guide.is_random and not stands_out:
        raise drowned_in_noise(sample)
