"""Text that stays text in a spreadsheet."""

import re

_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def plain_text(cell: str) -> str:
    """Undo :func:`spreadsheet_text`, and drop spaces around the text."""
    cell = cell.strip()
    return cell[1:].strip() if cell.startswith("'") and _FORMULA.match(cell) else cell
