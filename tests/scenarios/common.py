"""Signals, models of them, and ways to judge an answer."""

import math

import torch
from torch import nn

from captum_cgs import CGSMaskAttribution


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def wave(steps, period, phase=0.0):
    return torch.sin(2 * math.pi * torch.arange(steps).double() / period + phase).float()


def power(series, period, cycles=3):
    """The squared amplitude at one period, around each step of (batch, steps)."""
    window = torch.hann_window(2 * round(cycles * period / 2) + 1, periodic=False)
    kernels = torch.stack([wave(len(window), period, phase) for phase in (0, math.pi / 2)]) * window
    kernels = 2 * (kernels - kernels.sum(1, keepdim=True) * window / window.sum()) / window.sum()  # blind to a level
    return nn.functional.conv1d(series[:, None], kernels[:, None]).square().sum(1)


def explain(model, sample, baselines=None, **arguments):
    """The default answer for one sample of (features, steps)."""
    return CGSMaskAttribution(model, time_dim=-1).explain(sample[None], baselines, **arguments)[0]


def cells(sample, *stretches):
    """A mask like the sample, from (feature, start, stop)."""
    mask = torch.zeros(sample.shape, dtype=torch.bool)
    for feature, start, stop in stretches:
        mask[feature, start:stop] = True
    return mask


def places(strips):
    return [(strip.feature, strip.start, strip.stop) for strip in strips]


def f1(mask, truth):
    return float(2 * (mask.bool() & truth).sum() / (mask.bool().sum() + truth.sum()))


def overlap(first, second):
    """Intersection over union. At 0.9, two masks of a 10-cell event differ by one cell at most."""
    return int((first.bool() & second.bool()).sum()) / max(int((first.bool() | second.bool()).sum()), 1)


def trained(build, inputs, labels, steps=60, rate=0.03):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = build()
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    assert (model(inputs).argmax(1) == labels).float().mean() > 0.95
    return model.eval().requires_grad_(False)
