"""Boxes, and the columns that hold places, under a change of the picture's coordinates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.rotated import rotated_bounds, rotated_corners, rotated_from_corners


def mapped(rows: Any, matrices: NDArray[Any]) -> dict[str, Any]:
    """The fields of a container that change under affine maps. Masks are left to the caller.

    Args:
        rows: ``Detections`` or a set of boxes.
        matrices: ``(2, 3)``, or one for each row. They must keep upright boxes upright.
    """
    columns = dict(rows.columns)
    if "tile" in columns:
        columns["tile"] = _upright(columns["tile"], matrices)
    if "keypoints" in columns and (points := columns["keypoints"]).ndim == 3:
        columns["keypoints"] = np.concatenate([_points(points, matrices), points[..., 2:]], axis=2)
    if rows.geometry != "rotated":
        return {"boxes": _upright(rows.boxes, matrices), "columns": columns}
    shapes = rotated_from_corners(_points(rotated_corners(rows.shapes), matrices))
    return {"boxes": rotated_bounds(shapes), "shapes": shapes, "columns": columns}


def _points(points: NDArray[Any], matrices: NDArray[Any]) -> NDArray[Any]:
    """Of ``(N, K, 2)`` points."""
    by_x, by_y, shift = (matrices[..., None, :, column] for column in range(3))
    return np.asarray(points[..., :1] * by_x + points[..., 1:2] * by_y + shift)


def _upright(boxes: NDArray[Any], matrices: NDArray[Any]) -> NDArray[Any]:
    one, other = _points(boxes.reshape(-1, 2, 2), matrices).transpose(1, 0, 2)
    return np.hstack([np.minimum(one, other), np.maximum(one, other)])
