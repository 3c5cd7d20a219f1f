"""Exports with constant shapes and of rotated boxes, and exports in OpenVINO and OpenCV."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import pytest
import scenes
from export.models import assert_same, fitted, network
from export.runtimes import assert_suits_tensorrt, runner
from export.test_recipes import RECIPES, A, F

import boxsieve as bs
from boxsieve.errors import InputError
from boxsieve.export import append_recipe, export_recipe
from boxsieve.export.alone import recipe_model, turned
from boxsieve.suppress.rescore import SIZED_FEATURES, Curve

K, SIZE = 70, (300, 400)


def tuned(geometry="upright", classes=(0, 1, 7)):
    """All that the tuner may write: cases, the picture's size, a baseline and thresholds."""
    (refine, rescore), (other_refine, other_rescore) = fitted(), fitted(1)
    sized = dict.fromkeys(SIZED_FEATURES, Curve((-3, 0, 0.1), (0.5, 0, -0.5)))
    when = {"lowest_score": (-1, 0.1), "closest_pair": (0.3, 1)}
    if geometry == "rotated":
        models = {label: model._replace(angle=model.x) for label, model in refine.models.items()}
        refine = replace(refine, models=models)
    stages = [
        bs.SoftNMS(),
        replace(refine, when=when, otherwise=replace(other_refine, when={"closest_pair": (0, 0)})),
        replace(
            rescore, curves=rescore.curves | sized, when=when, otherwise=other_rescore, faint=0.1
        ),
    ]
    thresholds = {1: 0.1, "default": 0.05}
    return bs.Recipe(stages, classes=classes, thresholds=thresholds, geometry=geometry).cut()


TUNED = {"tuned": [0, 1, 7], "tuned on one class": [1]}


@cache
def exported(name, static, geometry="upright"):
    if name in TUNED:
        recipe = tuned(geometry, TUNED[name])
    else:
        recipe = bs.Recipe(RECIPES[name], geometry=geometry)
    return recipe, recipe_model(recipe, static=static)


def detections(run, static, boxes, scores, labels, size=SIZE):
    given = {"boxes": np.float32(boxes), "scores": np.float32(scores), "labels": np.int64(labels)}
    if not static:
        return run(**given, image_size=np.int64(size))
    padded = {name: np.zeros((static, *v.shape[1:]), v.dtype) for name, v in given.items()}
    for name, values in given.items():
        padded[name][: len(values)] = values
    *columns, (count,) = run(**padded, image_size=np.int64(size))
    if count < 0:
        return None
    for column, filler in zip(columns, (0, 0, -1, -1), strict=True):
        assert len(column) == static
        assert (column[count:] == filler).all()
    return [column[:count] for column in columns]


def check(runtime, name, static=None, geometry="upright"):
    recipe, model = exported(name, static, geometry)
    run, size = runner(model, runtime), SIZE if static or runtime == "onnxruntime" else None
    for seed, count in enumerate((0, 1, 2, static or 300, 0, 50)):
        for shape in scenes.SHAPES[: 2 if geometry == "upright" else 1]:
            boxes, scores, labels = scenes.make(shape, count, ties=seed % 2, seed=seed)
            boxes = boxes + 1 if geometry == "upright" else turned(boxes)
            labels = labels.clip(max=9) if runtime == "openvino" else labels
            native = recipe(boxes, scores, labels, image_size=size)
            if native.shapes is not None:
                native = replace(native, boxes=native.shapes)
            assert_same(detections(run, static, boxes, scores, labels), native)


STATIC = [name for name, stages in RECIPES.items() if not bs.Recipe(stages).uses_image]


@pytest.mark.parametrize("name", [*STATIC, *TUNED])
def test_static_equals_the_core_and_suits_tensorrt(name):
    check("onnxruntime", name, K)
    assert_suits_tensorrt(exported(name, K)[1])


@pytest.mark.parametrize("runtime", ["openvino", "opencv"])
@pytest.mark.parametrize("name", ["hard by class", "soft cut short", *TUNED])
def test_static_in_other_runtimes(runtime, name):
    check(runtime, name, K)


def test_the_default_of_one_class_among_others():
    check("onnxruntime", "tuned on one class")


@pytest.mark.parametrize("name", ["hard by class", "ios", "soft linear", *TUNED])
def test_the_default_in_openvino(name):
    check("openvino", name)


@pytest.mark.parametrize("name", ["nothing", "hard across", "soft"])
def test_opencv_refuses_the_default(name):
    cv2 = pytest.importorskip("cv2", "5.1")
    with pytest.raises(cv2.error, match="ReverseSequence"):
        check("opencv", name)


@pytest.mark.parametrize(
    "name", ["rowwise", "hard", "giou", "cluster distance", "fuse", "ellipse box", "tuned"]
)
def test_rotated_boxes(name):
    check("onnxruntime", name, geometry="rotated")


def test_rotated_boxes_in_other_runtimes():
    check("opencv", "weighted", K, "rotated")
    assert_suits_tensorrt(exported("weighted", K, "rotated")[1])
    check("openvino", "soft", None, "rotated")


@pytest.mark.parametrize("size", [None, (0, 0), SIZE])
def test_the_pictures_size_is_optional(size):
    recipe, model = exported("tuned", None)
    boxes, scores, labels = scenes.make(count=50)
    given = {} if size is None else {"image_size": np.int64(size)}
    found = runner(model)(boxes=boxes, scores=scores, labels=labels * 0, **given)
    assert_same(found, recipe(boxes, scores, labels * 0, image_size=SIZE if size == SIZE else None))


@pytest.mark.parametrize(("box", "score"), [([5, 5, 1, 1], 0.5), (F, np.nan), (F, -2)])
def test_static_counts_minus_one_for_bad_candidates(box, score):
    run = runner(exported("soft", K)[1])
    assert detections(run, K, [A, box], [0.9, score], [0, 0]) is None


def test_the_command_names_the_optional_input(cli, tmp_path):
    curves = {"edge": Curve((0, 0.1), (-1, 0))}
    bs.Recipe([bs.recipe.Rescore(0, curves)]).save(tmp_path / "recipe.json")
    done = cli("export", "--recipe", tmp_path, "-o", tmp_path / "recipe.onnx")
    assert "optional input image_size" in done.out


def test_written_files(tmp_path):
    recipe = bs.Recipe([bs.SoftNMS()], thresholds=0.5, geometry="rotated")
    written = export_recipe(recipe, tmp_path / "cut.onnx", static=40)
    assert [port.shape for port in written.outputs] == [(40, 5), (40,), (40,), (40,), (1,)]
    whole = export_recipe(recipe, tmp_path / "whole.onnx", static=40, whole_ranking=True)
    assert 0 < written.agreement.detections < whole.agreement.detections


@pytest.mark.parametrize(
    ("recipe", "static", "message"),
    [
        (bs.Recipe([bs.AnisotropicNMS()]), 9, "anisotropic.*can't read the picture"),
        (bs.Recipe([bs.HardNMS()]), 0, "from 1 to"),
        (bs.Recipe([bs.HardNMS()], geometry="mask"), None, '"mask" has no ONNX form'),
        (bs.Recipe([bs.Stitch()]), None, "stitch, can't export"),
    ],
)
def test_refusals(tmp_path, recipe, static, message):
    with pytest.raises(InputError, match=message):
        export_recipe(recipe, tmp_path / "out.onnx", static=static)


@pytest.mark.parametrize(
    ("runtime", "static"), [("openvino", None), ("openvino", K), ("opencv", K)]
)
def test_a_model_with_a_recipe_appended(tmp_path, runtime, static):
    onnx.save(network(), tmp_path / "model.onnx")
    recipe, out = bs.Recipe([bs.HardNMS(0.7), bs.SoftNMS()]), tmp_path / "out.onnx"
    options = {"layout": "yolov8", "score_threshold": 0.1, "padding": "centre", "static": static}
    append_recipe(tmp_path / "model.onnx", recipe, out, **options)
    ours, theirs = runner(out), runner(out, runtime)
    for brightness in (1, 0, 0.5):
        feeds = {"images": np.full((1, 3, 64, 64), brightness, np.float32)}
        feeds["image_sizes"] = np.int64([[100, 150]])
        for expected, found in zip(ours(**feeds), theirs(**feeds), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
