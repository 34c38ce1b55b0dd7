"""The model's outputs for the unmasked samples, their noise, and proof that it is fit to be explained."""

import sys
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.layout import ADD_BATCH_AXIS
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.errors import (
    ROW_ADVICE,
    NonFiniteOutputError,
    OutputShapeError,
    UnfitModelError,
    refuse_non_finite,
)

MAX_OUTPUTS = 4_000_000

_REPEATS = 8  # of a random model
_DEVIATIONS = 3  # its noise, in standard deviations
_COMPROW_ADVICE = 3
_EXTREME_ROWS = 4
_LEAST_EVALS = 8  # with fewer, the checks would leave nothing for the search
_BEYOND_KERNELS = 0.2  # of an output's size: no choice of kernels or precision moves it so far
_SCATTER = 10  # times the largest change between repeats, a change in other company is no chance
_NEGLIGIBLE = 1e-6  # what float32 sums of ordinary values differ by, however near to zero they come


@dataclass(frozen=True)
class Predictions:
    """What the probe found. `outputs` and `noise` are on the model's device.

    The search's first large call carries one more row, which may widen `noise` in place: read it after that call.
    """

    outputs: Tensor  # for a random model, the mean of a few calls
    noise: Tensor  # like `outputs`: how large a change in one row rounding or randomness can explain
    is_random: bool
    rows: int  # spent on each sample
    budget: int | None  # what `max_evals` leaves of rows for each sample, whatever else is in the batch
    seen: Tensor  # on the CPU: single answers for the samples and for their baselines, to tell their kind by

    def of(self, samples: slice) -> "Predictions":
        return replace(self, outputs=self.outputs[samples], noise=self.noise[samples])


class _Rounding(NamedTuple):
    """How far rounding may move an output, as shares of its size."""

    last_bits: float  # always
    usual: float  # between calls of a deep network
    coarse: float  # where a call's size selects other kernels, as with TF32

    @classmethod
    def of(cls, outputs: Tensor) -> "_Rounding":
        epsilon = torch.finfo(outputs.dtype).eps if outputs.is_floating_point() else 0.0
        # Half precision rounds once, at the end; wider sums round at every step.
        last_bits = epsilon if outputs.element_size() == 2 else 4 * epsilon
        return cls(last_bits, max(1e-5, 2 * epsilon), max(1e-2, 16 * epsilon))


def checked_predictions(box: BlackBox, max_evals: int | None) -> Predictions:
    """Probe the model, with 5 rows a sample unless it is suspect, and set `box` to calls that it can take."""
    try:
        return _Probe(box, max_evals).predictions()
    except (NonFiniteOutputError, UnfitModelError):
        raise
    except Exception as error:
        if _lacks_batch_axis(box):
            shape = tuple(box.batch.inputs[0].shape)
            raise ValueError(
                f"inputs has shape {shape}, but forward_func takes {(1, *shape)}. {ADD_BATCH_AXIS}"
            ) from error
        if (predictions := _probe_fixed_calls(box, max_evals, error)) is None:
            raise
        return predictions


def extreme_outputs(box: BlackBox, predictions: Predictions, needed: bool) -> tuple[Tensor | None, Predictions]:
    """The outputs for inputs far outside the samples, if they are `needed` and can be had, and the rows counted.

    The rows leave the budget even if they are not needed, as that depends on the other samples.
    """
    if predictions.budget is not None:
        if predictions.budget < 2 * _EXTREME_ROWS:
            return None, predictions
        predictions = replace(predictions, budget=predictions.budget - _EXTREME_ROWS)
    if not needed:
        return None, predictions
    samples = torch.arange(len(box.batch)).repeat_interleave(_EXTREME_ROWS)
    try:
        outputs = box.outputs(_extreme_rows(box.batch), samples).cpu()
    except Exception:  # a model may refuse such values
        outputs = None
    return outputs, replace(predictions, rows=int(box.rows.max()))


def _probe_fixed_calls(box: BlackBox, max_evals: int | None, error: Exception) -> Predictions | None:
    """Try calls of the whole batch, as FeatureAblation makes them, and then calls of one row."""
    forms = [] if box.whole_batches else [(True, box.rows_per_call)]
    if forms and len(box.batch) > 1 and not isinstance(error, OutputShapeError):
        forms.append((False, 1))
    for box.whole_batches, box.rows_per_call in forms:
        # With one row in every call, an output whose first axis is not the batch would pass for a squeezed one.
        box.may_squeeze, box.output_shape = not isinstance(error, OutputShapeError), None
        try:
            return _Probe(box, max_evals).predictions()
        except (NonFiniteOutputError, UnfitModelError):
            raise
        except Exception:
            continue
    return None


class _Probe:
    """The checks of one model. Outputs are flat, (samples, outputs), in float64 on the CPU."""

    def __init__(self, box: BlackBox, max_evals: int | None) -> None:
        self.box, self.max_evals = box, max_evals
        self.samples = torch.arange(len(box.batch))
        random_state = torch.get_rng_state()
        self.outputs = box.predict(self.samples)
        if (count := self.outputs[0].numel()) > MAX_OUTPUTS:
            raise UnfitModelError(
                f"forward_func returns {count:,} values for each sample; the limit is {MAX_OUTPUTS:,}. "
                "Wrap it to return the part to explain."
            )
        self.draws = not torch.equal(random_state, torch.get_rng_state())
        self.first, self.rounding = _flat(self.outputs), _Rounding.of(self.outputs)
        refuse_non_finite(self.first.isnan() | self.first.isposinf() | self.first.isneginf().all(1, keepdim=True))
        self.size = _size(self.first)
        self.scatter = 0.0  # a change up to this may be chance

    def predictions(self) -> Predictions:
        outputs, first = self.outputs, self.first
        if self.max_evals is not None and self.max_evals < _LEAST_EVALS:
            noise = _like(outputs, self.rounding.last_bits * self.size)
            return Predictions(outputs, noise, False, self._rows, max(self.max_evals - self._rows, 0), outputs.cpu())
        changes = self._changes_in_repeats()
        self.scatter = _SCATTER * float(changes.abs().max())
        again, replaced = _in_company(self.box, _replaced(self.box.batch))
        self.size = self.size.maximum(_size(_flat(replaced)))
        gap = _gap(first, again).amax(0)
        self._refuse_mixed_rows(gap, again, _flat(replaced))
        if self.draws and self._is_beyond(gap - self.scatter, self.rounding.coarse):
            # It sets its seed in each call, so its draws differ only from row to row.
            copies = _flat(self.box.predict(self.samples.repeat_interleave(min(_REPEATS - 3, self._room) or 1)))
            copies = copies.reshape(len(first), -1, first.shape[1]).transpose(0, 1)
            changes = (torch.cat([first[None], again, copies]) - first).nan_to_num(0, 0, 0)
            self.scatter = _SCATTER * float(changes.abs().max())

        seen = torch.cat([outputs.cpu(), replaced[(_flat(replaced) < torch.inf).all(1)]])
        noise = (_DEVIATIONS * changes.std(0)).maximum(self.rounding.last_bits * self.size)
        if is_random := self._is_beyond(changes.std(0), self.rounding.usual):
            outputs = _like(outputs, first + changes.mean(0))
        noise = _like(outputs, noise if is_random else noise.maximum(2 * gap))
        self.box.check_large_call = partial(self._check_large_call, noise)
        budget = None if self.max_evals is None else self.max_evals - self._rows - 1
        if budget and self.box.whole_batches and len(first) > 1:
            budget -= budget // 5  # for the rows that fill in while other samples need more
        return Predictions(outputs, noise, is_random, self._rows, budget, seen)

    @property
    def _rows(self) -> int:
        return int(self.box.rows.max())

    @property
    def _room(self) -> int:
        """Rows for each sample that may go to further checks."""
        return (self.max_evals or sys.maxsize) // 2 - self._rows

    def _is_beyond(self, changes: Tensor, share: float) -> bool:
        """Whether any change exceeds that share of its output's size."""
        largest = self.size.amax(0)
        # An output near zero is rounded as coarsely as the sums that it came from.
        return bool((changes > (share * largest.clamp(min=largest.median())).clamp(min=_NEGLIGIBLE)).any())

    def _changes_in_repeats(self) -> Tensor:
        """(calls, samples, outputs): how the same call's outputs differ from the first's."""
        calls = [self.first, _flat(self.box.predict(self.samples))]
        # Two calls of a model that draws may agree by chance.
        if self.draws or self._is_beyond(_gap(*calls), self.rounding.usual):
            more = min(_REPEATS - 2, self._room - _COMPROW_ADVICE)
            calls += [_flat(self.box.predict(self.samples)) for _ in range(more)]
        changes = (torch.stack(calls) - self.first).nan_to_num(0, 0, 0)
        is_large = self._is_beyond(changes[-1].abs(), self.rounding.coarse)
        if len(calls) == _REPEATS and is_large and not self.draws and _drifts(changes):
            raise UnfitModelError(
                "forward_func's outputs for the same inputs drift from call to call, and not at random: it keeps a "
                "state between calls, as some RNNs do. Reset that state in forward_func, before the model is called."
            )
        return changes

    def _refuse_mixed_rows(self, gap: Tensor, again: Tensor, replaced: Tensor) -> None:
        unexplained, rounding = gap - self.scatter, self.rounding
        mixes = self._is_beyond(unexplained, rounding.coarse)
        by_place = self._is_beyond(_gap(*again) - self.scatter, 10 * rounding.usual)
        rivals_inputs = self._is_beyond(unexplained - _size(replaced - self.first).max() / 10, rounding.usual)
        if (mixes or by_place or rivals_inputs) and self._room >= _COMPROW_ADVICE:
            # In a call of the same size, a row meets the same kernels and seeded draws. Only its company differs.
            among_copies, _ = _in_company(self.box, self.box.batch.inputs)
            mixes = bool(_gap(again, among_copies).max() > self.scatter + gap.max() / 100)
        if mixes or (not self.draws and self._is_beyond(unexplained, _BEYOND_KERNELS)):
            raise _rows_mix(self.box)

    def _check_large_call(self, noise: Tensor, sample: int, output: Tensor) -> None:
        gap = _gap(self.first[sample], _flat(output[None])[0])
        if self._is_beyond(gap - self.scatter, _BEYOND_KERNELS):
            raise _rows_mix(self.box)
        if self._is_beyond(gap - self.scatter, self.rounding.usual):
            noise.copy_(noise.maximum(_like(noise, 2 * gap.expand_as(self.first))))


def _rows_mix(box: BlackBox) -> UnfitModelError:
    return UnfitModelError(
        f"forward_func's output for a row of inputs {tuple(box.batch.inputs[0].shape)} depends on the other rows in "
        "the call or on earlier calls, as with an RNN that lacks batch_first=True or keeps a state between calls, or "
        f"batch norm that was traced or exported in training mode. {ROW_ADVICE}"
    )


def _in_company(box: BlackBox, company: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
    """Call each sample twice beside its row of `company`. Its (2, samples, outputs) outputs, and the company's."""
    count = len(box.batch)
    samples = torch.arange(count).repeat_interleave(_COMPROW_ADVICE)
    is_sample = torch.arange(len(samples)) % 6 % 5 > 0  # the company comes first and last in turn
    rows = [torch.cat(pair)[samples + count * is_sample] for pair in zip(company, box.batch.inputs, strict=True)]
    # The samples are parted, and the first call differs in size from the batch.
    cuts = [] if count == 1 or box.whole_batches else [2, 6] if count == 3 else [3]
    parts = torch.arange(len(samples)).tensor_split(cuts)
    outputs = torch.cat([box.outputs([tensor[part] for tensor in rows], samples[part]) for part in parts]).cpu()
    return _flat(outputs[is_sample]).reshape(count, 2, -1).transpose(0, 1), outputs[~is_sample]


def _replaced(batch: Batch) -> tuple[Tensor, ...]:
    """The samples with every maskable cell replaced. A Background gives a draw, as its mean may be no valid input."""
    parts = zip(batch.maskable, batch.baselines.values, batch.baselines.drawn, batch.inputs, strict=True)
    return tuple(torch.where(free, values if drawn is None else drawn[0], x) for free, values, drawn, x in parts)


def _extreme_rows(batch: Batch) -> list[Tensor]:
    """Far beyond each sample and its baseline, and far to either side of it in a fixed random direction."""
    rows = []
    for x, baseline, free, part in zip(batch.inputs, _replaced(batch), batch.maskable, batch.layout.parts, strict=True):
        if not x.is_floating_point():
            rows.append(x.repeat_interleave(_EXTREME_ROWS, 0))
            continue
        # Features of whole numbers among others may be category codes, which have no values beyond.
        grid = part.to_grid(x)
        whole = (grid.frac() == 0).all(2, keepdim=True)
        free = free & ~part.from_cells((whole & ~whole.all(1, keepdim=True)).expand_as(grid).flatten(1))
        signs = torch.randint(2, x.shape[1:], generator=torch.Generator().manual_seed(0), device="cpu").to(x) * 2 - 1
        along, across = 1000 * (x - baseline), 30 * signs * (1 + x.abs())
        moved = [torch.where(free, x + step, x) for step in (along, -along, across, -across)]
        rows.append(torch.stack(moved, 1).flatten(0, 1))
    return rows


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


def _like(outputs: Tensor, flat: Tensor) -> Tensor:
    """Flat values in the shape of `outputs` and on its device, in float32 at least."""
    return flat.reshape(outputs.shape).to(torch.promote_types(outputs.dtype, torch.float32)).to(outputs.device)


def _lacks_batch_axis(box: BlackBox) -> bool:
    """Whether the model, having failed on a 2-D input, takes it as a single sample."""
    inputs, *others = box.batch.inputs
    if others or inputs.ndim != 2 or box.rows.any():
        return False
    try:
        output = box.forward_func(inputs[None].clone(), *box.batch.extra_args.for_call(torch.arange(len(inputs))))
        return isinstance(output, Tensor) and (output.ndim == 0 or len(output) == 1)
    except Exception:
        return False
