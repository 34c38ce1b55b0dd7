"""Kinds of output, and the objectives over them."""

import math

import planted
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background


def explain(model, objective=None, x=None, **arguments):
    x = planted.series() if x is None else x
    return CGSMaskAttribution(model, time_dim=-1, objective=objective).explain(x, **arguments)


def masks(explanations):
    return torch.stack([why.mask for why in explanations])


def forecast(x):
    """Step h of series s repeats step h + 10 of feature s."""
    return x[:, :, 10:30].mT


def test_one_step_of_a_forecast():
    assert masks(explain(forecast, target=(5, 0))).nonzero().tolist() == [[0, 0, 15], [1, 0, 15]]
    assert masks(explain(forecast, target=[(0, 1), (9, 2)])).nonzero().tolist() == [[0, 1, 10], [1, 2, 19]]
    assert masks(explain(forecast, target=(slice(0, 10), 1))).equal(planted.truth())


@pytest.mark.parametrize("model", [forecast, lambda x: x.repeat(1, 9, 1)], ids=["forecast", "wide reconstruction"])
def test_a_whole_output(model):
    x = planted.series() + 3 * planted.truth()
    for why in explain(model, x=x):
        assert why.mask[1, 10:20].all()
        assert why.score == pytest.approx((why.masked_prediction - why.prediction).square().sum().item())


@pytest.mark.parametrize("scale", [1e-20, 1e15])
def test_outputs_of_any_scale(scale):
    assert masks(explain(lambda x: scale * planted.model(x))).equal(planted.truth())


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
@pytest.mark.parametrize("ending", [torch.sigmoid, torch.clone], ids=["probability", "logit"])
@pytest.mark.parametrize("target", [None, 1, torch.tensor([1, 1])])
def test_a_binary_classifier(shape, ending, target):
    # The logit starts inside (0, 1), where it could pass for a probability.
    x = torch.ones(2, 3, 40)
    found = explain(lambda x: ending(planted.model(x) / 2 - 4.5).view(shape), "cross_entropy", x, target=target)
    assert masks(found).equal(planted.truth())
    p, q = torch.tensor([0.5, -4.5]).sigmoid()
    divergence = p * (p / q).log() + (1 - p) * ((1 - p) / (1 - q)).log()
    assert found[0].score == pytest.approx(float(divergence if target is None else (p / q).log()), rel=1e-4)


def test_label_zero_of_a_binary_classifier():
    found = explain(lambda x: 3 - planted.model(x), "cross_entropy", target=[0, 1])
    assert masks(found).sum((1, 2)).tolist() == [10, 0]


@pytest.mark.parametrize("sureness", [0.3, 2.0])
@pytest.mark.parametrize("target", [None, 0])
def test_softmax_log_softmax_and_logits_agree(sureness, target):
    def logits(x):
        return sureness * planted.classifier(x)

    found = [
        explain(lambda x, ending=ending: ending(logits(x), 1), "cross_entropy", target=target)
        for ending in (torch.softmax, torch.log_softmax, lambda z, _: z)
    ]
    for explanations in found:
        assert masks(explanations).equal(planted.truth())
        assert explanations[0].score == pytest.approx(found[2][0].score, rel=1e-4)


def test_cross_entropy_matches_torch():
    x, model = planted.series(), planted.network()
    for why in explain(model, "cross_entropy", x):
        p, q = why.prediction.log_softmax(0), why.masked_prediction.log_softmax(0)
        assert why.score == pytest.approx((p.exp() * (p - q)).sum().item(), rel=1e-3)
    for why, label in zip(explain(model, "cross_entropy", x, target=[3, 1]), torch.tensor([3, 1]), strict=True):
        before, after = (torch.nn.functional.cross_entropy(z, label) for z in (why.prediction, why.masked_prediction))
        assert why.score == pytest.approx((after - before).item(), rel=1e-3)


def test_the_drop_in_a_probability_that_rounds_to_one():
    found = explain(lambda x: (8 * planted.classifier(x)).softmax(1), target=0)
    assert masks(found).equal(planted.truth())


@pytest.mark.parametrize("classes_last", [True, False])
@pytest.mark.parametrize("target", [None, torch.zeros(2, 40, dtype=torch.long)])
def test_a_label_at_each_step(classes_last, target):
    def model(x):
        evidence = 3 * (x * planted.truth(1)).sum(1)
        return torch.stack([evidence, 0 * evidence, 0 * evidence - 1], 2 if classes_last else 1)

    found = explain(model, "cross_entropy", target=target)
    assert masks(found).equal(planted.truth())
    p, q = (z.log_softmax(int(classes_last)) for z in (found[0].prediction, found[0].masked_prediction))
    expected = (p.exp() * (p - q)) if target is None else (p - q).select(int(classes_last), 0)
    assert found[0].score == pytest.approx(expected.sum().item(), rel=1e-4)


def test_a_custom_objective():
    def model(x):
        return torch.stack([x[:, 0].sum(1), planted.model(x)], 1)

    found = explain(model, lambda original, perturbed: 7 + original[:, 1] - perturbed[:, 1])
    assert masks(found).equal(planted.truth())
    assert found[0].score == pytest.approx(found[0].prediction[1].item())
    assert masks(explain(model, lambda original, perturbed: (original - perturbed).abs(), target=1)).equal(masks(found))


def test_a_tree_ensemble_behind_numpy():
    labels = torch.arange(200) % 2
    x = planted.series(200) - 1.5 + labels.view(-1, 1, 1) * planted.truth(1)
    forest = RandomForestClassifier(20, random_state=0).fit(x.flatten(1), labels)
    (why,) = explain(lambda x: forest.predict_proba(x.flatten(1).numpy()), x=x[1:2], target=1)
    assert why.prediction[1] > 0.9
    assert why.masked_prediction[1] < 0.1
    assert why.mask[1, 10:20].sum() >= 0.7 * why.mask.sum()


def test_a_model_that_squeezes_its_batch_axis_away():
    found = explain(lambda x: planted.classifier(x).squeeze(), x=planted.series(1), perturbations_per_eval=1)
    assert masks(found).equal(planted.truth(1))


@pytest.mark.parametrize("search", ["guided", "paper"])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("fragile", [(0, slice(None)), (1, slice(15, 16))], ids=["feature", "cell"])
def test_candidates_with_broken_outputs_never_win(search, bad, fragile):
    def model(x):
        return torch.where((x[:, fragile[0], fragile[1]] == 0).any(1), bad, planted.model(x))

    found = CGSMaskAttribution(model, time_dim=-1, search=search).explain(planted.series(), 0.0)
    assert not masks(found)[:, fragile[0], fragile[1]].any()
    assert (masks(found) * planted.truth()).sum() >= (18 if search == "guided" else 12)


def test_the_cross_entropy_of_a_prediction_that_stays_certain_keeps_its_digits():
    def model(x):
        return torch.stack([40 + planted.model(x), torch.zeros(len(x))], 1)

    cgs = CGSMaskAttribution(model, time_dim=-1, objective="cross_entropy", area=10 / 120)
    (why,) = cgs.explain(planted.series(1), 0.0)
    assert why.score == pytest.approx(torch.tensor(-40.0).exp().item(), rel=1e-3, abs=0)


VOTERS = {
    "labels": lambda x: (planted.model(x) > 5).float(),
    "booleans": lambda x: planted.model(x) > 5,
    "integer labels": lambda x: (planted.model(x) > 5).long(),
    "one-hot labels": lambda x: torch.stack([planted.model(x) <= 5, planted.model(x) > 5], 1).float(),
    "a saturated sigmoid": lambda x: (50 * (planted.model(x) - 5)).sigmoid(),
}


@pytest.mark.parametrize("model", VOTERS.values(), ids=VOTERS)
@pytest.mark.parametrize("baselines", [0, Background(planted.series(8) / 10)], ids=["zero", "background"])
def test_probabilities_of_0_and_1_count_as_sure_and_no_surer(model, baselines):
    (why,) = explain(model, x=planted.series(1), baselines=baselines, class_names=["calm", "alarm"])
    assert (why.reference, why.value) == pytest.approx((-7, 7))
    assert why.probabilities(why.reference_prediction)[0, 1] < 0.001
    assert (why.mask * planted.truth(1)).sum() == why.mask.sum() > 0


def test_a_class_with_no_votes_is_not_far_from_one_with_few():
    def vote(x):  # of 30 trees, 15 read one cell and 12 another
        yes = (15 * (x[:, 0, 5] > 0) + 12 * (x[:, 2, 30] > 0)) / 30
        return torch.stack([1 - yes.double(), yes.double()], 1)

    (why,) = explain(vote, x=planted.series(1), baselines=0)
    assert (why.reference, why.value) == pytest.approx((-7, math.log(27 / 3)))


@pytest.mark.parametrize("bias", [0, -2])
def test_a_sigmoid_that_rounds_to_1_beside_true_probabilities_keeps_its_range(bias):
    (why,) = explain(
        lambda x: (2 * planted.model(x) + bias).sigmoid(), x=planted.series(1), baselines=0, class_names=[0, 1]
    )
    assert why.value > 16
    assert why.mask.equal(planted.truth(1)[0])


@pytest.mark.parametrize("classes", [1, 3])
def test_over_a_background_probabilities_are_averaged_as_log_odds(classes):
    def probabilities(x):
        logits = planted.classifier(x - 1.5)
        return logits.softmax(1) if classes > 1 else logits[:, :1].sigmoid()

    data = 4 * planted.series(4, seed=1) - 4.5
    (why,) = explain(probabilities, "cross_entropy", planted.series(1) + 1, baselines=Background(data))
    mean = planted.classifier(data - 1.5).mean(0)
    expected = mean.softmax(0) if classes > 1 else mean[:1].sigmoid()
    assert why.reference_prediction == pytest.approx(expected, abs=1e-4)
