"""Which detection finds which target: COCO's matching, done by the core."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve import _core
from boxsieve.boxes.columns import GEOMETRIES
from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
from boxsieve.errors import InputError

COCO_THRESHOLDS = 10
COCO_IOUS = np.linspace(0.5, 0.95, COCO_THRESHOLDS)
COCO_MAX_DETECTIONS = 100
_HIGHEST_IOU = 1 - 1e-10  # rounding can leave a box's IoU with itself just below 1
_REGION, _SET_ASIDE = 1, 2  # the core's roles for a row of the truth; a target is 0


@dataclass(frozen=True, slots=True, eq=False)
class Outcomes:
    """Each detection's outcome at several IoU thresholds. Bit ``t`` of a mask is threshold ``t``.

    Attributes:
        hits: Where it found a target.
        skipped: Where it doesn't count: on an ignore region, or past the limit of detections.
        target: The row of the truth that it found at the first threshold, or -1.
        overlap: Its IoU with that target, or 0.
    """

    hits: NDArray[np.uint16]
    skipped: NDArray[np.uint16]
    target: NDArray[np.int64]
    overlap: NDArray[np.float32]

    @property
    def found(self) -> NDArray[np.bool_]:
        return self.target >= 0

    @property
    def false(self) -> NDArray[np.bool_]:
        return (self.hits | self.skipped) & 1 == 0


@dataclass(frozen=True, slots=True, eq=False)
class Matches:
    """What became of each detection and each target.

    Attributes:
        truth_row: For each detection, the row of the target that it found, or -1.
        ignored: For each detection, whether it fell on an ignore region.
        missed: For each row of the truth, whether it is a target that nothing found.
    """

    truth_row: NDArray[np.int64]
    ignored: NDArray[np.bool_]
    missed: NDArray[np.bool_]

    @property
    def hit(self) -> NDArray[np.bool_]:
        """For each detection, whether it found a target."""
        return self.truth_row >= 0

    @property
    def false(self) -> NDArray[np.bool_]:
        """For each detection, whether it is a false box."""
        return ~self.hit & ~self.ignored


def match(
    detections: ScoredBoxes,
    truth: Truth,
    thresholds: int | Sequence[float] = 1,
    limit: int | None = None,
    *,
    set_aside: NDArray[np.bool_] | None = None,
    any_class: bool = False,
    exclusive: bool = True,
) -> Outcomes:
    """Let the detections take targets in order of falling score. The pair is not checked.

    Args:
        detections: Boxes of the same pictures as the truth's.
        truth: Targets and ignore regions.
        thresholds: Rising IoUs, or how many of COCO's 0.50, 0.55, ..., 0.95.
        limit: How many detections of a class count in one picture; by default all.
        set_aside: Targets that a detection takes only if it finds no other, and then is skipped.
        any_class: Match as if all boxes had one class.
        exclusive: A target is taken only once.
    """
    ious = COCO_IOUS[:thresholds] if isinstance(thresholds, int) else np.asarray(thresholds)
    roles = truth.ignore.astype(np.uint8)
    if set_aside is not None:
        roles[set_aside & (roles != _REGION)] = _SET_ASIDE
    rows = len(detections.scores)
    return Outcomes(
        *_core.match_detections(
            GEOMETRIES.index(truth.geometry),
            _shapes(detections),
            detections.scores,
            np.zeros_like(detections.labels) if any_class else detections.labels,
            detections.offsets,
            _shapes(truth),
            np.zeros_like(truth.labels) if any_class else truth.labels,
            roles,
            truth.offsets,
            np.minimum(ious, _HIGHEST_IOU),
            min(limit or rows, rows),
            exclusive,
        )
    )


def match_boxes(detections: ScoredBoxes, truth: Truth, match_iou: float = 0.5) -> Matches:
    """Give each target to the best-scored detection that overlaps it by at least ``match_iou``.

    Every detection takes part. Matching goes by falling score, so the outcome of a detection
    stays the same when those with lower scores are removed.
    """
    if not 0 < match_iou <= 1:
        raise InputError(f"match_iou must be above 0 and at most 1, not {match_iou}")
    check_pair(detections, truth)
    outcomes = match(detections, truth, [match_iou])
    missed = ~truth.ignore
    missed[outcomes.target[outcomes.found]] = False
    return Matches(outcomes.target, outcomes.skipped > 0, missed)


def check_pair(detections: ScoredBoxes, truth: Truth) -> None:
    """Refuse sets that can't be matched with each other."""
    if [p.id for p in detections.pictures] != [p.id for p in truth.pictures]:
        raise InputError(
            "the detections and the truth must hold the same pictures in the same order: "
            "pass them through boxsieve.formats.align first"
        )
    if detections.geometry != truth.geometry:
        raise InputError(
            f"the detections' geometry is {detections.geometry}, but the truth's is "
            f"{truth.geometry}: read both with the same geometry"
        )
    if truth.geometry == "mask":
        _check_mask_sizes(detections, truth)
    for name, column in [
        ("the detections' boxes", detections.boxes),
        ("the detections' scores", detections.scores),
        ("the truth's boxes", truth.boxes),
    ]:
        if not (finite := np.isfinite(column)).all():
            raise InputError(f"{name}: row {np.argwhere(~finite)[0, 0]} is not a finite number")


def detection_limit(truth: Truth) -> int:
    """How many detections of a class count in one picture.

    COCO's 100, or for more crowded truth twice its largest crowd, rounded up to hundreds: a limit
    of just the crowd would let each false box push out a true one.
    """
    targets = ~truth.ignore
    classes, class_of_row = np.unique(truth.labels[targets], return_inverse=True)
    groups = truth.picture_of_row()[targets] * len(classes) + class_of_row
    crowd = np.unique(groups, return_counts=True)[1].max(initial=0)
    return COCO_MAX_DETECTIONS if crowd <= COCO_MAX_DETECTIONS else math.ceil(crowd / 50) * 100


def shape_areas(boxes: BoxSet) -> NDArray[np.float64]:
    """The area of each row, as the matching takes it."""
    if boxes.geometry == "mask":
        return boxes.shapes.areas().astype(np.float64)
    if boxes.geometry == "rotated":
        return boxes.shapes[:, 2] * boxes.shapes[:, 3]
    return _core.box_areas(_shapes(boxes))


def _shapes(boxes: BoxSet) -> Any:
    if boxes.geometry == "mask":
        return boxes.shapes.arrays()
    return boxes.boxes.reshape(-1, 4) if boxes.shapes is None else boxes.shapes


def _check_mask_sizes(detections: ScoredBoxes, truth: Truth) -> None:
    """pycocotools lets masks of different sizes pass as not overlapping."""
    pictures = np.concatenate([detections.picture_of_row(), truth.picture_of_row()])
    sizes = np.vstack([detections.shapes.sizes, truth.shapes.sizes])
    size_of_picture = np.zeros((len(truth.pictures), 2), np.int64)
    size_of_picture[pictures] = sizes
    for row in np.flatnonzero((sizes != size_of_picture[pictures]).any(axis=1))[:1]:
        one, other = (f"{w} × {h}" for h, w in (sizes[row], size_of_picture[pictures[row]]))
        raise InputError(
            f"{detections.source.path or 'the detections'}: picture "
            f"{str(truth.pictures[pictures[row]])!r} has masks of {one} and of {other} pixels; "
            "scale the detector's masks to the size of the truth's"
        )
