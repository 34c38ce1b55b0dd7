"""Measures of masks from any method, soft or binary, as functions and as torchmetrics classes.

Masks are batches of values from 0 to 1, or tuples of such batches. Each measure is computed for each
sample and averaged over samples.
"""

from captum_cgs.metrics._classes import MaskAUP, MaskAUR, MaskDiscreteness, MaskEntropy
from captum_cgs.metrics._functions import aup, aur, discreteness, entropy

__all__ = ["MaskAUP", "MaskAUR", "MaskDiscreteness", "MaskEntropy", "aup", "aur", "discreteness", "entropy"]
