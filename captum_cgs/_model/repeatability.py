"""Ask for the same outputs again, to measure their noise and to refuse a model that mixes rows or keeps a state."""

import sys
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.errors import ROW_ADVICE, UnfitModelError, refuse_non_finite
from captum_cgs._model.randomness import RandomState

MAX_OUTPUTS = 4_000_000

_REPEATS = 8  # of a random model
_COPIES = 16  # of each sample, in a last look for a model that is seldom random
_DEVIATIONS = 3  # its noise, in standard deviations
_MIXED_ROWS = 3  # a sample twice, and another row
_LEAST_EVALS = 8  # with fewer, the checks would leave nothing for the search
_BEYOND_KERNELS = 0.2  # of an output's size: no choice of kernels or precision moves it so far
_CHANCE = 10  # times the largest change between repeats, a change among other rows is no chance
_NEGLIGIBLE = 1e-6  # what float32 sums of ordinary values differ by, however near to zero they come


@dataclass
class Predictions:
    """The outputs for the samples as given, on the model's device, and what else the probe found."""

    outputs: Tensor  # for a random model, the mean of a few calls
    noise: Tensor  # how far rounding or chance moves each; the search's first large call may set a wider one
    is_random: bool
    budget: int | None  # what `max_evals` leaves of rows for each sample, whatever else is in the batch
    single: Tensor  # (2, samples, ...) on the CPU: one answer for each sample, and one for a row unlike it

    @property
    def seen(self) -> Tensor:
        """Those answers as rows, to tell their kind by. The model may have failed on the unlike ones."""
        own, unlike = self.single
        return torch.cat([own, unlike[(_flat(unlike) < torch.inf).all(1)]])


class RepeatabilityCheck:
    """It compares outputs as (samples, outputs), in float64 on the CPU."""

    def __init__(self, box: BlackBox, max_evals: int | None, random_state: RandomState) -> None:
        self.box, self.max_evals, self.random_state = box, max_evals, random_state
        self.samples = torch.arange(len(box.batch), device="cpu")
        self.outputs = box.predict(self.samples)
        # A hint and no proof, as another thread may have drawn.
        self.uses_rng = any(generator.library == "torch" for generator in random_state.moved())
        self.is_seeded = False
        if (count := self.outputs[0].numel()) > MAX_OUTPUTS:
            raise UnfitModelError(
                f"forward_func returns {count:,} values for each sample; the limit is {MAX_OUTPUTS:,}. "
                "Wrap it to return the part to explain."
            )
        self.first = _flat(self.outputs)
        refuse_non_finite(self.first.isnan() | self.first.isposinf() | self.first.isneginf().all(1, keepdim=True))
        self.size = _size(self.first)

        # How far rounding may move an output, as shares of its size. Half precision rounds only once, at the end.
        epsilon = torch.finfo(self.outputs.dtype).eps if self.outputs.is_floating_point() else 0.0
        self.last_bits = epsilon if self.outputs.element_size() == 2 else 4 * epsilon
        self.usual_rounding = max(1e-5, 2 * epsilon)  # between calls of a deep network
        self.coarse_rounding = max(1e-2, 16 * epsilon)  # where a call's size selects other kernels, as with TF32

    def run(self) -> Predictions:
        if self.max_evals is not None and self.max_evals < _LEAST_EVALS:
            noise, budget = self._like_outputs(self.last_bits * self.size), max(self.max_evals - self._rows, 0)
            return Predictions(self.outputs, noise, False, budget, torch.stack([self.outputs.cpu()] * 2))

        changes = self._changes_in_repeats()
        again, masked = self._beside(self.box.batch.unlike())
        self.size = self.size.maximum(_size(_flat(masked)))
        gap = _gap(self.first, again).amax(0)
        has_jumped = self._exceeds(gap - _chance(changes), self.coarse_rounding)
        agreed_by_chance = has_jumped and not changes.any() and self._is_seldom_random()
        if not agreed_by_chance:
            self._refuse_mixed_rows(gap, _chance(changes), again, _flat(masked))
        if agreed_by_chance or (has_jumped and self.uses_rng):
            changes = self._changes_between_rows(again)

        deviation = changes.std(0)
        is_random = self._exceeds(deviation, self.usual_rounding)
        if is_random and not self.is_seeded:
            self.random_state.seed(self.random_state.moved())
        noise = (_DEVIATIONS * deviation).maximum(self.last_bits * self.size)
        predictions = Predictions(
            outputs=self._like_outputs(self.first + changes.mean(0)) if is_random else self.outputs,
            noise=self._like_outputs(noise if is_random else noise.maximum(2 * gap)),
            is_random=is_random,
            budget=self._budget(),
            single=torch.stack([self.outputs.cpu(), masked]),
        )
        self.box.check_large_call = partial(self._check_large_call, predictions, _chance(changes))
        return predictions

    def _changes_in_repeats(self) -> Tensor:
        """(calls, samples, outputs): how the same call's outputs differ from the first's."""
        calls, differ = [self.first], False
        while True:
            calls.append(_flat(self.box.predict(self.samples)))
            differ |= self._exceeds(_gap(self.first, calls[-1]), self.usual_rounding)
            if differ and not self.is_seeded and self.random_state.moved():
                self._start_from_seed()
                calls = [self.first]
            # Two calls of a random model may agree by chance.
            elif not (differ or self.uses_rng) or len(calls) == _REPEATS or self._spare_rows <= _MIXED_ROWS:
                break
        changes = (torch.stack(calls) - self.first).nan_to_num(0, 0, 0)
        may_drift = len(calls) == _REPEATS and not self.uses_rng
        if may_drift and self._exceeds(changes[-1].abs(), self.coarse_rounding) and _drifts(changes):
            raise UnfitModelError(
                "forward_func's outputs for the same inputs drift from call to call, and not at random: it keeps a "
                "state between calls, as some RNNs do. Reset that state in forward_func, before the model is called."
            )
        return changes

    def _start_from_seed(self) -> None:
        """The model samples. Seed no more libraries' generators than it takes for its outputs to repeat."""
        moved, self.is_seeded = self.random_state.moved(), True
        libraries = list(dict.fromkeys(generator.library for generator in moved))
        for count in range(1, len(libraries) + 1):
            generators = [generator for generator in moved if generator.library in libraries[:count]]
            if count < len(libraries) and self._spare_rows <= _MIXED_ROWS + 2:
                continue
            self.random_state.seed(generators)
            self.outputs = self.box.predict(self.samples)
            self.first = _flat(self.outputs)
            if count < len(libraries):
                self.random_state.seed(generators)
                if self.first.equal(_flat(self.box.predict(self.samples))):
                    return

    def _is_seldom_random(self) -> bool:
        """Whether a call of many copies differs when it is repeated, as that of a model that samples counts does."""
        if (count := min(_COPIES, self._spare_rows // 3)) < 1:
            return False
        calls = (_flat(self.box.predict(self.samples.repeat_interleave(count))) for _ in range(2))
        return self._exceeds(_gap(*calls), self.coarse_rounding)

    def _changes_between_rows(self, again: Tensor) -> Tensor:
        """Likewise for a model that sets its seed in each call, and so is random only from row to row."""
        count = min(_REPEATS - 1 - len(again), self._spare_rows) or 1
        copies = _flat(self.box.predict(self.samples.repeat_interleave(count))).unflatten(0, (-1, count))
        return (torch.cat([self.first[None], again, copies.transpose(0, 1)]) - self.first).nan_to_num(0, 0, 0)

    def _beside(self, others: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        """Call each sample twice beside its row of `others`. Its (2, samples, outputs) outputs, and the other's."""
        box, count = self.box, len(self.samples)
        samples = self.samples.repeat_interleave(_MIXED_ROWS)
        places = torch.arange(len(samples), device="cpu")
        is_sample = places % _MIXED_ROWS != torch.where(samples % 2 == 0, 0, 2)  # the other first and last in turn
        rows = [torch.cat(pair)[samples + count * is_sample] for pair in zip(others, box.batch.inputs, strict=True)]
        # The samples are parted, and the first call differs in size from the batch.
        cuts = [2, 6] if count == 3 else [3]
        calls = [places] if count == 1 or box.whole_batches else places.tensor_split(cuts)
        outputs = torch.cat([box.outputs([tensor[call] for tensor in rows], samples[call]) for call in calls]).cpu()
        return _flat(outputs[is_sample]).reshape(count, 2, -1).transpose(0, 1), outputs[~is_sample]

    def _refuse_mixed_rows(self, gap: Tensor, chance: float, again: Tensor, masked: Tensor) -> None:
        """`gap` is how far the outputs moved among other rows, to `again`."""
        unexplained = gap - chance
        mixes = self._exceeds(unexplained, self.coarse_rounding)
        depends_on_place = self._exceeds(_gap(*again) - chance, 10 * self.usual_rounding)
        rivals_masking = self._exceeds(unexplained - _size(masked - self.first).max() / 10, self.usual_rounding)
        if (mixes or depends_on_place or rivals_masking) and self._spare_rows >= _MIXED_ROWS:
            # In a call of the same size, a row meets the same kernels and seeded draws. Only the others differ.
            among_copies, _ = self._beside(self.box.batch.inputs)
            mixes = bool(_gap(again, among_copies).max() > chance + gap.max() / 100)
        if mixes or (not self.uses_rng and self._exceeds(unexplained, _BEYOND_KERNELS)):
            raise self._mixed_rows_error()

    def _check_large_call(self, predictions: Predictions, chance: float, sample: int, output: Tensor) -> None:
        gap = _gap(self.first[sample], _flat(output[None])[0])
        # The search has been promised all the rows that `max_evals` leaves.
        if self._exceeds(gap - chance, _BEYOND_KERNELS) and (self.max_evals or not self._is_seldom_random()):
            raise self._mixed_rows_error()
        if self._exceeds(gap - chance, self.usual_rounding):
            predictions.noise = predictions.noise.maximum(self._like_outputs(2 * gap.expand_as(self.first)))

    def _mixed_rows_error(self) -> UnfitModelError:
        return UnfitModelError(
            f"forward_func's output for a row of inputs {tuple(self.box.batch.inputs[0].shape)} depends on the other "
            "rows in the call or on earlier calls, as with an RNN that lacks batch_first=True or keeps a state between "
            f"calls, or batch norm that was traced or exported in training mode. {ROW_ADVICE}"
        )

    def _budget(self) -> int | None:
        if self.max_evals is None:
            return None
        budget = self.max_evals - self._rows - 1  # one row joins the first large call
        if self.box.whole_batches and len(self.samples) > 1:
            budget -= budget // 5  # for the rows that fill in while other samples need more
        return budget

    @property
    def _rows(self) -> int:
        return int(self.box.rows.max())

    @property
    def _spare_rows(self) -> int:
        """For each sample. The checks may take half of `max_evals`."""
        return (self.max_evals or sys.maxsize) // 2 - self._rows

    def _exceeds(self, changes: Tensor, share: float) -> bool:
        """Whether any change exceeds that share of its output's size."""
        largest = self.size.amax(0)
        # An output near zero is rounded as coarsely as the sums that it came from.
        return bool((changes > (share * largest.clamp(min=largest.median())).clamp(min=_NEGLIGIBLE)).any())

    def _like_outputs(self, flat: Tensor) -> Tensor:
        """In the shape of the model's outputs and on their device, in float32 at least."""
        dtype = torch.promote_types(self.outputs.dtype, torch.float32)
        return flat.reshape(self.outputs.shape).to(dtype).to(self.outputs.device)


def _chance(changes: Tensor) -> float:
    """A change up to this may be chance."""
    return _CHANCE * float(changes.abs().max())


def _drifts(changes: Tensor) -> bool:
    """Whether repeated outputs move ever further from the first, in steps that never grow. Chance does not."""
    distances, steps = changes.flatten(1).norm(dim=1), changes.flatten(1).diff(dim=0).norm(dim=1)
    slack = steps.max() / 100
    return bool((steps.diff() <= slack).all() and (distances[1:] >= distances[1] / 2).all() and steps[0] > 0)


def _flat(outputs: Tensor) -> Tensor:
    return outputs.cpu().double().reshape(len(outputs), -1)


def _size(values: Tensor) -> Tensor:
    return values.abs().nan_to_num(0, 0)


def _gap(first: Tensor, second: Tensor) -> Tensor:
    return torch.where(first == second, 0, (first - second).abs().nan_to_num(torch.inf, torch.inf))
