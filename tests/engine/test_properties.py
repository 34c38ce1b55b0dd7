"""Whatever the shapes, layouts, dtypes and argument forms: numbers that the model bears out, or our own error."""

from dataclasses import replace
from itertools import groupby, permutations
from math import isnan

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from captum_cgs import CGSMaskAttribution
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
        "aspects": draw(st.booleans()),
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

    def outputs(self, strips=(), rest=False):
        """With these strips taken out, and perhaps all that lies in no strip."""
        why, wide = self.why, torch.float64
        others = [strip for strip in why.strips + why.against if strip not in strips]
        exact = replace(why, inputs=why.inputs.to(wide), baselines=why.baselines.to(wide))
        parts = [strip for strip in (others if rest else strips) if strip.part is not None]
        replaced = self.cells([strip for strip in (others if rest else strips) if strip.part is None])
        rows = torch.where(self.allowed & ~replaced if rest else replaced, self.draws, why.inputs).to(wide)
        return self.model((rows + (exact.inputs - exact.without(parts)) * (1 if rest else -1)).to(why.inputs.dtype))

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

    def score(self, *taken_out):
        outputs = self.outputs(*taken_out)
        before, after = self.picked(self.given.expand_as(outputs)), self.picked(outputs)
        if self.why.objective == "cross_entropy":
            log_p, log_q = (self.picked(self.logits(each).log_softmax(1)) for each in (self.given, outputs))
            return float(((log_p.exp() if self.target is None else 1) * (log_p - log_q)).sum(1).mean())
        if self.why.objective == "custom":
            return float(self.function(before, after).mean())
        return float(((before - after) ** (1 if self.why.objective == "drop" else 2)).sum(1).mean())

    def value(self, *taken_out):
        outputs, target = self.outputs(*taken_out), self.why.target
        if self.why.quantity == "custom":
            return -self.score(*taken_out)
        if self.why.quantity == "log_odds":
            logits = self.logits(outputs)
            return float((logits[:, target] - logits[:, torch.arange(3) != target].logsumexp(1)).mean())
        if self.why.quantity == "output":
            return float(outputs[:, target].mean())
        way = (self.given - self.outputs(self.why.strips + self.why.against, True).mean(0))[0]
        way = way / way.abs().sum() if way.any() else way + 1 / 3
        moved = (outputs - self.given) @ way * (-1 if way.sum() < -0.5 else 1)
        return float(self.given @ way.abs() + moved.mean())

    def contributions(self, strips):
        gains, orders = torch.zeros(len(strips) + 1, dtype=torch.float64), list(permutations(range(len(strips) + 1)))
        for order in orders:
            absent = [
                ([strips[n] for n in order[i:] if n < len(strips)], len(strips) in order[i:])
                for i in range(len(order) + 1)
            ]
            gains[list(order)] += torch.tensor([self.value(*each) for each in absent], dtype=torch.float64).diff()
        return (gains / len(orders)).tolist()


def close(expected):
    return pytest.approx(expected, rel=1e-4, abs=1e-6)


def check_numbers(why, user, options, arguments):
    strips = why.strips + why.against
    assert user.cells(why.strips).equal(why.mask.bool())
    if why.draws and why.output.kind != "probabilities":  # those are averaged as log-odds
        torch.testing.assert_close(why.masked_prediction, user.outputs(why.strips).mean(0))
    elif not why.draws:
        torch.testing.assert_close(why.masked_prediction, user.model(why.masked_inputs[None])[0])
    assert why.score == why.history[-1] == close(user.score(why.strips))
    if arguments["feature_mask"] is None:
        for strip in why.strips:
            others = [each for each in why.strips if each is not strip]
            assert isnan(strip.effect) or strip.effect == close(why.score - user.score(others))
    if options["max_evals"] is None:
        assert not any(isnan(number) for number in (why.reference, why.rest, *(strip.effect for strip in why.strips)))
    if isnan(why.reference) or isnan(why.rest):
        return
    if why.feature_totals:
        assert sum(why.feature_totals) == close(why.value - why.reference) or not any(why.feature_totals)
    if why.draws and why.quantity == "weighted_mean" and options["area"] is None:
        return  # the weights come from the baseline of the search
    expected = user.value(), user.value(why.strips), user.value(strips, True)
    assert (why.value, why.masked_value, why.reference) == close(expected)
    contributions = [strip.contribution for strip in strips]
    assert why.value == close(why.reference + sum(contributions) + why.rest)
    if len(strips) <= 2 and options["max_evals"] is None and arguments["feature_mask"] is None:
        assert [*contributions, why.rest] == close(user.contributions(strips))
    if options["area"] is None and options["search"] is None:
        assert (
            len({strip.contribution > 0 for strip in why.strips} | {strip.contribution < 0 for strip in why.against})
            <= 1
        )


@pytest.mark.filterwarnings("ignore:The masks of")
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
        assert sum(strip.length for strip in why.strips) >= why.mask.count_nonzero()
        assert list(why.history) == sorted(why.history)
        check_numbers(why, Recomputed(why, model, options, arguments, allowed), options, arguments)
        if options["strip_length"] and arguments["maskable"] is None and arguments["feature_mask"] is None:
            runs = [len(list(run)) for row in why.by_feature(why.mask) for on, run in groupby(row) if on]
            assert min(runs, default=99) >= options["strip_length"][0]
    assert torch.equal(cgs.attribute(x, **arguments), torch.stack([why.mask for why in explanations]))
