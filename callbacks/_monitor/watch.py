"""Find the samples to follow in one run, and explain them. Each process explains those that it was given."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from lightning.pytorch import Trainer

from captum_cgs import Output
from captum_cgs._model.errors import NonFiniteOutputError
from captum_cgs._runs import Donors, Explainer, Found, Samples, fingerprint

from .._processes import from_all, in_all
from .alarm import Alarm, Trial
from .candidates import Candidates
from .followed import Profile, choose, profiles_of
from .history import History
from .shares import Shares
from .witnesses import Witness, Witnesses, partners_among

_TRIAL_ROWS = 4
_SHORT_SEARCH = 80, 400  # rows for a small sample and a large one. With fewer, no rhythm or level is found.
_LONGER = 2  # times those: for the first search of an area, on which the later ones build
_FEW_DRAWS = 3  # each number that a search measures takes a row for each draw


class Findings(NamedTuple):
    found: list[Found]
    shares: Shares
    alarm: Alarm | None
    has_witnesses: bool  # without them there is never an alarm


class Watch:
    """Samples are offered through one pass of validation, and explained after `end_pass`."""

    def __init__(self, trainer: Trainer, explainer: Explainer, history: History, count: int) -> None:
        self._trainer, self._history, self._count = trainer, history, count
        autocast = trainer.precision_plugin.forward_context
        self._explainer = replace(explainer, model=trainer.lightning_module, autocast=autocast)
        self._candidates = Candidates(count, history.fingerprints)
        self._is_thrifty = trainer.state.fn == "fit" and explainer.settings.max_evals is None
        self._donors = Donors(_FEW_DRAWS if self._is_thrifty else Donors.draws, history.donors)
        self._largest_batch = 0
        self._own: list[Samples] = []
        self._witnesses = Witnesses({}, {}, [])
        self.has_seen_all = self._has_chosen = False

    def try_settings(self, samples: Samples) -> None:
        """Raise now whatever a wrong setting would raise later."""
        explainer = self._capped(len(samples))
        samples = explainer.with_baselines(samples).oddest(self._count)
        with suppress(NonFiniteOutputError):
            kind = explainer.output_kind(samples)
            explainer.with_settings(output=kind, max_evals=_TRIAL_ROWS).explain(samples.oddest(1))

    def offer(self, samples: Samples) -> None:
        if wanted := self._history.fingerprints:  # those of version 1 include padding
            pairs = zip(samples.keys, map(fingerprint, zip(*samples.batch.inputs, strict=True)), strict=True)
            samples = replace(samples, keys=[old if old in wanted else key for key, old in pairs])
        self._candidates.offer(samples)
        self._donors.offer(samples)
        self._largest_batch = max(self._largest_batch, len(samples))

    def end_pass(self) -> None:
        """Every process calls this."""
        self.has_seen_all = self.has_seen_all or any(from_all(self._trainer, self._largest_batch))

    def examine(self) -> Findings:
        """Every process calls this, and gets the explanations of all. The first call that succeeds chooses."""
        if not self._has_chosen:
            self._choose()
        by_key = {key: each for share in in_all(self._trainer, self._explain_own) for key, each in share}
        found = [by_key[key] for key in self._history.fingerprints]
        shares = Shares([each.explanation for each in found])
        trial = Trial(self._trainer, self._explainer, self._witnesses, found[0].explanation)
        return Findings(found, shares, trial.alarm(shares, self._history.accused), bool(self._witnesses))

    def _choose(self) -> None:
        trainer, donors = self._trainer, self._donors.chosen(from_all(self._trainer, self._donors))
        explainer = replace(self._capped(self._largest_batch), donors=donors)
        shares = in_all(trainer, lambda: self._survey(explainer))
        if not (kinds := [kind for kind, _ in shares if kind is not None]):
            raise NonFiniteOutputError(0)
        profiles = [each for _, share in shares for each in share]
        keys = choose(profiles, self._count, self._history.fingerprints)
        earlier = {each.key for _, share in shares[: trainer.global_rank] for each in share}  # DDP repeats samples
        self._own = [explainer.with_baselines(samples) for samples in self._candidates.batches(set(keys) - earlier)]
        self._witnesses = self._gathered(profiles, keys, earlier)
        # One process that has seen a label beyond the outputs knows better than those that have not.
        kind = min(kinds, key=lambda kind: kind.is_classifier)
        # An untrained logit can stay within 0 and 1, so each explanation judges such outputs again.
        is_provisional = kind.kind in ("probabilities", "label_probabilities")
        self._explainer = explainer if is_provisional else explainer.with_settings(output=kind)
        self._history.follow(keys, list(donors.pool))
        self._candidates, self._donors, self._has_chosen = Candidates(0, ()), Donors(), True

    def _gathered(self, profiles: list[Profile], followed: list[str], elsewhere: set[str]) -> Witnesses:
        """A process may have been given only one class, so partners come from any."""
        partners, by_key = partners_among(profiles, followed), {each.key: each for each in profiles}
        own = self._candidates.batches(partners.keys() - elsewhere)
        shares = in_all(self._trainer, lambda: [Witness.of_each(samples, by_key) for samples in own])
        return Witnesses({key: each for batch in chain(*shares) for key, each in batch.items()}, partners, own)

    def _explain_own(self) -> list[tuple[str, Found]]:
        explainer, found = self._explainer, list[tuple[str, Found]]()
        has_area = explainer.settings.area is not None
        if has_area:  # such a search starts from the last one, and with a new seed adds to what that knew
            explainer = explainer.with_settings(seed=explainer.settings.seed + self._trainer.global_step)
        for samples in self._own:
            cells = samples.batch.layout.cells
            memories = [self._history.warm_start(key, cells) for key in samples.keys]
            if self._is_thrifty:
                is_first = has_area and any(memory is None for memory in memories)
                rows = np.clip(2 * cells**0.5, *_SHORT_SEARCH) * (_LONGER if is_first else 1)
                explainer = explainer.with_settings(max_evals=int(rows))
            found += zip(samples.keys, explainer.explain(samples, memories), strict=True)
        return found

    def _survey(self, explainer: Explainer) -> tuple[Output | None, list[Profile]]:
        """The kind of output, and this process's candidates, less those for which the model gives NaN."""
        usable = []
        for samples in self._candidates.batches():
            outputs = explainer.predict(samples, allow_nan=True).cpu()
            if rows := (outputs.reshape(len(samples), -1) < np.inf).all(1).nonzero().flatten().tolist():
                usable.append((samples.take(rows), outputs[rows]))
        if not usable:
            return None, []
        kind = explainer.output_kind(max((samples for samples, _ in usable), key=lambda each: max(each.oddness())))
        return kind, [each for pair in usable for each in profiles_of(*pair, kind, explainer.class_names)]

    def _capped(self, batch_size: int) -> Explainer:
        """The run has shown that it has the memory for its own batches."""
        return replace(self._explainer, rows_per_call=self._explainer.rows_per_call or batch_size)
