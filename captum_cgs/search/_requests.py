"""How the search asks for masks to be evaluated, so that many samples share the model's calls."""

from collections.abc import Generator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from captum_cgs.search._archive import Archive, Reading
from captum_cgs.search._space import Indices, Masks

Found = TypeVar("Found")


class Request(NamedTuple):
    """Masks of samples that share a space."""

    samples: Indices  # of each mask
    masks: Tensor  # (masks, columns) booleans
    column_of_unit: Indices | None = None  # -1 for a unit that stays; by default each unit has its own column


Asking = Generator[list[Request], list[Reading], Found]
"""Yields requests, is sent a reading for each, and returns what it found."""


def side_by_side(runs: Sequence[Asking[Found]]) -> Asking[list[Found]]:
    """Run several as one, which asks for all that they ask for."""
    found: dict[int, Found] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(runs)))
    while asked := _advance(runs, answers, found):
        readings = iter((yield [request for requests in asked.values() for request in requests]))
        answers = {number: list(islice(readings, len(requests))) for number, requests in asked.items()}
    return [found[number] for number in range(len(runs))]


def one_by_one(archives: Sequence[Archive], runs: Sequence[Generator[Masks, Reading, Found]]) -> Asking[list[Found]]:
    """Likewise for runs on one sample each, in NumPy. Their masks travel to the device as one tensor."""
    found: dict[int, Found] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(runs)))
    while asked := _advance(runs, answers, found):
        counts = [len(masks) for masks in asked.values()]
        samples = np.repeat([archives[number].guide.sample for number in asked], counts)
        (reading,) = yield [Request(samples, torch.from_numpy(np.concatenate(list(asked.values()))))]
        answers = dict(zip(asked, split_on_host(reading, counts), strict=True))
    return [found[number] for number in range(len(runs))]


def split_on_host(reading: Reading, counts: Sequence[int]) -> list[Reading]:
    columns, stops = [column.cpu().numpy() for column in reading], np.cumsum(counts).tolist()
    return [
        Reading(*(column[stop - count : stop] for column in columns)) for count, stop in zip(counts, stops, strict=True)
    ]


def _advance(
    runs: Sequence[Generator[Any, Any, Any]], answers: dict[int, Any], found: dict[int, Any]
) -> dict[int, Any]:
    asked = {}
    for number, answer in answers.items():
        try:
            asked[number] = runs[number].send(answer)
        except StopIteration as finished:
            found[number] = finished.value
    return asked
