"""Decide whether a feature or a stretch of time gives the answer away.

Suspects are what the followed samples rest on, and telltales in the data. Other samples try them. An honest strong
feature tilts the odds, so the model keeps some skill when that feature comes from another sample. A shortcut overrules
all else, so the model then does no better than guessing.
"""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import NamedTuple

import torch
from lightning.pytorch import Trainer
from torch.nn.utils.rnn import pad_sequence

from captum_cgs import Explanation, Output
from captum_cgs._runs import Explainer, Samples

from .._processes import in_all
from .shares import Shares, Suspect
from .skill import Answers, Skill, answers_of, distance, skill_of
from .witnesses import Witnesses

_SUSPECT_ODDS, _SUSPECT_SHARE = 3, 1 / 4  # of the evidence. Lower bars would cost more rows.
_SHORTCUT_ODDS = 10  # times the skill that as much of the other features, or of the other steps, carries
_ERROR_GROWTH = 3  # the strongest honest feature of a mortality model doubles its error
_LUCK = 3  # errors that few samples may lack by chance
_LENIENCE = 2 / 3  # of those two bars: for a telltale, for an alarm that stands, and for a rough first look
_BRIEF = 1 / 8  # of the steps. In a lone series, a longer stretch is the shape that its classes differ in.
_LATEST_STEPS = 512  # in which to recognise the series that a model forecasts
_ROUNDING = 1e-3  # as a distance: a series without noise repeats itself no more exactly


class Alarm(NamedTuple):
    suspect: Suspect
    text: str


class Trial:
    """Of one set of weights. Every process makes the same calls, and comes to the same verdict."""

    def __init__(self, trainer: Trainer, explainer: Explainer, witnesses: Witnesses, why: Explanation) -> None:
        """`why` is any of the explanations, for the names and the kind of output."""
        self._trainer, self._explainer, self._why = trainer, explainer, why
        self._witnesses, self._kind = witnesses, why.output or Output("values")
        self._as_given: dict[int, Skill] = {}  # by the number of witnesses

    def alarm(self, shares: Shares, accused: Suspect | None) -> Alarm | None:
        """`accused` is the suspect of the last alarm, which is tried again whatever its share."""
        leader, stretch = int(shares.in_strips.argmax()), shares.top_stretch()
        leads: dict[Suspect, float] = {leader: shares.in_strips[leader], stretch: shares.of(stretch)}
        likely = [suspect for suspect, share in leads.items() if self._is_suspect(suspect, share)]
        standing, telltales = [] if accused is None else [accused], self._witnesses.telltales
        suspects = dict.fromkeys(standing + likely + telltales)
        if not suspects or not self._witnesses or self._is_forecast(leader):
            return None
        for suspect in sorted(suspects, key=lambda each: isinstance(each, range)):  # a feature says more
            if skills := self._tried(suspect, _LENIENCE ** (standing + telltales).count(suspect)):
                given, without = skills
                text = (
                    f"Check {place_of(suspect, self._why)}, which may give the answer away. Without it, the "
                    f"{given.measure} on {len(self._witnesses)} other validation samples falls from "
                    f"{given.value:.2f} to {without.value:.2f}."
                )
                return Alarm(suspect, text)
        return None

    def _is_suspect(self, suspect: Suspect, share: float) -> bool:
        steps = self._why.layout.steps
        if isinstance(suspect, range) and (steps > 1).sum() == 1 and len(suspect) > _BRIEF * steps.max():
            return False
        return share > max(self._share_at(_SUSPECT_ODDS, suspect), _SUSPECT_SHARE)

    def _tried(self, suspect: Suspect, bar: float) -> tuple[Skill, Skill] | None:
        """`bar` is how much of each bar the suspect must reach. A first look clears most new suspects cheaply."""
        few = self._witnesses.first_look() if bar == 1 else None
        if few and not self._skill_lost(few, suspect, _LENIENCE):
            return None
        return self._skill_lost(self._witnesses, suspect, bar)

    def _skill_lost(self, witnesses: Witnesses, suspect: Suspect, bar: float) -> tuple[Skill, Skill] | None:
        """The skill as given and without the suspect, if it goes with the suspect."""
        if len(witnesses) not in self._as_given:
            self._as_given[len(witnesses)] = self._skill(lambda: witnesses.own)
        given = self._as_given[len(witnesses)]
        if not (given.error * bar < 1 and given.margin > 0):
            return None
        # A recurrent model leans on the last steps only as they are the latest: those before would do as well.
        if isinstance(suspect, range):
            shifted = self._skill(partial(witnesses.shifted, suspect))
            if not 1 - shifted.margin / given.margin > bar / 2:
                return None
        without = self._skill(partial(witnesses.swapped, suspect))
        carries_it = 1 - without.margin / given.margin > bar * self._share_at(_SHORTCUT_ODDS, suspect)
        overrules = without.error > bar * max(_ERROR_GROWTH * (given.error + _LUCK / given.samples), 1)
        return (given, without) if carries_it and overrules else None

    def _share_at(self, odds: float, suspect: Suspect) -> float:
        """The share at which the suspect holds `odds` times as much as its like. A lone feature has no like."""
        steps = self._why.layout.steps
        size = len(suspect) / steps.max() if isinstance(suspect, range) else 1 / len(steps)
        return float(odds * size / (odds * size + 1 - size))

    def _is_forecast(self, feature: int) -> bool:
        """Whether the labels continue this feature, so that the model is right to lean on it.

        They do if its steps tell them well, but not far better than they tell its own last step.
        """
        if self._kind.is_classifier or self._why.forecast_feature is not None:
            return feature == self._why.forecast_feature
        series, labels = self._witnesses.latest(feature, _LATEST_STEPS)
        if not series.diff().any():
            return False
        to_labels, to_last_step = _nearest(series, labels), _nearest(series[:, :-1], series[:, -1:])
        return to_last_step / 2 - _ROUNDING < to_labels < 1

    def _skill(self, batches: Callable[[], list[Samples]]) -> Skill:
        def own_answers() -> list[Answers | None]:
            explainer = self._explainer
            pairs = ((samples, explainer.predict(samples, allow_nan=True).cpu()) for samples in batches())
            return [answers_of(*pair, self._kind, explainer.class_names) for pair in pairs]

        answers = filter(None, chain(*in_all(self._trainer, own_answers)))
        # Outputs for each step are as long as their batch.
        joined = (pad_sequence([*chain(*field)], batch_first=True) for field in zip(*answers, strict=True))
        return skill_of(Answers(*joined), self._kind)


def place_of(suspect: Suspect, why: Explanation) -> str:
    if isinstance(suspect, int):
        return why.feature_names[suspect]
    steps = f"step {suspect[0]}" if len(suspect) == 1 else f"steps {suspect[0]}-{suspect[-1]}"
    return f"{steps} of the series"  # a dashboard's own steps are those of training


def _nearest(series: torch.Tensor, values: torch.Tensor) -> float:
    """Over the samples: how near a step of the series, a change between two, or their mean comes to any value."""
    steps = torch.cat([series, series.diff(), series.mean(1, keepdim=True)], 1)
    steps, values = (torch.nn.functional.normalize((x - x.nanmean(0)).nan_to_num(0), dim=0) for x in (steps, values))
    return distance(float((steps.T @ values).abs().max()))
