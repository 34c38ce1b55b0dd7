"""The alarm, on models that are worked out by hand, and on one that learns a shortcut."""

import re

import lightning as L
import pytest
import torch
from simulated_device import DEVICE, Simulation
from sklearn.metrics import roc_auc_score
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset
from training import Events, Model, callback, loader, trainer

from captum_cgs import Output
from captum_cgs.callbacks._monitor.skill import Answers, skill_of
from captum_cgs.callbacks._monitor.telltales import telltales

NOISE = torch.randn(300, 8, 40, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(300) % 2
SIGNS = 2.0 * LABELS - 1


def alarm(folder, function, x, labels=LABELS, **settings):
    watcher = callback(
        forward_func=lambda _, *args: function(*args), **{"baselines": None, "max_evals": 150} | settings
    )
    data = DataLoader(x if labels is None else TensorDataset(x, labels), 50)
    trainer(folder, watcher, logger=False).validate(Model(), data, verbose=False)
    return watcher.alarm


def classes(log_odds):
    return torch.stack([torch.zeros_like(log_odds), log_odds], 1)


def marked(size, features=7, steps=slice(None)):
    x = NOISE.clone()
    x[:, features, steps] += size * SIGNS.view(-1, *[1] * (x[:, features].ndim - 1))
    return x


def reads_the_last(x):
    return classes(4 * x[:, 7].mean(1))


def test_it_says_what_the_skill_is_without_the_suspect(tmp_path):
    found = re.fullmatch(
        r"Check feature 7, which may give the answer away\. "
        r"Without it, the AUC on 128 other validation samples falls from 1\.00 to (.+)\.",
        alarm(tmp_path, reads_the_last, marked(1)),
    )
    assert float(found[1]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("x", "labels"),
    [
        (marked(1), torch.arange(300) // 2 % 2),
        (marked(1), 1 - LABELS),
        (marked(1), None),
        (marked(1)[:19], LABELS[:19]),
    ],
    ids=["no skill", "always wrong", "no labels", "too few samples"],
)
def test_all_the_evidence_in_one_feature_is_not_enough(tmp_path, x, labels):
    assert alarm(tmp_path, reads_the_last, x, labels) is None


def test_a_feature_that_only_tilts_the_odds_is_honest(tmp_path):
    """Its mean has an AUC of 0.8, and the model's odds are the true ones."""
    assert alarm(tmp_path, lambda x: classes(2 * 0.09 * x[:, 7].sum(1)), marked(0.09)) is None


def test_an_artefact_in_a_part_of_a_class_is_not(tmp_path):
    x = marked(0.04, slice(4))
    x[(LABELS == 1) & (torch.arange(300) % 5 < 2), 7, 20:24] += 9

    def model(x):
        return classes(0.08 * x[:, :4].sum((1, 2)) + (x[:, 7] - 4).relu().sum(1) / 2)

    assert alarm(tmp_path, model, x).startswith("Check feature 7,")


@pytest.mark.parametrize("steps", [slice(36, 40), slice(4)])
def test_a_stretch_of_time_across_features(tmp_path, steps):
    text = alarm(tmp_path, lambda x: classes(x[:, :, steps].sum((1, 2))), marked(1, slice(8), steps), max_evals=None)
    assert text.startswith(f"Check steps {steps.stop - 4}-{steps.stop - 1} of the series,")


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_length_by_class_and_not_a_gesture_that_the_model_needs_as_much(tmp_path, is_padded):
    """Either way the last quarter carries two thirds of the skill. Only padding can be read off one figure."""
    pattern = NOISE[0].sign()
    x = NOISE + 0.25 * SIGNS[:, None, None] * pattern
    if is_padded:
        x[LABELS == 1, :, 37:] = 0

    def model(x):
        ending = (
            2.0 * (x[..., 37:] == 0).float().mean((1, 2)) - 1
            if is_padded
            else (x * pattern)[..., 30:].mean((1, 2)) / 0.25
        )
        return classes(8 * ending + 4 * (x * pattern)[..., :30].mean((1, 2)) / 0.25)

    text = alarm(tmp_path, model, x)
    assert re.match(r"Check steps 3\d-39 of the series,", text) if is_padded else text is None


def test_a_telltale_that_the_model_ignores_is_no_alarm(tmp_path):
    x = marked(3) + 0.2 * SIGNS[:, None, None]
    assert alarm(tmp_path, lambda x: classes(x[:, :7].sum((1, 2)) / 10), x) is None


def test_the_last_steps_are_honest_if_those_before_would_do(tmp_path):
    assert alarm(tmp_path, lambda x: classes(x[:, :, 36:].sum((1, 2))), marked(1, slice(8)), max_evals=None) is None


@pytest.mark.parametrize(("steps", "is_raised"), [(slice(20, 23), True), (slice(20, 29), False)])
def test_in_a_lone_feature_only_a_brief_stretch_is_suspect(tmp_path, steps, is_raised):
    text = alarm(tmp_path, lambda x: classes(x[:, 0, steps].sum(1)), marked(3, 7, steps)[:, 7:])
    assert bool(text) == is_raised


def smoothed(x):
    weights = 0.5 ** torch.arange(x.shape[2], 0, -1)
    return x[:, 0] @ weights


WALKS = NOISE.cumsum(2)
WAVES = (torch.arange(40) * torch.pi / 6 + 9 * NOISE[:, :, :1]).sin()
SEASONS, SHOPS = WAVES + NOISE / 20, NOISE + 10 * NOISE[:, :, :1].roll(1, 0)


@pytest.mark.parametrize("features", [1, 8])
@pytest.mark.parametrize(
    ("series", "model", "targets"),
    [
        (WALKS, smoothed, WALKS[:, 0, 36]),
        (WALKS, smoothed, 5 + 100 * WALKS[:, 0, 39]),
        (SEASONS, lambda x: x[:, 0, -9], SEASONS[:, 0, 39]),
        (WAVES, lambda x: x[:, 0, -12:-8], WAVES[:, 0, 36:]),
        (SHOPS, lambda x: x[:, 0].mean(1), SHOPS[:, 0, 36]),
        (WALKS.cumsum(2), lambda x: x[:, 0, -1] - x[:, 0, -2], WALKS[:, 0, 36]),
    ],
    ids=["next step", "later step in other units", "season", "horizon without noise", "level", "change"],
)
def test_a_forecaster_may_lean_on_its_own_series(tmp_path, series, model, targets, features):
    assert alarm(tmp_path, model, series[:, :features, :36], targets) is None


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_channel_that_holds_the_target_throughout(tmp_path, noise):
    x, targets = NOISE.clone(), NOISE[:, 0, 0].roll(1)
    x[:, 7] = targets[:, None] + noise * x[:, 7]
    assert alarm(tmp_path, lambda x: x[:, 7].mean(1), x, targets).startswith("Check feature 7,")


@pytest.mark.parametrize(
    ("model", "labels", "output"),
    [
        (lambda x: 4 * x[:, 7].mean(1).view(-1, 1) * torch.tensor([1, -1]), torch.eye(2)[1 - LABELS], "label_logits"),
        (lambda x: classes(4 * x[:, 7].flatten()).view(-1, 40, 2), LABELS[:, None].repeat(1, 40), Output("logits", -1)),
        (lambda x: reads_the_last(x).softmax(1), LABELS, "probabilities"),
    ],
    ids=["independent labels", "a class at each step", "probabilities"],
)
def test_other_kinds_of_output(tmp_path, model, labels, output):
    assert alarm(tmp_path, model, marked(2), labels, output=output).startswith("Check feature 7,")


@pytest.mark.parametrize("named", [{}, {"output_name": "feature 0"}])
def test_a_covariate_that_holds_the_future_is_a_leak(tmp_path, named):
    x = WALKS[:, :, :-1].clone()
    x[:, 3] = WALKS[:, 0, 1:]
    text = alarm(tmp_path, lambda x: x[:, 3, -1], x, WALKS[:, 0, -1], **named)
    assert text.startswith("Check feature 3,")
    assert "correlation with the labels on 128 other validation samples falls from 1.00" in text


def test_a_static_value_that_holds_the_target(tmp_path):
    data = TensorDataset(NOISE[:, :2], NOISE[:, 2, :3], NOISE[:, 2, 1] + NOISE[:, 3, 0] / 5)
    settings = {"batch_to_inputs": {"inputs": [0, 1], "labels": 2}, "time_dim": (-1, None), "baselines": None}
    watcher = callback(forward_func=lambda _, x, static: static[:, 1], feature_names=[*"abcde"], **settings)
    trainer(tmp_path, watcher).validate(Model(), DataLoader(data, 50), verbose=False)
    assert watcher.alarm.startswith("Check d,")


def test_swaps_reach_across_sorted_batches_of_other_lengths_and_leave_padding_alone(tmp_path):
    def collate(pairs):
        x = pad_sequence([series.T for series, _ in pairs], batch_first=True, padding_value=-99).mT
        lengths, labels = torch.tensor([(series.shape[1], label) for series, label in pairs]).T
        return {"x": x, "y": labels, "lengths": lengths, "real": x != -99}

    def model(_, x, lengths):
        assert torch.equal(x != -99, (torch.arange(x.shape[2]) < lengths[:, None, None]).expand_as(x))
        return reads_the_last(x[..., :20])

    pairs = sorted(((x[:, : 20 + n % 19], n % 2) for n, x in enumerate(marked(1)[:40])), key=lambda pair: pair[1])
    reader = {"inputs": "x", "labels": "y", "additional_forward_args": "lengths", "maskable": "real"}
    watcher = callback(forward_func=model, batch_to_inputs=reader, baselines=None, max_evals=100)
    trainer(tmp_path, watcher).validate(Model(), DataLoader(pairs, 4, collate_fn=collate), verbose=False)
    assert watcher.alarm.startswith("Check feature 7,")


@pytest.mark.parametrize("is_resumed", [False, True])
def test_an_alarm_that_ends_is_withdrawn_once(tmp_path, is_resumed):
    def model(module, x):
        return classes(x[:, :, 36:].sum((1, 2)) if module.current_epoch == 1 else x[:, :, :20].sum((1, 2)))

    data, checkpoint = DataLoader(TensorDataset(marked(1, slice(8), slice(36, 40)), LABELS), 100), None
    for epochs in (2, 4) if is_resumed else (4,):
        run = trainer(tmp_path, watcher := callback(forward_func=model, max_evals=300), max_epochs=epochs)
        run.fit(Model(), loader(), data, ckpt_path=checkpoint)
        run.save_checkpoint(checkpoint := tmp_path / "last.ckpt")
    raised, withdrawn = Events(tmp_path).texts("cgs/alarm")
    place = re.match(r"Check (steps .+?),", raised)[1]
    assert (withdrawn.strip(), watcher.alarm) == (f"No alarm. The one on {place} is withdrawn.", None)


def test_a_suspect_is_cleared_on_few_rows(tmp_path):
    rows = []

    def model(module, x):
        rows.append(len(x) * module.current_epoch)
        return reads_the_last(x)

    data = DataLoader(TensorDataset(NOISE, LABELS), 100)
    trainer(tmp_path, callback(forward_func=model)).fit(Model(), loader(), data)
    assert 32 <= sum(rows) - Events(tmp_path).scalars("cgs/rows")[1] <= 3 * 32


@pytest.mark.parametrize(
    ("plant", "found"),
    [
        (lambda x: x, []),
        (lambda x: x[:, 2].add_(2 * SIGNS[:128, None]), [2]),
        (lambda x: x[1::4, 2, 7].add_(9), [2]),
        (lambda x: (x[1::4, 2, 7].add_(9), x[0, 2, 7].add_(9)), [2]),
        (lambda x: x[::2, 2].mul_(3), [2]),
        (lambda x: x[::2, 2, 20:].copy_(x[::2, 2, 19, None]), [2]),
        (lambda x: x[::2, :, 38:].zero_(), [range(30, 40)]),
        (lambda x: x[::2, :, 38:].fill_(torch.nan), []),
        (lambda x: x.add_(2 * SIGNS[:128, None, None]), []),
    ],
    ids=["noise", "level", "spike", "one stray spike", "spread", "stuck", "padding", "declared padding", "all alike"],
)
def test_telltales_stand_out_from_their_like_in_any_units(plant, found):
    plant(x := NOISE[:128].clone())
    units, static = 10.0 ** torch.arange(8)[:, None], NOISE[128:256, :2, :1]
    assert telltales([x * units, static], LABELS[:128].tolist())[:1] == found
    assert telltales([x * units, static], [None] * 128) == []


def test_the_auc_is_scikit_learns():
    log_odds = NOISE[:, 0, 0].double() + LABELS
    skill = skill_of(Answers(classes(log_odds).log_softmax(1), torch.eye(2).double()[LABELS]), Output("logits"))
    assert skill.value == pytest.approx(roc_auc_score(LABELS, log_odds))


class Linear(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.drop = torch.nn.Dropout(0.1)
        self.net = torch.nn.Sequential(torch.nn.AvgPool1d(4), torch.nn.Flatten(), torch.nn.Linear(80, 2))

    def forward(self, x):
        return self.net(self.drop(x))

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 0.05, weight_decay=0.1, eps=0.1)


@pytest.mark.parametrize("flagged", [1, 0, None])
def test_a_learnt_flag_on_either_class_and_the_same_weights(tmp_path, flagged):
    labels = (torch.arange(300) % 100 >= 86).long()
    x = NOISE / 4 + 0.05 * labels[:, None, None]
    x[:, 7] = 0
    if flagged is not None:
        x[labels == flagged, 7, -6:] = 3

    def weights(*callbacks):
        torch.manual_seed(0)
        loaders = (DataLoader(TensorDataset(x[rows], labels[rows]), 50) for rows in (slice(200), slice(200, 300)))
        trainer(tmp_path, *callbacks, max_epochs=9).fit(model := Linear(), *loaders)
        return model.state_dict()

    watcher = callback(baselines=None, feature_names=[*"abcdefg", "flag"], every_n_epochs=3)
    torch.testing.assert_close(weights(watcher), weights(), rtol=0, atol=0)
    events = Events(tmp_path)
    if flagged is None:
        assert (watcher.alarm, events.texts("cgs/alarm"), events.scalars("cgs/share/flag")) == (None, [], [0, 0, 0])
    else:
        assert events.scalars("cgs/share/flag")[-1] == events.scalars("cgs/top_share")[-1] > 0.6
        assert watcher.alarm.startswith("Check flag")
        assert events.texts("cgs/alarm")[-1].strip() == watcher.alarm


@pytest.mark.parametrize("like", ["deterministic cuda", "mps"])
def test_on_a_device_that_lacks_some_operations(tmp_path, request, like):
    class Moving(Model):
        def transfer_batch_to_device(self, batch, device, dataloader_idx):
            return batch if self.training else [tensor.to(DEVICE) for tensor in batch]

    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    watcher, data = (
        callback(forward_func=lambda _, x: reads_the_last(x), baselines=None),
        TensorDataset(marked(1), LABELS),
    )
    with Simulation(like):
        trainer(tmp_path, watcher, deterministic=True, max_epochs=1).fit(Moving(), loader(), DataLoader(data, 100))
    assert watcher.alarm.startswith("Check feature 7,")
