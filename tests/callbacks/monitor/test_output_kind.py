"""The kind of output may show only once the model has learnt."""

import planted
import torch
from torch.utils.data import DataLoader, TensorDataset
from training import Model, callback, trainer


class FlatAtFirst(Model):
    def forward(self, x):
        logit = super().forward(x)[:, 0]
        return logit.sigmoid() if self.current_epoch == 0 else logit

    def training_step(self, batch):
        return self(batch[0]).mean()


def test_a_logit_that_began_within_zero_and_one_is_read_as_a_logit_later(tmp_path):
    data = DataLoader(TensorDataset(planted.series(8), torch.arange(8) % 2), 4)
    watcher = callback(class_names=["calm", "alarm"])
    trainer(tmp_path, watcher).fit(FlatAtFirst(), data, data)
    assert {why.output.kind for why in watcher.explanations} == {"logits"}
    assert watcher.explanations[0].prediction > 1
