"""Counts and lists in messages."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    """``1 box``, ``1,200 boxes``."""
    plural = noun + ("es" if noun.endswith(("x", "s")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def quote(value: object, most: int = 80) -> str:
    """Text from a file, on one line and of a readable length."""
    text = str(value)
    return repr(text if len(text) <= most else text[: most - 3] + "...")


def some(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(str(item) if isinstance(item, int) else quote(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
