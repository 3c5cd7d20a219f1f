"""Text and tables on a console of any encoding."""

import codecs
import io
import sys
from collections.abc import Iterable, Sequence

_SPELL_OUT = "boxsieve.spell_out"
_IN_ASCII = {"−": "-", "–": "-", "×": "x", "µ": "u", "σ": "sigma", "±": "+/-", "→": "->", "’": "'"}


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
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, header in enumerate(headers):
        table.add_column(
            Text(printable(header)), justify="right" if position else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)
