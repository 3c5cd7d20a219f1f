"""The size that labels state for a picture, against the size that it has."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boxsieve.boxes.sets import BoxSet, Picture, ScoredBoxes, Truth
from boxsieve.choices import SizeMismatch
from boxsieve.errors import InputError
from boxsieve.formats.geometry import Boxes, moved
from boxsieve.formats.pairing.locate import has_size, stretched
from boxsieve.formats.wording import count, quote
from boxsieve.pictures.files import SIDEWAYS, Header, read_header

Size = tuple[int, int]

_ROUNDING = 1  # tools differ by a pixel in how they round a resized side
# By EXIF orientation, the axes of the upright picture that run backwards.
_MIRRORS_X, _MIRRORS_Y = (2, 3, 6, 7), (3, 4, 7, 8)


def with_true_sizes(boxes: Boxes, choice: SizeMismatch | None = None) -> Boxes:
    """Give each picture that has a file the size of that file, upright.

    It is an error if the labels state another size, unless ``choice`` says what to do.
    """
    headers = [_header(picture) for picture in boxes.pictures]
    if not any(headers):
        return boxes
    stated = {at: _stated_size(boxes, at, header) for at, header in enumerate(headers) if header}
    real = {at: header for at, header in enumerate(headers) if header}
    wrong = [at for at, size in stated.items() if _differ(size, real[at].size)]
    if wrong and choice is None:
        raise _refusal(boxes, wrong, stated[wrong[0]], real[wrong[0]])
    pictures = list(boxes.pictures)
    for at, header in real.items():
        pictures[at] = replace(pictures[at], width=header.width, height=header.height)
    # Fractions have no size, and results have only that of an index.
    has_own_sizes = not boxes.relative and boxes.source.format != "coco-results"
    if choice == "ignore":
        for at in wrong:
            pictures[at] = replace(boxes.pictures[at], path=None)
    elif choice == "scale" and wrong and has_own_sizes:
        factors = np.ones((len(pictures), 2))
        factors[wrong] = [np.divide(real[at].size, stated[at]) for at in wrong]
        boxes = stretched(boxes, factors)
    elif choice == "turn":
        for at in wrong:
            if real[at].orientation not in SIDEWAYS or _differ(stated[at][::-1], real[at].size):
                raise _refusal(boxes, [at], stated[at], real[at])
        stored = set(wrong) if has_own_sizes else set()
        if isinstance(boxes, Truth):  # its tool also ignored the turns that leave no trace in sizes
            shown = {at for at in real if has_size(boxes.pictures[at])} - stored
            stored |= {at for at in real if at not in shown or _keeps_size(real[at])}
        boxes = _turned(boxes, {at: real[at] for at in stored if real[at].orientation != 1})
    return replace(boxes, pictures=pictures)


def with_sizes_of(
    candidates: ScoredBoxes, truth: Truth, positions: Sequence[int], choice: SizeMismatch | None
) -> ScoredBoxes:
    """Check the candidates' sizes against the truth's, given each picture's position in it."""
    pairs = {
        own: (_size(picture), _size(truth.pictures[at]))
        for own, (picture, at) in enumerate(zip(candidates.pictures, positions, strict=True))
        if at >= 0 and has_size(picture) and has_size(truth.pictures[at])
    }
    wrong = [own for own, sizes in pairs.items() if _differ(*sizes)]
    if not wrong or candidates.relative or choice not in (None, "scale"):
        return candidates
    if choice is None:
        ours, theirs = map(_text, pairs[wrong[0]])
        raise InputError(
            f"{candidates.source.path or 'candidates'}: {quote(candidates.pictures[wrong[0]])} is "
            f"{ours} here and {theirs} in the truth{_others(wrong)}; give --size-mismatch scale if "
            "the detector saw resized copies, or --size-mismatch keep if its boxes are in the "
            "truth's pixels"
        )
    factors = np.ones((len(candidates.pictures), 2))
    factors[wrong] = [np.divide(pairs[own][1], pairs[own][0]) for own in wrong]
    return stretched(candidates, factors)


def _header(picture: Picture) -> Header | None:
    try:
        return read_header(picture.path) if picture.path else None
    except (InputError, OSError):  # whatever needs this picture will say what is wrong with it
        return None


def _stated_size(boxes: BoxSet, at: int, header: Header) -> Size:
    """Where the labels state none, boxes that fit only the picture on its side state that."""
    if has_size(boxes.pictures[at]):
        return _size(boxes.pictures[at])
    if header.orientation in SIDEWAYS and isinstance(boxes, Truth) and not boxes.relative:
        reach = boxes.boxes[boxes.rows(at), 2:].max(axis=0, initial=0)
        if (reach > 1.05 * np.array(header.size)).any() and (reach <= header.size[::-1]).all():
            return header.size[::-1]
    return header.size


def _turned(boxes: Boxes, headers: dict[int, Header]) -> Boxes:
    """Boxes on the pixels as they are stored, moved to the upright picture."""
    matrices = np.tile(np.eye(2, 3), (len(boxes.pictures), 1, 1))
    for at, header in headers.items():
        if header.orientation in SIDEWAYS:
            matrices[at] = matrices[at, [1, 0]]
        for axis, mirroring in enumerate((_MIRRORS_X, _MIRRORS_Y)):
            if header.orientation in mirroring:
                matrices[at, axis] *= -1
                matrices[at, axis, 2] = 1 if boxes.relative else header.size[axis]
    return moved(boxes, matrices)


def _refusal(boxes: BoxSet, wrong: list[int], stated: Size, header: Header) -> InputError:
    is_turned = header.orientation in SIDEWAYS and not _differ(stated[::-1], header.size)
    ways = (
        "keep if the boxes were drawn on the upright picture, turn if they were drawn on its side"
        if is_turned
        else "scale if the picture was resized since, keep if only the stated size is wrong"
    )
    return InputError(
        f"{boxes.pictures[wrong[0]].path}: the picture is {_text(header.size)}"
        f"{' once its EXIF data turns it upright' * is_turned}, but the boxes in "
        f"{boxes.source.path} were made for {_text(stated)}{_others(wrong)}; give --size-mismatch "
        f"{ways}, or ignore to do without the picture's file"
    )


def _keeps_size(header: Header) -> bool:
    return header.orientation not in SIDEWAYS or header.width == header.height


def _differ(one: Size, other: Size) -> bool:
    return abs(one[0] - other[0]) > _ROUNDING or abs(one[1] - other[1]) > _ROUNDING


def _others(wrong: list[int]) -> str:
    return f" (and likewise for {count(len(wrong) - 1, 'other picture')})" * (len(wrong) > 1)


def _size(picture: Picture) -> Size:
    return picture.width or 0, picture.height or 0


def _text(size: Size) -> str:
    return f"{size[0]} × {size[1]}"
