"""The geometry of predicted boxes paired with their targets, with finite gradients throughout."""

import torch
from torch import Tensor

from boxsieve.errors import InputError

# The square of anything smaller underflows in float32, and the gradient of a quotient needs it.
_NEGLIGIBLE = 1e-18


def divide(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The quotient, or 0 with no gradient where the denominator vanishes.

    Adding an epsilon instead would give gradients of 1/epsilon, which overflow half precision.
    """
    vanishes = denominator <= _NEGLIGIBLE
    return torch.where(vanishes, 0.0, numerator / torch.where(vanishes, 1.0, denominator))


def sides(boxes: Tensor) -> Tensor:
    """Widths and heights. A box whose corners have crossed counts as empty."""
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=0)


def diagonal_angle(size: Tensor) -> Tensor:
    """``atan(width / height)``, and 0 for a point."""
    width, height = size.unbind(-1)
    is_point = width + height <= _NEGLIGIBLE
    return torch.atan2(width, torch.where(is_point, 1.0, height))


class Pairs:
    """Boxes compared row by row, in float32 at least."""

    def __init__(self, pred: Tensor, target: Tensor) -> None:
        if pred.shape != target.shape or pred.shape[-1:] != (4,):
            raise InputError(
                "pred and target must have the same shape (..., 4), "
                f"not {tuple(pred.shape)} and {tuple(target.shape)}"
            )
        dtype = torch.promote_types(torch.promote_types(pred.dtype, target.dtype), torch.float32)
        self.pred, self.target = pred.to(dtype), target.to(dtype)
        self.pred_size, self.target_size = sides(self.pred), sides(self.target)
        self._larger = torch.maximum(self.pred, self.target)
        self._smaller = torch.minimum(self.pred, self.target)
        shared = _area((self._smaller[..., 2:] - self._larger[..., :2]).clamp(min=0))
        self.union = _area(self.pred_size) + _area(self.target_size) - shared
        self.iou = divide(shared, self.union)

    def empty_share(self) -> Tensor:
        """The share of the enclosing box that neither box covers."""
        enclosing = _area(self._enclosing_size())
        return divide(enclosing - self.union, enclosing)

    def distance(self) -> Tensor:
        """The squared distance of the centres over the squared diagonal of the enclosing box."""
        shift = self.pred - self.target
        centres = (shift[..., :2] + shift[..., 2:]) / 2
        return divide(centres.square().sum(-1), self._enclosing_size().square().sum(-1))

    def balance(self, penalty: Tensor) -> Tensor:
        """A penalty for shape, weighted by its own share of the error, as in CIoU."""
        return divide(penalty.square(), 1 - self.iou + penalty)

    def _enclosing_size(self) -> Tensor:
        return (self._larger[..., 2:] - self._smaller[..., :2]).clamp(min=0)


def _area(size: Tensor) -> Tensor:
    return size[..., 0] * size[..., 1]
