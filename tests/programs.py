"""The examples. `make examples` runs this file, as it needs more packages."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    "demo": r"\nRunning \([^\n]*level of acc[^\n]*rhythm of 1\.\d Hz in [^\n]*gyro.*report.html.*tensorboard .*=20\n",
    "patient_risk": r"dies \(9\d%\), mainly because of high Lactate.*low Pressure.* [89]\.\d+ mmol/L.*Age .* 88 years",
    "high_forecast": r"forecast of load .*high temperature from 2025-07-14 12:00 to 18:00.* 3\d\.?\d? °C",
    "sensor_anomaly": r"high bearing from 2025-05-06 09:3[456] to 09:4[1-4].* 6\d\.?\d? °C",
    "leak": r"clean: .* holds 1?\d% .*No alarm.*leaky: [^\n]* (9\d|100)%; [^\n]* holds ([4-9]\d|100)% .*Check status",
    "swap": r"FeatureAblation scores .* marks .*Badminton \([^)]*\), mainly because of",
    "dataset": r"40 samples.*Class Walking depends",
    "minirocket": r"running \((over )?9.*because of [^\n]*a rhythm of [89]\.\d steps in accelerometer",
    "forecasting": r"1 +(for +)?advertising +steps? (\d+-)?2[1-3]",
}
pytestmark = pytest.mark.usefixtures("as_a_script")


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert re.search(EXAMPLES[name], capsys.readouterr().out, re.DOTALL)
