"""Lightning callbacks: watch explanations during training, or explain a whole data set."""

from captum_cgs.callbacks._monitor import CGSMaskCallback

__all__ = ["CGSMaskCallback"]
