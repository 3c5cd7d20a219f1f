"""Which predictions answer for which target, and what their errors cost."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import one_hot

from boxsieve.detector.anchors import REACH
from boxsieve.detector.card import STRIDES
from boxsieve.detector.network.head import OBJECTNESS, decode_boxes
from boxsieve.losses import iou_loss

BoxLoss = Callable[[Tensor, Tensor], Tensor]

_BOX_WEIGHT = 5.0
_MIN_CELLS_PER_TARGET = 1.5  # a coarser level can't place a target well


def detection_loss(
    logits: Sequence[Tensor], anchors: Tensor, targets: Tensor, box_loss: BoxLoss
) -> Tensor:
    """The box, objectness and class losses, each per matched prediction.

    Objectness learns the IoU that its own box reaches, so better boxes come to score higher.

    Args:
        logits: Each level's ``(B, H, W, anchors, 5 + classes)``.
        anchors: ``(levels, anchors, 2)`` in pixels.
        targets: Rows of picture, class column, ``x1, y1, x2, y2``. A negative class marks a region
            that is neither target nor background.
        box_loss: Gives one loss for each pair of boxes.
    """
    ignored, targets = targets[targets[:, 1] < 0], targets[targets[:, 1] >= 0]
    fits = match_anchors(targets[:, 4:] - targets[:, 2:4], anchors)
    sums, matched = [], 0
    for index, stride in enumerate(STRIDES):
        level = logits[index].float()
        row, anchor, cells = _responsible_cells(targets, fits[:, index], stride, level.shape[1:3])
        picture, column, truth = targets[row, 0].long(), targets[row, 1].long(), targets[row, 2:]
        _, height, width, per_cell, outputs = level.shape
        slots = ((picture * height + cells[:, 1]) * width + cells[:, 0]) * per_cell + anchor
        chosen = level.reshape(-1, outputs)[slots]
        boxes = decode_boxes(chosen[:, :OBJECTNESS], cells, anchors[index, anchor], stride)

        objectness = level[..., OBJECTNESS].flatten()
        quality = 1 - iou_loss(boxes.detach(), truth)
        wanted = torch.zeros_like(objectness).scatter_reduce_(0, slots, quality, "amax")
        counts = _outside(ignored, level, stride).flatten().index_fill_(0, slots, 1.0)
        classes = chosen[:, OBJECTNESS + 1 :]
        parts = [
            _BOX_WEIGHT * box_loss(boxes, truth).sum(),
            cross_entropy(objectness, wanted, counts, reduction="sum"),
            cross_entropy(classes, one_hot(column, classes.shape[1]).float(), reduction="sum"),
        ]
        sums.append(torch.stack(parts))
        matched += len(slots)
    return torch.stack(sums).sum(0) / max(matched, len(logits[0]))


def match_anchors(sizes: Tensor, anchors: Tensor) -> Tensor:
    """``(targets, levels, anchors)``: which anchors learn each target. Every target gets one."""
    ratio = sizes[:, None, None] / anchors
    misfit = torch.maximum(ratio, 1 / ratio).amax(-1)
    smallest = _MIN_CELLS_PER_TARGET * sizes.new_tensor((0, *STRIDES[1:]))
    too_coarse = sizes.prod(1).sqrt()[:, None] < smallest
    misfit = misfit.masked_fill(too_coarse[..., None], torch.inf)
    return (misfit < REACH) | (misfit == misfit.amin((1, 2), keepdim=True))


def _responsible_cells(
    targets: Tensor, fits: Tensor, stride: int, grid: Sequence[int]
) -> tuple[Tensor, Tensor, Tensor]:
    """Target row, anchor and (x, y) cell: the centre's cell and its two nearest neighbours."""
    row, anchor = fits.nonzero(as_tuple=True)
    centres = (targets[row, 2:4] + targets[row, 4:]) / (2 * stride)
    own = centres.floor().long()
    towards = torch.where(centres - own < 0.5, -1, 1)
    steps = own.new_tensor([[0, 0], [1, 0], [0, 1]])
    cells = (own + steps[:, None] * towards).flatten(0, 1)
    inside = ((cells >= 0) & (cells < own.new_tensor([grid[1], grid[0]]))).all(1)
    return row.repeat(3)[inside], anchor.repeat(3)[inside], cells[inside]


def _outside(ignored: Tensor, level: Tensor, stride: int) -> Tensor:
    """1 for each prediction, but 0 in cells that an ignored region touches."""
    counts = level.new_ones(level.shape[:-1])
    for picture, _, *corners in ignored.tolist():
        left, top, right, bottom = (int(value // stride) for value in corners)
        counts[int(picture), top : bottom + 1, left : right + 1] = 0
    return counts
