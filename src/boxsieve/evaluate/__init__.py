"""How good detections are: COCO's average precision, and the errors at a score threshold."""

from boxsieve.evaluate.matching import Matches, match_boxes
from boxsieve.evaluate.mistakes import Confusion, ErrorKinds, ScoreBin
from boxsieve.evaluate.precision import AveragePrecision, SizeResult, average_precision
from boxsieve.evaluate.summary import ClassResult, Evaluation, evaluate

__all__ = [
    "AveragePrecision",
    "ClassResult",
    "Confusion",
    "ErrorKinds",
    "Evaluation",
    "Matches",
    "ScoreBin",
    "SizeResult",
    "average_precision",
    "evaluate",
    "match_boxes",
]
