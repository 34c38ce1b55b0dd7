"""The least change, against answers worked out by hand or by brute force."""

import itertools
import json

import numpy as np
import pytest
import torch

from captum_cgs import CGSMaskAttribution
from captum_cgs._questions.blocks import Blocks
from captum_cgs.baselines import Background
from captum_cgs.search._space import Space


def least(model, inputs, baselines=0, settings=None, **arguments):
    return CGSMaskAttribution(model, time_dim=-1, **settings or {}).least_change(inputs, baselines, **arguments)[0]


def spans(why):
    return sorted((each.feature, each.start, each.stop) for each in why.strips)


def weighted(x):
    """On ones: 12 from four cells, and 15 from thirty."""
    return 3 * x[:, 1, 10:14].sum(1) + x[:, 0, :30].sum(1) / 2


ONES = torch.ones(1, 2, 40)


def test_four_cells_suffice_where_the_evidence_is_thirty_four():
    why = least(weighted, ONES, below=15.2, feature_names=["pulse", "lactate"], output_name="risk")
    assert spans(why) == [(1, 10, 14)]
    assert (why.value, why.masked_value, why.strips[0].contribution, why.rest) == (27, 15, 12, 0)
    assert weighted(why.masked_inputs[None]) == why.masked_prediction == 15
    assert why.summary == (
        "With lactate at steps 10-13 set to 0 (from 1), risk is 15, not 27. This is about the model, and is not advice."
    )
    assert why.describe(why.strips[0]) == "Setting lactate at steps 10-13 to 0 in place of 1 moves risk by -12."
    assert json.loads(json.dumps(why.to_dict()))["strips"][0]["what"] == "0 in place of 1"
    assert str(why).endswith("It sets 4 cells to those of the baseline; masked_inputs holds each value.")
    assert why.plot().axes


def test_reaching_the_bound_is_not_passing_it():
    assert least(weighted, ONES, below=15).mask.sum() == 5


def test_above_leaves_alone_what_would_push_back():
    why = least(lambda x: x[:, 0, :5].sum(1) - x[:, 1, 20:23].sum(1), ONES, above=4.5)
    assert spans(why) == [(1, 20, 23)]  # though replacing everything gives 0


def test_it_keeps_to_maskable_and_says_when_that_is_not_enough():
    maskable = torch.tensor([[True], [False]])
    why = least(weighted, ONES, below=22.2, maskable=maskable)
    assert (why.mask[0].sum(), why.mask[1].sum(), len(why.strips)) == (10, 0, 1)
    none = least(weighted, ONES, below=10, maskable=maskable)
    assert not none.strips
    assert not none.question.is_found
    assert none.masked_inputs.equal(ONES[0])
    assert none.summary.startswith(
        "No change was found that goes below 10: the output is 27, and came no nearer than 12."
    )
    assert "maskable" in none.doubts[0]


def test_a_sample_that_is_there_already_needs_no_change():
    why = least(weighted, ONES, below=30)
    assert why.summary == "No change is needed: the output is 27, which is below 30 already."
    assert why.question.is_found


def test_both_peaks_of_a_maximum_go_in_a_long_series():
    inputs = torch.zeros(1, 2, 5000)
    inputs[0, 0, 700:703], inputs[0, 1, 4000] = 5, 4
    assert spans(least(lambda x: x.amax((1, 2)), inputs, below=1)) == [(0, 700, 703), (1, 4000, 4001)]


def three_classes(x):
    """On ones: 10, 6.5 and 0.5."""
    return torch.stack([x[:, 0, :10].sum(1), 6.5 + 0 * x[:, 0, 0], 20.5 - 20 * x[:, 1, 30]], 1)


@pytest.mark.parametrize("model", [three_classes, lambda x: three_classes(x).softmax(1)])
def test_with_no_bound_the_class_changes(model):
    why = least(model, ONES, class_names=["a", "b", "c"])
    assert spans(why) == [(1, 30, 31)]
    assert "the model predicts c (over 99.9%), not a (97%)" in why.summary
    wanted = least(model, ONES, target=1)
    assert (wanted.mask.sum(), model(wanted.masked_inputs[None]).argmax()) == (4, 1)


def test_a_bound_on_a_classifier_is_a_probability():
    why = least(lambda x: weighted(x) - 20, ONES, below=0.5, class_names=["well", "ill"])
    assert why.mask.sum() == 3
    assert "the probability of ill is 12%, not over 99.9%" in why.summary


def test_new_values_are_those_of_one_real_sample_and_never_missing():
    data = 0.5 + torch.rand(6, 2, 40, generator=torch.Generator().manual_seed(0)) / 2
    data[4, 1] -= 0.5
    data[5, 1] = torch.nan
    why = least(lambda x: weighted(x.nan_to_num(-9)), ONES, Background(data), below=21)
    assert why.draws == (4,)
    assert why.masked_inputs.equal(torch.where(why.mask > 0, data[4], ONES[0]))
    assert weighted(why.masked_inputs[None]) < 21


@pytest.mark.parametrize("seed", range(8))
def test_additive_models_are_within_a_fifth_of_the_fewest_cells(seed):
    generator = torch.Generator().manual_seed(seed)
    weights, inputs, data = (torch.randn(count, 3, 6 + 4 * seed, generator=generator) for count in (1, 1, 4))

    def model(x):
        return (weights * x.tanh()).sum((1, 2))

    falls = (weights * (inputs.tanh() - data.tanh())).flatten(1).sort(descending=True).values.cumsum(1)
    needed = float(falls.max()) * (0.2 + 0.09 * seed)
    why = least(model, inputs, Background(data), below=float(model(inputs)) - needed)
    assert model(why.masked_inputs[None]) < model(inputs) - needed
    assert why.mask.sum() <= 1.2 * (1 + (falls > needed).any(0).long().argmax())


def test_the_best_plans_are_those_of_brute_force():
    rng = np.random.default_rng(0)
    blocks = Blocks(Space(np.arange(10) // 5, np.arange(10) % 5 > 0, rng.integers(1, 4, 10), None), np.arange(10))
    gains, every = rng.normal(0.3, 1, 10), np.array(list(itertools.product([False, True], repeat=10)))
    plans = blocks.best_plans(gains, 2, 40)
    for cost in range(41):
        best, found = ((each @ gains)[blocks.costs(each, 2) <= cost].max(initial=0) for each in (every, plans))
        assert found == pytest.approx(best)


def test_settings_tuples_and_batches_are_honoured():
    assert [each.length for each in least(weighted, ONES, settings={"strip_length": (8, 40)}, below=25).strips] == [8]
    assert least(weighted, ONES, below=25, feature_mask=torch.arange(2)[:, None]).mask.sum() == 40
    for cap in (1, 9, 60):
        why = least(weighted, ONES, settings={"max_evals": cap}, below=16)
        assert why.rows <= cap
        assert why.question.is_found == (weighted(why.masked_inputs[None]) < 16) == (cap > 9 or bool(why.strips))

    cgs = CGSMaskAttribution(lambda x, age: weighted(x) + 10 * age[:, 0], time_dim=(-1, None))
    young, old = cgs.least_change((ONES.repeat(2, 1, 1), torch.tensor([[0.0], [2.0]])), (0, 0), below=28)
    assert (spans(young), spans(old)) == ([], [(2, 0, 1)])


def test_a_random_model_passes_on_average():
    why = least(lambda x: weighted(x) + torch.randn(len(x)) / 5, ONES, below=17)
    assert why.mask[1, 10:14].all()
    assert weighted(why.masked_inputs[None]) < 17


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (weighted, {}, "Pass below= or above="),
        (weighted, {"below": 1, "above": 2}, "expected one bound"),
        (weighted, {"below": float("nan")}, "below is nan"),
        (weighted, {"below": 1, "baselines": None}, "needs values to change to"),
        (three_classes, {"above": 1}, "returns 3 for each sample"),
        (three_classes, {"below": 50, "class_names": ["a", "b", "c"]}, "a probability between 0 and 1"),
    ],
)
def test_bad_questions_are_refused(model, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        least(model, ONES, **arguments)


def test_hard_labels_give_no_gains_to_follow_and_still_a_small_change():
    def alarm(x):  # 10 cells of 1 pass 4.5, so 6 must go
        return (x[:, 1, 10:20].sum(1) > 4.5).float()

    why = least(alarm, ONES, class_names=["calm", "alarm"])
    assert alarm(why.masked_inputs[None]) == 0
    assert why.mask.sum() == why.mask[1, 10:20].sum() == 6
    with pytest.raises(ValueError, match=r"hard labels.*from 0\.001 to 0\.999"):
        least(alarm, ONES, below=1e-6, class_names=["calm", "alarm"])


def test_a_change_passes_a_random_models_bound_by_more_than_luck():
    cgs = CGSMaskAttribution(lambda x: x[:, 0].sum(1) + torch.randn(len(x)), time_dim=-1)
    found = cgs.least_change(ONES.repeat(8, 1, 1), 0, below=19.9)
    assert sum(bool(why.masked_inputs[0].sum() < 19.9) for why in found) >= 6  # its noise is only estimated
