"""The losses as functions.

Each takes ``pred`` and ``target`` of one shape ``(..., 4)``, as ``x1, y1, x2, y2``, and a
``reduction``: ``"none"`` gives shape ``(...)``, ``"mean"`` and ``"sum"`` a scalar (0 for no
boxes). Half precision is computed and returned in float32.
"""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from boxsieve.errors import InputError
from boxsieve.losses.pairs import Pairs, diagonal_angle, divide, sides

Reduction = Literal["none", "mean", "sum"]

# Boxes that all have one shape would make the Gaussian a spike, with no gradient beside it.
_MIN_STD_OVER_MEAN = 0.05


def iou_loss(pred: Tensor, target: Tensor, *, reduction: Reduction = "none") -> Tensor:
    """``1 − IoU``. It has no gradient for boxes that don't overlap."""
    return _reduce(1 - Pairs(pred, target).iou, reduction)


def giou_loss(pred: Tensor, target: Tensor, *, reduction: Reduction = "none") -> Tensor:
    """IoU loss plus the empty share of the enclosing box (Rezatofighi et al. 2019)."""
    pairs = Pairs(pred, target)
    return _reduce(1 - pairs.iou + pairs.empty_share(), reduction)


def diou_loss(pred: Tensor, target: Tensor, *, reduction: Reduction = "none") -> Tensor:
    """IoU loss plus the normalised squared distance of the centres (Zheng et al. 2020)."""
    pairs = Pairs(pred, target)
    return _reduce(1 - pairs.iou + pairs.distance(), reduction)


def ciou_loss(pred: Tensor, target: Tensor, *, reduction: Reduction = "none") -> Tensor:
    """DIoU loss plus a penalty for another aspect ratio than the target's (Zheng et al. 2020).

    The gradient is that of the value returned. torchvision's differs a little, because it holds
    the penalty's weight constant.
    """
    pairs = Pairs(pred, target)
    turn = diagonal_angle(pairs.target_size) - diagonal_angle(pairs.pred_size)
    mismatch = (2 / math.pi * turn).square()
    return _reduce(1 - pairs.iou + pairs.distance() + pairs.balance(mismatch), reduction)


def ratio_iou_loss(
    pred: Tensor,
    target: Tensor,
    *,
    mean: float,
    std: float,
    weight: float = 1.0,
    balanced: bool = False,
    reduction: Reduction = "none",
) -> Tensor:
    """DIoU loss plus ``weight × (1 − exp(−(K − mean)² / (2 std²)))`` (Zhang et al. 2022).

    K is the predicted box's long side over its short side, and a box without area pays the whole
    penalty. :func:`fit_ratio` gives ``mean`` and ``std``. The formula is reconstructed from the
    paper's description. ``balanced`` also weights the penalty ``v`` as CIoU weights its own, by
    ``v / (1 − IoU + v)``, so that shape counts for less until the boxes overlap.

    Example:
        >>> box = torch.tensor([[0.0, 0.0, 30.0, 10.0]])
        >>> ratio_iou_loss(box, box, mean=3.0, std=0.4)
        tensor([0.])
    """
    check_ratio_settings(mean, std, weight)
    pairs = Pairs(pred, target)
    long, short = pairs.pred_size.amax(-1), pairs.pred_size.amin(-1)
    # Past ten deviations the Gaussian is 0 to any precision, and K itself may overflow.
    is_near = short * (mean + 10 * std) > long
    ratio = divide(long, torch.where(is_near, short, 0.0))
    likeness = torch.where(is_near, torch.exp(-0.5 * ((ratio - mean) / std).square()), 0.0)
    penalty = pairs.balance(1 - likeness) if balanced else 1 - likeness
    return _reduce(1 - pairs.iou + pairs.distance() + weight * penalty, reduction)


def fit_ratio(boxes: Any) -> tuple[float, float]:
    """The mean and the deviation of long side over short side, for :func:`ratio_iou_loss`.

    Args:
        boxes: The training truth, ``(N, 4)`` as ``x1, y1, x2, y2``: a tensor, an array or a list.
            Boxes without area are left out.

    Returns:
        ``mean, std``. The deviation is at least 5% of the mean.
    """
    corners = torch.asarray(boxes, dtype=torch.float64, copy=True, requires_grad=False)
    if corners.ndim != 2 or corners.shape[1] != 4:
        raise InputError(f"boxes must have shape (N, 4), not {tuple(corners.shape)}")
    is_bad = ~corners.isfinite().all(1) | (corners[:, 2:] < corners[:, :2]).any(1)
    if is_bad.any():
        row = int(is_bad.nonzero()[0])
        raise InputError(
            f"row {row} of boxes is not finite, or ends before it starts (xywh passed as xyxy?)"
        )
    size = sides(corners)
    size = size[size.amin(1) > 0]
    if not len(size):
        raise InputError("fitting the side ratio needs at least one box with an area")
    ratios = size.amax(1) / size.amin(1)
    mean = float(ratios.mean())
    return mean, max(float(ratios.std(correction=0)), _MIN_STD_OVER_MEAN * mean)


def check_ratio_settings(mean: float, std: float, weight: float) -> None:
    if not 1 <= mean < math.inf:
        raise InputError(f"mean is a long side over a short side, so at least 1, not {mean}")
    if not 0 < std < math.inf:
        raise InputError(f"std must be positive, not {std}")
    if not 0 <= weight < math.inf:
        raise InputError(f"weight must be 0 or more, not {weight}")


def _reduce(losses: Tensor, reduction: Reduction) -> Tensor:
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if reduction == "mean":
        return losses.sum() / max(losses.numel(), 1)
    raise InputError(f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
