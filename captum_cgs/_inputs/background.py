"""Ordinary samples as the baseline."""

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from captum_cgs._inputs import checks
from captum_cgs._inputs.draws import representative_rows
from captum_cgs._inputs.frames import frames_in, from_array, stacked

MAX_DRAWS = 256


# A float, because Captum's NoiseTunnel and sensitivity_max pass on no baseline but a number or a tensor.
class Background(float):
    """Ordinary samples as the baseline: a strip then says "it matters that this is unlike the others".

    Masked cells take their values from a few of the samples, the draws, and every number is a mean over those.

    Args:
        data: A batch of samples shaped like the inputs, as a tensor or an array, or a tuple of batches for tuple
            inputs. Where the inputs are DataFrames, a list of frames, which are matched to their columns by name.
        draws: How many of them to use. They are chosen so that their mean lies near that of `data`.
        seed: Another seed picks other draws.

    >>> import torch
    >>> Background(torch.randn(100, 3, 40), draws=8)
    Background(8 draws of 100 samples)
    """

    data: tuple[Tensor, ...]
    rows: tuple[int, ...]  # the draws, as indices into `data`
    seed: int
    frames: list[pd.DataFrame]  # if it was given those. Only the inputs tell how to lay them out

    def __new__(cls, data: Any, draws: int = 16, seed: int = 0) -> "Background":
        self = super().__new__(cls, "nan")
        self.frames = frames_in(data)
        if self.frames:
            data = stacked("data", self.frames, list(self.frames[0].columns))
        elif isinstance(data, list):
            raise TypeError("data is a list, and not of DataFrames; expected one batch. Stack its samples.")
        batches = data if isinstance(data, tuple) else (data,)
        tensors = tuple(from_array("data", each) if isinstance(each, np.ndarray) else each for each in batches)
        self.data = checks.batches("data", tensors)
        self.seed = checks.whole_number("seed", seed, 0)
        self.rows = representative_rows(self.data, checks.whole_number("draws", draws, most=MAX_DRAWS), seed)
        return self

    def redrawn(self, seed: int) -> "Background":
        """The same data, with the draws of another seed."""
        return Background(self.frames or self.data, len(self.rows), seed)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Background, (self.frames or self.data, len(self.rows), self.seed)

    def __repr__(self) -> str:
        return f"Background({len(self.rows)} draws of {len(self.data[0])} samples)"
