"""Masks against pycocotools, in every form and on every instruction set."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shape_oracles import encoded, mask_overlaps

import boxsieve

FORMS = {
    "rows": lambda masks: masks,
    "columns": lambda masks: np.ascontiguousarray(masks.swapaxes(1, 2)).swapaxes(1, 2),
    "bytes": lambda masks: masks * np.uint8(128),
    "upside down": lambda masks: masks[:, ::-1].copy()[:, ::-1],
    "interleaved": lambda masks: np.stack(list(masks), axis=2).transpose(2, 0, 1),
    "float columns": lambda masks: np.ascontiguousarray(masks.swapaxes(1, 2), "f4").swapaxes(1, 2),
    "halves, with -0": lambda masks: np.where(masks, np.float16(1), np.float16(-0.0)),
    "RLE": encoded,
}
# Around the 64 pixels of a word.
SIZES = [(1, 1), (5, 63), (64, 64), (65, 129), (200, 70)]


def ragged_masks(count, size, seed=0):
    """Patches with holes. Some are empty, whole, copies, nested or one pixel wide."""
    random = np.random.default_rng(seed)
    masks = np.zeros((count, *size), bool)
    for mask in masks:
        (y1, x1), (y2, x2) = np.sort(random.integers(0, np.add(size, 1), (2, 2)), axis=0)
        mask[y1:y2, x1:x2] = random.random((y2 - y1, x2 - x1)) < random.choice([0.6, 1])
    masks[:4] = False
    masks[1], masks[2, -1], masks[3, :, -1] = True, True, True
    masks[4], masks[5] = masks[6], masks[7] & masks[8]
    return masks, random.random(count), random.integers(2, size=count)


def test_bytes_do_not_wrap():
    masks = np.zeros((2, 40, 48), np.uint8)
    masks[0, :32, :32] = masks[1, :32, 16:40] = 1
    assert boxsieve.mask_iou(masks[:1], masks[1:]) == 0.4
    assert boxsieve.mask_iou(masks[:1], masks[1:], overlap="ios") == 2 / 3


def test_empty_masks_stay():
    masks = np.zeros((4, 8, 8), bool)
    masks[2:, 2:5, 2:5] = True
    assert boxsieve.mask_nms(masks, [0.9, 0.8, 0.7, 0.6], 0.5).tolist() == [0, 1, 2]
    assert np.isfinite(boxsieve.mask_iou(masks, masks)).all()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("kind", ["iou", "ios"])
def test_overlaps_between_all_forms(on_each_build, size, kind):
    masks = ragged_masks(35, size)[0]
    expected = mask_overlaps(masks[:12], masks, kind)
    for first in FORMS.values():
        for second in FORMS.values():
            found = on_each_build(boxsieve.mask_iou, first(masks[:12]), second(masks), overlap=kind)
            assert_array_equal(found, expected)


@pytest.mark.parametrize("form", ["rows", "RLE"])
@pytest.mark.parametrize(("count", "size"), [(17, (65, 129)), (100, (70, 70)), (700, (9, 12))])
def test_methods(on_each_build, monkeypatch, form, count, size):
    masks, scores, labels = ragged_masks(count, size)
    matrices = {kind: mask_overlaps(masks, masks, kind) for kind in ("iou", "ios")}
    monkeypatch.setattr(oracles, "overlaps", lambda a, b, kind="iou", beta=1: matrices[kind])
    given, scene = FORMS[form](masks), (np.zeros((count, 4)), scores, labels)
    for kind, threshold in [("iou", 0), ("iou", 0.25), ("iou", 0.5), ("ios", 0.75)]:
        keep = on_each_build(
            boxsieve.mask_nms, given, scores, threshold, labels=labels, overlap=kind
        )
        assert_array_equal(keep, oracles.hard(*scene, threshold, kind))
    options = {"labels": labels, "geometry": "mask"}
    found = on_each_build(boxsieve.soft_nms, given, scores, **options)
    assert_allclose(found, oracles.soft(*scene))
    keep, decayed = on_each_build(boxsieve.matrix_nms, given, scores, sigma=0.5, **options)
    assert_allclose(decayed, oracles.matrix(*scene, "gaussian", 0.5)[keep])
    found = on_each_build(boxsieve.cluster_nms, given, scores, score_penalty=True, **options)
    assert_allclose(
        found.scores, oracles.cluster(*scene, 0.5, True, False, False)[1][found.indices]
    )


def test_masks_of_two_sizes_are_refused():
    small, large = encoded(np.ones((1, 4, 6), bool)), encoded(np.ones((1, 6, 4), bool))
    with pytest.raises(ValueError, match=r"mask 1: the size is 6 x 4, but .* 4 x 6"):
        boxsieve.mask_nms(small + large, [0.9, 0.8])
    with pytest.raises(ValueError, match=r"6 x 4, but .* 4 x 6"):
        boxsieve.mask_iou(small, large)


def test_a_huge_picture_costs_only_its_masks():
    side = 60_000
    start = side * (side - 1) + 100
    dot = {"size": [side, side], "counts": [start, 50, side * side - start - 50]}
    assert boxsieve.mask_nms([dot] * 500, np.linspace(1, 0, 500)).tolist() == [0]


@pytest.mark.parametrize("value", [0.5, -1, np.nan])
def test_half_precision_probabilities_are_refused(value):
    with pytest.raises(ValueError, match="mask 1: it has values other than 0 and 1"):
        boxsieve.mask_nms(np.float16([[[0, 1]], [[1, value]]]), [0.9, 0.8])
