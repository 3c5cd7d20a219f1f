"""Pictures with their shapes, as rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.affine import pasted_masks
from boxsieve.boxes.masks import Masks
from boxsieve.boxes.sets import Picture, Source
from boxsieve.errors import InputError
from boxsieve.formats.columns import columns_of
from boxsieve.formats.geometry import bounds_of
from boxsieve.formats.options import Request
from boxsieve.formats.parsing.numbers import whole_number
from boxsieve.formats.rows import Numbering, Rows, resolve_classes
from boxsieve.formats.wording import clean_name, count
from boxsieve.pictures.folder import list_files
from boxsieve.pictures.names import path_parts, without_suffix

_ELLIPSE = np.exp(2j * np.pi * np.arange(64) / 64)


@dataclass(slots=True)
class Shape:
    """One object. With neither corners nor a segmentation it is a point or a line.

    Polygons of one name and ``group`` are the parts of one object.
    """

    number: int
    name: str
    corners: Sequence[float] | None = None
    segmentation: Any = None
    angle: float = math.nan
    ignore: bool = False
    group: object = None
    score: float = math.nan
    label: int | None = None
    further: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Page:
    """``place`` and a shape's number make its place in a message, as in ``a.xml, object 3``."""

    picture: Picture
    place: str
    shapes: list[Shape]


def rows_of_pages(
    pages: Iterable[Page],
    path: Path,
    format: str,
    request: Request,
    names: Mapping[int, str] | None = None,
) -> Rows:
    pictures: list[Picture] = []
    shapes: list[Shape] = []
    owners, places, flat = [], [], []
    for page in pages:
        solid = [s for s in page.shapes if s.corners is not None or s.segmentation is not None]
        flat += [
            f"{page.place} {shape.number}"
            for shape in page.shapes
            if shape.corners is None and shape.segmentation is None
        ]
        shapes += (solid := _joined_parts(solid))
        owners += [len(pictures)] * len(solid)
        places.append(page.place)
        pictures.append(replace(page.picture, id=len(pictures) + 1))

    def where(row: int) -> str:
        return f"{places[owners[row]]} {shapes[row].number}"

    has_ids = bool(shapes) and all(shape.label is not None for shape in shapes)
    if has_ids:
        own = {shape.label or 0: shape.name for shape in shapes if shape.name}
        own = {label: clean_name(name) for label, name in own.items()}
        names = dict(request.class_names or {}) | own
    words: Numbering[str] = Numbering()
    codes = words.number([str(shape.label) if has_ids else shape.name for shape in shapes])
    known = names or request.class_names or {}
    are_known_ids = all(whole_number(w) in known and w not in known.values() for w in words.keys)
    labels, class_names, class_ids = resolve_classes(
        words.keys,
        codes,
        known,
        where,
        numerals_are_ids=has_ids or are_known_ids,
        is_truth=not request.scored,
    )
    corners = [
        bounds_of(shape.segmentation, where(row)) if shape.corners is None else shape.corners
        for row, shape in enumerate(shapes)
    ]
    angles = np.array([shape.angle for shape in shapes])
    rows = Rows(
        source=Source(path=path, format=format, has_picture_ids=False, class_ids=class_ids),
        pictures=pictures,
        owners=np.array(owners, np.int64),
        values=np.array(corners, np.float64).reshape(-1, 4),
        box_format="xyxy",
        labels=labels,
        class_names=class_names,
        where=where,
        scores=np.array([shape.score for shape in shapes]) if request.scored else None,
        ignore=np.array([shape.ignore for shape in shapes], bool),
        angles=None if np.isnan(angles).all() else angles,
        columns=columns_of([{"segmentation": s.segmentation, **s.further} for s in shapes]),
    )
    if flat:
        rows.notes.append(
            f"left out points and lines: {count(len(flat), 'shape')} (first: {flat[0]})"
        )
    return rows


def _joined_parts(shapes: list[Shape]) -> list[Shape]:
    firsts: dict[object, Shape] = {}
    for position, shape in enumerate(shapes):
        is_part = shape.group is not None and shape.corners is None
        first = firsts.setdefault((shape.name, shape.group) if is_part else position, shape)
        if first is not shape:
            first.segmentation = [*first.segmentation, *shape.segmentation]
    return list(firsts.values())


def ellipse(cx: float, cy: float, rx: float, ry: float, angle: float = 0) -> list[list[float]]:
    """As the one polygon of a segmentation."""
    points = (rx * _ELLIPSE.real + 1j * ry * _ELLIPSE.imag) * np.exp(1j * angle) + complex(cx, cy)
    return [points.view(np.float64).round(10).tolist()]


def pasted(patch: NDArray[Any], left: float, top: float, picture: Picture, place: str) -> Any:
    """The RLE of a picture's mask, from the pixels of the part that has it."""
    if not picture.width or not picture.height or not math.isfinite(left + top):
        raise InputError(f"{place}: a mask needs its place and its picture's width and height")
    x, y = int(left), int(top)
    patch = patch[max(-y, 0) : max(picture.height - y, 0), max(-x, 0) : max(picture.width - x, 0)]
    if not patch.size:
        raise InputError(f"{place}: the mask is outside its picture")
    size = picture.height, picture.width
    return pasted_masks(Masks.from_dense(patch[None]), max(x, 0), max(y, 0), size).to_rle()[0]


def own_files(path: Path, *suffixes: str) -> list[tuple[Path, str]]:
    """The files of a format that has one for each picture, with the names of those pictures."""
    files = list_files(path, suffixes) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: the folder has no .{suffixes[0]} files")
    home = path if path.is_dir() else path.parent
    return [(file, file.relative_to(home).with_suffix("").as_posix()) for file in files]


def named(own_name: str, stated: str | None, width: int | None, height: int | None) -> Picture:
    """The label file's own name comes first: the name inside is stale once files are renamed."""
    stated = path_parts(stated or "")[-1]
    stem = without_suffix(stated)
    if stem == without_suffix(own_name.rpartition("/")[2]):
        return Picture(0, without_suffix(own_name) + stated.removeprefix(stem), width, height)
    return Picture(0, own_name, width, height, alias=stated or None)


def check_role(path: Path, format: str, request: Request, *, scored: bool) -> None:
    if request.scored != scored:
        what = "hold a detector's boxes" if scored else "are truth and have no scores"
        raise InputError(
            f"{path}: {format} files {what}; are the candidates and the truth the other way round?"
        )
