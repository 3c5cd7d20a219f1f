"""When two spellings name the same class. Files, recipes and exports all go by this."""

import re
import unicodedata
from collections.abc import Mapping


def pair_by_name(ours: Mapping[int, str], theirs: Mapping[int, str]) -> dict[int, int]:
    """For each of our class ids, their id of that name, where they have one.

    Equal names meet first, then those that differ only in case, spaces, hyphens and underscores.
    """
    exact = {name: label for label, name in theirs.items()}
    close = {_loose(name): label for label, name in theirs.items()}
    pairs = {
        label: label if theirs.get(label) == name else exact.get(name, close.get(_loose(name)))
        for label, name in ours.items()
    }
    return {label: other for label, other in pairs.items() if other is not None}


def _loose(name: str) -> str:
    words = unicodedata.normalize("NFC", name).casefold().replace("_", " ").split()
    # A hyphen at either end is a sign, as in the blood group "A-".
    spaced = " ".join(word[0] + word[1:-1].replace("-", " ") + word[1:][-1:] for word in words)
    return re.sub(r"(?<=[^\W\d]) (?=[^\W\d])", "", spaced)  # "1 2" is not "12"
