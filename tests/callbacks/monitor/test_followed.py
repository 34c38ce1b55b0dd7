"""Which samples the callback follows, and how it reads their labels."""

import planted
import pytest
import torch
from torch.utils.data import DataLoader
from training import Model, callback, followed, trainer

X = planted.series(40)
LEVEL = X[:, 1, 10:20].sum(1)


def validate(folder, x, labels, function=None, batch_size=8, **settings):
    watcher = callback(forward_func=function and (lambda module, x: function(x)), **{"max_evals": 8} | settings)
    data = list(x) if labels is None else list(zip(x, labels, strict=True))
    trainer(folder, watcher, logger=False).validate(Model(), DataLoader(data, batch_size), verbose=False)
    return watcher


def two_logits(x):
    return torch.stack([torch.zeros(len(x)), planted.model(x) - 15], 1)


@pytest.mark.parametrize(
    "form",
    [
        lambda y: y,
        lambda y: y.float(),
        lambda y: y.bool(),
        lambda y: torch.eye(2)[y],
        lambda y: [["low", "high"][label] for label in y],
    ],
)
def test_labels_of_any_form_give_both_classes_and_the_most_wrong_sample(tmp_path, form):
    labels = (LEVEL > 16).long()
    labels[LEVEL.argmax()] = 0
    watcher = validate(tmp_path, X, form(labels), two_logits, class_names=["low", "high"])
    rows = followed(watcher, X)
    assert [why.label for why in watcher.explanations] == [["low", "high"][labels[row]] for row in rows]
    assert set(labels[rows[:3]].tolist()) == {0, 1}
    assert rows[3] == LEVEL.argmax()


def test_a_rare_class_at_the_end_of_many_samples(tmp_path):
    x, labels = planted.series(1500), torch.tensor([0] * 1490 + [1] * 9 + [2])
    assert {why.label for why in validate(tmp_path, x, labels, batch_size=100).explanations} == {"0", "1", "2"}


def test_with_more_classes_than_samples_none_comes_twice(tmp_path):
    watcher = validate(tmp_path, X, torch.arange(40) % 10, lambda x: x[:, 1, 10:20])
    assert len({why.label for why in watcher.explanations}) == 4


def test_an_artefact_in_a_part_of_a_class_is_among_them(tmp_path):
    x, labels = planted.series(200), (torch.arange(200) < 50).long()
    x[:15, 2, 30] += 3
    assert min(followed(validate(tmp_path, x, labels, two_logits, num_samples=3), x)[:2]) < 15


@pytest.mark.parametrize("has_labels", [False, True])
def test_the_range_of_a_regression(tmp_path, has_labels):
    targets, middling = LEVEL.clone(), int(LEVEL.argsort()[12])
    targets[middling] += 0.3
    rows = followed(validate(tmp_path, X, targets if has_labels else None, planted.model), X)
    assert {int(LEVEL.argmin()), int(LEVEL.argmax())} < set(rows)
    assert rows[3] == (middling if has_labels else LEVEL.argmax())


def test_the_order_of_the_data_changes_nothing(tmp_path):
    x, labels = planted.series(600), torch.arange(600) % 3
    forward, backward = validate(tmp_path, x, labels, None, 64), validate(tmp_path, x.flip(0), labels.flip(0), None, 50)
    assert followed(forward, x) == followed(backward, x)


def test_a_sample_that_gives_nan_is_passed_over(tmp_path):
    x = X[:5].clone()
    x[2, 1, 12] = torch.nan
    watcher = validate(tmp_path, x, torch.arange(5) % 3, baselines=None)
    assert [bool(why.prediction.isfinite().all()) for why in watcher.explanations] == [True] * 4


def quantiles(x):
    return planted.model(x)[:, None, None] + torch.arange(6.0)[:, None] + torch.tensor([-1.0, 0, 1])


@pytest.mark.parametrize(
    ("function", "labels"),
    [
        (quantiles, torch.arange(240).reshape(40, 6) % 3),
        (planted.model, torch.tensor([0, 1] * 10 + [4, 7] * 10)),
        (lambda x: planted.model(x)[:, None] + torch.tensor([0.0, 1]), torch.tensor([0, 1] * 10 + [15, 1] * 10)),
    ],
)
def test_whole_numbers_are_not_taken_for_classes(tmp_path, function, labels):
    for why in validate(tmp_path, X, labels, function, max_evals=None).explanations:
        assert why.output.kind == "values"
        assert torch.equal(why.mask, planted.truth(1)[0])
