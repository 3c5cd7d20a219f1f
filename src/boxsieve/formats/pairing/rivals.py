"""The other pairings that real tools give rise to, and the words for one that fits better."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
from boxsieve.formats.pairing.classes import CLASS_KEYS, COCO_IDS, class_title, pairs_under
from boxsieve.formats.pairing.evidence import Comparison, Evidence, Positions
from boxsieve.formats.pairing.keys import Pairing, neighbouring_pairings
from boxsieve.formats.pairing.picture_numbers import PICTURE_KEYS, PictureNumbers
from boxsieve.formats.wording import count, quote

_PICTURES_FOR_A_MAP = 5000


class Rival(NamedTuple):
    """A better pairing: what it means, the option for it, and how the two did on a sample."""

    meaning: str
    option: str
    comparison: Comparison
    pairing: Pairing | None = None
    class_map: Mapping[int, int] = {}

    def advice(self, more_options: str) -> str:
        present, rival, _ = self.comparison
        gain = f"find {count(rival, 'target')} instead of {present:,}"
        if rival < 1.5 * present:
            gain = "fit their targets better in nearly every picture"
        return f"of a sample {gain} if {self.meaning}: give {self.option}{more_options}"


def rival_for_pictures(candidates: ScoredBoxes, truth: Truth, present: Positions) -> Rival | None:
    evidence, numbers = Evidence(candidates, truth), PictureNumbers(candidates, truth)
    rivals, tried = [], {present.tobytes()}
    for pairing in neighbouring_pairings(list(PICTURE_KEYS)):
        positions = numbers.positions(pairing)
        if pairing == Pairing("name") or positions.tobytes() in tried:
            continue
        tried.add(positions.tobytes())
        if comparison := evidence.against_pictures(present, positions):
            own = int(np.argmax((positions >= 0) & (positions != present)))
            ours, theirs = candidates.pictures[own], truth.pictures[positions[own]]
            by_id = candidates.source.has_picture_ids and pairing.key != "name"
            meaning = (
                f"{_plus(pairing, 'the image id' if by_id else 'the number in the name')} is "
                f"{PICTURE_KEYS[pairing.key]} ({quote(ours.id if by_id else ours)} is "
                f"{quote(theirs)})"
            )
            rivals.append(Rival(meaning, f"--pair-pictures {pairing}", comparison, pairing))
    return max(rivals, key=lambda rival: rival.comparison.merit, default=None)


def rival_for_classes(
    candidates: ScoredBoxes, truth: Truth, present: Mapping[int, int], told: Mapping[int, int]
) -> Rival | None:
    """For two sets with the same pictures. What the user has ``told`` is not in doubt."""
    evidence = Evidence(candidates, truth)
    sample = evidence.classes()
    has_own_names = bool(candidates.class_names) and candidates.source.format not in (
        "coco-results",
        "yolo",
    )
    finds_some = any(present.get(ours) == theirs for ours, theirs in sample.confusion)

    def is_in_doubt(pairs: Mapping[int, int], least: int) -> bool:
        # One class taken for another is the detector's own mistake, and so are the boxes of
        # classes that the truth lacks.
        moved = sample.moved(present, pairs)
        return len(moved) >= least and not (finds_some and moved.isdisjoint(present))

    rivals = []
    is_numbered = candidates.source.class_ids != "invented" and not told
    pairings = neighbouring_pairings(list(CLASS_KEYS))
    if len(COCO_IDS) not in (len(candidates.class_names), len(truth.class_names)):
        # COCO's first ids count from 1 too, so of equal rivals they are the least likely.
        pairings.sort(key=lambda pairing: pairing.key.startswith("coco"))
    for pairing in pairings if is_numbered else ():
        pairs = pairs_under(pairing, candidates, truth)
        if is_in_doubt(pairs, 1 + has_own_names) and (result := sample.against(present, pairs)):
            moved = sorted(sample.moved(present, pairs).intersection(pairs))
            meaning = (
                f"{_plus(pairing, 'the class id')} is {CLASS_KEYS[pairing.key]} "
                f"({_examples(moved, pairs, truth)})"
            )
            rivals.append(Rival(meaning, f"--pair-classes {pairing}", result, pairing))
    best = max(rivals, key=lambda rival: rival.comparison.merit, default=None)

    pairs = {**present, **sample.likeliest(told)}
    result = sample.against(present, pairs, is_fitted=True)
    # A pairing that is fitted to the boxes always gains a little from the detector's mistakes.
    if not result or not is_in_doubt(pairs, 2):
        return best
    if best and result.merit < 1.1 * best.comparison.merit:
        return best
    pairs = evidence.classes(_PICTURES_FOR_A_MAP).likeliest(told)
    moved = [label for label in pairs if pairs[label] != present.get(label)]
    listed = moved if candidates.class_names and truth.class_names else list(pairs)
    words = (f"{_word(candidates, label)}={_word(truth, pairs[label])}" for label in listed)
    return Rival(
        f"the classes are in another order ({_examples(moved, pairs, truth)})",
        f"the detector's names in its own order, or --class-map {','.join(words)}",
        result,
        class_map={label: pairs[label] for label in listed},
    )


def _plus(pairing: Pairing, number: str) -> str:
    change = f" {'plus' if pairing.offset > 0 else 'minus'} {abs(pairing.offset)}"
    return number + change * bool(pairing.offset)


def _examples(labels: list[int], pairs: Mapping[int, int], truth: Truth) -> str:
    return ", ".join(f"{label} is {class_title(truth, pairs[label])}" for label in labels[:3])


def _word(boxes: BoxSet, label: int) -> str:
    """A class as ``--class-map`` takes it, in a form that needs no quotes."""
    name = boxes.class_name(label)
    is_unique = list(boxes.class_names.values()).count(name) == 1
    return name if is_unique and re.fullmatch(r"\w[\w.-]*", name) else str(label)
