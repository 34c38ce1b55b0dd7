"""Shares by contribution."""

import numpy as np
import planted
import pytest
import torch
from handmade import explanation
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from training import Events, Model, callback, loader, trainer

from captum_cgs.callbacks._monitor.shares import Shares


def validate(folder, function, data, **settings):
    watcher = callback(forward_func=lambda module, *args: function(*args), **settings)
    trainer(folder, watcher).validate(Model(), data, verbose=False)
    return watcher, Events(folder)


def test_shares_weigh_contributions_and_not_cells(tmp_path):
    def function(x):
        return x[:, 0, :20].sum(1) + 3 * x[:, 1, 30:32].sum(1) - 2 * x[:, 2, 24:26].sum(1)

    _, events = validate(tmp_path, function, DataLoader(torch.ones(1, 3, 40)))
    shares = [events.scalars(f"cgs/share/feature {number}")[0] for number in range(3)]
    assert shares == pytest.approx([20 / 30, 6 / 30, 4 / 30], abs=0.01)


def test_features_count_by_their_totals_and_steps_by_their_strips():
    why = explanation(torch.ones(3, 40), [(0, 0, 10, 4.0)], [(0, 30, 40, -2.0)], feature_totals=(3.0, -3.0, 0.0))
    shares = Shares([why])
    assert shares.by_feature == pytest.approx([0.5, 0.5, 0])
    assert (shares.top_stretch(), shares.of(range(10))) == (range(10), pytest.approx(4 / 6))


def test_no_evidence_is_drawn_too(tmp_path):
    _, events = validate(tmp_path, lambda x: 0 * x.sum((1, 2)), loader())
    assert events.scalars("cgs/top_share") == [0]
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


def test_a_short_search_gives_a_feature_its_own_share_and_not_its_groups(tmp_path):
    x = 1 + torch.rand(4, 31, 12, generator=torch.Generator().manual_seed(0))
    _, events = validate(tmp_path, lambda x: x[:, 20].sum(1) + x.sum((1, 2)) / 300, DataLoader(x, 4), max_evals=120)
    assert events.scalars("cgs/share/feature 20")[0] > 0.6  # exactly 0.91, and a third of that if split evenly
