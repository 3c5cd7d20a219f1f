"""Labels against pixels: the target is the only thing in the picture with any red."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from boxsieve.boxes.sets import Picture, Truth
from boxsieve.synth.compose import Composer
from boxsieve.synth.reshape import can_reshape, reshaped
from boxsieve.synth.sources import Backgrounds, Examples
from boxsieve.synth.variation import Variation

BOX = [150, 60, 210, 100]
RED = 200, 0, 0, 255


def stripes(width=320, height=160):
    """They slant, so that only some patches continue them."""
    y, x = np.mgrid[:height, :width]
    blue = 120 + 80 * np.sin((y + 0.3 * x) / 6)
    return np.dstack([0 * x, 0 * x, blue, 0 * x + 255]).astype(np.uint8)


def examples(folder, boxes=(BOX,), pixels=None, draw=lambda pen, box: pen.ellipse(box, RED)):
    image = Image.fromarray(stripes() if pixels is None else pixels).copy()
    for left, top, right, bottom in boxes:
        draw(ImageDraw.Draw(image), (left, top, right - 1, bottom - 1))
    pixels = np.array(image)
    is_target = pixels[..., 0] > 0
    pixels[is_target, 1] = np.random.default_rng(0).integers(100, size=is_target.sum())
    Image.fromarray(pixels).save(folder / "example.png")
    truth = Truth(
        pictures=[Picture(1, path=folder / "example.png")],
        offsets=np.array([0, len(boxes)]),
        boxes=np.array(boxes, float),
        labels=np.zeros(len(boxes), int),
        ignore=np.zeros(len(boxes), bool),
        class_names={},
    )
    return Examples(truth)


def variants(example, count=150):
    assert can_reshape(example, 0)
    for seed in range(count):
        with reshaped(example, 0, np.random.default_rng(seed)) as new:
            yield new


@pytest.mark.parametrize("box", [BOX, [0, 0, 60, 40], [280, 100, 320, 160]])
def test_a_label_is_the_bounds_of_the_new_target(tmp_path, box):
    example = examples(tmp_path, [box]).get(0, 1)
    before, errors, sizes = example.pixels.copy(), [], []
    for new in variants(example):
        y, x = np.nonzero(new.pixels[..., 0] > 45)
        errors.append(new.boxes[0] - [x.min(), y.min(), x.max() + 1, y.max() + 1])
        sizes.append((new.boxes[0, 2:] - new.boxes[0, :2]) / np.subtract(box[2:], box[:2]))
    assert np.abs(errors).mean() < 0.8
    assert np.abs(errors).max() < 5  # where a wavy cut meets a narrow end
    assert np.ptp(np.log(np.divide(*np.transpose(sizes)))) > 1.5  # more than shrinking alone gives
    assert (np.min(sizes, axis=0) < 0.3).all()
    assert np.max(sizes) == pytest.approx(1)
    assert np.array_equal(example.pixels, before)


@pytest.mark.parametrize(
    "draw",
    [lambda pen, box: pen.ellipse(box, None, RED, 4), lambda pen, box: pen.line(box, RED, 4)],
    ids=["ring", "scratch"],
)
def test_a_target_that_leaves_its_box_empty_keeps_a_true_label(tmp_path, draw):
    for new in variants(examples(tmp_path, draw=draw).get(0, 1), 60):
        y, x = np.nonzero(new.pixels[..., 0] > 20)
        bounds = [x.min(), y.min(), x.max() + 1, y.max() + 1]
        assert new.boxes[0] == pytest.approx(bounds, abs=3)


def test_the_surroundings_continue_where_the_target_was(tmp_path):
    for new in variants(examples(tmp_path).get(0, 1), 30):
        errors = np.abs(new.pixels - stripes()[..., :3].astype(int)).max(axis=2)
        left, top, right, bottom = new.boxes[0].round().astype(int)
        errors[top - 3 : bottom + 3, left - 3 : right + 3] = 0
        assert errors.max() < 20


def test_no_other_target_is_copied_or_painted_out(tmp_path):
    others = [[10, 20, 70, 60], [250, 80, 310, 120]]
    example = examples(tmp_path, [BOX, *others], stripes(500, 260)).get(0, 1)
    for new in variants(example, 20):
        red = new.pixels[..., 0] > 45
        for left, top, right, bottom in new.boxes.round().astype(int):
            assert red[top:bottom, left:right].any()
            red[top - 2 : bottom + 2, left - 2 : right + 2] = False
        assert not red.any()


@pytest.mark.parametrize(
    ("boxes", "pixels"),
    [
        ([BOX, [215, 60, 260, 100]], stripes()),
        ([[4, 4, 64, 44]], stripes(68, 48)),
        ([BOX], stripes() * np.uint8([1, 1, 1, 0])),
        ([[150, 60, 154, 100]], stripes()),
    ],
    ids=["neighbour", "cut-out", "transparent", "thin"],
)
def test_targets_without_room_stay_as_they_are(tmp_path, boxes, pixels):
    assert not can_reshape(examples(tmp_path, boxes, pixels).get(0, 1), 0)


def test_pasting_reshapes_its_share_and_ordinary_labels_keep_their_shape(tmp_path):
    def smaller(backgrounds, **options):
        fixed = {"pastes": (1, 1), "zoom": (1, 1), "stretch": 0, "rotation": 0}
        composer = Composer(examples(tmp_path), backgrounds, 352, Variation(**fixed, **options))
        boxes = np.concatenate([composer(index).boxes for index in range(120)])
        return np.mean((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) < 0.95 * 60 * 40)

    (tmp_path / "backgrounds").mkdir()
    Image.fromarray(stripes()).save(tmp_path / "backgrounds/one.png")
    backgrounds = Backgrounds(tmp_path / "backgrounds", 352)
    assert 0.35 < smaller(backgrounds, reshape=0.65) < 0.65
    assert smaller(backgrounds) == smaller(None, reshape=1) == 0
