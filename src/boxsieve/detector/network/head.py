"""The three anchor heads, and the meaning of their outputs."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from boxsieve.detector.card import ANCHORS_PER_CELL, STRIDES

OBJECTNESS = 4  # an output row is: 4 box terms, objectness, classes
_OBJECT_PRIOR = 0.005


def decode_boxes(terms: Tensor, cells: Tensor, anchors: Tensor, stride: int) -> Tensor:
    """Boxes in pixels: up to half a cell beyond their own, and up to four times their anchor."""
    doubled = 2 * terms.sigmoid()
    centres = (doubled[..., :2] - 0.5 + cells) * stride
    halves = doubled[..., 2:].square() * anchors / 2
    return torch.cat([centres - halves, centres + halves], -1)


class Head(nn.Module):
    anchors: Tensor

    def __init__(
        self, inputs: Sequence[int], anchors: Sequence[tuple[float, float]], classes: int
    ) -> None:
        super().__init__()
        shaped = torch.tensor(anchors, dtype=torch.float32).view(len(STRIDES), ANCHORS_PER_CELL, 2)
        self.register_buffer("anchors", shaped, persistent=False)
        self.levels = nn.ModuleList(self._predictor(channels, classes) for channels in inputs)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Logits of each level, ``(B, H, W, anchors, 5 + classes)``."""
        outputs = [level(x) for level, x in zip(self.levels, features, strict=True)]
        return [
            x.permute(0, 2, 3, 1).reshape(x.shape[0], x.shape[2], x.shape[3], ANCHORS_PER_CELL, -1)
            for x in outputs
        ]

    def decode(self, logits: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        boxes, scores = [], []
        for level, anchors, stride in zip(logits, self.anchors, STRIDES, strict=True):
            rows = torch.arange(level.shape[1], device=level.device)
            columns = torch.arange(level.shape[2], device=level.device)
            cells = torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], -1)
            decoded = decode_boxes(level[..., :OBJECTNESS], cells[:, :, None], anchors, stride)
            boxes.append(decoded.flatten(1, 3))
            chances = level[..., OBJECTNESS:].sigmoid().flatten(1, 3)
            scores.append(chances[..., :1] * chances[..., 1:])
        return torch.cat(boxes, 1), torch.cat(scores, 1)

    @staticmethod
    def _predictor(channels: int, classes: int) -> nn.Conv2d:
        """Starts at the base rates, so that the first steps aren't spent on learning them."""
        layer = nn.Conv2d(channels, ANCHORS_PER_CELL * (5 + classes), 1)
        bias = torch.zeros(ANCHORS_PER_CELL, 5 + classes)
        bias[:, OBJECTNESS] = math.log(_OBJECT_PRIOR)
        bias[:, OBJECTNESS + 1 :] = -math.log(classes - 0.99)
        layer.bias = nn.Parameter(bias.flatten())
        nn.init.normal_(layer.weight, std=0.01)
        return layer
