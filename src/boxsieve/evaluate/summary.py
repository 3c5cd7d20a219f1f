"""Everything that ``boxsieve eval`` reports."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.evaluate.matching import match_boxes
from boxsieve.evaluate.precision import average_precision


@dataclass(frozen=True, slots=True, kw_only=True)
class Counts:
    """The outcome at a score threshold. Precision or recall is 0 where it would be 0 / 0."""

    targets: int
    found: int
    misses: int
    false_boxes: int
    precision: float
    recall: float


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassResult(Counts):
    """One class. It has no AP if it has no targets."""

    label: int
    name: str
    ap: float | None
    ap50: float | None
    ap75: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation(Counts):
    """AP over all scores, from 0 to 1, and counts among the scores above ``score_threshold``."""

    ap: float
    ap50: float
    ap75: float
    max_detections: int
    score_threshold: float
    match_iou: float
    pictures: int
    misses_per_picture: float
    false_boxes_per_picture: float
    classes: tuple[ClassResult, ...]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, AP first."""
        return {"ap": self.ap, "ap50": self.ap50, "ap75": self.ap75} | asdict(self)


def evaluate(
    detections: ScoredBoxes,
    truth: Truth,
    *,
    score_threshold: float = 0.25,
    match_iou: float = 0.5,
    max_detections: int | None = None,
) -> Evaluation:
    """Score detections against truth.

    Args:
        detections: Final boxes.
        truth: The same pictures and class ids, as :func:`boxsieve.formats.align` gives them.
        score_threshold: Precision, recall and the counts take the scores above this. AP takes all.
        match_iou: The least overlap at which a detection finds a target, for the counts.
        max_detections: How many detections of a class in one picture count towards AP. By default
            COCO's 100, or more if the truth is more crowded. The counts have no limit.
    """
    if not math.isfinite(score_threshold):
        raise InputError(f"score_threshold must be a finite number, not {score_threshold}")
    precision = average_precision(detections, truth, max_detections=max_detections)
    confident = detections.select(detections.scores > score_threshold)
    matches = match_boxes(confident, truth, match_iou)
    outcomes = (
        confident.labels[matches.hit],
        truth.labels[matches.missed],
        confident.labels[matches.false],
    )
    classes = tuple(
        ClassResult(
            label=label,
            name=truth.class_names.get(label) or detections.class_name(label),
            ap=precision.per_class.get(label),
            ap50=precision.per_class50.get(label),
            ap75=precision.per_class75.get(label),
            **_counts(*(int((labels == label).sum()) for labels in outcomes)),
        )
        for label in np.unique(np.concatenate(outcomes)).tolist()
    )
    found, misses, false_boxes = map(len, outcomes)
    return Evaluation(
        ap=precision.ap,
        ap50=precision.ap50,
        ap75=precision.ap75,
        max_detections=precision.max_detections,
        score_threshold=score_threshold,
        match_iou=match_iou,
        pictures=len(truth.pictures),
        misses_per_picture=misses / len(truth.pictures),
        false_boxes_per_picture=false_boxes / len(truth.pictures),
        classes=classes,
        **_counts(found, misses, false_boxes),
    )


def _counts(found: int, misses: int, false_boxes: int) -> dict[str, Any]:
    return {
        "targets": found + misses,
        "found": found,
        "misses": misses,
        "false_boxes": false_boxes,
        "precision": found / max(found + false_boxes, 1),
        "recall": found / max(found + misses, 1),
    }
