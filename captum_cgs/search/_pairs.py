"""Try sets of slots in pairs of masks, against the baselines that a Background offers.

The response to a set is the value with only that set kept, less the value with only that set masked. That credits a
slot both for being enough and for being needed, and interactions of even order cancel.

A Background offers two baselines. Its draws, in turn, show whatever is unlike other samples, but add their own events.
Its calm composite adds none, but cannot show an event that is calm itself, such as a stuck sensor.
"""

import numpy as np
import torch
from torch import Tensor

from captum_cgs.search._archive import Archive
from captum_cgs.search._lattice import Lattice
from captum_cgs.search._outline import middle
from captum_cgs.search._requests import Asking
from captum_cgs.search._space import Masks

_ROWS_FOR_BOTH = 480
_CALM_UNDOES = 0.15  # of the way to the reference, or else the evidence is calm itself
_TRUST_IN_DRAWS = 0.7  # what stands out against them may be their own events
_OWN_EVENT = 0.5  # the clarity that turns the direction


def affordable_pairs(archive: Archive) -> int:
    return archive.rows_left // (4 if _tries_both(archive) else 2)


def _tries_both(archive: Archive) -> bool:
    return archive.guide.draws > 0 and archive.rows_left >= _ROWS_FOR_BOTH


def choose_baselines(lattice: Lattice) -> Masks:
    """(samples, baselines): true for the calm composite and false for the draws. A tight budget allows only one."""
    guides = [archive.guide for archive in lattice.archives]
    if _tries_both(lattice.archives[0]):
        return np.tile([False, True], (len(guides), 1))
    return np.array([[guide.way <= 0 or guide.way_from_calm > _CALM_UNDOES * guide.way] for guide in guides])


def responses(lattice: Lattice, kept: Tensor, done: int, is_calm: Masks) -> Asking[Tensor]:
    """(samples, baselines, sets) for (samples, sets, slots) booleans, with NaN where the model failed."""
    count, baselines, calm = kept.shape[1], is_calm.shape[1], lattice.guide.draws
    draws = np.where(is_calm[..., None], calm, np.tile(done + np.arange(count), 2) % max(calm, 1))
    reading = yield from lattice.evaluate(torch.cat([~kept, kept] * baselines, 1), draws)
    values = reading.values.masked_fill(reading.scores.isinf(), torch.nan).unflatten(1, (baselines, 2, count))
    return values[:, :, 0] - values[:, :, 1]


def baseline_weights(lattice: Lattice, shares: Tensor) -> Tensor:
    """Weights for (samples, baselines, slots) shares: 1 for the baseline under which a few slots stand out most.

    A sample may lie below the reference only because its own event is weaker than the draws'. Nothing in it points
    that way, so unless a class or target fixes the direction, the calm composite may get a weight of -1.
    """
    if shares.shape[1] == 1:
        return torch.ones_like(shares[..., :1])
    of_draws, of_calm, turned = _clarity(lattice, torch.cat([shares, -shares[:, 1:]], 1)).unbind(1)
    may_turn = (turned > _OWN_EVENT) & (shares[:, 1].sum(1) < 0) & lattice.guide.either_way
    # Where nothing stands out, the draws decide: they are what contributions are measured against.
    choice = torch.stack([_TRUST_IN_DRAWS * of_draws + 0.02, of_calm, turned * may_turn], 1).argmax(1)
    return lattice.tensor([[1, 0], [0, 1], [0, -1]])[choice, :, None]


def _clarity(lattice: Lattice, shares: Tensor) -> Tensor:
    """(samples, baselines), from 0 to 1: the part of the shares that stands out upward."""
    smooth = lattice.smoothed(shares, 1)
    standing_out = (smooth - 3 * middle(smooth.abs())).clamp(min=0)
    return standing_out.sum(2) / smooth.abs().sum(2).clamp(min=1e-20)
