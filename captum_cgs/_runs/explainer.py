"""The settings of a run over a loader, and the calls of its model that they describe."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from captum_cgs._engine.call import Call
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs import checks
from captum_cgs._inputs.batch import Baselines
from captum_cgs._inputs.names import FeatureNames, Units
from captum_cgs._inputs.naming import Naming
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.errors import NonFiniteOutputError
from captum_cgs._model.probe import probed
from captum_cgs._model.state import EvalMode
from captum_cgs._objectives.output import Output
from captum_cgs._objectives.settle import settled_output
from captum_cgs._results.explanation import Explanation
from captum_cgs._runs.donors import Donors
from captum_cgs._runs.reader import Key, Reader, part_of
from captum_cgs._runs.samples import Samples

_SETTLING_SAMPLES = 8


class Found(NamedTuple):
    explanation: Explanation
    memory: Tensor
    true_cells: Tensor | None


@dataclass(frozen=True)
class Explainer:
    """`CGSMaskCallback` describes the settings. The last three fields come from the run."""

    settings: Settings
    baselines: Baselines
    feature_names: FeatureNames
    class_names: Sequence[str] | None
    output_name: str
    times: Any
    units: Units
    batch_to_inputs: Reader
    forward_func: Callable[..., Any] | str | None
    output_key: Key | None
    rows_per_call: int | None
    model: Any = None
    autocast: Callable[[], AbstractContextManager[Any]] = nullcontext
    donors: Donors | None = None  # the baseline of samples that come without one

    @classmethod
    def checked(cls, arguments: Mapping[str, Any]) -> "Explainer":
        """Pick the fields, and those of `Settings`, from the arguments of a public call."""
        settings = Settings.checked(**{field.name: arguments[field.name] for field in fields(Settings)})
        own = {field.name: arguments[field.name] for field in fields(cls) if field.name in arguments}
        if own["rows_per_call"] is not None:
            own["rows_per_call"] = checks.whole_number("rows_per_call", own["rows_per_call"])
        return cls(settings, **own)

    def with_settings(self, **changes: Any) -> "Explainer":
        return replace(self, settings=replace(self.settings, **changes))

    def read(self, batch: Any) -> Samples:
        return Samples.read(batch, self.batch_to_inputs, self.settings.time_dim, self.baselines, self.times)

    def with_baselines(self, samples: Samples) -> Samples:
        """Before the donors are chosen, the samples stand in for them: zero may be no valid input."""
        if samples.has_baselines:
            return samples
        if (donors := self.donors) is None:
            donors = Donors(draws=1)  # a small pool will do
            donors.offer(samples)
        return samples.with_baselines(donors.background(samples.batch.layout))

    def output_kind(self, samples: Samples, elsewhere: Sequence[Tensor] = ()) -> Output:
        """Try the model on a few of `samples`, so that all the batches of a run can share one kind of output."""
        some, settings = self.with_baselines(samples.oddest(_SETTLING_SAMPLES)), self.settings
        with self.calling(some) as box, ExitStack() as stack:
            try:
                predictions = stack.enter_context(probed(box, None, settings.seed))
            except (NotImplementedError, TypeError) as error:
                called = "forward_func" if self.forward_func else type(self.model).__name__
                raise TypeError(
                    f"Calling {called} on the inputs failed: {error}\n"
                    'Set forward_func="net" to call a method or submodule, and output_key=0 or "logits" to pick from '
                    'its output. More arguments go in batch_to_inputs, under "additional_forward_args".'
                ) from error
            clues: dict[str, Any] = {"target": some.target, "labels": some.labels, "class_names": self.class_names}
            clues |= {"has_float_labels": some.has_float_labels, "elsewhere": elsewhere}
            return settled_output(box, predictions, settings.output, objective=settings.objective, **clues)

    def predict(self, samples: Samples, *, allow_nan: bool = False) -> Tensor:
        with self.calling(samples) as box:
            try:
                with probed(box, 1, self.settings.seed) as predictions:
                    return predictions.outputs
            except NonFiniteOutputError:
                if not allow_nan:
                    raise
                return box.predict(torch.arange(len(samples), device="cpu"))

    def naming(self, samples: Samples) -> Naming:
        naming = Naming.checked(
            samples.batch.layout,
            len(samples),
            feature_names=self.feature_names,
            class_names=self.class_names,
            output_name=self.output_name,
            units=self.units,
        )
        return replace(naming, times=samples.times)

    def explain(self, samples: Samples, memories: Sequence[Tensor | None] | None = None) -> list[Found]:
        samples, naming = self.with_baselines(samples), self.naming(samples)
        with self.calling(samples) as box:
            call = Call(
                box.forward_func,
                self.settings,
                samples.target,
                class_names=self.class_names,
                labels=samples.labels,
                rows_per_call=self.rows_per_call,
            )
            results = call.explain(samples.batch, memories=memories)
        output, prediction = results[0].measured["output"], results[0].measured["prediction"]
        labels = samples.label_names(output, prediction.shape, self.class_names)
        found = []
        for row, result in enumerate(results):
            why = replace(result.explanation(samples.batch, naming), label=labels[row] if labels else None)
            found.append(Found(why, result.memory, None if samples.true_cells is None else samples.true_cells[row]))
        return found

    @contextmanager
    def calling(self, samples: Samples) -> Iterator[BlackBox]:
        """The function to explain, in eval mode and at the run's precision."""
        function = self.model
        if callable(self.forward_func):
            function = partial(self.forward_func, self.model)
        elif self.forward_func is not None:
            function = part_of(self.model, self.forward_func, "forward_func")

        def forward(*args: Any) -> Any:
            with self.autocast():  # Lightning runs hooks outside its own
                output = function(*args)
            return output if self.output_key is None else part_of(output, self.output_key, "output_key")

        with torch.no_grad(), EvalMode() as eval_mode, eval_mode.discovering(self.model):
            yield BlackBox(forward, samples.batch, None, self.rows_per_call)
