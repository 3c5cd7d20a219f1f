"""The ways to write a box, upright or rotated."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from boxsieve import _core
from boxsieve.boxes.arrays import (
    Array,
    device_of,
    plain,
    to_numpy,
    uncompiled,
    working_type,
)
from boxsieve.boxes.checks import check_finite, first_row
from boxsieve.boxes.rotated import rotated_bounds, rotated_corners, rotated_from_corners
from boxsieve.boxes.transfer import to_device
from boxsieve.choices import BoxFormat

AnyBoxFormat = Literal[BoxFormat, "rotated", "corners", "opencv", "torchvision", "detectron2"]

_UPRIGHT = get_args(BoxFormat)
_FORMATS = get_args(AnyBoxFormat)
_DEGREES = 180 / np.pi
_PER_RADIAN = {"rotated": 1, "opencv": _DEGREES, "torchvision": -_DEGREES, "detectron2": -_DEGREES}


@uncompiled
def box_convert(boxes: Array, in_fmt: AnyBoxFormat, out_fmt: AnyBoxFormat) -> Array:
    """Convert boxes from one format to another. Rotated boxes become upright as their bounds.

    Args:
        boxes: ``(..., 4)`` upright boxes, ``(..., 5)`` rotated ones, or corners.
        in_fmt: Upright: ``"xyxy"``, ``"xywh"`` (top left corner) or ``"cxcywh"`` (centre).
            With ``cx, cy, w, h, angle``: ``"rotated"``, our own and ultralytics' ``xywhr``, in
            radians from +x towards +y; ``"opencv"``, in degrees that way round, also as a list of
            ``RotatedRect`` tuples; ``"torchvision"`` (its ``cxcywhr``) and ``"detectron2"``, in
            degrees the other way round. ``"corners"`` is ``(..., 4, 2)`` or ``(..., 8)``, and is
            read as the smallest rectangle around the four points.
        out_fmt: The same choices. Corners are ``(..., 4, 2)``.

    Returns:
        A new array, or a tensor on the same device. It carries no gradient.

    Example:
        >>> box_convert([[10, 20, 30, 40]], "xywh", "xyxy").tolist()
        [[10.0, 20.0, 40.0, 60.0]]
        >>> box_convert([((50, 50), (40, 10), 90)], "opencv", "xyxy").round().tolist()
        [[45.0, 30.0, 55.0, 70.0]]
    """
    if in_fmt not in _FORMATS or out_fmt not in _FORMATS:
        name, given = ("out_fmt", out_fmt) if in_fmt in _FORMATS else ("in_fmt", in_fmt)
        raise ValueError(f"{name} must be one of {', '.join(_FORMATS)}, not {given!r}")
    is_upright = in_fmt in _UPRIGHT and out_fmt in _UPRIGHT
    if is_upright and type(boxes) is np.ndarray:
        converted = _upright(boxes, in_fmt, out_fmt, check=True)
        if converted is not None:
            return converted
    rows, leading = _rows(boxes, in_fmt)
    converted = _upright(rows, in_fmt, out_fmt, check=True) if is_upright else None
    if converted is None:
        _check(rows, in_fmt)
        rotated = _to_rotated(rows.astype(np.float64), in_fmt)
        converted = plain(_from_rotated(rotated, out_fmt), rows.dtype)
    return to_device(converted.reshape(*leading, *converted.shape[1:]), device_of(boxes))


def _rows(boxes: Array, in_fmt: str) -> tuple[NDArray[Any], tuple[int, ...]]:
    """A row for each box, and the axes that the rows came from."""
    if in_fmt == "opencv" and isinstance(boxes, list | tuple):
        boxes = _flat(boxes)
    array = to_numpy(boxes, "boxes")
    width = 4 if in_fmt in _UPRIGHT else 8 if in_fmt == "corners" else 5
    if array.shape == (0,):
        array = array.reshape(0, width)
    elif in_fmt == "corners" and array.shape[-2:] == (4, 2):
        array = array.reshape(*array.shape[:-2], 8)
    if array.shape[-1:] != (width,):
        wanted = "(..., 4, 2) or (..., 8)" if width == 8 else f"(..., {width})"
        raise ValueError(f"boxes as {in_fmt} must have shape {wanted}, not {array.shape}")
    return plain(array.reshape(-1, width), working_type(array)), array.shape[:-1]


def _check(rows: NDArray[Any], in_fmt: str) -> None:
    check_finite(rows, "boxes")
    sides = rows[:, 2:4] - rows[:, :2] if in_fmt == "xyxy" else rows[:, 2:4]
    if in_fmt != "corners" and (sides < 0).any():
        row = first_row(sides < 0)
        raise ValueError(
            f"boxes row {row} is {rows[row].tolist()}, which as {in_fmt} has a negative side; "
            "is in_fmt right?"
        )


def _flat(boxes: Any) -> Any:
    """OpenCV writes a box as ``((cx, cy), (w, h), angle)``."""
    if not isinstance(boxes, list | tuple):
        return boxes
    if [hasattr(part, "__len__") for part in boxes] == [True, True, False]:
        return [*boxes[0], *boxes[1], boxes[2]]
    return [_flat(part) for part in boxes]


def _upright(rows: NDArray[Any], in_fmt: str, out_fmt: str, check: bool = False) -> Any:
    """None unless the array is plain and, with ``check``, its boxes are sound."""
    return _core.convert_boxes(rows, _UPRIGHT.index(in_fmt), _UPRIGHT.index(out_fmt), check)


def _to_rotated(rows: NDArray[Any], in_fmt: str) -> NDArray[Any]:
    if in_fmt == "corners":
        return rotated_from_corners(rows.reshape(-1, 4, 2))
    if in_fmt in _UPRIGHT:
        return np.column_stack([_upright(rows, in_fmt, "cxcywh"), np.zeros(len(rows))])
    return np.column_stack([rows[:, :4], rows[:, 4] / _PER_RADIAN[in_fmt]])


def _from_rotated(rows: NDArray[Any], out_fmt: str) -> NDArray[Any]:
    if out_fmt == "corners":
        return rotated_corners(rows)
    if out_fmt in _UPRIGHT:
        return _upright(rotated_bounds(rows), "xyxy", out_fmt)
    return np.column_stack([rows[:, :4], rows[:, 4] * _PER_RADIAN[out_fmt]])
