import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ["NUMBA_NUM_THREADS"] = "1"  # or aeon gives torch a thread for each core, and they wait for the busy ones


@pytest.fixture(autouse=True)
def _nothing_stays_compiled():
    """Once anything is compiled, as by an export in torch 2.3, all calls in the process keep to a few sizes."""
    yield
    getattr(sys.modules.get("torch._dynamo.utils"), "counters", {}).clear()


@pytest.fixture
def as_a_script(tmp_path, monkeypatch):
    """Work in an empty folder, with the checkout importable there and in any process started from it."""
    root = Path(__file__).parents[1]
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(root)
    monkeypatch.setenv("PYTHONPATH", str(root))
