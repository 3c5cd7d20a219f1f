"""Every layout in an export, against ``postprocess``, which tests/heads holds to the scenes."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from export.models import assert_same, fitted, network
from export.runtimes import assert_suits_tensorrt, runner
from onnx import helper
from raw_outputs import INPUT, scene

import boxsieve as bs
from boxsieve.errors import InputError
from boxsieve.export import append_recipe
from boxsieve.export.graph import Graph
from boxsieve.export.letterbox import letterbox
from boxsieve.heads import LAYOUTS, Preparation

SIZES = np.array([[200, 333], [150, 97]])
IMAGES = np.ones((2, 3, *INPUT), np.float32)


def saved(folder, outputs, shape=IMAGES.shape, metadata=None):
    """A network that gives these outputs whatever it sees, in a way that no runtime folds."""
    model = network(raw=[np.zeros((1, 1))], shape=shape, names=["zeros"])
    nodes = [helper.make_node("ReduceSum", ["zeros"], ["zero"], keepdims=0)]
    for position, values in enumerate(outputs):
        name, table = f"raw{position}", onnx.numpy_helper.from_array(values.astype("f4"))
        kind = helper.np_dtype_to_tensor_dtype(values.dtype)
        nodes += [
            helper.make_node("Constant", [], [f"{name}_table"], value=table),
            helper.make_node("Add", [f"{name}_table", "zero"], [f"{name}_sum"]),
            helper.make_node("Cast", [f"{name}_sum"], [name], to=kind),
        ]
        model.graph.output.append(helper.make_tensor_value_info(name, kind, values.shape))
    model.graph.node.extend(nodes)
    del model.graph.output[0]
    helper.set_model_props(model, metadata or {})
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def assert_exports(folder, outputs, layout, recipe=None, static=None, runtime="onnxruntime"):
    layout, out = layout.replace(size=INPUT), folder / "out.onnx"
    options = {"layout": layout, "score_threshold": 0.1}
    written = append_recipe(saved(folder, outputs), recipe, out, static=static, **options)
    onnx.checker.check_model(out, full_check=True)
    given = runner(out, runtime)(images=IMAGES, image_sizes=SIZES)
    given = dict(zip((port.name for port in written.outputs), given, strict=True))
    recipe = (recipe or layout.recipe).between([bs.TopK(static)] if static else [])
    native = bs.postprocess(
        outputs, recipe=recipe, image_sizes=SIZES, masks="coefficients", **options
    )
    for picture, expected in enumerate(native):
        rows = given["detection_pictures"] == picture
        expected = expected if expected.shapes is None else replace(expected, boxes=expected.shapes)
        assert len(expected) > 5
        assert_same([column[rows] for column in list(given.values())[:4]], expected)
        for name, column in expected.columns.items():
            np.testing.assert_allclose(given[f"detection_{name}"][rows], column, atol=1e-3)
    return given, native


@pytest.mark.parametrize(
    "name",
    [
        "yolov8-obb",
        "yolo26-pose",
        "yolov5-seg",
        "end2end",
        "yolox",
        "detr",
        "rfdetr",
        "rtdetr-deploy",
    ],
)
def test_named_layouts(tmp_path, name):
    given, _ = assert_exports(tmp_path, scene(name).outputs, LAYOUTS[name])
    assert ("raw1" in given) == name.endswith("seg")


@pytest.mark.parametrize(
    ("name", "runtime"),
    [
        ("yolox", "opencv"),
        ("yolov8-pose", "opencv"),
        ("rtdetr", "openvino"),
        ("detr", "onnxruntime"),
        ("end2end", "onnxruntime"),
    ],
)
def test_static_shapes(tmp_path, name, runtime):
    outputs = scene(name).outputs
    given, native = assert_exports(tmp_path, outputs, LAYOUTS[name], static=24, runtime=runtime)
    assert given["detection_count"].tolist() == [len(each) for each in native]
    assert given["detection_boxes"].shape == (48, 4)
    assert_suits_tensorrt(onnx.load(tmp_path / "out.onnx"))


def test_the_default_export_in_openvino(tmp_path):
    assert_exports(tmp_path, scene("yolox").outputs, LAYOUTS["yolox"], runtime="openvino")


def test_integers_in_fractions_of_a_picture_that_was_not_enlarged(tmp_path):
    (output,) = scene("yolov7", classes=1).outputs
    output[..., :4] = (output[..., :4] / (INPUT[::-1] * 2)).clip(0, 1)
    layout = LAYOUTS["yolov7"].replace(fractions=True, quantization=(0.004, -128), scale_up=False)
    assert_exports(tmp_path, [np.round(output / 0.004 - 128).astype(np.int8)], layout)


@pytest.mark.parametrize(
    "preparation",
    [
        Preparation(size=(96, 128), scale_up=False),
        LAYOUTS["detr"].preparation,
        Preparation(size=None, short_side=80, long_side=120, multiple=32, scale_up=False),
        Preparation(size=None, zoom=0.3, multiple=32, padding="corner"),
    ],
)
def test_the_graphs_letterbox_is_the_cores(preparation):
    graph = Graph()
    fixed = preparation.size and graph.constant(preparation.size, np.float64)
    frame = letterbox(preparation, graph.input("size", np.int64, [2]), fixed)
    for number, part in enumerate([frame.input_size, frame.resized, frame.pads]):
        graph.output(f"part{number}", frame.size * 0 if part is None else part, [2])
    run = runner(graph.model())
    for size in np.random.default_rng(0).integers(1, [[150], [3000]] * 100, (200, 2)):
        assert tuple(np.concatenate(run(size=size))) == preparation.letterbox(*size.tolist())[:6]


@pytest.mark.parametrize(
    ("given", "layout", "cause"),
    [
        ("yolox", "yolov5", "the layout yolox"),
        ("yolov5", "yolox", "yolox-decoded"),
        ("rtdetr-scores", "yolov5", "specks"),
        ("yolov8-obb", "yolov8", "not from 0 to 1"),
    ],
)
def test_a_wrong_layout_is_refused_though_nothing_is_found(tmp_path, cli, given, layout, cause):
    model, out = saved(tmp_path, scene(given).outputs), tmp_path / "out.onnx"
    done = cli("export", model, "--layout", layout, "--candidate-threshold=1", "-o", out)
    assert (done.code, out.exists()) == (1, False)
    assert cause in done.err


def test_centres_and_sizes_are_not_corners(tmp_path):
    corners, scores = scene("separate").outputs
    model = saved(tmp_path, [bs.box_convert(corners, "xyxy", "cxcywh"), scores])
    with pytest.raises(InputError, match="doesn't fit the layout"):
        append_recipe(model, None, tmp_path / "out.onnx", layout="separate", score_threshold=1)


def test_metadata_needs_no_option_and_allows_no_other(tmp_path, cli):
    metadata = {"author": "Ultralytics", "task": "obb", "names": "{0: 'a', 1: 'b', 2: 'c'}"}
    model, out = (
        saved(tmp_path, scene("yolov8-obb").outputs, metadata=metadata),
        tmp_path / "o.onnx",
    )
    assert "its layout is yolov8-obb" in cli("export", model, "--layout=yolov8", "-o", out).err
    assert "fits the layout yolov8-obb" in cli("export", model, "-o", out).out
    assert runner(out)(images=IMAGES)[0].shape[1] == 5
    assert cli("export", model, "-o", tmp_path / "c.json").code == 0
    assert json.loads((tmp_path / "c.json").read_text())["program"]["geometry"] == "rotated"


def test_the_file_cuts_at_the_operating_thresholds(tmp_path, cli):
    model, out = saved(tmp_path, scene("yolov8").outputs), tmp_path / "out.onnx"
    recipe = bs.Recipe([bs.HardNMS()], thresholds={1: 0.6, "default": 0.3})
    recipe.replace(tuned_on={"lowest_score": 0.05}).save(tmp_path / "recipe.json")

    def lowest(*options):
        options = "--layout=yolov8", "--recipe", tmp_path / "recipe.json", *options
        assert cli("export", model, *options, "-o", out).code == 0
        _, scores, labels, *_ = runner(out)(images=IMAGES)
        return [int(scores[labels == label].min() * 20) / 20 for label in (0, 1)]

    assert lowest() == [0.3, 0.6]
    assert lowest("--whole-ranking") == [0.05, 0.05]
    assert lowest("--min-score=0.2") == [0.2, 0.2]


def test_a_fitted_recipe_gets_the_pictures_sizes_where_the_padding_is_known(tmp_path):
    recipe, out = bs.Recipe([bs.HardNMS(), *fitted()]), tmp_path / "out.onnx"
    model = saved(tmp_path, scene("yolox").outputs)
    written = append_recipe(model, recipe, out, layout="yolox", score_threshold=0.1)
    assert [port.name for port in written.inputs] == ["images", "image_sizes"]
    with pytest.raises(InputError, match="no ONNX form"):
        append_recipe(model, bs.Recipe([bs.HardNMS()], geometry="mask"), out, layout="yolox")
