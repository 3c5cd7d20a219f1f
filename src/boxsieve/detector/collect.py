"""A detector's boxes on many pictures as one set, and truth that it can be scored against."""

from collections.abc import Sequence

import numpy as np

from boxsieve.boxes.sets import Picture, ScoredBoxes, Truth, offsets_of
from boxsieve.detector.card import Card
from boxsieve.detector.model import Found
from boxsieve.errors import InputError
from boxsieve.formats.classes import align_classes, used_labels
from boxsieve.formats.wording import some


def collect(pictures: Sequence[Picture], found: Sequence[Found], card: Card) -> ScoredBoxes:
    nothing = (np.empty((0, 4)), np.empty(0), np.empty(0, np.int64))
    boxes, scores, labels = map(np.concatenate, zip(nothing, *found, strict=True))
    return ScoredBoxes(
        pictures=pictures,
        offsets=offsets_of([len(each[1]) for each in found]),
        boxes=boxes,
        scores=scores,
        labels=labels,
        class_names=card.names,
    )


def with_classes_of(training: Truth, truth: Truth) -> Truth:
    """Renumber ``truth`` to the class ids that a detector learns from ``training``."""
    learnt = ScoredBoxes(
        pictures=training.pictures,
        offsets=training.offsets,
        boxes=training.boxes,
        labels=training.labels,
        scores=np.ones(len(training.labels)),
        class_names=training.class_names,
        source=training.source,
    )
    try:
        return align_classes(learnt, truth, {}, skip_unmatched=True)[1]
    except InputError:
        ours, theirs = (
            some([each.class_name(label) for label in used_labels(each)], 8)
            for each in (truth, training)
        )
        raise InputError(
            f"{truth.source.path}: its classes ({ours}) are not those of the training data "
            f"({theirs}); give them the same names"
        ) from None
