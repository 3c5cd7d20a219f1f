"""Preparing pictures, and models made of a function and a layout."""

import cv2
import numpy as np
import pytest

from boxsieve.errors import InputError
from boxsieve.heads import LAYOUTS
from boxsieve.inference import Model, Predictor, Views, predict
from boxsieve.inference.sources import Video

PICTURE = np.random.default_rng(0).integers(0, 256, (130, 333, 3), dtype=np.uint8)


def test_pictures_are_prepared_as_yolox_and_detr_prepare_them():
    yolox = np.full((416, 416, 3), 114, np.float32)
    yolox[:162] = cv2.resize(np.ascontiguousarray(PICTURE[..., ::-1]), (416, 162))
    assert np.array_equal(Model(None, "yolox").prepare(PICTURE), yolox.transpose(2, 0, 1))
    detr = LAYOUTS["detr"].replace(size=(130, 333), channels_last=True)
    expected = (PICTURE / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(Model(None, detr).prepare(PICTURE), expected, atol=1e-6)


def white_spot(batch):
    """Stands in for a network: its one box is the bounds of the white pixels."""
    spots = [np.nonzero(picture[0] > 0.5) for picture in batch]
    boxes = [[[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]] for ys, xs in spots]
    return np.float32(boxes), np.float32([[[0, 0.5]]] * len(batch))


@pytest.mark.parametrize(
    "layout",
    [
        LAYOUTS["boxsieve"].replace(zoom=0.5),
        LAYOUTS["boxsieve"].replace(zoom=1.7),
        LAYOUTS["boxsieve"].replace(long_side=200),
        LAYOUTS["separate"],
        LAYOUTS["separate"].replace(padding="stretch"),
        LAYOUTS["separate"].replace(scale_up=False),
    ],
)
def test_boxes_come_back_in_the_pictures_own_pixels(layout):
    picture = np.zeros((130, 333, 3), np.uint8)
    picture[40:100, 210:300] = 255
    predictor = Predictor(
        Model(white_spot, layout, class_ids=[5, 8]), views=Views(mirror=True), batch=2
    )
    found = predictor.candidates(picture)
    assert found.boxes == pytest.approx(np.array([[210, 40, 300, 100]] * 2), abs=1.1)
    assert (found.scores.tolist(), found.labels.tolist()) == ([0.5, 0.5], [8, 8])
    assert len(predictor(picture)) == 1


def test_an_undecoded_head_is_refused_even_where_nothing_passes():
    raw = np.random.default_rng(0).normal(0.5, 1, (1, 3549, 7)).astype(np.float32)
    raw[..., 4:] = 0.005
    assert len(Model(lambda _: raw, "yolox")(PICTURE)) == 0
    with pytest.raises(InputError, match=r"yolox|negative"):
        Model(lambda _: raw, "yolov5")(PICTURE)


def test_any_function_runs_over_pictures_in_their_order(tmp_path):
    for number in range(11):
        cv2.imwrite(str(tmp_path / f"{number:02}.png"), np.zeros((20, 30 + number), np.uint8))
    reused = np.zeros((1, 4))

    def detect(pixels):
        reused[0, 2:] = pixels.shape[1::-1]
        return reused, [0.5], [1]

    found = predict(detect, tmp_path, names=["ant", "bee"])
    assert found.boxes[:, 2].tolist() == [p.width for p in found.pictures] == list(range(30, 41))
    assert [p.id for p in found.pictures] == list(range(1, 12))
    assert found.class_name(found.labels[0]) == "bee"


def test_a_phones_rotated_video_is_read_upright(tmp_path):
    path = tmp_path / "phone.mp4"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 5, (64, 32))
    writer.write(np.tile(np.uint8([255] * 16 + [0] * 48)[:, None], (32, 1, 3)))
    writer.release()
    plain, turned = (
        np.array([a << 16, b << 16, 0, -b << 16, a << 16, 0, 0, 0, 1 << 30], ">i4").tobytes()
        for a, b in ((1, 0), (0, 1))
    )
    before, _, after = path.read_bytes().rpartition(plain)  # the track's display matrix
    path.write_bytes(before + turned + after)
    ((_, pixels),) = Video(path.name, path).frames()
    assert pixels.shape == (64, 32, 3)
    assert pixels[:12].mean() > 200 > pixels[20:].max()
