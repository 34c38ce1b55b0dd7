"""Shares by contribution, and the alarm."""

import lightning as L
import numpy as np
import planted
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset
from training import Events, Model, callback, loader, trainer

NOISE = torch.randn(300, 8, 40, generator=torch.Generator().manual_seed(0))


def validate(folder, function, data, **settings):
    watcher = callback(forward_func=lambda module, *args: function(*args), **settings)
    trainer(folder, watcher).validate(Model(), data, verbose=False)
    return watcher, Events(folder)


class Linear(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.AvgPool1d(4), torch.nn.Flatten(), torch.nn.Linear(80, 2))

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 0.05, weight_decay=0.1, eps=0.1)


@pytest.mark.parametrize("flagged", [1, 0, None])
def test_a_flag_on_either_class_leads_though_the_first_samples_are_all_common(tmp_path, flagged):
    labels = (torch.arange(300) % 100 >= 86).long()
    x = NOISE / 4 + 0.05 * labels[:, None, None]
    x[:, 7] = 0
    if flagged is not None:
        x[labels == flagged, 7, -6:] = 3
    torch.manual_seed(0)
    watcher = callback(baselines=None, feature_names=[*"abcdefg", "flag"], every_n_epochs=3)
    train, validation = (DataLoader(TensorDataset(x[rows], labels[rows]), 50) for rows in (slice(200), slice(200, 300)))
    trainer(tmp_path, watcher, max_epochs=9).fit(Linear(), train, validation)
    events = Events(tmp_path)
    if flagged is None:
        assert (watcher.alarm, events.texts("cgs/alarm"), events.scalars("cgs/share/flag")) == (None, [], [0, 0, 0])
    else:
        assert events.scalars("cgs/share/flag")[-1] == events.scalars("cgs/top_share")[-1] > 0.6
        assert watcher.alarm.startswith("Check flag")
        assert events.texts("cgs/alarm")[-1].strip() == watcher.alarm


def test_shares_weigh_contributions_and_not_cells(tmp_path):
    def function(x):
        return x[:, 0, :20].sum(1) + 3 * x[:, 1, 30:32].sum(1) - 2 * x[:, 2, 24:26].sum(1)

    _, events = validate(tmp_path, function, DataLoader(torch.ones(1, 3, 40)))
    shares = [events.scalars(f"cgs/share/feature {number}")[0] for number in range(3)]
    assert shares == pytest.approx([20 / 30, 6 / 30, 4 / 30], abs=0.01)


def test_a_stretch_of_time_across_features_raises_the_alarm(tmp_path):
    watcher, _ = validate(tmp_path, lambda x: x[:, :, 36:].sum((1, 2)), DataLoader(1 + NOISE[:4] / 9, 4))
    assert watcher.alarm.startswith("Check steps 36-39")


@pytest.mark.parametrize("function", [lambda x: x.sum((1, 2)), lambda x: 0 * x.sum((1, 2))])
def test_neither_a_lone_feature_nor_no_evidence_is_an_alarm(tmp_path, function):
    watcher, events = validate(tmp_path, function, DataLoader(1 + NOISE[:4, :1] / 9, 4))
    assert watcher.alarm is None
    assert len(events.images("cgs/feature_shares")) == 1


def test_of_many_features_the_leading_ones_get_curves(tmp_path):
    _, events = validate(tmp_path, lambda x: x[:, 50].sum(1), DataLoader(torch.ones(1, 60, 8)))
    assert len([tag for tag in events.scalar_tags if "/share/" in tag]) == 12
    assert events.scalars("cgs/share/feature 50") == [1]


def test_the_default_baseline_gives_the_model_only_valid_codes_and_no_padding(tmp_path):
    def collate(series):
        lengths = torch.tensor([each.shape[1] for each in series])
        x = pad_sequence([each.T for each in series], batch_first=True, padding_value=-9).mT
        return {"x": x, "lengths": lengths, "real": x != -9}

    def function(x, lengths):
        real = torch.arange(x.shape[2]) < lengths[:, None]
        codes.update(x[:, 2][real].tolist())
        assert torch.equal(x[:, 0] != -9, real)
        return planted.model(x) + (x[:, 2, 5] == 20)

    x, codes = planted.series(24), set()
    x[:, 2] = torch.tensor([3.0, 7, 20])[(x[:, 2] * 100).long() % 3]
    data = DataLoader([each[:, : 20 + number // 2] for number, each in enumerate(x)], 5, collate_fn=collate)
    reader = {"inputs": "x", "additional_forward_args": "lengths", "maskable": "real"}
    watcher, _ = validate(tmp_path, function, data, baselines=None, batch_to_inputs=reader)
    assert {why.baseline for why in watcher.explanations} == {"background"}
    assert codes == {3, 7, 20}


def test_tables_are_in_the_readers_terms(tmp_path):
    times = np.datetime64("2026-01-01T00") + np.arange(40)
    terms = {"feature_names": ["a", "lactate", "c"], "units": {"lactate": "mmol/L"}, "times": times}
    _, events = validate(tmp_path, planted.model, loader(), **terms)
    assert "| lactate | 2026-01-01 10:00 to 19:00 | 1." in events.texts("cgs/strips/0")[0]
    assert "mmol/L" in events.texts("cgs/strips/0")[0]
