"""Splits the two forms of a batch, lists and padded arrays, into pictures."""

from typing import Any

import numpy as np

from boxsieve.backends.inputs import Inputs
from boxsieve.boxes.arrays import Array, device_of, is_tensor
from boxsieve.boxes.checks import first_row, height_and_width, id_column
from boxsieve.boxes.transfer import fetched_entries, shared_device

_PADDED = {"upright": "BN4", "rotated": "BN5", "mask": "BNHW"}
_OF_PICTURES = {"image": "images", "image_size": "image_sizes"}
_NAMES = [_OF_PICTURES.get(name, name) for name in Inputs._fields]


def pictures_of(batch: Inputs, counts: Array, geometry: str) -> list[tuple[Any, ...]]:
    """Each picture's fields, up to the last that is given. Inputs have an entry for each."""
    given = len(batch)
    while given > 2 and batch[given - 1] is None:
        given -= 1
    columns, boxes = dict(zip(_NAMES[:given], batch, strict=False)), batch.boxes
    axes = _PADDED[geometry]
    if getattr(boxes, "ndim", len(axes)) != len(axes):
        raise ValueError(
            "boxes must be a list with an entry for each picture, or have shape "
            f"({', '.join(axes)}), not {tuple(boxes.shape)}"
        )
    sizes = batch.image_size
    if _is_one_size(sizes):
        columns["image_sizes"] = [height_and_width(sizes)] * len(boxes)
    joins = results_device(boxes, geometry) is not None
    split = {name: _entries(values, name, len(boxes), joins) for name, values in columns.items()}
    if counts is not None:
        used = id_column(counts, len(boxes), "counts")
        room = [len(each) for each in split["boxes"]]
        if (outside := (used < 0) | (used > room)).any():
            row = first_row(outside)
            raise ValueError(f"counts row {row} is {used[row]}, and there are {room[row]} boxes")
        for name in split.keys() - _OF_PICTURES.values():
            split[name] = [
                each[:count]
                if hasattr(each, "__len__") and getattr(each, "ndim", None) != 0
                else each
                for each, count in zip(split[name], used.tolist(), strict=True)
            ]
    return list(zip(*split.values(), strict=True))


def results_device(boxes: Any, geometry: str) -> Any:
    """Where all results go together. A list is joined only to save copies to and from a GPU."""
    device = None if geometry == "mask" else shared_device(boxes)
    return device if device is not None and device.type == "cuda" else device_of(boxes)


def _is_one_size(sizes: Any) -> bool:
    if isinstance(sizes, list | tuple) and sizes:
        return not isinstance(sizes[0], list | tuple | None) and np.ndim(sizes[0]) == 0
    return getattr(sizes, "ndim", None) == 1


def _entries(values: Any, name: str, pictures: int, joins: bool) -> list[Any]:
    if values is None:
        return [None] * pictures
    if name != "images" and (is_tensor(values) or (joins and shared_device(values))):
        values = fetched_entries(values, name)
    if not hasattr(values, "__len__") or len(values) != pictures:
        raise ValueError(f"{name} must have an entry for each of the {pictures} pictures")
    return list(values)
