"""Where in a long recording? One pass scores every window, and only those that hold something new are explained."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._engine.call import FollowUp, ProgressBar
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.naming import Naming
from captum_cgs._model.black_box import BlackBox
from captum_cgs._objectives.objective import Objective
from captum_cgs._questions.bound import in_terms_of
from captum_cgs._questions.events import Findings
from captum_cgs._questions.windows import CELLS_AT_ONCE, Windows
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.formatting import counted
from captum_cgs._results.recording import Event, Recording
from captum_cgs._results.strip import Strip
from captum_cgs.search._space import Floats, Indices, Masks

MAX_STRETCHES = 10_000  # of a window's length each, in which the bound is passed
_PROBED = 32  # windows, among which the model is first tried on the one with the fewest gaps
_PLATEAU = 0.1  # of a peak's height over the bound


@dataclass
class RecordingSearch:
    """A score is the output, or a class's log-odds. `baselines` is for a window."""

    call: FollowUp
    windows: Windows
    baselines: Any
    naming: Naming
    above: float
    bound: float = field(init=False)  # that, as a score
    rows: int = field(init=False, default=0)
    is_compared: bool = field(init=False, default=False)  # whether ordinary windows served as baselines

    def run(self) -> Explanation:
        windows = self.windows
        self._settle()
        starts = windows.starts()
        scores = self._scan(windows.values, starts, show_progress=self.call.show_progress)
        passing, heights = starts[scores > self.bound], scores[scores > self.bound]
        if len(np.unique(passing // windows.length)) > MAX_STRETCHES:
            raise ValueError(
                f"above is {self.above:g}, which {len(passing):,} of {len(starts):,} windows pass; the limit is "
                f"{MAX_STRETCHES:,} that do not overlap. Raise it, or explain a part of the recording."
            )
        findings = Findings(windows.values)
        left = self._explain_all(passing, heights, findings)
        strips = findings.strips()
        events = tuple(_events(strips, passing, heights, windows.length))
        question = Recording(self.above, windows.length, windows.stride, events, len(passing), left, scores)
        return self._explanation(question, findings, strips, starts[np.nanargmax(scores), None])

    def _settle(self) -> None:
        """The kind of output, the class and the bound, once for all windows."""
        call = self.call
        with call.opened(self._probe) as (box, choice):
            output, target = choice.output, call.target
            if output.kind == "log_probabilities" and choice.predictions.outputs[0].numel() > 1:
                output = replace(output, kind="logits")  # one sure window can pass for those, and both read alike
            if target is None and output.is_classifier:
                if output.logits(choice.predictions.outputs).shape[1:] != (1, 2):
                    raise ValueError("above bounds one class's probability, but there are several. Pass a target.")
                target = 1
            self.bound = in_terms_of(choice.objective(slice(1), None).quantity, "above", self.above)
        self.call = replace(call, target=target, settings=replace(call.settings, output=output))
        self.rows += int(box.rows.sum())

    def _explain_all(self, starts: Indices, scores: Floats, findings: Findings) -> int:
        """Explain the highest windows, take their strips out, and go on with those that still pass. Count the last."""
        length, now = self.windows.length, scores.copy()
        is_done, is_wanted = np.zeros((2, len(starts)), bool)  # for each window
        is_seen = np.zeros(self.windows.steps, bool)  # for each step
        with ProgressBar(total=0, desc="CGS-Mask events", unit="window", disable=not self.call.show_progress) as bar:
            while len(peaks := self._peaks(starts, scores, ((now > self.bound) | is_wanted) & ~is_done)):
                bar.total = bar.n + len(peaks)
                is_touched = np.zeros(len(starts), bool)
                for peak, why in zip(peaks, self._explain(starts[peaks], starts), strict=True):
                    first = int(starts[peak])
                    strips = findings.add(why, first, only_onward=bool(now[peak] <= self.bound))
                    is_seen[first : first + length] = True
                    is_touched[_within(starts, first, length)] = True
                    is_wanted[_windows_onward(strips, first, length, starts, is_seen)] = True
                    bar.update()
                now[is_touched] = self._scan(findings.edited, starts[is_touched])
                is_done[peaks] = True
                for peak in peaks[now[peaks] > self.bound]:  # much the same window would fail in the same way
                    is_done[_within(starts, starts[peak], length / 2)] = True
        return int((now > self.bound).sum())

    def _peaks(self, starts: Indices, scores: Floats, is_open: Masks) -> Indices:
        """The highest open windows that do not overlap. The middle one of a plateau holds its event whole."""
        is_free, peaks = is_open.copy(), []
        for highest in np.flatnonzero(is_open)[np.argsort(-scores[is_open], kind="stable")]:
            if is_free[highest]:
                near = _within(starts, starts[highest], self.windows.length)
                least = min(scores[highest], (1 - _PLATEAU) * scores[highest] + _PLATEAU * self.bound)
                plateau = near.start + np.flatnonzero(is_free[near] & (scores[near] >= least))
                peaks.append(plateau[len(plateau) // 2])
                is_free[_within(starts, starts[peaks[-1]], self.windows.length)] = False
        return np.array(peaks, int)

    def _scan(self, grid: Tensor, starts: Indices, *, show_progress: bool = False) -> Floats:
        """The scores of these windows of the grid."""
        scores = np.empty(len(starts))
        with (
            self.call.opened(self._probe) as (box, choice),
            ProgressBar(total=len(starts), desc="CGS-Mask scan", unit="window", disable=not show_progress) as bar,
        ):
            objective = choice.objective(slice(1), None)
            for some in _portions(len(starts), box.batch.layout.cells):
                _, scores[some] = self._score(box, objective, grid, starts[some])
                bar.update(len(starts[some]))
            self.rows += int(box.rows.sum())
        return scores

    def _score(self, box: BlackBox, objective: Objective, grid: Tensor, starts: Indices) -> tuple[Tensor, Floats]:
        """The outputs and scores of these windows, which pass for rows of the one sample in the box."""
        rows = self.windows.cut(grid, starts).to(self.windows.values.device)
        samples = torch.zeros(len(rows), dtype=torch.long, device="cpu")
        outputs = box.outputs([rows], samples)
        return outputs, objective.coordinates(outputs, samples.to(outputs.device))[:, 0].cpu().double().numpy()

    def _explain(self, starts: Indices, passing: Indices) -> Iterator[Explanation]:
        call = replace(self.call, show_progress=False)
        for some in _portions(len(starts), len(self.windows.values) * self.windows.length):
            batch = self._batch(starts[some], self._baselines(starts[some], passing))
            for result in call.explain(batch):
                why = result.explanation(batch, replace(self.naming, times=[()] * len(batch)))
                self.rows += why.rows
                yield why

    def _baselines(self, starts: Indices, passing: Indices) -> Any:
        """By default the recording shows what is usual. A window alone cannot, where its event fills much of it."""
        if self.baselines is not None:
            return self.baselines
        similar = [self.windows.most_similar(start, passing) for start in starts.tolist()]
        if None in similar:
            return None
        self.is_compared = True
        return self.windows.cut(self.windows.values, np.array(similar))

    def _batch(self, starts: Indices, baselines: Any) -> Batch:
        windows = self.windows
        maskable = None if windows.maskable is None else windows.cut(windows.maskable, starts)
        return Batch.checked(windows.cut(windows.values, starts), windows.part.time_dim, baselines, maskable=maskable)

    @cached_property
    def _probe(self) -> Batch:
        starts = np.linspace(0, self.windows.steps - self.windows.length, _PROBED).astype(int)
        gaps = [int(self.windows.cut(self.windows.values, start[None]).isnan().sum()) for start in starts]
        return self._batch(starts[np.argmin(gaps), None], self.baselines)

    def _explanation(
        self, question: Recording, findings: Findings, strips: list[Strip], highest: Indices
    ) -> Explanation:
        """Its outputs and its value are those of the highest window."""
        windows = self.windows
        with self.call.opened(self._batch(highest, self.baselines)) as (box, choice):
            objective = choice.objective(slice(1), None)
            masked, scores = self._score(box, objective, findings.edited, highest)
            (fields,), masked_value = objective.fields(choice.output), float(scores[0])
        unnamed = "ordinary windows" if self.is_compared else "chosen"
        return Explanation(
            **fields,
            **self.naming.fields(0),
            mask=windows.like_series(findings.mask),
            strips=tuple(sorted(strips, key=lambda strip: -strip.contribution)),
            masked_prediction=masked[0].cpu(),
            masked_value=masked_value,
            score=fields["value"] - masked_value,
            history=(),
            rows=self.rows + int(box.rows.sum()),
            inputs=windows.like_series(windows.values).clone(),
            baselines=windows.like_series(findings.baselines),
            baseline=unnamed if self.baselines is None else box.batch.baselines.names[0],
            draws=box.batch.baselines.rows,
            time_dims=(windows.part.time_dim,),
            doubts=tuple(_doubts(question)),
            question=question,
        )


def _portions(windows: int, cells: int) -> Iterator[slice]:
    size = max(CELLS_AT_ONCE // cells, 1)
    return (slice(first, first + size) for first in range(0, windows, size))


def _within(starts: Indices, start: int, distance: float) -> slice:
    """The windows that begin less than `distance` from `start`."""
    reach = math.ceil(distance) - 1
    return slice(*starts.searchsorted([start - reach, start + reach + 1]))


def _windows_onward(strips: list[Strip], first: int, length: int, starts: Indices, is_seen: Masks) -> list[int]:
    """Where a strip runs up to an edge of the window at `first`, its event may go on: the windows that show it."""
    steps = {first - 1 for strip in strips if strip.start == 0}
    steps |= {first + length for strip in strips if strip.stop == length}
    near, windows = _within(starts, first, length), []
    for step in steps:
        off_centre = np.abs(starts[near] + (length - 1) / 2 - step)
        if 0 <= step < len(is_seen) and not is_seen[step] and off_centre.min() < length / 2:
            windows.append(near.start + int(off_centre.argmin()))
    return windows


def _events(strips: list[Strip], starts: Indices, scores: Floats, length: int) -> Iterator[Event]:
    """Strips within half a window of each other are one event."""
    spans: list[list[int]] = []
    for strip in strips:
        if not spans or strip.start > spans[-1][1] + length / 2:
            spans.append([strip.start, strip.stop])
        spans[-1][1] = max(spans[-1][1], strip.stop)
    for start, stop in spans:
        yield Event(start, stop, float(scores[slice(*starts.searchsorted([start - length + 1, stop]))].max()))


def _doubts(question: Recording) -> Iterator[str]:
    if failed := int(np.isnan(question.scores).sum()):
        yield f"The model gave NaN for {counted(failed, 'window')}, which may hide events. Fill the gaps in the series."
    if question.still_passing:
        yield (
            f"With the strips taken out, the bound is still passed in {counted(question.still_passing, 'window')}. "
            "Raise it if ordinary windows come near it, or else try other baselines."
        )
