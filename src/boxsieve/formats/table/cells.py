"""Cells have no types: what is text, and how it stays text in a spreadsheet."""

import re

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")  # pandas adds .0 beside empty cells
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def plain_text(cell: str) -> str:
    """Undo :func:`spreadsheet_text`, and drop spaces around the text."""
    cell = cell.strip()
    return cell[1:].strip() if cell.startswith("'") and _FORMULA.match(cell) else cell


def typed_id(text: str) -> int | str:
    """An image id as a number, unless that would lose something, as it would of ``0001``."""
    match = _INTEGER.fullmatch(text)
    return int(match[1]) if match else text
