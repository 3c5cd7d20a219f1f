"""Faults that other libraries have had, ruled out for every method that could have them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import boxsieve
from boxsieve import Recipe, box_iou, fuse_boxes, matrix_nms, nms, soft_nms

A, HALF, FAR = [0, 0, 10, 10], [0, 0, 10, 5], [50, 50, 60, 60]
SCORES = [0.9, 0.8, 0.7]

# Each takes boxes, scores and a threshold, and drops what overlaps above it.
DROPPING = {
    "hard": nms,
    "diou": boxsieve.diou_nms,
    "anisotropic": boxsieve.anisotropic_nms,
    "cluster": lambda *a, **k: boxsieve.cluster_nms(*a, **k).indices,
    "weighted cluster": lambda *a, **k: boxsieve.cluster_nms(*a, weighted=True, **k).indices,
    "weighted": lambda *a, **k: boxsieve.weighted_nms(*a, **k).indices,
    "fuse": lambda b, s, t=0.5, labels=None, **k: (
        fuse_boxes([b], [s], labels and [labels], iou_threshold=t, **k).indices
    ),
}
# These all but erase a duplicate's score.
DECAYING = {
    "soft": lambda *a, **k: soft_nms(*a, sigma=0.1, **k)[0],
    "hybrid": lambda *a, **k: boxsieve.hybrid_nms(*a, **k)[0],
    "matrix": lambda *a, **k: matrix_nms(*a, sigma=0.1, **k)[0],
    "penalty": lambda *a, **k: boxsieve.cluster_nms(*a, score_penalty=True, sigma=0.1, **k).indices,
}


def over(methods):
    return pytest.mark.parametrize("method", methods.values(), ids=methods)


every_method, dropping = over(DROPPING | DECAYING), over(DROPPING)


@every_method
def test_half_precision_does_not_overflow(method):
    boxes = np.float16([[0, 0, 300, 300], [2, 2, 302, 302]])
    assert method(boxes, np.float16([0.9, 0.8])).tolist() == [0]


@every_method
@pytest.mark.parametrize(("dtype", "side"), [(np.float32, 1e30), (np.float64, 1e140)])
def test_vast_boxes_do_not_overflow(method, dtype, side):
    assert method(np.array([A, A], dtype) * side, np.array([0.9, 0.8], dtype)).tolist() == [0]


def test_integers_do_not_overflow():
    boxes = np.int32([[0, 0, 60000, 60000], [0, 0, 60000, 30000]])
    assert box_iou(boxes, boxes)[0, 1] == 0.5
    assert nms(boxes, [0.9, 0.8], 0.49).tolist() == [0]


@every_method
def test_classes_are_apart_without_an_offset(method):
    assert method([A, [-11, -11, -1, -1], A], SCORES, labels=[0, 1, 2]).tolist() == [0, 1, 2]


@every_method
def test_suppression_across_classes(method):
    assert method([A, A], [0.9, 0.8], labels=[0, 1], across_classes=True).tolist() == [0]


@every_method
def test_the_lower_row_wins_a_tie(method):
    assert method([A, A, A], [0.5] * 3).tolist() == [0]


@dropping
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_overlap_equal_to_the_threshold_stays(method, dtype):
    boxes = np.array([A, [0, 4, 10, 6]], dtype)
    assert method(boxes, np.array([0.9, 0.8], dtype), 0.2).tolist() == [0, 1]


@dropping
def test_threshold_zero_spares_boxes_that_are_apart(method):
    assert method([A, FAR], [0.9, 0.8], 0).tolist() == [0, 1]


@every_method
def test_a_lone_best_box_does_not_end_the_search(method):
    assert method([FAR, A, A], SCORES).tolist() == [0, 1]


@every_method
def test_indices_are_the_callers_rows(method):
    assert method([A, FAR], [0.05, 0.9], score_threshold=0.1).tolist() == [1]
    assert method([A, FAR], [0.1, 0.9], score_threshold=0.1).tolist() == [1]
    assert method([A, FAR], [0.05, 0.9], top_k=1).tolist() == [1]


@every_method
def test_top_k_cuts_before_and_max_output_after(method):
    assert method([A, A, FAR], SCORES, top_k=2).tolist() == [0]
    assert method([A, A, FAR], SCORES, max_output=2).tolist() == [0, 2]
    assert method([A, A, FAR], SCORES, max_output=0).tolist() == []


@every_method
def test_inputs_are_not_changed(method):
    boxes, scores = np.float32([A, [0, 0, 10, 9], FAR]), np.float32(SCORES)
    method(boxes, scores)
    np.testing.assert_equal((boxes, scores), ([A, [0, 0, 10, 9], FAR], np.float32(SCORES)))


@every_method
def test_empty_in_empty_out(method):
    for keep in method([], []), method(np.zeros((0, 4), np.float32), np.zeros(0, np.float32)):
        assert (keep.shape, keep.dtype) == ((0,), np.int64)


@every_method
def test_a_box_without_area_overlaps_nothing(method):
    assert method([A, [5, 0, 5, 10], [5, 0, 5, 10]], SCORES).tolist() == [0, 1, 2]


def test_linear_soft_nms_drops_a_duplicate():
    assert soft_nms([A, A, FAR], SCORES, method="linear")[0].tolist() == [0, 2]


def test_soft_nms_returns_decayed_scores():
    assert_allclose(soft_nms([A, HALF], [0.9, 0.8], sigma=0.5)[1], [0.9, 0.4852], atol=1e-4)


@every_method
def test_the_first_pick_passes_the_score_filter_too(method):
    assert method([A], [0.2], score_threshold=0.3).tolist() == []


@dropping
def test_no_pixel_is_added(method):
    assert method([[0, 0, 4, 4], [0, 0, 4, 2]], [0.9, 0.8], 0.55).tolist() == [0, 1]


@every_method
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("column", range(5))
def test_nan_and_infinity_are_refused_by_row(method, value, column):
    for count, row in (3, 1), (40, 1), (40, 39):
        table = np.tile(np.float32([*A, 0.5]), (count, 1))
        table[row, column] = value
        with pytest.raises(ValueError, match=f"row {row} "):
            method(table[:, :4].copy(), table[:, 4].copy())


def test_nested_boxes():
    boxes = [[0, 0, 100, 100], [10, 10, 30, 30]]
    assert nms(boxes, [0.9, 0.8]).tolist() == [0, 1]
    assert nms(boxes, [0.9, 0.8], overlap="ios").tolist() == [0]


@dropping
@pytest.mark.parametrize("thresholds", [[0.4, 0.6], {0: 0.4, 1: 0.6}, {0: 0.4, "default": 0.6}])
def test_a_threshold_for_each_class(method, thresholds):
    keep = method([A, HALF, A, HALF], [0.9, 0.8, 0.9, 0.8], thresholds, labels=[0, 0, 1, 1])
    assert sorted(keep) == [0, 2, 3]


def test_linear_matrix_nms_on_duplicates_is_finite():
    scores = matrix_nms([A, A, A], SCORES, method="linear", score_threshold=None)[1]
    assert scores.tolist() == [0.9, 0, 0]


def test_a_fused_score_is_at_most_one():
    assert fuse_boxes([[A, A], []], [[0.9, 0.9], []], weights=[3, 1]).scores.tolist() == [1]


def test_fusion_with_a_model_that_has_no_boxes_or_no_weight():
    silent = fuse_boxes([[A], []], [[0.8], []])
    assert (silent.boxes.tolist(), silent.scores.tolist()) == ([A], [0.4])
    ignored = fuse_boxes([[FAR, [0, 0, 10, 9]], [A]], [[0.9, 0.9], [0.8]], weights=[0, 1])
    assert (ignored.boxes.tolist(), ignored.scores.tolist()) == ([A], [0.8])
    assert ignored.indices.tolist() == [2]


def test_the_articles_preset():
    boxes = [A, [0, 0, 10, 9], HALF, FAR, [80, 80, 90, 90]]
    found = Recipe.preset("article")(boxes, [0.9, 0.85, 0.8, 0.25, 0.05])
    assert found.indices.tolist() == [0, 2]
    assert_allclose(found.scores, [0.9, 0.8 * np.exp(-0.25 / 0.8)])
