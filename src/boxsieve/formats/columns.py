"""A file's further fields as columns that follow their rows.

Four names mean the same in every format: ``rbox``, ``segmentation``, ``keypoints`` and ``tile``.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from boxsieve.errors import InputError

Columns = dict[str, NDArray[Any]]
Where = Callable[[int], str]

MAX_COORDINATE = 1e15
JSON = msgspec.json.Encoder(enc_hook=lambda value: value.tolist())

_TYPES = (({bool}, bool), ({int}, np.int64), ({int, float}, np.float64))
_FORMS = {"rbox": ("cx", "cy", "w", "h", "angle"), "tile": ("x1", "y1", "x2", "y2")}


def objects(cells: Sequence[Any]) -> NDArray[np.object_]:
    return np.fromiter(cells, object, len(cells))


def as_column(cells: Sequence[Any]) -> NDArray[Any]:
    """An array of numbers if all cells have one form; else of objects, with None for a gap."""
    with suppress(ValueError, OverflowError):
        leaves = np.array(cells, object)
        found = set(map(type, leaves.ravel()))
        for kinds, dtype in _TYPES:
            if found and found <= kinds:
                return leaves.astype(dtype)
    return objects(cells)


class ColumnBatches:
    """Joins batches of rows, which needn't all have the same columns."""

    def __init__(self) -> None:
        self._batches: list[tuple[int, Columns]] = []

    def add(self, rows: int, columns: Columns) -> None:
        if rows:
            self._batches.append((rows, columns))

    def joined(self) -> Columns:
        names = dict.fromkeys(name for _, columns in self._batches for name in columns)
        return {name: self._column(name) for name in names}

    def _column(self, name: str) -> NDArray[Any]:
        parts = [each.pop(name) if name in each else np.full(n, None) for n, each in self._batches]
        if len({(part.dtype.kind.replace("i", "f"), part.shape[1:]) for part in parts}) > 1:
            parts = [objects(part.tolist()) for part in parts]
        return np.concatenate(parts)


def from_ultralytics(fields: Mapping[str, Any]) -> dict[str, Any]:
    """One row's fields, with ultralytics' lists of x and of y turned into points."""
    turned = dict(fields)
    for theirs, ours in (("segments", "segmentation"), ("keypoints", "keypoints")):
        with suppress(KeyError, TypeError, ValueError):
            lists = turned[theirs]
            axes = [lists["x"], lists["y"], *filter(None, [lists.get("visible")])]
            points = np.array(axes, np.float64).T
            del turned[theirs]
            polygon = points.ravel().tolist() or [0.0, 0.0]  # an empty mask has no outline
            turned[ours] = points.tolist() if ours == "keypoints" else [polygon]
    return turned


def ultralytics_box(box: Mapping[str, Any]) -> list[Any]:
    """The two or four corners of ``{"x1": ..., "y1": ...}``, or nothing if it has other keys."""
    keys = [f"{axis}{corner}" for corner in range(1, len(box) // 2 + 1) for axis in "xy"]
    return [box[key] for key in keys] if len(box) in (4, 8) and box.keys() == set(keys) else []


def columns_of(rows: Sequence[Mapping[str, Any]]) -> Columns:
    """Columns from each row's fields."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: as_column([row.get(name) for row in rows]) for name in names}


def checked(columns: Columns, where: Where) -> Columns:
    """The columns that hold anything, and those of a known name in their one form.

    A row without an ``rbox`` has NaN there. A field that only shares a known name is renamed.
    """
    kept = {}
    for name, column in columns.items():
        if name == "segmentation" and column.dtype == object:
            column = objects([None if _is_empty(cell) else cell for cell in column])
        if column.dtype == object and all(cell is None for cell in column):
            continue
        is_flat = column.ndim == 1 and not (
            column.dtype == object and any(isinstance(cell, list | dict) for cell in column)
        )
        if name in (*_FORMS, "segmentation", "keypoints") and is_flat:
            name = f"other_{name}"
        elif name in _FORMS:
            column = _numbers(name, column, where)
        elif name == "keypoints" and column.ndim == 2 and column.shape[1] % 3 == 0:
            column = column.reshape(len(column), column.shape[1] // 3, 3).astype(np.float64)
        kept[name] = column
    return kept


def _is_empty(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(part, list) and not part for part in cell)


def _numbers(name: str, column: NDArray[Any], where: Where) -> NDArray[np.float64]:
    width = len(_FORMS[name])
    if column.shape[1:] == (width,) and column.dtype.kind in "iuf":
        numbers = column.astype(np.float64)
        is_absent: Any = np.isnan(numbers).all(axis=1)
    else:
        numbers = np.full((len(column), width), np.nan)
        is_absent = np.array([cell is None for cell in column], bool)
        for row in np.flatnonzero(~is_absent).tolist():
            with suppress(ValueError, TypeError):
                numbers[row] = np.reshape(column[row], width)
    sides = numbers[:, 2:4] - (numbers[:, :2] if name == "tile" else 0)
    is_right = (np.abs(numbers) < MAX_COORDINATE).all(axis=1) & (sides >= 0).all(axis=1)
    is_right |= is_absent & (name == "rbox")
    if not is_right.all():
        row = int(is_right.argmin())
        raise InputError(
            f"{where(row)}: 'tile' is missing; for an uncut picture, give that picture's corners"
            if is_absent[row]
            else f"{where(row)}: {name!r} must be the finite numbers {', '.join(_FORMS[name])}, "
            "with no negative side"
        )
    return numbers
