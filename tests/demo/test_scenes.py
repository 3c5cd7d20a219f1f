import json

import numpy as np
import pytest
from PIL import Image

from boxsieve.demo import ring_set, roll_set, write_files
from boxsieve.demo.matching import TemplateMatcher
from boxsieve.demo.scenes import roll_examples


def iou(a, b):
    a, b = a[:, None], b[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return shared / (areas - shared)


def each_picture(scene):
    for position in range(len(scene.images)):
        rows = scene.candidates.rows(position)
        targets = scene.truth.boxes[scene.truth.rows(position)]
        yield targets, scene.candidates.boxes[rows], scene.candidates.scores[rows]


@pytest.fixture(scope="module")
def rolls():
    return roll_set(10)


@pytest.fixture(scope="module")
def rings():
    return ring_set(4)


def test_the_detector_finds_every_target_more_than_once(rolls, rings):
    for scene in rolls, rings:
        for targets, boxes, _ in each_picture(scene):
            assert (iou(targets, boxes) > 0.5).sum(axis=1).min() >= 2


def test_rolls_have_ghosts_that_overlap_no_target(rolls):
    ghosts = sum(
        ((iou(targets, boxes).max(axis=0) == 0) & (scores > 0.2)).any()
        for targets, boxes, scores in each_picture(rolls)
    )
    assert ghosts >= 5


def test_rings_overlap_more_than_plain_nms_allows(rings):
    pairs = sum((np.triu(iou(t, t), 1) > 0.5).sum() for t, _, _ in each_picture(rings))
    assert pairs >= 5


def test_candidates_follow_the_pixels():
    examples = roll_examples()[:3]
    detector = TemplateMatcher(examples, blur=1.0, power=3)
    moved = np.roll(examples[1].image, (40, -20), axis=(0, 1))
    boxes, scores = detector(moved)
    assert scores[0] == pytest.approx(1, abs=1e-3)
    assert boxes[0] == pytest.approx(examples[1].boxes[0] + [-20, 40, -20, 40], abs=0.01)
    assert len(detector(np.full_like(moved, 90))[0]) == 0


def test_a_seed_fixes_the_scene(rolls):
    assert np.array_equal(roll_set(1).images[0], rolls.images[0])
    assert not np.array_equal(roll_set(1, seed=1).images[0], rolls.images[0])


def test_the_files_are_plain_coco_and_pictures(rolls, tmp_path):
    write_files(tmp_path, [rolls])
    for folder, count, mode in ("rolls", 10, "RGB"), ("examples", 12, "RGBA"):
        truth = json.loads((tmp_path / folder / "truth.json").read_text())
        assert len(truth["images"]) == count
        for entry in truth["images"]:
            with Image.open(tmp_path / folder / "images" / entry["file_name"]) as image:
                assert (image.size, image.mode) == ((entry["width"], entry["height"]), mode)
    candidates = json.loads((tmp_path / "rolls" / "candidates.json").read_text())
    assert [box["score"] for box in candidates["annotations"]] == rolls.candidates.scores.tolist()
    assert len(list((tmp_path / "backgrounds").glob("*.jpg"))) == 24
