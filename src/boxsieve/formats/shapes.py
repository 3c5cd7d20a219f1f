"""Label formats with one file for each picture: Pascal VOC XML and LabelMe JSON."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import msgspec
import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from boxsieve.boxes.sets import Picture, Source
from boxsieve.errors import InputError
from boxsieve.formats import jsonfile
from boxsieve.formats.numbers import NumberReader
from boxsieve.formats.options import Request
from boxsieve.formats.rows import Numbering, Rows, resolve_classes
from boxsieve.formats.text import MAX_LABEL_FILE_BYTES, MEGABYTE, byte_blocks, read_text
from boxsieve.formats.wording import count, quote
from boxsieve.pictures.folder import list_files
from boxsieve.pictures.names import path_parts, without_suffix

MAX_XML_BYTES = 32 * MEGABYTE
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_YES, _NO = ("1", "1.0", "true", "yes"), ("", "0", "0.0", "false", "no", "unspecified")


@dataclass(frozen=True, slots=True)
class _Object:
    number: int
    name: str
    corners: Sequence[float] | None  # None for a point or a line
    ignore: bool = False


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    difficult: bool | None = None
    flags: dict[str, bool | None] | None = None


class _LabelMeFile(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_width: int | None = None
    image_height: int | None = None


def read_voc(path: Path, request: Request) -> Rows:
    return _read_files(path, request, "voc", "xml", "object", _read_voc_file)


def read_labelme(path: Path, request: Request) -> Rows:
    return _read_files(path, request, "labelme", "json", "shape", _read_labelme_file)


def _read_files(
    path: Path,
    request: Request,
    format: str,
    suffix: str,
    noun: str,
    read_file: Callable[[Path, str], tuple[Picture, list[_Object]]],
) -> Rows:
    if request.scored:
        raise InputError(
            f"{path}: {format} files are truth and have no scores; "
            "are the candidates and the truth the other way round?"
        )
    files = list_files(path, {suffix}) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: the folder has no .{suffix} files")
    pictures, objects, places, flat = [], [], [], []
    for owner, file in enumerate(files):
        stated, found = read_file(file, request.encoding)
        own_name = file.relative_to(path if path.is_dir() else path.parent).with_suffix("")
        pictures.append(_named(replace(stated, id=owner + 1), own_name.as_posix()))
        for item in found:
            if item.corners is None:
                flat.append(f"{file}, {noun} {item.number}")
            else:
                objects.append(item)
                places.append((owner, item.number))

    def where(row: int) -> str:
        return f"{files[places[row][0]]}, {noun} {places[row][1]}"

    words: Numbering[str] = Numbering()
    codes = words.number([item.name for item in objects])
    labels, names, class_ids = resolve_classes(
        words.keys, codes, request.class_names, where, numerals_are_ids=False
    )
    return Rows(
        source=Source(path=path, format=format, has_picture_ids=False, class_ids=class_ids),
        pictures=pictures,
        owners=np.array([owner for owner, _ in places], np.int64),
        values=np.array([item.corners for item in objects], np.float64).reshape(-1, 4),
        box_format="xyxy",
        labels=labels,
        class_names=names,
        where=where,
        ignore=np.array([item.ignore for item in objects], bool),
        notes=[f"left out points and lines: {count(len(flat), noun)} (first: {flat[0]})"]
        if flat
        else [],
    )


def _named(picture: Picture, own_name: str) -> Picture:
    """The label file's own name comes first: the name inside is stale once files are renamed."""
    stated = path_parts(picture.name or "")[-1]
    stem = without_suffix(stated)
    if stem == without_suffix(own_name.rpartition("/")[2]):
        return replace(picture, name=without_suffix(own_name) + stated.removeprefix(stem))
    return replace(picture, name=own_name, alias=stated or None)


def _read_voc_file(file: Path, encoding: str) -> tuple[Picture, list[_Object]]:
    root = _parse_xml(file, encoding)
    if root.tag != "annotation":
        raise InputError(
            f"{file}: not Pascal VOC: it starts with <{root.tag}>, not <annotation>"
            + ("; from CVAT, export COCO, YOLO or Pascal VOC" if root.tag == "annotations" else "")
        )
    numbers = NumberReader()

    def read(element: Element, tags: Sequence[str], place: str, default: str = "") -> list[float]:
        cells = [_text(element, tag) or default for tag in tags]
        return numbers.read(cells, lambda i: f"{place}, <{tags[i]}>").tolist()

    objects = []
    for number, element in enumerate(root.iter("object"), 1):
        place = f"{file}, object {number}"
        box = element.find("bndbox")  # not those of its <part>s
        if box is None:
            raise InputError(f"{place}: <bndbox> is missing")
        difficult = _text(element, "difficult").lower()
        if difficult not in _YES + _NO:
            raise InputError(f"{place}: <difficult> must be 0 or 1, not {quote(difficult)}")
        objects.append(
            _Object(number, _text(element, "name"), read(box, _CORNERS, place), difficult in _YES)
        )
    sides = read(root, ("size/width", "size/height"), str(file), default="0")
    numbers.finish()
    width, height = (round(side) if 1 <= side < math.inf else None for side in sides)
    return Picture(0, _text(root, "filename"), width, height), objects


def _parse_xml(file: Path, encoding: str) -> Element:
    # XML names its own encoding, but labelling tools on Windows write the local one without saying.
    content = (
        b"".join(byte_blocks(file, MAX_XML_BYTES))
        if encoding == "utf-8"
        else read_text(file, encoding, MAX_XML_BYTES)
    )
    try:
        root = ElementTree.fromstring(content)
    except DefusedXmlException:
        raise InputError(f"{file}: the XML declares entities, which are not allowed") from None
    except ParseError as error:
        reason = str(error).partition(": line")[0]
        advice = "; if the text is not UTF-8, give --encoding" if "token" in reason else ""
        raise InputError(
            f"{file}, line {error.position[0]}: not valid XML ({reason}){advice}"
        ) from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{file}: {error}; name the file's encoding with --encoding") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _text(element: Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _read_labelme_file(file: Path, encoding: str) -> tuple[Picture, list[_Object]]:
    content = jsonfile.decode(read_text(file, encoding, MAX_LABEL_FILE_BYTES), _LabelMeFile, file)
    objects: list[_Object] = []
    groups: dict[tuple[str, int | str], int] = {}
    for number, shape in enumerate(content.shapes, 1):
        name = str(shape.label)
        ignore = bool(shape.difficult or (shape.flags or {}).get("difficult"))
        item = _Object(number, name, _bounds(shape), ignore)
        position = len(objects)
        # Polygons of one label and group are the parts of one object, as LabelMe exports them.
        if shape.group_id is not None and item.corners and shape.shape_type in (None, "polygon"):
            position = groups.setdefault((name, shape.group_id), position)
        if position == len(objects):
            objects.append(item)
        else:
            points = np.reshape([objects[position].corners, item.corners], (-1, 2))
            objects[position] = replace(item, corners=[*points.min(axis=0), *points.max(axis=0)])
    width, height = (
        max(side or 0, 0) or None for side in (content.image_width, content.image_height)
    )
    return Picture(0, content.image_path, width, height), objects


def _bounds(shape: _Shape) -> list[float] | None:
    if shape.shape_type in ("point", "points", "line", "linestrip") or not shape.points:
        return None
    if shape.shape_type == "circle":  # its centre, and a point on its rim
        (x, y), radius = shape.points[0], math.dist(shape.points[0], shape.points[-1])
        return [x - radius, y - radius, x + radius, y + radius]
    xs, ys = zip(*shape.points, strict=True)
    return [min(xs), min(ys), max(xs), max(ys)]
