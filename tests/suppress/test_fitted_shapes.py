"""The fitted stages on rotated boxes, masks and tiles."""

import numpy as np
import pytest
import scenes
from numpy.testing import assert_allclose, assert_array_equal
from shape_oracles import mask_overlaps, rotated_mean, rotated_overlaps
from suppress.test_mask_nms import ragged_masks
from suppress.test_rotated import clusters
from tune.test_stages import box_model, crowd, curves

from boxsieve import Recipe, Refine, Rescore, SoftNMS
from boxsieve.suppress.rescore import BoxModel, Curve


def feature(run, name, *inputs, **options):
    """Read back through a straight curve."""
    geometry = options.pop("geometry", "upright")
    recipe = Recipe([Rescore(0, {name: Curve((-20, 20), (-20, 20))})], geometry=geometry)
    found = run(recipe, *inputs, **options)
    scores = found.scores[np.argsort(found.indices)]
    return np.log(scores / (1 - scores))


@pytest.mark.parametrize("geometry", ["rotated", "mask"])
@pytest.mark.parametrize("count", [10, 120])
def test_features_use_the_exact_overlap(on_each_build, geometry, count):
    if geometry == "rotated":
        shapes, scores, labels = scenes.make(clusters, count, np.float64)
        iou = rotated_overlaps(shapes, shapes)
    else:
        shapes, scores, labels = ragged_masks(count, (40, 70))
        iou = mask_overlaps(shapes, shapes)
    same = labels[:, None] == labels
    lead = (4 * (scores - scores[:, None]) / (scores + 1e-6)).clip(0, 1)
    expected = {
        "peak": (same * scores * iou**4).max(1),
        "support": np.log((same * scores * iou**4).sum(1) + 1e-6 + 1e-3),
        "overlap": (same * lead * iou).max(1),
        "rival": (~same * scores * iou).max(1),
    }
    for name, values in expected.items():
        found = feature(on_each_build, name, shapes, scores, labels, geometry=geometry)
        assert_allclose(found, values, atol=1e-9)


def test_a_turned_picture_gives_the_upright_result(on_each_build):
    random = np.random.default_rng(0)
    boxes, scores, labels = crowd(random, 150)
    stages = [SoftNMS(), Refine({"default": box_model(random)}), Rescore(0, curves(random))]

    def turned(boxes):
        centres = ((boxes[:, :2] + boxes[:, 2:]) / 2) @ [1, 1j] * np.exp(0.7j)
        return np.c_[centres.real, centres.imag, boxes[:, 2:] - boxes[:, :2], [0.7] * len(boxes)]

    upright = Recipe(stages)(boxes, scores, labels)
    found = on_each_build(Recipe(stages, geometry="rotated"), turned(boxes), scores, labels)
    assert_array_equal(found.indices, upright.indices)
    assert_allclose(found.scores, upright.scores, atol=1e-9)
    assert_allclose(found.shapes, turned(upright.boxes), atol=1e-6)


def test_refine_turns_a_box_towards_its_votes(on_each_build):
    boxes, scores, _ = scenes.make(clusters, 90, np.float64, classes=0)
    still, follow = (0.0, 0.0, 0.0), (0.0, 1.0, 0.0)
    stage = Refine({"default": BoxModel((), (), follow, follow, still, still, follow)}, ())
    found = on_each_build(Recipe([stage], geometry="rotated"), boxes, scores)
    weights = scores * rotated_overlaps(boxes, boxes)
    means = np.array([rotated_mean(boxes, weights[row], boxes[row]) for row in found.indices])
    assert_allclose(found.shapes[:, [0, 1, 4]], means[:, [0, 1, 4]], atol=1e-3)
    assert_array_equal(found.shapes[:, 2:4], boxes[found.indices, 2:4])
    assert stage.version == 2
    assert Refine.from_dict(stage.to_dict()) == stage


def test_cut_is_the_share_of_sides_on_inner_edges(on_each_build):
    boxes = [[0, 0, 50, 50], [450, 100, 499, 150], [450, 450, 500, 500], [200, 200, 250, 250]]
    inputs = boxes, [0.5] * 4
    tiled = {"tiles": [[0, 0, 500, 500]] * 4, "image_size": (900, 900)}
    assert_allclose(feature(on_each_build, "cut", *inputs, **tiled), [0, 0.25, 0.5, 0], atol=1e-12)
    assert_allclose(feature(on_each_build, "cut", *inputs), 0, atol=1e-12)
