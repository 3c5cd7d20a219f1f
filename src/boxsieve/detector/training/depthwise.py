"""A way round PyTorch's slow gradient of strided depthwise convolutions on the CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxsieve.detector.network.backbones import is_depthwise


class _FixedDepthwise(torch.autograd.Function):
    """The input's gradient is a forward convolution of the spread-out gradient, which is fast."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, layer: nn.Conv2d) -> Tensor:
        ctx.layer, ctx.shape = layer, features.shape
        return nn.Conv2d.forward(layer, features)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        layer = ctx.layer
        spread = torch.empty(ctx.shape, dtype=gradient.dtype, memory_format=torch.channels_last)
        spread.zero_()[:, :, :: layer.stride[0], :: layer.stride[1]] = gradient
        mirrored = layer.weight.flip(2, 3).to(gradient.dtype)
        return functional.conv2d(spread, mirrored, padding=layer.padding, groups=layer.groups), None


class _FixedDepthwiseConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return _FixedDepthwise.apply(input, self)


def speed_up_depthwise(network: nn.Module) -> None:
    """Give frozen, centred depthwise layers the faster gradient. Results stay the same."""
    for layer in network.modules():
        if (
            isinstance(layer, nn.Conv2d)
            and is_depthwise(layer)
            and not any(parameter.requires_grad for parameter in layer.parameters())
            and layer.dilation == (1, 1)
            and tuple(2 * int(pad) + 1 for pad in layer.padding) == layer.kernel_size
        ):
            layer.__class__ = _FixedDepthwiseConv
