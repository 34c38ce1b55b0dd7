"""Explanations whose numbers are set by hand, so that what is said and drawn can be checked exactly."""

import math
from dataclasses import replace

import numpy as np
import torch

from captum_cgs import Explanation, Output, Strip

HOURS = np.datetime64("2025-03-01T00:00") + np.arange(24) * np.timedelta64(1, "h")


def explanation(inputs, strips, against=(), names=None, **fields):
    """`inputs` is (features, steps), and each strip is (feature, start, stop, contribution)."""
    names = tuple(names or (f"feature {index}" for index in range(len(inputs))))
    mask = torch.zeros_like(inputs)
    for feature, start, stop, _ in strips:
        mask[feature, start:stop] = 1
    value = sum(strip[3] for strip in (*strips, *against))
    defaults = {
        "mask": mask,
        "inputs": inputs,
        "baselines": torch.zeros_like(inputs),
        "baseline": "zero",
        "time_dims": (2,),
        "feature_names": names,
        "strips": tuple(Strip(f, names[f], start, stop, 1.0, size) for f, start, stop, size in strips),
        "against": tuple(Strip(f, names[f], start, stop, math.nan, size) for f, start, stop, size in against),
        "prediction": torch.tensor(float(value)),
        "masked_prediction": torch.tensor(float(sum(strip[3] for strip in against))),
        "reference_prediction": torch.tensor(0.0),
        "output": Output("values"),
        "objective": "drop",
        "quantity": "output",
        "target": 0,
        "value": value,
        "reference": 0.0,
        "rest": 0.0,
        "score": 1.0,
        "history": (0.0, 1.0),
        "rows": 10,
    }
    return Explanation(**defaults | fields)


def patient(**fields):
    """One logit of death, which goes from -2 to 1."""
    usual = torch.tensor([[80.0], [60.0], [2.1]]).repeat(1, 24)
    inputs = usual.clone()
    inputs[0, 3:5], inputs[1], inputs[2, 14:23] = 61, 84, 9.2
    defaults = {
        "names": ["Pulse", "Age", "Lactate"],
        "units": ("bpm", "years", "mmol/L"),
        "times": (HOURS,),
        "class_names": ("survived", "died"),
        "baselines": usual,
        "baseline": "background",
        "draws": (0, 1, 2),
        "output": Output("logits", -1),
        "prediction": torch.tensor([1.0]),
        "masked_prediction": torch.tensor([-2.2]),
        "reference_prediction": torch.tensor([-2.0]),
        "quantity": "log_odds",
        "target": 1,
        "value": 1.0,
        "reference": -2.0,
        "rest": 0.25,
    }
    return explanation(inputs, [(2, 14, 23, 2.5), (1, 0, 24, 0.75)], [(0, 3, 5, -0.5)], **defaults | fields)


def runner(**fields):
    """Ten seconds of a watch, with a strip of every aspect but plain values."""
    steps = np.arange(100)
    parts = {
        "rhythm": 1.9 * np.sin(2 * np.pi * steps[:91] / 9.1),
        "level": np.full(100, -0.9),
        "trend": np.linspace(-1, 1, 100),
        "noise": 0.5 * (-1.0) ** steps[:20],
        "break": -np.sin(2 * np.pi * steps[:10] / 20),
    }
    names = "gyroscope z", "accelerometer y", "pulse"
    places = [(0, 8, 4.3, 9.1), (1, 0, 3.1, math.nan), (0, 0, 0.6, math.nan), (1, 70, 0.4, math.nan), (2, 40, -0.3, 20)]
    inputs, strips = torch.zeros(3, 100, dtype=torch.float64), []
    inputs[2] = torch.tensor(np.sin(2 * np.pi * steps / 20))
    for (aspect, part), (feature, start, size, period) in zip(parts.items(), places, strict=True):
        inputs[feature, start : start + len(part)] += torch.tensor(part)
        where = feature, names[feature], start, start + len(part)
        strips.append(Strip(*where, 1.0, size, aspect=aspect, period=period, part=part))
    defaults = {
        "times": (steps * np.timedelta64(100, "ms"),),
        "class_names": ("Walking", "Running"),
        "output": Output("logits", -1),
        "prediction": torch.tensor([0.0, 6.0]),
        "masked_prediction": torch.tensor([0.0, -0.8]),
        "reference_prediction": torch.tensor([0.0, -2.5]),
        "quantity": "log_odds",
        "target": 1,
        "value": 6.0,
        "masked_value": -0.8,
        "reference": -2.5,
        "rest": 0.4,
        "feature_totals": (5.0, 3.8, -0.3),
    }
    why = explanation(inputs, [], names=names, **defaults)
    return replace(why, **{"strips": tuple(strips[:4]), "against": tuple(strips[4:])} | fields)


def forecast(**fields):
    """Six more hours of load."""
    inputs = torch.stack([torch.linspace(500, 700, 24), torch.linspace(20, 34, 24)])
    defaults = {
        "names": ["load", "temperature"],
        "units": ("MW", "°C"),
        "times": (HOURS,),
        "output_name": "load",
        "output_unit": "MW",
        "prediction": torch.linspace(710, 810, 6),
        "masked_prediction": torch.linspace(700, 650, 6),
        "target": 5,
    }
    return explanation(inputs, [(1, 18, 24, 160.0)], **defaults | fields)
