"""A table that gives each picture's video, camera or batch."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from boxsieve.boxes.sets import Picture
from boxsieve.errors import InputError
from boxsieve.formats.pairing.pictures import match_pictures
from boxsieve.formats.parsing.text import MAX_LABEL_FILE_BYTES, read_lines
from boxsieve.formats.table.header import possible_headers
from boxsieve.formats.wording import clean_name, quote, some


def read_groups(path: Path, pictures: Sequence[Picture], encoding: str = "utf-8") -> list[str]:
    """Each picture's group, from a CSV file with the columns ``image`` and ``group``."""
    groups: dict[str, str] = {}
    for line, name, group in _rows(path, encoding):
        if not name or not group:
            raise InputError(f"{path}, line {line}: the row needs both an image and a group")
        if groups.setdefault(name, group) != group:
            raise InputError(f"{path}, line {line}: {quote(name)} is in two groups")
    listed = [Picture(name, name) for name in groups]
    positions = match_pictures(pictures, listed).positions
    if missing := [str(each) for each, at in zip(pictures, positions, strict=True) if at < 0]:
        raise InputError(f"{path}: no group is given for {some(missing)}")
    return [groups[str(listed[at])] for at in positions]


def _rows(path: Path, encoding: str) -> Iterator[tuple[int, str, str]]:
    lines = read_lines(path, encoding, MAX_LABEL_FILE_BYTES)
    for number, delimiter, header in possible_headers(lines):
        titles = [cell.strip().lower() for cell in header]
        if "image" not in titles or "group" not in titles:
            continue
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                cells = dict(zip(titles, map(clean_name, row), strict=False))
                if any(cells.values()):
                    yield number + reader.line_num, cells.get("image", ""), cells.get("group", "")
        except csv.Error as error:
            raise InputError(f"{path}, line {number + reader.line_num}: {error}") from None
        return
    raise InputError(f"{path}: found no header with the columns image and group")
