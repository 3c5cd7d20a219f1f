"""Boxes as a whole COCO file, or as a list of results."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.formats.coco.tables import encode_tables
from boxsieve.formats.columns import JSON, Columns, objects
from boxsieve.formats.geometry import written_columns
from boxsieve.formats.parsing.text import writing

ROWS_PER_WRITE = 20_000


def write_results(path: Path, boxes: ScoredBoxes) -> None:
    """Write the bare list that pycocotools' ``loadRes`` takes."""
    fields = _fields(boxes) | {"score": boxes.scores}
    if boxes.source.names_in_results:
        fields["file_name"] = objects([p.name for p in boxes.pictures])[boxes.picture_of_row()]
    with writing(path) as file:
        file.writelines(_encode_list(_records(fields, written_columns(boxes))))
        file.write(b"\n")


def write_coco(path: Path, boxes: ScoredBoxes | Truth) -> None:
    """Write a whole COCO file. Candidates' annotations have a ``score``."""
    further = written_columns(boxes)
    for name in ("id", "iscrowd"):
        further.pop(name, None)
    # pycocotools takes annotation id 0 for "no match".
    fields: dict[str, Any] = {"id": np.arange(len(boxes.labels)) + 1, **_fields(boxes)}
    fields["area"] = _areas(boxes, fields["bbox"], further.pop("area", None))
    if isinstance(boxes, Truth):
        fields["iscrowd"] = boxes.ignore.astype(np.int8)
    else:
        fields |= {"iscrowd": np.zeros(len(boxes.scores), np.int8), "score": boxes.scores}
    with writing(path) as file:
        file.write(encode_tables(boxes).removesuffix(b"}") + b',"annotations":')
        file.writelines(_encode_list(_records(fields, further)))
        file.write(b"}\n")


def _fields(boxes: ScoredBoxes | Truth) -> Columns:
    starts, ends = np.hsplit(np.asarray(boxes.boxes, np.float64), 2)
    return {
        "image_id": objects([picture.id for picture in boxes.pictures])[boxes.picture_of_row()],
        "category_id": boxes.labels,
        "bbox": np.hstack([starts, _length(starts, ends)]),
    }


def _areas(boxes: ScoredBoxes | Truth, xywh: NDArray[np.float64], stated: Any) -> NDArray[Any]:
    if boxes.geometry == "mask":
        return np.asarray(boxes.shapes.areas())
    sides = boxes.shapes[:, 2:4] if boxes.geometry == "rotated" else xywh[:, 2:]
    areas = sides.prod(axis=1).round(6)
    is_stated = isinstance(boxes, Truth) and stated is not None and stated.dtype.kind in "if"
    return np.where(stated > 0, stated, areas) if is_stated else areas


def _records(fields: Columns, further: Columns) -> Iterator[list[Any]]:
    """Batches of records, each without the fields that it lacks."""
    columns = fields | {f"other_{k}" if k in fields else k: v for k, v in further.items()}
    points = columns.get("keypoints")
    if points is not None and points.ndim == 3:
        if points.shape[2] == 2:
            points = np.dstack([points, np.full(points.shape[:2], 2)])  # COCO's "visible"
        columns["keypoints"] = points.reshape(len(points), 3 * points.shape[1])
    # A struct is twice as fast as a dict, but its names can't hold what JSON would escape.
    names = [
        JSON.encode(name)[1:-1].decode().replace("\\", "_").replace('"', "_") for name in columns
    ]
    declared = [
        (f"field_{at}", Any, msgspec.field(default=None, name=name))
        for at, name in enumerate(names)
    ]
    record = msgspec.defstruct("Record", declared, omit_defaults=True, gc=False)
    for start in range(0, len(fields["image_id"]), ROWS_PER_WRITE):
        parts = (column[start : start + ROWS_PER_WRITE] for column in columns.values())
        yield list(map(record, *map(_cells, parts)))


def _cells(column: NDArray[Any]) -> Iterable[Any]:
    is_table = column.ndim == 2 and column.shape[1] > 0
    return zip(*column.T.tolist(), strict=True) if is_table else column.tolist()


def _length(start: NDArray[np.float64], end: NDArray[np.float64]) -> NDArray[np.float64]:
    """``end - start``, as the short number that the input had: 38.43, not 38.430000000000007."""
    exact = end - start
    short = exact.round(8)
    return np.where(start + short == end, short, exact)


def _encode_list(batches: Iterable[list[Any]]) -> Iterator[bytes]:
    yield b"["
    for position, batch in enumerate(batches):
        yield b"," * (position > 0) + JSON.encode(batch)[1:-1]
    yield b"]"
