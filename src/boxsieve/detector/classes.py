"""Truth that a detector in training can be scored against."""

import numpy as np

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.formats.pairing.classes import align_classes, used_labels
from boxsieve.formats.wording import some
from boxsieve.output import notify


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
        paired = align_classes(learnt, truth, {}, skip_unmatched=True)[1]
    except InputError:
        ours, theirs = (
            some([each.class_name(label) for label in used_labels(each)], 8)
            for each in (truth, training)
        )
        raise InputError(
            f"{truth.source.path}: its classes ({ours}) are not those of the training data "
            f"({theirs}); give them the same names"
        ) from None
    targets = paired.labels[~paired.ignore]
    if unlearnt := np.setdiff1d(targets, training.labels[~training.ignore]).tolist():
        names = some([*map(paired.class_name, unlearnt)])
        notify(
            f"{truth.source.path}: the training data has no {names}, so those targets count as "
            "missed; if it has them under another name, give both the same"
        )
    return paired
