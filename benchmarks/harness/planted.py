"""Networks trained to notice a planted event, with samples on which they do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from sklearn.metrics import r2_score, roc_auc_score
from torch import Tensor, nn

from benchmarks.harness import aspects, events, timex
from benchmarks.harness.networks import NETWORKS, Standardise
from benchmarks.harness.series import Sample
from benchmarks.harness.task import Reason, Task
from benchmarks.harness.training import trained

Draw = Callable[[np.random.Generator], Sample]
TEST_SAMPLES, ORDINARY_SAMPLES = 256, 48


@dataclass(frozen=True)
class Recipe:
    draw: Draw
    network: str
    outputs: int = 2
    kind: str = "classes"  # or "values", or "score"
    steps: int = 1500
    training_samples: int = 5000
    stride: int | None = None
    raw_units: bool = False
    normal: Draw | None = None  # what an anomaly detector trains on
    reasons: tuple[Reason, ...] = ()


TIMEX = {
    "FreqShapes": Recipe(timex.freq_shapes, "transformer", 4, steps=2000),
    "SeqComb-UV": Recipe(timex.seq_comb_uv, "transformer", 4, steps=2000),
    "SeqComb-MV": Recipe(timex.seq_comb_mv, "transformer", 4, steps=2000),
    "LowVar": Recipe(timex.low_var, "transformer", 4, steps=2000),
}
FURTHER = {
    "long series": Recipe(events.long_series, "cnn", steps=400, training_samples=600, stride=32),
    "many features": Recipe(events.many_features, "cnn", 4, steps=400, training_samples=2000),
    "both needed": Recipe(events.both_needed, "small-gru"),
    "either enough": Recipe(events.either_enough, "cnn"),
    "raw units": Recipe(events.raw_units, "small-gru", raw_units=True),
    "anomaly score": Recipe(events.faulty_machine, "autoencoder", 1, "score", normal=events.machine),
    "forecast": Recipe(events.forecast, "transformer", 12, "values"),
    "chirp": Recipe(events.chirp, "cnn"),
    "odd beat": Recipe(events.odd_beat, "transformer"),
    "order": Recipe(events.order, "small-gru"),
    "jolt": Recipe(events.jolt, "transformer"),
    "doses": Recipe(events.doses, "cnn", 1, "values"),
    "leak": Recipe(events.leak, "cnn", stride=4, raw_units=True),
    "counts": Recipe(events.counts, "transformer"),
    "acidosis": Recipe(events.acidosis, "cnn", raw_units=True),
    "charge": Recipe(events.charge, "cnn"),
    "switch": Recipe(events.switch, "small-gru", raw_units=True),
}
# Keep these out of any tuning of the search.
HELD_OUT = {
    "dropout": Recipe(events.dropout, "small-gru"),
    "cold snap": Recipe(events.cold_snap, "small-inception", steps=600),
    "tremor": Recipe(events.tremor, "cnn", 4),
    "peak": Recipe(events.peak, "transformer", 1, "values"),
    "clipping": Recipe(events.clipping, "cnn", stride=4),
    "demand": Recipe(events.demand, "small-gru"),
    "alarms": Recipe(events.alarms, "cnn"),
    "heat": Recipe(events.heat, "transformer", raw_units=True),
    "leap": Recipe(events.leap, "small-gru"),
}
GROUPS = {"timex": TIMEX, "further": FURTHER, "held-out": HELD_OUT}

LEVEL, TREND, NOISE = Reason("level"), Reason("trend"), Reason("noise")
_rhythm, _break = partial(Reason, "rhythm"), partial(Reason, "break")


def _subtle(draw: Draw, network: str, *reasons: Reason, **settings: object) -> Recipe:
    return replace(Recipe(draw, network, steps=600, training_samples=2000, reasons=reasons), **settings)


_SIZE, _SCORE = {"outputs": 1, "kind": "values"}, {"outputs": 1, "kind": "score", "steps": 1500}
TUNED_REASONS = {
    "worn pump": _subtle(aspects.worn_pump, "cnn", _rhythm(5), LEVEL),
    "whistle": _subtle(aspects.whistle, "spectrogram", _rhythm(8000 / 1300), stride=64, steps=400),
    "heart block": _subtle(aspects.heart_block, "cnn", _break(60), stride=4),
    "beta burst": _subtle(aspects.beta_burst, "small-inception", _rhythm(128 / 24), steps=150, raw_units=True),
    "working week": _subtle(aspects.working_week, "cnn", _rhythm(56), stride=4, raw_units=True, **_SIZE),
    "list to port": _subtle(aspects.list_to_port, "small-gru", LEVEL, **_SIZE),
    "rising water": _subtle(aspects.rising_water, "transformer", TREND, raw_units=True),
    "loose contact": _subtle(aspects.loose_contact, "cnn", NOISE),
    "idle shifts": _subtle(
        aspects.idle_shifts, "autoencoder", _break(12), raw_units=True, normal=aspects.shifts, **_SCORE
    ),
    "ageing bearing": _subtle(aspects.ageing_bearing, "transformer", TREND, NOISE, **_SIZE | {"steps": 1200}),
    "tuning fork": _subtle(aspects.tuning_fork, "cnn", _rhythm(8000 / 440), stride=16, raw_units=True),
    "flutter": _subtle(aspects.flutter, "transformer", _rhythm(100 / 6), stride=10, raw_units=True),
    "clenched jaw": _subtle(aspects.clenched_jaw, "spectrogram", NOISE, raw_units=True),
    "sea breeze": _subtle(aspects.sea_breeze, "cnn", _rhythm(24), stride=2, raw_units=True),
    "back pressure": _subtle(aspects.back_pressure, "cnn", LEVEL, raw_units=True),
    "fading sales": _subtle(aspects.fading_sales, "small-gru", TREND, raw_units=True, **_SIZE),
    "apnoea": _subtle(aspects.apnoea, "small-inception", _break(16), steps=150),
    "resonance": _subtle(aspects.resonant_turbine, "predictor", _rhythm(4.4), normal=aspects.turbine, **_SCORE),
    "sinus arrest": _subtle(aspects.sinus_arrest, "cnn", Reason("break"), stride=4),
}
# Keep these out of any tuning of the search, too.
HELD_OUT_REASONS = {
    "bird call": _subtle(aspects.bird_call, "spectrogram", _rhythm(8000 / 1800), stride=32, steps=400, raw_units=True),
    "sleep spindle": _subtle(aspects.sleep_spindle, "cnn", _rhythm(128 / 15), stride=2, raw_units=True),
    "pay day": _subtle(aspects.pay_day, "cnn", _rhythm(30.4), stride=2, raw_units=True, **_SIZE),
    "failing fan": _subtle(aspects.failing_fan, "transformer", _rhythm(7), TREND, steps=1500),
    "rough road": _subtle(aspects.rough_road, "cnn", NOISE, **_SIZE),
    "offset scale": _subtle(aspects.offset_scale, "small-gru", LEVEL, raw_units=True),
    "misfire": _subtle(aspects.misfire, "small-inception", _break(25), steps=150),
    "chatter": _subtle(
        aspects.chattering_shifts, "autoencoder", NOISE, raw_units=True, normal=aspects.shifts, **_SCORE
    ),
}
REASON_GROUPS = {"tuned": TUNED_REASONS, "held-out": HELD_OUT_REASONS}
RECIPES = TIMEX | FURTHER | HELD_OUT | TUNED_REASONS | HELD_OUT_REASONS


def draw_samples(draw: Draw, count: int, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """Inputs, labels and truth."""
    rng = np.random.default_rng(seed)
    samples = [draw(rng) for _ in range(count)]
    inputs = torch.from_numpy(np.array([sample.values for sample in samples], np.float32))
    labels = torch.from_numpy(np.array([sample.label for sample in samples]))
    truth = torch.from_numpy(np.array([sample.truth for sample in samples]))
    return inputs, labels.float() if labels.is_floating_point() else labels, truth


def tasks(names: list[str], samples: int, quick: bool) -> list[Task]:
    return [task(names[0], 2, quick)] if quick else [task(name, samples) for name in names]


def task(name: str, samples: int, quick: bool = False) -> Task:
    """Test samples that hold the event and are predicted right, with the event's mean size as their area."""
    recipe = replace(RECIPES[name], steps=60, training_samples=300) if quick else RECIPES[name]
    draw_training = partial(draw_samples, recipe.normal or recipe.draw, seed=0)
    ordinary = draw_training(ORDINARY_SAMPLES)[0]

    def build() -> nn.Module:
        stride = {"stride": recipe.stride} if recipe.stride else {}
        network = NETWORKS[recipe.network](ordinary.shape[1], recipe.outputs, **stride)
        return nn.Sequential(Standardise(ordinary), network) if recipe.raw_units else network

    def data() -> tuple[Tensor, Tensor]:
        inputs, labels, _ = draw_training(recipe.training_samples)
        return inputs, labels if recipe.kind == "classes" else labels.float()

    model = trained(f"{name}-{recipe.network}", build, data, recipe.steps)
    inputs, labels, truth = draw_samples(recipe.draw, TEST_SAMPLES, seed=1)
    right, skill = _judge(recipe.kind, model(inputs), labels)
    chosen = (right & truth.flatten(1).any(1)).nonzero()[:samples, 0]
    objective = "cross_entropy" if recipe.kind == "classes" else "squared_error"
    area = truth[chosen].float().mean().item()
    return Task(name, model, inputs[chosen], objective, area, truth[chosen], ordinary, skill, reasons=recipe.reasons)


def _judge(kind: str, outputs: Tensor, labels: Tensor) -> tuple[Tensor, float]:
    """Which predictions are right, and the model's skill."""
    if kind == "classes":
        right = outputs.argmax(1) == labels
        return right, right.float().mean().item()
    if kind == "score":
        return outputs[:, 0] > outputs[labels == 0].max(), roc_auc_score(labels, outputs[:, 0])
    return (outputs - labels).norm(dim=1) <= 0.3 * labels.norm(dim=1), r2_score(labels, outputs)
