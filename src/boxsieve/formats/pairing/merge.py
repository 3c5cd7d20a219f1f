"""Several models' candidates as one set."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count as counter

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.class_names import pair_by_name
from boxsieve.boxes.sets import Picture, ScoredBoxes
from boxsieve.errors import InputError
from boxsieve.formats.pairing.classes import relabelled, used_labels
from boxsieve.formats.pairing.locate import completed, in_pixels
from boxsieve.formats.pairing.pictures import match_pictures
from boxsieve.formats.wording import some


def merge(sets: Sequence[ScoredBoxes]) -> tuple[ScoredBoxes, NDArray[np.int64]]:
    """All the sets' boxes by picture, and for each row the position of the set that it came from.

    Pictures and classes meet by name, or by id where there are no names. Ids follow the first set.
    """
    if len({each.relative for each in sets if len(each.scores)}) > 1:
        sets = [in_pixels(each) for each in sets]
    first = next((each for each in sets if len(each.scores)), sets[0])
    pictures, names = list(first.pictures), dict(first.class_names)
    owners, parts = [], []
    for each in sets:
        positions = range(len(pictures)) if each is first else _add_pictures(each, first, pictures)
        owners.append(np.array(positions, np.int64)[each.picture_of_row()])
        parts.append(each if each is first else _add_classes(each, first, names))
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    counts = np.bincount(owner, minlength=len(pictures))
    merged = replace(
        ScoredBoxes.concat(parts).take(order, counts, pictures),
        class_names=names,
        relative=first.relative,
        source=first.source,
    )
    return merged, np.repeat(np.arange(len(sets)), [len(each.scores) for each in sets])[order]


def _add_pictures(boxes: ScoredBoxes, first: ScoredBoxes, pictures: list[Picture]) -> list[int]:
    share_ids = boxes.source.has_picture_ids and first.source.has_picture_ids
    match = match_pictures(boxes.pictures, pictures, share_ids=share_ids)
    if len(boxes.scores) and (not match.found or (match.by_number and -1 in match.positions)):
        raise InputError(
            f"{boxes.source.path}: its pictures ({some(boxes.pictures, 3)}) are not those of "
            f"{first.source.path} ({some(first.pictures, 3)}); --index names a COCO file that "
            "turns image ids into file names"
        )
    taken = {picture.id for picture in pictures}
    free_ids = (number for number in counter(len(pictures) + 1) if number not in taken)
    positions = []
    for picture, at in zip(boxes.pictures, match.positions, strict=True):
        positions.append(len(pictures) if at < 0 else at)
        if at >= 0:
            pictures[at] = completed(pictures[at], picture)
        else:
            keeps_id = share_ids and picture.id not in taken
            pictures.append(picture if keeps_id else replace(picture, id=next(free_ids)))
            taken.add(pictures[-1].id)
    return positions


def _add_classes(boxes: ScoredBoxes, first: ScoredBoxes, names: dict[int, str]) -> ScoredBoxes:
    if not len(boxes.scores):
        return boxes
    if not (boxes.class_names and names):
        if boxes.source.class_ids != first.source.class_ids:
            raise InputError(
                f"{boxes.source.path} and {first.source.path} may number their classes "
                "differently; name the ids with --names or --index"
            )
        return boxes
    pairs = pair_by_name(boxes.class_names, names)
    for label in used_labels(boxes):
        if label not in pairs:
            pairs[label] = max(names) + 1
            names[pairs[label]] = boxes.class_name(label)
    return relabelled(boxes, pairs, names)
