"""Find the stretches of signals that made a time-series model's prediction."""

from captum_cgs import baselines, search
from captum_cgs._attribution import CGSMaskAttribution
from captum_cgs._batch import PerSample
from captum_cgs._explanation import Explanation, Strip

__all__ = ["CGSMaskAttribution", "Explanation", "PerSample", "Strip", "baselines", "search"]
__version__ = "0.1.0"
