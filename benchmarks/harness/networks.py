"""The architectures that the benchmarks train. Each maps (batch, features, time) to (batch, outputs)."""

import torch
from torch import Tensor, nn

from examples.small_model import small_network


class InceptionTime(nn.Module):
    """One network of Ismail Fawaz et al. (2020): six modules, with a shortcut around every three."""

    def __init__(self, features: int, outputs: int, filters: int = 32) -> None:
        super().__init__()
        widths = [features] + [4 * filters] * 6
        self.squeeze = nn.ModuleList(nn.Conv1d(width, filters, 1, bias=False) for width in widths[:6])
        self.after_pool = nn.ModuleList(nn.Conv1d(width, filters, 1, bias=False) for width in widths[:6])
        self.scales = nn.ModuleList(
            nn.ModuleList(nn.Conv1d(filters, filters, size, padding="same", bias=False) for size in (39, 19, 9))
            for _ in range(6)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths[1:])
        self.shortcuts = nn.ModuleList(
            nn.Sequential(nn.Conv1d(widths[depth], widths[-1], 1, bias=False), nn.BatchNorm1d(widths[-1]))
            for depth in (0, 3)
        )
        self.relus = nn.ModuleList(nn.ReLU() for _ in range(8))  # DeepLift needs a module for each use
        self.read_out = nn.Linear(widths[-1], outputs)

    def forward(self, x: Tensor) -> Tensor:
        residual = x
        for depth in range(6):
            narrow, pooled = self.squeeze[depth](x), nn.functional.max_pool1d(x, 3, stride=1, padding=1)
            branches = [scale(narrow) for scale in self.scales[depth]] + [self.after_pool[depth](pooled)]
            x = self.relus[depth](self.norms[depth](torch.cat(branches, 1)))
            if depth % 3 == 2:
                x = residual = self.relus[6 + depth // 3](x + self.shortcuts[depth // 3](residual))
        return self.read_out(x.mean(2))


class Recurrent(nn.Module):
    """The paper's GRU of 200 units."""

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__()
        self.gru, self.read_out = nn.GRU(features, 200, batch_first=True), nn.Linear(200, outputs)

    def forward(self, x: Tensor) -> Tensor:
        states, _ = self.gru(x.mT)
        return self.read_out(states[:, -1])


class Attention(nn.Module):
    """A transformer over patches of four steps."""

    def __init__(self, features: int, outputs: int, width: int = 48) -> None:
        super().__init__()
        self.patches = nn.Conv1d(features, width, 4, stride=4, padding=2)
        self.places = nn.Embedding(512, width)
        self.layers = nn.Sequential(*(nn.TransformerEncoderLayer(width, 4, 128, batch_first=True) for _ in range(2)))
        self.read_out = nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.patches(x).mT
        return self.read_out(self.layers(tokens + 0.2 * self.places.weight[: tokens.shape[1]]).mean(1))


NETWORKS = {"inception": InceptionTime, "gru": Recurrent, "transformer": Attention, "cnn": small_network}
