"""Made-up shops whose sales follow the advertising of three days before, for the forecasting libraries' examples."""

import numpy as np
import pandas as pd

COLUMNS = ["sales", "advertising", "weather"]


def sales_by_day(shops: int = 8, days: int = 200) -> pd.DataFrame:
    """A row for each shop and day. A campaign three days before the end makes the next day's sales high."""
    advertising, weather, noise = np.random.default_rng(0).normal(size=(3, shops, days)).astype("float32")
    advertising[:, -3] = 2.5
    sales = np.roll(advertising, 3, 1) + 0.1 * noise
    columns = dict(zip(["shop", "day", *COLUMNS], [*np.indices(noise.shape), sales, advertising, weather], strict=True))
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})
