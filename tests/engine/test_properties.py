"""Whatever the shapes, layouts, dtypes and argument forms: numbers that the model bears out, or our own error."""

from itertools import groupby, permutations
from math import isnan

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from captum_cgs import CGSMaskAttribution
from captum_cgs._inputs.background import calm_composite
from captum_cgs.baselines import Background
from captum_cgs.search import paper

OUR_ERRORS = ("strip_length is", "area=", "baselines holds")


def softmax(logits):
    return logits.softmax(1)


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
    ending = draw(st.sampled_from([torch.clone, torch.sin, torch.round, softmax]))
    options = {
        "time_dim": time_dim - draw(st.sampled_from([0, len(shape)])),
        "area": draw(st.sampled_from([None, None, None, 0.02, 0.1, 0.35, 1])),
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
    if options["objective"] == "cross_entropy":  # a constant model's values could not tell
        options["output"] = "probabilities" if ending is softmax else "logits"
    arguments = {
        "baselines": draw(
            st.sampled_from(
                [None, 1, 0.5, x.flip(time_dim), x[:1], Background(torch.cat([x.flip(time_dim), -x, 0 * x]), 3)]
            )
        ),
        "target": draw(st.sampled_from([None, 2, [0] * len(x)])),
        "feature_mask": draw(st.sampled_from([None, None, torch.randint(12, shape[1:], generator=generator)])),
        "maskable": draw(st.sampled_from([None, None, torch.rand(shape, generator=generator) < 0.8])),
        "perturbations_per_eval": draw(st.sampled_from([None, 7])),
    }
    return lambda rows: ending((rows.double().reshape(len(rows), -1, 1) * weights).sum(1) / 9), x, options, arguments


class Recomputed:
    """What a user works out from an explanation and the model, by the manual's definitions."""

    def __init__(self, why, model, options, arguments, allowed):
        self.why, self.model, self.allowed = why, model, allowed
        self.draws = arguments["baselines"].data[0][list(why.draws)] if why.draws else why.baselines[None]
        target = arguments["target"]
        self.target, self.function = target[0] if isinstance(target, list) else target, options["objective"]
        self.given = model(why.inputs[None])

    def outputs(self, mask):
        return self.model(torch.where(mask.bool(), self.draws, self.why.inputs))

    def cells(self, strips):
        (part,) = self.why.layout.parts
        grid = torch.zeros(1, part.features, part.steps, dtype=torch.bool)
        for strip in strips:
            grid[0, strip.feature, strip.start : strip.stop] = True
        return part.from_cells(grid.flatten(1))[0]

    def picked(self, outputs):
        return outputs if self.target is None else outputs[:, [self.target]]

    def logits(self, outputs):
        return outputs.log() if self.why.output.kind == "probabilities" else outputs

    def score(self, mask):
        outputs = self.outputs(mask)
        before, after = self.picked(self.given.expand_as(outputs)), self.picked(outputs)
        if self.why.objective == "cross_entropy":
            log_p, log_q = (self.picked(self.logits(each).log_softmax(1)) for each in (self.given, outputs))
            return float(((log_p.exp() if self.target is None else 1) * (log_p - log_q)).sum(1).mean())
        if self.why.objective == "custom":
            return float(self.function(before, after).mean())
        return float(((before - after) ** (1 if self.why.objective == "drop" else 2)).sum(1).mean())

    def value(self, mask):
        outputs, target = self.outputs(mask), self.why.target
        if self.why.quantity == "custom":
            return -self.score(mask)
        if self.why.quantity == "log_odds":
            logits = self.logits(outputs)
            return float((logits[:, target] - logits[:, torch.arange(3) != target].logsumexp(1)).mean())
        if self.why.quantity == "output":
            return float(outputs[:, target].mean())
        way = (self.given - self.outputs(self.allowed).mean(0))[0]
        if self.why.draws:
            calm = calm_composite(self.draws, self.why.layout.parts[0])
            from_calm = (self.given - self.model(torch.where(self.allowed, calm, self.why.inputs)))[0]
            way = (way + from_calm) / 2 if way @ from_calm > 0 else way
        way = way if way.any() else way + 1
        return float((outputs @ way).mean() / way.abs().sum()) * (-1 if way.sum() < -0.5 * way.abs().sum() else 1)

    def contributions(self, strips):
        players = [self.cells([strip]) for strip in strips] + [self.allowed & ~self.cells(strips)]
        gains, orders = torch.zeros(len(players), dtype=torch.float64), list(permutations(range(len(players))))
        for order in orders:
            mask = self.allowed
            for player in order:
                gains[player] += self.value(mask & ~players[player]) - self.value(mask)
                mask = mask & ~players[player]
        return (gains / len(orders)).tolist()


def close(expected):
    return pytest.approx(expected, rel=1e-4, abs=1e-6)


def check_numbers(why, user, options, arguments):
    strips = why.strips + why.against
    assert user.cells(why.strips).equal(why.mask.bool())
    assert not (user.cells(why.against) & why.mask.bool()).any()
    torch.testing.assert_close(why.masked_prediction, user.outputs(why.mask).mean(0))
    assert why.score == why.history[-1] == close(user.score(why.mask))
    if arguments["feature_mask"] is None:
        for strip in why.strips:
            assert isnan(strip.effect) or strip.effect == close(why.score - user.score(why.mask * ~user.cells([strip])))
    if options["max_evals"] is None:
        assert not any(isnan(number) for number in (why.reference, why.rest, *(strip.effect for strip in why.strips)))
    if isnan(why.reference) or isnan(why.rest):
        return
    assert (why.value, why.reference) == close((user.value(0 * why.mask), user.value(user.allowed)))
    contributions = [strip.contribution for strip in strips]
    assert why.value == close(why.reference + sum(contributions) + why.rest)
    if len(strips) <= 2 and options["max_evals"] is None and arguments["feature_mask"] is None:
        assert [*contributions, why.rest] == close(user.contributions(strips))
    if options["area"] is None and options["search"] is None:
        assert (
            len({strip.contribution > 0 for strip in why.strips} | {strip.contribution < 0 for strip in why.against})
            <= 1
        )


@settings(max_examples=300)
@given(calls())
def test_any_call_gives_true_numbers_or_our_own_error(call):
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
        assert why.mask.count_nonzero() <= round((options["area"] or 1) * int(allowed.sum()))
        assert why.rows <= (options["max_evals"] or 5000)
        assert sum(strip.length for strip in why.strips) == why.mask.count_nonzero()
        assert list(why.history) == sorted(why.history)
        check_numbers(why, Recomputed(why, model, options, arguments, allowed), options, arguments)
        if options["strip_length"] and arguments["maskable"] is None and arguments["feature_mask"] is None:
            runs = [len(list(run)) for row in why.by_feature(why.mask) for on, run in groupby(row) if on]
            assert min(runs, default=99) >= options["strip_length"][0]
    assert torch.equal(cgs.attribute(x, **arguments), torch.stack([why.mask for why in explanations]))
