"""Finding a table's header row, its delimiter, and what its columns mean."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxsieve.choices import BoxFormat
from boxsieve.errors import InputError
from boxsieve.formats.options import NOT_CORNERS_ADVICE, Request
from boxsieve.formats.wording import some

_MAX_TITLE_LINES = 50

# Spellings without case, spaces or punctuation, the preferred one first.
_SPELLINGS = {
    "file": "filename imagename imagefilename imagefile imagepath imgname imgpath filepath "
    "image img file picture path",
    "image_id": "imageid imgid pictureid frame frameid framenumber frameindex frameidx",
    "id_type": "imageidtype",
    "image_width": "imagewidth imgwidth imgw imagew",
    "image_height": "imageheight imgheight imgh imageh",
    "class": "classname categoryname labelname classlabel class label category cls classes labels "
    "name",
    "category_id": "categoryid",
    "class_id": "classid labelid clsid classindex",
    "score": "score confidence conf probability prob scores confidencescore",
    "ignore": "ignore iscrowd difficult isgroupof",
    "x1": "xmin x1 minx left xtl x0",
    "y1": "ymin y1 miny top ytl y0",
    "x2": "xmax x2 maxx right xbr",
    "y2": "ymax y2 maxy bottom ybr",
    **{corner: corner for corner in ("x3", "y3", "x4", "y4")},
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "x": "x",
    "y": "y",
    "w": "boxwidth w width",
    "h": "boxheight h height",
    "bbox": "bbox box",
    "rbox": "rbox xywhr",
    "angle": "angle rotation theta anglerad angledeg rotationrad rotationdeg angleradians "
    "angledegrees rotationradians rotationdegrees",
    "tile_x1": "tilex1 tilexmin tileleft",
    "tile_y1": "tiley1 tileymin tiletop",
    "tile_x2": "tilex2 tilexmax tileright",
    "tile_y2": "tiley2 tileymax tilebottom",
}
_CLASS_WORDS = " ".join(_SPELLINGS[role] for role in ("class", "category_id", "class_id")).split()
_PREDICTED, _TRUE = ("pred", "predicted"), ("gt", "true", "truth", "groundtruth", "actual")
_BOX_COLUMNS: tuple[tuple[tuple[str, ...], BoxFormat | None], ...] = (
    (("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"), "xyxy"),
    (("x1", "y1", "x2", "y2"), "xyxy"),
    (("cx", "cy", "w", "h"), "cxcywh"),
    (("x1", "y1", "w", "h"), "xywh"),
    (("x", "y", "w", "h"), None),
    (("bbox",), None),
    (("rbox",), "xyxy"),
)
TILE_ROLES = ("tile_x1", "tile_y1", "tile_x2", "tile_y2")


@dataclass(frozen=True, slots=True)
class Header:
    """``columns`` gives the position of each role. ``box`` names the roles that hold the box."""

    line: int
    delimiter: str
    titles: list[str]
    columns: dict[str, int]
    box: tuple[str, ...]
    box_format: BoxFormat | None


def possible_headers(lines: Iterator[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Each of the first lines under each separator: its number, that separator and its cells."""
    for number, line in enumerate(islice(lines, _MAX_TITLE_LINES), 1):
        for delimiter in ",;\t|":
            cells = csv.reader([line[:20_000]], delimiter=delimiter, skipinitialspace=True)
            yield number, delimiter, next(cells, [])


def find_header(lines: Iterator[str], path: Path, *, scored: bool = True) -> Header:
    """Take lines up to the first that names the columns of a box, past any title above it."""
    widest: list[str] = []
    for number, delimiter, titles in possible_headers(lines):
        columns = roles_of(titles, scored=scored)
        widest = max(widest, titles, key=len)
        box, box_format = box_roles(columns)
        if box and len(titles) > 1:
            _check_titles(titles, columns, f"{path}, line {number}")
            if box_format == "xyxy":
                _take_size_for_picture(titles, columns)
            return Header(number, delimiter, titles, columns, box, box_format)
    if not "".join(widest).strip():
        raise InputError(f"{path}: the file is empty")
    raise InputError(
        f"{path}: found no header with the columns of a box (xmin, ymin, xmax, ymax, or "
        f"x, y, w, h, or cx, cy, w, h); the widest row has {some(widest, 10)}; for a table "
        "without a header, name the fields as in --columns filename,class,x1,y1,x2,y2"
    )


def _plain(title: str) -> str:
    word = re.sub(r"[\W_]+", "", re.sub(r"[(\[].*", "", title.lower()))  # without a unit
    return re.sub(r"^b?box(?=[xywhcltrb].*)(?!width|height)|^b(?=box.)", "", word)


def box_roles(columns: dict[str, int]) -> tuple[tuple[str, ...], BoxFormat | None]:
    """The roles that hold the box, if any, and its form where they show it."""
    fitting = (each for each in _BOX_COLUMNS if all(role in columns for role in each[0]))
    return next(fitting, ((), None))


def doubt_about_corners(titled_form: BoxFormat | None, request: Request) -> str:
    """Titles can be wrong, but not if an option agrees with them."""
    if titled_form is None:
        return NOT_CORNERS_ADVICE
    if request.box_format == titled_form or request.scored:
        return ""
    return (
        "if the columns hold sizes, call them w and h; if the boxes were drawn backwards, "
        "give --box-format xyxy"
    )


def angles_in_radians(
    angles: NDArray[np.float64], title: str, form: BoxFormat, path: Path
) -> NDArray[np.float64]:
    """A bare ``angle`` is taken only as boxsieve has it: beside a centre, and in radians."""
    if re.search("deg|°", title.lower()):
        return np.radians(angles)
    largest = np.abs(np.nan_to_num(angles)).max(initial=0)
    if "rad" in title.lower() or not largest or (form == "cxcywh" and largest <= 2 * math.pi):
        return angles
    raise InputError(
        f"{path}: if the column {title.strip()!r} turns each box about its centre, from +x towards "
        "+y, call it angle_deg or angle_rad; if it is something else, give it another name"
    )


def roles_of(titles: Sequence[str], *, scored: bool = True) -> dict[str, int]:
    positions = {_plain(title): position for position, title in enumerate(titles)}
    if {"x0", "x1"} <= {*positions} and ("x2" in positions) == ("x3" in positions):  # from 0
        for old in ("x3", "y3", "x2", "y2", "x1", "y1"):
            if old in positions:
                positions[f"{old[0]}{int(old[1]) + 1}"] = positions.pop(old)
    has_own_classes = _choose_class_columns(positions, scored)
    columns = {}
    for role, spellings in _SPELLINGS.items():
        found = [positions[spelling] for spelling in spellings.split() if spelling in positions]
        if found:
            columns[role] = found[0]
    of_class = [positions[word] for word in _SPELLINGS["class"].split() if word in positions]
    if len(of_class) > 1 and "name" in positions:
        if not {"file", "image_id"} & set(columns):
            columns["file"] = of_class.pop()
        elif has_own_classes:
            of_class.pop()
    if len(of_class) > 1:  # an id and a name, as in ultralytics' class and name
        columns["second_class"] = of_class[1]
    return columns


def _choose_class_columns(positions: dict[str, int], scored: bool) -> bool:
    """Where a table holds predicted and true classes, give plain titles to the wanted ones."""
    own, others = (
        {w: positions[s + w] for s in starts for w in _CLASS_WORDS if s + w in positions}
        for starts in ((_PREDICTED, _TRUE) if scored else (_TRUE, _PREDICTED))
    )
    plain = [word for word in _CLASS_WORDS if word in positions]
    for word in plain if own else ():
        if word != "name":  # which may be the picture's
            del positions[word]
    positions |= own or ({} if plain else others)
    return bool(own)


def _check_titles(titles: list[str], columns: dict[str, int], place: str) -> None:
    words = [_plain(title) for title in titles]
    for position in columns.values():
        if words.count(words[position]) > 1:
            raise InputError(f"{place}: two columns are called {titles[position].strip()!r}")


def _take_size_for_picture(titles: list[str], columns: dict[str, int]) -> None:
    """Beside two corners, ``width`` and ``height`` are usually the picture's."""
    for role, word in (("w", "width"), ("h", "height")):
        if role in columns and _plain(titles[columns[role]]) == word:
            columns.setdefault(f"image_{word}", columns[role])
