"""How good detections are: COCO's average precision, and counts at a score threshold."""

from boxsieve.evaluate.matching import Matches, match_boxes
from boxsieve.evaluate.precision import AveragePrecision, average_precision
from boxsieve.evaluate.summary import ClassResult, Evaluation, evaluate

__all__ = [
    "AveragePrecision",
    "ClassResult",
    "Evaluation",
    "Matches",
    "average_precision",
    "evaluate",
    "match_boxes",
]
