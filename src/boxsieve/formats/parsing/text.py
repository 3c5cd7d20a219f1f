"""Files, plain or gzipped, as text, within limits on their size."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, cast

import webencodings

from boxsieve.errors import InputError
from boxsieve.output import whole_file

MEGABYTE = 2**20
MAX_BYTES = 16 * 2**30
MAX_LABEL_FILE_BYTES = 256 * MEGABYTE  # for a file about one picture
MAX_LINE_LENGTH = MEGABYTE
# Real files of boxes pack to between a third and a thirtieth.
MAX_PACKING_RATIO = 200
ALWAYS_UNPACKED_BYTES = 32 * MEGABYTE
BLOCK_BYTES = 2**18


def suffix_of(path: Path) -> str:
    """The lower-case suffix, without the dot, that comes before any ``.gz``."""
    stem, _, suffix = path.name.lower().removesuffix(".gz").rpartition(".")
    return suffix if stem else ""


def check_size(path: Path, unpacked: int, packed: int, limit: int = MAX_BYTES) -> None:
    """Refuse a file that is larger, or packed tighter, than any real one."""
    if unpacked > limit:
        raise InputError(f"{path}: the file is over the limit of {limit // MEGABYTE:,} MiB")
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * packed):
        raise InputError(
            f"{path}: the file unpacks to over the limit of {MAX_PACKING_RATIO} times its size"
        )


def byte_blocks(path: Path, limit: int = MAX_BYTES) -> Iterator[bytes]:
    """The file's unpacked bytes, a block at a time."""
    with path.open("rb") as file:
        packed = os.fstat(file.fileno()).st_size
        check_size(path, packed, packed, limit)
        is_packed = path.suffix.lower() == ".gz"
        stream = gzip.GzipFile(fileobj=file) if is_packed else file
        unpacked = 0
        try:
            while block := stream.read(BLOCK_BYTES):
                unpacked += len(block)
                check_size(path, unpacked, file.tell() if is_packed else unpacked, limit)
                yield block
        except EOFError:
            raise InputError(f"{path}: the gzip file is cut short") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path}: the gzip file is damaged ({error})") from None


def text_blocks(path: Path, encoding: str, limit: int = MAX_BYTES) -> Iterator[str]:
    """The file's text, a block at a time. A byte order mark overrides ``encoding``."""
    if webencodings.lookup(encoding) is None:
        raise InputError(f"unknown encoding {encoding!r}; try utf-8, cp1252, gbk or shift_jis")
    line = 1
    try:
        for block in webencodings.iter_decode(byte_blocks(path, limit), encoding, "strict")[0]:
            line += block.count("\n")
            yield block
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise InputError(
            f"{path}, line {line}: the text is not {error.encoding}; save it as UTF-8, "
            "or name its encoding with --encoding (cp1252, gbk, shift_jis, ...)"
        ) from None


def read_text(path: Path, encoding: str, limit: int = MAX_BYTES) -> str:
    """The file's whole text."""
    return "".join(text_blocks(path, encoding, limit))


def line_blocks(path: Path, encoding: str, limit: int = MAX_BYTES) -> Iterator[list[str]]:
    """The file's lines with their endings, whichever system wrote them, a block at a time."""
    rest = ""
    for block in text_blocks(path, encoding, limit):
        lines = io.StringIO(rest + block, newline="").readlines()
        rest = "" if lines[-1].endswith("\n") else lines.pop()
        yield lines
        if len(rest) > MAX_LINE_LENGTH:
            raise InputError(f"{path}: a line is over the limit of {MAX_LINE_LENGTH:,} characters")
    if rest:
        yield [rest]


def read_lines(path: Path, encoding: str, limit: int = MAX_BYTES) -> Iterator[str]:
    return chain.from_iterable(line_blocks(path, encoding, limit))


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """A stream that becomes ``path`` when the block ends, gzipped if the name ends in ``.gz``."""
    with whole_file(path) as temporary, temporary.open("wb") as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        # Without a name or a time inside, equal boxes give equal files.
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
            yield cast(IO[bytes], packed)
