"""What the comparison before every export lets pass, and what it doesn't."""

import numpy as np
import pytest

from boxsieve import Detections
from boxsieve.export.check import ExportError, compare


def kept(rows, scores, shift=0.0):
    boxes = np.add.outer(rows, [0.0, 0, 10, 10]) + shift
    return Detections(boxes, np.array(scores), np.zeros(len(rows), int), np.array(rows))


CORE = kept([4, 2, 7], [0.9, 0.5, 0.3])


def test_a_limit_may_fall_on_either_of_two_nearly_equal_scores():
    assert compare(kept([4, 2, 7], [0.9, 0.5, 0.3]), CORE).detections == 3
    assert compare(kept([4, 2, 8], [0.9, 0.5, 0.300001]), CORE).detections == 2


@pytest.mark.parametrize(
    ("exported", "words"),
    [
        (kept([4, 2], [0.9, 0.5]), "other boxes"),
        (kept([4, 3, 7], [0.9, 0.5, 0.3]), "other boxes"),
        (kept([4, 2, 8], [0.9, 0.5, 0.31]), "other boxes"),
        (kept([4, 2, 8], [0.9, 0.5, 0.1]), "other boxes"),
        (kept([4, 2, 8], [0.9, 0.5, np.nan]), "other boxes"),
        (kept([4, 7, 2], [0.9, 0.3, 0.5]), "order of score"),
        (kept([4, 2, 7], [0.9, 0.501, 0.3]), "a score differs"),
        (kept([4, 2, 7], [0.9, 0.5, 0.3], shift=0.01), "a box differs"),
    ],
)
def test_any_other_difference_is_refused(exported, words):
    with pytest.raises(ExportError, match=words):
        compare(exported, CORE)
