"""A NeuralForecast model, through the callback while it trains and through `explain` afterwards."""

import logging
import warnings

import pandas as pd
import torch
from neuralforecast import NeuralForecast
from neuralforecast.models import MLP
from shops import COLUMNS, sales_by_day

from captum_cgs import CGSMaskAttribution, PerSample
from captum_cgs.callbacks import CGSMaskCallback

logging.disable(logging.INFO)  # every call of predict starts a Trainer, which reports on itself
warnings.filterwarnings("ignore", module="pytorch_lightning|torch")
frame = sales_by_day().rename(columns={"shop": "unique_id", "day": "ds", "sales": "y"})


def read(batch):
    """A batch holds whole series. Take the days before the last; the last channel says which days are known."""
    window = batch["temporal"][:, :, -25:-1]
    return {"inputs": window[:, :-1], "additional_forward_args": (window[:, -1:], PerSample(batch))}


def network(module, past, known, batch):
    module.predict_step_size = 1
    return module.predict_step({**batch, "temporal": torch.cat([past, known], 1)}, 0)


callback = CGSMaskCallback(time_dim=-1, batch_to_inputs=read, forward_func=network, feature_names=COLUMNS)
trainer = {"callbacks": [callback], "enable_progress_bar": False, "enable_model_summary": False, "logger": False}
settings = {"num_layers": 1, "hidden_size": 32, "learning_rate": 0.01, "max_steps": 200, "windows_batch_size": 256}
model = NeuralForecast([MLP(1, 24, hist_exog_list=COLUMNS[1:], devices=1, **settings, **trainer)], freq=1)
model.fit(frame, val_size=10)
(callback,) = model.models[0].trainer_kwargs["callbacks"]  # NeuralForecast trains a copy, callbacks included
print(f"The callback's last explanation:\n{callback.explanations[0]}")

past = frame[frame.unique_id == 0].set_index("ds")[["y", *COLUMNS[1:]]].tail(24)


def forecast(rows):
    """Each row becomes a series of its own, so the model's scalers and sampling work as they always do."""
    series = pd.concat({n: pd.DataFrame(row, past.index, past.columns) for n, row in enumerate(rows.numpy())})
    return model.predict(series.rename_axis(["unique_id", "ds"]).reset_index())["MLP"].to_numpy().reshape(len(rows), -1)


(why,) = CGSMaskAttribution(forecast).explain(past, feature_names=COLUMNS, output_name="sales")
print(f"\nWhy tomorrow's forecast is high:\n{why}")
