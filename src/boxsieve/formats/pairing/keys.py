"""A way to pair pictures or classes, as a user spells it: ``id``, ``number-1``."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from boxsieve.errors import InputError


class Pairing(NamedTuple):
    """The detector's number plus ``offset`` is the truth's ``key``."""

    key: str
    offset: int = 0

    def __str__(self) -> str:
        return f"{self.key}{self.offset:+}" if self.offset else self.key


def parse_pairing(text: str | None, keys: Sequence[str], option: str) -> Pairing | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\w+)([+-][0-9]{1,9})?", text.replace(" ", "").lower())
    if not found or found[1] not in keys:
        raise InputError(
            f"{option} must be one of {', '.join(keys)}, perhaps with an offset as in id+1, "
            f"not {text!r}"
        )
    return Pairing(found[1], int(found[2] or 0))


def neighbouring_pairings(keys: Sequence[str]) -> list[Pairing]:
    """Every key as it is and off by one, the plainest first."""
    return [Pairing(key, offset) for offset in (0, -1, 1) for key in keys]
