"""A Darts model, through the callback while it trains and through `explain` afterwards."""

import logging
import warnings

import numpy as np
from darts import TimeSeries
from darts.models import DLinearModel
from darts.utils.data import PLModuleInput
from shops import COLUMNS, sales_by_day

from captum_cgs import CGSMaskAttribution
from captum_cgs.callbacks import CGSMaskCallback

logging.disable(logging.INFO)  # every call of predict starts a Trainer, which reports on itself
warnings.filterwarnings("ignore", module="pytorch_lightning|torch")
shops = TimeSeries.from_group_dataframe(sales_by_day(), "shop", "day", COLUMNS, drop_group_cols="shop")
sales, covariates = [shop["sales"] for shop in shops], [shop[COLUMNS[1:]] for shop in shops]


def network(module, past_target, past_covariates):
    return module(PLModuleInput(past_target, past_covariates)).prediction


callback = CGSMaskCallback(
    time_dim=1, batch_to_inputs=["past_target", "past_covariates"], forward_func=network, feature_names=COLUMNS
)
trainer = {"callbacks": [callback], "enable_progress_bar": False, "enable_model_summary": False, "devices": 1}
model = DLinearModel(24, 1, n_epochs=4, optimizer_kwargs={"lr": 0.01}, random_state=0, pl_trainer_kwargs=trainer)
model.fit(sales[1:], covariates[1:], val_series=sales[0], val_past_covariates=covariates[0])
print(f"The callback's last explanation:\n{callback.explanations[0]}")

past = shops[0][-24:]


def forecast(rows):
    """Any global Darts model works through `predict`, and a Scaler can go in here too."""
    series = [past.with_values(row) for row in rows.numpy()]
    found = model.predict(1, [each["sales"] for each in series], [each[COLUMNS[1:]] for each in series])
    return np.stack([each.values() for each in found])


(why,) = CGSMaskAttribution(forecast).explain(past.to_dataframe(), output_name="sales")
print(f"\nWhy tomorrow's forecast is high:\n{why}")
