"""`EarlyStopping` and `ModelCheckpoint` on the callback's scalars."""

import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from training import Events, Model, callback, loader, trainer


def fit(folder, *callbacks, model=Model, **settings):
    run = trainer(folder, *callbacks, **{"max_epochs": 20, "enable_checkpointing": True} | settings)
    run.fit(model(), loader(), loader())
    return run


@pytest.mark.parametrize(
    ("tag", "schedule", "epochs"),
    [
        ("overlap", {}, 4),  # the first explanation has none
        ("overlap", {"every_n_epochs": 2}, 8),
        ("discreteness", {"every_n_epochs": 2}, 6),
        ("share/feature 0", {"every_n_steps": 5}, 3),
    ],
)
def test_only_a_fresh_value_spends_patience(tmp_path, tag, schedule, epochs):
    stopping = EarlyStopping(f"cgs/{tag}", patience=2)
    assert fit(tmp_path, stopping, callback(num_samples=1, max_evals=300, **schedule)).current_epoch == epochs
    assert stopping.strict


def test_only_explained_weights_win_a_checkpoint(tmp_path):
    best = ModelCheckpoint(tmp_path, "{epoch}", monitor="cgs/perturbation_error", save_top_k=5)
    stopping = EarlyStopping("cgs/perturbation_error", patience=9)
    fit(tmp_path, best, stopping, callback(num_samples=1, every_n_epochs=2), max_epochs=5)
    assert sorted(path.stem for path in tmp_path.glob("*.ckpt")) == ["epoch=1", "epoch=3"]
    assert best.best_model_score.item() == pytest.approx(min(Events(tmp_path).scalars("cgs/perturbation_error")))
    assert best.save_top_k == 5


def test_a_diverged_epoch_wins_no_checkpoint(tmp_path):
    class Diverging(Model):
        def forward(self, x):
            return super().forward(x) * (torch.nan if self.current_epoch else 1)

    best = ModelCheckpoint(tmp_path, "{epoch}", monitor="cgs/area", save_top_k=3)
    with pytest.warns(UserWarning, match="skips explanations"):
        fit(tmp_path, best, callback(num_samples=1), model=Diverging, max_epochs=3)
    assert [path.stem for path in tmp_path.glob("*.ckpt")] == ["epoch=0"]


@pytest.mark.parametrize("tag", ["cgs/overlapp", "cgs/aup", "cgs/share/pulse"])
def test_a_tag_that_would_never_come_is_refused_at_once(tmp_path, tag):
    run = trainer(tmp_path, EarlyStopping(tag), callback())
    with pytest.raises(ValueError, match=f"monitors '{tag}'.*Pass one of cgs/top_share"):
        run.fit(Model(), loader(), loader())
    assert run.global_step == 0
