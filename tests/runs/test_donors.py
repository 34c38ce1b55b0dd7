"""The default baseline of a run."""

import planted
import torch

from captum_cgs._runs import Donors, Samples


def read(x, **more):
    return Samples.read(x, lambda x: {"inputs": x, **more}, -1, None)


def chosen(*shares, wanted=()):
    pools = [Donors(wanted=wanted) for _ in shares]
    for pool, batches in zip(pools, shares, strict=True):
        for samples in batches:
            pool.offer(samples)
    return pools[0].chosen(pools)


def test_order_batches_and_processes_do_not_change_the_choice():
    x = planted.series(300)
    one = chosen([read(part) for part in x.split(64)])
    two = chosen([read(part) for part in x.flip(0)[:151].split(7)], [read(x[:150])])
    assert list(one.pool) == list(two.pool)
    (data,) = one.background(read(x).batch.layout).data
    assert torch.equal(data, x[[read(x).keys.index(key) for key in one.pool]].double())
    assert len(data) == 16


def test_an_earlier_choice_survives_more_data():
    x = planted.series(900)
    before = list(chosen([read(x[:40])]).pool)
    assert list(chosen([read(x)], wanted=before).pool) == before != list(chosen([read(x)]).pool)


def test_padding_changes_no_fingerprint():
    x = planted.series(2)
    assert read(x).keys == read(torch.nn.functional.pad(x, (0, 9))).keys


def test_padding_is_never_donated_and_codes_stay_codes():
    codes = torch.tensor([3.0, 7, 20])[torch.randint(3, (12, 3, 40), generator=torch.Generator().manual_seed(0))]
    real = torch.arange(40) < torch.arange(20, 32)[:, None, None]
    padded = codes.where(real, -1)
    donors = chosen([read(padded[:6, :, :25], maskable=real[:6, :, :25]), read(padded[6:], maskable=real[6:])])
    for steps in (10, 50):
        (data,) = donors.background(read(torch.ones(1, 3, steps)).batch.layout).data
        assert data.shape == (12, 3, steps)
        assert data.unique().tolist() == [3, 7, 20]


def test_a_few_donors_are_near_the_mean():
    levels = torch.linspace(-2, 2, 24)[:, None, None].expand(-1, 3, 40)
    (donors := Donors(draws=3)).offer(samples := read(levels))
    assert donors.chosen([donors]).background(samples.batch.layout).data[0].mean().abs() < 0.1


def test_too_few_samples_are_no_background():
    samples = read(planted.series(2))
    assert chosen([samples]).background(samples.batch.layout) is None


def test_missing_values_are_donated_and_padding_is_not():
    x = planted.series(8)
    x[:4, 1, 10:20] = torch.nan
    (data,) = chosen([read(x, maskable=torch.arange(40) < 15)]).background(read(x).batch.layout).data
    assert data.isnan().sum() == data[:, 1, 10:15].isnan().sum() == 4 * 5
