"""The architectures that the benchmarks train. Each maps (batch, features, time) to (batch, outputs)."""

from functools import partial

import torch
from torch import Tensor, nn


def _head(width: int, outputs: int) -> nn.Module:
    # A short event hardly moves a mean over time; the norm brings it back to a size that trains quickly.
    return nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, 32), nn.ReLU(), nn.Linear(32, outputs))


class Convolutional(nn.Module):
    """Three dilated convolutions, and a mean over time."""

    def __init__(self, features: int, outputs: int, stride: int = 1, width: int = 16) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(features, width, 4 + stride, stride, padding=2),
            nn.ReLU(),
            nn.Conv1d(width, width, 5, padding=4, dilation=2),
            nn.ReLU(),
            nn.Conv1d(width, width, 5, padding=8, dilation=4),
            nn.ReLU(),
        )
        self.head = _head(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(x).mean(2))


class Recurrent(nn.Module):
    """A GRU, read at its last step."""

    def __init__(self, features: int, outputs: int, width: int = 32) -> None:
        super().__init__()
        self.gru, self.read_out = nn.GRU(features, width, batch_first=True), nn.Linear(width, outputs)
        with torch.no_grad():  # start with a long memory
            self.gru.bias_hh_l0[width : 2 * width] = torch.linspace(0, 4, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.read_out(self.gru(x.mT)[0][:, -1])


class Attention(nn.Module):
    """A transformer over overlapping patches, and a mean over time."""

    def __init__(self, features: int, outputs: int, stride: int = 5, width: int = 32) -> None:
        super().__init__()
        self.patches = nn.Conv1d(features, width, 2 * stride, stride, padding=stride)
        angles = torch.arange(512)[:, None] * torch.logspace(0, -2, width // 2)
        self.register_buffer("places", torch.cat([angles.sin(), angles.cos()], 1) / 2, persistent=False)
        self.layer = nn.TransformerEncoderLayer(width, 2, 2 * width, dropout=0.0, batch_first=True)
        self.head = _head(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.patches(x).mT
        return self.head(self.layer(tokens + self.places[: tokens.shape[1]]).mean(1))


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


class Spectrogram(nn.Module):
    """Convolutions over the logarithm of a short-time spectrum."""

    def __init__(self, features: int, outputs: int, stride: int = 16) -> None:
        super().__init__()
        self.stride, bins = stride, features * (stride + 1)
        self.layers = nn.Sequential(nn.BatchNorm1d(bins), nn.Conv1d(bins, 16, 3, padding=1), nn.ReLU())
        self.head = _head(16, outputs)

    def forward(self, x: Tensor) -> Tensor:
        frames = x.unfold(2, 2 * self.stride, self.stride) * torch.hann_window(2 * self.stride)
        power = torch.view_as_real(torch.fft.rfft(frames)).square().sum(4)
        return self.head(self.layers(power.log1p().mT.flatten(1, 2)).mean(2))


class PredictionError(nn.Module):
    """The mean squared error in predicting each step's change from those before it, as an anomaly score."""

    def __init__(self, features: int, outputs: int, context: int = 8) -> None:
        super().__init__()
        self.context, self.linear = context, nn.Conv1d(features, features, context)
        self.layers = nn.Sequential(nn.Conv1d(features, 16, context), nn.Tanh(), nn.Conv1d(16, features, 1))

    def forward(self, x: Tensor) -> Tensor:
        changes = x.diff()
        predicted = (self.linear(changes) + self.layers(changes))[:, :, :-1]
        return (predicted - changes[:, :, self.context :]).square().mean((1, 2))[:, None]


class ReconstructionError(nn.Module):
    """An autoencoder's mean squared error, as an anomaly score."""

    def __init__(self, features: int, outputs: int, steps: int = 96) -> None:
        super().__init__()
        cells = features * steps
        self.layers = nn.Sequential(nn.Linear(cells, 48), nn.Tanh(), nn.Linear(48, 8), nn.Linear(8, cells))

    def forward(self, x: Tensor) -> Tensor:
        cells = x.flatten(1)
        return (self.layers(cells) - cells).square().mean(1, keepdim=True)


class Standardise(nn.Module):
    """The first layer of a network that takes values in their own units."""

    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", inputs.mean((0, 2), keepdim=True))
        self.register_buffer("spread", inputs.std((0, 2), keepdim=True))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.spread


NETWORKS = {
    "cnn": Convolutional,
    "gru": partial(Recurrent, width=200),  # the paper's
    "small-gru": Recurrent,
    "transformer": Attention,
    "inception": InceptionTime,
    "small-inception": partial(InceptionTime, filters=8),
    "spectrogram": Spectrogram,
    "predictor": PredictionError,
    "autoencoder": ReconstructionError,
}
