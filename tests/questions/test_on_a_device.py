"""Each question follows the inputs to their device, and answers as on the CPU."""

import pytest
import torch
from simulated_device import DEVICE, Simulation

from captum_cgs import CGSMaskAttribution

QUESTIONS = {
    "versus": lambda cgs, x: cgs.explain(x, 0, versus=1)[0],
    "change": lambda cgs, x: cgs.explain_change(0 * x, x)[0],
    "least": lambda cgs, x: cgs.least_change(x, 0)[0],
    "recording": lambda cgs, x: cgs.explain_recording(x[0], target=0, window=12, above=0.6),
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_it_gives_the_mask_of_the_cpu(name):
    x = torch.zeros(1, 2, 60).index_fill(2, torch.arange(30, 35), 1)
    cgs = CGSMaskAttribution(
        lambda x: torch.stack([x[:, 0].sum(1), 2 + 0 * x[:, 1, 0]], 1), time_dim=-1, output="logits"
    )
    expected = QUESTIONS[name](cgs, x)
    assert expected.strips
    with Simulation():
        assert QUESTIONS[name](cgs, x.to(DEVICE)).mask.equal(expected.mask)
    with Simulation(), DEVICE:  # as the default device too
        assert QUESTIONS[name](cgs, x).summary == expected.summary
