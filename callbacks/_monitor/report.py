"""What is logged of one round of explanations, under which tags."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

from PIL.Image import Image

from captum_cgs._results import table, wording
from captum_cgs._results.formatting import counted, listed
from captum_cgs.plots import _raster

from . import loggers
from .alarm import place_of
from .history import History
from .shares import Suspect
from .watch import Findings
from .witnesses import FEWEST

_SCALARS = "top_share", "top_stretch_share", "perturbation_error", "discreteness", "area", "entropy", "with_doubts"
_SCALARS_ON_THE_RUN = "averaged_entropy", "overlap", "rows", "seconds"
_RELIANCES, _SENTENCES, _LANES, _LEADERS = 8, 4, 8, 3
_NO_EVIDENCE = "No evidence yet: no strip moves the predictions."


class Report:
    """Making one adds the findings to `history`."""

    def __init__(self, prefix: str, findings: Findings, history: History, step: int, epoch: int) -> None:
        self._prefix, self._history, self.step, self._epoch = prefix, history, step, epoch
        self.explanations, self._shares = [each.explanation for each in findings.found], findings.shares
        self._names = self.explanations[0].feature_names
        self._sentences = [" ".join(wording.headline(why)) for why in self.explanations]
        self._reliances = [(each.text, each.weight) for each in self._shares.reliances[:_RELIANCES]]
        self.alarm = findings.alarm.text if findings.alarm else None
        self._verdict = self.alarm or self._all_clear(history.accused, findings.has_witnesses)
        self._is_news = bool(self.alarm) or history.accused is not None
        history.accused = findings.alarm.suspect if findings.alarm else None
        self._on_masks = history.record(step, findings.found, self._shares)

    def scalars(self, also: Collection[str], seconds: float) -> dict[str, float]:
        """With the shares of the leading features, and any whose tags are in `also`."""
        shares, leading = self._shares.by_feature.tolist(), self._history.leading_features()
        overall = {
            "top_share": max(shares),
            "top_stretch_share": self._shares.of(self._shares.top_stretch()),
            "with_doubts": fmean(bool(why.doubts) for why in self.explanations),
            "seconds": seconds,
        }
        tags = _share_tags(self._prefix, self._names)
        chosen = {tag: shares[feature] for feature, tag in enumerate(tags) if feature in leading or tag in also}
        return {f"{self._prefix}/{name}": value for name, value in (self._on_masks | overall).items()} | chosen

    def send_pictures(self, logger: Any) -> None:
        if loggers.takes_pictures(logger):
            loggers.log_pictures(logger, self._prefix, self._pictures, self.step)

    def send_texts(self, logger: Any) -> None:
        if loggers.takes_text(logger):
            loggers.log_texts(logger, self._prefix, dict(self._texts()), self.step)

    def _texts(self) -> Iterator[tuple[str, tuple[str, loggers.Table]]]:
        if self._is_news:  # the latest text comes first, so an alarm that is not withdrawn stays for good
            yield "alarm", (self._verdict, [])
        rows = [[text, f"{share:.0%}"] for text, share in self._reliances]
        yield "relies_on", (self._relies_on(), [["what", "share"], *rows] if rows else [])
        for number, why in enumerate(self.explanations):
            text = " ".join([f"{self._heading(number)}.", self._sentences[number], *wording.doubts(why)])
            yield f"strips/{number}", (text, table.strip_rows(why))

    @cached_property
    def _pictures(self) -> dict[str, Image]:
        """TensorBoard sorts its cards by tag, so those to read first begin with a digit."""
        pictures = {"0_overview": self._overview(), "1_samples": self._samples(), "feature_shares": self._over_time()}
        for number, why in enumerate(self.explanations):
            heading, text = self._heading(number), self._sentences[number]
            features = self._history.seated(f"series/{number}", _raster.by_strength(why)[:_LANES], _LEADERS)
            pictures[f"mask/{number}"] = _raster.mask_picture(why, heading)
            pictures[f"series/{number}"] = _raster.series_picture(why, features, heading, text, wording.doubts(why))
        return pictures

    def _overview(self) -> Image:
        doubted = [str(number) for number, why in enumerate(self.explanations) if why.doubts]
        samples = f"{'sample' if len(doubted) == 1 else 'samples'} {listed(doubted, _SENTENCES)}" if doubted else ""
        note = samples and f"Doubts about {samples}. See {self._prefix}/series."
        return _raster.overview_picture(self._verdict, bool(self.alarm), self._relies_on(), self._reliances, note)

    def _samples(self) -> Image:
        entries = [
            (self._heading(number) + (", with a doubt" if why.doubts else ""), self._sentences[number])
            for number, why in enumerate(self.explanations[:_SENTENCES])
        ]
        return _raster.sentences_picture(entries)

    def _over_time(self) -> Image:
        history, leading, stretch = self._history, self._history.leading_features(), self._shares.top_stretch()
        leads = (
            f"{self._names[leading[0]]} leads, with {self._shares.of(leading[0]):.0%}. In time, "
            f"{self._shares.of(stretch):.0%} is at {place_of(stretch, self.explanations[0])}."
        )
        text = self.alarm or (leads if self._shares.by_feature.any() else _NO_EVIDENCE)
        rows = history.seated("feature_shares", leading, _LEADERS)
        shares = {feature: [each[feature] for each in history.shares] for feature in rows}
        return _raster.shares_picture(self._names, shares, history.steps, text, bool(self.alarm))

    def _relies_on(self) -> str:
        samples = counted(len(self.explanations), "sample")
        return f"Epoch {self._epoch}. " + (
            f"The model relies on, in the strips of {samples}:" if self._reliances else _NO_EVIDENCE
        )

    def _heading(self, number: int) -> str:
        label = self.explanations[number].label
        return f"Epoch {self._epoch}, sample {number}" + ("" if label is None else f", labelled {label}")

    def _all_clear(self, accused: Suspect | None, has_witnesses: bool) -> str:
        if accused is not None:
            return f"No alarm. The one on {place_of(accused, self.explanations[0])} is withdrawn."
        return "No alarm." if has_witnesses else f"An alarm would need {FEWEST} other validation samples, with labels."


def possible_tags(prefix: str, names: Sequence[str], has_truth: bool) -> list[str]:
    """Those of all the scalars that a run may log."""
    scalars = _SCALARS + _SCALARS_ON_THE_RUN + (("aup", "aur") if has_truth else ())
    return [f"{prefix}/{name}" for name in scalars] + _share_tags(prefix, names)


def _share_tags(prefix: str, names: Sequence[str]) -> list[str]:
    """Features that share a name get their number too."""
    lines = [" ".join(name.split()) for name in names]
    counts = Counter(lines)
    unique = [name if name and counts[name] == 1 else f"{name} {number}".strip() for number, name in enumerate(lines)]
    return [f"{prefix}/share/{name}" for name in unique]
