"""COCO's matching and average precision. The only module that knows hotcoco."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import hotcoco
import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
from boxsieve.errors import InputError

COCO_MAX_DETECTIONS = 100
_AT_50, _AT_75 = 0, 5  # places in COCO's thresholds 0.50, 0.55, ..., 0.95


@dataclass(frozen=True, slots=True)
class AveragePrecision:
    """COCO's AP from 0 to 1: means over the classes that have targets, and each one's own."""

    ap: float
    ap50: float
    ap75: float
    per_class: Mapping[int, float]
    per_class50: Mapping[int, float]
    per_class75: Mapping[int, float]
    max_detections: int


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


def detection_limit(truth: Truth) -> int:
    """How many detections of a class count in one picture.

    COCO's 100, or for more crowded truth twice its largest crowd, rounded up to hundreds: a limit
    of just the crowd would let each false box push out a true one.
    """
    targets = truth.select(~truth.ignore)
    classes, class_of_row = np.unique(targets.labels, return_inverse=True)
    groups = targets.picture_of_row() * len(classes) + class_of_row
    crowd = np.unique(groups, return_counts=True)[1].max(initial=0)
    return COCO_MAX_DETECTIONS if crowd <= COCO_MAX_DETECTIONS else math.ceil(crowd / 50) * 100


def average_precision(
    detections: ScoredBoxes, truth: Truth, *, max_detections: int | None = None
) -> AveragePrecision:
    """COCO's AP of a pair from :func:`boxsieve.formats.align`.

    Args:
        detections: Final boxes.
        truth: The same pictures in the same order, with the same class ids.
        max_detections: Per picture and class. By default, :func:`detection_limit`.
    """
    if max_detections is not None and max_detections < 1:
        raise InputError(f"max_detections must be at least 1, not {max_detections}")
    if truth.ignore.all():
        raise InputError(f"{truth.source.path or 'the truth'}: no targets, so AP is undefined")
    limit = max_detections or detection_limit(truth)
    evaluator, classes = _run(detections, truth, limit)
    evaluator.accumulate()
    curves = np.asarray(evaluator.eval["precision"])[..., 0, 0]  # threshold, recall, class
    has_targets = curves[0, 0] >= 0
    table = curves.mean(axis=1)[:, has_targets]
    labels = classes[has_targets].tolist()
    columns = (table.mean(axis=0), table[_AT_50], table[_AT_75])
    ap, ap50, ap75 = (float(column.mean()) for column in columns)
    each, each50, each75 = (dict(zip(labels, column.tolist(), strict=True)) for column in columns)
    return AveragePrecision(ap, ap50, ap75, each, each50, each75, limit)


def match_boxes(detections: ScoredBoxes, truth: Truth, match_iou: float = 0.5) -> Matches:
    """Give each target to the best-scored detection that overlaps it by at least ``match_iou``.

    Every detection takes part. Matching goes by falling score, so the outcome of a detection
    stays the same when those with lower scores are removed.
    """
    if not 0 < match_iou <= 1:
        raise InputError(f"match_iou must be above 0 and at most 1, not {match_iou}")
    evaluator, _ = _run(detections, truth, max(len(detections.scores), 1), match_iou)
    truth_row = np.full(len(detections.scores), -1)
    ignored = np.zeros(len(detections.scores), dtype=bool)
    for group in evaluator.eval_imgs:
        if group and len(group["dtIds"]):
            rows = np.asarray(group["dtIds"], dtype=np.int64) - 1
            truth_row[rows] = np.asarray(group["dtMatches"][0], dtype=np.int64) - 1
            ignored[rows] = group["dtIgnore"][0]
    truth_row[ignored] = -1
    missed = ~truth.ignore
    missed[truth_row[truth_row >= 0]] = False
    return Matches(truth_row, ignored, missed)


def _run(
    detections: ScoredBoxes, truth: Truth, limit: int, match_iou: float | None = None
) -> tuple[Any, NDArray[np.int64]]:
    """Match the boxes, under ids from 1 up: annotation id 0 would read as "no match"."""
    if [p.id for p in detections.pictures] != [p.id for p in truth.pictures]:
        raise InputError(
            "the detections and the truth must hold the same pictures in the same order: "
            "pass them through boxsieve.formats.align first"
        )
    classes = np.union1d(truth.labels, np.unique(detections.labels))
    image_ids = _image_ids(truth)
    known = hotcoco.COCO.from_arrays(
        [{"id": i, "width": 1, "height": 1} for i in range(1, len(image_ids) + 1)],
        [{"id": i, "name": str(i)} for i in range(1, len(classes) + 1)],
        image_ids[truth.picture_of_row()],
        np.searchsorted(classes, truth.labels) + 1,
        _xywh(truth),
        ids=np.arange(1, len(truth.labels) + 1),
        iscrowd=truth.ignore,
    )
    found = known.load_res(
        np.column_stack(
            [
                image_ids[detections.picture_of_row()],
                _xywh(detections),
                detections.scores,
                np.searchsorted(classes, detections.labels) + 1,
            ]
        )
    )
    evaluator = hotcoco.COCOeval(known, found, "bbox")
    evaluator.params.max_dets = [limit]
    evaluator.params.area_rng = [[0, math.inf]]
    evaluator.params.area_rng_lbl = ["all"]
    if match_iou is not None:
        evaluator.params.iou_thrs = [match_iou]
    evaluator.evaluate()
    return evaluator, classes


def _image_ids(truth: Truth) -> NDArray[np.int64]:
    """Ranks of the pictures' ids, because pycocotools breaks ties of score in that order."""
    keys = [(isinstance(picture.id, str), picture.id) for picture in truth.pictures]
    ranks = np.empty(len(keys), dtype=np.int64)
    ranks[sorted(range(len(keys)), key=keys.__getitem__)] = np.arange(1, len(keys) + 1)
    return ranks


def _xywh(boxes: BoxSet) -> NDArray[np.float64]:
    corners = np.asarray(boxes.boxes, dtype=np.float64).reshape(-1, 4)
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
