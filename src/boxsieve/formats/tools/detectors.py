"""What ultralytics' ``Results.to_json`` and ``to_csv`` give, and darknet's ``-out`` file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from boxsieve.boxes.sets import Picture
from boxsieve.errors import InputError
from boxsieve.formats.columns import from_ultralytics, ultralytics_box
from boxsieve.formats.options import Request
from boxsieve.formats.parsing import jsonfile, layout
from boxsieve.formats.parsing.numbers import MAX_CLASS_ID, NumberReader
from boxsieve.formats.parsing.text import read_lines, suffix_of, text_blocks
from boxsieve.formats.rows import Rows
from boxsieve.formats.table.batches import batches
from boxsieve.formats.table.cells import plain_text
from boxsieve.formats.table.further import is_index, read_cells
from boxsieve.formats.table.header import find_header, roles_of
from boxsieve.formats.tools.pages import Page, Shape, check_role, own_files, rows_of_pages

Record = dict[str, Any]
ClassId = Annotated[int, msgspec.Meta(ge=0, le=MAX_CLASS_ID)]


class _Result(msgspec.Struct):
    label: ClassId = msgspec.field(name="class")
    confidence: float
    box: dict[str, float]
    name: str | int | None = None


class _Place(msgspec.Struct):
    center_x: float
    center_y: float
    width: float
    height: float


class _DarknetObject(msgspec.Struct):
    class_id: ClassId
    relative_coordinates: _Place
    confidence: float
    name: str | None = None


class _DarknetFrame(msgspec.Struct):
    frame_id: int
    objects: list[_DarknetObject]
    filename: str | None = None


def read_ultralytics(path: Path, request: Request) -> Rows:
    """Each file is one picture's and is named after it, unless its rows name their pictures."""
    check_role(path, "ultralytics", request, scored=True)
    files = own_files(path, "json", "csv")
    pages = (page for file, name in files for page in _pages(file, name, request.encoding))
    rows = rows_of_pages(pages, path, "ultralytics", request)
    rows.source = replace(rows.source, lists_every_picture=False)
    rows.relative = layout.is_relative(rows.values, rows.where)
    return rows


def _pages(file: Path, own_name: str, encoding: str) -> list[Page]:
    pages: dict[str, Page] = {}
    place, key = f"{file}, result", None
    for number, record in enumerate(_records(file, encoding), 1):
        result = jsonfile.convert(record, _Result, f"{place} {number}")
        further = {k: v for k, v in record.items() if k not in _Result.__struct_encode_fields__}
        if number == 1:
            roles = roles_of(keys := list(further))
            key = next((keys[roles[role]] for role in ("file", "image_id") if role in roles), None)
        name = str(further.pop(key)) if key in further else own_name
        shape = Shape(number, str(result.name or ""), score=result.confidence, label=result.label)
        if not (corners := ultralytics_box(result.box)):
            raise InputError(f"{place} {number}: 'box' must have x1, y1, x2, y2, or four corners")
        shape.corners, shape.segmentation = (
            (corners, None) if len(corners) == 4 else (None, [corners])
        )
        shape.further = from_ultralytics(further) if further else further
        if name not in pages:
            pages[name] = Page(Picture(0, name), place, [])
        pages[name].shapes.append(shape)
    return list(pages.values()) or [Page(Picture(0, own_name), place, [])]


def _records(file: Path, encoding: str) -> Iterator[Record]:
    if suffix_of(file) != "csv":
        for batch in jsonfile.decode_list(text_blocks(file, encoding), Record, file, "result"):
            yield from batch
    elif not is_blank(file, encoding):
        lines = read_lines(file, encoding)
        header = find_header(lines, file)
        titles = {t.strip().lower(): at for at, t in enumerate(header.titles) if not is_index(t)}
        for numbers, cells in batches(lines, header, file):
            columns = [_values(t, cells[:, at].tolist(), file, numbers) for t, at in titles.items()]
            yield from (dict(zip(titles, row, strict=True)) for row in zip(*columns, strict=True))


def _values(title: str, cells: list[str], file: Path, lines: Any) -> Any:
    if title == "confidence":
        return NumberReader().read(cells, lambda row: f"{file}, line {lines[row]}").tolist()
    return map(plain_text, cells) if title in ("name", "class") else read_cells(cells).tolist()


def is_blank(file: Path, encoding: str) -> bool:
    """As the file of a picture without detections is."""
    return next(text_blocks(file, encoding), "").strip() in ("", '""', "[]")


def read_darknet(path: Path, request: Request) -> Rows:
    check_role(path, "darknet", request, scored=True)
    blocks = text_blocks(path, request.encoding)
    frames = jsonfile.decode_list(blocks, _DarknetFrame, path, "frame")
    pages = (_darknet_page(frame, path) for batch in frames for frame in batch)
    rows = rows_of_pages(pages, path, "darknet", request)
    rows.box_format, rows.relative = "cxcywh", True
    return rows


def _darknet_page(frame: _DarknetFrame, path: Path) -> Page:
    shapes = [
        Shape(
            number,
            found.name or "",
            msgspec.structs.astuple(found.relative_coordinates),
            score=found.confidence,
            label=found.class_id,
        )
        for number, found in enumerate(frame.objects, 1)
    ]
    picture = Picture(0, frame.filename or str(frame.frame_id))
    return Page(picture, f"{path}, frame {frame.frame_id}, object", shapes)
