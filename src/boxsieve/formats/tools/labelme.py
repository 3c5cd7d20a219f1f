"""LabelMe's JSON."""

import base64
import io
import math
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from boxsieve.boxes.sets import Picture
from boxsieve.errors import InputError
from boxsieve.formats.options import Request
from boxsieve.formats.parsing import jsonfile
from boxsieve.formats.parsing.numbers import flag, side_length
from boxsieve.formats.parsing.text import MAX_LABEL_FILE_BYTES, read_text
from boxsieve.formats.rows import Rows
from boxsieve.formats.tools import pages
from boxsieve.formats.tools.pages import Page, Shape

_FLAT = ("point", "points", "line", "linestrip")


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: float | str | None = None
    difficult: Any = None
    flags: dict[str, Any] | None = None
    mask: str | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_width: Any = None
    image_height: Any = None


def read_labelme(path: Path, request: Request) -> Rows:
    pages.check_role(path, "labelme", request, scored=False)
    found = (_page(file, name, request) for file, name in pages.own_files(path, "json"))
    return pages.rows_of_pages(found, path, "labelme", request)


def _page(file: Path, own_name: str, request: Request) -> Page:
    content = jsonfile.decode(read_text(file, request.encoding, MAX_LABEL_FILE_BYTES), _File, file)
    sides = map(side_length, (content.image_width, content.image_height))
    picture = pages.named(own_name, content.image_path, *sides)
    shapes = [
        _shape(number, drawn, picture, f"{file}, shape {number}", request)
        for number, drawn in enumerate(content.shapes, 1)
        if drawn.label != "_background_"  # it marks where no object is
    ]
    return Page(picture, f"{file}, shape", shapes)


def _shape(number: int, drawn: _Shape, picture: Picture, place: str, request: Request) -> Shape:
    shape = Shape(number, str(drawn.label))
    shape.ignore = flag(drawn.difficult or (drawn.flags or {}).get("difficult"), place)
    points = drawn.points
    if drawn.shape_type in _FLAT or not points:
        return shape
    if drawn.shape_type == "circle":  # its centre, and a point on its rim
        radius = math.dist(points[0], points[-1])
        shape.segmentation = pages.ellipse(*points[0], radius, radius)
    elif drawn.shape_type in ("rectangle", "mask") or len(points) < 3:
        xs, ys = zip(*points, strict=True)
        shape.corners = [min(xs), min(ys), max(xs), max(ys)]
        if drawn.mask and request.geometry == "mask":
            pixels = _pixels(drawn.mask, place)
            shape.segmentation = pages.pasted(pixels, min(xs), min(ys), picture, place)
    else:
        shape.segmentation = [[value for point in points for value in point]]
        shape.group = drawn.group_id if drawn.shape_type in (None, "polygon") else None
    return shape


def _pixels(text: str, place: str) -> Any:
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            return np.asarray(image.convert("L")) > 0
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise InputError(f"{place}: 'mask' is no PNG picture in base64") from None
