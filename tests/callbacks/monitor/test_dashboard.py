"""What a reader finds in the logs, and where."""

import re
from dataclasses import replace

import numpy as np
import torch
from handmade import explanation
from lightning.pytorch.loggers import TensorBoardLogger
from torch.utils.data import DataLoader
from training import Events, Model, callback, loader, trainer

from captum_cgs._runs import Found
from captum_cgs.callbacks._monitor.history import History
from captum_cgs.callbacks._monitor.report import Report
from captum_cgs.callbacks._monitor.shares import Shares
from captum_cgs.callbacks._monitor.watch import Findings
from captum_cgs.plots import _page


def logged(folder, *epochs):
    """Each epoch is a list of explanations."""
    logger, history = TensorBoardLogger(folder, "", ""), History([str(number) for number in range(len(epochs[0]))])
    for epoch, explanations in enumerate(epochs):
        findings = Findings(
            [Found(why, torch.zeros(2, 1), None) for why in explanations], Shares(explanations), None, True
        )
        report = Report("cgs", findings, history, 10 * epoch, epoch)
        report.send_pictures(logger)
        report.send_texts(logger)
        logger.log_metrics(report.scalars((), 0), report.step)
    logger.finalize("success")
    return Events(folder), history


def test_the_cards_to_read_come_first(tmp_path):
    trainer(tmp_path, callback(max_evals=8)).fit(Model(), loader(), loader())
    events = Events(tmp_path)
    assert sorted(events.image_tags | events.scalar_tags)[:2] == ["cgs/0_overview", "cgs/1_samples"]


def test_it_tells_aspects_periods_and_doubts(tmp_path):
    wave = torch.arange(40.0).sin()
    plain = explanation(wave.repeat(2, 1), [(0, 0, 40, 3.0), (1, 0, 40, 1.0)], names=["gyroscope", "tilt"])
    aspects = {"aspect": "rhythm", "period": 6.3, "part": wave.double().numpy()}, {"aspect": "noise"}
    why = replace(
        plain, strips=tuple(replace(strip, **each) for strip, each in zip(plain.strips, aspects, strict=True))
    )
    events, _ = logged(tmp_path, [why, why], [why, replace(why, doubts=("The model is erratic.",))])
    assert "| a rhythm of 6.3 steps in gyroscope | 75% |\n| noise in tilt | 25% |" in events.texts("cgs/relies_on")[0]
    assert events.scalars("cgs/with_doubts") == [0, 0.5]
    sure, doubted = events.texts("cgs/strips/1")
    assert doubted.startswith("Epoch 1, sample 1.")
    assert ("erratic" in sure, "Doubt: The model is erratic." in doubted) == (False, True)
    for tag in ("cgs/0_overview", "cgs/series/1"):
        blue = [(picture[..., 2] > picture[..., 0])[:, 0].any() for picture in events.images(tag)]
        assert blue == [False, True]


def test_rows_stay_put_as_the_leaders_change(tmp_path):
    def led_by(*features):
        strips = [(feature, 0, 5, 9.0 - place) for place, feature in enumerate(features)]
        return [explanation(torch.zeros(30, 10), strips)]

    events, history = logged(tmp_path, led_by(4, 2, 9), led_by(9, 2, 4), led_by(2, 25, 9))
    assert history.rows["series/0"] == [0, 1, 2, 3, 4, 5, 25, 9]
    assert {2, 9, 25} <= set(history.rows["feature_shares"])
    for tag in ("cgs/series/0", "cgs/feature_shares"):
        first, *later = (picture[30:180, :90] for picture in events.images(tag))  # the names of the upper rows
        assert first.min() < 100
        assert all(np.array_equal(first, names) for names in later)


def test_the_steps_of_training_and_of_the_series_are_told_apart(tmp_path, monkeypatch):
    words = []
    monkeypatch.setattr(_page, "write", lambda _, text, *place: words.append(text))
    logged(tmp_path, [explanation(torch.ones(2, 40), [(1, 10, 15, 3.0)])])
    assert re.search(r"training step 0 feature 1 leads, .* at steps 10-14 of the series", " ".join(words))


def test_the_short_searches_of_fit_name_a_rhythm(tmp_path):
    generator, angles = torch.Generator().manual_seed(0), torch.arange(96) * torch.pi / 4
    x, labels = torch.randn(24, 3, 96, generator=generator) / 4, torch.arange(24) % 4 == 0
    x[labels, 1] += (angles + 6 * torch.rand(6, 1, generator=generator)).sin()

    def hears_it(_, x):
        return torch.hypot(x[:, 1] @ angles.sin(), x[:, 1] @ angles.cos())

    trainer(tmp_path, callback(forward_func=hears_it, baselines=None)).fit(Model(), loader(), DataLoader(x, 8))
    events = Events(tmp_path)
    assert events.texts("cgs/relies_on")[-1].splitlines()[4].startswith("| a rhythm of 8 steps in feature 1 |")
    assert max(events.scalars("cgs/rows")) <= 4 * 180
