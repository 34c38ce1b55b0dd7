"""A model's skill, against SciPy's correlation."""

import pytest
import torch
from scipy import stats

from captum_cgs import Output
from captum_cgs.callbacks._monitor.skill import Answers, skill_of


def test_samples_for_which_the_model_gives_nan_are_left_out():
    given, true = torch.randn(2, 30, 1, generator=torch.Generator().manual_seed(0)).double()
    given[:3] = torch.nan
    expected = stats.pearsonr(given[3:, 0], true[3:, 0])[0]
    assert skill_of(Answers(given, true), Output("values")).value == pytest.approx(expected)
