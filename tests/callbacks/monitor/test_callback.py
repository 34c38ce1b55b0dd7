"""CGSMaskCallback in a real Trainer, with real event files read back."""

import csv
import gc
import pickle
import sys
import tracemalloc

import lightning.pytorch as L
import numpy as np
import planted
import pytest
import pytorch_lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from torch.utils.data import DataLoader
from training import Events, Model, Steps, loader, trainer

from captum_cgs.callbacks import CGSMaskCallback

SCALARS = ["discreteness", "entropy", "averaged_entropy", "perturbation_error", "area", "rows", "seconds"]


def callback(**settings):
    return CGSMaskCallback(**{"time_dim": -1, **settings})


def followed(watcher):
    return torch.stack([why.inputs for why in watcher.explanations])


def assert_planted_masks(folder, times, tag="cgs/mask/0"):
    masks = Events(folder).images(tag)
    assert len(masks) == times
    for mask in masks:
        np.testing.assert_array_equal(mask, 255 * planted.truth(1)[0, ..., None].expand(-1, -1, 3))


def test_it_logs_pictures_and_scalars_at_global_step(tmp_path):
    watcher = callback(feature_names=["$a", "b\nc", "温度"], class_names=["x", "y", "z"])
    trainer(tmp_path, watcher).fit(Model(), loader(), loader())
    events = Events(tmp_path)
    assert events.image_tags == {"cgs/feature_shares"} | {
        f"cgs/{kind}/{i}" for kind in ("mask", "series") for i in range(4)
    }
    for tag in [*events.image_tags, *(f"cgs/{name}" for name in SCALARS)]:
        assert events.steps(tag) == [2, 4]  # and nothing from the sanity check
    assert_planted_masks(tmp_path, 2)
    assert [events.scalars(f"cgs/{name}") for name in ("discreteness", "entropy", "overlap")] == [[2, 2], [0, 0], [1]]
    assert [(why.objective, why.label) for why in watcher.explanations[:2]] == [
        ("cross_entropy", name) for name in "xy"
    ]


def test_the_mask_follows_when_the_model_changes_its_mind(tmp_path):
    class Fickle(Model):
        def forward(self, x):
            return super().forward(x.roll(self.current_epoch // 2, 1)) + 1e-3 * x.sum(2)

    watcher = callback(area=10 / 120)
    trainer(tmp_path, watcher, max_epochs=4).fit(Fickle(), loader(), loader())
    events = Events(tmp_path)
    for sample in range(4):
        assert [mask[:, 10:20, 0].sum(1).argmax() for mask in events.images(f"cgs/mask/{sample}")] == [1, 1, 0, 0]
    assert events.scalars("cgs/overlap")[1] < 0.1
    settled, _, changed, _ = events.scalars("cgs/averaged_entropy")
    assert settled == 0 < changed


@pytest.mark.parametrize("schedule", [{}, {"every_n_steps": 1}])
@pytest.mark.parametrize("own_generator", [False, True])
def test_weights_are_bit_identical(tmp_path, schedule, own_generator):
    def weights(*callbacks):
        L.seed_everything(1)
        model, generator = Model(), torch.Generator().manual_seed(0) if own_generator else None
        loaders = (loader(shuffle=True, generator=generator) for _ in range(2))
        trainer(tmp_path, *callbacks, max_epochs=3).fit(model, *loaders)
        return model.state_dict()

    noisy = callback(batch_to_inputs=lambda batch: batch[0] + 0 * torch.rand(1), **schedule)
    torch.testing.assert_close(weights(noisy), weights(), rtol=0, atol=0)
    assert len(noisy.explanations) == 4


def test_a_frozen_submodule_stays_in_eval_mode(tmp_path):
    model = Model()
    model.head.eval()
    trainer(tmp_path, callback(every_n_steps=1)).fit(model, loader(), loader())
    assert (model.drop.training, model.head.training) == (True, False)


@pytest.mark.parametrize(
    ("schedule", "settings", "steps"),
    [
        ({"every_n_epochs": 2}, {}, [4, 8]),
        ({"every_n_steps": 1}, {"max_epochs": 2, "num_sanity_val_steps": 0}, [1, 2, 3, 4]),
        ({"every_n_steps": 3}, {}, [3, 6]),
        ({"every_n_steps": 2}, {"accumulate_grad_batches": 2}, [2, 4]),
        ({}, {"max_epochs": 1, "val_check_interval": 1}, [1, 2]),
    ],
)
def test_schedules(tmp_path, schedule, settings, steps):
    trainer(tmp_path, callback(**schedule), **{"max_epochs": 4} | settings).fit(Model(), loader(), loader())
    assert Events(tmp_path).steps("cgs/series/3") == steps


def test_validate_and_then_fit_and_then_other_data(tmp_path):
    watcher, model = callback(), Model()
    run = trainer(tmp_path, watcher)
    run.validate(model, loader(), verbose=False)
    run.fit(model, loader(), loader())
    assert Events(tmp_path).steps("cgs/mask/0") == [0, 2, 4]
    run.validate(model, loader(seed=5), verbose=False)
    assert torch.equal(followed(watcher), planted.series(8, 5)[:4])


def test_the_chosen_one_of_several_loaders(tmp_path):
    watcher = callback(dataloader_idx=1)
    trainer(tmp_path, watcher).fit(Model(), loader(), [loader(), loader(seed=5)])
    assert torch.equal(followed(watcher), planted.series(8, 5)[:4])


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true", "64-true"])
def test_precisions(tmp_path, precision):
    watcher = callback()
    trainer(tmp_path, watcher, precision=precision).fit(Model(), loader(), loader())
    assert watcher.explanations[0].prediction.dtype == (torch.bfloat16 if "bf16" in precision else torch.float64)
    assert_planted_masks(tmp_path, 2)


def test_no_logger(tmp_path):
    run = trainer(tmp_path, callback(), logger=False)
    run.fit(Model(), loader(), loader())
    assert run.callback_metrics["cgs/discreteness"] == 2


@pytest.mark.parametrize("others", [False, True])
def test_scalars_reach_every_logger_and_pictures_those_that_take_them(tmp_path, others):
    pictures = []

    class WithImages(CSVLogger):
        def log_image(self, key, images, step):
            pictures.append((key, step, images[0].size))

    loggers = [CSVLogger(tmp_path, "csv", ""), TensorBoardLogger(tmp_path, "", ""), WithImages(tmp_path, "images")]
    trainer(tmp_path, callback(), logger=loggers if others else loggers[0]).fit(Model(), loader(), loader())
    with (tmp_path / "csv/metrics.csv").open() as table:
        assert [(row["step"], row["cgs/discreteness"]) for row in csv.DictReader(table)] == [("2", "2.0"), ("4", "2.0")]
    if others:
        assert_planted_masks(tmp_path, 2)
        assert ("cgs/mask/3", 4, (40, 3)) in pictures


def test_the_pytorch_lightning_namespace(tmp_path):
    class OldModel(Steps, pytorch_lightning.LightningModule):
        pass

    watcher = callback()
    assert isinstance(watcher, pytorch_lightning.Callback)
    trainer(tmp_path, watcher, namespace=pytorch_lightning).fit(OldModel(), loader(), loader())
    assert_planted_masks(tmp_path, 2)


def test_two_instances_and_a_resume(tmp_path):
    def run(epochs, checkpoint=None):
        watchers = callback(num_samples=2), callback(num_samples=3, area=0.05)
        fit = trainer(tmp_path, *watchers, max_epochs=epochs)
        fit.fit(Model(), loader(), loader(20, 2, shuffle=True), ckpt_path=checkpoint)
        fit.save_checkpoint(tmp_path / "last.ckpt")
        return [followed(watcher) for watcher in watchers]

    torch.testing.assert_close(run(1), run(2, tmp_path / "last.ckpt"))
    events = Events(tmp_path)
    assert events.steps("cgs/overlap") == events.steps("cgs_2/overlap") == [4]
    assert events.scalars("cgs_2/area") == pytest.approx([0.05, 0.05])
    assert {"cgs_2/mask/2", "cgs/mask/2"} & events.image_tags == {"cgs_2/mask/2"}
    saved = (tmp_path / "last.ckpt").read_bytes()
    assert not any(sample[1, :8].numpy().tobytes() in saved for sample in planted.series(20))


def test_the_same_samples_from_small_shuffled_batches(tmp_path):
    watcher, seen = callback(), []
    note = LambdaCallback(on_train_epoch_end=lambda *_: seen.append(followed(watcher)))
    trainer(tmp_path, watcher, note, max_epochs=3).fit(Model(), loader(), loader(20, 3, shuffle=True))
    assert len(seen[0].unique(dim=0)) == 4
    assert torch.equal(seen[0], seen[2])


class TakesMore(Model):
    def forward(self, x, more):
        return super().forward(x) + 0 * more.view(len(x), -1)[:, :1]


X, Y = planted.series(4), torch.arange(4) % 3


@pytest.mark.parametrize(
    ("batch", "model", "settings"),
    [
        ((X, Y + 30, Y), TakesMore, {"batch_to_inputs": lambda b: {"inputs": b[0], "additional_forward_args": b[1]}}),
        ({"x": X, "y": Y}, Model, {"batch_to_inputs": lambda b: {"inputs": b["x"], "labels": b["y"]}}),
        (([X, X[:, 0, :2]], Y), TakesMore, {"batch_to_inputs": lambda b: b[0], "time_dim": (-1, None)}),
    ],
)
def test_batches_that_need_one_short_function(tmp_path, batch, model, settings):
    batches = DataLoader([batch], None)
    with pytest.raises(TypeError, match="batch_to_inputs"):
        trainer(tmp_path, callback()).validate(model(), batches, verbose=False)
    watcher = callback(**settings)
    trainer(tmp_path, watcher).validate(model(), batches, verbose=False)
    assert [str(why.strips[0]).endswith("feature 1, steps 10-19") for why in watcher.explanations] == [True] * 4


def test_a_shared_matrix_as_long_as_num_samples(tmp_path):
    watcher = callback(
        num_samples=3,
        batch_to_inputs=lambda batch: {"inputs": batch[0], "additional_forward_args": torch.eye(3)},
        forward_func=lambda module, x, adjacency: module(adjacency @ x),
    )
    trainer(tmp_path, watcher).validate(Model(), loader(), verbose=False)
    assert_planted_masks(tmp_path, 1)


def test_true_masks_give_aup_and_aur(tmp_path):
    truth = planted.truth(4)
    truth[:, 0, :10] = 1
    watcher = callback(batch_to_inputs=lambda batch: {"inputs": batch[0], "true_masks": truth})
    trainer(tmp_path, watcher).validate(Model(), loader(), verbose=False)
    assert [Events(tmp_path).scalars(tag) for tag in ("cgs/aup", "cgs/aur")] == [[1], [0.5]]


class NoForward(Model):
    forward = L.LightningModule.forward


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (NoForward, {}, "forward_func="),
        (TakesMore, {}, "forward_func=.*additional_forward_args"),
        (Model, {"time_dim": None}, "time axis is in doubt"),
        (Model, {"feature_names": ["a"]}, "feature_names"),
        (Model, {"class_names": ["a"]}, "class_names"),
        (Model, {"baselines": torch.zeros(7)}, "baselines"),
        (Model, {"dataloader_idx": 1}, "dataloader_idx is 1"),
        (Model, {"batch_to_inputs": lambda batch: {"x": batch[0]}}, "keys"),
    ],
)
def test_a_wrong_setting_fails_in_the_sanity_check(tmp_path, model, settings, message):
    run = trainer(tmp_path, callback(**settings))
    with pytest.raises((TypeError, ValueError), match=message):
        run.fit(model(), loader(), loader())
    assert run.global_step == 0


def test_forward_func_stands_in_for_forward(tmp_path):
    watcher = callback(forward_func=lambda module, x: module.head(x[:, 1, 10:20]))
    trainer(tmp_path, watcher).validate(NoForward(), loader(), verbose=False)
    assert_planted_masks(tmp_path, 1)


@pytest.mark.parametrize(("epoch", "steps"), [(2, [2, 4]), (0, [])])
def test_training_goes_on_when_the_model_diverges(tmp_path, recwarn, epoch, steps):
    class Diverging(Model):
        def forward(self, x):
            return super().forward(x) * (torch.nan if self.current_epoch >= epoch else 1)

    run = trainer(tmp_path, callback(), max_epochs=5)
    run.fit(Diverging(), loader(), loader())
    assert run.global_step == 10
    assert len([each for each in recwarn if "CGSMaskCallback skips" in str(each.message)]) == 1
    assert (Events(tmp_path).steps("cgs/area") if steps else list(Events(tmp_path).image_tags)) == steps


def test_checkpoints_and_early_stopping_can_monitor_it(tmp_path):
    checkpoint = ModelCheckpoint(tmp_path, monitor="cgs/perturbation_error", every_n_epochs=2)
    stopping = EarlyStopping("cgs/discreteness", patience=2, strict=False)
    run = trainer(tmp_path, stopping, checkpoint, callback(every_n_epochs=2), max_epochs=20, enable_checkpointing=True)
    run.fit(Model(), loader(), loader())
    assert run.current_epoch == 4
    assert checkpoint.best_model_score.item() == pytest.approx(min(Events(tmp_path).scalars("cgs/perturbation_error")))


def test_lightning_cli_builds_it_from_arguments(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train"])
    arguments = [
        f"--trainer.default_root_dir={tmp_path}",
        "--trainer.callbacks+=captum_cgs.callbacks.CGSMaskCallback",
        *(f"--trainer.callbacks.{pair}" for pair in ("time_dim=-1", "baselines=0.5", "strip_length=[2,10]")),
        *(f"--trainer.callbacks.{pair}" for pair in ("feature_names=[a,b,c]", "objective=cross_entropy")),
        "--trainer.callbacks.search=guided",
        "--trainer.callbacks.batch_to_inputs=training.first",
    ]
    cli = LightningCLI(Model, args=arguments, run=False)
    cli.trainer.validate(cli.model, loader(), verbose=False)
    (watcher,) = (each for each in cli.trainer.callbacks if isinstance(each, CGSMaskCallback))
    assert str(watcher.explanations[0].strips[0]) == "b, steps 10-19"


def test_it_pickles_after_a_run(tmp_path):
    watcher = callback()
    trainer(tmp_path, watcher).fit(Model(), loader(), loader())
    assert torch.equal(followed(pickle.loads(pickle.dumps(watcher))), followed(watcher))


def test_memory_is_flat_over_200_explanations(tmp_path):
    sizes = {}

    def measure(run, *_):
        if run.global_step in (100, 200):
            gc.collect()
            tracemalloc.start()
            sizes[run.global_step] = tracemalloc.get_traced_memory()[0], len(gc.get_objects())

    watcher = callback(every_n_steps=1, num_samples=1, max_evals=12)
    try:
        run = trainer(tmp_path, watcher, LambdaCallback(on_train_batch_end=measure), max_epochs=1)
        run.fit(Model(), loader(200, 1), loader())
    finally:
        tracemalloc.stop()
    assert len(Events(tmp_path).steps("cgs/series/0")) == 200
    assert sizes[200][0] < 1_000_000
    assert sizes[200][1] - sizes[100][1] < 1000


def test_later_searches_build_on_the_first_with_few_rows(tmp_path):
    net = planted.network()
    watcher = callback(forward_func=lambda module, x: net(x - 1.5))
    trainer(tmp_path, watcher, max_epochs=3).fit(Model(), loader(), loader())
    rows, errors = (Events(tmp_path).scalars(f"cgs/{name}") for name in ("rows", "perturbation_error"))
    assert max(rows[1:]) <= 4 * 160 < rows[0]
    assert min(errors[1:]) >= 0.999 * errors[0]
