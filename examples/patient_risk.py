"""Why is this patient at risk? From made-up vital signs in their own units to a sentence for a clinician."""

import numpy as np
import torch
from torch import nn

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background

# 3,000 stays of 24 hours. Age, a spell of high lactate and a spell of low pressure each raise the risk of death.
torch.manual_seed(0)
units = {"Pulse": "bpm", "Lactate": "mmol/L", "Pressure": "mmHg", "Temperature": "°C", "Age": "years"}
usual, spread = torch.tensor([[80, 1.5, 120, 37, 0], [6, 0.3, 6, 0.3, 0]])[..., None]
stays = usual + spread * torch.randn(3000, 5, 24)
stays[:, 4] = torch.randint(30, 90, (3000, 1))
hours, starts = torch.arange(24), torch.randint(0, 18, (2, 3000, 1))
spells = (hours >= starts) & (hours < starts + 6) & (torch.rand(2, 3000, 1) < 0.2)
stays[:, 1] += 7 * spells[0]
stays[:, 2] -= 40 * spells[1]
died = torch.bernoulli((-3 + 3 * spells[0].any(1) + 2 * spells[1].any(1) + (stays[:, 4, 0] - 60) / 25).sigmoid())

model = nn.Sequential(nn.BatchNorm1d(5), nn.Conv1d(5, 8, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool1d(1))
model.extend([nn.Flatten(), nn.Linear(8, 1)])
optimizer = torch.optim.AdamW(model.parameters(), 0.02, weight_decay=0.1)
for rows in torch.randint(100, 3000, (300, 256)):
    optimizer.zero_grad()
    nn.functional.binary_cross_entropy_with_logits(model(stays[rows])[:, 0], died[rows]).backward()
    optimizer.step()

patient = int(model.eval()(stays[:100]).argmax())  # the most at risk of those that it was not trained on
print(
    f"Planted: lactate in hours {hours[spells[0, patient]].tolist()}, pressure in {hours[spells[1, patient]].tolist()}"
)
times = np.datetime64("2025-03-01T08") + np.arange(24)
terms = {"feature_names": list(units), "units": units, "times": times, "class_names": ["survives", "dies"]}
(why,) = CGSMaskAttribution(model, time_dim=-1).explain(stays[[patient]], Background(stays[100:]), **terms)
print(why)
why.plot().savefig("patient_risk.png")
