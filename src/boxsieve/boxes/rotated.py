"""Rotated boxes: rows of ``cx, cy, w, h, angle``, in radians from +x towards +y."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CORNER_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.int8)
# The first side comes first, so that a rectangle keeps its spelling.
_STARTS, _ENDS = np.transpose(list(combinations(range(4), 2)))
# A side must give an area this much smaller to be preferred to the first.
_CLEARLY_SMALLER = 1 - 1e-3


def unrotated(corners: NDArray[Any]) -> NDArray[Any]:
    """Upright boxes as rotated ones of angle 0."""
    starts, ends = corners[:, :2], corners[:, 2:]
    return np.column_stack([(starts + ends) / 2, ends - starts, np.zeros(len(corners))])


def rotated_bounds(rotated: NDArray[Any]) -> NDArray[Any]:
    """The ``(N, 4)`` upright bounds."""
    cx, cy, width, height, angle = rotated.T
    cos, sin = np.abs(np.cos(angle)), np.abs(np.sin(angle))
    reach_x, reach_y = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return np.stack([cx - reach_x, cy - reach_y, cx + reach_x, cy + reach_y], axis=1)


def rotated_corners(rotated: NDArray[Any]) -> NDArray[Any]:
    """``(N, 4, 2)``. At angle 0 they are top left, top right, bottom right and bottom left."""
    cos, sin = np.cos(rotated[:, 4:]), np.sin(rotated[:, 4:])
    along, across = (_CORNER_SIGNS * rotated[:, None, 2:4] / 2).transpose(2, 0, 1)
    offsets = np.stack([along * cos - across * sin, along * sin + across * cos], axis=2)
    return np.asarray(rotated[:, None, :2] + offsets)


def rotated_from_corners(corners: NDArray[Any]) -> NDArray[Any]:
    """The smallest rectangle around each of ``(N, 4, 2)`` corners, which may be in any order.

    It has a side in line with two of the corners. For a rectangle, the width and the angle are
    those of the side from the first corner to the second.
    """
    points = corners.astype(np.float64) - corners[:, :1]
    sides = points[:, _ENDS] - points[:, _STARTS]
    angles = np.arctan2(sides[..., 1], sides[..., 0])
    cos, sin = np.cos(angles)[..., None], np.sin(angles)[..., None]
    x, y = points[:, None, :, 0], points[:, None, :, 1]
    turned = np.stack([x * cos + y * sin, y * cos - x * sin], axis=2)
    low, high = turned.min(axis=3), turned.max(axis=3)
    areas = (high - low).prod(axis=2)
    areas[:, 0] *= _CLEARLY_SMALLER
    best = np.arange(len(points)), areas.argmin(axis=1)
    (along, across), angle = ((low + high)[best] / 2).T, angles[best]
    cx = corners[:, 0, 0] + along * np.cos(angle) - across * np.sin(angle)
    cy = corners[:, 0, 1] + along * np.sin(angle) + across * np.cos(angle)
    return np.column_stack([cx, cy, (high - low)[best], angle]).astype(corners.dtype)
