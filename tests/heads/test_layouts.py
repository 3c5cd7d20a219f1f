import json
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from raw_outputs import ANCHORS, INPUT, scene

import boxsieve as bs
from boxsieve import Recipe, postprocess
from boxsieve.errors import InputError
from boxsieve.heads import LAYOUTS, Layout, Preparation, as_layout, layouts_that_fit, masks_of

CANDIDATES = {"recipe": Recipe([]), "score_threshold": 0.2}
# The picture is halved, and lies below 8 rows of padding.
PICTURE, FITTED = (160, 256), {"input_size": INPUT, "padding": "centre"}
HD = {"input_size": 640, "image_sizes": (720, 1280), "score_threshold": 0.25}


def in_picture(points):
    return (points - [0, 8]) * 2


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_named_layout_gives_the_scene(on_each_build, name):
    given = scene(name)
    options = {"layout": name, "image_sizes": PICTURE, "masks": "coefficients", **FITTED}
    found = on_each_build(
        lambda: postprocess(given.outputs, multi_label=True, **options, **CANDIDATES)[1]
    )
    found = found[np.lexsort((found.labels, found.indices))]
    corners = in_picture(given.corners[1].reshape(-1, 2, 2))
    inside = (corners[:, 1, 1] > 0) & (corners[:, 0, 1] < PICTURE[0]) | name.endswith("obb")
    anchors, labels = np.nonzero((given.scores[1] > 0.2) & inside[:, None])
    assert len(anchors) > 30
    assert_array_equal(found.indices, anchors)
    assert_array_equal(found.labels, labels)
    assert_allclose(found.scores, given.scores[1, anchors, labels], atol=1e-6)
    low, high = corners[anchors, 0], corners[anchors, 1]
    if name.endswith("obb"):
        rotated = np.column_stack([(low + high) / 2, high - low, given.angles[1, anchors]])
        assert_allclose(found.shapes, rotated, atol=1e-3)
    else:
        assert_allclose(found.boxes, np.hstack([low, high]).clip(0, PICTURE[::-1] * 2), atol=1e-3)
    if name.endswith("pose"):
        points, ours = given.keypoints[1, anchors], found.columns["keypoints"]
        assert_allclose(
            ours[..., :2], in_picture(points[..., :2]).clip(0, PICTURE[::-1]), atol=1e-3
        )
        assert_allclose(ours[..., 2], points[..., 2], atol=1e-6)
    if name.endswith("seg"):
        assert_allclose(found.columns["coefficients"], given.coefficients[1, anchors], atol=1e-6)


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        for field in "boxes", "scores", "labels", "indices":
            assert_array_equal(getattr(ours, field), getattr(theirs, field))


@pytest.mark.parametrize("name", ["yolov8", "yolov5", "separate", "rtdetr"])
@pytest.mark.parametrize("classes", [3, 9, 80, 150])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4"])
def test_types_and_strides_are_read_as_their_copies(on_each_build, name, classes, dtype):
    outputs = [each.astype(dtype) for each in scene(name, 1, classes=classes).outputs]
    copies = [each.astype("f8" if dtype == "f8" else "f4") for each in outputs]
    views = [
        outputs,
        [np.ascontiguousarray(each.swapaxes(1, 2)).swapaxes(1, 2) for each in outputs],
        [each.repeat(2, 2)[:, :, ::2] for each in outputs],
        [each[:, ::-1, ::-1].copy()[:, ::-1, ::-1] for each in outputs],
    ]
    for threshold, multi_label in (0.7, False), (0.3, True), (1e-5, False):
        options = {"layout": name, "recipe": Recipe([]), "multi_label": multi_label}
        # Below 0 no anchor is passed over.
        everything = postprocess(copies, score_threshold=-1, **options)[0]
        expected = everything[everything.scores > threshold]
        for view in views:
            found = on_each_build(
                lambda v=view, t=threshold, o=options: postprocess(v, score_threshold=t, **o)[0]
            )
            assert_same([found], [expected])


def test_every_float16_is_read_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)].reshape(1, -1, 32)
    row = np.float16([[[9, 9, 9, 9, 1]]]).repeat(halves.shape[1], 1)
    output = np.dstack([row, halves]).swapaxes(1, 2)
    found = postprocess(output, layout="yolov8-seg", masks="coefficients", **CANDIDATES)[0]
    assert_array_equal(found.columns["coefficients"], halves[0].astype(np.float32))


@pytest.mark.parametrize(("dtype", "zero"), [("i1", -120), ("u1", 3), ("i2", 0), ("u2", 7)])
@pytest.mark.parametrize("transposed", [False, True])
def test_integers_with_a_scale_are_their_floats(on_each_build, dtype, zero, transposed):
    (output,) = scene("yolov8", classes=80).outputs
    output[:, :4] /= 300
    output[0, 9, 9], scale = 1, 0.00405 if dtype[1] == "1" else 1e-4
    integers = np.round(output / scale + zero).astype(dtype)
    if transposed:
        integers = np.ascontiguousarray(integers.swapaxes(1, 2)).swapaxes(1, 2)
    floats = (integers.astype("f4") - zero) * np.float32(scale)
    floats[:, 4:] = floats[:, 4:].clip(0, 1)
    options = {"layout": "yolov8", "fractions": True, **HD}
    found = on_each_build(lambda: postprocess(integers, quantization=(scale, zero), **options)[0])
    assert_same([found], postprocess(floats, **options)[:1])
    with pytest.raises(InputError, match="integers their scale"):
        postprocess(integers, **options)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_gpu_sends_only_its_candidates(monkeypatch, name):
    tensors = [torch.from_numpy(each) for each in scene(name).outputs]
    options = {"layout": name, "score_threshold": 0.6, "image_sizes": PICTURE, **FITTED}
    expected = postprocess(tensors, **options)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tensors = [each.to(device) for each in tensors]
    sent, to_numpy = [], torch.Tensor.numpy
    monkeypatch.setattr("boxsieve.heads.decode.is_on_device", torch.is_tensor)
    monkeypatch.setattr(torch.Tensor, "numpy", lambda t, **k: sent.append(t) or to_numpy(t, **k))
    found, arrays = postprocess(tensors, **options), postprocess(tensors, as_numpy=True, **options)
    assert name == "detr" or all(ANCHORS not in t.shape or t.dtype == torch.bool for t in sent)
    assert not any(each.dtype == torch.float64 for each in [*sent, found[0].boxes])
    assert len(found[0]) and found[0].boxes.device.type == device
    assert type(arrays[0].boxes) is np.ndarray
    monkeypatch.undo()
    assert_same(arrays, expected)
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(vars(ours), vars(theirs), rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_tensors_of_half_precision(dtype):
    output = torch.from_numpy(scene("yolov8").outputs[0]).to(dtype).requires_grad_()
    options = {"layout": "yolov8", "score_threshold": 0.5}
    assert_same(postprocess(output, **options), postprocess(output.float(), **options))
    output.detach()[1, 5, 77] = torch.nan
    with pytest.raises(InputError, match=r"picture 1: anchor 77 has the score -?nan"):
        postprocess(output, **options)


def test_final_boxes_are_not_a_raw_head():
    for label in 0, 1, 17:
        output = np.zeros((1, 300, 6), np.float32)
        output[0, 0] = 100, 200, 180, 260, 0.9, label
        for layout in "yolov5", "yolov7", "yolov8":
            with pytest.raises(InputError, match="their layout is end2end"):
                postprocess(output, layout=layout, **HD)
        found = postprocess(output, layout="end2end", **HD)[0]
        assert (found.boxes.tolist(), found.labels.tolist()) == ([[200, 120, 360, 240]], [label])
    assert len(postprocess([[[50, 50, 90, 90, 0.9, 1]]], layout="yolov5", **CANDIDATES)[0]) == 1
    with pytest.raises(InputError, match="which is no class"):
        postprocess(scene("yolov5", classes=1).outputs, layout="end2end", **HD)


def test_fractions_are_not_pixels():
    output = np.float32([[[0.5], [0.5], [0.2], [0.1], [0.9]]])
    with pytest.raises(InputError, match="turn fractions on"):
        postprocess(output, layout="yolov8", **HD)
    found = postprocess(output, layout="yolov8", fractions=True, **HD)[0]
    assert_allclose(found.boxes, [[512, 296, 768, 424]])
    with pytest.raises(InputError, match="turn fractions off"):
        postprocess(scene("yolov8").outputs, layout="yolov8", fractions=True, **HD)


def test_an_undecoded_head_is_not_a_decoded_one():
    for sizes in {}, {"input_size": INPUT, "image_sizes": PICTURE}:
        with pytest.raises(InputError, match="the layout yolox"):
            postprocess(scene("yolox").outputs, layout="yolov5", **sizes, **CANDIDATES)
    with pytest.raises(InputError, match="yolox-decoded"):
        postprocess(scene("yolov5").outputs, layout="yolox", input_size=INPUT, **CANDIDATES)
    with pytest.raises(InputError, match="8400 cells, and the output has 252"):
        postprocess(scene("yolox").outputs, layout="yolox", **HD)
    with pytest.raises(InputError, match="no square input"):
        postprocess(scene("yolox").outputs, layout="yolox", **CANDIDATES)
    output = np.zeros((1, 3549, 6), np.float32)
    output[0, 52 * 52 + 27] = 0.5, 0.5, 0, 0, 0.9, 0.9
    assert postprocess(output, layout="yolox", **CANDIDATES)[0].boxes.tolist() == [[16, 16, 32, 32]]


def test_an_angle_is_not_a_class():
    (output,) = scene("yolov8-obb").outputs
    with pytest.raises(InputError, match="angles, keypoints or masks"):
        postprocess(output, layout="yolov8", **CANDIDATES)
    output[:, 4:7] *= 0.1
    output[:, 7] = 0.76
    with pytest.raises(InputError, match="yolov8-obb"):
        postprocess(output, layout="yolov8", **CANDIDATES)
    with pytest.raises(InputError, match="3 class names, and the layout finds 4 classes"):
        postprocess(output, layout=LAYOUTS["yolov8"].replace(names=list("abc")), **CANDIDATES)


def test_rotated_boxes_are_suppressed_as_such():
    rows = np.float32([[[50, 50, 80, 8, 0.9, 0.76], [50, 50, 80, 8, 0.8, -0.76]]])
    for recipe in None, Recipe([bs.HardNMS()]):
        options = {"layout": "yolov8-obb", "score_threshold": 0.1, "recipe": recipe}
        found = postprocess(rows.swapaxes(1, 2), **options)[0]
        assert_array_equal(found.shapes, rows[0][:, [0, 1, 2, 3, 5]])
    with pytest.raises(InputError, match="not stretch rotated"):
        postprocess(rows.swapaxes(1, 2), layout="yolov8-obb", padding="stretch", **HD)


def test_probabilities_are_not_logits():
    logits, boxes = scene("rtdetr").outputs
    with pytest.raises(InputError, match="this layout takes logits"):
        postprocess((1 / (1 + np.exp(-logits)), boxes), layout="rtdetr", **CANDIDATES)


def test_a_small_picture_that_was_not_enlarged():
    output = np.float32([[[320], [320], [100], [50], [0.9]]])
    sizes = {"input_size": 640, "image_sizes": (200, 301), "scale_up": False}
    found = postprocess(output, layout="yolov8", **sizes, **CANDIDATES)[0]
    assert found.boxes.tolist() == [[101, 75, 201, 125]]


def test_yolov7_with_one_class_scores_by_objectness():
    output = np.float32([[[50, 50, 20, 20, 0.375, 0.5]]])
    assert postprocess(output, layout="yolov7", **CANDIDATES)[0].scores.tolist() == [0.375]
    assert not len(postprocess(output, layout="yolov5", **CANDIDATES)[0])


def test_a_rare_inverted_box_of_yolo26_is_skipped():
    (output,) = scene("yolo26").outputs
    output[0, 2, 100], output[0, 4, 100] = -1, 0.9
    assert 100 not in postprocess(output, layout="yolo26", **CANDIDATES)[0].indices
    with pytest.raises(InputError, match="anchor 100 has a negative width"):
        postprocess(output, layout="yolov8", **CANDIDATES)


def test_detr_takes_its_outputs_in_any_order_or_by_name():
    logits, boxes = scene("detr", classes=7).outputs
    options = {"layout": "detr", "score_threshold": 0.3, "image_sizes": (50, 700)}
    expected = postprocess((logits, boxes), **options)
    assert_same(postprocess((boxes, logits), **options), expected)
    logits, boxes = scene("detr", classes=3).outputs
    named = {"pred_boxes": boxes, "hidden": np.zeros((2, 7, 4)), "logits": logits}
    assert_same(postprocess(named, **options), postprocess((logits, boxes), **options))


@pytest.mark.parametrize(
    ("preparation", "size", "expected"),
    [
        (Preparation(), (721, 1280), (640, 640, 360, 640, 140, 0)),
        (LAYOUTS["yolox"].preparation, (1000, 500), (416, 416, 416, 208, 0, 0)),
        (LAYOUTS["detr"].preparation, (480, 640), (800, 1066, 800, 1066, 0, 0)),
        (LAYOUTS["detr"].preparation, (720, 1280), (750, 1333, 750, 1333, 0, 0)),
        (LAYOUTS["boxsieve"].replace(zoom=0.5).preparation, (99, 200), (64, 128, 50, 100, 0, 0)),
    ],
)
def test_letterboxes(preparation, size, expected):
    assert preparation.letterbox(*size) == (*expected, *size)


def test_masks_are_the_upsampled_prototypes_inside_the_boxes(on_each_build):
    given = scene("yolov8-seg")
    options = {"layout": "yolov8-seg", "score_threshold": 0.3, "input_size": INPUT}
    found = postprocess(given.outputs, **options)[1]
    logits = np.einsum("km,mhw->khw", given.coefficients[1, found.indices], given.outputs[1][1])
    logits = torch.nn.functional.interpolate(torch.tensor(logits)[None], INPUT, mode="bilinear")[0]
    (y, x), (x1, y1, x2, y2) = np.indices(INPUT), found.boxes.T[..., None, None]
    expected = (logits.numpy() > 0) & (x >= x1) & (x < x2) & (y >= y1) & (y < y2)
    assert expected.sum() > 5000 and (found.shapes != expected).sum() <= 1
    assert_array_equal(
        on_each_build(lambda: postprocess(given.outputs, **options)[1].shapes), found.shapes
    )
    assert_array_equal(
        postprocess(given.outputs, masks="rle", **options)[1].shapes.to_dense(), found.shapes
    )

    # The picture is the input without its padding.
    cut = postprocess(given.outputs, image_sizes=(80, 128), recipe=Recipe([]), **options)[1]
    for anchor in np.intersect1d(cut.indices, found.indices):
        ours, whole = cut.shapes[cut.indices == anchor], found.shapes[found.indices == anchor]
        assert_array_equal(ours, whole[:, 8:-8])
    channels_last = np.ascontiguousarray(given.outputs[1][1].transpose(1, 2, 0))
    letterbox = Preparation(size=INPUT).letterbox(*INPUT)
    again = masks_of(channels_last, given.coefficients[1, found.indices], found.boxes, letterbox)
    assert_array_equal(again, found.shapes)


def test_a_recipe_on_masks_compares_the_candidates_masks():
    outputs = scene("yolov8-seg").outputs
    options = {"layout": "yolov8-seg", "score_threshold": 0.1, "input_size": INPUT}
    candidates = postprocess(outputs, recipe=Recipe([]), **options)[0]
    kept = bs.mask_nms(candidates.shapes, candidates.scores, 0.1, labels=candidates.labels)
    found = postprocess(outputs, recipe=Recipe([bs.HardNMS(0.1)], geometry="mask"), **options)[0]
    assert len(kept) < len(candidates)
    assert_same([found], [candidates[kept]])
    assert_array_equal(found.shapes, candidates.shapes[kept])
    assert not len(postprocess(outputs, **options | {"score_threshold": 1})[0].shapes)


def test_a_layout_of_ones_own(tmp_path):
    boxes, logits = np.float32([[[0.1, 0.2, 0.5, 0.6]]]), np.log(np.float32([[[1, 1, 8]]]))
    document = {
        "outputs": [["boxes"], ["background", "classes"]],
        "coding": "yxyx",
        "activation": "softmax",
        "fractions": True,
        "preparation": {"size": 300, "padding": "stretch"},
    }
    (path := tmp_path / "ssd.json").write_text(json.dumps(document), "utf-8-sig")
    layout = as_layout(path)
    assert Layout.from_dict(layout.to_dict()) == layout == pickle.loads(pickle.dumps(layout))
    for given in path, str(path), layout:
        found = postprocess((boxes, logits), layout=given, image_sizes=(100, 200), **CANDIDATES)[0]
        assert_allclose(
            [*found.boxes[0], *found.scores, *found.labels], [40, 10, 120, 50, 0.8, 1], 1e-6
        )
    path.write_text('{"base": "YOLO11", "fractions": true}')
    assert as_layout(path) == LAYOUTS["yolov8"].replace(name="ssd", fractions=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "a JSON object"),
        ("{", "line 1"),
        ("{}", "outputs"),
        ('{"base": "yolov8", "coding": "corners"}', "one of cxcywh, xyxy"),
        ('{"base": "resnet"}', "base must be one of"),
        ('{"base": "yolov8", "fraction": true}', "unknown field 'fraction'"),
        ('{"base": "yolov8", "preparation": {"size": [0, 9]}}', r"size\[0\]"),
        ('{"base": "yolov8", "preparation": 3}', "preparation must"),
        ('{"outputs": [["boxes", "score"]]}', "not 'score'"),
        ('{"outputs": [["classes"]]}', "must have boxes"),
        ('{"outputs": [["boxes", "classes", "coefficients"]]}', "must have prototypes"),
    ],
)
def test_a_wrong_layout_file_is_named(tmp_path, text, cause):
    (path := tmp_path / "mine.json").write_text(text)
    with pytest.raises(InputError, match=rf"mine\.json: .*{cause}"):
        as_layout(path)


def test_the_layouts_that_fit_an_output():
    fitting = [each.name for each in layouts_that_fit(scene("yolox").outputs, INPUT)]
    assert [name for name in fitting if name.startswith("yolo")] == ["yolox"]
    with pytest.raises(InputError, match=r"not \(2, 252, 6\).*such shapes: .*end2end"):
        postprocess(scene("end2end").outputs, layout="detr", **CANDIDATES)
