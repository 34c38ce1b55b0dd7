"""What is logged of one round of explanations, under which tags."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from PIL.Image import Image

from captum_cgs import Explanation
from captum_cgs._results import table, wording
from captum_cgs.plots import _raster

from . import loggers
from .alarm import place_of
from .history import History
from .watch import Findings
from .witnesses import FEWEST

_SCALARS = "top_share", "top_stretch_share", "perturbation_error", "discreteness", "area", "entropy"
_SCALARS_ON_THE_RUN = "averaged_entropy", "overlap", "rows", "seconds"


class Report:
    """Making one adds the explanations to `history`."""

    def __init__(self, prefix: str, findings: Findings, history: History, step: int) -> None:
        found, alarm = findings.found, findings.alarm
        self._shares, self._has_witnesses = findings.shares, findings.has_witnesses
        self._prefix, self._history, self.step = prefix, history, step
        self.explanations = [each.explanation for each in found]
        self._names = self.explanations[0].feature_names
        self._titles = list(map(_title, self.explanations))
        self._cleared = None if alarm else history.accused
        self.alarm = alarm.text if alarm else None
        history.accused = alarm.suspect if alarm else None
        self._on_masks = history.record(step, found, self._shares)

    def scalars(self, also: Collection[str], seconds: float) -> dict[str, float]:
        """With the shares of the leading features, and any whose tags are in `also`."""
        shares, leading = self._shares.by_feature.tolist(), self._history.leading_features()
        overall = {
            "top_share": max(shares),
            "top_stretch_share": self._shares.of(self._shares.top_stretch()),
            "seconds": seconds,
        }
        tags = _share_tags(self._prefix, self._names)
        chosen = {tag: shares[feature] for feature, tag in enumerate(tags) if feature in leading or tag in also}
        return {f"{self._prefix}/{name}": value for name, value in (self._on_masks | overall).items()} | chosen

    def send_pictures(self, logger: Any) -> None:
        if loggers.takes_pictures(logger):
            for name, picture in self._pictures.items():
                loggers.log_picture(logger, f"{self._prefix}/{name}", picture, self.step)

    def send_texts(self, logger: Any) -> None:
        if loggers.takes_text(logger):
            for number, (why, title) in enumerate(zip(self.explanations, self._titles, strict=True)):
                loggers.log_text(logger, f"{self._prefix}/strips/{number}", title, table.strip_rows(why), self.step)
            if self.alarm or self._cleared is not None:  # the latest text comes first, and would stay for good
                loggers.log_text(logger, f"{self._prefix}/alarm", self._verdict(), [], self.step)

    def _verdict(self) -> str:
        if self.alarm:
            return self.alarm
        if self._cleared is not None:
            return f"No alarm. The one on {place_of(self._cleared, self.explanations[0])} is withdrawn."
        return "No alarm." if self._has_witnesses else f"No alarm: it needs {FEWEST} more labelled validation samples."

    @cached_property
    def _pictures(self) -> dict[str, Image]:
        history, leading = self._history, self._history.leading_features()
        share, stretch = self._shares.by_feature[leading[0]], self._shares.top_stretch()
        name, place = self._names[leading[0]], place_of(stretch, self.explanations[0])
        leads = f"{name} leads, with {share:.0%} of the evidence; {self._shares.of(stretch):.0%} is at {place}."
        title = self.alarm or (leads if share else "No evidence yet: the inputs hardly move the predictions.")
        rows = [(self._names[feature], [shares[feature] for shares in history.shares]) for feature in leading]
        pictures = {"feature_shares": _raster.shares_picture(rows, history.steps, title, bool(self.alarm))}
        for number, (why, title) in enumerate(zip(self.explanations, self._titles, strict=True)):
            pictures[f"mask/{number}"] = _raster.mask_picture(why)
            pictures[f"series/{number}"] = _raster.series_picture(why, title)
        return pictures


def _title(why: Explanation) -> str:
    label = [] if why.label is None else [f"Label: {why.label}."]
    return " ".join(label + wording.headline(why))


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
