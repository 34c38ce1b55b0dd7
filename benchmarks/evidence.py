"""Measures that the search does not maximise."""

import copy
from dataclasses import replace

import torch
from torch.utils.data import TensorDataset

from benchmarks.harness import peers, synthetic, tasks
from benchmarks.harness.measure import Run, cgs, genetic, header, measure, overlap, row, spread, typical
from captum_cgs.baselines import feature_mean, moving_average
from captum_cgs.search import guided
from examples.ts_files import Data

RIVALS = ("IntegratedGradients", "Occlusion", "Dynamask")


def runs(task: tasks.Task, quick: bool) -> dict[str, Run]:
    settings = peers.settings(task, quick)
    ours = {"captum-cgs": measure(task, cgs()), "Paper's algorithm": measure(task, genetic())}
    return ours | {peer: peers.best(peers.try_all(task, settings[peer]))[1] for peer in RIVALS}


def planted_event(network: str, samples: int, quick: bool) -> tasks.Task:
    """Half of the series hold a bump of 10 steps, anywhere, in one of 6 features. A network learns to tell which."""
    x, labels = synthetic.autoregressive(2400, 6, 60), torch.arange(2400) % 2
    truth = torch.stack([synthetic.scattered(6, 60, 10, range(10, 11), seed) for seed in range(len(x))])
    x += 3 * truth * labels[:, None, None]
    data = Data(TensorDataset(x[:2000], labels[:2000]), TensorDataset(x[2000:], labels[2000:]), [""] * 6, ["no", "yes"])
    model, chosen = (
        tasks.trained(f"event-{network}", network, data, 1 if quick else 12),
        slice(2001, 2001 + 2 * samples, 2),
    )
    return tasks.Task(
        network,
        model,
        x[chosen],
        "cross_entropy",
        10 / 360,
        truth=truth[chosen],
        genetic={"generations": 1 if quick else 100},
    )


def events(samples: int, quick: bool) -> None:
    found, leads = {}, []
    for network in ("cnn",) if quick else ("cnn", "gru", "transformer"):
        task = planted_event(network, samples, quick)
        tried = runs(task, quick) | {"captum-cgs, edge_price=4": measure(task, cgs(search=guided(edge_price=4)))}
        found[network] = {name: (run.masks & task.truth).sum((1, 2)) / 10 for name, run in tried.items()}
        leads.append(tried["captum-cgs"].error / task.error(task.truth).mean().item())
    header("Share of the event found", *found)
    for name in found["cnn"]:
        row(name, *(spread(shares[name]) for shares in found.values()))
    row("Error of our mask, x that of the event itself", *leads)


def other_baselines(real: list[tasks.Task], quick: bool) -> None:
    found = [(task, runs(task, quick)) for task in real]
    baselines = {
        "feature mean": lambda x: feature_mean(x, time_dim=-1),
        "moving average": lambda x: moving_average(x, time_dim=-1),
        "another sample": lambda x: x.roll(1, 0),
    }
    header("Our error, x theirs, under", *baselines)
    for name in list(found[0][1])[1:]:
        columns = []
        for baseline in baselines.values():
            errors = (
                [task.error(each[key].masks, baseline(task.inputs)).mean().item() for key in ("captum-cgs", name)]
                for task, each in found
            )
            columns.append(typical(ours / max(theirs, 1e-12) for ours, theirs in errors))
        row(name, *columns)


def random_weights(real: list[tasks.Task]) -> None:
    header("Overlap of the masks with those of", "another seed", "random weights", "chance")
    for task in real:
        torch.manual_seed(1)
        untrained = copy.deepcopy(task.model)
        for module in untrained.modules():
            getattr(module, "reset_parameters", lambda: None)()
        masks = measure(task, cgs()).masks
        others = measure(task, cgs(seed=1)), measure(replace(task, model=untrained), cgs())
        row(task.name, *(overlap(masks, other.masks) for other in others), task.area / (2 - task.area))


if __name__ == "__main__":
    options = tasks.options(__doc__, tasks.BUNDLED).parse_args()
    events(2 if options.quick else 2 * options.samples, options.quick)
    real = list(tasks.real_tasks(options))
    other_baselines(real, options.quick)
    random_weights(real)
