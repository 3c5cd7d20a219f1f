"""Pairing pictures by a number: an id, the number in a name, or a place in a list."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import BoxSet, Picture
from boxsieve.formats.pairing.keys import Pairing
from boxsieve.pictures.names import without_suffix

# What each pairing takes the detector's number for.
PICTURE_KEYS = {
    "name": "the number at the end of the same name",
    "id": "the truth's image id",
    "number": "the number at the end of the file's name",
    "order": "the place in the truth's list, from 0",
    "sorted": "the place among the sorted file names, from 0",
}
Numbers = NDArray[np.int64]

_NONE = -(2**62)
_SERIES_LENGTH = 2**40


class PictureNumbers:
    """The numbers of both sides, worked out once for any number of pairings."""

    def __init__(self, ours: BoxSet, theirs: BoxSet) -> None:
        self._ours, self._theirs = ours, theirs
        self._keys: dict[str, tuple[Numbers, Numbers, Numbers]] = {}

    def positions(self, pairing: Pairing) -> Numbers:
        """For each of our pictures, its position among theirs, or -1."""
        if pairing.key not in self._keys:
            ours, theirs = map(_without_repeats, self._numbers(pairing.key))
            order = np.argsort(theirs)
            self._keys[pairing.key] = ours, np.append(theirs[order], -_NONE), np.append(order, -1)
        ours, theirs, order = self._keys[pairing.key]
        wanted = ours + pairing.offset
        at = np.searchsorted(theirs, wanted)
        return np.where((theirs[at] == wanted) & (ours != _NONE), order[at], -1)

    def _numbers(self, key: str) -> tuple[Numbers, Numbers]:
        pictures = self._theirs.pictures
        if key == "name":
            return self._in_series()
        if key == "id":
            theirs = _ids(self._theirs)
        elif key == "number":
            theirs = self._their_names[1]
        elif key == "order":
            theirs = np.arange(len(pictures))
        else:
            names = list(map(str, pictures))
            theirs = np.argsort(sorted(range(len(names)), key=names.__getitem__))
        has_ids = self._ours.source.has_picture_ids
        return _ids(self._ours) if has_ids else self._our_names[1], theirs

    @cached_property
    def _our_names(self) -> tuple[list[str], Numbers]:
        return _split_names(self._ours)

    @cached_property
    def _their_names(self) -> tuple[list[str], Numbers]:
        return _split_names(self._theirs)

    def _in_series(self) -> tuple[Numbers, Numbers]:
        """Numbers that keep apart the frames of different videos."""
        sides = self._our_names, self._their_names
        parts = {
            start: start.replace("\\", "/").casefold().split("/")
            for starts, _ in sides
            for start in set(starts)
        }
        depth = min([2, *map(len, parts.values())])  # the folder counts if all names have one
        codes: dict[tuple[str, ...], int] = {}
        series = {s: codes.setdefault(tuple(p[-depth:]), len(codes)) for s, p in parts.items()}
        ours, theirs = (
            np.where(
                (numbers >= 0) & (numbers < _SERIES_LENGTH // 2),
                np.array([series[start] for start in starts], np.int64) * _SERIES_LENGTH + numbers,
                _NONE,
            )
            for starts, numbers in sides
        )
        return ours, theirs


def _split(text: str) -> tuple[str, int]:
    start = text.rstrip("0123456789")
    digits = text[len(start) :]
    return (start, int(digits)) if 0 < len(digits) < 19 else ("", _NONE)


def _split_names(boxes: BoxSet) -> tuple[list[str], Numbers]:
    parts = [_split(without_suffix(picture.name or "")) for picture in boxes.pictures]
    return [part[0] for part in parts], np.array([part[1] for part in parts], np.int64)


def _ids(boxes: BoxSet) -> Numbers:
    def number(picture: Picture) -> int:
        if isinstance(picture.id, str):
            return _split(without_suffix(picture.id))[1]
        return picture.id if abs(picture.id) < 10**18 else _NONE

    if not boxes.source.has_picture_ids:
        return np.full(len(boxes.pictures), _NONE)
    return np.array([number(picture) for picture in boxes.pictures], np.int64)


def _without_repeats(numbers: Numbers) -> Numbers:
    _, codes, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    return np.where(counts[codes] == 1, numbers, _NONE)
