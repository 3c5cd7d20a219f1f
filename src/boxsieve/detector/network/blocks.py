"""The building blocks of YOLOv5."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Conv(nn.Sequential):
    """Convolution, batch normalisation and SiLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
            nn.BatchNorm2d(outputs, eps=1e-3),
            nn.SiLU(),
        )


class Focus(nn.Module):
    """Halves the resolution without loss, by moving each 2 × 2 block of pixels into channels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mix = Conv(4 * inputs, outputs, 3)

    def forward(self, images: Tensor) -> Tensor:
        return self.mix(functional.pixel_unshuffle(images, 2))


class Bottleneck(nn.Module):
    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(Conv(channels, channels), Conv(channels, channels, 3))
        self.residual = residual

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features) if self.residual else self.body(features)


class CSP(nn.Module):
    """A cross-stage partial block: half of the channels go round the bottlenecks."""

    def __init__(self, inputs: int, outputs: int, depth: int, residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.through = nn.Sequential(
            Conv(inputs, half), *(Bottleneck(half, residual) for _ in range(depth))
        )
        self.around = Conv(inputs, half)
        self.merge = Conv(2 * half, outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.merge(torch.cat([self.through(features), self.around(features)], 1))


class SPP(nn.Module):
    """Spatial pyramid pooling over windows of 5, 9 and 13 cells."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.reduce = Conv(inputs, outputs // 2)
        self.merge = Conv(4 * (outputs // 2), outputs)

    def forward(self, features: Tensor) -> Tensor:
        pyramid = [self.reduce(features)]
        for _ in range(3):  # pooling by 5 again and again equals the wider windows, for less
            pyramid.append(functional.max_pool2d(pyramid[-1], 5, 1, 2))
        return self.merge(torch.cat(pyramid, 1))
