"""Text and tables on a console of any encoding."""

import codecs
import io
import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from operator import add
from shutil import get_terminal_size

_SPELL_OUT = "boxsieve.spell_out"
_IN_ASCII = {"−": "-", "–": "-", "×": "x", "µ": "u", "σ": "sigma", "±": "+/-", "→": "->", "’": "'"}
_IN_ASCII["─"] = "-"


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    lacking = error.object[error.start : error.end]
    return "".join(_IN_ASCII.get(c) or ascii(c)[1:-1] for c in lacking), error.end


codecs.register_error(_SPELL_OUT, _spell_out)


def tolerate_narrow_console() -> None:
    """From here on, characters that the console lacks are spelled out, and raise no error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_SPELL_OUT)


def printable(text: str) -> str:
    """Text from a file, without characters that would steer the terminal or that it lacks."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, _SPELL_OUT).decode(encoding)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose first column is text and whose others are figures. Nothing is cut off."""
    from rich.cells import cell_len  # rich's own tables take seconds for a thousand classes

    body = [[printable(str(cell)) for cell in row] for row in rows]
    titles = [[printable(header)] for header in headers]

    def column_widths() -> list[int]:
        columns = zip(titles, *body, strict=True)
        return [max(map(cell_len, (*title, *cells)), default=0) for title, *cells in columns]

    def line(cells: Sequence[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        return "  ".join([cells[0] + gaps[0], *map(add, gaps[1:], cells[1:])])

    widths = column_widths()
    if sys.stdout.isatty() and cell_len(line([""] * len(widths))) > get_terminal_size().columns:
        titles = [title.split() for (title,) in titles]
        widths = column_widths()
    head = [line(words) for words in zip_longest(*map(reversed, titles), fillvalue="")][::-1]
    print(*head, printable("─" * cell_len(head[0])), *map(line, body), sep="\n")
