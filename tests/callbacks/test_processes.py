"""Two real processes, through Lightning's DDP."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from manual import TEXTS, blocks
from training import Events
from two_processes import explain

from captum_cgs.storage import load_explanations

SCRIPT = Path(__file__).parents[1] / "two_processes.py"


def run(*arguments):
    subprocess.run([sys.executable, SCRIPT, *map(str, arguments)], check=True, timeout=180)


@pytest.mark.parametrize(("strategy", "samples"), [("ddp", 3), ("ddp_spawn", 6)])
def test_the_callback_logs_each_sample_once(tmp_path, strategy, samples):
    run("watch", tmp_path, strategy, samples)
    events, distinct = Events(tmp_path), min(samples, 5)
    assert {tag for tag in events.image_tags if "/mask/" in tag} == {f"cgs/mask/{i}" for i in range(distinct)}
    assert all(events.steps(tag) == [0, 1] for tag in events.image_tags)
    assert len({events.images(f"cgs/series/{i}")[0].tobytes() for i in range(distinct)}) == distinct
    for rank in range(2):
        seen = json.loads((tmp_path / f"rank{rank}.json").read_text())
        assert seen == {"callback": 2, "metric": pytest.approx(10 / 3)}


def test_the_processes_confirm_an_alarm_together(tmp_path):
    run("accuse", tmp_path)
    (logged,) = Events(tmp_path).texts("cgs/alarm")
    assert logged.startswith("Check feature 1")
    assert "76 other validation samples" in logged
    assert [(tmp_path / f"rank{rank}.txt").read_text() for rank in range(2)] == [logged.strip()] * 2


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    explain(folder := tmp_path_factory.mktemp("one") / "out", 1)
    return outline(folder)


def outline(folder):
    return [(why.sample, why.strips, why.against, why.draws) for why in load_explanations(folder)]


def rows_of_each_process(folder):
    return [len(folder.with_suffix(f".rows{rank}").read_text()) for rank in range(2)]


def test_a_killed_run_resumes_in_two_processes_with_the_results_of_one(tmp_path, expected):
    folder = tmp_path / "out"
    with pytest.raises(subprocess.CalledProcessError, match="SIGKILL"):
        run("explain", folder, 1, "auto", 3)
    kept = {path: path.stat().st_mtime_ns for path in folder.glob("*.parquet")}
    assert len(kept) == 3
    folder.with_suffix(".rows0").unlink()
    run("explain", folder, 2, "ddp")

    assert all(path.stat().st_mtime_ns == written for path, written in kept.items())
    assert outline(folder) == expected
    assert all(path.suffix == ".parquet" for path in folder.iterdir())
    found = load_explanations(folder)
    searched = [sum(why.rows for why in part) for part in (found[12:16] + found[20:], found[16:20])]
    for rows, own in zip(rows_of_each_process(folder), searched, strict=True):
        assert 0 <= rows - own < 150  # some rows recognise the model


def test_spawned_processes_finish_when_one_has_nothing_to_do(tmp_path, expected):
    explain(folder := tmp_path / "out", 1)
    (folder / "shard-0000002.parquet").unlink()
    run("explain", folder, 2, "ddp_spawn")
    assert outline(folder) == expected


def test_the_manuals_command_as_two_nodes_on_this_machine(tmp_path, expected):
    (command,) = blocks(TEXTS["datasets.md"], "sh")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    words = {"8": "1", "$FIRST_NODE": "127.0.0.1", "29500": port, "explain.py": SCRIPT}
    nodes = []
    with ExitStack() as stack:
        for node in "01":
            options = [(words | {"$NODE": node}).get(word, word) for word in command.split()[1:]]
            torchrun = [sys.executable, "-m", "torch.distributed.run", *options, "explain_on_nodes", tmp_path / "out"]
            nodes.append(stack.enter_context(subprocess.Popen(torchrun)))
            stack.callback(nodes[-1].terminate)
        assert [node.wait(180) for node in nodes] == [0, 0]
    assert outline(tmp_path / "out") == expected
    assert min(rows_of_each_process(tmp_path / "out")) > 500
