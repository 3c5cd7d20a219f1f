"""A table of boxes as rows."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ClassIds, Picture, Source
from boxsieve.choices import BoxFormat
from boxsieve.errors import InputError
from boxsieve.formats import layout
from boxsieve.formats.numbers import NumberReader, whole_number
from boxsieve.formats.options import BOX_FORMAT_ADVICE, Request
from boxsieve.formats.rows import Numbering, Rows, Where, joined, resolve_classes
from boxsieve.formats.table.cells import plain_text, typed_id
from boxsieve.formats.table.header import Header, find_header
from boxsieve.formats.text import read_lines
from boxsieve.formats.wording import count, quote, some
from boxsieve.pictures.names import without_suffix

ROWS_PER_BATCH = 5_000
_PICTURE_ROLES = ("image_id", "file", "image_width", "image_height", "id_type")
_CLASS_ROLES = ("category_id", "class_id", "class", "second_class")
_OPTIONAL = ("ignore", "id_type")
_NOTHING = frozenset({"", "na", "n/a", "nan", "null", "none", "-", "[]"})
_YES, _NO = ("1", "true", "yes", "y", "x"), ("0", "false", "no", "n", "")
_ROUNDED = re.compile(r"[1-9]([.,][0-9]{1,5})?E\+[0-9]{2}")  # how Excel saves a long number
_CORNER = re.compile(r"""['"](\w+)['"]\s*:\s*([^\s,}]+)""")

Cells = tuple[str, ...]


def read_csv(path: Path, request: Request) -> Rows:
    lines = read_lines(path, request.encoding)
    header = find_header(lines, path)
    _check_columns(header, request, path)
    table = _Table(path, header, request.scored)
    for line_numbers, rows in _batches(lines, header, path):
        table.add(line_numbers, rows)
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


def _batches(
    lines: Iterator[str], header: Header, path: Path
) -> Iterator[tuple[list[int], list[list[str]]]]:
    """Rows of the header's width, without empty ones and repeats of the header."""
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=False)
    width = len(header.titles)
    needed = max(position for role, position in header.columns.items() if role not in _OPTIONAL) + 1
    line_numbers, rows = [], []
    line = header.line + 1
    try:
        for row in reader:
            if "".join(row).strip() and row != header.titles:
                if len(row) != width:
                    is_comment = row[0].startswith("#")
                    if not is_comment and (len(row) < needed or "".join(row[width:]).strip()):
                        raise InputError(
                            f"{path}, line {line}: the row has {count(len(row), 'cell')}, "
                            f"and the header {width}"
                        )
                    row = [] if is_comment else (row + [""] * width)[:width]
                if row:
                    line_numbers.append(line)
                    rows.append(row)
            if len(rows) == ROWS_PER_BATCH:
                yield line_numbers, rows
                line_numbers, rows = [], []
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not valid CSV ({error})") from None
    if rows:
        yield line_numbers, rows


class _Table:
    """Collects batches of rows as arrays. Text is kept once for each picture and class."""

    def __init__(self, path: Path, header: Header, scored: bool) -> None:
        self.path, self.header, self.scored = path, header, scored
        self.numbers = NumberReader(point_may_group=header.delimiter == ";")
        self.pictures: Numbering[Cells] = Numbering()
        self.classes: Numbering[Cells] = Numbering()
        self.stated_format = header.box_format
        self.first_lines: dict[int, int] = {}
        self.parts: dict[str, list[NDArray[Any]]] = defaultdict(list)

    def add(self, line_numbers: list[int], rows: list[list[str]]) -> None:
        owners = self.pictures.number(self._cells(rows, _PICTURE_ROLES))
        for owner, row in zip(*np.unique(owners, return_index=True), strict=True):
            self.first_lines.setdefault(int(owner), line_numbers[row])
        box = [self.header.columns[role] for role in self.header.box]
        boxed = [  # a row without a box lists a picture that has none
            i
            for i, row in enumerate(rows)
            if row[box[0]][-1:].isdigit()
            or any(row[c].strip().lower() not in _NOTHING for c in box)
        ]
        if not boxed:
            return
        rows, lines = [rows[i] for i in boxed], np.array(line_numbers)[boxed]
        self.parts["lines"].append(lines)
        self.parts["owners"].append(owners[boxed])
        self.parts["classes"].append(self.classes.number(self._cells(rows, _CLASS_ROLES)))
        if len(box) == 1:
            self.parts["values"].append(self._packed_boxes(rows, lines))
        else:
            sides = [self._numbers(rows, lines, role) for role in self.header.box]
            self.parts["values"].append(np.column_stack(sides))
        if self.scored:
            self.parts["scores"].append(self._numbers(rows, lines, "score"))
        elif "ignore" in self.header.columns:
            self.parts["ignore"].append(self._flags(rows, lines))

    def _cells(self, rows: list[list[str]], roles: Sequence[str]) -> list[Cells]:
        positions = [self.header.columns.get(role) for role in roles]
        columns = [[""] * len(rows) if at is None else [r[at] for r in rows] for at in positions]
        return list(zip(*columns, strict=True))

    def _place(self, line: int, role: str) -> str:
        title = self.header.titles[self.header.columns[role]].strip()
        return f"{self.path}, line {line}, column {quote(title)}"

    def _numbers(self, rows: list[list[str]], lines: Any, role: str) -> NDArray[np.float64]:
        at = self.header.columns[role]
        return self.numbers.read([row[at] for row in rows], lambda i: self._place(lines[i], role))

    def _packed_boxes(self, rows: list[list[str]], lines: Any) -> NDArray[np.float64]:
        at = self.header.columns["bbox"]
        if rows[0][at].startswith("{"):  # ultralytics: {'x1': 10.5, 'y1': ...}
            self.stated_format = "xyxy"
            boxes = [_named_corners(row[at]) for row in rows]
        else:
            boxes = [re.findall(r"[^\s,;\[\]()]+", row[at]) for row in rows]
        for line, box in zip(lines, boxes, strict=True):
            if len(box) != 4:
                raise InputError(f"{self._place(line, 'bbox')}: expected four numbers")
        cells = list(chain.from_iterable(boxes))
        return self.numbers.read(cells, lambda i: self._place(lines[i // 4], "bbox")).reshape(-1, 4)

    def _flags(self, rows: list[list[str]], lines: Any) -> NDArray[np.bool_]:
        words = [row[self.header.columns["ignore"]].strip().lower() for row in rows]
        words = [word if whole_number(word) is None else str(whole_number(word)) for word in words]
        for line, word in zip(lines, words, strict=True):
            if word not in _YES + _NO:
                raise InputError(f"{self._place(line, 'ignore')}: {quote(word)} is not 0 or 1")
        return np.isin(words, _YES)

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
        relative = layout.is_relative(values, where)
        notes: list[str] = []
        if not any(role in self.header.columns for role in _CLASS_ROLES):
            notes.append(f"{self.path}: no column for the class, so all boxes are of one class")
        return Rows(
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
            relative=relative,
            notes=notes,
        )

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

    def _box_format(self, request: Request, relative: bool, notes: list[str]) -> BoxFormat:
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
        labels, names, class_ids = resolve_classes(first, codes, request.class_names, where)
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


def _named_corners(cell: str) -> list[str]:
    corners = dict(_CORNER.findall(cell))
    keys = ("x1", "y1", "x2", "y2")
    return [corners[key] for key in keys] if corners.keys() == set(keys) else []
