"""Why is tomorrow's forecast of electric load so high? From a DataFrame of made-up readings to the answer."""

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import Ridge

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background

# Hourly readings. Buildings store heat, so load follows the temperature of the day before. The last afternoon is hot.
rng, hours = np.random.default_rng(0), pd.date_range(end="2025-07-14 23:00", periods=24 * 1000, freq="h")
daily = np.sin((hours.hour.to_numpy() - 9) * np.pi / 12)
weather = pd.DataFrame(rng.normal(size=(len(hours), 2)), hours).ewm(span=6).mean()
data = pd.DataFrame({"temperature": 20 + 4 * daily + 4 * weather[0], "wind": 6 + 3 * weather[1]})
data.loc["2025-07-14 12:00":"2025-07-14 18:00", "temperature"] += 11
data["load"] = 300 + 60 * daily + 15 * data["temperature"].shift(24, fill_value=20) + rng.normal(0, 5, len(hours))

# Any model will do. This one reads three days, and forecasts the next 24 hours of load.
days = data.to_numpy().reshape(-1, 24, 3)
windows = np.concatenate([days[:-3], days[1:-2], days[2:-1]], 1)
ridge = Ridge(100).fit(windows.reshape(len(windows), -1), days[3:, :, 2])
cgs = CGSMaskAttribution(lambda x: ridge.predict(x.flatten(1).numpy()), time_dim=1)

units = {"temperature": "°C", "wind": "m/s", "load": "MW"}
(why,) = cgs.explain(data.tail(72), Background(torch.tensor(windows)), output_name="load", units=units)
print(why)
why.plot().savefig("high_forecast.png")
