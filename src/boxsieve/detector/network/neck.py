"""The neck: pyramid pooling, then a path aggregation network (PAN)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxsieve.detector.network.blocks import CSP, SPP, Conv


class Neck(nn.Module):
    """Carries context down to the fine features, then detail back up to the coarse ones."""

    def __init__(self, inputs: Sequence[int], outputs: Sequence[int], depth: int) -> None:
        super().__init__()
        fine, middle, coarse = outputs
        self.context = nn.Sequential(
            SPP(inputs[2], coarse), CSP(coarse, coarse, depth), Conv(coarse, middle)
        )
        self.into_middle = nn.Sequential(CSP(middle + inputs[1], middle, depth), Conv(middle, fine))
        self.into_fine = CSP(fine + inputs[0], fine, depth)
        self.shrink_fine = Conv(fine, fine, 3, 2)
        self.out_middle = CSP(2 * fine, middle, depth)
        self.shrink_middle = Conv(middle, middle, 3, 2)
        self.out_coarse = CSP(2 * middle, coarse, depth)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        coarse = self.context(features[2])
        middle = self.into_middle(torch.cat([_double(coarse), features[1]], 1))
        fine = self.into_fine(torch.cat([_double(middle), features[0]], 1))
        middle = self.out_middle(torch.cat([self.shrink_fine(fine), middle], 1))
        coarse = self.out_coarse(torch.cat([self.shrink_middle(middle), coarse], 1))
        return [fine, middle, coarse]


def _double(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
