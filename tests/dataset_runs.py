"""A small data-set run."""

import planted
import torch
from torch.utils.data import DataLoader, TensorDataset

from captum_cgs.callbacks import explain_dataset


def labelled(samples, batch_size, **settings):
    return DataLoader(TensorDataset(planted.series(samples), torch.arange(samples) % 3), batch_size, **settings)


def run(folder, model=planted.classifier, loader=None, **settings):
    defaults = {"time_dim": -1, "max_evals": 120, "baselines": 0, "accelerator": "cpu", "enable_progress_bar": False}
    return explain_dataset(model, labelled(7, 3) if loader is None else loader, folder, **defaults | settings)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
