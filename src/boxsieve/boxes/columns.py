"""What the containers share: shapes and further columns that follow their rows."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np

from boxsieve.boxes.arrays import is_tensor
from boxsieve.boxes.masks import Masks
from boxsieve.choices import Geometry as Geometry
from boxsieve.errors import InputError

GEOMETRIES: tuple[Geometry, ...] = get_args(Geometry)


def geometry_of(shapes: Any) -> Geometry:
    """The geometry of a container with these shapes."""
    if shapes is None:
        return "upright"
    return "rotated" if getattr(shapes, "ndim", None) == 2 else "mask"


def taken(column: Any, rows: Any) -> Any:
    """Some rows of an array, a tensor, a list, ``Masks``, or each column of a mapping."""
    if column is None:
        return None
    if isinstance(column, Mapping):
        return {name: taken(each, rows) for name, each in column.items()}
    if is_tensor(rows):
        rows = rows.to(column.device) if is_tensor(column) else rows.numpy(force=True)
    if isinstance(column, list | tuple):
        return [column[row] for row in np.arange(len(column))[rows]]
    return column[rows]


def joined(parts: Sequence[Any]) -> Any:
    """One column from its parts, in order."""
    if parts[0] is None:
        return None
    if isinstance(parts[0], Masks):
        return Masks.concat(parts)
    if isinstance(parts[0], list):
        return [row for part in parts for row in part]
    return sys.modules["torch"].cat(parts) if is_tensor(parts[0]) else np.concatenate(parts)


def joined_rows(parts: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
    """These fields of several containers, and their further ``columns``, end to end."""
    parts = [part for part in parts if len(part.labels)] or parts[:1]
    if len(geometries := sorted({part.geometry for part in parts})) > 1:
        raise InputError(f"the geometries {' and '.join(geometries)} can't be joined")
    further = dict.fromkeys(name for part in parts for name in part.columns)
    fields = {name: joined([getattr(part, name) for part in parts]) for name in names}
    return fields | {"columns": {name: _joined_further(parts, name) for name in further}}


def _joined_further(parts: Sequence[Any], name: str) -> Any:
    """Where the parts disagree in kind it holds objects, with None for a part that lacks it."""
    columns = [part.columns.get(name, [None] * len(part.labels)) for part in parts]
    kinds = {
        (each.dtype.kind, each.shape[1:]) if isinstance(each, np.ndarray) else type(each)
        for each in columns
    }
    if len(kinds) == 1:
        return joined(columns)
    rows = [row for each in columns for row in (each if isinstance(each, list) else each.tolist())]
    return np.fromiter(rows, object, len(rows))
