"""The model's outputs for the unmasked samples, their noise, and proof that it is fit to be explained."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.layout import ADD_BATCH_AXIS
from captum_cgs._model.black_box import ANY_ROWS, BlackBox, OutputShapeError

_REPEATS = 8  # of a random model
_DEVIATIONS = 3  # its noise, in standard deviations
_EXTREME_ROWS = 4
_LEAST_EVALS = 6  # with fewer, the checks would leave nothing for the search
_ROUNDING = 1e-5  # of an output's size: what a float32 network's sums may differ by between calls
_COARSE_ROUNDING = 1e-2  # the same, where a call's size selects other kernels, as with TF32

_RANDOMNESS = (
    "Turn off its dropout, return the mean of more sampled paths or a quantile of its distribution, or raise "
    "max_evals. If it keeps a state between calls, as some RNNs do, reset that in forward_func."
)


class NonFiniteOutputError(ValueError):
    """The model's state or the sample is at fault, and not a setting."""

    def __init__(self, sample: int | str) -> None:
        super().__init__(sample)
        self.sample = sample

    def __str__(self) -> str:
        return (
            f"forward_func returned NaN or infinity for the unmasked inputs of sample {self.sample}. "
            "Check the model's weights, and fill any missing values in inputs that it cannot take. "
            'For logits that rule a class out with -inf, pass output="logits".'
        )


class UnfitModelError(ValueError):
    """The model answers, but a mask of its answers would mean nothing."""


def drowned_in_noise(sample: int) -> UnfitModelError:
    """For the search to raise, where a random model's noise hides what the inputs do."""
    return UnfitModelError(
        f"forward_func is random: its outputs for sample {sample} differ between calls by more than masking the "
        f"inputs moves them, so a mask would show noise. {_RANDOMNESS}"
    )


@dataclass(frozen=True)
class Predictions:
    """What the probe found. `outputs` and `noise` are on the model's device."""

    outputs: Tensor  # for a random model, the mean of a few calls
    noise: Tensor  # like `outputs`: how large a change in one row rounding or randomness can explain
    is_random: bool
    rows: int  # spent on each sample
    budget: int | None  # what `max_evals` leaves of rows for each sample, whatever else is in the batch
    seen: Tensor  # on the CPU: single answers for the samples and for their baselines, to tell their kind by


def checked_predictions(box: BlackBox, max_evals: int | None) -> Predictions:
    """Probe the model, with 4 rows a sample unless it is suspect, and set `box` to calls that it can take."""
    try:
        return _probe(box, max_evals)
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


def refuse_non_finite(broken: Tensor) -> None:
    """`broken` is like the outputs, and true at those that cannot be explained."""
    if len(samples := broken.reshape(len(broken), -1).any(1).nonzero()):
        raise NonFiniteOutputError(int(samples[0]))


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
    try:
        outputs = box.outputs(_extreme_rows(box.batch), torch.arange(len(box.batch)).repeat(_EXTREME_ROWS)).cpu()
    except Exception:  # a model may refuse such values
        outputs = None
    return outputs, replace(predictions, rows=int(box.rows.max()))


def _probe_fixed_calls(box: BlackBox, max_evals: int | None, error: Exception) -> Predictions | None:
    """Try calls of the whole batch, as FeatureAblation makes them, and then calls of one row."""
    forms = [] if box.whole_batches else [(True, box.rows_per_call)]
    if forms and len(box.batch) > 1 and not isinstance(error, OutputShapeError):
        forms.append((False, 1))
    for box.whole_batches, box.rows_per_call in forms:
        # With one row in every call, an output that lacks the batch axis would never be found out.
        box.may_squeeze, box.output_shape = False, None
        try:
            return _probe(box, max_evals)
        except (NonFiniteOutputError, UnfitModelError):
            raise
        except Exception:
            continue
    return None


def _probe(box: BlackBox, max_evals: int | None) -> Predictions:
    samples = torch.arange(len(box.batch))

    def room() -> int:
        """Rows for each sample that may go to further checks."""
        return _REPEATS if max_evals is None else max_evals // 2 - int(box.rows.max())

    def found(outputs: Tensor, noise: Tensor, is_random: bool, seen: Tensor) -> Predictions:
        rows = int(box.rows.max())
        noise = noise.reshape(outputs.shape).to(outputs.device, torch.promote_types(outputs.dtype, torch.float32))
        return Predictions(outputs, noise, is_random, rows, None if max_evals is None else max_evals - rows, seen)

    outputs = box.predict(samples)
    first, epsilon = _flat(outputs), _epsilon(outputs)
    refuse_non_finite(first.isnan() | first.isposinf() | first.isneginf().all(1, keepdim=True))
    if max_evals is not None and max_evals < _LEAST_EVALS:
        return found(outputs, _last_bits(_size(first), epsilon), False, outputs.cpu())

    calls = [first, _flat(box.predict(samples))]
    if (_size(calls[1] - first) > max(_ROUNDING, 2 * epsilon) * _typical_size(first)).any():
        calls += [_flat(box.predict(samples)) for _ in range(min(_REPEATS - 2, room() - 2))]
    changes = (torch.stack(calls) - first).nan_to_num(0, 0, 0)
    coarse = max(_COARSE_ROUNDING, 16 * epsilon)
    if len(calls) == _REPEATS and _drifts(changes) and (changes[-1].abs() > coarse * _typical_size(first)).any():
        raise UnfitModelError(
            "forward_func is not random, but its outputs for the same inputs drift from call to call: it keeps a "
            "state between calls, as some RNNs do. Reset that state in forward_func, before the model is called."
        )

    again, replaced = _in_company(box, _replaced(box.batch))
    size = torch.maximum(_size(first), _size(_flat(replaced)))
    spread = _DEVIATIONS * changes.std(0)
    is_random = bool((spread > max(10 * _ROUNDING, 8 * epsilon) * _typical_size(size)).any())
    gap = _gap(first, again)
    unexplained = gap - (10 * spread.max() if is_random else spread) - max(_ROUNDING, 2 * epsilon) * _typical_size(size)
    mixes = bool((unexplained > (coarse * _typical_size(size)).clamp(min=_ROUNDING / 10)).any())
    if not mixes and unexplained.max() > _size(_flat(replaced) - first).max() / 10 and room() >= 2:
        # Small beside the outputs, but large beside what the inputs do. A call of the same size has the same kernels.
        mixes = bool(_gap(again, _in_company(box, box.batch.inputs)[0]).max() > spread.max() + gap.max() / 10)
    if mixes:
        raise UnfitModelError(
            f"forward_func's output for a row of inputs {tuple(box.batch.inputs[0].shape)} depends on the other "
            "rows in the call, as with an RNN that lacks batch_first=True, batch norm that was exported in training "
            f"mode, or a seed that is set in each call. {ANY_ROWS}"
        )
    seen = torch.cat(
        [outputs.cpu(), replaced[~(replaced.isnan() | replaced.isposinf()).reshape(len(first), -1).any(1)]]
    )
    if is_random:
        mean = (first + changes.mean(0)).reshape(outputs.shape)
        outputs = mean.to(outputs.device, outputs.dtype if outputs.is_floating_point() else torch.float32)
    noise = spread if is_random else torch.maximum(spread, 2 * gap)
    return found(outputs, torch.maximum(noise, _last_bits(size, epsilon)), is_random, seen)


def _in_company(box: BlackBox, company: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
    """Call the model on each sample beside its row of `company`. The samples' flat outputs, and the company's."""
    count = len(box.batch)
    samples = torch.arange(count).repeat_interleave(2)
    is_sample = (torch.arange(2 * count) + samples) % 2 == 1  # in turn second and first of its pair
    order = samples + count * is_sample
    rows = [torch.cat(pair)[order] for pair in zip(company, box.batch.inputs, strict=True)]
    # At least one call must differ in size from the batch, to find a model that takes no other.
    cuts = [1] if box.rows_per_call == count and not box.whole_batches else []
    parts = torch.arange(2 * count).tensor_split(cuts)
    outputs = torch.cat([box.outputs([tensor[part] for tensor in rows], samples[part]) for part in parts]).cpu()
    return _flat(outputs[is_sample]), outputs[~is_sample]


def _replaced(batch: Batch) -> tuple[Tensor, ...]:
    """The samples with every maskable cell replaced. A Background gives a draw, as its mean may be no valid input."""
    parts = zip(batch.maskable, batch.baselines.values, batch.baselines.drawn, batch.inputs, strict=True)
    return tuple(torch.where(free, values if drawn is None else drawn[0], x) for free, values, drawn, x in parts)


def _extreme_rows(batch: Batch) -> list[Tensor]:
    """Far beyond each sample and its baseline, and far to either side of it in a fixed random direction."""
    rows = []
    for x, baseline, free, part in zip(batch.inputs, _replaced(batch), batch.maskable, batch.layout.parts, strict=True):
        if not x.is_floating_point():
            rows.append(torch.cat([x] * _EXTREME_ROWS))
            continue
        # Features of whole numbers among others may be category codes, which have no values beyond.
        grid = part.to_grid(x)
        whole = (grid.frac() == 0).all(2, keepdim=True)
        free = free & ~part.from_cells((whole & ~whole.all(1, keepdim=True)).expand_as(grid).flatten(1))
        signs = torch.randint(2, x.shape[1:], generator=torch.Generator().manual_seed(0), device="cpu").to(x) * 2 - 1
        along, across = 1000 * (x - baseline), 30 * signs * (1 + x.abs())
        rows.append(torch.cat([torch.where(free, x + step, x) for step in (along, -along, across, -across)]))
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


def _typical_size(values: Tensor) -> Tensor:
    """For each output. One near zero is rounded as coarsely as the sums that it came from."""
    largest = _size(values).amax(0)
    return largest.clamp(min=largest.median())


def _gap(first: Tensor, second: Tensor) -> Tensor:
    return torch.where(first == second, 0, (first - second).abs().nan_to_num(torch.inf, torch.inf))


def _last_bits(size: Tensor, epsilon: float) -> Tensor:
    """Half precision rounds once, at the end; wider sums round at every step."""
    return size * (epsilon if epsilon > _ROUNDING else 4 * epsilon)


def _epsilon(outputs: Tensor) -> float:
    return torch.finfo(outputs.dtype).eps if outputs.is_floating_point() else 0.0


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
