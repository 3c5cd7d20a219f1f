"""A table's rows in batches, each a matrix of cells."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.errors import InputError
from boxsieve.formats.parsing.text import MAX_LINE_LENGTH
from boxsieve.formats.table.header import Header
from boxsieve.formats.wording import count

ROWS_PER_BATCH = 5_000
_OPTIONAL = ("ignore", "id_type", "angle", "rbox")

Batch = tuple[NDArray[np.int64], NDArray[np.object_]]


def batches(lines: Iterator[str], header: Header, path: Path) -> Iterator[Batch]:
    """Line numbers and cells, without empty rows, comments and repeats of the header."""
    done = header.line
    while batch := list(islice(lines, ROWS_PER_BATCH)):
        cells = _plain(batch, header)
        if cells is None:
            numbers, cells, taken = _irregular(batch, lines, header, f"{path}, line ", done)
        else:
            numbers, taken = np.arange(len(batch)) + done + 1, len(batch)
        done += taken
        at = header.columns[header.box[0]]
        is_data = starts_like_number(cells[:, at])
        for row in np.flatnonzero(~is_data).tolist():
            text = "".join(cells[row]).strip()
            is_header = cells[row, at].strip() == header.titles[at].strip()
            is_comment = text.startswith("#") and not cells[row, at]
            is_data[row] = bool(text) and not is_header and not is_comment
        yield (numbers, cells) if is_data.all() else (numbers[is_data], cells[is_data])


def starts_like_number(cells: NDArray[np.object_]) -> NDArray[np.bool_]:
    """Most cells of a box do, and their rows need no closer look."""
    return (cells >= "-0") & (cells < ":")


def _plain(batch: list[str], header: Header) -> NDArray[np.object_] | None:
    """The quick way, where each line is one row of the header's width."""
    text = "".join(batch)
    if f'{header.delimiter} "' in text or text.count('"') % 2 or not text.strip():
        return None
    with suppress(ValueError):
        cells = np.loadtxt(
            batch, object, None, header.delimiter, quotechar='"', ndmin=2, encoding=None
        )
        return cells if cells.shape == (len(batch), len(header.titles)) else None
    return None


def _irregular(
    batch: list[str], rest: Iterator[str], header: Header, place: str, done: int
) -> tuple[Any, Any, int]:
    """Also gives the number of lines taken, as a quoted cell can reach past the batch."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))  # a mask is one cell
    lines = (line for part in (batch, rest) for line in part)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=False)
    width = len(header.titles)
    needed = 1 + max(
        at for role, at in header.columns.items() if role not in _OPTIONAL or role in header.box
    )
    numbers, rows = [], []
    while reader.line_num < len(batch):
        line = done + reader.line_num + 1
        try:
            row = next(reader)
        except csv.Error as error:
            raise InputError(f"{place}{line}: not valid CSV ({error})") from None
        if len(row) != width:
            if not "".join(row).strip() or row[0].startswith("#"):
                continue
            if len(row) < needed or "".join(row[width:]).strip():
                raise InputError(
                    f"{place}{line}: the row has {count(len(row), 'cell')}, and the header {width}"
                )
            row = (row + [""] * width)[:width]
        numbers.append(line)
        rows.append(row)
    return np.array(numbers, np.int64), np.array(rows, object).reshape(-1, width), reader.line_num
