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


def box_rows(boxes: Array, name: str = "boxes") -> NDArray[Any]:
    """``(N, 4)`` numbers, of their own type and with their values unchecked."""
    array = to_numpy(boxes, name)
    if array.shape == (0,):
        return array.reshape(0, 4)
    if array.ndim != 2 or array.shape[1] != 4:
        raise ValueError(
            f"{name} must have shape (N, 4), not {array.shape}{_shape_hint(array.shape)}"
        )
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
    """The boxes if they are sound: as float64 where their areas would overflow float32."""
    check_finite(boxes, name)
    inverted = boxes[:, 2:] < boxes[:, :2]
    if inverted.any():
        row = first_row(inverted)
        axis = "x" if inverted[row, 0] else "y"
        raise ValueError(
            f"{name} row {row} is {boxes[row].tolist()}, with {axis}2 < {axis}1. Boxes are "
            'x1, y1, x2, y2; if these are x, y, width, height, use box_convert(boxes, "xywh", '
            '"xyxy")'
        )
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


def _shape_hint(shape: tuple[int, ...]) -> str:
    if shape == (4,):
        return "; put a single box in a list"
    if len(shape) == 3:
        return "; for many pictures at once, use Recipe.batch"
    if len(shape) == 2 and shape[0] == 4:
        return "; it looks transposed"
    if len(shape) == 2 and shape[1] > 4:
        return "; pass the four coordinates alone, as boxes[:, :4]"
    return ""
