"""A small Lightning set-up, and readers of what it logs."""

import io

import lightning.pytorch as L
import numpy as np
import planted
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader, TensorDataset

from captum_cgs.callbacks import CGSMaskCallback


class Steps:
    """Works under either Lightning namespace. Only the planted strip is read, whatever the weights."""

    def __init__(self):
        super().__init__()
        self.drop, self.head = torch.nn.Dropout(0.2), torch.nn.Linear(10, 3)
        with torch.no_grad():
            self.head.weight.copy_(torch.tensor([[0.3], [0], [-0.3]]))
            self.head.bias.zero_()

    def forward(self, x):
        return self.head(self.drop(x[:, 1, 10:20]))

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-3)


class Model(Steps, L.LightningModule):
    pass


def loader(samples=8, batch_size=4, seed=0, **settings):
    return DataLoader(TensorDataset(planted.series(samples, seed), torch.arange(samples) % 3), batch_size, **settings)


def trainer(folder, *callbacks, namespace=L, **settings):
    quiet = {"enable_checkpointing": False, "enable_model_summary": False, "enable_progress_bar": False}
    logger = namespace.loggers.TensorBoardLogger(folder, "", "", default_hp_metric=False)
    defaults = {"max_epochs": 2, "accelerator": "cpu", "logger": logger, "default_root_dir": folder, **quiet}
    return namespace.Trainer(callbacks=list(callbacks), **defaults | settings)


def callback(**settings):
    """With zero as the baseline, the right mask is the whole planted strip."""
    return CGSMaskCallback(**{"time_dim": -1, "baselines": 0, **settings})


def followed(watcher, among):
    """The rows of `among` that the callback explains."""
    return [int((among == why.inputs).flatten(1).all(1).nonzero()) for why in watcher.explanations]


def assert_planted_masks(folder, times, tag="cgs/mask/0"):
    masks = Events(folder).images(tag)
    assert len(masks) == times
    for mask in masks:
        np.testing.assert_array_equal(mask_in(mask), planted.truth(1)[0])


def mask_in(picture, features=3, steps=40):
    """Read a mask's picture as the eye does: the grey and orange grid, at the middle of each cell."""
    pixels = np.asarray(picture.convert("RGB") if isinstance(picture, Image.Image) else picture)
    is_salient = (pixels == (230, 159, 0)).all(2)
    in_grid = is_salient | (pixels == (223, 223, 223)).all(2)
    rows = np.flatnonzero(in_grid.mean(1) > 0.5)
    columns = np.flatnonzero(in_grid[rows].all(0))
    middles = (
        (each[0] + (np.arange(count) + 0.5) / count * (each[-1] - each[0] + 1)).astype(int)
        for each, count in ((rows, features), (columns, steps))
    )
    return is_salient[np.ix_(*middles)]


class Events:
    def __init__(self, folder):
        self.events = EventAccumulator(str(folder), size_guidance={"images": 0, "scalars": 0, "tensors": 0}).Reload()
        self.image_tags = set(self.events.Tags()["images"])
        self.scalar_tags, self.text_tags = set(self.events.Tags()["scalars"]), set(self.events.Tags()["tensors"])

    def scalars(self, tag):
        return [event.value for event in self.events.Scalars(tag)]

    def texts(self, tag):
        events = self.events.Tensors(f"{tag}/text_summary") if f"{tag}/text_summary" in self.text_tags else []
        return [event.tensor_proto.string_val[0].decode() for event in events]

    def steps(self, tag):
        return [event.step for event in (self.events.Images if tag in self.image_tags else self.events.Scalars)(tag)]

    def images(self, tag):
        return [
            np.asarray(Image.open(io.BytesIO(event.encoded_image_string)).convert("RGB"))
            for event in self.events.Images(tag)
        ]


def first(batch):
    return batch[0]
