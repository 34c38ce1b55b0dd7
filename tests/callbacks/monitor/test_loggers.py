"""Each kind of logger: TensorBoard, CSV and MLflow for real, and the hosted ones with stand-ins for their clients."""

import csv
import re
import sys
from collections import defaultdict
from types import SimpleNamespace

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


def hosted(name, experiment, **methods):
    """Lightning's logger of this name, over a stand-in for its client."""
    if not hasattr(loggers, name):
        pytest.skip(f"this Lightning has no {name}")
    idle = dict.fromkeys(
        ("__init__", "log_metrics", "log_hyperparams", "log_graph", "save", "finalize"), lambda *_, **__: None
    )
    facts = {"name": "run", "version": 0, "save_dir": None, "_prefix": "", "experiment": experiment}
    return type("Hosted", (getattr(loggers, name),), idle | facts | methods)()


def test_comet(tmp_path):
    seen = {}

    class Experiment:
        def log_image(self, image_data, name=None, overwrite=False, *, step=None):
            seen[name, step] = image_data.size

        def log_text(self, text, step=None, metadata=None):
            seen[metadata["name"], step] = text

    fit(tmp_path, hosted("CometLogger", Experiment()))
    assert seen["cgs/mask/0", 3] == SIZE
    assert "steps 10-19" in seen["cgs/strips/0", 3]


def test_litlogger(tmp_path, monkeypatch):
    class Series(dict):
        def append(self, value, step=None):
            self[step] = value

    monkeypatch.setitem(sys.modules, "litlogger", SimpleNamespace(Image=lambda data: data.size, Text=str))
    fit(tmp_path, hosted("LitLogger", seen := defaultdict(Series)))
    assert seen["cgs/mask/0"] == {1: SIZE, 3: SIZE}
    assert "steps 10-19" in seen["cgs/strips/0"][3]


def test_weights_and_biases(tmp_path, monkeypatch):
    seen = {}
    client = SimpleNamespace(Image=lambda data: data.size, Table=lambda columns, data, dataframe: data)
    monkeypatch.setitem(sys.modules, "wandb", client)
    fit(tmp_path, hosted("WandbLogger", None, log_metrics=lambda _, values, step: seen.update(values)))
    assert seen["cgs/mask/0"] == [SIZE]
    assert "steps 10-19" in seen["cgs/strips/0"][0]
