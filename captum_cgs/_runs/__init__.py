"""Explain the batches of a loader: all that the callback and `explain_dataset` share and that needs no Lightning."""

from captum_cgs._runs.donors import Donors
from captum_cgs._runs.explainer import Explainer, Found
from captum_cgs._runs.fingerprints import fingerprint
from captum_cgs._runs.reader import Key, Reader
from captum_cgs._runs.samples import Samples

__all__ = ["Donors", "Explainer", "Found", "Key", "Reader", "Samples", "fingerprint"]
