"""Making candidates and truth meet, whatever their formats."""

from dataclasses import replace
from itertools import count as counter

import numpy as np

from boxsieve.boxes.sets import BoxSet, Picture, ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.formats.classes import ClassMap, align_classes
from boxsieve.formats.locate import BY_NUMBER, completed, has_size, in_pixels, moved_to, unsized
from boxsieve.formats.matching import PictureMatch, match_pictures
from boxsieve.formats.options import UnmatchedPictures, check_choice
from boxsieve.formats.wording import count, quote, some

_CHOICE = (
    "--unmatched-pictures skip scores only the pictures that both have, "
    "and --unmatched-pictures count scores all"
)


def align(
    candidates: ScoredBoxes,
    truth: Truth,
    *,
    class_map: ClassMap | None = None,
    unmatched_pictures: UnmatchedPictures | None = None,
    skip_unmatched_classes: bool = False,
    allow_relative: bool = False,
) -> tuple[ScoredBoxes, Truth]:
    """Give both sets the same pictures in the same order, and the same class ids.

    Pictures and classes meet by name, and by id where a side has no names. The pictures keep the
    truth's ids and the classes the candidates'. What doesn't meet is named, in an error or in the
    candidates' ``notes``.

    Args:
        candidates: Or detections.
        truth: The labels of the same pictures.
        class_map: From a class of the candidates to one of the truth, each by id or by name.
        unmatched_pictures: For pictures that only one side has: ``"skip"`` them, or ``"count"``
            their candidates as false and their targets as missed.
        skip_unmatched_classes: Leave out candidates of classes that the truth lacks.
        allow_relative: If both sides are fractions of pictures of unknown size, leave them so.
            IoU, and so AP, is the same either way.
    """
    check_choice("unmatched_pictures", unmatched_pictures, UnmatchedPictures)
    candidates, truth = _align_pictures(candidates, truth, unmatched_pictures)
    stay_relative = candidates.relative and truth.relative and allow_relative
    if not (stay_relative and (unsized(candidates) or unsized(truth))):
        candidates, truth = in_pixels(candidates), in_pixels(truth)
    return align_classes(candidates, truth, class_map, skip_unmatched_classes)


def _align_pictures(
    candidates: ScoredBoxes, truth: Truth, policy: UnmatchedPictures | None
) -> tuple[ScoredBoxes, Truth]:
    share_ids = candidates.source.has_picture_ids and truth.source.has_picture_ids
    match = match_pictures(candidates.pictures, truth.pictures, share_ids=share_ids)
    positions = list(match.positions)
    counts = np.diff(candidates.offsets)
    strays = [i for i, at in enumerate(positions) if at < 0 and counts[i]]
    unmet = sorted(set(range(len(truth.pictures))).difference(positions))
    _check(candidates, truth, match, strays, unmet, policy)

    notes = [f"{candidates.source.path}: {BY_NUMBER}"] if match.by_number and match.found else []
    pictures = list(truth.pictures)
    resized = []
    for picture, at in zip(candidates.pictures, positions, strict=True):
        if at >= 0:
            pictures[at] = completed(pictures[at], picture)
            if has_size(picture) and _size(picture) != _size(pictures[at]):
                resized.append(f"{quote(picture)} is {_size(picture)} and {_size(pictures[at])}")
    if resized:
        notes.append(
            f"candidates and truth disagree on the size of {count(len(resized), 'picture')}: "
            f"{resized[0]}"
        )
    if strays:
        fate = "left out" if policy == "skip" else "backgrounds, so their boxes count as false"
        notes.append(f"{_listed(candidates, strays)} without truth: {fate}")
    if strays and policy != "skip":
        taken = {picture.id for picture in pictures}
        free_ids = (number for number in counter(len(pictures) + 1) if number not in taken)
        for stray in strays:
            positions[stray] = len(pictures)
            picture = candidates.pictures[stray]
            pictures.append(replace(picture, id=next(free_ids), name=str(picture)))
    has_targets = np.diff(truth.select(~truth.ignore).offsets) > 0
    missed = [i for i in unmet if has_targets[i] or policy == "skip"]
    if missed:
        fate = "left out" if policy == "skip" else "their targets count as missed"
        notes.append(f"{_listed(truth, missed)} without candidates: {fate}")

    candidates = moved_to(candidates, pictures, positions)
    truth = moved_to(truth, pictures, range(len(truth.pictures)))
    if policy == "skip" and unmet:
        shared = sorted(at for at in positions if at >= 0)
        candidates, truth = candidates.select_pictures(shared), truth.select_pictures(shared)
    source = replace(candidates.source, has_picture_ids=truth.source.has_picture_ids)
    return replace(candidates, source=source, notes=candidates.notes + tuple(notes)), truth


def _check(
    candidates: ScoredBoxes,
    truth: Truth,
    match: PictureMatch,
    strays: list[int],
    unmet: list[int],
    policy: UnmatchedPictures | None,
) -> None:
    path = candidates.source.path or "candidates"
    has_names = any(picture.name for picture in candidates.pictures)
    index_advice = "--index names a COCO file that turns image ids into file names"
    if strays and not match.found and policy != "count":
        raise InputError(
            f"{path}: none of its pictures ({some(candidates.pictures, 3)}) is in the truth "
            f"({some(truth.pictures, 3)})" + ("" if has_names else f"; {index_advice}")
        )
    if policy is not None:
        return
    # Ids that merely count the pictures meet some numbered file names by chance.
    by_chance = match.by_number and any(picture.id in (0, 1) for picture in candidates.pictures)
    are_backgrounds = truth.source.format == "yolo" and not truth.source.lists_every_picture
    if strays and (by_chance or not are_backgrounds):
        advice = f"{index_advice}; {_CHOICE}" if match.by_number else _CHOICE
        raise InputError(f"{path}: the truth lacks {_listed(candidates, strays)}; {advice}")
    labelled = [i for i in unmet if truth.offsets[i] < truth.offsets[i + 1]]
    if labelled and candidates.pictures and candidates.source.lists_every_picture:
        raise InputError(
            f"{path}: its list of pictures lacks {_listed(truth, labelled)} of the truth; {_CHOICE}"
        )


def _listed(boxes: BoxSet, positions: list[int]) -> str:
    pictures = [boxes.pictures[position] for position in positions]
    return f"{count(len(pictures), 'picture')} ({some([p.name or p.id for p in pictures])})"


def _size(picture: Picture) -> str:
    return f"{picture.width} × {picture.height}"
