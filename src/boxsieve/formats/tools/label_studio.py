"""Label Studio's JSON and JSON-MIN: its annotations as truth, its predictions as candidates."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote

import msgspec
import numpy as np

from boxsieve.boxes.sets import Picture
from boxsieve.errors import InputError
from boxsieve.formats.options import Request
from boxsieve.formats.parsing import jsonfile
from boxsieve.formats.parsing.numbers import side_length
from boxsieve.formats.parsing.text import text_blocks
from boxsieve.formats.rows import Rows
from boxsieve.formats.tools.pages import Page, Shape, ellipse, rows_of_pages
from boxsieve.formats.wording import count, quote
from boxsieve.pictures.names import without_suffix

Record = dict[str, Any]

_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-(.+)")


class _Annotation(msgspec.Struct):
    result: list[Record] = []
    was_cancelled: bool | None = None
    ground_truth: bool | None = None
    updated_at: str | None = None
    created_at: str | None = None
    score: float | None = None


class _Region(msgspec.Struct, rename="camel"):
    """In percent of the picture. A rectangle turns about its ``x, y``, and an ellipse too."""

    x: float = 0
    y: float = 0
    width: float | None = None
    height: float | None = None
    radius_x: float | None = None
    radius_y: float = 0
    rotation: float | None = None
    points: list[tuple[float, float]] | None = None
    score: float | None = None


def read_label_studio(path: Path, request: Request) -> Rows:
    blocks = text_blocks(path, request.encoding)
    tasks = (task for batch in jsonfile.decode_list(blocks, Record, path, "task") for task in batch)
    pages: dict[str, Page] = {}
    has_choice: set[bool] = set()
    task_ids: dict[str, Any] = {}
    unlabelled, several = [], []
    for number, task in enumerate(tasks, 1):
        place = f"{path}, task {number}"
        if not (versions := _versions(task, request.scored, place)):
            unlabelled.append(place)
            continue
        page = _page(task, versions[-1], place, request, has_choice)
        name, own_id = str(page.picture), task.get("id", number)
        if task_ids.setdefault(name, own_id) != own_id and without_suffix(name) == name:
            raise InputError(
                f"{place}: its picture's address ends in {quote(name)}, as another's does"
            )
        if len(versions) > 1 or str(page.picture) in pages:
            several.append(place)
        pages[str(page.picture)] = page
    noun = "prediction" if request.scored else "annotation"
    if not pages:
        raise InputError(f"{path}: none of Label Studio's tasks has a finished {noun}")
    rows = rows_of_pages(pages.values(), path, "label-studio", request)
    rows.relative = True
    for places, words in (
        (unlabelled, "left out {} without any {}"),
        (several, "in {}, took the last {}"),
    ):
        if places:
            rows.notes.append(
                f"{words.format(count(len(places), 'task'), noun)} (first: {places[0]})"
            )
    return rows


def _versions(task: Record, scored: bool, place: str) -> list[_Annotation]:
    """A task's finished annotations or its predictions, with the one that counts last."""
    if not isinstance(task.get("data"), dict):  # JSON-MIN has each tag's regions beside the data
        regions = [each for tag in task.values() if isinstance(tag, list) for each in _in_tag(tag)]
        return [_Annotation(regions)] if regions or task.get("annotation_id") else []
    listed = (
        task.get("predictions") if scored else task.get("annotations") or task.get("completions")
    )
    versions = jsonfile.convert(listed or [], list[_Annotation | int], place)
    finished = [each for each in versions if not isinstance(each, int) and not each.was_cancelled]
    return sorted(
        finished, key=lambda a: (bool(a.ground_truth), a.updated_at or a.created_at or "")
    )


def _in_tag(values: list[Any]) -> Iterator[Record]:
    """JSON-MIN has no ids, so that only its place tells that another tag speaks of a region."""
    seen: Counter[str] = Counter()
    for each in (each for each in values if isinstance(each, dict)):
        place = str([each.get(key) for key in ("x", "y", "width", "height", "rotation", "points")])
        seen[place] += 1
        yield each | {"value": each, "id": f"{place} {seen[place]}"}


def _page(
    task: Record, annotation: _Annotation, place: str, request: Request, has_choice: set[bool]
) -> Page:
    # A region whose label is set apart from its shape has several results with one id.
    regions: dict[str, Record] = {}
    for number, result in enumerate(annotation.result):
        value = jsonfile.convert(result.get("value") or {}, Record, place)
        region = regions.setdefault(str(result.get("id") or number), {})
        region |= {"score": annotation.score} | result | value | region
    shapes, size, drawn_on = [], (None, None), set()
    for number, region in enumerate(regions.values(), 1):
        if "rle" in region or "sequence" in region:
            raise InputError(
                f"{place}, region {number}: brush masks and video tracks are not read; "
                "export them as COCO"
            )
        if "x" in region or "points" in region:
            own = tuple(side_length(region.get(f"original_{side}")) for side in ("width", "height"))
            size = own if all(own) else size  # type: ignore[assignment]
            own_place = f"{place}, region {number}"
            is_point = not {"height", "points", "radiusX"} & {*region}  # which is left out
            name = "" if is_point else _class_of(region, own_place, has_choice)
            shapes.append(_shape(number, name, region, size, own_place, request))
            drawn_on.add(str(region.get("to_name")))
    if len(drawn_on) > 1:
        raise InputError(f"{place}: it has boxes on several pictures; give each picture a task")
    data = task["data"] if isinstance(task.get("data"), dict) else task
    name = _picture_name(data, [*drawn_on, "image"], place)
    original = _UPLOAD_PREFIX.fullmatch(name)
    return Page(Picture(0, name, *size, alias=original and original[1]), f"{place}, region", shapes)


def _picture_name(data: Record, keys: list[str], place: str) -> str:
    names = [_file_in(text) for text in data.values() if isinstance(text, str) and text]
    pictures = [name for name in names if without_suffix(name) != name]
    for key in keys:
        if isinstance(data.get(key), str) and data[key]:
            return _file_in(data[key])
    if not pictures and len(names) != 1:
        raise InputError(f"{place}: the task's data names no picture file")
    return (pictures or names)[0]


def _file_in(address: str) -> str:
    path, _, query = address.partition("?")
    fields = parse_qs(query)
    if "local-files" in path and "d" in fields:
        return fields["d"][0]
    if "storage-data" in path and "filepath" in fields:
        return re.sub(r"^upload/\d*/", "", fields["filepath"][0])
    return unquote(re.sub(r"^(\w+://[^/]*)?(/data/upload/\d*)?/", "", path))


def _class_of(fields: Record, place: str, has_choice: set[bool]) -> str:
    """Its label. Without any kind of label, its choice if all have one, or else its tool's name."""
    labels = [each for key, each in fields.items() if key.endswith("labels")]
    if not labels:
        labels = [fields.get("choices")]
        has_choice.add(bool(labels[0]))
        if len(has_choice) > 1:
            raise InputError(
                f"{place}: only some regions without labels have a choice, which may or may not be "
                "their class; give each region a label, or each a choice"
            )
    elif not any(labels):
        raise InputError(f"{place}: the region has no label")
    named = (each[0] for each in labels if each and isinstance(each, list))
    return str(next(named, fields.get("from_name", "")))


def _shape(
    number: int, name: str, fields: Record, size: Any, place: str, request: Request
) -> Shape:
    """In fractions of the picture."""
    region = jsonfile.convert(fields, _Region, place)
    shape = Shape(number, name, score=math.nan if region.score is None else region.score)
    angle = math.radians(region.rotation or 0)
    if angle and not all(size):
        raise InputError(f"{place}: a rotation needs 'original_width' and 'original_height'")
    aspect = np.array(size if angle else (1, 1), np.float64)  # shapes turn in pixels
    start = np.array([region.x, region.y]) * aspect
    if region.points:
        points = np.array(region.points) * aspect
    elif region.radius_x is not None:
        rx, ry = np.array([region.radius_x, region.radius_y]) * aspect
        points = np.reshape(ellipse(start[0], start[1], rx, ry, angle), (-1, 2))
    elif region.width is None or region.height is None:  # a keypoint
        return shape
    else:
        sides = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [region.width, region.height] * aspect
        points = start + ((sides @ [1, 1j]) * np.exp(1j * angle)).view(np.float64).reshape(4, 2)
        if not angle and request.geometry == "upright":
            shape.corners = (points[::2].ravel() / 100).tolist()
            return shape
    shape.segmentation = [(points / aspect / 100).ravel().tolist()]
    return shape
