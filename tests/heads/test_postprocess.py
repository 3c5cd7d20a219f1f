import numpy as np
import oracles
import pytest
import scenes
import torch
from numpy.testing import assert_allclose, assert_array_equal

from boxsieve import AnisotropicNMS, Recipe, SoftNMS, postprocess
from boxsieve.heads import as_layout

LAYOUTS = ["yolov5", "yolov8", "separate"]


def head(layout, anchors, classes, dtype=np.float32, pictures=3):
    """A raw output, with the corners and scores that it stands for."""
    random = np.random.default_rng(anchors)
    boxes = np.stack([scenes.clusters(random, anchors) for _ in range(pictures)])
    boxes = np.round(boxes).astype(dtype)
    scores = (np.round(random.random((pictures, anchors, classes)) ** 6 * 50) / 50).astype(dtype)
    centred = np.dstack([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]])
    if layout == "yolov5":
        objectness = random.random((pictures, anchors, 1)).astype(dtype)
        return np.dstack([centred, objectness, scores]), boxes, objectness * scores
    if layout == "yolov8":
        return np.dstack([centred, scores]).transpose(0, 2, 1), boxes, scores
    return (boxes, scores), boxes, scores


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize(
    ("anchors", "classes", "dtype"),
    [(0, 3, "f4"), (5, 1, "f4"), (16, 16, "f4"), (33, 17, "f8"), (100, 80, "f4"), (700, 3, "f4")],
)
def test_against_plain_numpy(on_each_build, layout, multi_label, anchors, classes, dtype):
    output, boxes, scores = head(layout, anchors, classes, dtype)
    options = {"layout": layout, "score_threshold": 0.24, "multi_label": multi_label}
    for picture in range(3):
        found = on_each_build(lambda p=picture: postprocess(output, **options)[p])
        passing = scores[picture] > 0.24
        if not multi_label:
            passing &= np.arange(classes) == scores[picture].argmax(1)[:, None]
        rows, labels = np.nonzero(passing)
        keep = oracles.hard(boxes[picture, rows], scores[picture][passing], labels, 0.5)
        assert_array_equal(found.indices, rows[keep])
        assert_array_equal(found.labels, labels[keep])
        assert_array_equal(found.scores, scores[picture][passing][keep])
        assert_array_equal(found.boxes, boxes[picture, rows[keep]])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_recipe_on_any_number_of_threads(layout):
    output, boxes, scores = head(layout, 3000, 40, pictures=6)
    recipe = Recipe([SoftNMS(), AnisotropicNMS(direction="tensor")])
    images = np.random.default_rng(0).random((6, 99, 99))
    options = {"layout": layout, "score_threshold": 0.0, "recipe": recipe, "images": images}
    for threads in 1, 3:
        for picture, found in enumerate(postprocess(output, threads=threads, **options)):
            best = scores[picture].max(1), scores[picture].argmax(1)
            assert_array_equal(found.scores, recipe(boxes[picture], *best, images[picture]).scores)


@pytest.mark.parametrize(
    ("padding", "seen"),
    [
        ("centre", [50, 165, 150, 215]),
        ("corner", [50, 25, 150, 75]),
        ("stretch", [50, 400 / 9, 150, 400 / 3]),
    ],
)
def test_letterboxing_is_undone_and_boxes_are_clipped(padding, seen):
    output = torch.tensor([[seen, [600, -900, 700, 900]]]), torch.tensor([[[0.9], [0.8]]])
    sizes = {"input_size": 640, "image_sizes": [(720, 1280)], "padding": padding}
    found = postprocess(output, layout="separate", score_threshold=0.1, **sizes)[0]
    assert isinstance(found.boxes, torch.Tensor)
    assert_allclose(found.boxes, [[100, 50, 300, 150], [1200, 0, 1280, 720]], atol=1e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("value", [np.nan, -3, 7])
@pytest.mark.parametrize(("classes", "anchor"), [(2, 36), (20, 36), (20, 5)])
def test_a_score_that_is_no_probability_is_named(layout, value, classes, anchor):
    output = head(layout, 37, classes)[0]
    rows = output[1] if layout == "separate" else output
    rows = rows.transpose(0, 2, 1) if layout == "yolov8" else rows
    rows[1, anchor, -classes - (layout == "yolov5")] = 1
    rows[1, anchor, -1] = value
    with pytest.raises(ValueError, match=f"picture 1: anchor {anchor} .*sigmoid"):
        postprocess(output, layout=layout, score_threshold=0.1)


def test_the_layout_is_never_guessed():
    output = head("yolov8", 100, 3)[0]
    with pytest.raises(ValueError, match=r"\(B, N, 5 \+ C\)"):
        postprocess(output, layout="yolov5", score_threshold=0.1)
    with pytest.raises(ValueError, match=r"not \(7, 100\)"):
        postprocess(output[0], layout="yolov8", score_threshold=0.1)
    with pytest.raises(ValueError, match="both input_size and image_sizes"):
        postprocess(output, layout="yolov8", score_threshold=0.1, input_size=640)


def test_a_negative_zero_hides_no_score(on_each_build):
    output = np.zeros((1, 24, 32), np.float32)
    output[0, 4:, 3] = -0.0
    output[0, 21, 3] = 0.7
    found = on_each_build(lambda: postprocess(output, layout="yolov8", score_threshold=0.1)[0])
    assert (found.indices.tolist(), found.labels.tolist()) == ([3], [17])


def test_boxes_are_clipped_before_the_recipe_and_those_in_the_padding_go():
    boxes = [[[0, 140, 100, 240], [0, 20, 100, 240], [300, 10, 320, 30]]]
    output = np.float32(boxes), np.float32([[[0.9], [0.8], [0.7]]])
    sizes = {"input_size": 640, "image_sizes": (360, 640)}
    found = postprocess(output, layout="separate", score_threshold=0.25, **sizes)[0]
    assert found.boxes.tolist() == [[0, 0, 100, 100]]
    with pytest.raises(ValueError, match=r"\(640, 360\), and image_sizes says \(360, 640\)"):
        postprocess(
            output, layout="separate", score_threshold=0, images=[np.zeros((640, 360))], **sizes
        )


@pytest.mark.parametrize("layout", ["yolov8", "separate"])
def test_a_sigmoid_that_rounds_above_one(layout):
    output = head(layout, 40, 20)[0]
    (output[1] if layout == "separate" else output[:, 4:])[0, 3, 3] = np.float32(1.0000001)
    assert postprocess(output, layout=layout, score_threshold=0.5)[0].scores[0] > 1


def test_settings_for_ids_that_are_not_the_columns_are_refused():
    recipe = Recipe([SoftNMS(sigma={1: 0.3, "default": 0.7})], {1: "bolt", 2: "nut"})
    options = {"output": head("yolov8", 40, 2)[0], "layout": "yolov8", "score_threshold": 0.1}
    with pytest.raises(ValueError, match=r"class 2\. Pass recipe\.for_classes"):
        postprocess(recipe=recipe, **options)
    renumbered = postprocess(recipe=recipe.for_classes(["bolt", "nut"]), **options)
    options["layout"] = as_layout("yolov8").replace(names=["bolt", "nut"])
    assert_array_equal(postprocess(recipe=recipe, **options)[2].scores, renumbered[2].scores)
