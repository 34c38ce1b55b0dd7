"""The callback's state in real checkpoints."""

from copy import deepcopy
from pathlib import Path

import planted
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset
from training import Events, Model, callback, followed, loader, trainer

from captum_cgs._runs import fingerprint
from captum_cgs.callbacks import CGSMaskCallback

# Written by 0.1.0 after two epochs of `Model` on `loader(20, 2, shuffle=True)`, with the callbacks of the test below.
RELEASED = Path(__file__).with_name("release-0.1.0.ckpt")


def fit(folder, watchers, data, epochs, checkpoint=None):
    run = trainer(folder, *watchers, max_epochs=epochs)
    run.fit(Model(), loader(), data, ckpt_path=checkpoint)
    run.save_checkpoint(folder / "last.ckpt")
    return folder / "last.ckpt"


def test_two_instances_keep_their_samples_and_baselines_though_the_data_grew(tmp_path):
    def watchers():
        return callback(num_samples=2, baselines=None), callback(num_samples=3, area=0.05)

    x, before, after = planted.series(60), watchers(), watchers()
    some, more = (DataLoader(TensorDataset(x[:n], torch.arange(n) % 3), 16, shuffle=True) for n in (20, 60))
    saved = fit(tmp_path, after, more, 2, fit(tmp_path, before, some, 1)).read_bytes()

    assert [followed(each, x) for each in before] == [followed(each, x) for each in after]
    assert torch.equal(before[0].explanations[0].baselines, after[0].explanations[0].baselines)
    events = Events(tmp_path)
    assert events.steps("cgs/overlap") == events.steps("cgs_2/overlap") == [3]
    assert events.scalars("cgs_2/rows")[1] < 0.8 * events.scalars("cgs_2/rows")[0]
    assert {"cgs_2/mask/2", "cgs/mask/2"} & events.image_tags == {"cgs_2/mask/2"}
    for values in (*x, after[0].explanations[0].baselines):
        assert values[1, :8].numpy().tobytes() not in saved
        assert values[1, :8].half().numpy().tobytes() not in saved


@pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`")
@pytest.mark.parametrize("upgrade", [{}, {"area": 0.1, "baselines": 0}])
def test_a_checkpoint_of_the_first_release_resumes_with_its_samples(tmp_path, upgrade):
    settings = upgrade, {"num_samples": 2, "area": 0.05}, {"num_samples": 1, "name": "mine"}
    watchers = [CGSMaskCallback(time_dim=-1, **each) for each in settings]
    fit(tmp_path, watchers, loader(20, 10, shuffle=True), 3, RELEASED)
    assert [followed(each, planted.series(20)) for each in watchers] == [[2, 14, 0, 12], [2, 14], [2]]
    for old, new in zip(
        torch.load(RELEASED)["callbacks"].values(), (each.state_dict() for each in watchers), strict=True
    ):
        assert (new["version"], new["steps"], new["shares"][:2]) == (3, [2, 4, 5], old["shares"])
        assert all(torch.equal(new["recent"][key][:2], masks) for key, masks in old["recent"].items())


@pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`")
def test_a_checkpoint_of_the_second_release_resumes_with_its_samples_and_baseline(tmp_path):
    """0.2.0 wrote it likewise, with these two callbacks."""
    path, x = RELEASED.with_name("release-0.2.0.ckpt"), planted.series(20)
    watchers = [CGSMaskCallback(time_dim=-1), CGSMaskCallback(time_dim=-1, num_samples=2, area=0.05, name="mine")]
    fit(tmp_path, watchers, loader(20, 10, shuffle=True), 3, path)
    for old, watcher in zip(torch.load(path)["callbacks"].values(), watchers, strict=True):
        new = watcher.state_dict()
        assert [fingerprint([x[row]]) for row in followed(watcher, x)] == old["fingerprints"]
        assert (new["donors"], new["steps"], new["shares"][:2]) == (old["donors"], [1, 3, 5], old["shares"])
        assert all(torch.equal(new["recent"][key][:2], masks) for key, masks in old["recent"].items())


def test_the_first_releases_fingerprints_held_padding(tmp_path):
    x, watcher = torch.nn.functional.pad(planted.series(8), (0, 5)), callback(num_samples=1)
    state = {
        "version": 1,
        "fingerprints": [fingerprint([x[5]])],
        "recent": {},
        "memories": {},
        "steps": [],
        "shares": [],
    }
    watcher.load_state_dict(state)
    trainer(tmp_path, watcher).validate(Model(), DataLoader(x, 4), verbose=False)
    assert followed(watcher, x) == [5]


def test_a_later_version_is_refused():
    with pytest.raises(ValueError, match=r"version 4.*Upgrade"):
        callback().load_state_dict({"version": 4})


def test_samples_are_found_again_under_other_padding(tmp_path):
    def padded(series):
        return pad_sequence([each.T for each in series], batch_first=True).mT

    series = [each[:, : 22 + number] for number, each in enumerate(planted.series(18))]
    before, after = callback(baselines=None), callback(baselines=None)
    saved = fit(tmp_path, [before], DataLoader(series, 4, collate_fn=padded), 1)
    fit(tmp_path, [after], DataLoader(series[::-1], 7, collate_fn=padded), 2, saved)
    for old, new in zip(before.explanations, after.explanations, strict=True):
        assert torch.equal(old.inputs[:, :22], new.inputs[:, :22])
        torch.testing.assert_close(old.baselines[:, :22], new.baselines[:, :22])


def test_a_checkpoint_brings_back_the_explanations_of_a_copy(tmp_path):
    """As under ddp_notebook, where the callback that trains is not the user's."""
    own, x = callback(baselines=None), planted.series(20)
    saved = fit(tmp_path, [copy := deepcopy(own)], loader(20), 1)
    assert own.explanations == []
    trainer(tmp_path, own, logger=False).validate(Model(), loader(20), ckpt_path=saved, verbose=False)
    assert followed(own, x) == followed(copy, x)
