"""Lightning callbacks: watch explanations during training, or explain a whole data set."""

from . import _base  # noqa: F401  # first, as it imports Lightning with care
from ._dataset.run import explain_dataset
from ._monitor.callback import CGSMaskCallback

__all__ = ["CGSMaskCallback", "explain_dataset"]
