"""Whatever the shapes, layouts, dtypes and argument forms: a valid mask, or one of our own errors."""

from itertools import groupby

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from captum_cgs import CGSMaskAttribution
from captum_cgs.search import paper

OUR_ERRORS = ("strip_length is", "area=", "baselines holds")


@st.composite
def calls(draw):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 99)))
    shape = [draw(st.integers(1, 3)), *draw(st.lists(st.integers(1, 4), max_size=2))]
    time_dim = draw(st.integers(1, len(shape)))
    shape.insert(time_dim, draw(st.integers(1, 30)))
    dtype = draw(st.sampled_from([torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int32]))
    x = (3 * torch.randn(shape, generator=generator)).to(dtype)
    if draw(st.booleans()):
        x = x.mT.contiguous().mT
    weights = torch.randn(x[0].numel(), 3, generator=generator)
    weights *= torch.rand(len(weights), 1, generator=generator) < draw(st.sampled_from([0, 0.1, 1]))
    ending = draw(st.sampled_from([torch.clone, torch.sin, torch.round, lambda z: z.softmax(1)]))
    options = {
        "time_dim": time_dim - draw(st.sampled_from([0, len(shape)])),
        "area": draw(st.sampled_from([0.02, 0.1, 0.35, 1])),
        "objective": draw(
            st.sampled_from(
                [None, "squared_error", "cross_entropy", lambda a, b: (a - b).abs().reshape(len(a), -1).sum(1)]
            )
        ),
        "strip_length": draw(st.sampled_from([None, None, (1, 1), (2, 3), (4, 4)])),
        "max_evals": draw(st.none() | st.integers(1, 200)),
        "search": draw(st.sampled_from([None, None, paper(generations=4, grid=(3, 2))])),
        "seed": draw(st.integers(0, 3)),
    }
    arguments = {
        "baselines": draw(st.sampled_from([None, 1, 0.5, x.flip(time_dim), x[:1]])),
        "target": draw(st.sampled_from([None, 2, [0] * len(x)])),
        "feature_mask": draw(st.sampled_from([None, None, torch.randint(12, shape[1:], generator=generator)])),
        "maskable": draw(st.sampled_from([None, None, torch.rand(shape, generator=generator) < 0.8])),
        "perturbations_per_eval": draw(st.sampled_from([None, 7])),
    }
    return lambda rows: ending((rows.float().reshape(len(rows), -1, 1) * weights).sum(1) / 9), x, options, arguments


@settings(max_examples=250)
@given(calls())
def test_any_call_gives_a_valid_mask_or_our_own_error(call):
    model, x, options, arguments = call
    rows = []
    cgs = CGSMaskAttribution(lambda batch: rows.append(len(batch)) or model(batch), **options)
    try:
        explanations = cgs.explain(x, **arguments)
    except ValueError as error:
        if not str(error).startswith(OUR_ERRORS):
            raise
        return

    assert sum(rows) == sum(why.rows for why in explanations)
    maskable = torch.ones(x.shape, dtype=torch.bool) if arguments["maskable"] is None else arguments["maskable"]
    for why, allowed in zip(explanations, maskable, strict=True):
        assert set(why.mask.unique().tolist()) <= {0, 1}
        assert not why.mask[~allowed].any()
        assert why.mask.count_nonzero() <= round(options["area"] * int(allowed.sum()))
        assert why.rows <= (options["max_evals"] or 3000)
        assert sum(strip.length for strip in why.strips) == why.mask.count_nonzero()
        assert list(why.history) == sorted(why.history)
        assert why.score >= 0
        torch.testing.assert_close(why.masked_prediction, model(why.masked_inputs[None])[0])
        if options["strip_length"] and arguments["maskable"] is None and arguments["feature_mask"] is None:
            runs = [len(list(run)) for row in why.by_feature(why.mask) for on, run in groupby(row) if on]
            assert min(runs, default=99) >= options["strip_length"][0]
    assert torch.equal(cgs.attribute(x, **arguments), torch.stack([why.mask for why in explanations]))
