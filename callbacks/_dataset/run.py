"""Explain every sample of a data set, on Lightning's engine."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from os import PathLike
from typing import TYPE_CHECKING, Any

from lightning.pytorch import Trainer

from captum_cgs import Output
from captum_cgs._inputs.batch import Baselines
from captum_cgs._inputs.layout import TimeDim
from captum_cgs._inputs.modules import module_behind
from captum_cgs._model.randomness import RandomState, kept_random_state
from captum_cgs._runs import Explainer, Key, Reader
from captum_cgs.search import Search

from .._base import is_kind
from .._foreign import lent
from .batches import check_loader

if TYPE_CHECKING:
    from captum_cgs.storage import StoredExplanations

_TRAINER_DEFAULTS = {"devices": 1, "logger": False, "enable_checkpointing": False, "inference_mode": False}


def explain_dataset(
    model: Callable[..., Any],
    loader: Iterable[Any],
    folder: str | PathLike[str],
    *,
    time_dim: TimeDim = None,
    area: float | None = None,
    objective: str | Callable[..., Any] | None = None,
    output: str | Output | None = None,
    strip_length: tuple[int, int] | None = None,
    max_evals: int | None = None,
    rows_per_call: int | None = None,
    search: str | Search | None = None,
    seed: int = 0,
    aspects: bool = True,
    baselines: Baselines = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    output_name: str = "",
    times: Any = None,
    units: dict[str, str] | Sequence[str] | None = None,
    batch_to_inputs: Reader = None,
    forward_func: Callable[..., Any] | str | None = None,
    output_key: Key | None = None,
    **trainer_settings: Any,
) -> "StoredExplanations":
    """Explain each sample of `loader` once, write the results to `folder` as they come, and return them.

    Run again, it does only what is missing. It refuses a folder from other settings, weights or data.
    The settings are those of `CGSMaskCallback`, but each search is a full one.

    Args:
        model: A module, a LightningModule or a function.
        loader: A DataLoader. Its sampler picks the samples; their order and `drop_last` are ignored.
        folder: Where the shards go, as a path or a URL. All processes must see it.
        baselines: By default, a `Background` of the loader's samples.
        times: A stamp for each step, or a row of those for each sample of the data set.
        trainer_settings: For Lightning's Trainer, such as `devices`, `num_nodes` or `precision`.
    """
    explainer = Explainer.checked(locals())

    from captum_cgs.storage import load_explanations  # needs pyarrow, which is an extra
    from captum_cgs.storage._folder import Folder

    from .predictor import Predictor, ShardWriter

    if not callable(model) and forward_func is None:
        raise TypeError(
            f"model is of type {type(model).__name__}; expected a module or a function, or set forward_func."
        )
    check_loader(loader)
    output_folder = Folder(folder)
    module = module_behind(model)
    accelerator = "cpu" if module is None else "auto"  # Lightning cannot move what a function hides
    given = {**_TRAINER_DEFAULTS, "accelerator": accelerator, **trainer_settings, "use_distributed_sampler": False}
    others = given.pop("callbacks", None) or []
    with RandomState(), warnings.catch_warnings(), ExitStack() as stack:
        warnings.filterwarnings("ignore", ".*`generator`")  # Lightning finds no indices in our steps
        trainer = Trainer(callbacks=[ShardWriter(), *(others if isinstance(others, list) else [others])], **given)
        if not is_kind(trainer.strategy, "SingleDeviceStrategy"):  # DDP repeats the last `seed_everything`
            stack.enter_context(kept_random_state([]))
        stack.enter_context(lent(module, trainer))
        stack.callback(output_folder.drop_claim)
        trainer.predict(Predictor(explainer, loader, output_folder), return_predictions=False)
    stored = load_explanations(folder)
    if trainer.is_global_zero and not stored.missing:
        output_folder.remove_leftovers()
    return stored
