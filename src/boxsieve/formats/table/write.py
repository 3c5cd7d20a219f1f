"""Boxes as a table that a spreadsheet opens safely."""

import codecs
import csv
import io
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import BoxSet, Picture, ScoredBoxes, Truth
from boxsieve.formats.columns import JSON, Columns
from boxsieve.formats.geometry import written_columns
from boxsieve.formats.parsing.text import suffix_of, writing
from boxsieve.formats.table.cells import spreadsheet_text, typed_id
from boxsieve.formats.table.further import written_cells
from boxsieve.formats.table.header import TILE_ROLES, roles_of

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ROWS_AT_ONCE = 4096


def write_csv(path: Path, boxes: ScoredBoxes | Truth) -> None:
    """A list or a record, such as a mask or keypoints, is one cell of JSON."""
    columns: Columns = (
        {"score": boxes.scores}
        if isinstance(boxes, ScoredBoxes)
        else {"ignore": boxes.ignore.astype(np.int8)}
    )
    further = written_columns(boxes)
    if isinstance(boxes, Truth):
        further.pop("area", None)
    if "tile" in further and further["tile"].ndim == 2:
        columns.update(zip(TILE_ROLES, further.pop("tile").T, strict=True))
    own = [*_picture_columns(boxes), *_class_columns(boxes), *_CORNERS, *columns]
    for name, column in further.items():
        # A field of the user's must not be taken for one of ours when the table is read.
        is_taken = name != "rbox" and roles_of([*own, name]) != roles_of(own)
        is_taken |= "ignore" in roles_of([name])  # of which a table may have several
        columns[f"other_{name}" if is_taken else _cell(name)] = written_cells(column)
    write_table(path, boxes, columns)


def write_table(path: Path, boxes: BoxSet, columns: Mapping[str, NDArray[Any]]) -> None:
    """Write each box's picture, class and corners, and then ``columns``, whose text is our own.

    A picture without boxes gets a row that is empty after the picture's own cells.
    """
    of_pictures = _picture_columns(boxes)
    of_classes = _class_columns(boxes)
    of_boxes = dict(zip(_CORNERS, _tidy(boxes.boxes).T, strict=True))
    of_boxes.update(columns)

    def block(first: int) -> Iterable[tuple[Any, ...]]:
        part = slice(first, first + _ROWS_AT_ONCE)
        labels = boxes.labels[part].tolist()
        cells = [[table[label] for label in labels] for table in of_classes.values()]
        return zip(*cells, *(_texts(column[part]) for column in of_boxes.values()), strict=True)

    ends = chain.from_iterable(map(block, range(0, len(boxes.labels), _ROWS_AT_ONCE)))
    blank = [("",) * (len(of_classes) + len(of_boxes))]

    def rows_of(picture: Picture, count: int) -> Iterable[tuple[Any, ...]]:
        start = tuple(_cell(value_of(picture)) for value_of in of_pictures.values())
        return map(start.__add__, islice(ends, count) if count else blank)

    delimiter = "\t" if suffix_of(path) == "tsv" else ","
    words = (each.tolist() for each in of_boxes.values() if each.dtype == object)
    texts = map(str, chain(boxes.class_names.values(), boxes.pictures, of_boxes, *words))
    with writing(path) as file:
        if not all(text.isascii() for text in texts):
            file.write(codecs.BOM_UTF8)  # without it, Excel reads the local code page
        pictures = map(rows_of, boxes.pictures, np.diff(boxes.offsets).tolist())
        lines = chain([(*of_pictures, *of_classes, *of_boxes)], chain.from_iterable(pictures))
        while rows := list(islice(lines, _ROWS_AT_ONCE)):
            text = io.StringIO()
            csv.writer(text, delimiter=delimiter).writerows(rows)
            file.write(text.getvalue().encode(errors="backslashreplace"))


def _texts(column: NDArray[Any]) -> list[Any]:
    """A JSON encoder is the quickest way to the shortest digits that read back the same."""
    if column.dtype.kind != "f":
        return column.tolist()
    return JSON.encode(column.tolist())[1:-1].decode().replace("null", "").split(",")


def _cell(value: Any) -> Any:
    return spreadsheet_text(value) if isinstance(value, str) else value


def _tidy(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    """Drop the noise that adding a width left: 30.9, not 30.900000000000006."""
    short = corners.round(8)
    return np.where(
        np.abs(short - corners) <= 1e-14 * np.abs(corners).max(axis=1)[:, None], short, corners
    )


def _picture_columns(boxes: BoxSet) -> dict[str, Callable[[Picture], Any]]:
    has_names = any(picture.name for picture in boxes.pictures)
    columns: dict[str, Callable[[Picture], Any]] = {}
    if boxes.source.has_picture_ids or not has_names:
        columns["image_id"] = attrgetter("id")
        if any(typed_id(str(picture.id)) != picture.id for picture in boxes.pictures):
            columns["image_id_type"] = lambda p: "text" if isinstance(p.id, str) else "number"
    if has_names:
        columns["filename"] = attrgetter("name")
    if any(picture.width for picture in boxes.pictures):
        columns.update(image_width=attrgetter("width"), image_height=attrgetter("height"))
    return columns


def _class_columns(boxes: BoxSet) -> dict[str, dict[int, Any]]:
    labels = np.unique(boxes.labels).tolist()
    columns: dict[str, dict[int, Any]] = {}
    if boxes.source.class_ids != "invented":
        title = "category_id" if boxes.source.class_ids == "given" else "class_id"
        columns[title] = {label: str(label) for label in labels}
    if boxes.class_names:
        columns["class"] = {label: _cell(boxes.class_names.get(label)) for label in labels}
    return columns
