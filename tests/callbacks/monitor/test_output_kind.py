"""The kind of output may show only once the model has learnt."""

import planted
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset
from training import Model, callback, trainer


class FlatAtFirst(Model):
    def forward(self, x):
        logit = super().forward(x)[:, 0]
        return logit.sigmoid() if self.current_epoch == 0 else logit

    def training_step(self, batch):
        return self(batch[0]).mean()


def test_a_logit_that_began_within_zero_and_one_is_read_as_a_logit_later(tmp_path):
    data = DataLoader(TensorDataset(planted.series(8), torch.arange(8) % 2), 4)
    watcher = callback(class_names=["calm", "alarm"])
    trainer(tmp_path, watcher).fit(FlatAtFirst(), data, data)
    assert {why.output.kind for why in watcher.explanations} == {"logits"}
    assert watcher.explanations[0].prediction > 1


def fit_head(folder, second, dtype, **settings):
    def head(module, x):
        return torch.stack([planted.model(x) / 30, second(x[:, 0, :5].sum(1) - 7)], 1)

    data = DataLoader(TensorDataset(planted.series(8), (torch.arange(8) % 2).to(dtype)), 4)
    watcher = callback(forward_func=head, **settings)
    trainer(folder, watcher, max_epochs=1).validate(Model(), data, verbose=False)
    return {why.output.kind for why in watcher.explanations}


@pytest.mark.parametrize(
    ("second", "dtype"),
    [(torch.nn.Softplus(), torch.int64), (torch.exp, torch.int64), (torch.clone, torch.float32)],
    ids=["softplus", "exp", "log-variance"],
)
def test_a_head_of_mean_and_variance_is_asked_about(tmp_path, second, dtype):
    with pytest.raises(ValueError, match=r'mean and a variance.*output="values"'):
        fit_head(tmp_path, second, dtype)
    assert fit_head(tmp_path, second, dtype, output="values") == {"values"}


@pytest.mark.parametrize("second", [torch.clone, lambda z: z.abs() + 1, lambda z: z.tanh() + 1.5, torch.zeros_like])
def test_two_logits_are_not(tmp_path, second):
    assert fit_head(tmp_path, second, torch.int64) == {"logits"}


@pytest.mark.parametrize("batch_size", [4, 32])
def test_a_mean_and_log_variance_that_fit_integer_labels_are_asked_about(tmp_path, batch_size):
    def head(module, x):  # a mean and a log-variance
        return torch.stack([(planted.model(x) - 15) / 12, -x[:, 0, :2].mean(1)], 1)

    labels = torch.arange(32) % 2
    data = DataLoader(TensorDataset(planted.series(32) + labels[:, None, None], labels), batch_size)
    with pytest.raises(ValueError, match=r'mean and a variance.*output="values"'):
        trainer(tmp_path, callback(forward_func=head)).validate(Model(), data, verbose=False)

    watcher = callback(forward_func=lambda module, x: head(module, x).flip(1))  # these may be logits
    trainer(tmp_path, watcher).validate(Model(), data, verbose=False)
    assert {why.output.kind for why in watcher.explanations} == {"logits"}


def test_with_an_area_labels_make_probabilities_score_by_class(tmp_path):
    data = DataLoader(TensorDataset(planted.series(8), torch.arange(8) % 2), 4)
    watcher = callback(forward_func=lambda module, x: planted.classifier(x).softmax(1), area=0.1)
    trainer(tmp_path, watcher).validate(Model(), data, verbose=False)
    assert {why.objective for why in watcher.explanations} == {"cross_entropy"}
