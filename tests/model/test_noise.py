"""What the search makes of the noise that the probe measures."""

import planted
import pytest
import torch

from captum_cgs import CGSMaskAttribution


def attribute(model, x=None, target=None, **settings):
    return CGSMaskAttribution(model, time_dim=-1, **settings).attribute(planted.series() if x is None else x, 0, target)


@pytest.mark.parametrize(
    ("outputs", "settings"),
    [
        (lambda z: [z / 3, 0 * z, 0 * z - 1e9], {"objective": "cross_entropy"}),
        (lambda z: [z / 3, 0 * z, 0 * z - torch.inf], {"objective": "cross_entropy"}),
        (lambda z: [z / 3, 0 * z, 0 * z - 1e9], {}),
        (lambda z: [1e-3 * z, 0 * z + 1e6, 0 * z + 1e6], {}),
    ],
    ids=["-1e9", "-inf", "-1e9 as a value", "1e6"],
)
@pytest.mark.parametrize("target", [None, 0])
@pytest.mark.parametrize("area", [None, 0.1])
def test_a_huge_output_hides_nothing(outputs, settings, target, area):
    mask = attribute(lambda x: torch.stack(outputs(planted.model(x)), 1), target=target, area=area, **settings)
    assert mask.equal(planted.truth())


@pytest.mark.parametrize("target", [None, 0])
@pytest.mark.parametrize("area", [None, 0.1])
def test_a_margin_of_sixty_hides_nothing(target, area):
    def model(x):
        return planted.classifier(x) + torch.tensor([55.0, 0, 0])

    assert attribute(model, target=target, objective="cross_entropy", area=area).equal(planted.truth())


def test_an_output_near_zero_with_rounding_that_varies():
    x = planted.series(1)
    level, generator = planted.model(x).item(), torch.Generator().manual_seed(0)

    def model(x):
        return (planted.model(x) - level) / 10 + 3e-7 * torch.rand(len(x), generator=generator)

    assert attribute(model, x).equal(planted.truth(1))


def median_path(x, deviation=3.0):
    """The median of 50 sampled paths of 6 steps."""
    return (planted.model(x)[:, None] + deviation * torch.randn(50, len(x), 6)).median(0).values


@pytest.mark.parametrize("target", [None, 2])
@pytest.mark.parametrize("area", [None, 0.1])
def test_a_forecaster_that_samples(target, area):
    model = planted.Recorder(median_path)
    cgs = CGSMaskAttribution(model, time_dim=-1, area=area, max_evals=800)
    found = cgs.explain(planted.series(), target=target)
    assert sum(why.rows for why in found) == len(model.rows) <= 1600
    for why, again in zip(found, cgs.explain(planted.series(), target=target), strict=True):
        assert why.mask[1, 10:20].sum() >= 9
        assert why.mask.sum() <= 13
        assert why.mask.equal(again.mask)


@pytest.mark.parametrize("area", [None, 0.1])
@pytest.mark.parametrize("model", [lambda x: median_path(x, 3000), lambda x: torch.randn(len(x))])
def test_noise_that_drowns_the_evidence_is_refused(model, area):
    with pytest.raises(ValueError, match=r"is random.*more sampled paths.*state between calls"):
        attribute(model, area=area)


@pytest.mark.parametrize("objective", [None, lambda original, perturbed: original - perturbed])
def test_no_strip_is_weaker_than_what_the_kernels_of_large_calls_change(objective):
    def model(x):
        return (1000 + planted.model(x) + x[:, 0, 30:35].sum(1) / 10) * (1 + 1e-3 * (len(x) > 16))

    assert attribute(model, objective=objective).equal(planted.truth())
