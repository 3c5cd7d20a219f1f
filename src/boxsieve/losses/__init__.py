"""Box regression losses for PyTorch, as functions and as modules."""

from boxsieve.errors import require_extra

require_extra("train", "torch")

from boxsieve.losses.functional import (  # noqa: E402
    ciou_loss,
    diou_loss,
    fit_ratio,
    giou_loss,
    iou_loss,
    ratio_iou_loss,
)
from boxsieve.losses.modules import (  # noqa: E402
    CIoULoss,
    DIoULoss,
    GIoULoss,
    IoULoss,
    RatioIoULoss,
)

__all__ = [
    "CIoULoss",
    "DIoULoss",
    "GIoULoss",
    "IoULoss",
    "RatioIoULoss",
    "ciou_loss",
    "diou_loss",
    "fit_ratio",
    "giou_loss",
    "iou_loss",
    "ratio_iou_loss",
]
