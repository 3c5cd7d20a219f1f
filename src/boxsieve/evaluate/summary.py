"""Everything that ``boxsieve eval`` reports."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.evaluate.matching import match_boxes
from boxsieve.evaluate.mistakes import (
    FALSE_KINDS,
    Confusion,
    ErrorKinds,
    ScoreBin,
    confusion_matrix,
    false_kinds,
    reliability,
)
from boxsieve.evaluate.precision import RankedPair, SizeResult
from boxsieve.suppress.settings import Setting

ScoreThreshold = float | Mapping[Any, float]
SCORE_THRESHOLD = Setting(0.25, "", per_class=True, name="score_threshold")


@dataclass(frozen=True, slots=True, kw_only=True)
class Counts:
    """The outcome at a score threshold. Precision or recall is 0 where it would be 0 / 0."""

    targets: int
    found: int
    misses: int
    false_boxes: int
    precision: float
    recall: float
    f1: float
    errors: ErrorKinds
    count_error: float
    count_bias: float


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassResult(Counts):
    """One class. It has no AP if it has no targets."""

    label: int
    name: str
    ap: float | None
    ap50: float | None
    ap75: float | None
    score_threshold: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation(Counts):
    """AP over all scores, from 0 to 1, and counts among the scores above ``score_threshold``.

    Attributes:
        errors: The false boxes by kind, and the misses.
        count_error: By how many objects a picture's count is off, on average. Each class is
            counted on its own, and the differences are added up.
        count_bias: Boxes less targets, a picture.
        bad_pictures: Pictures with a target, which pass/fail inspection must reject.
        missed_bad_pictures: Those of them without any box.
        good_pictures: Pictures without a target.
        rejected_good_pictures: Those of them with a box.
        classes: Each class that has a target or a counted box.
        sizes: AP of COCO's small, medium and large targets.
        confusion: The cells of the confusion matrix that are not 0.
        reliability: How often detections are right, for each tenth of score. It takes all scores.
    """

    ap: float
    ap50: float
    ap75: float
    max_detections: int
    score_threshold: ScoreThreshold
    match_iou: float
    pictures: int
    misses_per_picture: float
    false_boxes_per_picture: float
    bad_pictures: int
    missed_bad_pictures: int
    good_pictures: int
    rejected_good_pictures: int
    classes: tuple[ClassResult, ...]
    sizes: tuple[SizeResult, ...]
    confusion: tuple[Confusion, ...]
    reliability: tuple[ScoreBin, ...]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, AP first."""
        return {"ap": self.ap, "ap50": self.ap50, "ap75": self.ap75} | asdict(self)


def evaluate(
    detections: ScoredBoxes,
    truth: Truth,
    *,
    score_threshold: ScoreThreshold = SCORE_THRESHOLD.default,
    match_iou: float = 0.5,
    max_detections: int | None = None,
) -> Evaluation:
    """Score detections against truth, by the overlap of the shapes that the two sets hold.

    Args:
        detections: Final boxes.
        truth: The same pictures and class ids, as :func:`boxsieve.formats.align` gives them.
        score_threshold: Precision, recall and the counts take the scores above this. AP takes all.
            It can differ by class, named by id or name: ``{"person": 0.4, "default": 0.3}``.
        match_iou: The least overlap at which a detection finds a target, for the counts.
        max_detections: How many detections of a class in one picture count towards AP. By default
            COCO's 100, or more if the truth is more crowded. The counts have no limit.
    """
    names = {**detections.class_names, **{k: v for k, v in truth.class_names.items() if v}}
    threshold = _checked_threshold(score_threshold, names)
    ranked = RankedPair(detections, truth, max_detections)
    precision = ranked.average_precision()
    matches = match_boxes(detections, truth, match_iou)

    # A class's boxes are matched best first, so dropping its weaker ones changes no other match.
    counted = (
        detections.scores > class_thresholds(threshold, detections.labels)
    ) & ~matches.ignored
    hit = counted & matches.hit
    is_missed = ~truth.ignore
    is_missed[matches.truth_row[hit]] = False
    false_boxes, missed = detections.select(counted & ~hit), truth.select(is_missed)
    classes = np.union1d(ranked.classes, false_boxes.labels)
    table = _class_table(classes, detections.labels[hit], false_boxes, missed, truth, match_iou)

    pictures = len(truth.pictures)
    total = _counts(table.sum(axis=0).tolist(), pictures)
    is_bad = np.bincount(truth.picture_of_row(), ~truth.ignore, pictures) > 0
    is_rejected = np.bincount(detections.picture_of_row(), counted, pictures) > 0
    return Evaluation(
        ap=precision.ap,
        ap50=precision.ap50,
        ap75=precision.ap75,
        max_detections=precision.max_detections,
        score_threshold=threshold,
        match_iou=match_iou,
        pictures=pictures,
        misses_per_picture=total["misses"] / pictures,
        false_boxes_per_picture=total["false_boxes"] / pictures,
        bad_pictures=int(is_bad.sum()),
        missed_bad_pictures=int((is_bad & ~is_rejected).sum()),
        good_pictures=int((~is_bad).sum()),
        rejected_good_pictures=int((~is_bad & is_rejected).sum()),
        classes=tuple(
            ClassResult(
                label=label,
                name=names.get(label, str(label)),
                ap=precision.per_class.get(label),
                ap50=precision.per_class50.get(label),
                ap75=precision.per_class75.get(label),
                score_threshold=own_threshold,
                **_counts(row, pictures),
            )
            for label, own_threshold, row in zip(
                classes.tolist(),
                class_thresholds(threshold, classes).tolist(),
                table.tolist(),
                strict=True,
            )
        ),
        sizes=ranked.by_size(),
        confusion=confusion_matrix(detections.labels[hit], false_boxes, missed, match_iou),
        reliability=reliability(detections.scores, matches),
        **total,
    )


def class_thresholds(threshold: ScoreThreshold, labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """The threshold of each label, from one number or from class ids and ``"default"``."""
    if not isinstance(threshold, Mapping):
        return np.full(len(labels), float(threshold))
    classes, class_of_row = np.unique(labels, return_inverse=True)
    own = [threshold.get(label, threshold["default"]) for label in classes.tolist()]
    return np.array(own, dtype=np.float64)[class_of_row]


def _checked_threshold(given: ScoreThreshold, names: Mapping[int, str]) -> ScoreThreshold:
    if isinstance(given, Mapping):
        ids = {name: label for label, name in names.items() if name != "default"}
        given = {ids.get(key, key): value for key, value in given.items()}
    try:
        threshold = SCORE_THRESHOLD.checked(given)
    except ValueError as error:
        raise InputError(str(error)) from None
    if isinstance(threshold, Mapping):
        return {"default": SCORE_THRESHOLD.default, **threshold}
    return threshold


def _class_table(
    classes: NDArray[np.int64],
    hit_labels: NDArray[np.int64],
    false_boxes: ScoredBoxes,
    missed: Truth,
    truth: Truth,
    match_iou: float,
) -> NDArray[np.int64]:
    """For each class: the targets found, the counting errors, and the fields of ``ErrorKinds``."""
    hits, false, misses = (
        np.searchsorted(classes, labels)
        for labels in (hit_labels, false_boxes.labels, missed.labels)
    )
    # In one picture, a class's count is off by its false boxes less its misses.
    pictures = np.concatenate([false_boxes.picture_of_row(), missed.picture_of_row()])
    cells, cell_of_row = np.unique(
        pictures * len(classes) + np.concatenate([false, misses]), return_inverse=True
    )
    surplus = np.bincount(cell_of_row, np.repeat([1, -1], [len(false), len(misses)]))
    miscounts = np.bincount(cells % len(classes), np.abs(surplus), len(classes))
    kinds = false_kinds(false_boxes, truth, match_iou)
    found, *errors = (
        np.bincount(lanes, minlength=len(classes))
        for lanes in (hits, *(false[kinds == kind] for kind in range(len(FALSE_KINDS))), misses)
    )
    return np.column_stack([found, miscounts, *errors]).astype(np.int64)


def _counts(row: list[int], pictures: int) -> dict[str, Any]:
    found, miscounts, *kinds, misses = row
    false_boxes = sum(kinds)
    return {
        "targets": found + misses,
        "found": found,
        "misses": misses,
        "false_boxes": false_boxes,
        "precision": found / max(found + false_boxes, 1),
        "recall": found / max(found + misses, 1),
        "f1": 2 * found / max(2 * found + false_boxes + misses, 1),
        "errors": ErrorKinds(*row[2:]),
        "count_error": miscounts / pictures,
        "count_bias": (false_boxes - misses) / pictures,
    }
