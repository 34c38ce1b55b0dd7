"""Which sensor caused the alarm, and when? From made-up readings of a pump to an autoencoder's anomaly score."""

import numpy as np
import torch
from torch import nn

from captum_cgs import CGSMaskAttribution

# 500 hours, minute by minute. All the sensors follow the pump's speed. In the last hour, a bearing runs hot.
torch.manual_seed(0)
units = {"flow": "m³/h", "pressure": "kPa", "current": "A", "vibration": "mm/s", "bearing": "°C", "motor": "°C"}
usual, spread = torch.tensor([[120, 410, 32, 2.8, 55, 70], [8, 20, 2, 0.3, 2, 3]])
speed = torch.sin(torch.arange(60) / 6 + 6.3 * torch.rand(500, 1))[..., None]
readings = usual + spread * (speed + 0.15 * torch.randn(500, 60, 6))
readings[-1, 35:43, 4] += 9

network = nn.Sequential(nn.Flatten(), nn.Linear(360, 8), nn.Tanh(), nn.Linear(8, 360), nn.Unflatten(1, (60, 6)))


def anomaly_score(x: torch.Tensor) -> torch.Tensor:
    scaled = (x - usual) / spread
    return (network(scaled) - scaled).square().mean((1, 2))


optimizer = torch.optim.Adam(network.parameters(), 0.01)
for _ in range(300):
    optimizer.zero_grad()
    anomaly_score(readings[:-1]).mean().backward()
    optimizer.step()

print(f"Planted: the bearing, from 09:35 to 09:42. Normal hours score up to {anomaly_score(readings[:-1]).max():.2g}.")
terms = {"feature_names": list(units), "units": units, "times": np.datetime64("2025-05-06T09:00") + np.arange(60)}
(why,) = CGSMaskAttribution(anomaly_score, time_dim=1).explain(readings[-1:], output_name="the anomaly score", **terms)
print(why)
why.plot().savefig("sensor_anomaly.png")
