"""Spaces and lattices to test the search's parts on, with no model behind them."""

import numpy as np

from captum_cgs.search import Archive, Findings, Guide, Reading, Space
from captum_cgs.search._lattice import Lattice


def space(features, steps, area=None, strip_length=None):
    step = np.tile(np.arange(steps), features)
    return Space(np.repeat(np.arange(features), steps), step > 0, np.ones(len(step), int), area, strip_length)


def lattice(space, changes=None, findings=None, most_slots=4096):
    empty = Reading(np.zeros(1), np.zeros(1), *np.zeros((4, 1, 1)))
    changes = np.ones((1, len(space))) if changes is None else changes
    archives = [Archive(space, Guide(sample, change, np.abs(change), empty)) for sample, change in enumerate(changes)]
    for archive in archives:
        archive.findings = findings or Findings()
    return Lattice(archives, most_slots)
