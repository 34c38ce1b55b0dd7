"""A pytorch-forecasting model with its dict batches, through the callback and through `attribute`."""

import argparse
from pathlib import Path

import lightning as L
import pandas as pd
from lightning.pytorch.loggers import TensorBoardLogger
from pytorch_forecasting import TemporalFusionTransformer, TimeSeriesDataSet
from shops import COLUMNS, sales_by_day
from small_model import quiet_trainer

from captum_cgs import CGSMaskAttribution, PerSample
from captum_cgs.callbacks import CGSMaskCallback

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=6)
parser.add_argument("--out", type=Path, default=Path("out/forecasting"))
options = parser.parse_args()

L.seed_everything(0, verbose=False)
frame = sales_by_day()  # a forecast of two days hangs on days 21 and 22 of the 24 that the model sees
train = TimeSeriesDataSet(
    frame[frame.day < 180],
    "day",
    "sales",
    ["shop"],
    max_encoder_length=24,
    max_prediction_length=2,
    time_varying_unknown_reals=COLUMNS,
)
validation = TimeSeriesDataSet.from_dataset(train, frame, predict=True, stop_randomization=True).to_dataloader(
    train=False
)
model = TemporalFusionTransformer.from_dataset(train, hidden_size=16, learning_rate=0.02, dropout=0.0)


def forecast(model, past, batch):
    """Put the perturbed past back into the batch, and pick the forecast from the output."""
    return model({**batch, "encoder_cont": past}).prediction


def read(batch):
    return {"inputs": batch[0]["encoder_cont"], "additional_forward_args": PerSample(batch[0])}


callback = CGSMaskCallback(time_dim=1, batch_to_inputs=read, forward_func=forecast, feature_names=train.reals)
trainer = quiet_trainer(max_epochs=options.epochs, callbacks=[callback], logger=TensorBoardLogger(options.out, "logs"))
trainer.fit(model, train.to_dataloader(batch_size=32), validation)
print(f"The callback's last explanation:\n{callback.explanations[0]}")

cgs = CGSMaskAttribution(lambda past, batch: forecast(model, past, batch), time_dim=1)
masks = cgs.attribute(**read(next(iter(validation))))
print("\nHow many of the 8 shops' masks hold each of the last days:")
print(pd.DataFrame(masks.sum(0).T.int(), train.reals).iloc[:, -10:])
