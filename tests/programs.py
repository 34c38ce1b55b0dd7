"""The examples. `make examples` runs this file, as it needs more packages."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    "demo": r"accelerometer ., steps.*tensorboard --logdir",
    "leak": r"clean: .* holds \d?\d% .*leaky: validation accuracy (9\d|100)%.* holds ([789]\d|100)% ",
    "swap": r"FeatureAblation scores .* marks",
    "dataset": r"40 samples.*Class Walking depends",
    "minirocket": r"strips cover.*Probability of class",
    "forecasting": r"cells, for a squared_error score of \S+\n  advertising, steps? 2[12]",
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert re.search(EXAMPLES[name], capsys.readouterr().out, re.DOTALL)
