"""Telling when two spellings name the same picture."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

READ_SUFFIXES = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "mpo", "png", "bmp", "dib", "tif", "tiff", "webp", "avif"}
    | {"jp2", "j2k", "jpeg2000", "gif", "pgm", "ppm", "pnm", "pfm"}
)
# These are pictures of a data set too, though their pixels can't be read.
SUFFIXES = READ_SUFFIXES | {"heic", "heif", "dng", "jxl", "exr", "dcm"}


def without_suffix(name: str) -> str:
    """The name without a picture's suffix. Other dots, as in ``frame.0001``, are part of it."""
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix.lower() in SUFFIXES else name


def path_parts(name: str) -> tuple[str, ...]:
    """The folders and the file of a name written on any system."""
    parts = unicodedata.normalize("NFC", name).strip().replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("",)


def _loose_parts(name: str) -> tuple[str, ...]:
    return path_parts(without_suffix(name.strip()).casefold())


class NameIndex:
    """Finds names whatever their letter case, suffix, path separators or leading folders."""

    def __init__(self, names: Iterable[str]) -> None:
        self._parts = []
        self._by_ending: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for position, name in enumerate(names):
            self._parts.append(path_parts(name))
            parts = _loose_parts(name)
            for start in range(len(parts)):
                self._by_ending[parts[start:]].append(position)

    def find(self, name: str) -> list[int]:
        """The positions of the names that fit best: none, one, or several that fit equally."""
        exact, loose = path_parts(name), _loose_parts(name)
        endings = (loose[start:] for start in range(len(loose)))
        found = next((self._by_ending[end] for end in endings if end in self._by_ending), [])
        for fits in (
            lambda parts: parts[-1].casefold() == exact[-1].casefold(),
            lambda parts: without_suffix(parts[-1]) == without_suffix(exact[-1]),
            lambda parts: len(parts) == len(exact),
        ):
            if len(found) > 1:
                found = [i for i in found if fits(self._parts[i])] or found
        return found
