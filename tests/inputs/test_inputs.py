"""Layouts, dtypes and kinds of data that users bring."""

import planted
import pytest
import torch
from torch import nn

from captum_cgs import CGSMaskAttribution, baselines


@pytest.mark.parametrize("model", [planted.model, lambda x: (x.cumsum(2) / 9).sin().sum(2)])
def test_time_first_or_last_gives_the_same_strips(model):
    x = planted.series()
    last = CGSMaskAttribution(model, time_dim=-1).attribute(x)
    first = CGSMaskAttribution(lambda x: model(x.mT.contiguous()), time_dim=1).attribute(x.mT)
    assert first.is_contiguous()
    assert torch.equal(first.mT, last)


@pytest.mark.parametrize(
    ("shape", "time_dim", "read"),
    [
        ((2, 100), None, (slice(10, 20),)),
        ((2, 1, 100), None, (0, slice(10, 20))),
        ((2, 100, 1), None, (slice(10, 20), 0)),
        ((2, 30, 1), -1, (slice(4, 7), 0)),
        ((2, 2, 40, 3), 2, (1, slice(10, 20), 2)),
    ],
    ids=["no feature axis", "one feature", "one feature last", "one step", "two feature axes"],
)
def test_shapes(shape, time_dim, read):
    truth = torch.zeros(shape)
    truth[(slice(None), *read)] = 1
    cgs = CGSMaskAttribution(lambda x: (x * truth[0]).view(len(x), -1).sum(1), time_dim=time_dim)
    assert torch.equal(cgs.attribute(torch.ones(shape)), truth)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.uint8, torch.bool])
def test_unmasked_cells_arrive_bit_for_bit(dtype):
    x = (planted.series(1).double() * 3.1).to(dtype)
    model = planted.Recorder(lambda x: planted.model(x if x.is_floating_point() else x.double()))
    mask = CGSMaskAttribution(model, time_dim=-1, aspects=False).attribute(x, 0)
    assert mask.is_floating_point()
    assert torch.equal(mask.float(), planted.truth(1))
    assert model.rows.dtype == dtype
    assert ((model.rows == x) | (model.rows == 0)).all()


def test_no_baseline_is_silently_rounded():
    cgs = CGSMaskAttribution(planted.model, time_dim=-1)
    with pytest.raises(ValueError, match=r"baselines holds 0\.5, which becomes 0"):
        cgs.attribute(planted.series().long(), 0.5)
    with pytest.raises(ValueError, match="becomes inf"):
        cgs.attribute(planted.series().half(), 1e6)
    with pytest.warns(UserWarning, match=r"baselines holds 0\.1, which becomes 0\.0999"):
        cgs.attribute(planted.series().half(), 0.1)
    (why,) = cgs.explain(planted.series(1).double(), 0.1)
    assert why.baselines[0, 0].item() == 0.1


def test_inputs_that_need_gradients():
    x = planted.series().requires_grad_()
    masks = CGSMaskAttribution(planted.model, time_dim=-1).attribute(2 * x)
    assert torch.equal(masks, planted.truth())
    assert not masks.requires_grad


@pytest.mark.parametrize("baseline", [0.0, torch.nan])
def test_missing_values_that_the_model_accepts(baseline):
    x = planted.series()
    x[:, 0, ::3] = x[:, 1, 30:] = torch.nan
    masks = CGSMaskAttribution(lambda x: planted.model(x.nan_to_num()), time_dim=-1).attribute(x, baseline)
    assert torch.equal(masks, planted.truth())


def test_a_padded_batch_that_the_model_packs():
    x, lengths, rnn = planted.series().mT.clone(), torch.tensor([40, 22]), nn.GRU(3, 4, batch_first=True)
    x[1, 22:] = -9

    def model(x, lengths):
        assert torch.equal((x[:, :, 0] != -9).sum(1), lengths)
        return rnn(nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True))[1][0]

    real = (torch.arange(40) < lengths[:, None])[..., None]
    masks = CGSMaskAttribution(model, time_dim=1, area=0.1).attribute(x, additional_forward_args=lengths, maskable=real)
    assert not masks[1, 22:].any()
    assert 0 < masks[1].sum() <= round(0.1 * 22 * 3) < masks[0].sum() <= 12


def test_nothing_maskable_gives_an_empty_mask():
    maskable = torch.tensor([True, False]).view(2, 1, 1)
    masks = CGSMaskAttribution(planted.model, time_dim=-1).attribute(planted.series(), maskable=maskable)
    assert torch.equal(masks, planted.truth() * maskable)


def test_tuple_inputs_share_one_area():
    def model(long, short, static):
        return long[:, 10:20, 1].sum(1) + 2 * short[:, 3:6, 0].sum(1) + 3 * static[:, 4] + 0.01 * long[:, :, 0].sum(1)

    inputs = torch.ones(2, 40, 3), torch.ones(2, 12, 2), torch.ones(2, 5)
    why = CGSMaskAttribution(model, time_dim=(1, 1, None), area=14 / 149).explain(inputs)[0]
    assert [mask.shape for mask in why.mask] == [(40, 3), (12, 2), (5,)]
    assert sorted((strip.name, strip.start, strip.stop) for strip in why.strips) == [
        ("input 0, feature 1", 10, 20),
        ("input 1, feature 0", 3, 6),
        ("input 2, feature 4", 0, 1),
    ]


@pytest.mark.parametrize(
    "arguments",
    [{"maskable": torch.tensor([[True], [True], [False]])}, {"baselines": torch.tensor([[0.0], [0.0], [3.0]])}],
)
def test_only_valid_category_codes_reach_the_model(arguments):
    x = planted.series()
    x[:, 2] = torch.arange(40) % 3 + 1
    model = planted.Recorder(lambda x: planted.model(x) + 1e-3 * torch.arange(3.0)[x[:, 2].long() - 1].sum(1))
    masks = CGSMaskAttribution(model, time_dim=-1, area=0.125).attribute(x, **arguments)
    assert masks[:, 1, 10:20].all()
    assert set(model.rows[:, 2].unique().tolist()) == {1, 2, 3}


def test_raw_data_shows_its_episode():
    pulse = torch.full((20, 1, 100), 80.0)
    patient = pulse[:1].clone()
    patient[..., 30:38] = 120
    cgs = CGSMaskAttribution(lambda x: (x - 80).abs().mean((1, 2)), time_dim=-1)
    for baseline in (None, baselines.training_mean(pulse, time_dim=-1), baselines.Background(pulse)):
        assert cgs.attribute(patient, baseline).nonzero()[:, 2].tolist() == list(range(30, 38))
