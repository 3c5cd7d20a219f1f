"""Pascal VOC's XML, with the rotated boxes of roLabelImg and CVAT."""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from boxsieve.errors import InputError
from boxsieve.formats.options import ANGLE_FIELDS, Request
from boxsieve.formats.parsing.numbers import NumberReader, flag, side_length
from boxsieve.formats.parsing.text import MEGABYTE
from boxsieve.formats.parsing.xmlfile import parse_xml, text_of
from boxsieve.formats.rows import Rows
from boxsieve.formats.tools.pages import Page, Shape, check_role, named, own_files, rows_of_pages

MAX_XML_BYTES = 32 * MEGABYTE


def read_voc(path: Path, request: Request) -> Rows:
    check_role(path, "voc", request, scored=False)
    pages = (_page(file, name, request.encoding) for file, name in own_files(path, "xml"))
    return rows_of_pages(pages, path, "voc", request)


def _page(file: Path, own_name: str, encoding: str) -> Page:
    root = parse_xml(file, encoding, MAX_XML_BYTES)
    if root.tag != "annotation":
        raise InputError(f"{file}: not Pascal VOC: it starts with <{root.tag}>, not <annotation>")
    numbers = NumberReader()

    def read(element: Element, tags: Sequence[str], place: str) -> list[float]:
        cells = [text_of(element, tag) for tag in tags]
        return numbers.read(cells, lambda i: f"{place}, <{tags[i]}>").tolist()

    shapes = []
    for number, element in enumerate(root.iter("object"), 1):
        place = f"{file}, object {number}"
        shape = Shape(number, text_of(element, "name"))
        shape.ignore = flag(text_of(element, "difficult"), f"{place}, <difficult>")
        if (box := element.find("robndbox")) is not None:
            x, y, w, h, shape.angle = read(box, ("cx", "cy", "w", "h", "angle"), place)
            shape.corners = [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
        elif (box := element.find("bndbox")) is not None:  # not those of its <part>s
            shape.corners = read(box, ("xmin", "ymin", "xmax", "ymax"), place)
            for attribute in element.iterfind("attributes/attribute[name='rotation']"):
                shape.angle = math.radians(*read(attribute, ("value",), place))
            texts = {tag: text_of(element, f".//{tag}") for tag in ANGLE_FIELDS}
            shape.further = {tag: text for tag, text in texts.items() if text.strip("0.")}
        else:
            raise InputError(f"{place}: <bndbox> is missing")
        shapes.append(shape)
    numbers.finish()
    width, height = (side_length(text_of(root, f"size/{side}")) for side in ("width", "height"))
    return Page(
        named(own_name, text_of(root, "filename"), width, height), f"{file}, object", shapes
    )
