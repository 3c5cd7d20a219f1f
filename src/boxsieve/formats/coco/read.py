"""COCO's annotations and results as rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.rotated import rotated_bounds
from boxsieve.boxes.sets import BoxSet, Picture, Source, Truth
from boxsieve.errors import InputError
from boxsieve.formats.coco.tables import decode_document, drop_heading, tables_of
from boxsieve.formats.columns import ColumnBatches, Columns, as_column, checked
from boxsieve.formats.geometry import bounds_of
from boxsieve.formats.options import NOT_CORNERS_ADVICE, Request
from boxsieve.formats.parsing import jsonfile, layout
from boxsieve.formats.parsing.numbers import flag
from boxsieve.formats.parsing.text import BLOCK_BYTES, text_blocks
from boxsieve.formats.rows import Numbering, Rows, Where, joined, resolve_classes
from boxsieve.formats.wording import count, quote

Fields = dict[str, Callable[[], list[Any]]]

_HEAD_THEN_ALL = (slice(1000), slice(None))
_BOOKKEEPING = ("id", "area", "iscrowd", "ignore")  # a whole file gets these anew when written


class _Result(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    image_id: int | str
    category_id: int | str
    score: float
    bbox: tuple[float, ...] | None = None
    file_name: str | None = None  # ultralytics adds it, and its image ids are nobody else's


class _Annotation(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, ...] | None = None
    area: Any = None
    iscrowd: Any = None
    ignore: Any = None


def read_coco(path: Path, request: Request) -> Rows:
    blocks = text_blocks(path, request.encoding)
    start = next((block for block in blocks if block.strip()), "")
    if start.lstrip().startswith("["):
        if not request.scored:
            raise InputError(
                f"{path}: this is a list of results, not truth, which has 'images' and "
                "'annotations'; are the two files the other way round?"
            )
        rows = _read_records(path, chain([start], blocks), "result", request)
        rows.source = replace(rows.source, format="coco-results")
    else:
        document = decode_document("".join(chain([start], blocks)), path)
        text = str(document.annotations, "utf-8")
        pieces = (text[at : at + BLOCK_BYTES] for at in range(0, len(text), BLOCK_BYTES))
        rows = _read_records(path, pieces, "annotation", request)
        if not (rows.labels == 0).any():
            drop_heading(document)
        _join_tables(rows, tables_of(document, path))
    # Some tools write fractions of the picture. No real set has only boxes of under a pixel.
    head = np.abs(rows.values[:1000])
    rows.relative = bool(0 < head.max(initial=0) < 1.5) and layout.is_relative(
        rows.values, rows.where
    )
    if rows.relative:
        rows.columns.pop("area", None)  # it could be in either unit
        rows.notes.append(f"{path}: read the boxes as fractions of their pictures")
    return rows


def _read_records(path: Path, blocks: Iterable[str], noun: str, request: Request) -> Rows:
    def where(row: int) -> str:
        return f"{path}, {noun} {row + 1:,}"

    image_ids: Numbering[int | str] = Numbering()
    categories: Numbering[int | str] = Numbering()
    owners, codes, values, extras = [], [], [], []
    file_names: dict[int | str, str] = {}
    further = ColumnBatches()
    kind: Any = _Result if request.scored else _Annotation
    done = 0
    for records in jsonfile.decode_list(blocks, kind, path, noun):
        owners.append(image_ids.number([record.image_id for record in records]))
        codes.append(categories.number([record.category_id for record in records]))
        fields = jsonfile.further_fields(records)
        columns = {
            name: as_column(decode())
            for name, decode in fields.items()
            if (request.wants(name) or name == "attributes")
            and (noun == "result" or name not in _BOOKKEEPING)
        }
        if request.scored:
            if records and records[0].file_name:
                _add_file_names(file_names, records, done, where)
            extras.append(np.fromiter([record.score for record in records], float, len(records)))
        else:
            marks = [
                bool(record.iscrowd or record.ignore) and _is_ignored(record, row, where)
                for row, record in enumerate(records, done)
            ]
            extras.append(np.array(marks, bool))
            areas = [r.area if isinstance(r.area, int | float) else 0 for r in records]
            columns["area"] = np.array(areas, np.float64)
        values.append(_boxes(records, fields, request, lambda row: where(done + row)))  # noqa: B023
        further.add(len(records), columns)
        done += len(records)
    columns = further.joined()
    if not request.scored and not columns.get("area", np.zeros(0)).any():
        columns.pop("area", None)
    words = [str(category) for category in categories.keys]
    labels, names, class_ids = resolve_classes(words, joined(codes), None, where)
    return Rows(
        source=Source(
            path=path,
            format="coco",
            class_ids="invented" if class_ids == "invented" else "given",
            lists_every_picture=False,
            names_in_results=bool(file_names),
        ),
        pictures=[Picture(image_id, file_names.get(image_id)) for image_id in image_ids.keys],
        owners=joined(owners),
        values=joined(values).reshape(-1, 4),
        box_format=request.box_format or "xywh",
        labels=labels,
        class_names=names,
        where=where,
        scores=joined(extras) if request.scored else None,
        ignore=None if request.scored else joined(extras, dtype=bool),
        angles=_rotations(columns, where),
        is_form_assumed=request.box_format is None,
        corners_in_doubt=NOT_CORNERS_ADVICE,
        columns=columns,
    )


def _add_file_names(
    names: dict[int | str, str], records: list[_Result], done: int, where: Where
) -> None:
    for row, record in enumerate(records, done):
        name = record.file_name
        if name and names.setdefault(record.image_id, name) != name:
            raise InputError(
                f"{where(row)}: image_id {quote(record.image_id)} is {quote(name)} here and "
                f"{quote(names[record.image_id])} before"
            )


def _is_ignored(annotation: _Annotation, row: int, where: Where) -> bool:
    marks = ((name, getattr(annotation, name)) for name in ("iscrowd", "ignore"))
    return any(mark and flag(mark, f"{where(row)}, {name!r}") for name, mark in marks)


def _boxes(
    records: Sequence[Any], fields: Fields, request: Request, where: Where
) -> NDArray[np.float64]:
    """Each record's ``bbox``, or the bounds of its shape where it has none."""
    boxes = [record.bbox or () for record in records]
    if set(map(len, boxes)) <= {4}:
        return np.fromiter(chain.from_iterable(boxes), float, 4 * len(boxes)).reshape(-1, 4)
    shapes = checked(
        {n: as_column(fields[n]()) for n in {"rbox", "segmentation"} & {*fields}}, where
    )
    bounds = rotated_bounds(shapes.get("rbox", np.full((len(boxes), 5), np.nan)))
    outlines = shapes.get("segmentation", [None] * len(boxes))
    for row, box in enumerate(boxes):
        if not box and math.isnan(bounds[row, 0]) and outlines[row] is not None:
            bounds[row] = bounds_of(outlines[row], where(row))
        if records[row].bbox == () and math.isnan(bounds[row, 0]) and not request.scored:
            bounds[row] = 0  # such as a tag of the whole picture: it is counted as an empty box
        if len(box) != 4 and (box or math.isnan(bounds[row, 0])):
            advice = "; a rotated box goes in 'rbox', with its angle in radians" * (len(box) == 5)
            raise InputError(
                f"{where(row)}: 'bbox' must be four numbers: x, y, width, height{advice}"
            )
    if request.box_format != "xyxy":
        bounds[:, 2:] -= bounds[:, :2]
        bounds[:, :2] += bounds[:, 2:] / 2 * (request.box_format == "cxcywh")
    return np.array([box or other for box, other in zip(boxes, bounds.tolist(), strict=True)])


def _rotations(columns: Columns, where: Where) -> NDArray[np.float64] | None:
    """CVAT keeps the box as it was before its turn, and the degrees among its attributes."""
    attributes = columns.get("attributes", ())
    turns = [each.pop("rotation", None) if isinstance(each, dict) else None for each in attributes]
    for row, turn in enumerate(turns):
        try:
            turns[row] = math.nan if turn is None else math.radians(float(turn))
        except (TypeError, ValueError):
            raise InputError(f"{where(row)}: the rotation {quote(turn)} is no number") from None
    return np.array(turns) if turns else None


def _join_tables(rows: Rows, tables: BoxSet) -> None:
    by_text = {str(picture.id): i for i, picture in enumerate(tables.pictures)}
    by_id = {picture.id: i for i, picture in enumerate(tables.pictures)}
    positions = [by_id.get(p.id, by_text.get(str(p.id), -1)) for p in rows.pictures]
    owners = np.array(positions, np.int64)[rows.owners]
    if (owners < 0).any():
        row = int(owners.argmin())
        image_id = quote(rows.pictures[rows.owners[row]].id)
        raise InputError(f"{rows.where(row)}: image_id {image_id} is not in 'images'")
    rows.pictures, rows.owners = tables.pictures, owners
    if rows.source.class_ids == "invented":  # category_id holds names
        rows.source = replace(tables.source, class_ids="invented")
        return
    is_unknown = ~np.isin(rows.labels, list(tables.class_names))
    if tables.class_names and is_unknown.any():
        row = int(is_unknown.argmax())
        raise InputError(
            f"{rows.where(row)}: category_id {rows.labels[row]} is not in 'categories'"
        )
    rows.source, rows.class_names = tables.source, tables.class_names


def check_not_corners(boxes: BoxSet) -> None:
    """Scripts often put corners in ``bbox``. Read as sizes, these leave the picture."""
    starts, ends = boxes.boxes[:, :2], boxes.boxes[:, 2:]
    if len(starts) < 10 or any((ends[rows] < 2 * starts[rows]).any() for rows in _HEAD_THEN_ALL):
        return
    sizes = np.array([(p.width or np.inf, p.height or np.inf) for p in boxes.pictures])
    limits = 1.1 * sizes[boxes.picture_of_row()]
    far_out = (ends > limits).any(axis=1)
    if far_out.mean() > 0.25 and (ends - starts <= limits).all():
        option = "--truth-box-format" if isinstance(boxes, Truth) else "--box-format"
        raise InputError(
            f"{boxes.source.path}: read as x, y, width, height, {count(int(far_out.sum()), 'box')} "
            f"leave their pictures, and as corners none do; give {option} xyxy, or xywh"
        )
