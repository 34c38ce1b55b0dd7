"""Each kind of logger: for real, those that are hosted in their offline modes, and LitLogger with a stand-in."""

import csv
import json
import re
import subprocess
import sys
import zipfile
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from lightning.pytorch import loggers
from lightning.pytorch.loggers import CSVLogger, MLFlowLogger, TensorBoardLogger
from PIL import Image
from tensorboard.plugin_util import markdown_to_safe_html
from training import Events, Model, assert_planted_masks, callback, loader, trainer

SIZE = 680, 430  # of every picture


def fit(folder, logger, **settings):
    run = trainer(folder, callback(num_samples=1, **settings), logger=logger)
    run.fit(Model(), loader(), loader())
    return run


def logged(folder, tag):
    with (folder / "metrics.csv").open() as table:
        return [(int(row["step"]), float(row[tag])) for row in csv.DictReader(table)]


def test_no_logger(tmp_path):
    assert fit(tmp_path, False).callback_metrics["cgs/discreteness"] == 2


def test_scalars_reach_every_logger_and_pictures_those_that_take_them(tmp_path):
    pictures = []

    class WithImages(CSVLogger):
        def log_image(self, key, images, step):
            pictures.append((key, step, images[0].size))

    fit(tmp_path, [CSVLogger(tmp_path, "csv", ""), TensorBoardLogger(tmp_path, "", ""), WithImages(tmp_path, "other")])
    assert logged(tmp_path / "csv", "cgs/discreteness") == [(1, 2), (3, 2)]
    assert_planted_masks(tmp_path, 2)
    assert ("cgs/mask/0", 3, SIZE) in pictures


@pytest.mark.parametrize("log_image", [lambda self, name, image: None, lambda self, **_: 1 / 0])
def test_a_logger_that_fails_on_pictures_loses_nothing_else(tmp_path, log_image):
    odd = type("Odd", (CSVLogger,), {"log_image": log_image})(tmp_path, "odd", "")
    with pytest.warns(UserWarning, match="skips pictures for Odd") as caught:
        fit(tmp_path, [odd, TensorBoardLogger(tmp_path, "", "")])
    assert sum("CGSMaskCallback" in str(each.message) for each in caught) == 1
    assert logged(tmp_path / "odd", "cgs/top_share") == [(1, 1), (3, 1)]
    assert_planted_masks(tmp_path, 2)


def test_tensorboards_prefix(tmp_path):
    fit(tmp_path, TensorBoardLogger(tmp_path, "", "", prefix="fold1", default_hp_metric=False))
    events = Events(tmp_path)
    for tags in (events.image_tags, events.scalar_tags, events.text_tags):
        assert {tag.split("/")[0] for tag in tags} == {"fold1-cgs"}


def test_names_stay_text_in_tables_and_tags(tmp_path):
    name = "<b>a|b</b> *mg/dL* [x](y)"
    fit(tmp_path, TensorBoardLogger(tmp_path, "", ""), feature_names=["twin", name, "twin"])
    events = Events(tmp_path)
    assert {f"cgs/share/{each}" for each in ("twin 0", name, "twin 2")} <= events.scalar_tags
    page = markdown_to_safe_html(events.texts("cgs/strips/0")[-1])
    assert page.count("<tr>") == 2
    assert "<td>&lt;b&gt;a|b&lt;/b&gt; *mg/dL* [x](y)</td>" in unescape_punctuation(page)


def unescape_punctuation(page):
    names = {"<": "&lt;", ">": "&gt;"}
    return re.sub(r"&#(\d+);", lambda found: names.get(sign := chr(int(found[1])), sign), page)


def test_mlflow_on_a_local_store(tmp_path, monkeypatch):
    pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    logger = MLFlowLogger(tracking_uri=(tmp_path / "store").as_uri(), prefix="fold1")
    fit(tmp_path, logger, feature_names=["温度", "湿度", "../rate (1/s)"])
    client = logger.experiment
    shares = {key: value for key, value in client.get_run(logger.run_id).data.metrics.items() if "/share/" in key}
    assert sorted(shares.values()) == [0, 0, 1]
    assert [each.step for each in client.get_metric_history(logger.run_id, "fold1-cgs/top_share")] == [1, 3]
    masks = list(tmp_path.rglob("fold1-cgs?mask?0*.png"))
    assert [Image.open(path).size for path in masks] == [SIZE] * 2
    assert "湿度\tsteps 10-19" in next(tmp_path.rglob("strips/0/step-3.txt")).read_text(encoding="utf-8")


def test_litlogger_gets_two_uploads_and_no_pixels_to_keep(tmp_path, monkeypatch):
    """Its client has no offline mode. By its source, `append` uploads at once, and keeps the value."""
    if not hasattr(loggers, "LitLogger"):
        pytest.skip("this Lightning has no LitLogger")

    class Series(dict):
        def append(self, value, step=None):
            self[step] = value

    client = SimpleNamespace(Image=lambda path: (path, np.array(Image.open(path))), Text=str)
    monkeypatch.setitem(sys.modules, "litlogger", client)
    seen, idle = defaultdict(Series), dict.fromkeys(["log_metrics", "log_hyperparams", "log_graph"], lambda *_, **__: 0)
    hosted = type("Hosted", (loggers.LitLogger,), {"experiment": seen, **idle})(tmp_path, "run")
    fit(tmp_path, [TensorBoardLogger(tmp_path, "", ""), hosted])
    assert {tag: list(series) for tag, series in seen.items()} == {"cgs/pictures": [1, 3], "cgs/text": [1, 3]}
    (path, sheet), events = seen["cgs/pictures"][3], Events(tmp_path)
    assert not Path(path).exists()
    for tag in events.image_tags:
        height, width, _ = (picture := events.images(tag)[-1]).shape
        assert any(np.array_equal(sheet[top : top + height, :width], picture) for top in range(len(sheet)))
    assert "steps 10-19" in seen["cgs/text"][3]


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    """A process of its own, as both clients hook into theirs for good."""
    if not all(map(find_spec, ["comet_ml", "wandb"])):
        pytest.skip("needs the services extra")
    folder, script = tmp_path_factory.mktemp("offline"), Path(__file__).parents[2] / "offline_loggers.py"
    subprocess.run([sys.executable, script], cwd=folder, check=True, timeout=180)
    return folder


def test_comet_names_pictures_and_text_as_it_does_scalars(offline):
    with zipfile.ZipFile(next((offline / "comet").glob("*.zip"))) as archive:
        messages = [json.loads(line)["payload"] for line in archive.read("messages.json").splitlines()]
        texts = {
            each["metadata"]["name"]: archive.read(each["file_path"]).decode()
            for each in messages
            if each.get("upload_type") == "text-sample"
        }
    scalars = [each["metric"] for each in messages if "metric" in each]
    pictures = [each["additional_params"] for each in messages if each.get("upload_type") == "visualization"]
    assert [each["step"] for each in scalars if each["metricName"] == "fold1_cgs/top_share"] == [1, 3]
    assert [each["step"] for each in pictures if each["figName"] == "fold1_cgs/mask/0"] == [1, 3]
    assert "steps 10-19" in texts["fold1_cgs/strips/0"]


def test_weights_and_biases_gets_each_table_with_its_sentence(offline):
    (media,) = offline.glob("wandb/offline-run-*/files/media")
    assert len(list(media.glob("images/fold1-cgs/mask/0_*.png"))) == 2
    table = json.loads(next(media.glob("table/fold1-cgs/strips/0_*.json")).read_text(encoding="utf-8"))
    sentence, *cells = table["data"][0]
    assert "because of" in sentence
    assert "steps 10-19" in cells
