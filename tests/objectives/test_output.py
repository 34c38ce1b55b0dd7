"""The kind of output is settled once, from the best evidence, and read as classes."""

import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution, Output
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.labels import label_names, read_labels
from captum_cgs._inputs.targets import checked_target
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.probe import probed
from captum_cgs._objectives.output import checked_output
from captum_cgs._objectives.settle import settled_output

LOGITS = torch.randn(5, 4, 6, generator=torch.Generator().manual_seed(0))
CLASSIFIER = {"objective": "cross_entropy"}


def settle(model, x=None, output=None, max_evals=None, labels=None, target=None, **evidence):
    x = planted.series() if x is None else x
    box = BlackBox(model, Batch.checked(x, -1))
    evidence |= {"labels": read_labels(labels, len(x)), "target": checked_target(target, len(x))}
    with probed(box, max_evals, 0) as predictions:
        return settled_output(box, predictions, checked_output(output), **evidence)


def logit(x):
    return planted.model(x) / 3 - 2


def small_logit(x):
    return 0.33 + planted.model(x) / 400


def label_logits(x):
    return x[:, :, 10:20].sum(2) / 3 - 1


def per_step(x):
    """(batch, 4 classes, 36 steps)"""
    return torch.cat([x, -x[:, :1]], 1)[:, :, 4:]


def quantiles(x):
    return x[:, 1, 10:16, None] + torch.tensor([-1.0, 0.0, 1.0])


@pytest.mark.parametrize(
    ("kind", "ending"), [("logits", torch.clone), ("log_probabilities", torch.log), ("probabilities", torch.clone)]
)
def test_logits_give_the_probabilities_back(kind, ending):
    outputs = LOGITS if kind == "logits" else ending(LOGITS.softmax(1))
    torch.testing.assert_close(Output(kind, 1).logits(outputs).softmax(-1), LOGITS.softmax(1).mT)
    single = LOGITS[:, 0, 0] if kind == "logits" else ending(LOGITS[:, 0, 0].sigmoid())
    for shaped in (single, single[:, None]):
        torch.testing.assert_close(Output(kind).logits(shaped).softmax(-1)[:, 0, 1], LOGITS[:, 0, 0].sigmoid())


def test_each_independent_label_keeps_its_probability():
    for kind, outputs in (("label_logits", LOGITS), ("label_probabilities", LOGITS.sigmoid())):
        torch.testing.assert_close(Output(kind, 1).logits(outputs).softmax(-1)[..., 1], LOGITS.sigmoid().flatten(1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("kind", "outputs", "expected"),
    [
        ("probabilities", [[0, 1], [1, 0]], [1, 0]),
        ("probabilities", [1, 0], [1, 0]),
        ("log_probabilities", [0, -torch.inf], [1, 0]),
        ("logits", [[-torch.inf, -300], [5, -1e9]], [1, 0]),
    ],
)
def test_certainty_stays_finite(dtype, kind, outputs, expected):
    logits = Output(kind).logits(torch.tensor(outputs, dtype=torch.float64).to(dtype))
    assert logits.isfinite().all()
    assert logits.dtype == torch.promote_types(dtype, torch.float32)
    assert logits.softmax(-1)[:, 0, 1].tolist() == pytest.approx(expected, abs=3e-3)


@pytest.mark.parametrize("kind", ["logits", "log_probabilities", "probabilities", "label_probabilities"])
def test_logits_read_no_values_and_keep_nan(kind):
    assert Output(kind).logits(torch.empty(2, 3, device="meta")).is_meta
    assert Output(kind).logits(torch.tensor([torch.nan])).isnan().any()


@pytest.mark.parametrize(
    ("output", "shape", "target", "expected"),
    [
        (Output("logits"), (2, 3), 2, [[2], [2]]),
        (Output("logits"), (2, 3), [0, -1], [[0], [2]]),
        (Output("logits"), (2, 3), [[0, 1, 0], [1, 0, 0]], [[1], [0]]),
        (Output("logits"), (2,), [True, False], [[1], [0]]),
        (Output("logits"), (2,), 0, [[0], [0]]),
        (Output("label_logits"), (2, 1), torch.tensor([[0.0], [1.0]]), [[0], [1]]),
        (Output("logits", 1), (1, 3, 2), 1, [[1, 4]]),
        (Output("logits", 1), (1, 3, 2), (2, 1), [[5]]),
        (Output("logits", 1), (1, 3, 2), torch.tensor([[2, 0]]), [[2, 3]]),
        (Output("logits", -1), (1, 2, 3), torch.tensor([[-100, 1]]), [[4]]),
        (Output("logits", -1), (1, 2, 1), torch.tensor([[1, 0]]), [[1, 2]]),
        (Output("label_logits"), (2, 3), 1, [[3], [3]]),
        (Output("label_logits"), (2, 3), torch.tensor([[1.0, 0, 1], [0, 0, 0]]), [[1, 5], [0, 2, 4]]),
    ],
)
def test_targets_choose_classes(output, shape, target, expected):
    chosen = output.chosen_classes(checked_target(target, shape[0]), shape)
    assert chosen.shape == output.logits(torch.zeros(shape)).shape
    assert [row.flatten().nonzero()[:, 0].tolist() for row in chosen] == expected


def test_labels_of_minus_one_are_not_taken_for_the_last_class():
    with pytest.raises(ValueError, match="labels are 0 and 1"):
        Output("logits").chosen_classes([-1, 1], (2,))


@pytest.mark.parametrize(
    ("model", "evidence", "kind"),
    [
        (planted.classifier, {}, "values"),
        (planted.classifier, {"target": 1}, "values"),
        (lambda x: planted.classifier(x).softmax(1), {}, "probabilities"),
        (lambda x: planted.classifier(x).div(9).bfloat16().softmax(1).float(), {}, "probabilities"),
        (lambda x: planted.classifier(x).log_softmax(1), {}, "log_probabilities"),
        (planted.classifier, CLASSIFIER, "logits"),
        (planted.classifier, {"class_names": ["a", "b", "c"]}, "logits"),
        (planted.classifier, {"class_names": ["a", "b", "c"], "output": "values"}, "values"),
        (planted.classifier, {"labels": torch.tensor([0, 2])}, "logits"),
        (planted.classifier, {"labels": torch.tensor([0.0, 1.0])}, "logits"),
        (planted.classifier, {"labels": torch.eye(3)[:2]}, "logits"),
        (planted.classifier, {"labels": ("walk", "run")}, "logits"),
        (planted.classifier, {"labels": torch.tensor([0, 15])}, "values"),
        (planted.classifier, {"labels": torch.tensor([[0, 1, 1], [0, 0, 0]])}, "values"),
        (quantiles, {"labels": torch.arange(12).view(2, 6)}, "values"),
        (quantiles, {"labels": torch.arange(12).view(2, 6) % 2}, "values"),
        (logit, {"labels": torch.tensor([0, 1])}, "values"),
        (logit, {"labels": torch.tensor([False, True])}, "logits"),
        (logit, {"class_names": ["survived", "died"]}, "logits"),
        (logit, {"class_names": ["load"]}, "values"),
        (lambda x: logit(x).sigmoid(), {}, "values"),
        (lambda x: logit(x).sigmoid(), CLASSIFIER, "probabilities"),
        (lambda x: logit(x).sigmoid(), {"labels": torch.tensor([0.0, 1.0])}, "probabilities"),
        (small_logit, CLASSIFIER, "logits"),
        (lambda x: 0.15 + logit(x).tanh() / 10, {"labels": torch.tensor([0, 1])}, "values"),
        (small_logit, {"labels": torch.tensor([0, 1])}, "values"),
        (lambda x: label_logits(x).sigmoid(), CLASSIFIER, "label_probabilities"),
        (lambda x: 0.3 + x.mean(2) / 50, CLASSIFIER, "logits"),
        (label_logits, {"target": torch.tensor([[1, 0, 1], [0, 0, 1]])}, "label_logits"),
        (label_logits, {"labels": torch.tensor([[1.0, 0, 1], [0, 0, 1]]), **CLASSIFIER}, "label_logits"),
    ],
)
def test_the_kind(model, evidence, kind):
    assert settle(model, **evidence) == Output(kind, -1)


@pytest.mark.parametrize(
    ("model", "evidence"),
    [
        (per_step, {"class_names": list("abcd")}),
        (per_step, {"labels": torch.arange(72).view(2, 36) % 4}),
        (per_step, {"target": torch.zeros(2, 36, dtype=torch.long), **CLASSIFIER}),
        (per_step, {"output": Output("logits", -2)}),
        (lambda x: per_step(x).softmax(1), {}),
        (lambda x: x.clone(), CLASSIFIER),
    ],
)
def test_the_class_axis(model, evidence):
    output = settle(model, **evidence)
    assert output.is_classifier
    assert output.class_axis == -2


@pytest.mark.parametrize(
    ("model", "evidence", "message"),
    [
        (per_step, CLASSIFIER, r"shape \(4, 36\).*which axis.*class_axis=1"),
        (lambda x: 0.35 + logit(x).tanh() / 20, CLASSIFIER, 'between 0.3 and 0.4.*output="logits"'),
        (small_logit, {"max_evals": 8, **CLASSIFIER}, "logits or probabilities"),
        (lambda x: x[:, 1], CLASSIFIER, "40 outputs for 40 steps.*label_logits"),
        (lambda x: 100 * planted.classifier(x).softmax(1), CLASSIFIER, "percentages"),
        (lambda x: planted.classifier(x).argmin(1), CLASSIFIER, "predicted classes"),
        (label_logits, {"target": torch.eye(3)[:2]}, 'output="label_logits"'),
        (logit, {"output": "probabilities"}, r"returned values from \S+ to 3"),
        (label_logits, {"output": "label_probabilities"}, 'returned values from .* pass "logits" or "label_logits"'),
        (lambda x: label_logits(x).sigmoid(), {"output": "probabilities"}, '"label_probabilities"'),
        (logit, {"output": "values", **CLASSIFIER}, "needs a classifier"),
        (logit, {"output": "softmax"}, "output is 'softmax'; expected one of"),
        (planted.classifier, {"output": Output("logits", 2)}, "class_axis is 2"),
        (logit, {"class_names": list("abc")}, "3 name.*2 class"),
        (lambda x: planted.classifier(x) - torch.tensor([0, 0, torch.inf]), {}, r'infinity.*output="logits"'),
    ],
)
def test_doubt_and_contradiction_are_errors(model, evidence, message):
    with pytest.raises(ValueError, match=message):
        settle(model, **evidence)


def test_a_dict_of_class_names_is_not_read_by_its_keys():
    with pytest.raises(TypeError, match="class_names is a dict"):
        settle(planted.classifier, class_names={0: "a", 1: "b", 2: "c"})


def test_extreme_inputs_are_counted_and_leave_codes_alone():
    x = planted.series()
    x[:, 2] = 3
    model = planted.Recorder(lambda x: logit(x).sigmoid())
    found = CGSMaskAttribution(model, time_dim=-1, max_evals=50, **CLASSIFIER).explain(x)
    assert model.rows.abs().max() > 100
    assert set(model.rows[:, 2].unique().tolist()) == {0, 3}
    assert sum(why.rows for why in found) == len(model.rows) <= 100


def test_a_sample_gets_the_same_answer_in_any_batch():
    x = torch.cat([planted.series(1), 100 * planted.series(1)])
    cgs = CGSMaskAttribution(small_logit, time_dim=-1, max_evals=60, **CLASSIFIER)
    alone, together = cgs.explain(x[:1])[0], cgs.explain(x)[0]
    assert alone.output == together.output == Output("logits", -1)
    assert alone.mask.equal(together.mask)
    for batch in (x[:1], x):
        with probed(box := BlackBox(small_logit, Batch.checked(batch, -1)), 60, 0) as predictions:
            settled_output(box, predictions, None, **CLASSIFIER)
        assert predictions.budget == 50


def test_a_multi_hot_target_explains_its_labels():
    cgs = CGSMaskAttribution(lambda x: label_logits(x).sigmoid(), time_dim=-1)
    mask = cgs.attribute(planted.series(), target=torch.tensor([[1.0, 0, 1], [0, 1, 0]]))
    assert mask[:, :, 10:20].sum(2).tolist() == mask.sum(2).tolist() == [[10, 0, 10], [0, 10, 0]]


@pytest.mark.parametrize(
    ("given", "classes", "expected"),
    [
        (torch.tensor([1, 0]), 2, ["yes", "no"]),
        (torch.tensor([[1.0], [0.0]]), 2, ["yes", "no"]),
        (torch.tensor([True, False]).numpy(), 2, ["yes", "no"]),
        (torch.eye(2).flip(0), 2, ["yes", "no"]),
        ([1, 0], 2, ["yes", "no"]),
        (("cat", "dog"), 2, ["cat", "dog"]),
        (torch.tensor([1, 15]), 2, None),
        (torch.tensor([1, 0]), 0, None),
        (torch.tensor([0.5, 1.0]), 2, None),
        (torch.tensor([torch.nan, 1.0]), 2, None),
        (torch.ones(2, 2), 2, None),
        ([torch.ones(2), None], 2, None),
        ({"y": 1}, 2, None),
    ],
)
def test_labels_by_name(given, classes, expected):
    assert label_names(read_labels(given, 2), classes, ["no", "yes"]) == expected
