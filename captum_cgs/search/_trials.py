"""The masks that one climb has tried for a batch of samples, kept on their device."""

import numpy as np
import torch
from torch import Tensor

from captum_cgs.search._archive import Reading
from captum_cgs.search._lattice import Lattice
from captum_cgs.search._requests import Asking, split_on_host
from captum_cgs.search._selection import Selection, count_edges, fill_area

_GOLDEN_ANGLE = 2.4  # steps of it never fall in with the turns of the niches


class Trials:
    """Row 0 is the empty mask. Masks with too many edges teach the surrogate, but never lead.

    Attributes:
        exploration: (samples, 1, 1): it rises while masks repeat, and makes edges cheaper and draws hotter.
    """

    def __init__(self, lattice: Lattice, selection: Selection, rows: int) -> None:
        self.lattice, self.selection = lattice, selection
        samples, like = len(lattice.archives), lattice.change
        self._masks, self._stops = like.new_zeros(samples, 1 + rows, len(lattice), dtype=torch.bool), [1]
        self._allowed = like.new_ones(samples, 1 + rows, dtype=torch.bool)
        self._surcharge, self.exploration = like.new_full((samples, 1), 0.15), like.new_ones(samples, 1, 1)
        empties = zip(*(archive.guide.empty for archive in lattice.archives), strict=True)
        columns = (torch.from_numpy(np.stack(each)).to(like.device) for each in empties)
        self._readings = Reading(*(column.repeat_interleave(1 + rows, 1) for column in columns))

    def try_masks(self, gains: Tensor) -> Asking[None]:
        """Try a mask for each of (samples, masks, slots) gains, and steer the next ones' edges and variety."""
        lattice, most_edges = self.lattice, self.selection.most_edges(self.lattice)
        rows = slice(known := self._stops[-1], known + gains.shape[1])
        variety = lattice.tensor(1 + np.cos(_GOLDEN_ANGLE * np.arange(rows.start, rows.stop)) / 2)
        masks = fill_area(
            lattice, gains, self.selection.edge_cells / self.exploration[..., 0], self._surcharge * variety
        )
        edges = count_edges(masks, lattice.linked)
        excess = edges.float().mean(1, keepdim=True) / (0.9 * most_edges)
        self._surcharge = (self._surcharge * excess.clamp(0.67, 1.5) ** 2).clamp(max=5)

        reading = yield from lattice.evaluate(masks)
        self._stops.append(rows.stop)
        self._masks[:, rows], self._allowed[:, rows] = masks, edges <= most_edges
        for column, new in zip(self._readings, reading, strict=True):
            column[:, rows] = new
        repeats = (reading.scores[..., None] == self._readings.scores[:, None, :known]).any(2).float().mean(1)
        self.exploration = (self.exploration * (1.2 * repeats - 0.2).exp()[:, None, None]).clamp(1, 10)

    def best_rows(self, niches: int, most: int) -> tuple[Tensor, Tensor, Tensor]:
        """The design, responses and centres for `posterior`, from at `most` so many of the best rows."""
        failed = self._readings.scores[:, None, : self._stops[-1]].isinf()
        responses, centres = self._niches(niches, failed)
        offsets = responses - responses.gather(2, centres[..., None])
        responses = _warped(offsets.where(~failed, offsets.amin(2, keepdim=True))).float()

        rows = responses.amax(1).scatter(1, centres, torch.inf).argsort(dim=1, descending=True, stable=True)[:, :most]
        masks = self._masks[_each_sample(rows), rows].view(torch.uint8)  # bytes convert faster than booleans
        design = masks.mT.to(torch.float32, memory_format=torch.contiguous_format)
        centres_among_rows = (rows[:, None] == centres[..., None]).long().argmax(2)
        return design, responses.take_along_dim(rows[:, None], 2), centres_among_rows

    def _niches(self, niches: int, failed: Tensor) -> tuple[Tensor, Tensor]:
        """What each niche maximises, as (samples, niches, rows), and its best row."""
        count = self._stops[-1]
        goals = self._readings.goals[:, :count].mT
        if min(niches, goals.shape[1]) == 1:  # the last niche follows the score's tangent at the best mask
            centres = self._best_so_far()[1][:, -1:]
            return self._readings.slopes.take_along_dim(centres[..., None], 1) @ goals, centres
        reached, centres = goals.masked_fill(failed | ~self._allowed[:, None, :count], -torch.inf).max(2)
        leading = reached.argsort(dim=1, descending=True, stable=True)[:, :niches]
        has_moved = (goals.amax(2) > goals.amin(2)).gather(1, leading)
        leading = leading.where(has_moved, leading[:, :1])
        return goals.take_along_dim(leading[..., None], 1), centres.gather(1, leading)

    def hand_over(self) -> None:
        """Give each archive the best mask, and the best score after each generation."""
        scores, rows = self._best_so_far()
        best = _each_sample(rows)[:, 0], rows[:, -1]
        masks = self.lattice.to_units(self._masks[best])
        readings = split_on_host(Reading(*(column[best] for column in self._readings)), [1] * len(masks))
        histories = scores.cpu().numpy()[:, np.array(self._stops[1:]) - 1]
        for archive, mask, reading, history in zip(self.lattice.archives, masks, readings, histories, strict=True):
            archive.history += np.maximum(history, archive.scores[archive.best]).tolist()
            archive.update_best(archive.record(mask[None], reading))

    def _best_so_far(self) -> tuple[Tensor, Tensor]:
        return self._readings.scores.masked_fill(~self._allowed, -torch.inf)[:, : self._stops[-1]].cummax(1)


def _each_sample(rows: Tensor) -> Tensor:
    return torch.arange(len(rows), device=rows.device)[:, None]


def _warped(offsets: Tensor) -> Tensor:
    """Compress values far from the centre's, which would otherwise drown the small differences near it."""
    sizes = offsets.abs().sort(2).values
    near = sizes[..., min(sizes.shape[2] // 4, 40), None]
    return (offsets / (1.3 * near + 1e-4 * sizes[..., -1:])).nan_to_num(0).asinh()
