"""Find the samples to follow in one run, and explain them. Each process explains those that it was given."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from lightning.pytorch import Trainer

from captum_cgs import Output
from captum_cgs._model.errors import NonFiniteOutputError

from .._donors import Donors
from .._explainer import Explainer, Found
from .._fingerprints import fingerprint, sample_keys
from .._processes import from_all, in_all
from .._samples import Samples
from .candidates import Candidates, Group, profiles
from .followed import Profile, choose
from .history import History

_TRIAL_ROWS = 4
_SHORT_SEARCH = 120, 600  # rows for a small sample and a large one; 4 of the first are 5% of an epoch of 4,000
_FEW_DRAWS = 3  # each number that a search measures takes a row for each draw


class Watch:
    """Samples are offered through one pass of validation, and explained after `end_pass`."""

    def __init__(self, trainer: Trainer, explainer: Explainer, history: History, count: int) -> None:
        self._trainer, self._explainer, self._history, self._count = trainer, explainer, history, count
        self._candidates = Candidates(count, history.fingerprints)
        self._is_thrifty = trainer.state.fn == "fit" and explainer.settings.max_evals is None
        self._donors = Donors(_FEW_DRAWS if self._is_thrifty else Donors.draws, history.donors)
        self._largest_batch = 0
        self._own: list[Group] = []
        self.has_seen_all = self._has_chosen = False

    def try_settings(self, samples: Samples) -> None:
        """Raise now whatever a wrong setting would raise later."""
        module, some = self._trainer.lightning_module, samples.spread(self._count)
        with suppress(NonFiniteOutputError):
            explainer = self._capped(len(samples)).settled(self._trainer, module, some)
            explainer.with_settings(max_evals=_TRIAL_ROWS).explain(self._trainer, module, some)

    def offer(self, samples: Samples) -> None:
        keys = sample_keys(samples.batch)
        if wanted := self._history.fingerprints:  # those of version 1 include padding
            padded = map(fingerprint, zip(*samples.batch.inputs, strict=True))
            keys = [old if old in wanted else key for key, old in zip(keys, padded, strict=True)]
        self._candidates.offer(samples, keys)
        self._donors.offer(samples, keys)
        self._largest_batch = max(self._largest_batch, len(samples))

    def end_pass(self) -> None:
        """Every process calls this."""
        self.has_seen_all = self.has_seen_all or any(from_all(self._trainer, self._largest_batch))

    def explain(self) -> list[Found]:
        """Every process calls this, and gets the explanations of all. The first call that succeeds chooses."""
        if not self._has_chosen:
            self._choose()
        found = dict(chain(*in_all(self._trainer, self._explain_own)))
        return [found[key] for key in self._history.fingerprints]

    def _choose(self) -> None:
        trainer, history = self._trainer, self._history
        shares = in_all(trainer, self._survey)
        kinds = [kind for kind, _ in shares if kind is not None]
        if not kinds:
            raise NonFiniteOutputError(0)
        keys = choose([each for _, share in shares for each in share], self._count, history.fingerprints)
        earlier = {each.key for _, share in shares[: trainer.global_rank] for each in share}  # DDP repeats samples
        self._own = self._candidates.groups(set(keys) - earlier)
        explainer = self._capped(self._largest_batch).with_donors(from_all(trainer, self._donors))
        # One process that has seen a label beyond the outputs knows better than those that have not.
        kind = min(kinds, key=lambda kind: kind.is_classifier)
        # An untrained logit can stay within 0 and 1, so each explanation judges such outputs again.
        is_provisional = kind.kind in ("probabilities", "label_probabilities")
        self._explainer = explainer if is_provisional else explainer.with_settings(output=kind)
        history.follow(keys, explainer.donors.keys if explainer.donors else [])
        self._candidates, self._donors, self._has_chosen = Candidates(0, ()), Donors(), True

    def _explain_own(self) -> list[tuple[str, Found]]:
        trainer, settings, found = self._trainer, self._explainer.settings, list[tuple[str, Found]]()
        for keys, samples in self._own:
            cells, max_evals = samples.batch.layout.cells, settings.max_evals
            memories = [self._history.warm_start(key, cells) for key in keys]
            if self._is_thrifty:
                is_cold = any(memory is None for memory in memories)
                max_evals = int(np.clip(3 * cells**0.5, *_SHORT_SEARCH)) * (2 if is_cold else 1)
            # A new seed each time, so that the searches add to what they know.
            explainer = self._explainer.with_settings(max_evals=max_evals, seed=settings.seed + trainer.global_step)
            found += zip(keys, explainer.explain(trainer, trainer.lightning_module, samples, memories), strict=True)
        return found

    def _survey(self) -> tuple[Output | None, Sequence[Profile]]:
        """The kind of output, and this process's candidates, less those for which the model gives NaN."""
        explainer, run = self._capped(self._largest_batch), (self._trainer, self._trainer.lightning_module)
        usable: list[tuple[Group, Any]] = []
        for keys, samples in self._candidates.groups():
            outputs = explainer.predict(*run, samples, finite=False)
            if rows := (outputs.reshape(len(keys), -1) < float("inf")).all(1).nonzero().flatten().tolist():
                usable.append((([keys[row] for row in rows], samples.take(rows)), outputs[rows]))
        if not usable:
            return None, []
        # The highest label is the best evidence on whether labels are classes.
        highest = max((each for (_, each), _ in usable), key=_highest_label)
        kind = explainer.settled(*run, highest).settings.output
        assert isinstance(kind, Output)
        return kind, [each for pair in usable for each in profiles(*pair, kind, explainer.class_names)]

    def _capped(self, batch_size: int) -> Explainer:
        """The run has shown that it has the memory for its own batches."""
        return replace(self._explainer, rows_per_call=self._explainer.rows_per_call or batch_size)


def _highest_label(samples: Samples) -> float:
    return 0 if samples.amounts is None else float(samples.amounts.max())
