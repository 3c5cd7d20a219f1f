"""Which predictions answer for which target, and what their errors cost."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import softplus

from boxsieve.detector.anchors import REACH
from boxsieve.detector.card import STRIDES
from boxsieve.detector.network.head import OBJECTNESS, decode_boxes
from boxsieve.detector.network.silhouette import STRIDE, profiles, windows
from boxsieve.losses import iou_loss

BoxLoss = Callable[[Tensor, Tensor], Tensor]

_BOX_WEIGHT = 5.0
_CELLS = 3  # that answer for a target on one level
_MIN_CELLS_PER_TARGET = 1.5  # a coarser level can't place a target well
_BACKGROUND_WEIGHT, _CORE_WEIGHT = 8.0, 0.5
_CORE = 0.63  # of the ellipse in a box, taken to be all target
_ABSENT = 20.0  # as a logit, far below any that is learnt


def detection_loss(
    logits: Sequence[Tensor], anchors: Tensor, targets: Tensor, box_loss: BoxLoss
) -> Tensor:
    """The box, objectness and class losses, each per matched prediction.

    Objectness learns the IoU that its own box reaches, so better boxes come to score higher.
    No shape depends on the targets' values and nothing is read back, so a GPU can replay it.

    Args:
        logits: Each level's ``(B, H, W, anchors, 5 + classes)``.
        anchors: ``(levels, anchors, 2)`` in pixels.
        targets: Rows of picture, class column, ``x1, y1, x2, y2``. A negative class marks a region
            that is neither target nor background, and a row of -1 is padding.
        box_loss: Gives one loss for each pair of boxes.
    """
    picture, column, truth = targets[:, 0].long(), targets[:, 1].long(), targets[:, 2:]
    fits = match_anchors(truth[:, 2:] - truth[:, :2], anchors) & (column >= 0)[:, None, None]
    pictures, _, _, per_cell, outputs = logits[0].shape
    levels, start = [], 0
    for level, stride, own_anchors in zip(logits, STRIDES, anchors, strict=True):
        _, height, width = level.shape[:3]
        cells, inside = _responsible_cells(truth, stride, height, width)
        cell = ((picture * height + cells[..., 1]) * width + cells[..., 0]) * inside
        slots = cell.clamp(min=0)[..., None] * per_cell + torch.arange(per_cell, device=cell.device)
        rows = level.reshape(-1, outputs).float()
        chosen = rows.index_select(0, slots.flatten()).view(*slots.shape, outputs)
        boxes = decode_boxes(chosen[..., :OBJECTNESS], cells[:, :, None], own_anchors, stride)
        counts = (
            _outside(targets, column < 0, level, stride)[..., None]
            .expand(level.shape[:-1])
            .flatten()
        )
        levels.append((rows[:, OBJECTNESS], counts, start + slots, chosen, boxes, inside))
        start += len(rows)
    objectness, counts, slots, chosen, boxes, inside = map(torch.cat, zip(*levels, strict=True))

    # These have the axes level and cell, target, anchor.
    used = (fits.transpose(0, 1).repeat_interleave(_CELLS, 0) & inside[..., None]).float()
    truth = truth[:, None].expand_as(boxes)
    quality = (1 - iou_loss(boxes.detach(), truth)) * used
    wanted = torch.zeros_like(counts).scatter_reduce_(0, slots.flatten(), quality.flatten(), "amax")
    counts.scatter_reduce_(0, slots.flatten(), used.flatten(), "amax")
    classes = chosen[..., OBJECTNESS + 1 :]
    is_own = column[:, None, None] == torch.arange(classes.shape[-1], device=column.device)
    parts = [
        _BOX_WEIGHT * (box_loss(boxes, truth) * used).sum(),
        cross_entropy(objectness, wanted, counts, reduction="sum"),
        cross_entropy(classes, is_own.float().expand_as(classes), used[..., None], reduction="sum"),
    ]
    return torch.stack(parts) / used.sum().clamp(min=pictures)


def silhouette_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Learn a map from boxes: it is empty outside them, and meets every row and column of each.

    Args:
        logits: ``(B, H, W)``.
        targets: As :func:`detection_loss` takes them.
    """
    logits, picture, truth = logits.float(), targets[:, 0], targets[:, 2:]
    background = _outside(targets, picture >= 0, logits, STRIDE)
    samples, places = windows(logits, picture, truth)
    centres, halves = (truth[:, :2] + truth[:, 2:]) / 2, (truth[:, 2:] - truth[:, :2]) / 2
    x, y = ((places - centres[..., None]) / halves.clamp(min=1)[..., None]).abs().unbind(1)
    within = torch.stack([x, y], 1) < 1
    # Other targets in a window are neither this one nor background.
    is_own = within[:, 0, None] & within[:, 1, :, None]
    is_free = windows(background, picture, truth)[0] > 0
    extents = profiles(torch.where(is_own | is_free, samples, -_ABSENT))
    projected = cross_entropy(extents, within.float(), reduction="none").mean(2).sum(1)
    core = (x[:, None].hypot(y[..., None]) < _CORE).float()
    filled = (softplus(-samples) * core).sum((1, 2)) / core.sum((1, 2)).clamp(min=1)
    used = (targets[:, 1] >= 0).float()
    per_target = ((projected + _CORE_WEIGHT * filled) * used).sum() / used.sum().clamp(min=1)
    return per_target + _BACKGROUND_WEIGHT * (softplus(logits) * background).mean()


def match_anchors(sizes: Tensor, anchors: Tensor) -> Tensor:
    """``(targets, levels, anchors)``: which anchors learn each target. Every target gets one."""
    ratio = sizes[:, None, None] / anchors
    misfit = torch.maximum(ratio, 1 / ratio).amax(-1)
    side = sizes.prod(1).sqrt()
    too_coarse = torch.stack([side < _MIN_CELLS_PER_TARGET * each for each in (0, *STRIDES[1:])], 1)
    misfit = misfit.masked_fill(too_coarse[..., None], torch.inf)
    return (misfit < REACH) | (misfit == misfit.amin((1, 2), keepdim=True))


def _responsible_cells(
    boxes: Tensor, stride: int, height: int, width: int
) -> tuple[Tensor, Tensor]:
    """``(3, targets, 2)``, the centre's (x, y) cell and its two nearest, and which cells exist."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / (2 * stride)
    own = centres.floor().long()
    towards = torch.where(centres - own < 0.5, -1, 1)
    steps = torch.eye(_CELLS, dtype=own.dtype, device=own.device)[:, None, 1:]
    cells = own + steps * towards
    return cells, (cells >= 0).all(2) & (cells[..., 0] < width) & (cells[..., 1] < height)


def _outside(targets: Tensor, counted: Tensor, level: Tensor, stride: int) -> Tensor:
    """``(B, H, W)``: 1 for each cell, but 0 for those that a counted row of targets touches."""
    pictures, lines, columns = (torch.arange(n, device=level.device) for n in level.shape[:3])
    left, top, right, bottom = (targets[:, 2:, None] // stride).unbind(1)
    covered = (
        (targets[:, :1] == pictures) & counted[:, None],
        (top <= lines) & (lines <= bottom),
        (left <= columns) & (columns <= right),
    )
    regions = torch.einsum("tb,th,tw->bhw", *(each.float() for each in covered))
    return (regions == 0).float()
