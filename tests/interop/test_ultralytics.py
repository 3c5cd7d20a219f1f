import copy
import pickle

import numpy as np
import pytest
import torch
import yaml
from shapely import Polygon

import boxsieve
from boxsieve import HardNMS, Recipe, ScoreFilter, SoftNMS, WeightedNMS
from boxsieve.errors import InputError
from boxsieve.formats import read_truth

THEIR_NMS = Recipe([HardNMS(0.7)])
UPRIGHT = ["detect", "pose", "segment"]


@pytest.fixture
def yolo(ultralytics, yolo_file):
    def load(task="detect", recipe=None, yolo26=False):
        model = ultralytics.YOLO(yolo_file(task, yolo26))
        return model if recipe is None else boxsieve.use_recipe(model, recipe)

    return load


def contents(results):
    parts = ("boxes", "obb", "keypoints", "masks")
    return [{n: getattr(r, n).data for n in parts if getattr(r, n) is not None} for r in results]


def assert_same(ours, theirs, atol=0):
    assert sum(map(len, theirs)) > 5
    torch.testing.assert_close(contents(ours), contents(theirs), rtol=0, atol=atol)


@pytest.mark.parametrize("yolo26", [False, True])
@pytest.mark.parametrize("task", UPRIGHT)
def test_a_recipe_equal_to_their_nms_gives_their_results(yolo, pictures, task, yolo26):
    ours, theirs = yolo(task, Recipe([HardNMS(0.4)]), yolo26), yolo(task, None, yolo26)
    for source, options in [
        (pictures[:3], {}),
        (pictures[0], {"conf": 0.05, "classes": [0, 2], "max_det": 20, "retina_masks": True}),
        (torch.from_numpy(pictures[0][:96, :128]).permute(2, 0, 1)[None] / 255, {"conf": 0.1}),
    ]:
        assert_same(ours(source, **options), theirs(source, iou=0.4, **options))
    assert sum(map(len, ours(pictures[:3]))) < sum(map(len, theirs(pictures[:3], iou=0.9)))
    assert len(ours(pictures[0], conf=1.0)[0]) == 0


@pytest.mark.parametrize("yolo26", [False, True])
def test_oriented_candidates_are_theirs_and_are_suppressed_exactly(yolo, pictures, yolo26):
    candidates = yolo("obb", None, yolo26)(pictures[:2], iou=1.0)
    assert_same(yolo("obb", Recipe([]), yolo26)(pictures[:2]), candidates)
    given, kept = candidates[0].obb, []
    shapes = [Polygon(corners) for corners in given.xyxyxyxy.tolist()]
    for row, shape in enumerate(shapes):
        rivals = [shapes[other] for other in kept if given.cls[other] == given.cls[row]]
        if all((shape & rival).area <= 0.3 * (shape | rival).area for rival in rivals):
            kept.append(row)
    assert len(kept) < len(shapes)
    found = yolo("obb", Recipe([HardNMS(0.3)]), yolo26)(pictures[:2])[0]
    assert torch.equal(found.obb.data, given.data[kept])


@pytest.mark.parametrize("task", [*UPRIGHT, "obb"])
def test_the_head_that_needs_no_nms(yolo, pictures, task):
    ours, theirs = yolo(task, Recipe([]), True), yolo(task, None, True)
    assert_same(ours(pictures[:2], nms=False), theirs(pictures[:2], nms=False))


@pytest.mark.parametrize("task", [*UPRIGHT, "obb"])
def test_val(yolo, yolo_data, task):
    options = {"data": yolo_data(task), "plots": False, "conf": 0.1, "batch": 4}
    recipe, iou = (Recipe([]), 1.0) if task == "obb" else (THEIR_NMS, 0.7)
    theirs = yolo(task).val(iou=iou, **options)
    assert theirs.box.map > 0.02
    assert yolo(task, recipe).val(iou=0.1, **options).results_dict == theirs.results_dict


@pytest.mark.parametrize("tracker", ["bytetrack", "tracktrack", "botsort"])
def test_track(ultralytics, yolo, pictures, tracker, tmp_path):
    path = ultralytics.utils.ROOT / "cfg" / "trackers" / f"{tracker}.yaml"
    settings = yaml.safe_load(path.read_text("utf-8")) | {"gmc_method": "none"}
    settings |= {"with_reid": True, "model": "auto"} if tracker == "botsort" else {}
    (tmp_path / "tracker.yaml").write_text(yaml.safe_dump(settings))
    options = {"tracker": str(tmp_path / "tracker.yaml"), "persist": True}
    ours, theirs, features = yolo(), yolo(), []
    for model in ours, theirs:
        model.add_callback(
            "on_predict_postprocess_end",
            lambda predictor: features.append(getattr(predictor.results[0], "feats", None)),
        )
    ours.track(pictures[1], **options)  # the tracker is there first
    features.clear()
    boxsieve.use_recipe(ours, Recipe([HardNMS(0.3)], thresholds=0.99))
    frames = [np.roll(pictures[0], shift, axis=1) for shift in range(4)]
    found = [ours.track(frame, **options)[0] for frame in frames]
    expected = [theirs.track(frame, iou=0.3, **options)[0] for frame in frames]
    assert found[-1].boxes.id is not None
    assert_same(found, expected)
    if tracker == "botsort":  # which tells objects apart by the features of their anchors
        assert len(features[0]) > 5
        torch.testing.assert_close(features[:4], features[4:], rtol=0, atol=0)


def test_a_recipe_works_in_the_pictures_pixels_and_may_move_boxes(yolo, pictures):
    recipe = Recipe([WeightedNMS(0.3), SoftNMS()], tuned_on={"lowest_score": 0.05})
    given = yolo()(pictures[0], conf=0.05, iou=1.0, max_det=9999)[0].boxes
    expected = recipe(given.xyxy, given.conf, given.cls.long())
    expected = expected[expected.scores > 0.25]
    found = yolo("detect", recipe)(pictures[0])[0].boxes
    torch.testing.assert_close(found.xyxy, expected.boxes, rtol=0, atol=1e-3)
    torch.testing.assert_close(found.conf, expected.scores)


@pytest.mark.parametrize("yolo26", [False, True])
def test_a_recipe_for_masks_compares_masks(yolo, yolo_data, pictures, yolo26):
    picture = pictures[0][:96, :128]  # which needs no resizing, so that all masks are alike
    given = yolo("segment", None, yolo26)(picture, iou=1.0)[0]
    kept = boxsieve.mask_nms(given.masks.data, given.boxes.conf, 0.2, given.boxes.cls.long())
    by_boxes = boxsieve.nms(given.boxes.xyxy, given.boxes.conf, 0.2, labels=given.boxes.cls.long())
    assert len(by_boxes) != len(kept) < len(given)
    model = yolo("segment", Recipe([HardNMS(0.2)], geometry="mask"), yolo26)
    assert_same(model(picture), [given[kept]])
    assert model.val(data=yolo_data("segment"), plots=False, conf=0.2).box.map > 0


def test_a_recipe_that_looks_at_the_picture_gets_it_as_rgb(yolo, yolo_data, pictures):
    stage = boxsieve.AnisotropicNMS(direction="tensor", max_score_ratio=0.9)
    recipe = Recipe([stage], tuned_on={"lowest_score": 0.25})
    given = yolo()(pictures[0], iou=1.0)[0].boxes
    expected = recipe(given.xyxy, given.conf, given.cls.long(), pictures[0][..., ::-1])
    model = yolo("detect", recipe)
    assert torch.equal(model(pictures[0])[0].boxes.conf, expected.scores)
    assert model.val(data=yolo_data("detect"), plots=False).box.map > 0


def test_operating_thresholds_replace_only_the_default_conf_of_predict(yolo, yolo_data, pictures):
    names = {7: "Fly", 8: "ant", 9: "bee"}
    model = yolo("detect", Recipe(THEIR_NMS.stages, names, thresholds={8: 0.1, "default": 0.5}))
    everything = yolo()(pictures[0], conf=0.01)[0].boxes.data
    passing = everything[:, 4] > torch.where(everything[:, 5] == 0, 0.1, 0.5)
    assert torch.equal(model(pictures[0])[0].boxes.data, everything[passing])
    assert_same(model(pictures[0], conf=0.25), yolo()(pictures[0]))
    options = {"data": yolo_data("detect"), "plots": False, "conf": 0.05}
    assert model.val(**options).box.map == yolo().val(**options).box.map


def test_a_recipe_is_replaced_removed_and_copied_with_its_model(yolo, pictures, tmp_path):
    Recipe([ScoreFilter(0.6)]).save(tmp_path / "recipe.json")
    model, plain = yolo("detect", Recipe([HardNMS(0.1)])), yolo()
    model(pictures[0])
    boxsieve.use_recipe(model, tmp_path)
    for each in copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model:
        assert_same(each(pictures), plain(pictures, conf=0.6, iou=1.0))
    assert_same(boxsieve.use_recipe(model, None)(pictures[0]), plain(pictures[0]))
    assert type(model) is type(plain)


@pytest.mark.parametrize("task", [*UPRIGHT, "obb"])
def test_candidates_are_those_that_their_nms_gets(yolo, yolo_data, pictures, task):
    model = yolo(task, THEIR_NMS)
    truth, reports = read_truth(yolo_data(task)), []
    model.add_callback("on_predict_end", reports.append)  # as their analytics do
    candidates = boxsieve.collect_candidates(model, truth, min_score=0.2, multi_label=False)
    assert (candidates.class_names, reports) == (model.names, [])
    first = candidates.select_pictures([[str(p) for p in truth.pictures].index("0.png")])
    # Masks and keypoints don't change the candidates, but an empty mask drops its box.
    given = yolo(task)(pictures[0][..., ::-1], conf=0.2, iou=1.0, max_det=9999)[0]
    theirs = (given.obb.xywhr if task == "obb" else given.boxes.xyxy).numpy()
    ours = first.shapes if task == "obb" else first.boxes
    theirs = theirs[(theirs[:, 2:4] > theirs[:, :2]).all(axis=1) | (task == "obb")]
    assert np.abs(theirs[:, None] - ours).max(axis=2).min(axis=1).max() < 1e-3
    assert len(theirs) <= len(ours) <= len(given) or task == "segment"
    assert len(model(pictures[0])[0]) > 0  # it has its recipe back


def test_what_cannot_work_is_refused(yolo, pictures):
    with pytest.raises(InputError, match="0 to 2, and the recipe has the class 3"):
        yolo("detect", Recipe([HardNMS({3: 0.3, "default": 0.5})]))(pictures[0])
    model = yolo()
    model.task = "classify"
    with pytest.raises(InputError, match="detect, obb, pose, segment"):
        boxsieve.use_recipe(model, THEIR_NMS)
    with pytest.raises(InputError, match="postprocess"):
        boxsieve.use_recipe(torch.nn.Conv2d(3, 3, 1), THEIR_NMS)
    with pytest.raises(InputError, match="Recipe"):
        boxsieve.use_recipe(yolo(), [HardNMS()])
    with pytest.raises(InputError, match="stitches tiles"):
        boxsieve.use_recipe(yolo(), Recipe([boxsieve.Stitch()]))
    with pytest.raises(InputError, match="classes doesn't apply"):
        boxsieve.collect_candidates(yolo(), [], classes=[0])


@pytest.mark.parametrize("yolo26", [False, True])
@pytest.mark.parametrize("task", UPRIGHT)
def test_their_results_on_a_gpu(cuda, yolo, yolo_data, pictures, task, yolo26):
    ours, theirs = yolo(task, Recipe([HardNMS(0.4)]), yolo26), yolo(task, None, yolo26)
    found = ours(pictures[:3], device=cuda)
    assert found[0].boxes.data.device == cuda
    assert_same(found, theirs(pictures[:3], iou=0.4, device=cuda))
