"""CGSMaskCallback in a real Trainer, with real event files read back."""

import gc
import pickle
import sys
import tracemalloc

import lightning.pytorch as L
import planted
import pytest
import pytorch_lightning
import torch
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.cli import LightningCLI
from torch.utils.data import DataLoader
from training import Events, Model, Steps, assert_planted_masks, callback, followed, loader, mask_in, trainer

from captum_cgs.baselines import Background
from captum_cgs.callbacks import CGSMaskCallback

SCALARS = ["discreteness", "entropy", "averaged_entropy", "perturbation_error", "area", "rows", "seconds"]
SCALARS += ["top_share", "top_stretch_share", "with_doubts", "share/$a", "share/b c", "share/温度"]


def test_it_logs_pictures_and_scalars(tmp_path):
    watcher = callback(feature_names=["$a", "b\nc", "温度"], class_names=["x", "y", "z"])
    trainer(tmp_path, watcher).fit(Model(), loader(), loader())
    events = Events(tmp_path)
    assert events.image_tags == {"cgs/0_overview", "cgs/1_samples", "cgs/feature_shares"} | {
        f"cgs/{kind}/{i}" for kind in ("mask", "series") for i in range(4)
    }
    for tag in [*events.image_tags, *(f"cgs/{name}" for name in SCALARS)]:
        assert events.steps(tag) == [1, 3]  # and nothing from the sanity check
    assert_planted_masks(tmp_path, 2)
    assert [events.scalars(f"cgs/{name}") for name in ("discreteness", "entropy", "overlap")] == [[2, 2], [0, 0], [1]]
    assert {why.label for why in watcher.explanations} == set("xyz")


def test_the_mask_follows_when_the_model_changes_its_mind(tmp_path):
    class Fickle(Model):
        def forward(self, x):
            return super().forward(x.roll(self.current_epoch // 2, 1)) + 1e-3 * x.sum(2)

    watcher = callback(area=10 / 120)
    trainer(tmp_path, watcher, max_epochs=4).fit(Fickle(), loader(), loader())
    events = Events(tmp_path)
    for sample in range(4):
        assert [mask_in(mask)[:, 10:20].sum(1).argmax() for mask in events.images(f"cgs/mask/{sample}")] == [1, 1, 0, 0]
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

    noisy = callback(
        baselines=None, max_evals=60, batch_to_inputs=lambda batch: batch[0] + 0 * torch.rand(1), **schedule
    )
    torch.testing.assert_close(weights(noisy), weights(), rtol=0, atol=0)
    assert len(noisy.explanations) == 4


def test_a_frozen_submodule_stays_in_eval_mode(tmp_path):
    model = Model()
    model.head.eval()
    trainer(tmp_path, callback(every_n_steps=1, max_evals=8)).fit(model, loader(), loader())
    assert (model.drop.training, model.head.training) == (True, False)


@pytest.mark.parametrize(
    ("schedule", "settings", "steps"),
    [
        ({"every_n_epochs": 2}, {}, [3, 7]),
        ({"every_n_epochs": 3}, {"max_epochs": 12, "check_val_every_n_epoch": 5}, [9, 19]),
        ({"every_n_epochs": 3}, {"max_epochs": 8, "check_val_every_n_epoch": 2}, [7, 11]),
        ({"every_n_steps": 1}, {"max_epochs": 2, "num_sanity_val_steps": 0}, [0, 1, 2, 3]),
        ({"every_n_steps": 3}, {}, [2, 5]),
        ({"every_n_steps": 2}, {"accumulate_grad_batches": 2}, [1, 3]),
        ({}, {"max_epochs": 1, "val_check_interval": 1}, [0, 1]),
    ],
)
def test_schedules(tmp_path, schedule, settings, steps):
    trainer(tmp_path, callback(**schedule, max_evals=8), **{"max_epochs": 4} | settings).fit(
        Model(), loader(), loader()
    )
    assert Events(tmp_path).steps("cgs/series/3") == steps


def test_validate_and_then_fit_and_then_other_data(tmp_path):
    watcher, model = callback(), Model()
    run = trainer(tmp_path, watcher)
    run.validate(model, loader(), verbose=False)
    run.fit(model, loader(), loader())
    assert Events(tmp_path).steps("cgs/mask/0") == [0, 1, 3]
    run.validate(model, loader(seed=5), verbose=False)
    assert len(set(followed(watcher, planted.series(8, 5)))) == 4


def test_the_chosen_one_of_several_loaders(tmp_path):
    watcher = callback(dataloader_idx=1)
    trainer(tmp_path, watcher).fit(Model(), loader(), [loader(), loader(seed=5)])
    assert len(set(followed(watcher, planted.series(8, 5)))) == 4


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true", "64-true"])
def test_precisions(tmp_path, precision):
    watcher = callback()
    trainer(tmp_path, watcher, precision=precision).fit(Model(), loader(), loader())
    assert watcher.explanations[0].prediction.dtype == (torch.bfloat16 if "bf16" in precision else torch.float64)
    assert_planted_masks(tmp_path, 2)


def test_the_pytorch_lightning_namespace(tmp_path):
    class OldModel(Steps, pytorch_lightning.LightningModule):
        pass

    watcher = callback()
    assert isinstance(watcher, pytorch_lightning.Callback)
    trainer(tmp_path, watcher, namespace=pytorch_lightning).fit(OldModel(), loader(), loader())
    assert_planted_masks(tmp_path, 2)


def test_the_same_samples_from_small_shuffled_batches(tmp_path):
    watcher, seen = callback(), []
    note = LambdaCallback(on_train_epoch_end=lambda *_: seen.append(followed(watcher, planted.series(20))))
    trainer(tmp_path, watcher, note, max_epochs=3).fit(Model(), loader(), loader(20, 3, shuffle=True))
    assert len(set(seen[0])) == 4
    assert seen[0] == seen[2]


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
        ((X, Y + 30, Y), TakesMore, {"batch_to_inputs": {"inputs": 0, "additional_forward_args": 1, "labels": -1}}),
        (({"x": X}, Y), Model, {"batch_to_inputs": "0.x"}),
        ({"x": X, "age": X[:, 0, :2]}, TakesMore, {"batch_to_inputs": ["x", "age"], "time_dim": (-1, None)}),
    ],
)
def test_batches_that_need_keys_or_one_short_function(tmp_path, batch, model, settings):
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


def test_each_batch_keeps_a_background_of_its_own(tmp_path):
    def reader(batch):
        return {"inputs": batch[0], "baselines": Background(batch[0].mean().expand(2, 3, 40) - batch[1])}

    watcher = callback(batch_to_inputs=reader)
    trainer(tmp_path, watcher).validate(Model(), DataLoader([(X[:2], 1), (X[2:], 2)], None), verbose=False)
    for why in watcher.explanations:
        torch.testing.assert_close(why.reference_prediction, Model().eval()(why.baselines[None].clone())[0])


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
        (Model, {"batch_to_inputs": {"inputs": "x"}}, r"batch_to_inputs names 'x'.*\(Tensor, Tensor\)"),
        (Model, {"forward_func": "encoder"}, "forward_func names 'encoder'"),
        (Model, {"output_key": "logits"}, "output_key names 'logits'"),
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


@pytest.mark.parametrize(("epoch", "steps"), [(2, [1, 3]), (0, [])])
def test_training_goes_on_when_the_model_diverges(tmp_path, recwarn, epoch, steps):
    class Diverging(Model):
        def forward(self, x):
            return super().forward(x) * (torch.nan if self.current_epoch >= epoch else 1)

    run = trainer(tmp_path, callback(), max_epochs=5)
    run.fit(Diverging(), loader(), loader())
    assert run.global_step == 10
    assert len([each for each in recwarn if "CGSMaskCallback skips" in str(each.message)]) == 1
    assert (Events(tmp_path).steps("cgs/area") if steps else list(Events(tmp_path).image_tags)) == steps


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


class Wordy(Model):
    def answer(self, x):
        return {"hidden": x, "heads": (None, self(x))}


def test_keys_name_the_parts_so_that_it_pickles_before_and_after_a_run(tmp_path):
    watcher = callback(batch_to_inputs={"inputs": 0, "labels": 1}, forward_func="answer", output_key="heads.1")
    watcher = pickle.loads(pickle.dumps(watcher))
    trainer(tmp_path, watcher).fit(Wordy(), loader(), loader())
    assert_planted_masks(tmp_path, 2)
    assert str(pickle.loads(pickle.dumps(watcher)).explanations[0]) == str(watcher.explanations[0])


def test_memory_is_flat_over_50_explanations(tmp_path):
    sizes = {}

    def measure(run, *_):
        if run.global_step in (25, 50):
            gc.collect()
            tracemalloc.start()
            sizes[run.global_step] = tracemalloc.get_traced_memory()[0], len(gc.get_objects())

    watcher = callback(every_n_steps=1, num_samples=1, max_evals=12)
    try:
        run = trainer(tmp_path, watcher, LambdaCallback(on_train_batch_end=measure), max_epochs=1)
        run.fit(Model(), loader(50, 1), loader())
    finally:
        tracemalloc.stop()
    assert len(Events(tmp_path).steps("cgs/series/0")) == 50
    assert sizes[50][0] < 1_000_000
    assert sizes[50][1] - sizes[25][1] < 250


def test_later_searches_of_an_area_build_on_the_first(tmp_path):
    net = planted.network()
    watcher = callback(forward_func=lambda module, x: net(x - 1.5), area=0.2)
    trainer(tmp_path, watcher, max_epochs=3).fit(Model(), loader(), loader())
    rows, errors = (Events(tmp_path).scalars(f"cgs/{name}") for name in ("rows", "perturbation_error"))
    assert max(rows[1:]) < 0.75 * rows[0]
    assert min(errors[1:]) >= 0.8 * errors[0]


@pytest.mark.skipif(not hasattr(L.callbacks, "WeightAveraging"), reason="new in Lightning 2.6")
@pytest.mark.parametrize("order", [1, -1])
def test_the_validated_weights_are_explained(tmp_path, order):
    class Noting(Model):
        def validation_step(self, batch):
            self.validated = self(planted.series(8))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    watcher, model = callback(), Noting()
    trainer(tmp_path, *[L.callbacks.WeightAveraging(), watcher][::order]).fit(model, loader(), loader())
    explained = torch.stack([why.prediction for why in watcher.explanations])
    torch.testing.assert_close(explained, model.validated[followed(watcher, planted.series(8))])


def test_curves_line_up_with_the_validation_loss_under_two_optimisers(tmp_path):
    class TwoOptimisers(Model):
        def __init__(self):
            super().__init__()
            self.automatic_optimization = False

        def configure_optimizers(self):
            return [torch.optim.SGD([weight], 1e-3) for weight in self.parameters()]

        def training_step(self, batch):
            self.manual_backward(super().training_step(batch))
            for optimiser in self.optimizers():
                optimiser.step()

        def validation_step(self, batch):
            self.log("val_loss", 1.0)

    trainer(tmp_path, callback()).fit(TwoOptimisers(), loader(16), loader())
    assert [Events(tmp_path).steps(tag) for tag in ("val_loss", "cgs/area", "cgs/series/0")] == [[3, 7]] * 3


@pytest.mark.parametrize(("cap", "memory", "largest"), [(None, 99, 20), (10, 99, 10), (None, 7, 5)])
def test_calls_come_in_sizes_that_fit(tmp_path, cap, memory, largest):
    sizes = set()

    def forward(module, x):
        if len(x) > memory:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory")
        sizes.add(len(x))
        return module(x)

    trainer(tmp_path, callback(forward_func=forward, rows_per_call=cap)).fit(Model(), loader(), loader(50, 20))
    assert_planted_masks(tmp_path, 2)
    assert largest - 1 <= max(sizes) <= min(cap or 20, memory)


class OnDevice(torch.Tensor):
    """Stands in for a tensor on a GPU: what is computed from it stays there, until it is moved."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        is_moved = function is torch.Tensor.cpu or (function is torch.Tensor.to and args[1:2] == ("cpu",))
        return result.as_subclass(torch.Tensor) if is_moved else result

    def __reduce_ex__(self, protocol):
        raise AssertionError("a tensor on the device was pickled")


def test_processes_send_each_other_only_cpu_tensors(tmp_path, monkeypatch):
    class Moving(Model):
        def transfer_batch_to_device(self, batch, device, dataloader_idx):
            return [tensor.as_subclass(OnDevice) for tensor in batch]

    sent = []
    for module in ("_processes", "_monitor.watch"):
        gather = lambda _, value: [sent.append(pickle.dumps(value)) or value]  # noqa: E731
        monkeypatch.setattr(f"captum_cgs.callbacks.{module}.from_all", gather)
    watcher = callback(baselines=None)
    trainer(tmp_path, watcher).validate(Moving(), loader(), verbose=False)
    assert len(watcher.explanations) == 4
    assert len(sent) >= 3
