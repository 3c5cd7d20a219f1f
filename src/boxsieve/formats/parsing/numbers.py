"""Numbers as programs, spreadsheets and people write them."""

import re
from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from boxsieve.errors import InputError
from boxsieve.formats.wording import quote

MAX_CLASS_ID = 2**31 - 1

_FLAGS = dict.fromkeys(("true", "yes", "y", "x"), True)
_FLAGS |= dict.fromkeys(("", "false", "no", "n", "none", "nan", "unspecified"), False)
_WHOLE = re.compile(r"\+?(-?[0-9]{1,18})(?:[.,]0*)?")
_SCIENTIFIC = re.compile(r"[0-9]\.[0-9]+[eE]\+[0-9]{2}")  # numpy.savetxt's default
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '’\xa0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d*)?")


def whole_number(text: str) -> int | None:
    """The integer that ``3``, ``3.0`` or ``3,0`` spells, else None."""
    if match := _WHOLE.fullmatch(text):
        return int(match[1])
    if _SCIENTIFIC.fullmatch(text) and float(text).is_integer():
        return int(float(text))
    return None


def flag(value: object, place: str) -> bool:
    """Yes or no, however it is spelled: ``1``, ``0.0``, ``true``, ``No``, or nothing."""
    word = str(value).strip().lower()
    if word in _FLAGS:
        return _FLAGS[word]
    if (number := whole_number(word)) is None or number < 0:
        raise InputError(f"{place}: {quote(value)} is not 0 or 1")
    return number > 0


def side_length(value: object) -> int | None:
    """A picture's width or height, or None where a file has 0 or nonsense for it."""
    try:
        length = float(str(value))
    except ValueError:
        return None
    return round(length) if 1 <= length < 2**31 else None


def _plain_numbers(cells: Sequence[str]) -> NDArray[np.float64]:
    try:  # several times as fast, but it takes only JSON's spellings
        return np.fromiter(msgspec.convert(cells, list[float], strict=False), float, len(cells))
    except msgspec.ValidationError:
        return np.array(cells, np.float64)


class NumberReader:
    """Reads the numbers of one file, and refuses those whose meaning the file leaves open.

    ``1,234`` is a little over one where other numbers show that the comma is the decimal mark.
    Call :meth:`finish` after the last number.
    """

    def __init__(self, *, point_may_group: bool = False) -> None:
        self.point_may_group = point_may_group
        self._decimal_marks: set[str] = set()
        self._doubts: dict[str, str] = {}

    def read(self, cells: Sequence[str], where: Callable[[int], str]) -> NDArray[np.float64]:
        """The cells' values. ``where`` gives the place of a cell, for messages."""
        mark = "."
        try:
            values = _plain_numbers(cells)
        except ValueError:
            mark = ","
            try:  # a point beside the commas makes this fail too
                values = _plain_numbers(
                    [cell.replace(".", "?").replace(",", ".") for cell in cells]
                )
            except ValueError:
                return np.array([self._read_cell(cell, i, where) for i, cell in enumerate(cells)])
        if mark not in self._decimal_marks and mark in "".join(cells):
            for position, cell in enumerate(cells):
                self._read_cell(cell, position, where)
                if mark in self._decimal_marks:
                    break
        return values

    def finish(self) -> None:
        """Refuse a number whose mark could as well separate thousands."""
        for mark, doubt in self._doubts.items():
            may_group = mark == "," or self.point_may_group or "," in self._decimal_marks
            if may_group and mark not in self._decimal_marks:
                raise InputError(
                    f"{doubt} could have a decimal mark or a thousands separator; "
                    "save the file without thousands separators, or with more decimals"
                )

    def _read_cell(self, cell: str, position: int, where: Callable[[int], str]) -> float:
        text = cell.strip().replace("−", "-")
        scale = 100 if text.endswith("%") else 1
        text = text.removesuffix("%").rstrip()
        if _MAYBE_THOUSANDS.fullmatch(text):
            if text[-4] not in self._doubts:
                self._doubts[text[-4]] = f"{where(position)}: {quote(cell)}"
        else:
            if grouped := _GROUPED.fullmatch(text):
                text = text.replace(grouped[1], "")
            self._decimal_marks.update(mark for mark in ".," if mark in text)
        try:
            return float(text.replace(",", ".")) / scale
        except ValueError:
            cause = f"{quote(cell)} is not a number" if text else "the number is missing"
            raise InputError(f"{where(position)}: {cause}") from None
