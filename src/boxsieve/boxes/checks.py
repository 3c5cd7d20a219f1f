"""Input checks that name the row and the likely cause."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.arrays import Array, is_tensor, plain, to_numpy

MOST_BOXES = 2**31 - 64
# The highest probability: some runtimes' sigmoids round to just above 1.
CERTAIN = 1.00001
# Squares of distances stay finite up to here, by the size of the type in bytes.
LARGEST_COORDINATE = {4: 1e18, 8: 1e150}
LARGEST_ANGLE = 1e4


def box_rows(boxes: Array, name: str = "boxes", geometry: str = "upright") -> NDArray[Any]:
    """``(N, 4)`` numbers, or ``(N, 5)`` if rotated, of their own type and with values unchecked."""
    array, width = to_numpy(boxes, name), 5 if geometry == "rotated" else 4
    if array.shape == (0,):
        return array.reshape(0, width)
    if array.ndim != 2 or array.shape[1] != width:
        hint = _shape_hint(array.shape, width)
        raise ValueError(f"{name} must have shape (N, {width}), not {array.shape}{hint}")
    if len(array) > MOST_BOXES:
        raise ValueError(f"{name} has {len(array):,} rows, and the limit is {MOST_BOXES:,}")
    return array


def tile_rows(tiles: Array, count: int) -> NDArray[Any]:
    """The corners of each box's tile."""
    array = box_rows(tiles, "tiles")
    if len(array) != count:
        raise ValueError(f"tiles must have shape ({count}, 4), one for each box, not {array.shape}")
    return array


def column(values: Array, count: int, name: str) -> NDArray[Any]:
    """One number for each of ``count`` boxes."""
    array = to_numpy(values, name)
    if array.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), one for each box, not {array.shape}")
    return array


def id_column(values: Array, count: int, name: str) -> NDArray[np.int64]:
    """One whole number for each box. Floats such as 3.0 are fine: detectors often give those."""
    array = column(values, count, name)
    if array.dtype.kind == "f":
        whole = (np.rint(array) == array) & (np.abs(array.astype(np.float64)) < 2.0**63)
        if not whole.all():
            row = first_row(~whole)
            raise ValueError(f"{name} row {row} is {array[row]}, which is not a whole number")
    return plain(array, np.int64)


def angle_column(angles: Array, count: int) -> NDArray[np.float64]:
    """Radians, from one angle or one for each box."""
    array = to_numpy(angles, "angles")
    array = np.full(count, array) if array.ndim == 0 else column(array, count, "angles")
    check_finite(array, "angles")
    return plain(array, np.float64)


def image_array(image: Any) -> NDArray[Any]:
    """Height, width and channels, from an array, a tensor with channels first, or a PIL image."""
    if getattr(image, "mode", None) in ("P", "PA", "CMYK", "YCbCr", "HSV", "LAB"):
        image = image.convert("RGB")
    array = to_numpy(image, "image")
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and array.shape[0] <= 4 and (is_tensor(image) or array.shape[2] > 4):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] > 4 or not array.size:
        raise ValueError(
            "image must have shape (H, W), (H, W, C) or (C, H, W) with 1 to 4 channels, "
            f"not {array.shape}"
        )
    if array.dtype not in (np.uint8, np.uint16, np.float32) or not array.flags.aligned:
        array = array.astype(np.float32)
    if array.dtype == np.float32 and not np.isfinite(array).all():
        raise ValueError("image has pixels that are NaN or infinite")
    return array


def height_and_width(image_size: Any) -> tuple[float, float]:
    """A picture's size, from any pair of numbers."""
    sides = to_numpy(image_size, "image_size")
    if sides.shape != (2,) or sides.dtype == bool or not ((sides > 0) & np.isfinite(sides)).all():
        raise ValueError(
            f"image_size must be (height, width), both above 0, not {sides.ravel()[:5].tolist()}"
        )
    return float(sides[0]), float(sides[1])


def check_finite(values: NDArray[Any], name: str) -> None:
    """Refuse NaN and infinity."""
    finite = np.isfinite(values)
    if not finite.all():
        row = first_row(~finite)
        raise ValueError(
            f"{name} row {row} is {values[row].tolist()}: NaN or infinity, as a model gives "
            "when it diverges or overflows in half precision"
        )


def checked_boxes(boxes: NDArray[Any], name: str = "boxes") -> NDArray[Any]:
    """Upright or rotated boxes if they are sound: as float64 where areas would overflow float32."""
    check_finite(boxes, name)
    (_check_rotated if boxes.shape[1] == 5 else _check_corners)(boxes, name)
    if np.abs(boxes).max(initial=0) <= LARGEST_COORDINATE[boxes.itemsize]:
        return boxes
    boxes = boxes.astype(np.float64)
    too_far = np.abs(boxes) > LARGEST_COORDINATE[8]
    if too_far.any():
        row = first_row(too_far)
        raise ValueError(
            f"{name} row {row} is {boxes[row].tolist()}; coordinates are limited to "
            f"±{LARGEST_COORDINATE[8]:g}"
        )
    return boxes


def check_scores(scores: NDArray[Any], lowest: float, highest: float) -> None:
    """Refuse scores that aren't finite, or that a method can't work with."""
    check_finite(scores, "scores")
    outside = (scores < lowest) | (scores > highest)
    if outside.any():
        row = first_row(outside)
        needed = "of 0 or more" if np.isinf(highest) else f"from 0 to {highest:.3g}"
        raise ValueError(
            f"scores row {row} is {scores[row]:g}, and this method needs scores {needed}; "
            "if these are logits, apply a sigmoid first"
        )


def first_row(faulty: NDArray[np.bool_]) -> int:
    """The first row with a true value."""
    return int(np.argmax(faulty.reshape(len(faulty), -1).any(axis=1)))


def _check_corners(boxes: NDArray[Any], name: str) -> None:
    inverted = boxes[:, 2:] < boxes[:, :2]
    if inverted.any():
        row = first_row(inverted)
        axis = "x" if inverted[row, 0] else "y"
        raise ValueError(
            f"{name} row {row} is {boxes[row].tolist()}, with {axis}2 < {axis}1. Boxes are "
            'x1, y1, x2, y2; if these are x, y, width, height, use box_convert(boxes, "xywh", '
            '"xyxy")'
        )


def _check_rotated(boxes: NDArray[Any], name: str) -> None:
    for faulty, fault in (
        (boxes[:, 2:4] < 0, "a negative side"),
        (np.abs(boxes[:, 4]) > LARGEST_ANGLE, f"an angle beyond ±{LARGEST_ANGLE:g}"),
    ):
        if faulty.any():
            row = first_row(faulty)
            raise ValueError(
                f"{name} row {row} is {boxes[row].tolist()}, with {fault}. Rotated boxes are "
                "cx, cy, w, h, angle in radians; box_convert takes other conventions"
            )


def _shape_hint(shape: tuple[int, ...], width: int) -> str:
    if shape == (width,):
        return "; put a single box in a list"
    if shape[1:] in ((4, 2), (8,)):
        return (
            '; for four corners, use box_convert(boxes, "corners", "rotated") and '
            'geometry="rotated"'
        )
    if len(shape) == 3 and shape[2] > 8:
        return '; for masks, use mask_nms or geometry="mask"'
    if len(shape) == 3:
        return "; for many pictures at once, use Recipe.batch"
    if shape[1:] == (5,):
        return (
            '; for cx, cy, w, h, angle, pass geometry="rotated". If the last column is the score, '
            "pass it apart"
        )
    if len(shape) == 2 and shape[0] == width:
        return "; it looks transposed"
    if shape[1:] == (4,):
        return "; rotated boxes are cx, cy, w, h, angle"
    if len(shape) == 2 and shape[1] > width:
        return (
            "; pass the four coordinates of upright boxes alone, or the five of rotated ones with "
            'geometry="rotated"'
        )
    return ""
