"""Two real processes, through Lightning's DDP."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from training import Events

from captum_cgs.storage import load_explanations

SCRIPT = Path(__file__).parents[1] / "two_processes.py"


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


def test_a_killed_run_resumes_in_two_processes_with_the_results_of_one(tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    run("explain", one, 1)
    with pytest.raises(subprocess.CalledProcessError, match="SIGKILL"):
        run("explain", two, 1, "auto", 3)
    kept = {path: path.stat().st_mtime_ns for path in two.glob("*.parquet")}
    assert len(kept) == 3
    two.with_suffix(".rows0").unlink()
    run("explain", two, 2, "ddp")

    assert all(path.stat().st_mtime_ns == written for path, written in kept.items())
    expected, found = load_explanations(one), load_explanations(two)
    assert [why.sample for why in found] == list(range(11))
    assert [why.strips for why in found] == [why.strips for why in expected]
    rows = [len(two.with_suffix(f".rows{rank}").read_text()) for rank in range(2)]
    assert min(rows) > 100
    assert 0 <= sum(rows) - sum(why.rows for why in found[6:]) < 10  # a few rows recognise the model


def test_spawned_processes_finish_when_one_has_nothing_to_do(tmp_path):
    run("explain", tmp_path / "out", 2, "ddp_spawn")
    (tmp_path / "out" / "shard-0000002.parquet").unlink()
    run("explain", tmp_path / "out", 2, "ddp_spawn")
    assert [why.sample for why in load_explanations(tmp_path / "out")] == list(range(11))
