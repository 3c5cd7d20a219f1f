"""Every method against its definition, on every instruction set."""

import numpy as np
import oracles
import pytest
import scenes
from hypothesis import given, settings
from hypothesis.strategies import booleans, sampled_from
from numpy.testing import assert_allclose, assert_array_equal

import boxsieve

THRESHOLDS = sampled_from([0.0, 0.2, 0.25, 0.5, 0.7, 0.95, 1.0])
SIGNED_THRESHOLDS = THRESHOLDS | sampled_from([-0.01, -0.25, -0.6, -0.999, -1.0])


def assert_scores(keep, found, expected, floor):
    """The rows above the floor, with these scores, best first."""
    assert_allclose(found, expected[keep], rtol=2e-4, atol=1e-30)
    assert set(np.flatnonzero(expected > floor * 1.001 + 1e-30)) <= set(keep)
    assert (found > floor).all()
    assert_array_equal(np.lexsort([keep, -found]), np.arange(len(keep)))


def assert_boxes(found, expected):
    scale = np.abs(expected).max(axis=1, keepdims=True, initial=0)
    assert (np.abs(found - expected) <= 1e-6 * scale).all()


@pytest.mark.parametrize("kind", ["iou", "giou", "diou", "ciou", "ios"])
@settings(max_examples=40)
@given(scene=scenes.drawn(most=161), split=sampled_from([0, 1, 16, 40]))
def test_overlaps(on_each_build, kind, scene, split):
    a, b = scene[0][:split], scene[0]
    found = on_each_build(boxsieve.box_iou, a, b, overlap=kind)
    assert found.dtype == b.dtype
    assert_allclose(found, oracles.overlaps(a, b, kind), rtol=0, atol=1e-6 if kind == "ciou" else 0)


@settings(max_examples=150)
@given(scene=scenes.drawn(), threshold=THRESHOLDS, kind=sampled_from(["iou", "iou", "ios"]))
def test_hard(on_each_build, scene, threshold, kind):
    boxes, scores, labels = scene
    scores = scores - scores.dtype.type(0.4)  # logits are fine here
    keep = on_each_build(boxsieve.nms, boxes, scores, threshold, labels=labels, overlap=kind)
    assert_array_equal(keep, oracles.hard(boxes, scores, labels, threshold, kind))


@settings(max_examples=150)
@given(scene=scenes.drawn(641), threshold=SIGNED_THRESHOLDS, kind=sampled_from(["giou", "ciou"]))
def test_hard_by_signed_overlaps(on_each_build, scene, threshold, kind):
    boxes, scores, labels = scene
    if kind == "ciou" and threshold > -1:
        threshold -= 1e-4  # NumPy's arctangent differs in the last bit
    keep = on_each_build(boxsieve.nms, boxes, scores, threshold, labels=labels, overlap=kind)
    assert_array_equal(keep, oracles.hard(*scene, threshold, kind))


@settings(max_examples=120)
@given(scene=scenes.drawn(641), threshold=SIGNED_THRESHOLDS, beta=sampled_from([1, 1, 0.6, 1.7]))
def test_diou(on_each_build, scene, threshold, beta):
    boxes, scores, labels = scene
    keep = on_each_build(boxsieve.diou_nms, boxes, scores, threshold, beta=beta, labels=labels)
    assert_array_equal(keep, oracles.hard(*scene, threshold, "diou", beta))


@settings(max_examples=80)
@given(scene=scenes.drawn(), threshold=THRESHOLDS, floor=sampled_from([0.0, 0.001, 0.4]))
def test_linear_soft_to_the_bit(on_each_build, scene, threshold, floor):
    boxes, scores, labels = scene
    options = {"method": "linear", "iou_threshold": threshold, "score_threshold": floor}
    found = on_each_build(boxsieve.soft_nms, boxes, scores, labels=labels, **options)
    np.testing.assert_equal(found, oracles.soft(*scene, "linear", threshold=threshold, floor=floor))


@settings(max_examples=80)
@given(scene=scenes.drawn(), sigma=sampled_from([0.01, 0.5, 3]), floor=sampled_from([0.001, 0.3]))
def test_gaussian_soft(on_each_build, scene, sigma, floor):
    """Follows the core's picks, as another exponential may turn a near tie the other way."""
    boxes, scores, labels = scene
    keep, found = on_each_build(
        boxsieve.soft_nms, boxes, scores, sigma=sigma, score_threshold=floor, labels=labels
    )
    factors = oracles.soft_factors(boxes, labels, "gaussian", sigma, None)
    current, waiting = scores.copy(), np.ones(len(boxes), bool)
    for row in keep:
        assert current[row] >= current[waiting].max() * (1 - 1e-4)
        waiting[row] = False
        current[waiting] *= factors[row, waiting]
    assert_scores(keep, found, current, floor)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 3e-7), (np.float64, 6e-16)])
def test_gaussian_decay_is_accurate(on_each_build, dtype, error):
    heights = np.linspace(0, 1, 500).astype(dtype)
    boxes = np.tile(np.array([0, 0, 1, 1], dtype), (1000, 1))
    boxes[500:, 3] = heights
    scores = np.repeat(np.array([2, 1], dtype), 500)
    options = {"labels": np.tile(np.arange(500), 2), "sigma": 1 / 16, "score_threshold": None}
    keep, found = on_each_build(boxsieve.soft_nms, boxes, scores, **options)
    u = oracles.overlaps(boxes[:1], boxes[500:])[0]
    assert_allclose(found[np.argsort(keep)][500:], np.exp(-16 * (u * u).astype(float)), rtol=error)


@settings(max_examples=40)
@given(scene=scenes.drawn(641, [np.float64], [scenes.clusters]), threshold=THRESHOLDS)
def test_hybrid(on_each_build, scene, threshold):
    boxes, scores, labels = scene
    keep, found = on_each_build(
        boxsieve.hybrid_nms, boxes, scores, diou_threshold=threshold, labels=labels
    )
    rows = np.sort(oracles.hard(*scene, threshold, "diou"))
    own = None if labels is None else labels[rows]
    expected, decayed = oracles.soft(boxes[rows], scores[rows], own, sigma=0.8)
    assert_array_equal(keep, rows[expected])
    assert_allclose(found, decayed, rtol=1e-12)


@settings(max_examples=120)
@given(
    scene=scenes.drawn(),
    threshold=sampled_from([0.5, 1.0]),
    axes=sampled_from([(8, 2), (1, 1), (30, 0.1), (0.5, 6), (0, 1)]),
    ratio=sampled_from([0.2, 0.5, 1.0]),
    turned=booleans(),
)
def test_anisotropic(on_each_build, scene, threshold, axes, ratio, turned):
    boxes, scores, labels = scene
    angles = np.random.default_rng(0).uniform(-7, 7, len(boxes)) if turned else None
    options = {"along": axes[0], "across": axes[1], "max_score_ratio": ratio, "angles": angles}
    keep = on_each_build(
        boxsieve.anisotropic_nms, boxes, scores, threshold, labels=labels, **options
    )
    assert_array_equal(keep, oracles.anisotropic(*scene, threshold, *axes, ratio, angles))


@settings(max_examples=60)
@given(scene=scenes.drawn(641), threshold=THRESHOLDS)
def test_weighted(on_each_build, scene, threshold):
    boxes, scores, labels = scene
    found = on_each_build(boxsieve.weighted_nms, boxes, scores, threshold, labels=labels)
    keep, means = oracles.weighted(*scene, threshold)
    assert_array_equal(found.indices, keep)
    assert_array_equal(found.scores, scores[keep])
    assert_boxes(found.boxes, means)


@settings(max_examples=120)
@given(scenes.drawn(321), THRESHOLDS, booleans(), booleans(), booleans())
def test_cluster(on_each_build, scene, threshold, penalty, distance, merge):
    boxes, scores, labels = scene
    forms = {"score_penalty": penalty, "distance": distance, "weighted": merge}
    found = on_each_build(boxsieve.cluster_nms, boxes, scores, threshold, labels=labels, **forms)
    stays, decayed, means = oracles.cluster(*scene, threshold, penalty, distance, merge)
    if penalty or distance:
        assert_scores(found.indices, found.scores, decayed, 0.001)
    else:
        assert_array_equal(found.indices, oracles.ranked(scores, np.flatnonzero(stays)))
        assert_array_equal(found.indices, boxsieve.nms(boxes, scores, threshold, labels=labels))
    assert_boxes(found.boxes, means[found.indices])


@settings(max_examples=80)
@given(scenes.drawn(641), sampled_from(["gaussian", "linear"]), sampled_from([0.1, 0.5]))
def test_matrix(on_each_build, scene, method, sigma):
    boxes, scores, labels = scene
    found = on_each_build(
        boxsieve.matrix_nms, boxes, scores, method=method, sigma=sigma, labels=labels
    )
    assert_scores(*found, oracles.matrix(*scene, method, sigma), 0.001)


@settings(max_examples=60)
@given(
    scene=scenes.drawn(321, [np.float64]),
    threshold=sampled_from([0.0, 0.3001, 0.5501, 1.0]),
    weights=sampled_from([(1,), (1, 1, 1), (3, 1), (0.5, 0, 2)]),
)
def test_fusion(on_each_build, scene, threshold, weights):
    boxes, scores, labels = scene
    parts = [
        None if each is None else np.array_split(each, len(weights))
        for each in (boxes, scores, labels)
    ]
    models = np.repeat(np.arange(len(weights)), [len(part) for part in parts[0]])
    found = on_each_build(boxsieve.fuse_boxes, *parts, weights=weights, iou_threshold=threshold)
    expected = oracles.fuse(boxes, scores, labels, models, weights, threshold)
    assert sorted(found.indices) == sorted(expected)
    assert_boxes(found.boxes, np.reshape([expected[row][0] for row in found.indices], (-1, 4)))
    assert_allclose(found.scores, [expected[row][1] for row in found.indices])
    assert (np.diff(found.scores) <= 0).all()
