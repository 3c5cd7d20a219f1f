"""Boxes, and the columns that hold places, under a change of the picture's coordinates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.masks import Masks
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


def pasted_masks(
    masks: Masks, left: int, top: int, size: tuple[int, int], *, mirror: bool = False
) -> Masks:
    """Masks of a part of a picture as masks of its whole ``(height, width)``."""
    if not len(masks):
        return masks
    height, width = masks.sizes[0].tolist()
    owners = np.repeat(np.arange(len(masks)), np.diff(masks.offsets))
    ends = np.cumsum(masks.runs, dtype=np.int64) - owners * height * width
    inside = ((np.arange(len(ends)) - masks.offsets[owners]) % 2 == 1) & (masks.runs > 0)
    starts, ends, owners = (ends - masks.runs)[inside], ends[inside], owners[inside]
    # A run can go on in the next column, where it no longer follows in the larger picture.
    spans = (ends - 1) // height - starts // height + 1
    runs = np.repeat(np.arange(len(spans)), spans)
    columns = starts[runs] // height + np.arange(len(runs)) - (np.cumsum(spans) - spans)[runs]
    rows = (np.stack([starts[runs], ends[runs]]) - columns * height).clip(0, height)
    columns = left + (width - 1 - columns if mirror else columns)
    stride = size[0] * size[1] + 1
    edges = owners[runs] * stride + columns * size[0] + top + rows
    edges, repeats = np.unique(edges, return_counts=True)
    edges = np.union1d(edges[repeats == 1], np.arange(1, len(masks) + 1) * stride - 1)
    owners, places = np.divmod(edges, stride)
    offsets = np.searchsorted(owners, np.arange(len(masks) + 1))
    lengths = np.diff(places, prepend=0)
    lengths[offsets[:-1]] = places[offsets[:-1]]
    return Masks(lengths.astype(np.uint32), offsets, np.tile(size, (len(masks), 1)))
