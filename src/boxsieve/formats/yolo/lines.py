"""Lines of text as numbers, before anything is known of what they mean."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.formats.columns import Where
from boxsieve.formats.parsing.numbers import NumberReader
from boxsieve.formats.parsing.text import MAX_LABEL_FILE_BYTES, line_blocks, read_lines
from boxsieve.formats.rows import joined

NUMBER = re.compile(r"[-+−]?([.,]?\d[\d.,]*([eE][-+]?\d+)?%?|nan|inf)", re.IGNORECASE)
LINES_PER_BATCH = 10_000

ANY_BYTES = "x-user-defined"  # for a look at the ASCII in files that may be none of ours
_NO_DATA = ("#", "\x1a", "sep=", "imagesource:", "gsd:")  # the last two head DOTA's files
_BLANKS = ' \t\r\n,;"'

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True, eq=False)
class Lines:
    """Line ``i`` has ``widths[i]`` numbers from ``starts[i]`` on. Words are places in ``words``."""

    numbers: Floats
    starts: NDArray[np.int64]
    widths: NDArray[np.int64]
    words: list[str]
    file_of_row: NDArray[np.int64]
    where: Where

    def field(self, at: int) -> Floats:
        """One field of every line, counted from the end if negative; -1 where a line is shorter."""
        width = int(self.widths.max(initial=0))
        if (
            -width <= at < width
            and width * len(self.widths) == len(self.numbers) == self.widths.sum()
        ):
            return self.numbers[at % width :: width].copy()
        places = self.starts + (at if at >= 0 else self.widths + at)
        return np.where(self.widths > max(at, -1 - at), self.numbers.take(places, mode="clip"), -1)

    def fields(self, positions: Sequence[int]) -> Floats:
        return np.column_stack([self.field(at) for at in positions])

    def words_at(self, at: int) -> tuple[list[str], NDArray[np.int64]]:
        """The distinct words of a field, and each line's place among them."""
        codes = self.field(at).astype(np.int64)
        is_used = np.bincount(codes, minlength=len(self.words)) > 0
        used = [self.words[code] for code in np.flatnonzero(is_used)]
        return used, (is_used.cumsum() - 1)[codes]


def read_fields(
    files: Sequence[Path], encoding: str, word_fields: Sequence[int], heading: Collection[str] = ()
) -> Lines:
    """All the files' lines, but for empty ones, comments and those of ``heading``."""
    counts = [0] * len(files)

    def is_data(line: str) -> bool:
        return bool(line.strip(_BLANKS)) and line not in heading and not line.startswith(_NO_DATA)

    def data_lines(file: Path) -> Iterator[list[str]]:
        for block in line_blocks(file, encoding, MAX_LABEL_FILE_BYTES):
            lines = map(str.strip, block)
            yield [line for line in lines if "0" <= line < ":" or is_data(line)]  # digits are quick

    def all_lines() -> Iterator[list[str]]:
        for number, file in enumerate(files):
            for lines in data_lines(file):
                counts[number] += len(lines)
                yield lines

    def where(row: int) -> str:
        """Only a message needs a line's number, so the file is read again for it."""
        ends = np.cumsum(counts)
        at = int(np.searchsorted(ends, row, side="right"))
        lines = enumerate(map(str.strip, read_lines(files[at], encoding)), 1)
        numbers = (number for number, line in lines if is_data(line))
        return f"{files[at]}, line {next(islice(numbers, row - ends[at] + counts[at], None))}"

    codes: defaultdict[str, int] = defaultdict()
    codes.default_factory = codes.__len__
    reader, source = NumberReader(), chain.from_iterable(all_lines())
    numbers, widths, done = [], [], 0
    while batch := list(islice(source, LINES_PER_BATCH)):
        if (table := _uniform(batch, word_fields, codes)) is not None:
            numbers.append(table.ravel())
            widths.append(np.full(len(table), table.shape[1]))
        else:
            rows = list(map(split_line, batch))
            widths.append(np.array(list(map(len, rows))))
            numbers.append(_ragged(rows, word_fields, codes, reader, where, done))
        done += len(batch)
    reader.finish()
    lengths = joined(widths, dtype=np.int64)
    file_of_row = np.repeat(np.arange(len(files)), counts)
    return Lines(joined(numbers), lengths.cumsum() - lengths, lengths, [*codes], file_of_row, where)


def _uniform(batch: list[str], word_fields: Sequence[int], codes: dict[str, int]) -> Floats | None:
    """The quick way, for lines of one length whose numbers are as a program writes them."""
    width = len(split_line(batch[0]))
    converters: Any = {at: codes.__getitem__ for at in word_fields if -width <= at < width}
    delimiter = "," if "," in batch[0] else None
    with suppress(ValueError):
        table = np.loadtxt(
            batch,
            delimiter=delimiter,
            comments=None,
            converters=converters,
            quotechar='"',
            ndmin=2,
            encoding=None,
        )
        return table if table.shape == (len(batch), width) else None
    return None


def _ragged(
    rows: list[list[str]],
    word_fields: Sequence[int],
    codes: dict[str, int],
    reader: NumberReader,
    where: Where,
    done: int,
) -> Floats:
    for at in word_fields:
        for row in rows:
            if -len(row) <= at < len(row):
                row[at] = str(codes[row[at]])

    def place(cell: int) -> str:
        ends = np.cumsum(list(map(len, rows)))
        return where(done + int(np.searchsorted(ends, cell, side="right")))

    return reader.read(list(chain.from_iterable(rows)), place)


def split_line(line: str) -> list[str]:
    """The fields of a line. Commas separate them only where spaces don't."""
    line = line.replace('"', "").rstrip(_BLANKS)
    fields = line.split()
    if not fields or fields[0].startswith(_NO_DATA):
        return []
    if ";" in line or ("," in line and (len(fields) < 5 or ", " in line)):
        separator = ";" if ";" in line else ","
        return [field.strip() for field in line.split(separator)]
    if NUMBER.fullmatch(fields[0]):
        return fields
    end = next((i for i in range(1, len(fields)) if NUMBER.fullmatch(fields[i])), len(fields))
    return [" ".join(fields[:end]), *fields[end:]]  # a name can hold spaces


def first_lines(files: Sequence[Path], encoding: str = ANY_BYTES) -> Iterator[tuple[Path, str]]:
    """The lines that aren't empty, each with its file, for a look at the first few."""
    for file in files:
        lines = map(str.strip, read_lines(file, encoding))
        yield from ((file, line) for line in lines if line)


def first_fields(files: Sequence[Path]) -> list[str]:
    return next(filter(None, (split_line(line) for _, line in first_lines(files))), [])
