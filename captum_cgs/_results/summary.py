"""Many explanations, as users read and share them."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from captum_cgs._contents.summary import SummaryData
from captum_cgs._results import html
from captum_cgs._results.explanation import Explanation


class Summary(SummaryData):
    """What a model relies on in general. `captum_cgs.plots` draws each part, and `to_html` writes them all.

    Args:
        explanations: In memory, or from `load_explanations`, which are read a shard at a time.
        labels: A class for each, as a number, a one-hot row or a name. By default, their own `label`.

    Example:
        >>> import torch
        >>> from captum_cgs import CGSMaskAttribution, Summary
        >>> cgs = CGSMaskAttribution(lambda x: x[:, 1, 2:5].sum(1), time_dim=-1, area=0.5)
        >>> Summary(cgs.explain(torch.linspace(1, 2, 6).expand(4, 2, 6))).frequency()
        array([[0., 0., 0., 0., 0., 0.],
               [0., 0., 1., 1., 1., 0.]])
    """

    def __init__(self, explanations: Iterable[Explanation], labels: Iterable[Any] | None = None) -> None:
        super().__init__(explanations, labels)
        source = tuple(explanations) if isinstance(explanations, list) else explanations
        self._source = source if isinstance(source, Sequence) else None

    def to_html(self, path: str | PathLike[str], *, title: str = "What the model relies on") -> None:
        """Write one page that needs no other file and no network. It shows the values of up to 12 samples."""
        if self._source is None:
            raise TypeError(
                "This Summary read its explanations from an iterator, and the report needs some of them again. "
                "Give Summary a list, or load_explanations(folder)."
            )
        if not Path(path).parent.is_dir():
            raise FileNotFoundError(f"path is {str(path)!r}, in a folder that does not exist; create that first.")
        Path(path).write_text(html.report(self, self._source, title), encoding="utf-8")
