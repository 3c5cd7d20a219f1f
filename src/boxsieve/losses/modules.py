"""The losses as modules. Like torch's own, they take the mean unless told otherwise."""

from typing import Any, Self

from torch import Tensor, nn

from boxsieve.losses import functional
from boxsieve.losses.functional import Reduction


class _BoxLoss(nn.Module):
    def __init__(self, *, reduction: Reduction = "mean") -> None:
        super().__init__()
        self.reduction = reduction


class IoULoss(_BoxLoss):
    """:func:`iou_loss` as a module."""

    def forward(self, pred: Tensor, target: Tensor) -> Tensor:
        return functional.iou_loss(pred, target, reduction=self.reduction)


class GIoULoss(_BoxLoss):
    """:func:`giou_loss` as a module."""

    def forward(self, pred: Tensor, target: Tensor) -> Tensor:
        return functional.giou_loss(pred, target, reduction=self.reduction)


class DIoULoss(_BoxLoss):
    """:func:`diou_loss` as a module."""

    def forward(self, pred: Tensor, target: Tensor) -> Tensor:
        return functional.diou_loss(pred, target, reduction=self.reduction)


class CIoULoss(_BoxLoss):
    """:func:`ciou_loss` as a module."""

    def forward(self, pred: Tensor, target: Tensor) -> Tensor:
        return functional.ciou_loss(pred, target, reduction=self.reduction)


class RatioIoULoss(_BoxLoss):
    """:func:`ratio_iou_loss` as a module."""

    def __init__(
        self,
        *,
        mean: float,
        std: float,
        weight: float = 1.0,
        balanced: bool = False,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        functional.check_ratio_settings(mean, std, weight)
        self.mean, self.std, self.weight, self.balanced = mean, std, weight, balanced

    @classmethod
    def from_truth(
        cls,
        boxes: Any,
        *,
        weight: float = 1.0,
        balanced: bool = False,
        reduction: Reduction = "mean",
    ) -> Self:
        """The loss with ``mean`` and ``std`` fitted to these ``(N, 4)`` boxes."""
        mean, std = functional.fit_ratio(boxes)
        return cls(mean=mean, std=std, weight=weight, balanced=balanced, reduction=reduction)

    def forward(self, pred: Tensor, target: Tensor) -> Tensor:
        return functional.ratio_iou_loss(
            pred,
            target,
            mean=self.mean,
            std=self.std,
            weight=self.weight,
            balanced=self.balanced,
            reduction=self.reduction,
        )

    def extra_repr(self) -> str:
        shape = f"mean={self.mean:.3g}, std={self.std:.3g}"
        return f"{shape}, weight={self.weight:.3g}, balanced={self.balanced}"
