"""From gains to strips, against brute force."""

from itertools import product

import lattices
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from captum_cgs.search import Findings
from captum_cgs.search._selection import count_edges, fill_area, worth


@given(st.integers(0, 999), st.floats(0, 2), st.integers(1, 2))
def test_the_dynamic_programme_matches_brute_force(seed, price, lanes):
    generator = torch.Generator().manual_seed(seed)
    net, linked = torch.randn(8, generator=generator), torch.rand(lanes, 8 // lanes, generator=generator) < 0.8
    linked[:, 0] = False
    masks = torch.tensor(list(product([False, True], repeat=8)))
    edges = ((masks[:, 1:] != masks[:, :-1]) & linked.flatten()[1:]).sum(1)
    assert count_edges(masks, linked.flatten()).tolist() == edges.tolist()
    totals = masks.float() @ net - price * edges
    expected = [float(totals[masks[:, slot]].max() - totals[~masks[:, slot]].max()) for slot in range(8)]
    assert worth(net.view(1, lanes, -1), torch.tensor([price]), linked).flatten().tolist() == pytest.approx(
        expected, abs=1e-5
    )


@given(st.integers(0, 999), st.integers(4, 70), st.sampled_from([None, (2, 5), (4, 4)]), st.sampled_from([4096, 12]))
def test_a_filled_mask_is_one_that_the_space_allows(seed, area, strip_length, most_slots):
    space = lattices.space(3, 20, area, strip_length if most_slots > 60 else None)
    lattice = lattices.lattice(space, most_slots=most_slots)
    gains = torch.randn(1, 5, len(lattice), generator=torch.Generator().manual_seed(seed))
    assert space.allows(lattice.to_units(fill_area(lattice, gains, 0.25)[0]) > 0).all()


def test_a_spike_is_covered_by_a_strip_of_the_shortest_length():
    gains = torch.zeros(1, 1, 40)
    gains[..., 19] = 1
    mask = fill_area(lattices.lattice(lattices.space(2, 20, 4, (4, 6))), gains, 0.25)
    assert mask.flatten().nonzero().flatten().tolist() == [16, 17, 18, 19]


def test_a_large_space_gets_short_slots_where_the_gains_are():
    gains = np.zeros(50_000)
    gains[7000:7100] = 1
    lattice = lattices.lattice(lattices.space(2, 25_000), findings=Findings(gains=gains), most_slots=400)
    slot_of_unit = lattice.to_units(torch.arange(len(lattice))[None])[0]
    assert len(np.unique(slot_of_unit)) <= 402
    assert len(np.unique(slot_of_unit[7001:7100])) == 99
    assert slot_of_unit[24_999] != slot_of_unit[25_000]
    assert lattice.cost.sum() == 50_000
