"""The lines of one YOLO label file."""

import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxsieve.errors import InputError
from boxsieve.formats.numbers import NumberReader, whole_number
from boxsieve.formats.options import Request
from boxsieve.formats.text import MAX_LABEL_FILE_BYTES, read_lines
from boxsieve.formats.wording import count, quote

NUMBER = re.compile(r"[-+−]?([.,]?\d[\d.,]*([eE][-+]?\d+)?%?|nan|inf)", re.IGNORECASE)


@dataclass(frozen=True, slots=True, eq=False)
class Lines:
    """For each box its line, its class as written, and four numbers, or five with a score.

    A polygon is given as the centre and size of its bounds, with any score last.
    """

    line_numbers: NDArray[np.int64]
    classes: list[str]
    numbers: NDArray[np.float64]
    polygons: int


def read_label_file(
    file: Path, request: Request, reader: NumberReader, has_keypoints: bool
) -> Lines:
    line_numbers, classes, cells = [], [], []
    for number, line in enumerate(read_lines(file, request.encoding, MAX_LABEL_FILE_BYTES), 1):
        fields = split_line(line)
        if fields:
            line_numbers.append(number)
            classes.append(fields[0])
            cells.append(fields[1:])
    starts = np.cumsum([0, *map(len, cells)])

    def where(row: int) -> str:
        return f"{file}, line {line_numbers[row]}"

    for word in dict.fromkeys(classes):
        if NUMBER.fullmatch(word) and whole_number(word) is None:
            raise InputError(
                f"{where(classes.index(word))}: a line starts with its class, not {quote(word)}"
            )
    values = reader.read(
        list(chain.from_iterable(cells)),
        lambda cell: where(int(np.searchsorted(starts, cell, side="right")) - 1),
    )
    width = 4 + request.scored
    polygons = 0
    if (np.diff(starts) != width).any():
        rows = np.split(values, starts[1:-1])
        boxes = [_box(row, request.scored, has_keypoints, where(i)) for i, row in enumerate(rows)]
        values = np.array([numbers for numbers, _ in boxes])
        polygons = sum(is_polygon for _, is_polygon in boxes)
    return Lines(np.array(line_numbers, np.int64), classes, values.reshape(-1, width), polygons)


def split_line(line: str) -> list[str]:
    """The class and the numbers. Commas separate them only where spaces don't."""
    fields = line.split()
    if not fields or fields[0].startswith("#") or fields == ["\x1a"]:
        return []
    if ";" in line or ("," in line and (len(fields) < 5 or ", " in line)):
        separator = ";" if ";" in line else ","
        return [field.strip() for field in line.strip().rstrip(separator).split(separator)]
    if fields[0].isdigit():
        return fields
    end = next((i for i in range(1, len(fields)) if NUMBER.fullmatch(fields[i])), len(fields))
    return [" ".join(fields[:end]).strip('"'), *fields[end:]]  # a name can hold spaces


def _box(
    numbers: NDArray[np.float64], scored: bool, has_keypoints: bool, place: str
) -> tuple[list[float], bool]:
    """The box and any score of a line of any length, and whether the line is a polygon."""
    shape, score = (numbers[:-1], numbers[-1:]) if scored else (numbers, ())
    if len(shape) == 4 or (len(shape) > 4 and (has_keypoints or _ends_in_keypoints(shape))):
        return [*shape[:4], *score], False
    if len(shape) >= 6 and len(shape) % 2 == 0 and (np.abs(shape) <= 1.5).all():
        low, high = shape.reshape(-1, 2).min(axis=0), shape.reshape(-1, 2).max(axis=0)
        return [*(low + high) / 2, *(high - low), *score], True
    expected = "a box and a score" if scored else "a box or a polygon"
    advice = {
        (True, 4): "; YOLO writes scores with save_conf=True",
        (False, 5): "; are these candidates, and not truth?",
    }.get((scored, len(numbers)), "")
    raise InputError(
        f"{place}: expected a class and {expected}, "
        f"but the class is followed by {count(len(numbers), 'number')}{advice}"
    )


def _ends_in_keypoints(shape: NDArray[np.float64]) -> bool:
    """Whether the box is followed by x, y and a visibility of 0, 1 or 2 for each keypoint."""
    visibility = shape[6::3]
    could_be_polygon = len(shape) % 2 == 0 and not (visibility == 2).any()
    return (
        len(shape) % 3 == 1 and bool(np.isin(visibility, (0, 1, 2)).all()) and not could_be_polygon
    )
