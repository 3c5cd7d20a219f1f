"""Which picture of one list is which of another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from boxsieve.boxes.sets import Picture
from boxsieve.errors import InputError
from boxsieve.formats.wording import quote
from boxsieve.pictures.names import NameIndex, path_parts, without_suffix


@dataclass(frozen=True, slots=True)
class PictureMatch:
    """For each of our pictures, its position among theirs, or -1.

    ``by_number`` says that numeric ids were taken for the numbers in file names.
    """

    positions: list[int]
    by_number: bool = False

    @property
    def found(self) -> int:
        return sum(position >= 0 for position in self.positions)


def match_pictures(
    ours: Sequence[Picture], theirs: Sequence[Picture], *, share_ids: bool = False
) -> PictureMatch:
    """Match by name. Where a side has no names, by id if both have real ids, or id against name."""
    ours_named, theirs_named = (any(p.name for p in side) for side in (ours, theirs))
    if ours_named and theirs_named:
        same = _by_key(ours, theirs, lambda p: (p.id, p.name) if share_ids else p.name)
        return PictureMatch(same if -1 not in same else _by_name(ours, theirs))
    ways = []
    if share_ids:
        ways.append(PictureMatch(_by_key(ours, theirs, lambda picture: picture.id)))
        if ways[0].found == len(ours):
            return ways[0]
        ways.append(PictureMatch(_by_key(ours, theirs, lambda picture: str(picture.id))))
    nameless = theirs if ours_named else ours
    if any(isinstance(picture.id, str) for picture in nameless):
        ways.append(PictureMatch(_named_or_numbered(ours, theirs)))
    numbered = PictureMatch(_by_key(ours, theirs, _number), by_number=True)
    # Where real ids meet in part, a few numbers that meet as well are chance.
    if not any(way.found for way in ways) or numbered.found == len(ours):
        ways.append(numbered)
    return max(ways, key=lambda way: way.found)


def _named_or_numbered(ours: Sequence[Picture], theirs: Sequence[Picture]) -> list[int]:
    """ultralytics' image id is the file's name, as a number where it can be: 7 for 007.jpg."""
    named = _by_name(ours, theirs)
    taken = set(named)
    if not any(_number(ours[own]) is None for own, at in enumerate(named) if at >= 0):
        return named
    numbered = _by_key(ours, theirs, _number)
    return [
        at if at >= 0 or other in taken else other
        for at, other in zip(named, numbered, strict=True)
    ]


def _number(picture: Picture) -> int | None:
    stem = without_suffix(path_parts(str(picture))[-1])
    return int(stem) if stem.isdecimal() and len(stem) < 100 else None


def _by_key(
    ours: Sequence[Picture], theirs: Sequence[Picture], key: Callable[[Picture], Hashable]
) -> list[int]:
    """Pictures meet where each is the only one of its side with the key."""

    def unique(pictures: Sequence[Picture]) -> dict[Hashable, int]:
        positions: dict[Hashable, int] = {}
        for position, value in enumerate(map(key, pictures)):
            positions[value] = -1 if value is None or value in positions else position
        return positions

    own, other = unique(ours), unique(theirs)
    return [other.get(value, -1) if own[value] >= 0 else -1 for value in map(key, ours)]


def _by_name(ours: Sequence[Picture], theirs: Sequence[Picture]) -> list[int]:
    index = NameIndex(map(str, theirs))
    claims: dict[int, list[int]] = defaultdict(list)
    for position, picture in enumerate(ours):
        found = index.find(str(picture))
        if len(found) > 1:
            raise _ambiguous(picture, theirs[found[0]], theirs[found[1]])
        if found:
            claims[found[0]].append(position)
    positions = [-1] * len(ours)
    for claimed, rivals in claims.items():
        if len(rivals) > 1:  # a/1.jpg and b/1.jpg both end like a/1.jpg
            best = NameIndex(str(ours[rival]) for rival in rivals).find(str(theirs[claimed]))
            if len(best) > 1:
                raise _ambiguous(theirs[claimed], ours[rivals[best[0]]], ours[rivals[best[1]]])
            rivals = [rivals[best[0]]]
        positions[rivals[0]] = claimed
    _add_by_alias(ours, theirs, positions)
    return positions


def _add_by_alias(ours: Sequence[Picture], theirs: Sequence[Picture], positions: list[int]) -> None:
    def key(picture: Picture) -> str:
        return without_suffix(path_parts(picture.alias or str(picture))[-1]).casefold()

    if not any(picture.alias for picture in (*ours, *theirs)):
        return
    own = [position for position, found in enumerate(positions) if found < 0]
    free = sorted(set(range(len(theirs))).difference(positions))
    met = _by_key([ours[i] for i in own], [theirs[i] for i in free], key)
    for position, found in zip(own, met, strict=True):
        if found >= 0:
            positions[position] = free[found]


def _ambiguous(picture: Picture, one: Picture, other: Picture) -> InputError:
    return InputError(
        f"the picture {quote(picture)} could be {quote(one.path or one)} or "
        f"{quote(other.path or other)}; give only the folder or the split that is meant"
    )
