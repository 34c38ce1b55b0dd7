"""Time two pretrained models beside Occlusion. It needs the `chronos` extra, and downloads 400 MB from Hugging Face.

Both methods take cells out by the series' mean. Occlusion's mask gets as many cells as ours, and each is scored by how
far the output falls without its cells.
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from aeon.datasets import load_airline, load_solar
from captum.attr import Occlusion
from chronos import BaseChronosPipeline
from scipy.io import wavfile
from scipy.signal import resample_poly
from torch import Tensor
from transformers import AutoTokenizer, Wav2Vec2ForCTC

from benchmarks.harness.measure import measure
from benchmarks.harness.tables import header, row
from benchmarks.harness.task import Task
from captum_cgs import CGSMaskAttribution

SPEECH_MODEL, RATE = "facebook/wav2vec2-base-960h", 16_000


def forecast(name: str, series: object) -> Task:
    """The highest step of the next 24."""
    pipeline = BaseChronosPipeline.from_pretrained("amazon/chronos-bolt-tiny")
    past = torch.tensor(series, dtype=torch.float32)[None, None]

    def median(rows: Tensor) -> Tensor:
        return pipeline.predict_quantiles(rows[:, 0], 24, [0.5])[0][..., 0]

    peak = int(median(past).argmax())
    return Task(f"Chronos-Bolt, {name}", lambda rows: median(rows)[:, peak, None], past)


def speech(path: Path, letter: str) -> Task:
    """The highest logit of a letter in the first 3 s."""
    rate, sound = wavfile.read(path)
    sound = torch.tensor(resample_poly(sound.astype(float), RATE, rate)[: 3 * RATE], dtype=torch.float32)
    model = Wav2Vec2ForCTC.from_pretrained(SPEECH_MODEL).eval().requires_grad_(False)
    token = AutoTokenizer.from_pretrained(SPEECH_MODEL).convert_tokens_to_ids(letter)
    inputs = ((sound - sound.mean()) / sound.std())[None, None]
    return Task(f"wav2vec 2.0, {letter}", lambda rows: model(rows[:, 0]).logits[..., token].amax(1, True), inputs)


def ours(task: Task) -> Tensor:
    return CGSMaskAttribution(task.model, time_dim=-1).attribute(task.inputs, float(task.inputs.mean()), 0).bool()


def occlusion(task: Task, window: int) -> Tensor:
    shapes = (1, window), (1, -(-window // 2))
    return Occlusion(task.model).attribute(task.inputs, *shapes, float(task.inputs.mean()), 0, perturbations_per_eval=8)


def fall(task: Task, mask: Tensor) -> float:
    return float(task.model(task.inputs) - task.model(task.inputs.masked_fill(mask, task.inputs.mean())))


def compare(task: Task, windows: tuple[int, ...]) -> None:
    own = measure(task, ours)
    row(task.name, "captum-cgs", int(own.found.sum()), fall(task, own.found), own.rows, own.seconds)
    for window in windows:
        run = measure(task, partial(occlusion, window=window))
        mask = run.found.argsort(descending=True).argsort() < own.found.sum()
        row("", f"Occlusion, {window:,} steps", "", fall(task, mask), run.rows, run.seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a mono WAV file of English speech")
    parser.add_argument("letter", help="a capital letter that is spoken once in its first 3 s")
    options = parser.parse_args()
    header("Model", "Method", "Cells", "Fall", "Rows", "Seconds")
    with torch.no_grad():
        compare(forecast("airline", load_airline()), (1, 4, 12))
        compare(forecast("solar", load_solar()), (1, 4, 12))
        compare(speech(options.speech, options.letter), (320, 1280, 4800))
