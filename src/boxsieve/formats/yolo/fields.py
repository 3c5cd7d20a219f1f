"""Lines of text whose fields have titles, as rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxsieve.boxes.sets import Picture, Source
from boxsieve.choices import BoxFormat
from boxsieve.errors import InputError
from boxsieve.formats.columns import Columns, objects
from boxsieve.formats.geometry import polygon_bounds
from boxsieve.formats.options import Request
from boxsieve.formats.parsing import layout
from boxsieve.formats.parsing.numbers import whole_number
from boxsieve.formats.rows import Rows, resolve_classes, to_corners
from boxsieve.formats.table.cells import typed_id
from boxsieve.formats.table.header import (
    angles_in_radians,
    box_roles,
    doubt_about_corners,
    roles_of,
)
from boxsieve.formats.wording import count, quote
from boxsieve.formats.yolo.lines import NUMBER, Floats, Lines, read_fields
from boxsieve.formats.yolo.titles import KEYPOINTS, OPEN_ENDED, Titles

_CLASS_ROLES, _PICTURE_ROLES = ("category_id", "class_id", "class"), ("file", "image_id")


def read_titled(
    files: Sequence[Path], titles: Titles, encoding: str, heading: Sequence[str] = ()
) -> Lines:
    roles, positions = roles_of(titles), _positions(titles)
    words = [roles[role] for role in (*_CLASS_ROLES, *_PICTURE_ROLES) if role in roles]
    words += [at for at, title in enumerate(titles) if title == "_"]
    return read_fields(files, encoding, [positions[at] for at in words], heading)


def rows_of(
    lines: Lines,
    titles: Titles,
    request: Request,
    path: Path,
    names: Mapping[int, str],
    *,
    relative: bool = False,
) -> Rows:
    """Unless the lines name their pictures, the rows' owners are their files, with no pictures."""
    _check_widths(lines, titles)
    positions, roles = _positions(titles), roles_of(titles)

    def field(role: str) -> Floats:
        return lines.field(positions[roles[role]])

    if request.scored and "score" not in roles:
        raise InputError(f"{path}: there is no score among the columns {','.join(titles)}")
    box, form = box_roles(roles)
    columns = _open_ended(lines, titles)
    if "polygon" in titles:
        values, form = _polygon_bounds(lines, titles, columns["segmentation"]), "xyxy"
    else:
        values = lines.fields([positions[roles[role]] for role in box])
    if values.shape[1] == 8:
        columns["segmentation"], values, form = values[:, None], polygon_bounds(values), "xyxy"
    relative = relative or layout.is_relative(values, lines.where)
    box_format: BoxFormat = (
        form or request.box_format or layout.find_box_format(values, relative, path)
    )
    of_class = next((positions[roles[role]] for role in _CLASS_ROLES if role in roles), None)
    words, codes = (["0"], 0 * lines.widths) if of_class is None else lines.words_at(of_class)
    _check_classes(words, codes, names, lines)
    labels, class_names, class_ids = resolve_classes(
        words, codes, names, lines.where, is_truth=not request.scored
    )
    rows = Rows(
        source=Source(path=path, format="yolo", has_picture_ids=False, class_ids=class_ids),
        pictures=[],
        owners=lines.file_of_row,
        values=values,
        box_format=box_format,
        labels=labels,
        class_names=class_names,
        where=lines.where,
        scores=field("score") if request.scored else None,
        ignore=field("ignore") > 0 if "ignore" in roles else None,
        columns=columns,
        relative=relative,
        corners_in_doubt=doubt_about_corners(form, request),
    )
    if "angle" in roles:
        rows.angles = angles_in_radians(field("angle"), titles[roles["angle"]], box_format, path)
    used = (*box, *_CLASS_ROLES, *_PICTURE_ROLES, "score", "ignore", "angle")
    for at in sorted(set(range(len(titles))).difference(map(roles.get, used))):
        if titles[at] not in ("_", *OPEN_ENDED):
            columns[titles[at].removesuffix("?")] = whole_if_possible(lines.field(positions[at]))
    if role := next((role for role in _PICTURE_ROLES if role in roles), None):
        words, rows.owners = lines.words_at(positions[roles[role]])
        rows.pictures = [
            Picture(number, word) if role == "file" else Picture(typed_id(word))
            for number, word in enumerate(words, 1)
        ]
        rows.source = Source(
            path=path,
            format="yolo",
            has_picture_ids=role == "image_id",
            class_ids=class_ids,
            lists_every_picture=False,
        )
    return rows


def whole_if_possible(numbers: Floats) -> Any:
    is_whole = ((numbers == numbers.round()) & (np.abs(numbers) < 2**53)).all()
    return numbers.astype(np.int64) if is_whole else numbers


def _open_at(titles: Titles) -> int:
    return next((at for at, title in enumerate(titles) if title in OPEN_ENDED), len(titles))


def _positions(titles: Titles) -> list[int]:
    """Fields after an open-ended one are counted from the line's end."""
    return [at if at <= _open_at(titles) else at - len(titles) for at in range(len(titles))]


def _check_widths(lines: Lines, titles: Titles) -> None:
    """A title that ends in ``?`` is of a field that a line may lack."""
    spare = lines.widths - sum(title not in OPEN_ENDED for title in titles)
    if "polygon" in titles:
        is_wrong = (spare < 4) | (spare % 2 == 1)
    elif axes := next((axes for axes, title in KEYPOINTS.items() if title in titles), 0):
        is_wrong = (spare < 0) | (spare % axes > 0) | ((spare > 0) & (spare < spare.max(initial=0)))
    else:
        optional = sum(title.endswith("?") for title in titles)
        is_wrong = (spare < -optional) | ((spare > 0) & ("..." not in titles))
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise InputError(
            f"{lines.where(row)}: the line has {count(int(lines.widths[row]), 'field')}, which "
            f"don't fit the columns {','.join(titles)}"
        )


def _open_ended(lines: Lines, titles: Titles) -> Columns:
    at = _open_at(titles)
    if at == len(titles) or titles[at] == "...":
        return {}
    lengths = lines.widths - len(titles) + 1
    longest = int(lengths.max(initial=0))
    if titles[at] != "polygon":
        axes = 3 if titles[at] == KEYPOINTS[3] else 2
        points = lines.numbers.take(lines.starts[:, None] + at + np.arange(longest), mode="clip")
        points[lengths == 0] = 0
        return {"keypoints": points.reshape(len(points), longest // axes, axes)}
    if longest > 4 and (lengths == longest).all():
        return {"segmentation": lines.fields(range(at, at + longest))[:, None]}
    spans = zip((lines.starts + at).tolist(), lengths.tolist(), strict=True)
    cells = [[lines.numbers[start : start + n]] if n > 4 else None for start, n in spans]
    return {"segmentation": objects(cells)}


def _polygon_bounds(lines: Lines, titles: Titles, polygons: Any) -> Floats:
    """Among polygons, four numbers are a plain box, as Roboflow mixes them."""
    if polygons.dtype != object:
        return polygon_bounds(polygons[:, 0])
    at = titles.index("polygon")
    with np.errstate(invalid="ignore"):  # the row is named later
        bounds = to_corners(lines.fields(range(at, at + 4)), "cxcywh")
    lengths = lines.widths - len(titles) + 1
    for length in np.unique(lengths[lengths > 4]):
        rows = np.flatnonzero(lengths == length)
        bounds[rows] = polygon_bounds(
            lines.numbers[lines.starts[rows, None] + at + np.arange(length)]
        )
    return bounds


def _check_classes(words: list[str], codes: Any, names: Mapping[int, str], lines: Lines) -> None:
    is_word = np.array([whole_number(word.strip()) is None for word in words], bool)
    for code in np.flatnonzero(is_word):
        if NUMBER.fullmatch(words[code]):
            place = lines.where(int((codes == code).argmax()))
            raise InputError(
                f"{place}: a line starts with its class, not {quote(words[code])}; "
                "--columns names the fields of any other order"
            )
    # One stray word among class ids would turn all the ids into names.
    if is_word.any() and is_word[codes].mean() < 0.5 and not set(words) <= set(names.values()):
        row = int(is_word[codes].argmax())
        raise InputError(
            f"{lines.where(row)}: the class is {quote(words[codes[row]])}, "
            "but the other classes are ids"
        )
