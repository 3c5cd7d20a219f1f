import numpy as np
import pytest
from numpy.testing import assert_allclose

from boxsieve import box_convert, box_iou

BOXES = np.random.default_rng(0).uniform([0, 0, 5, 5, -4], [60, 60, 50, 50, 4], (30, 5))
CORNERS = box_convert(BOXES, "rotated", "corners")


def assert_same_corners(theirs):
    """Libraries start at different corners."""
    distances = np.linalg.norm(np.reshape(theirs, (-1, 4, 1, 2)) - CORNERS[:, None], axis=3)
    assert distances.min(axis=1).max() < 1e-4


def test_opencv():
    cv2 = pytest.importorskip("cv2")
    rows = box_convert(BOXES, "rotated", "opencv").tolist()
    assert_same_corners([cv2.boxPoints((row[:2], row[2:4], row[4])) for row in rows])
    theirs = [cv2.minAreaRect(each) for each in np.float32(CORNERS)]
    assert_same_corners(box_convert(theirs, "opencv", "corners"))


def test_torchvision():
    torch, ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    given = box_convert(torch.from_numpy(BOXES), "rotated", "torchvision")
    corners = ops.box_convert(given, "cxcywhr", "xyxyxyxy")
    assert_same_corners(corners.numpy())
    assert_same_corners(box_convert(corners, "corners", "corners").numpy())


def test_detectron2():
    """Its documentation's example: at 90 degrees, the top left corner turns to the bottom left."""
    corners = box_convert([5, 3, 4, 2, 90], "detectron2", "corners")
    assert_allclose(corners, [[4, 5], [4, 1], [6, 1], [6, 5]])


@pytest.mark.parametrize("other", ["corners", "opencv", "torchvision", "detectron2"])
def test_there_and_back(other):
    batch = np.float32(BOXES).reshape(3, 10, 5)
    back = box_convert(box_convert(batch, "rotated", other), other, "rotated")
    assert (back.shape, back.dtype) == (batch.shape, np.float32)
    assert box_iou(back.reshape(-1, 5), BOXES, geometry="rotated").diagonal().min() > 0.9999
    assert box_convert([], other, "rotated").shape == (0, 5)


def test_between_upright_and_rotated():
    assert box_convert([[10, 20, 30, 40]], "xywh", "rotated").tolist() == [[25, 40, 30, 40, 0]]
    assert_allclose(
        box_convert(BOXES, "rotated", "xyxy"), np.hstack([CORNERS.min(1), CORNERS.max(1)])
    )
    with pytest.raises(ValueError, match=r"as xyxy must have shape \(\.\.\., 4\)"):
        box_convert(BOXES, "xyxy", "rotated")
