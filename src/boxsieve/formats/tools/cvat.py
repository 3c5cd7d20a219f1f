"""CVAT's own XML, "for images" and "for video"."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from boxsieve.boxes.sets import Picture
from boxsieve.errors import InputError
from boxsieve.formats.options import Request
from boxsieve.formats.parsing.numbers import NumberReader, flag, side_length, whole_number
from boxsieve.formats.parsing.text import MAX_LABEL_FILE_BYTES
from boxsieve.formats.parsing.xmlfile import parse_xml, text_of
from boxsieve.formats.rows import Rows
from boxsieve.formats.tools.pages import Page, Shape, check_role, ellipse, pasted, rows_of_pages
from boxsieve.formats.wording import clean_name, quote, some

MAX_FRAMES = 10**6
MAX_MASK_PIXELS = 160_000_000
_IGNORE_ATTRIBUTES = ("difficult", "ignore", "iscrowd", "is_crowd")


def read_cvat(path: Path, request: Request) -> Rows:
    check_role(path, "cvat", request, scored=False)
    root = parse_xml(path, request.encoding, MAX_LABEL_FILE_BYTES)
    if root.tag != "annotations":
        raise InputError(f"{path}: not CVAT's XML: it starts with <{root.tag}>, not <annotations>")
    labels = [
        label for label in root.iterfind("meta/*/labels/label") if not text_of(label, "parent")
    ]
    names = dict(enumerate(clean_name(text_of(label, "name")) for label in labels))
    is_video = root.find("image") is None
    if is_video and root.find("track") is None and root.find("meta") is None:
        raise InputError(f"{path}: not Pascal VOC, nor CVAT's XML: it has no <image> or <track>")
    pages = (_frames if is_video else _images)(root, path, request)
    return rows_of_pages(pages, path, "cvat", request, names)


def subsets_in(path: Path, encoding: str) -> list[str]:
    """Those of a project that has several, in lower case."""
    images = parse_xml(path, encoding, MAX_LABEL_FILE_BYTES).iterfind("image")
    subsets = sorted({image.get("subset", "").lower() for image in images})
    return subsets if len(subsets) > 1 else []


def _images(root: Element, path: Path, request: Request) -> Iterator[Page]:
    images = root.findall("image")
    subsets = {image.get("subset", "") for image in images}
    if request.split and len(subsets) > 1:
        images = [
            i for i in images if i.get("subset", "").lower().startswith(request.split.lower())
        ]
        if not images:
            raise InputError(
                f"{path}: no subset {quote(request.split)}; give --split, one of "
                f"{some(sorted(subsets))}"
            )
    for image in images:
        if not (name := image.get("name")):
            raise InputError(f"{path}: an <image> has no name")
        name = f"{image.get('subset', '')}/{name}" if len(subsets) > 1 else name
        picture = Picture(
            0, name, side_length(image.get("width")), side_length(image.get("height"))
        )
        page = Page(picture, f"{path}, image {quote(name)}, shape", [])
        for element in image:
            if element.tag != "tag":
                _add_shape(page, element, element.get("label", ""), request)
        yield page


def _frames(root: Element, path: Path, request: Request) -> Iterator[Page]:
    """CVAT writes out every frame of a track, the interpolated ones too."""
    if len({track.get("task_id") for track in root.iterfind("track")}) > 1:
        raise InputError(f"{path}: the tracks are of several tasks; export as 'CVAT for images'")
    width, height = (
        side_length(text_of(root, f".//original_size/{s}")) for s in ("width", "height")
    )
    first, size = (whole_number(text_of(root, f"meta//{t}")) or 0 for t in ("start_frame", "size"))
    step = whole_number(text_of(root, "meta//frame_filter").removeprefix("step=")) or 1
    pages: dict[int, Page] = {}

    def page_of(frame: int) -> Page:
        if frame not in pages:
            picture = Picture(0, f"frame_{frame:06d}", width, height)
            pages[frame] = Page(picture, f"{path}, frame {frame}, shape", [])
        return pages[frame]

    for number in range(min(size, MAX_FRAMES)):
        page_of(first + number * step)
    for track in root.iterfind("track"):
        for element in track:
            if element.tag == "attribute" or element.get("outside") == "1":
                continue
            if (frame := whole_number(element.get("frame", ""))) is None:
                raise InputError(f"{path}, track {track.get('id')}: a shape has no frame number")
            shape = _add_shape(page_of(frame), element, track.get("label", ""), request)
            shape.further = {"track_id": whole_number(track.get("id", ""))}
    return (pages[frame] for frame in sorted(pages))


def _add_shape(page: Page, element: Element, label: str, request: Request) -> Shape:
    shape = Shape(len(page.shapes) + 1, label)
    page.shapes.append(shape)
    place = f"{page.place} {shape.number}"

    def read(*keys: str) -> Any:
        cells = [element.get(key, "") for key in keys]
        return NumberReader().read(cells, lambda i: f"{place}, {keys[i]!r}").tolist()

    def read_list(key: str) -> Any:
        cells = re.findall(r"[^\s,;]+", element.get(key, ""))
        return NumberReader().read(cells, lambda _: f"{place}, {key!r}")

    for attribute in element.iterfind("attribute"):
        if attribute.get("name", "").lower() in _IGNORE_ATTRIBUTES:
            shape.ignore |= flag(attribute.text, f"{place}, {attribute.get('name')!r}")
    angle = math.radians(*read("rotation")) if element.get("rotation") else 0
    if element.tag == "box":
        shape.corners, shape.angle = read("xtl", "ytl", "xbr", "ybr"), angle
    elif element.tag == "polygon":
        shape.segmentation = [read_list("points").tolist()]
        shape.group = whole_number(element.get("group_id", "")) or None
    elif element.tag == "ellipse":
        shape.segmentation = ellipse(*read("cx", "cy", "rx", "ry"), angle)  # type: ignore[call-arg]
    elif element.tag == "mask":
        left, top, width, height = read("left", "top", "width", "height")
        shape.corners = [left, top, left + width, top + height]
        if request.geometry == "mask":
            patch = _pixels(read_list("rle"), width, height, place)
            shape.segmentation = pasted(patch, left, top, page.picture, place)
    return shape


def _pixels(runs: Any, width: float, height: float, place: str) -> Any:
    """The runs go along the rows of the mask's own box, and start with background."""
    counts = np.array([width, height, *runs])
    is_whole = ((counts >= 0) & (counts == counts.round())).all()
    if not is_whole or not 0 < runs.sum() == width * height <= MAX_MASK_PIXELS:
        raise InputError(f"{place}: 'rle' doesn't fill the mask's width and height")
    flags = (np.arange(len(runs)) % 2 == 1).repeat(runs.astype(np.int64))
    return flags.reshape(int(height), int(width))
