"""A table of boxes as rows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.rotated import rotated_bounds
from boxsieve.boxes.sets import ClassIds, Picture, Source
from boxsieve.choices import BoxFormat
from boxsieve.errors import InputError
from boxsieve.formats.columns import (
    ColumnBatches,
    Columns,
    checked,
    columns_of,
    from_ultralytics,
    ultralytics_box,
)
from boxsieve.formats.geometry import polygon_bounds
from boxsieve.formats.options import BOX_FORMAT_ADVICE, Request
from boxsieve.formats.parsing import layout
from boxsieve.formats.parsing.numbers import NumberReader, flag, whole_number
from boxsieve.formats.parsing.text import read_lines
from boxsieve.formats.rows import LARGEST_FRACTION, Numbering, Rows, Where, joined, resolve_classes
from boxsieve.formats.table.batches import batches, starts_like_number
from boxsieve.formats.table.cells import plain_text, typed_id
from boxsieve.formats.table.further import is_index, read_cells
from boxsieve.formats.table.header import (
    TILE_ROLES,
    Header,
    angles_in_radians,
    doubt_about_corners,
    find_header,
    roles_of,
)
from boxsieve.formats.wording import quote, some
from boxsieve.pictures.names import without_suffix

_PICTURE_ROLES = ("image_id", "file", "image_width", "image_height", "id_type")
_CLASS_ROLES = ("category_id", "class_id", "class", "second_class")
_NOTHING = frozenset({"", "na", "n/a", "nan", "null", "none", "-", "[]"})
_ROUNDED = re.compile(r"[1-9]([.,][0-9]{1,5})?E\+[0-9]{2}")  # how Excel saves a long number
_CORNER = re.compile(r"""['"](\w+)['"]\s*:\s*([^\s,}]+)""")

Cells = tuple[str, ...]
Matrix = NDArray[np.object_]


def read_csv(path: Path, request: Request) -> Rows:
    lines = read_lines(path, request.encoding)
    header = find_header(lines, path, scored=request.scored)
    _check_columns(header, request, path)
    table = _Table(path, header, request)
    for line_numbers, cells in batches(lines, header, path):
        table.add(line_numbers, cells)
    return table.finish(request)


def _check_columns(header: Header, request: Request, path: Path) -> None:
    needed: dict[str, Cells] = {"the picture (filename or image_id)": ("file", "image_id")}
    if request.scored:
        needed["the score (score or confidence)"] = ("score",)
    for what, roles in needed.items():
        if not any(role in header.columns for role in roles):
            raise InputError(
                f"{path}, line {header.line}: no column for {what} among {some(header.titles, 12)}"
            )


class _Table:
    """Collects batches of rows as arrays. Text is kept once for each picture and class."""

    def __init__(self, path: Path, header: Header, request: Request) -> None:
        self.path, self.header, self.scored = path, header, request.scored
        self.numbers = NumberReader(point_may_group=header.delimiter == ";")
        self.pictures: Numbering[Cells] = Numbering()
        self.classes: Numbering[Cells] = Numbering()
        self.stated_format = header.box_format
        self.first_lines: dict[int, int] = {}
        self.parts: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self.further = ColumnBatches()
        self.has_tiles = all(role in header.columns for role in TILE_ROLES)
        read = (*_PICTURE_ROLES, *_CLASS_ROLES, *header.box, "w", "h", "score", "ignore", "angle")
        taken = {header.columns.get(role) for role in read + TILE_ROLES * self.has_tiles}
        flags = [at for at, title in enumerate(header.titles) if "ignore" in roles_of([title])]
        self.flags = [] if self.scored else flags
        taken.update(self.flags)
        names = {at: plain_text(title) for at, title in enumerate(header.titles)}
        if "rbox" in header.columns:
            names[header.columns["rbox"]] = "rbox"
        self.further_at = {
            name: at
            for at, name in names.items()
            if at not in taken and not is_index(name) and request.wants(name)
        }

    def add(self, lines: NDArray[np.int64], cells: Matrix) -> None:
        owners = self._numbered(cells, _PICTURE_ROLES, self.pictures)
        for owner, row in zip(*np.unique(owners, return_index=True), strict=True):
            self.first_lines.setdefault(int(owner), int(lines[row]))
        box = [self.header.columns[role] for role in self.header.box]
        has_box = starts_like_number(cells[:, box[0]])
        for row in np.flatnonzero(~has_box).tolist():  # a row without one lists a background
            has_box[row] = any(cell.strip().lower() not in _NOTHING for cell in cells[row, box])
        if not has_box.any():
            return
        if not has_box.all():
            cells, lines, owners = cells[has_box], lines[has_box], owners[has_box]
        self.parts["lines"].append(lines)
        self.parts["owners"].append(owners)
        self.parts["classes"].append(self._numbered(cells, _CLASS_ROLES, self.classes))
        further = self._further(cells, lines)
        self.parts["values"].append(self._boxes(cells, lines, further))
        self.further.add(len(lines), further)
        if "angle" in self.header.columns:
            cells[cells[:, self.header.columns["angle"]] == "", self.header.columns["angle"]] = "0"
            self.parts["angles"].append(self._numbers(cells, lines, "angle"))
        if self.scored:
            self.parts["scores"].append(self._numbers(cells, lines, "score"))
        elif self.flags:
            marks = [self._flag(cells[:, at].tolist(), lines, at) for at in self.flags]
            self.parts["ignore"].append(np.any(marks, axis=0))

    def _flag(self, words: list[str], lines: Any, at: int) -> list[bool]:
        firsts = dict(zip(words[::-1], lines[::-1].tolist(), strict=True))
        flags = {word: flag(word, self._place(line, at)) for word, line in firsts.items()}
        return [flags[word] for word in words]

    def _numbered(self, cells: Matrix, roles: Sequence[str], keys: Numbering[Cells]) -> Any:
        """Each row's number by its cells of these roles."""
        positions = [self.header.columns.get(role) for role in roles]
        columns = [cells[:, at].tolist() for at in positions if at is not None]
        in_batch: Numbering[Any] = Numbering()
        own = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        codes = in_batch.number(own or [()] * len(cells))
        examples = np.zeros(len(in_batch.keys), np.int64)
        examples[codes] = np.arange(len(codes))
        rows = cells[examples].tolist()
        distinct = [tuple("" if at is None else row[at] for at in positions) for row in rows]
        return keys.number(distinct)[codes]

    def _place(self, line: int, column: str | int) -> str:
        at = self.header.columns[column] if isinstance(column, str) else column
        return f"{self.path}, line {line}, column {quote(self.header.titles[at].strip())}"

    def _numbers(self, cells: Matrix, lines: Any, *roles: str) -> NDArray[np.float64]:
        if len(roles) > 1:
            return np.column_stack([self._numbers(cells, lines, role) for role in roles])
        texts = cells[:, self.header.columns[roles[0]]].tolist()
        # Spreadsheets write tabs, and so do programs, whose coordinates are whole only at the edge.
        if self.header.delimiter == "\t" and roles[0] in self.header.box:
            self.numbers.point_may_group |= any(map(str.isdecimal, {*texts[:100]} - {"0"}))
        return self.numbers.read(texts, lambda i: self._place(lines[i], roles[0]))

    def _further(self, cells: Matrix, lines: Any) -> Columns:
        further = {name: read_cells(cells[:, at].tolist()) for name, at in self.further_at.items()}
        for name in {"segments", "keypoints"} & {*further}:
            further |= columns_of([from_ultralytics({name: c}) for c in further.pop(name).tolist()])
        if self.has_tiles:
            further["tile"] = self._numbers(cells, lines, *TILE_ROLES)
        return further

    def _boxes(self, cells: Matrix, lines: Any, further: Columns) -> NDArray[np.float64]:
        role = self.header.box[0]
        texts = cells[:, self.header.columns[role]].tolist()

        def place(row: int) -> str:
            return self._place(lines[row], role)

        if role == "rbox":
            rotated = checked({role: read_cells(texts)}, place).get(role)
            if rotated is None:
                raise InputError(f"{place(0)}: expected a list such as [cx, cy, w, h, angle]")
            further[role] = rotated
            return rotated_bounds(rotated)
        if role != "bbox":
            values = self._numbers(cells, lines, *self.header.box)
        else:
            if texts[0].lstrip().startswith("{"):  # ultralytics: {'x1': 10.5, 'y1': ...}
                self.stated_format = "xyxy"
                boxes = [ultralytics_box(dict(_CORNER.findall(text))) for text in texts]
            else:
                boxes = [re.findall(r"[^\s,;\[\]()]+", text) for text in texts]
            width = 8 if len(boxes[0]) == 8 and self.stated_format else 4
            for row, box in enumerate(boxes):
                if len(box) != width:
                    raise InputError(f"{place(row)}: expected four numbers")
            flat = list(chain.from_iterable(boxes))
            values = self.numbers.read(flat, lambda i: place(i // width)).reshape(-1, width)
        if values.shape[1] == 8:
            further["segmentation"] = values[:, None]
            return polygon_bounds(values)
        return values

    def finish(self, request: Request) -> Rows:
        lines = joined(self.parts["lines"])

        def where(row: int) -> str:
            return f"{self.path}, line {lines[row]}"

        values, owners = (
            joined(self.parts["values"], (0, 4)),
            joined(self.parts["owners"], dtype=int),
        )
        sizes = self._sizes(values, owners)
        self.numbers.finish()
        pictures, position_of_key = self._merged_pictures(sizes)
        labels, names, class_ids = self._resolved_classes(request, where)
        self._check_names_are_pictures(pictures, position_of_key[owners], labels, class_ids)
        self._check_one_unit(values, where)
        relative = layout.is_relative(values, where)
        notes: list[str] = []
        if not any(role in self.header.columns for role in _CLASS_ROLES):
            notes.append(f"{self.path}: no column for the class, so all boxes are of one class")
        rows = Rows(
            source=Source(
                path=self.path,
                format="csv",
                has_picture_ids="image_id" in self.header.columns,
                class_ids=class_ids,
                lists_every_picture=False,
            ),
            pictures=pictures,
            owners=position_of_key[owners],
            values=values,
            box_format=self._box_format(request, relative, notes),
            labels=labels,
            class_names=names,
            where=where,
            scores=joined(self.parts["scores"]) if self.scored else None,
            ignore=joined(self.parts["ignore"]) if "ignore" in self.parts else None,
            columns=self.further.joined(),
            relative=relative,
            is_form_assumed=not (self.stated_format or request.box_format),
            corners_in_doubt=doubt_about_corners(self.stated_format, request),
            notes=notes,
        )
        if "angles" in self.parts:
            title, angles = self.header.titles[self.header.columns["angle"]], self.parts["angles"]
            rows.angles = angles_in_radians(joined(angles), title, rows.box_format, self.path)
        return rows

    def _check_names_are_pictures(
        self, pictures: list[Picture], owners: Any, labels: Any, class_ids: ClassIds
    ) -> None:
        """In ultralytics' tables, which have no column for the picture, ``name`` is the class's."""
        at = self.header.columns.get("file")
        if at is None or self.header.titles[at].strip() != "name" or class_ids == "invented":
            return
        pairs = len(np.unique(np.column_stack([owners, labels]), axis=0))
        is_one_to_one = pairs == len(pictures) == len(np.unique(labels))
        if pairs and is_one_to_one and all(without_suffix(str(p)) == str(p) for p in pictures):
            raise InputError(
                f"{self.path}, line {self.header.line}: 'name' seems to hold classes "
                f"({some(pictures, 3)}); add a column 'filename' for the picture, or rename it"
            )

    def _check_one_unit(self, values: NDArray[np.float64], where: Where) -> None:
        if self.stated_format != "cxcywh" or not len(values):
            return
        if 0 < values[:, :2].max() < 1 and values[:, 2:].min() > LARGEST_FRACTION:
            raise InputError(
                f"{where(0)}: the centres are fractions and the sizes are pixels; call the box's "
                "size w and h, and the picture's image_width and image_height"
            )

    def _box_format(self, request: Request, relative: bool, notes: list[str]) -> BoxFormat:
        titled = self.header.box_format if len(self.header.box) == 4 else None
        if titled and request.box_format not in (None, titled):
            raise InputError(
                f"{self.path}, line {self.header.line}: the columns' titles say {titled}, and "
                f"--box-format says {request.box_format}; leave it out, or rename the columns"
            )
        if stated := self.stated_format or request.box_format:
            return stated
        is_coco = self.header.box == ("bbox",) and "category_id" in self.header.columns
        if is_coco and not relative:
            notes.append(f"{self.path}: took bbox for COCO's x, y, width, height")
            return "xywh"
        if relative or self.header.box == ("bbox",):
            raise InputError(
                f"{self.path}, line {self.header.line}: the columns don't show the form of the "
                f"boxes; {BOX_FORMAT_ADVICE}"
            )
        option = "--box-format" if self.scored else "--truth-box-format"
        notes.append(f"{self.path}: took x, y for the top-left corner; {option} says otherwise")
        return "xywh"

    def _sizes(self, values: NDArray[np.float64], owners: Any) -> NDArray[np.float64]:
        """The width and height beside each distinct picture key, or 0."""
        cells = [
            "0" if cell.strip().lower() in _NOTHING else cell
            for key in self.pictures.keys
            for cell in key[2:4]
        ]
        sizes = self.numbers.read(
            cells, lambda i: self._place(self.first_lines[i // 2], _PICTURE_ROLES[2 + i % 2])
        ).reshape(-1, 2)
        sizes[~((sizes >= 1) & (sizes < 2**31))] = 0
        columns = self.header.columns
        could_be_of_boxes = "w" in columns and columns["w"] == columns.get("image_width")
        extents = values[:, 2:] - values[:, :2]
        if could_be_of_boxes and len(values) and np.allclose(sizes[owners], extents, atol=1.01):
            sizes[:] = 0
        return sizes.round()

    def _merged_pictures(self, sizes: Any) -> tuple[list[Picture], NDArray[np.int64]]:
        """The pictures, and the picture of each key: keys differ in spaces and in blank sizes."""
        positions: dict[tuple[int | str, str], int] = {}
        pictures: list[Picture] = []
        position_of_key = []
        for number, (key, size) in enumerate(zip(self.pictures.keys, sizes.tolist(), strict=True)):
            image_id, name = plain_text(key[0]), plain_text(key[1])
            place = f"{self.path}, line {self.first_lines[number]}"
            if not image_id and not name:
                raise InputError(f"{place}: the row names no picture")
            if _ROUNDED.fullmatch(name or image_id):
                raise InputError(
                    f"{place}: a spreadsheet has rounded the picture's id to {name or image_id}; "
                    "import that column as text, and save again"
                )
            own_id = image_id if key[4].strip() == "text" else typed_id(image_id or name)
            position = positions.setdefault((own_id, name), len(pictures))
            picture = Picture(
                own_id if "image_id" in self.header.columns else position + 1,
                name or None,
                int(size[0]) or None,
                int(size[1]) or None,
            )
            if position == len(pictures):
                pictures.append(picture)
            elif pictures[position].width is None:
                pictures[position] = picture
            elif picture.width and picture != pictures[position]:
                raise InputError(f"{place}: earlier rows give {quote(picture)} another size")
            position_of_key.append(position)
        if len({picture.id for picture in pictures}) < len(pictures):
            raise InputError(f"{self.path}: one image id stands beside several file names")
        return pictures, np.array(position_of_key, np.int64)

    def _resolved_classes(
        self, request: Request, where: Where
    ) -> tuple[NDArray[np.int64], dict[int, str], ClassIds]:
        codes = joined(self.parts["classes"], dtype=np.int64)
        keys = [tuple(map(plain_text, key)) for key in self.classes.keys]
        words = {role: [key[i] for key in keys] for i, role in enumerate(_CLASS_ROLES)}
        roles = [role for role in _CLASS_ROLES if role in self.header.columns]
        has_ids = {r: None not in map(whole_number, words[r]) for r in roles}
        roles.sort(key=lambda role: not has_ids[role] and role in ("class", "second_class"))
        first = words[roles[0]] if roles else ["0"] * len(keys)
        labels, names, class_ids = resolve_classes(
            first, codes, request.class_names, where, is_truth=not self.scored
        )
        of_names = [role for role in roles[1:] if role in ("class", "second_class")]
        of_names.sort(key=lambda role: has_ids[role])
        if class_ids != "invented" and of_names:
            names = {}
            for code, name in enumerate(words[of_names[0]]):
                label = whole_number(first[code])
                if name and label is not None and names.setdefault(label, name) != name:
                    raise InputError(
                        f"{where(int((codes == code).argmax()))}: class {label} is called "
                        f"{quote(name)} here and {quote(names[label])} before"
                    )
        is_given = class_ids != "invented" and "category_id" in roles
        return labels, names, "given" if is_given else class_ids
