"""The three ways to write a box."""

from typing import Literal, get_args

import numpy as np

from boxsieve.boxes.arrays import Array, device_of, to_device, to_numpy, working_type
from boxsieve.boxes.checks import box_rows, check_finite, first_row

BoxFormat = Literal["xyxy", "xywh", "cxcywh"]


def box_convert(boxes: Array, in_fmt: BoxFormat, out_fmt: BoxFormat) -> Array:
    """Convert boxes between corners, corner and size, and centre and size.

    Args:
        boxes: ``(..., 4)``.
        in_fmt: ``"xyxy"``, ``"xywh"`` (top left corner) or ``"cxcywh"`` (centre).
        out_fmt: The same choices.

    Returns:
        A new array, or a tensor on the same device. It carries no gradient.

    Example:
        >>> box_convert([[10, 20, 30, 40]], "xywh", "xyxy").tolist()
        [[10.0, 20.0, 40.0, 60.0]]
    """
    for name, given in (("in_fmt", in_fmt), ("out_fmt", out_fmt)):
        if given not in get_args(BoxFormat):
            raise ValueError(f"{name} must be xyxy, xywh or cxcywh, not {given!r}")
    array = to_numpy(boxes, "boxes")
    if array.shape[-1:] != (4,):
        array = box_rows(array)
    rows = array.astype(working_type(array)).reshape(-1, 4)
    check_finite(rows, "boxes")
    first, second = rows[:, :2], rows[:, 2:]
    size = second - first if in_fmt == "xyxy" else second
    if (size < 0).any():
        row = first_row(size < 0)
        raise ValueError(
            f"boxes row {row} is {rows[row].tolist()}, which as {in_fmt} has a negative side; "
            "is in_fmt right?"
        )
    if in_fmt != out_fmt:
        corner = first - size / 2 if in_fmt == "cxcywh" else first
        if out_fmt == "xyxy":
            halves = corner, first + (size / 2 if in_fmt == "cxcywh" else size)
        else:
            halves = (corner if out_fmt == "xywh" else corner + size / 2), size
        rows = np.concatenate(halves, axis=1)
    return to_device(rows.reshape(array.shape), device_of(boxes))
