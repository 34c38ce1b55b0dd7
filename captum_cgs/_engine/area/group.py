"""Ask the paper's question of a group of samples side by side, so that they share the model's calls and the algebra."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from torch import Tensor

from captum_cgs._engine.area.changes import changes
from captum_cgs._engine.area.evaluator import Evaluator
from captum_cgs._engine.area.perturbation import Perturbation
from captum_cgs._engine.area.weighing import Weighed, weigh
from captum_cgs._engine.cohorts import by_place, cohorts
from captum_cgs._engine.result import Progress, Result
from captum_cgs._engine.settings import Settings
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.errors import drowned_in_noise, failed_when_masked
from captum_cgs._objectives.choose import Choice
from captum_cgs.search import Archive, Findings, Guide
from captum_cgs.search._requests import one_by_one, side_by_side

_WEIGHING_MASKS = 96


class AreaGroup:
    """Search, weigh the strips that were found, and measure the final mask. Samples are numbered from zero."""

    def __init__(self, box: BlackBox, choice: Choice, settings: Settings, samples: slice) -> None:
        budget = choice.predictions.budget
        self.perturbation = perturbation = Perturbation(box, choice.predictions.is_random, budget)
        self.choice, self.settings, self.samples = choice, settings, samples
        self.cohorts = cohorts(box.batch, samples, settings)
        self.units = by_place(self.cohorts)
        # The reference and the final mask come first in a budget.
        self.budget = None if budget is None else budget - 2 * perturbation.rows_per_mask
        self.has_rows = self.budget is None or self.budget >= 0
        self.evaluator = Evaluator(perturbation, choice, samples, self.units, self.has_rows)
        self.references = self.evaluator.read_each(self.evaluator.replaced)

    def explain(self, memories: Sequence[Tensor | None], masks_only: bool, show_progress: Progress) -> list[Result]:
        archives, evaluator, settings = self._archives(memories), self.evaluator, self.settings

        def on_step() -> None:
            expected = self.budget or settings.search.typical_rows
            show_progress(sum(min(archive.spent / expected, 0.95) for archive in archives))

        alike = [[archives[place] for place in places] for _, places in self.cohorts]
        evaluator.run(side_by_side([settings.search.run(some, settings.seed) for some in alike]), on_step)
        for archive in archives:
            archive.budget = self.budget
        weighings = [one_by_one(some, [weigh(each, masks_only, settings.seed) for each in some]) for some in alike]
        found = chain.from_iterable(evaluator.run(side_by_side(weighings), on_step))
        weighed = dict(zip(chain.from_iterable(alike), found, strict=True))
        return self._results(archives, [weighed[archive] for archive in archives])

    def _search_budget(self) -> int | None:
        """What is left once some masks are set aside for weighing."""
        if self.budget is None:
            return None
        rows = self.perturbation.rows_per_mask
        return self.budget - rows * min(max(self.budget // rows // 4, 2), _WEIGHING_MASKS)

    def _archives(self, memories: Sequence[Tensor | None]) -> list[Archive]:
        perturbation, archives = self.perturbation, []
        change, distance = changes(perturbation.batch, self.samples)
        empties, budget = self.evaluator.read_each(self.evaluator.given), self._search_budget()
        for place, (units, memory, reference) in enumerate(zip(self.units, memories, self.references, strict=True)):
            start = gains = None
            if memory is not None and memory.any():
                mask, gains = memory.double().numpy()[:, units.first_cell]
                start = mask > 0
            guide = Guide(
                sample=place,
                change=units.sums(change[place]),
                distance=units.sums(distance[place]),
                empty=empties[place],
                start=start,
                survives_masking=bool(np.isfinite(reference.scores[0])),
                is_random=self.choice.predictions.is_random,
                rows_per_mask=perturbation.rows_per_mask,
                device=self.evaluator.device,
            )
            archives.append(archive := Archive(units.space, guide, budget))
            archive.findings = Findings(settled=not self.has_rows, gains=gains)
            if self.has_rows and len(units.space):
                archive.update_best(archive.record(np.ones((1, len(units.space)), bool), reference))
        return archives

    def _results(self, archives: list[Archive], weighed: list[Weighed]) -> list[Result]:
        evaluator, choice, baselines = self.evaluator, self.choice, self.perturbation.batch.baselines
        masked = evaluator.outputs([archive.best_mask for archive in archives])
        finals, masked, replaced = evaluator.read_each(masked), masked.cpu(), evaluator.replaced.cpu()
        resolution, signs = evaluator.resolution(), evaluator.objective.quantity.sign.tolist()
        results = []
        for place, fields in enumerate(evaluator.objective.fields(choice.output)):
            sample, archive, sign = self.samples.start + place, archives[place], signs[place]
            guide, final, (strips, scores_without) = archive.guide, finals[place], weighed[place]
            score, moved = (float(final.scores[0]), float(final.values[0])) if strips else (0.0, 0.0)
            if self.has_rows and guide.distance.any():  # never pass off a model's NaN or its noise as an answer
                if np.isinf(score) or not (guide.survives_masking or strips):
                    raise failed_when_masked(sample)
                if guide.is_random and abs(moved) <= resolution[place]:
                    raise drowned_in_noise(sample)

            has_reference = self.has_rows and guide.survives_masking
            moved_by_all = float(self.references[place].values[0]) if has_reference else np.nan
            measured = fields | {
                "masked_prediction": choice.mean_output(masked[place]),
                "reference_prediction": choice.mean_output(replaced[place]) if has_reference else None,
                "score": score,
                # A smaller mask may replace one that led by rounding alone.
                "history": (*np.minimum(np.maximum.accumulate(archive.history), score).tolist(), score),
                "rows": int(self.perturbation.box.rows[sample]),
                "reference": fields["value"] + sign * moved_by_all,
                "masked_value": fields["value"] + sign * moved,
                "baseline": baselines.names[sample],
                "draws": baselines.rows,
            }
            gains = archive.findings.gains
            gains = np.zeros(len(archive.space)) if gains is None else np.nan_to_num(gains)
            own, effects = [values[sample] for values in baselines.values], [score - each for each in scores_without]
            results.append(Result(sample, self.units[place], strips, [], gains, sign, own, effects, measured))
        return results
