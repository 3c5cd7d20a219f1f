"""Arrays that the core casts for itself give what their plain copies give."""

import numpy as np
import pytest
import scenes
from numpy.testing import assert_equal

from boxsieve import Recipe, WeightedNMS

RECIPE = Recipe([WeightedNMS()])


@pytest.mark.parametrize(
    ("box_type", "score_type", "label_type", "working"),
    [
        ("f4", "f4", "f4", "f4"),
        ("f2", ">f4", "i4", "f4"),
        ("f4", "f8", "u1", "f8"),
        ("i2", "f4", "f2", "f8"),
        (">f8", "i8", "u8", "f8"),
    ],
)
def test_columns_of_any_type_and_stride(box_type, score_type, label_type, working):
    boxes, scores, _ = scenes.make(count=60)
    table = np.c_[boxes, scores * 50, np.arange(60) % 3]
    given = table.astype(box_type)[:, :4], table.astype(score_type)[:, 4]
    labels = table[:, 5].repeat(2).astype(label_type)[::2]
    expected = RECIPE(*(each.astype(working) for each in given), labels.astype(np.int64))
    for found in (
        RECIPE(*given, labels),
        *RECIPE.batch([given[0]] * 2, [given[1]] * 2, [labels] * 2),
    ):
        assert found.boxes.dtype == found.scores.dtype == working
        assert_equal(vars(found), vars(expected))


@pytest.mark.parametrize("label", [0.5, np.nan, np.inf, 1e30])
def test_a_label_that_is_no_whole_number_is_refused(label):
    with pytest.raises(ValueError, match="labels row 1"):
        RECIPE(np.ones((2, 4)), np.ones(2), np.array([1, label]))
