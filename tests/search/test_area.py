"""The paper's question, at a given area, against brute force and planted strips."""

from itertools import combinations

import numpy as np
import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution
from captum_cgs._engine.call import Call
from captum_cgs._inputs.batch import Batch
from captum_cgs.search import Guided, Screening, Search, anyone, guided, moore, paper, von_neumann


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def error(model, x, masks):
    with torch.no_grad():
        return (model(x * (1 - masks)) - model(x)).reshape(len(masks), -1).square().sum(1)


def all_masks(shape, area):
    cells = int(np.prod(shape))
    choices = [choice for size in range(area + 1) for choice in combinations(range(cells), size)]
    masks = torch.zeros(len(choices), cells)
    for mask, choice in zip(masks, choices, strict=True):
        mask[list(choice)] = 1
    return masks.view(-1, *shape)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("steps", "area", "search"),
    [(6, 3, None), (10, 4, None), (6, 3, Search((Guided(),))), (4, 2, paper(ablation="no_strips"))],
    ids=["exhaustive", "default", "guided", "paper"],
)
def test_finds_the_brute_force_optimum(seed, steps, area, search):
    x, hidden, head = random(1, 2, steps, seed=seed), random(2 * steps, 5, seed=seed + 10), random(5, 2, seed=20)

    def model(x):
        return (0.3 * x.flatten(1) @ hidden).tanh() @ head

    mask = CGSMaskAttribution(model, time_dim=-1, area=area / (2 * steps), search=search).attribute(x)
    optimum = error(model, x, all_masks((2, steps), area)).max().item()
    # The regression alone promises no optimum; where all masks can be tried, the default tries them.
    slack = 0.1 if search == Search((Guided(),)) else 1e-3
    assert error(model, x, mask).item() == pytest.approx(optimum, rel=slack)


@pytest.mark.parametrize(
    ("features", "steps", "strips", "length"), [(20, 60, 12, 7), (1, 5000, 3, 90), (300, 50, 9, 20)]
)
def test_finds_planted_strips_from_few_rows(features, steps, strips, length):
    rng, truth = np.random.default_rng(0), torch.zeros(1, features, steps)
    for start in rng.integers(steps - length, size=strips):
        truth[0, rng.integers(features), start : start + length] = 1
    x = random(1, features, steps)
    (why,) = CGSMaskAttribution(lambda x: (x * truth).square().sum(1), time_dim=-1, area=0.1).explain(x)
    assert (why.mask * truth).sum() >= 0.99 * max(truth.sum(), why.mask.sum())
    assert why.rows < 1500


def test_keeps_the_strongest_strip_when_the_area_holds_only_one():
    def model(x):
        return 3 * x[:, 0, 25:37].sum(1) + x[:, 2, 3:15].sum(1)

    (why,) = CGSMaskAttribution(model, time_dim=-1, area=0.1).explain(planted.series(1))
    assert [(strip.feature, strip.start, strip.stop) for strip in why.strips] == [(0, 25, 37)]


def test_finds_an_effect_that_needs_two_strips_at_once():
    def model(x):
        return torch.maximum(x[:, 0, 5:10].sum(1), x[:, 2, 30:35].sum(1))

    (why,) = CGSMaskAttribution(model, time_dim=-1, area=0.1).explain(torch.ones(1, 3, 40))
    assert sorted((strip.feature, strip.start, strip.stop) for strip in why.strips) == [(0, 5, 10), (2, 30, 35)]


def test_masks_the_largest_values_under_a_maximum():
    x = planted.series(4)
    masks = CGSMaskAttribution(lambda x: x[:, 1].amax(1), time_dim=-1, area=0.1).attribute(x)
    assert torch.equal((x * (1 - masks))[:, 1].amax(1), x[:, 1].topk(13).values[:, -1])


@pytest.mark.parametrize("search", ["guided", "paper"])
def test_a_constant_model_gets_an_empty_mask(search):
    cgs = CGSMaskAttribution(lambda x: torch.ones(len(x), 2), time_dim=-1, area=0.1, search=search)
    assert not cgs.attribute(planted.series()).any()


@pytest.mark.parametrize(
    "search",
    ["paper", "paper_no_grid", "paper_no_translation", "paper_no_strips", paper(neighbourhood="von_neumann")],
)
def test_the_paper_presets_find_most_of_a_planted_strip(search):
    masks = CGSMaskAttribution(planted.model, time_dim=-1, area=0.1, search=search).attribute(planted.series())
    assert (masks * planted.truth()).sum() >= 18


@pytest.mark.parametrize("budget", [100, 1000])
def test_the_guided_search_beats_the_paper_at_an_equal_budget(budget):
    model, x = planted.network(8), random(3, 8, 48)
    guided, genetic = (
        error(model, x, CGSMaskAttribution(model, time_dim=-1, area=0.1, max_evals=budget, search=search).attribute(x))
        for search in ("guided", "paper")
    )
    assert guided.sum() > 1.2 * genetic.sum()


def test_units_do_not_change_how_good_the_masks_are():
    model, x, unit = planted.network(), random(12, 3, 40), torch.tensor([[1024.0], [1], [1 / 256]])
    plain = CGSMaskAttribution(model, time_dim=-1, area=0.1).attribute(x)
    scaled = CGSMaskAttribution(lambda x: model(x / unit) * 2.0**-30, time_dim=-1, area=0.1).attribute(x * unit, 0)
    assert error(model, x, scaled).sum().item() == pytest.approx(error(model, x, plain).sum().item(), rel=0.05)


def test_a_price_on_edges_gives_fewer_strips():
    model, x = planted.network(8), random(3, 8, 48)
    usual, dear = (
        CGSMaskAttribution(model, time_dim=-1, area=0.1, search=guided(edge_price=p)).explain(x) for p in (0.25, 1)
    )
    assert sum(len(why.strips) for why in dear) < sum(len(why.strips) for why in usual)
    assert sum(why.score for why in dear) > 0.5 * sum(why.score for why in usual)


def test_screening_is_nearly_free_on_a_dense_model():
    (why,) = CGSMaskAttribution(planted.network(), time_dim=-1, area=0.1, search=Search((Screening(),))).explain(
        random(1, 3, 40)
    )
    assert why.rows < 15


def test_neighbourhoods_wrap_around():
    assert sorted(von_neumann(3, 4)[0]) == [1, 3, 4, 8]
    assert sorted(moore(3, 4)[0]) == [1, 3, 4, 5, 7, 8, 9, 11]
    assert sorted(anyone(2, 2)[1]) == [0, 2, 3]


def test_a_few_strong_features_are_found_among_many_faint_ones():
    weights = torch.full((200, 30), 0.01)
    weights[[7, 90, 155], 10:20] = 1
    x = 1 + random(1, 200, 30).abs()
    (why,) = CGSMaskAttribution(lambda x: (x * weights).sum((1, 2)), time_dim=-1, area=0.005).explain(x)
    assert (why.mask * weights).sum() >= 27
    assert why.rows < 1000


def test_the_paper_preset_evaluates_no_mask_twice_but_its_answer():
    model = planted.Recorder(planted.network())
    mask = CGSMaskAttribution(model, time_dim=-1, search="paper").attribute(planted.series(1))
    masked = model.rows[(model.rows == 0).flatten(1).float().mean(1).sub(0.5).abs() < 0.5]
    assert len(masked.unique(dim=0)) == len(masked) - 1
    assert 0 < mask.sum() <= 12


def test_a_stage_of_ones_own_is_sent_its_rows_and_may_win():
    def the_answer(archive, rng):
        rows = yield planted.truth(1).flatten(1).bool().numpy()
        assert rows.tolist() == archive.latest.tolist()
        assert archive.scores[rows] > 0

    cgs = CGSMaskAttribution(planted.model, time_dim=-1, search=Search((the_answer,)))
    assert cgs.attribute(planted.series()).equal(planted.truth())


def test_a_cell_that_the_model_cannot_do_without_is_set_aside():
    def model(x):
        return torch.where(x[:, 1, 15] == 0, torch.nan, planted.model(x))

    mask = CGSMaskAttribution(model, time_dim=-1, area=0.1).attribute(planted.series(1), 0)
    assert mask.nonzero()[:, 1:].tolist() == [[1, step] for step in range(10, 20) if step != 15]


def test_gaps_can_fill_the_area():
    x = planted.series(1).masked_fill(planted.truth(1) > 0, torch.nan)
    cgs = CGSMaskAttribution(lambda x: x.nan_to_num(50).sum((1, 2)), time_dim=-1, area=10 / 120)
    assert cgs.attribute(x, 0).equal(planted.truth(1))


def test_a_search_starts_from_the_mask_of_an_earlier_one():
    batch = Batch.checked(planted.series(1), -1, 0)
    full, short = (CGSMaskAttribution(planted.model, area=0.1, search=paper(generations=n)).settings for n in (50, 0))
    (earlier,) = Call(planted.model, full).explain(batch)
    (cold,), (warm,) = (Call(planted.model, short).explain(batch, memories=each) for each in (None, [earlier.memory]))
    assert cold.measured["score"] < warm.measured["score"] == earlier.measured["score"]
