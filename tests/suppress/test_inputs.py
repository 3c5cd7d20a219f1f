"""What callers may pass, and what they are told when it is wrong."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import scenes
import torch
import torchvision
from numpy.testing import assert_allclose, assert_array_equal

import boxsieve
from boxsieve import box_convert, nms, soft_nms

A = [0, 0, 10, 10]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        unaligned,
        lambda array: np.repeat(array, 2, axis=0)[::2],
        lambda array: array[::-1].copy()[::-1],
        lambda array: array.astype(array.dtype.newbyteorder()),
        lambda array: list(torch.from_numpy(array)),
    ],
)
def test_any_form_of_array(form):
    boxes, scores, labels = scenes.make(dtype=np.float64)
    found = soft_nms(form(boxes), form(scores), labels=form(labels))
    np.testing.assert_equal(found, soft_nms(boxes, scores, labels=labels))


@pytest.mark.parametrize(
    ("boxes", "scores", "computed"),
    [
        ("f2", "f2", "f4"),
        ("f4", "f2", "f4"),
        ("f4", "f8", "f8"),
        ("i2", "f4", "f8"),
        ("u1", "u1", "f8"),
    ],
)
def test_the_type_of_the_computation(boxes, scores, computed):
    assert soft_nms(np.array([A], boxes), np.ones(1, scores))[1].dtype == computed


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_tensors_in_tensors_out(dtype):
    boxes, scores, labels = map(torch.from_numpy, scenes.make())
    boxes, scores = boxes.to(dtype).requires_grad_(), scores.to(dtype)
    wide = torch.promote_types(dtype, torch.float32)
    expected = boxsieve.weighted_nms(
        boxes.detach().to(wide).numpy(), scores.to(wide).numpy(), labels=labels.numpy()
    )
    found = boxsieve.weighted_nms(boxes, scores, torch.tensor(0.5), labels=labels)
    assert torch.equal(found.boxes, torch.from_numpy(expected.boxes))
    assert found.indices.dtype == torch.int64
    assert isinstance(boxsieve.box_iou(boxes, boxes), torch.Tensor)


def test_labels_may_be_whole_floats():
    assert nms([A, A, A], [3, 2, 1], labels=np.float32([1, 1, 2])).tolist() == [0, 2]


def test_a_threshold_that_is_changed_in_place_is_read_again():
    boxes, threshold = [A, [0, 0, 10, 5]], torch.tensor(0.4)
    assert len(nms(boxes, [2, 1], threshold)) == 1
    assert len(nms(boxes, [2, 1], threshold.fill_(0.6))) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nms([A, [50, 50, 10, 10]], [1, 1]), "row 1 .* x2 < x1.*width, height"),
        (lambda: nms([A, [0, 9, 1, 8]], [1, 1]), "row 1 .* y2 < y1"),
        (lambda: nms([A, [0, 0, 1]], [1, 1]), "row 0 has 4 and row 1 has 3"),
        (lambda: nms(np.zeros((3, 6)), [1, 1, 1]), r"shape \(N, 4\).*four coordinates"),
        (lambda: nms(np.zeros((2, 3, 4)), [1, 1]), "Recipe.batch"),
        (lambda: nms([A], [1, 1]), r"scores must have shape \(1,\)"),
        (lambda: nms([A], None), "scores must be an array of numbers, not None"),
        (lambda: nms([A], [1], labels=["cat"]), "labels must be an array of numbers, not text"),
        (lambda: nms([A, A], [1, 1], labels=[0, 0.5]), "labels row 1 is 0.5"),
        (lambda: nms([A, [0, 0, 1e200, 1]], [1, 1]), "row 1 .* limited"),
        (lambda: nms([A], [1], 50), "iou_threshold must be a number from -1 to 1, not 50"),
        (lambda: nms([A], [1], -0.1), "from 0 to 1"),
        (lambda: nms([A], [1], np.nan), "iou_threshold"),
        (lambda: nms([A], [1], [0.5, 0.6]), "need labels"),
        (lambda: nms([A, A], [1, 1], [0.5, 0.6], labels=[1, 2]), "row 1 is class 2"),
        (lambda: nms([A], [1], [0.5], labels=[0], across_classes=True), "one number"),
        (lambda: nms([A], [1], overlap="dice"), "one of iou, giou"),
        (lambda: nms([A], [1], top_k=-1), "top_k must be a whole number"),
        (lambda: nms([A], [1], score_threshold="high"), "score_threshold must be"),
        (lambda: soft_nms([A, A], [1, -2]), "row 1 is -2.*sigmoid"),
        (lambda: boxsieve.matrix_nms([A], [-1]), "sigmoid"),
        (lambda: soft_nms([A], [1], sigma=0), "sigma must be"),
        (lambda: soft_nms([A], [1], method="cubic"), "method must be one of gaussian, linear"),
        (lambda: boxsieve.anisotropic_nms([A, A], [1, 1], angles=[0, np.nan]), "angles row 1"),
        (lambda: boxsieve.anisotropic_nms([A], [1], direction="gradient"), "no image"),
        (lambda: boxsieve.anisotropic_nms([A], [1], image=np.zeros(9)), "image must have shape"),
        (lambda: boxsieve.fuse_boxes([[A], [A]], [[1], [2]]), "model 1: scores row 0 is 2"),
        (lambda: boxsieve.fuse_boxes([[A]], [[1]], weights=[1, 2]), "2 entries for 1 models"),
        (lambda: boxsieve.fuse_boxes([[A]], [[1]], weights=[0]), "above 0"),
        (lambda: boxsieve.box_iou([A], [A, [5, 5, 1, 1]]), "b row 1"),
        (lambda: box_convert([A, [0, 0, -1, 1]], "xywh", "xyxy"), "row 1"),
        (lambda: boxsieve.set_instruction_set("mmx"), "baseline"),
        (lambda: boxsieve.set_threads(0), "from 1 to"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("source", ["xyxy", "xywh", "cxcywh"])
@pytest.mark.parametrize("target", ["xyxy", "xywh", "cxcywh"])
def test_box_convert_matches_torchvision(source, target):
    corners = torch.from_numpy(scenes.make(dtype=np.float64)[0]).reshape(2, -1, 4)
    given = torchvision.ops.box_convert(corners, "xyxy", source)
    found = box_convert(given, source, target)
    assert_allclose(found, torchvision.ops.box_convert(given, source, target), atol=1e-12)
    assert not np.shares_memory(found.numpy(), given.numpy())


def test_calls_from_several_threads():
    pictures = [scenes.make(count=3000, seed=seed) for seed in range(40)]

    def work(picture):
        return soft_nms(picture[0], picture[1], labels=picture[2])

    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_equal(list(pool.map(work, pictures)), list(map(work, pictures)))


def test_import_is_light_and_the_environment_picks_the_kernels():
    program = (
        "import sys, numpy; before = set(sys.modules); import boxsieve as b;"
        "new = {m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names;"
        "print(b.get_instruction_set(), b.get_threads(), *(new - {'numpy'}))"
    )
    settings = os.environ | {"BOXSIEVE_INSTRUCTION_SET": "baseline", "BOXSIEVE_THREADS": "3"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=settings, text=True)
    assert printed.split() == ["baseline", "3", "boxsieve"]


def test_detections_slice_like_an_array():
    found = boxsieve.weighted_nms([A, [20, 0, 30, 9]], [0.4, 0.9], labels=[5, 6])
    assert_array_equal(found[found.scores > 0.5].labels, [6])
    assert found[1].boxes.tolist() == [A]


def test_a_flag_among_thresholds_is_refused_after_a_call_with_the_equal_number():
    assert nms([A], [1], (0.5, 1.0), labels=[0]).tolist() == [0]
    with pytest.raises(ValueError, match="iou_threshold"):
        nms([A], [1], (0.5, True), labels=[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fusing_no_boxes_keeps_their_type(dtype):
    assert boxsieve.fuse_boxes([np.zeros((0, 4), dtype)], [np.zeros(0, dtype)]).boxes.dtype == dtype


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("source", ["xyxy", "xywh", "cxcywh"])
def test_box_convert_names_an_unsound_row(source, dtype):
    for column, value in [*product(range(4), (np.nan, np.inf, -np.inf)), (2, -1), (3, -1)]:
        boxes = np.tile(np.array([0, 0, 4, 4], dtype), (11, 1))
        boxes[9, column] = value
        with pytest.raises(ValueError, match="row 9"):
            box_convert(boxes, source, "xywh")
    assert box_convert(boxes[:9:2], source, source).tolist() == [[0, 0, 4, 4]] * 5
