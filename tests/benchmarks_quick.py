"""Each benchmark in quick mode. `make examples` runs this file, as it needs more packages."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted(path.stem for path in (ROOT / "benchmarks").glob("[!_]*.py"))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_prints_a_table(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--quick"])
    runpy.run_module(f"benchmarks.{name}", run_name="__main__", alter_sys=True)
    assert re.search(r"\| --- \|\n\|.*\d", capsys.readouterr().out)
