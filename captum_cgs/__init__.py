"""Find the stretches of signals that made a time-series model's prediction."""

from captum_cgs import baselines, search
from captum_cgs._attribution import CGSMaskAttribution
from captum_cgs._inputs.extra_args import PerSample
from captum_cgs._objectives.output import Output
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.strip import Strip
from captum_cgs._results.summary import Summary

__all__ = ["CGSMaskAttribution", "Explanation", "Output", "PerSample", "Strip", "Summary", "baselines", "search"]
__version__ = "0.3.0"
