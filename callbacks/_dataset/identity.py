"""Describe a data-set run, so that another can tell whether it is the same."""

import json
from collections.abc import Callable
from typing import Any

from lightning.pytorch import Trainer

from captum_cgs import __version__
from captum_cgs._inputs.foreign import tree_leaves
from captum_cgs._inputs.names import checked_units
from captum_cgs._model.state import EvalMode
from captum_cgs.storage._run import Run

from .._explainer import Explainer
from .._fingerprints import fingerprint
from .probes import model_probes, search_probes
from .stock import Stock


def describe_run(trainer: Trainer, model: Callable[..., Any], explainer: Explainer, stock: Stock) -> Run:
    layout, classes = stock.first.batch.layout, explainer.class_names
    with EvalMode() as found, found.discovering(model):
        probes = model_probes(trainer, model, explainer, stock.first)
    names = layout.checked_names(explainer.feature_names)
    settings = explainer.settings.described() | {
        "release": ".".join(__version__.split(".")[:2]),  # the next one's search may find other strips
        "time_dim": [part.time_dim for part in layout.parts],
        "feature_names": names,
        "units": checked_units(explainer.units, names, explainer.output_name),
        "output_name": explainer.output_name,
        "class_names": None if classes is None else list(map(str, classes)),
        "precision": trainer.precision,
    }
    if "objective" in probes:
        settings["objective"] = "custom"  # told by its results, whatever its name
    return Run(
        json.loads(json.dumps(settings)),
        stock.samples,
        stock.parts.size,
        stock.fingerprint,
        fingerprint(value for module in found.roots for value in tree_leaves(module.state_dict())),
        probes | search_probes(explainer.settings, layout),
    )
