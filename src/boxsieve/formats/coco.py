"""COCO JSON: whole files with tables of images and categories, and bare lists of results."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import BoxSet, ClassIds, Picture, ScoredBoxes, Source, Truth, offsets_of
from boxsieve.errors import InputError
from boxsieve.formats import jsonfile, layout
from boxsieve.formats.numbers import MAX_CLASS_ID
from boxsieve.formats.options import Request
from boxsieve.formats.rows import Numbering, Rows, Where, joined, resolve_classes
from boxsieve.formats.text import BLOCK_BYTES, read_text, text_blocks, writing
from boxsieve.formats.wording import count, quote

Box = tuple[float, float, float, float]
Side = Annotated[float, msgspec.Meta(ge=0, le=2**31)]
ROWS_PER_WRITE = 20_000
_HEAD_THEN_ALL = (slice(1000), slice(None))


class _Result(msgspec.Struct, gc=False, omit_defaults=True):
    image_id: int | str
    category_id: int | str
    bbox: Box
    score: float
    file_name: str | None = None  # ultralytics adds it, and its image ids are nobody else's


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: Annotated[list[float], msgspec.Meta(max_length=4)] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    iscrowd: bool | None = None
    ignore: bool | None = None


class _Image(msgspec.Struct, omit_defaults=True):
    id: int | str
    file_name: str | None = None
    width: Side | None = None
    height: Side | None = None


class _Category(msgspec.Struct, omit_defaults=True):
    id: Annotated[int, msgspec.Meta(ge=-MAX_CLASS_ID, le=MAX_CLASS_ID)]
    name: str | int | None = None
    supercategory: Any = None


class Origin(msgspec.Struct):
    """What boxsieve adds to a file that it writes: how far the ids in it can be trusted."""

    version: Literal[1]
    has_picture_ids: bool
    class_ids: ClassIds
    lists_every_picture: bool


class _Document(msgspec.Struct):
    images: list[_Image] | None = None
    categories: list[_Category] | None = None
    annotations: msgspec.Raw = msgspec.Raw(b"[]")
    boxsieve: Origin | None = None


def read_coco(path: Path, request: Request) -> Rows:
    blocks = text_blocks(path, request.encoding)
    start = next((block for block in blocks if block.strip()), "")
    if start.lstrip().startswith("["):
        if re.search(r'"annotations"\s*:', start) and '"image_id"' not in start:
            raise InputError(
                f"{path}: this looks like the JSON of CreateML or Label Studio, which is not read; "
                "export COCO, YOLO or Pascal VOC"
            )
        if not request.scored:
            raise InputError(
                f"{path}: this is a list of results, not truth, which has 'images' and "
                "'annotations'; are the two files the other way round?"
            )
        rows = _read_records(path, chain([start], blocks), "result", request)
        rows.source = replace(rows.source, format="coco-results")
    else:
        document = _decode_document("".join(chain([start], blocks)), path)
        text = str(document.annotations, "utf-8")
        pieces = (text[at : at + BLOCK_BYTES] for at in range(0, len(text), BLOCK_BYTES))
        rows = _read_records(path, pieces, "annotation", request)
        if not (rows.labels == 0).any():
            _drop_heading(document)
        _join_tables(rows, _tables_of(document, path))
    # Some tools write fractions of the picture. No real set has only boxes of under a pixel.
    head = np.abs(rows.values[:1000])
    rows.relative = bool(0 < head.max(initial=0) < 1.5) and layout.is_relative(
        rows.values, rows.where
    )
    if rows.relative:
        rows.notes.append(f"{path}: read the boxes as fractions of their pictures")
    if request.scored and re.search(r'"(segmentation|keypoints)"\s*:\s*(\{|\[\s*[^\s\]])', start):
        rows.notes.append(f"{path}: only boxes are read, not masks or keypoints")
    return rows


def read_index(path: Path, encoding: str = "utf-8") -> BoxSet:
    """The pictures and class names of a COCO file, without its boxes."""
    return decode_index(read_text(path, encoding), path)


def decode_index(text: str, path: Path) -> BoxSet:
    if text.lstrip().startswith("["):
        raise InputError(f"{path}: a list of results has no table of 'images' or 'categories'")
    document = _decode_document(text, path)
    _drop_heading(document)
    return _tables_of(document, path)


def _decode_document(text: str, path: Path) -> _Document:
    document = jsonfile.decode(text, _Document, path)
    if document.images is None:
        raise InputError(f"{path}: not a COCO file: it is no list of results and has no 'images'")
    return document


def _drop_heading(document: _Document) -> None:
    """Roboflow's category 0 is only a heading. As a class it would shift the others' positions."""
    heading, *classes = document.categories or [_Category(-1)]
    is_parent = {category.supercategory == heading.name for category in classes} == {True}
    if heading.id == 0 and heading.supercategory == "none" and is_parent:
        document.categories = classes


def _tables_of(document: _Document, path: Path) -> BoxSet:
    pictures: dict[int | str, Picture] = {}
    for number, image in enumerate(document.images or (), 1):
        width, height = (round(side or 0) or None for side in (image.width, image.height))
        picture = Picture(image.id, image.file_name or None, width, height)
        if pictures.setdefault(image.id, picture) != picture:
            raise InputError(f"{path}, image {number}: another image has the id {image.id!r} too")
    names: dict[int, str] = {}
    for number, category in enumerate(document.categories or (), 1):
        name = str(category.id if category.name is None else category.name)
        if names.setdefault(category.id, name) != name:
            raise InputError(f"{path}, category {number}: another has the id {category.id} too")
    source = Source(path=path, format="coco")
    if origin := document.boxsieve:
        source = replace(
            source,
            has_picture_ids=origin.has_picture_ids,
            class_ids=origin.class_ids,
            lists_every_picture=origin.lists_every_picture,
        )
        if all(name == str(label) for label, name in names.items()):
            names = {} if origin.class_ids != "invented" else names
    return BoxSet(
        pictures=list(pictures.values()),
        offsets=offsets_of([0] * len(pictures)),
        boxes=np.empty((0, 4)),
        labels=np.empty(0, np.int64),
        class_names=names,
        source=source,
    )


def _read_records(path: Path, blocks: Iterable[str], noun: str, request: Request) -> Rows:
    def where(row: int) -> str:
        return f"{path}, {noun} {row + 1:,}"

    image_ids: Numbering[int | str] = Numbering()
    categories: Numbering[int | str] = Numbering()
    owners, codes, values, extras = [], [], [], []
    file_names: dict[int | str, str] = {}
    kind: Any = _Result if request.scored else _Annotation
    done = 0
    for records in jsonfile.decode_list(blocks, kind, path, noun):
        owners.append(image_ids.number([record.image_id for record in records]))
        codes.append(categories.number([record.category_id for record in records]))
        if request.scored:
            boxes = [record.bbox for record in records]
            if records and records[0].file_name:
                _add_file_names(file_names, records, done, where)
            extras.append(np.fromiter([record.score for record in records], float, len(records)))
        else:
            boxes = [_box_of(record, where(row)) for row, record in enumerate(records, done)]
            extras.append(np.array([bool(r.iscrowd or r.ignore) for r in records], dtype=bool))
        values.append(np.fromiter(chain.from_iterable(boxes), float, 4 * len(boxes)))
        done += len(records)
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
        ignore=None if request.scored else joined(extras),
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


def _box_of(annotation: _Annotation, place: str) -> Sequence[float]:
    """The annotation's box, or the bounds of its polygons where it has none."""
    if annotation.bbox and len(annotation.bbox) == 4:
        return annotation.bbox
    try:
        polygons = msgspec.json.decode(annotation.segmentation, type=list[list[float]])
        points = np.concatenate(polygons).reshape(-1, 2)
        return [*points.min(axis=0), *np.ptp(points, axis=0)]
    except (msgspec.DecodeError, ValueError):
        raise InputError(f"{place}: 'bbox' must be four numbers: x, y, width, height") from None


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


def write_results(path: Path, boxes: ScoredBoxes) -> None:
    """Write the bare list that pycocotools' ``loadRes`` takes."""
    parts = _columns(boxes)
    if boxes.source.names_in_results:
        names = {picture.id: picture.name for picture in boxes.pictures}
        parts = ([*part, map(names.get, part[0])] for part in parts)
    with writing(path) as file:
        file.writelines(_encode_list(list(map(_Result, *part)) for part in parts))
        file.write(b"\n")


def write_coco(path: Path, boxes: ScoredBoxes | Truth) -> None:
    """Write a whole COCO file. Candidates' annotations have a ``score``."""
    with writing(path) as file:
        file.write(encode_tables(boxes).removesuffix(b"}") + b',"annotations":')
        file.writelines(_encode_list(_annotations(boxes)))
        file.write(b"}\n")


def encode_tables(boxes: BoxSet) -> bytes:
    """A COCO file without annotations, as :func:`read_index` reads it."""
    source = boxes.source
    labels = sorted({*map(int, boxes.class_names), *np.unique(boxes.labels).tolist()})
    tables = {
        "info": {},
        "boxsieve": Origin(1, source.has_picture_ids, source.class_ids, source.lists_every_picture),
        "images": [_Image(p.id, p.name, p.width, p.height) for p in boxes.pictures],
        "categories": [_Category(label, boxes.class_name(label)) for label in labels],
    }
    return msgspec.json.encode(tables, enc_hook=np.generic.item)


def _annotations(boxes: ScoredBoxes | Truth) -> Iterator[list[dict[str, Any]]]:
    first_id = 1  # pycocotools takes annotation id 0 for "no match"
    for part in _columns(boxes):
        yield [
            {
                "id": number,
                "image_id": image_id,
                "category_id": label,
                "bbox": box,
                "area": round(box[2] * box[3], 6),
                **({"iscrowd": int(last)} if isinstance(last, bool) else _scored(last)),
            }
            for number, (image_id, label, box, last) in enumerate(zip(*part, strict=True), first_id)
        ]
        first_id += len(part[0])


def _scored(score: float) -> dict[str, float]:
    return {"iscrowd": 0, "score": score}


def _columns(boxes: ScoredBoxes | Truth) -> Iterator[list[Any]]:
    """Batches of image ids, labels, boxes, and scores or ignore flags."""
    image_ids = np.array([picture.id for picture in boxes.pictures], dtype=object)
    owners = boxes.picture_of_row()
    last = boxes.scores if isinstance(boxes, ScoredBoxes) else boxes.ignore.astype(bool)
    for start in range(0, len(owners), ROWS_PER_WRITE):
        part = slice(start, start + ROWS_PER_WRITE)
        x1, y1, x2, y2 = np.asarray(boxes.boxes[part], np.float64).T
        sides = (side.tolist() for side in (x1, y1, _length(x1, x2), _length(y1, y2)))
        yield [
            image_ids[owners[part]].tolist(),
            boxes.labels[part].tolist(),
            zip(*sides, strict=True),
            last[part].tolist(),
        ]


def _length(start: NDArray[np.float64], end: NDArray[np.float64]) -> NDArray[np.float64]:
    """``end - start``, as the short number that the input had: 38.43, not 38.430000000000007."""
    exact = end - start
    short = exact.round(8)
    return np.where(start + short == end, short, exact)


def _encode_list(batches: Iterable[list[Any]]) -> Iterator[bytes]:
    encoder = msgspec.json.Encoder(enc_hook=np.generic.item)
    yield b"["
    for position, batch in enumerate(batches):
        yield b"," * (position > 0) + encoder.encode(batch)[1:-1]
    yield b"]"
