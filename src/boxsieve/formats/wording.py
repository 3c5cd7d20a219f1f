"""Names from files, and counts and lists in messages."""

import unicodedata
from collections.abc import Mapping, Sequence


def clean_name(name: object) -> str:
    """A class's name without the differences that nobody can see."""
    return unicodedata.normalize("NFC", str(name)).replace("\xa0", " ").strip().rstrip("\0")


def count(number: int, noun: str) -> str:
    """``1 box``, ``1,200 boxes``."""
    plural = noun + ("es" if noun.endswith(("x", "s")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def quote(value: object, most: int = 80) -> str:
    """Text from a file, on one line and of a readable length."""
    text = str(value)
    return repr(text if len(text) <= most else text[: most - 3] + "...")


def class_ids(labels: Sequence[int], names: Mapping[int, str], most: int = 5) -> str:
    """``1 'person', 2 'bicycle' and 78 more``."""
    shown = ", ".join(f"{n} {quote(names[n])}" if n in names else str(n) for n in labels[:most])
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def some(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(str(item) if isinstance(item, int) else quote(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
