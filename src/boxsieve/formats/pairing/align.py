"""Making candidates and truth meet, whatever their formats."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count as counter

import numpy as np

from boxsieve.boxes.sets import BoxSet, Picture, ScoredBoxes, Truth
from boxsieve.choices import SizeMismatch, UnmatchedPictures, check_choice
from boxsieve.errors import InputError
from boxsieve.formats.pairing import classes
from boxsieve.formats.pairing.classes import CLASS_KEYS, ClassMap, align_classes
from boxsieve.formats.pairing.keys import Pairing, neighbouring_pairings, parse_pairing
from boxsieve.formats.pairing.locate import BY_NUMBER, completed, in_pixels, moved_to, unsized
from boxsieve.formats.pairing.picture_numbers import PICTURE_KEYS, PictureNumbers
from boxsieve.formats.pairing.pictures import PictureMatch, match_pictures
from boxsieve.formats.pairing.rivals import rival_for_classes, rival_for_pictures
from boxsieve.formats.pairing.sizes import with_sizes_of
from boxsieve.formats.wording import count, some

_CHOICE = (
    "--unmatched-pictures skip scores only the pictures that both have, "
    "and --unmatched-pictures count scores all"
)
_OTHER_SPLIT = "are they of another split? For a data.yaml, --split chooses one"


def align(
    candidates: ScoredBoxes,
    truth: Truth,
    *,
    class_map: ClassMap | None = None,
    unmatched_pictures: UnmatchedPictures | None = None,
    skip_unmatched_classes: bool = False,
    allow_relative: bool = False,
    pair_pictures: str | None = None,
    pair_classes: str | None = None,
    size_mismatch: SizeMismatch | None = None,
) -> tuple[ScoredBoxes, Truth]:
    """Give both sets the same pictures in the same order, and the same class ids.

    Pictures and classes meet by name, and by id where a side has no names. The pictures keep the
    truth's ids and the classes the candidates'. What doesn't meet is named, in an error or in the
    candidates' ``notes``. If the boxes plainly fit another pairing better, that is an error too.

    Args:
        candidates: Or detections.
        truth: The labels of the same pictures.
        class_map: From a class of the candidates to one of the truth, each by id or by name.
        unmatched_pictures: For pictures that only one side has: ``"skip"`` them, or ``"count"``
            their candidates as false and their targets as missed.
        skip_unmatched_classes: Leave out candidates of classes that the truth lacks.
        allow_relative: If both sides are fractions of pictures of unknown size, leave them so.
            IoU, and so AP, is the same either way.
        pair_pictures: What the detector's number of a picture is in the truth: ``"name"``,
            ``"id"``, ``"number"``, ``"order"`` or ``"sorted"``, with any offset, as in ``"id+1"``.
        pair_classes: Likewise for its class ids: ``"name"``, ``"id"``, ``"order"``, ``"sorted"``,
            ``"coco80"`` or ``"coco91"``.
        size_mismatch: Where the two sides state different sizes of a picture: ``"scale"`` the
            candidates to the truth's. With any other value they stay as they are.
    """
    check_choice("unmatched_pictures", unmatched_pictures, UnmatchedPictures)
    check_choice("size_mismatch", size_mismatch, SizeMismatch)
    of_pictures = parse_pairing(pair_pictures, list(PICTURE_KEYS), "--pair-pictures")
    of_classes = parse_pairing(pair_classes, list(CLASS_KEYS), "--pair-classes")
    match = _match(candidates, truth, of_pictures)
    if of_pictures is None:
        _refuse_rival_pictures(candidates, truth, match, unmatched_pictures)
    elif of_pictures.key != "name" and candidates.source.format == "coco-results":
        # Their names and sizes came from an index, by another pairing.
        candidates = replace(candidates, pictures=[Picture(p.id) for p in candidates.pictures])
    candidates = with_sizes_of(candidates, truth, match.positions, size_mismatch)
    candidates, truth = _align_pictures(candidates, truth, match, unmatched_pictures)
    stay_relative = candidates.relative and truth.relative and allow_relative
    if not (stay_relative and (unsized(candidates) or unsized(truth))):
        candidates, truth = in_pixels(candidates), in_pixels(truth)
    told = classes.told_pairs(candidates, truth, class_map)
    if of_classes is None:
        _refuse_rival_classes(candidates, truth, told, skip_unmatched_classes)
    return align_classes(candidates, truth, told, skip_unmatched_classes, of_classes)


def _match(candidates: ScoredBoxes, truth: Truth, pairing: Pairing | None) -> PictureMatch:
    share_ids = candidates.source.has_picture_ids and truth.source.has_picture_ids
    if pairing is None or pairing == Pairing("name"):
        share_ids = share_ids and pairing is None
        return match_pictures(candidates.pictures, truth.pictures, share_ids=share_ids)
    return PictureMatch(PictureNumbers(candidates, truth).positions(pairing).tolist())


def _refuse_rival_pictures(
    candidates: ScoredBoxes, truth: Truth, match: PictureMatch, policy: UnmatchedPictures | None
) -> None:
    present = np.array(match.positions, np.int64)
    if not (rival := rival_for_pictures(candidates, truth, present)):
        return
    better = _match(candidates, truth, rival.pairing)
    leaves_some = _error(_align_pictures, candidates, truth, better, policy)
    advice = rival.advice(" --unmatched-pictures skip" if leaves_some else "")
    if not match.found:
        advice += ", or --index with the COCO file that the detector was run on"
    same = (
        f"--pair-pictures {key}"
        for key in PICTURE_KEYS
        if _match(candidates, truth, Pairing(key)).positions == match.positions
    )
    error = _error(_align_pictures, candidates, truth, match, policy)
    raise _refusal(candidates, "pictures", error, advice, same)


def _refuse_rival_classes(
    candidates: ScoredBoxes, truth: Truth, told: dict[int, int], skip: bool
) -> None:
    present: dict[int, int] = {}
    with suppress(InputError):  # it is raised again, unless the boxes have better advice
        present = classes.pair_classes(candidates, truth, told)
    if not (rival := rival_for_classes(candidates, truth, present, told)):
        return
    mapped = {**told, **rival.class_map}
    leaves_some = _error(align_classes, candidates, truth, mapped, skip, rival.pairing)
    advice = rival.advice(" --skip-unmatched-classes" if leaves_some else "")
    if rival.pairing:
        advice += ", or pair them one by one with --class-map"
    same = (
        f"--pair-classes {pairing}"
        for pairing in neighbouring_pairings(list(CLASS_KEYS))
        if classes.pair_classes(candidates, truth, told, pairing) == present
    )
    error = _error(align_classes, candidates, truth, told, skip)
    raise _refusal(candidates, "classes", error, advice, same)


def _refusal(
    candidates: ScoredBoxes, what: str, error: str | None, advice: str, same: Iterator[str]
) -> InputError:
    """``error`` is what the present pairing would end in anyway, and ``same`` spells it out."""
    if error:
        return InputError(f"{error.partition('; ')[0]}. The boxes {advice}")
    if option := next(same, None):
        advice += f". If they are paired right, give {option}"
    return InputError(
        f"{candidates.source.path or 'candidates'}: its {what} seem wrongly paired with the "
        f"truth's. The boxes {advice}"
    )


def _error(function: Callable[..., object], *arguments: object) -> str | None:
    try:
        function(*arguments)
    except InputError as error:
        return str(error)
    return None


def _align_pictures(
    candidates: ScoredBoxes, truth: Truth, match: PictureMatch, policy: UnmatchedPictures | None
) -> tuple[ScoredBoxes, Truth]:
    positions = list(match.positions)
    counts = np.diff(candidates.offsets)
    strays = [i for i, at in enumerate(positions) if at < 0 and counts[i]]
    unmet = sorted(set(range(len(truth.pictures))).difference(positions))
    _check(candidates, truth, match, strays, unmet, policy)

    notes = [f"{candidates.source.path}: {BY_NUMBER}"] if match.by_number and match.found else []
    pictures = list(truth.pictures)
    for picture, at in zip(candidates.pictures, positions, strict=True):
        if at >= 0:
            pictures[at] = completed(pictures[at], picture)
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
            f"({some(truth.pictures, 3)}); {_OTHER_SPLIT if has_names else index_advice}"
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
