"""Rotated boxes against shapely, on every instruction set."""

import numpy as np
import oracles
import pytest
import scenes
from numpy.testing import assert_allclose, assert_array_equal
from shape_oracles import corners, rotated_mean, rotated_overlaps

import boxsieve

ROTATED = {"geometry": "rotated"}


def in_radians(*boxes):
    return np.array(boxes, float) * [1, 1, 1, 1, np.pi / 180]


def respelled(random, boxes):
    quarters = random.integers(-3, 4, (len(boxes), 1))
    sides = np.where(quarters % 2, boxes[:, [3, 2]], boxes[:, 2:4])
    return np.c_[boxes[:, :2], sides, boxes[:, 4:] + quarters * np.pi / 2]


def clusters(random, count):
    owner = random.integers(count // 6 + 1, size=count)
    objects = random.uniform([0, 0, 10, 5, -3], [400, 400, 90, 40, 3], (count + 1, 5))
    noise = random.normal(0, [3, 3, 2, 1, 0.15], (count, 5))
    return respelled(random, np.abs(objects[owner] + noise))


def shared_edges(random, count):
    """A turned lattice: copies, nested boxes, common edges and corners, and no area."""
    boxes, angle = scenes.lattice(random, count), random.uniform(-3, 3)
    x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
    centres = np.c_[x * np.cos(angle) - y * np.sin(angle), x * np.sin(angle) + y * np.cos(angle)]
    return respelled(random, np.c_[centres, boxes[:, 2:] - boxes[:, :2], np.full(count, angle)])


def thin(random, count):
    """Long and nearly parallel, down to a millionth of a radian."""
    turns = random.normal(0, 1, count) * 10.0 ** random.integers(-6, -1, count)
    sides = random.uniform([300, 2], [600, 5], (count, 2))
    return np.c_[random.uniform(0, 30, (count, 2)), sides, 0.6 + turns]


def tiny(random, count):
    return clusters(random, count) * [1e-6, 1e-6, 1e-6, 1e-6, 1]


def far_away(random, count):
    """In float32, the centres fall on a grid that is coarser than some boxes."""
    return clusters(random, count) + np.array([1e8, -3e7, 0, 0, 0])


KINDS = (clusters, shared_edges, thin, tiny, far_away)


@pytest.fixture
def by_shapely(monkeypatch):
    """Each method's oracle then works on rotated boxes."""
    monkeypatch.setattr(oracles, "overlaps", rotated_overlaps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("a", "b", "iou"),
    [
        ((412.3, 207.9, 655.1, 31.7, 28.4), (412.3, 207.9, 655.1, 31.7, 28.4), 1),
        ((0, 0, 6, 6, 45), (0, 0, 6, 6, 45), 1),
        ((100, 100, 74, 84, 62), (100, 100, 37, 84, 62), 0.5),
        ((900, 700, 10, 50, 52), (911, 711, 10, 44, 53.5), 0),
        ((30.5, 20.5, 3, 1.2, 0), (30.5, 20.5, 1.2, 3, 84), 0.867585),
        ((30.5e-4, 20.5e-4, 3e-4, 1.2e-4, 0), (30.5e-4, 20.5e-4, 1.2e-4, 3e-4, 84), 0.867585),
        ((60, 60, 40, 10, 20), (60, 60, 10, 40, 110), 1),
        ((60, 60, 40, 10, 20), (60, 60, 40, 10, 200), 1),
        ((60, 60, 40, 10, 20), (60, 60, 10, 40, 20), 0.142857),
        ((60, 60, 40, 10, 20), (60, 60, 40, 10, -20), 0.241412),
        ((5, 5, 8, 8, 0), (5, 5, 8, 8, 45), 0.707107),
    ],
)
def test_pairs_that_other_libraries_get_wrong(on_each_build, a, b, iou, dtype):
    pair = in_radians(a, b).astype(dtype)
    found = on_each_build(boxsieve.box_iou, pair, pair, **ROTATED)
    assert_allclose(found, [[1, iou], [iou, 1]], atol=2e-6, rtol=0)
    assert found.max() <= 1


def test_far_from_the_origin():
    a, b = in_radians((1e9, 1e9, 80, 40, 30)), in_radians((1e9 + 10, 1e9, 80, 40, 30))
    assert_allclose(boxsieve.box_iou(a, b, **ROTATED), 0.639719, atol=1e-6)


def test_a_nested_box_stays():
    boxes = in_radians((50, 50, 100, 60, 25), (52, 49, 10, 6, 70))
    assert boxsieve.nms(boxes, [0.9, 0.8], 0.5, **ROTATED).tolist() == [0, 1]
    assert boxsieve.nms(boxes, [0.9, 0.8], 0.5, overlap="ios", **ROTATED).tolist() == [0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", KINDS)
def test_overlaps(on_each_build, shape, dtype):
    boxes = scenes.make(shape, 49, dtype)[0]
    for kind in ("iou", "ios", "giou", "diou", "ciou"):
        found = on_each_build(boxsieve.box_iou, boxes[:20], boxes, overlap=kind, **ROTATED)
        most = 1e-9 if dtype == np.float64 else 3e-4 if shape is thin else 1e-5
        assert_allclose(found, rotated_overlaps(boxes[:20], boxes, kind), rtol=0, atol=most)
        few = boxsieve.box_iou(boxes[:3], boxes, overlap=kind, **ROTATED)
        assert_array_equal(few, found[:3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 17, 170, 700])
@pytest.mark.parametrize("shape", KINDS)
def test_the_index_changes_nothing(on_each_build, monkeypatch, shape, count, dtype):
    """To the bit, hard NMS is the greedy pass over the matrix that the test above checks."""
    monkeypatch.setattr(
        oracles, "overlaps", lambda a, b, kind, _: boxsieve.box_iou(a, b, overlap=kind, **ROTATED)
    )
    boxes, scores, labels = scenes.make(shape, count, dtype, classes=count % 3, ties=True)
    tests = [("iou", 0), ("iou", 0.25), ("iou", 0.5), ("iou", 0.9), ("ios", 0.6), ("diou", 0.4)]
    for kind, threshold in [*tests, ("giou", -0.3), ("diou", -0.2)]:
        options = {"labels": labels, "overlap": kind, **ROTATED}
        keep = on_each_build(boxsieve.nms, boxes, scores, threshold, **options)
        assert_array_equal(keep, oracles.hard(boxes, scores, labels, threshold, kind))


@pytest.mark.usefixtures("by_shapely")
@pytest.mark.parametrize("count", [30, 140])
def test_methods_that_lower_scores(on_each_build, count):
    boxes, scores, labels = scene = scenes.make(clusters, count, np.float64, classes=count % 4)
    options = {"labels": labels, **ROTATED}
    for method in ("gaussian", "linear"):
        found = on_each_build(boxsieve.soft_nms, boxes, scores, method=method, **options)
        assert_allclose(found, oracles.soft(*scene, method))
        keep, decayed = on_each_build(
            boxsieve.matrix_nms, boxes, scores, method=method, sigma=0.5, **options
        )
        assert_allclose(decayed, oracles.matrix(*scene, method, 0.5)[keep])


@pytest.mark.usefixtures("by_shapely")
def test_weighted_means_turn_to_the_keepers_form(on_each_build):
    boxes, scores, labels = scene = scenes.make(clusters, 140, np.float64, classes=0)
    found = on_each_build(boxsieve.weighted_nms, boxes, scores, 0.4, labels=labels, **ROTATED)
    iou, groups = rotated_overlaps(boxes, boxes), oracles.groups(*scene, 0.4)
    assert_array_equal(found.indices, list(groups))
    for mean, (row, rest) in zip(found.shapes, groups.items(), strict=True):
        rows = [row, *rest]
        assert_allclose(mean, rotated_mean(boxes[rows], scores[rows] * iou[row, rows], boxes[row]))
    around = corners(found.shapes)
    assert_allclose(found.boxes, np.c_[around.min(1), around.max(1)])


def test_spellings_of_one_box_average_to_it():
    boxes, scores = in_radians((60, 60, 40, 10, 20), (60, 60, 10, 40, 110)), np.array([0.9, 0.8])
    fused = boxsieve.fuse_boxes([boxes[:1], boxes[1:]], [scores[:1], scores[1:]], **ROTATED)
    merged = boxsieve.cluster_nms(boxes, scores, weighted=True, **ROTATED)
    assert_allclose(fused.shapes, boxes[:1])
    assert_allclose(merged.shapes, boxes[:1])


@pytest.mark.parametrize(
    "stage",
    [
        boxsieve.HardNMS(0.41, "giou"),
        boxsieve.DiouNMS(0.43),
        boxsieve.SoftNMS(),
        boxsieve.MatrixNMS(),
        boxsieve.WeightedNMS(),
        boxsieve.ClusterNMS(score_penalty=True, distance=True, weighted=True),
        boxsieve.FuseBoxes(),
        boxsieve.AnisotropicNMS(direction="box"),
        boxsieve.Calibrate(0.1, -0.05, 1.2, 0.9),
    ],
    ids=lambda stage: stage.name,
)
def test_a_turned_picture_gives_the_upright_result(on_each_build, stage):
    boxes, scores, labels = scenes.make(count=400, dtype=np.float64)
    upright = boxsieve.Recipe([stage]).explain(boxes, scores, labels)

    def turned(boxes, angle):
        centres = ((boxes[:, :2] + boxes[:, 2:]) / 2) @ [1, 1j] * np.exp(1j * angle)
        sides = boxes[:, 2:] - boxes[:, :2]
        return np.c_[centres.real, centres.imag, sides, np.full(len(boxes), angle)]

    recipe = boxsieve.Recipe([stage], **ROTATED)
    for angle in (0, 0.7):
        found = on_each_build(recipe, turned(boxes, angle), scores, labels)
        assert_array_equal(found.indices, upright.detections.indices)
        assert_allclose(found.scores, upright.detections.scores)
        assert_allclose(found.shapes, turned(upright.detections.boxes, angle), atol=1e-9)
        explained = recipe.explain(turned(boxes, angle), scores, labels)
        assert_array_equal(explained.by, upright.by)
        assert_allclose(explained.overlap, upright.overlap, atol=1e-9)


@pytest.mark.parametrize("column", range(5))
@pytest.mark.parametrize("row", [0, 7, 19])
def test_a_bad_number_is_refused_wherever_it_is(row, column):
    boxes, scores, _ = scenes.make(clusters, 20)
    for value in (np.nan, np.inf, -1 if column in (2, 3) else -np.inf):
        boxes[row, column] = value
        with pytest.raises(ValueError, match=f"row {row}"):
            boxsieve.nms(boxes, scores, **ROTATED)
