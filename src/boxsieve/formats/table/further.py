"""The cells of a table's further columns: numbers, lists and records as JSON, or text."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from numpy.typing import NDArray

from boxsieve.formats.columns import JSON, as_column, objects
from boxsieve.formats.table.cells import plain_text, spreadsheet_text

_SPELLINGS = {"": "null", "True": "true", "False": "false"}


def read_cells(cells: list[str]) -> NDArray[Any]:
    """Text, unless every cell is JSON. So ``007`` stays as it is."""
    texts = [_SPELLINGS.get(cell, cell) for cell in cells]
    text = f"[{','.join(texts)}]"
    # pandas and polars write lists and records as Python shows them.
    with suppress(msgspec.DecodeError, RecursionError):
        values = msgspec.json.decode(text if '"' in text else text.replace("'", '"'))
        if len(values) == len(cells) and not any(isinstance(value, str) for value in values):
            return as_column(values)
    return objects([plain_text(cell) or None for cell in cells])


def written_cells(column: NDArray[Any]) -> NDArray[Any]:
    if column.ndim == 1 and column.dtype.kind in "biuf":
        return column
    return objects([_cell(value) for value in column.tolist()])


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return value if value is None else JSON.encode(value).decode()


def is_index(title: str) -> bool:
    """Whether a column is the row numbers that pandas adds."""
    return bool(re.fullmatch(r"(Unnamed: \d+)?", title.strip()))
