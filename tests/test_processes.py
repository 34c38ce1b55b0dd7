"""Two real processes, through Lightning's DDP."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from training import Events

SCRIPT = Path(__file__).with_name("two_processes.py")


def run(*arguments):
    subprocess.run([sys.executable, SCRIPT, *map(str, arguments)], check=True, timeout=180)


@pytest.mark.parametrize(("strategy", "samples"), [("ddp", 3), ("ddp_spawn", 6)])
def test_the_callback_logs_each_sample_once(tmp_path, strategy, samples):
    run("watch", tmp_path, strategy, samples)
    events, distinct = Events(tmp_path), min(samples, 5)
    assert {tag for tag in events.image_tags if "/mask/" in tag} == {f"cgs/mask/{i}" for i in range(distinct)}
    assert all(events.steps(tag) == [1, 2] for tag in events.image_tags)
    assert len({events.images(f"cgs/series/{i}")[0].tobytes() for i in range(distinct)}) == distinct
    for rank in range(2):
        seen = json.loads((tmp_path / f"rank{rank}.json").read_text())
        assert seen == {"callback": 2, "metric": pytest.approx(10 / 3)}
