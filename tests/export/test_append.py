"""Recipes appended to users' own models."""

import numpy as np
import onnx
import pytest
from export.models import assert_same, fitted, network, raw_output, runner
from onnx import TensorProto, helper

import boxsieve as bs
from boxsieve.errors import InputError
from boxsieve.export import append_recipe

SOFT = bs.Recipe([bs.SoftNMS(sigma={1: 0.1, "default": 0.5})])
OPTIONS = ("--layout", "yolov8", "--candidate-threshold", "0.1")


def pictures(*brightness, size=(64, 64), dtype=np.float32):
    return np.stack([np.full((3, *size), value, dtype) for value in brightness])


def saved(folder, model, **options):
    onnx.save(model, folder / "model.onnx", **options)
    return folder / "model.onnx"


def assert_appends(source, recipe=SOFT, images=None, layout="yolov8", **options):
    """The new file gives what ``postprocess`` makes of the old file's output."""
    images = pictures(1) if images is None else images
    out = source.with_name("out.onnx")
    written = append_recipe(source, recipe, out, layout=layout, score_threshold=0.1, **options)
    onnx.checker.check_model(out, full_check=True)
    raw = runner(source)(images=images)
    raw = tuple(raw[::-1] if layout == "separate" else raw[:1])
    multi_label = options.get("multi_label", False)
    native = bs.postprocess(
        raw, layout=layout, score_threshold=0.1, recipe=recipe, multi_label=multi_label
    )
    assert_batch(runner(out)(images=images), native)
    return written


def assert_batch(outputs, native):
    assert sum(map(len, native)) == len(outputs[0]) > 5
    for position, expected in enumerate(native):
        assert_same([column[outputs[4] == position] for column in outputs[:4]], expected)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("layout", ["yolov5", "yolov8", "separate"])
def test_layouts_with_a_batch_of_any_size(tmp_path, layout, multi_label):
    source = saved(tmp_path, network(layout, shape=("batch", 3, "height", "width")))
    images = pictures(0.8, 0, 1, size=(32, 96))  # the second has no candidates
    assert_appends(source, images=images, layout=layout, multi_label=multi_label)
    for nothing in (images[1:2], images[:0]):
        assert runner(tmp_path / "out.onnx")(images=nothing)[0].shape == (0, 4)


@pytest.mark.parametrize("padding", ["centre", "corner", "stretch"])
def test_recipe_works_in_the_original_pictures(tmp_path, padding):
    source, out = saved(tmp_path, network(shape=(2, 3, 64, 96))), tmp_path / "out.onnx"
    recipe = bs.Recipe([bs.AnisotropicNMS(along=3, across=0.5, max_score_ratio=0.9), *fitted()])
    options = {"layout": "yolov8", "score_threshold": 0.1}
    with pytest.raises(InputError, match="anisotropic works in the original picture's pixels"):
        append_recipe(source, recipe, out, **options)
    append_recipe(source, recipe, out, padding=padding, **options)

    images, sizes = pictures(1, 0.9, size=(64, 96)), np.array([[201, 150], [95, 333]])
    originals = np.random.default_rng(0).integers(0, 256, (2, 201, 333, 3), np.uint8)
    native = bs.postprocess(
        runner(source)(images=images)[0],
        recipe=recipe,
        input_size=(64, 96),
        image_sizes=sizes,
        padding=padding,
        images=[each[:h, :w] for each, (h, w) in zip(originals, sizes, strict=True)],
        **options,
    )
    assert_batch(runner(out)(images=images, image_sizes=sizes, pictures=originals), native)
    with pytest.raises(Exception, match="pictures is smaller than image_sizes"):
        runner(out)(images=images, image_sizes=sizes * 2, pictures=originals)


@pytest.mark.parametrize("opset", [9, 11, 12, 13, 18, 21])
def test_opsets(tmp_path, opset):
    assert_appends(saved(tmp_path, network(opset=opset)))


def test_weights_listed_as_inputs(tmp_path):
    model = network(opset=9)
    model.ir_version = 3
    for weight in model.graph.initializer:
        model.graph.input.append(
            helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )
    assert [port.name for port in assert_appends(saved(tmp_path, model)).inputs] == ["images"]


def test_half_precision(tmp_path):
    source = saved(tmp_path, network(dtype=np.float16))
    written = assert_appends(source, images=pictures(1, dtype=np.float16))
    assert written.outputs[0].dtype == "float32"


def test_one_class_and_channels_last(tmp_path):
    model = network(raw=[raw_output("yolov8")[0][:5]], shape=(1, 48, 64, 3))
    source, out, images = (
        saved(tmp_path, model),
        tmp_path / "out.onnx",
        np.ones((1, 48, 64, 3), "f"),
    )
    options = {"layout": "yolov8", "score_threshold": 0.1, "padding": "centre"}
    recipe = bs.Recipe([bs.DiouNMS(), *fitted(label=0)])
    append_recipe(source, recipe, out, **options)
    raw, sizes = runner(source)(images=images)[0], np.array([[400, 300]])
    native = bs.postprocess(raw, recipe=recipe, input_size=(48, 64), image_sizes=sizes, **options)
    assert_batch(runner(out)(images=images, image_sizes=sizes), native)


def test_clashing_names_and_other_outputs(tmp_path):
    raw = [*raw_output("yolov8"), np.ones((2, 2))]
    model = network(raw=raw, names=["detection_boxes", "detection_scores"])
    names = [port.name for port in assert_appends(saved(tmp_path, model)).outputs]
    assert names[:2] == ["detection_boxes_2", "detection_scores_2"]
    assert names[-1] == "detection_scores"


def test_external_weights(tmp_path, cli):
    options = {"save_as_external_data": True, "location": "weights.onnx", "size_threshold": 100}
    source, weights = saved(tmp_path, network(), **options), tmp_path / "weights.onnx"
    assert_appends(source)
    before = source.read_bytes(), weights.read_bytes()
    for target in (source, weights):
        assert "also an input" in cli("export", source, *OPTIONS, "-o", target).err
    assert (source.read_bytes(), weights.read_bytes()) == before

    weights.write_bytes(before[1][:200])
    assert "can't" in cli("export", source, *OPTIONS, "-o", tmp_path / "x.onnx").err
    weights.unlink()
    assert len(runner(tmp_path / "out.onnx")(images=pictures(1))[0])
    assert "which is missing" in cli("export", source, *OPTIONS, "-o", tmp_path / "x.onnx").err


def test_classes_are_matched_by_name(tmp_path, cli):
    by_id = bs.Recipe([bs.ScoreFilter({3: 0.5, "default": 1})], {1: "cat", 2: "dog", 3: "hen"})
    by_id.save(tmp_path / "recipe.json")
    model, out = network(), tmp_path / "out.onnx"
    command = "export", saved(tmp_path, model), *OPTIONS, "--recipe", tmp_path / "recipe.json"

    def labels(*more):
        assert cli(*command, *more, "-o", out).code == 0
        return set(runner(out)(images=pictures(1))[2].tolist())

    assert "Give the columns' names" in cli(*command, "-o", out).err
    (tmp_path / "names.txt").write_text("cat\nhen\ndog\n")
    assert labels("--names", tmp_path / "names.txt") == {1}
    helper.set_model_props(model, {"names": "{0: 'hen', 1: 'dog', 2: 'cat'}"})
    saved(tmp_path, model)
    assert labels() == {0}


def with_custom_operator():
    model = network()
    model.graph.node[-1].domain = "vendor"
    model.opset_import.append(helper.make_opsetid("vendor", 1))
    return model.SerializeToString()


def quantized():
    model = network()
    model.graph.node.append(helper.make_node("Cast", ["output0"], ["bytes"], to=TensorProto.UINT8))
    model.graph.output[0].name = "bytes"
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.UINT8
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", OPTIONS, "not an ONNX model"),
        (b"version https://git-lfs.example/spec/v1\n", OPTIONS, "not an ONNX model"),
        (network().SerializeToString()[:900], OPTIONS, "damaged"),
        (with_custom_operator(), OPTIONS, "can't load it"),
        (quantized(), OPTIONS, "needs floats"),
        (network().SerializeToString(), (), "its outputs are output0 (1, 7, 120)"),
        (network("yolov5").SerializeToString(), OPTIONS, "doesn't fit the layout"),
        (network(raw=[raw_output("yolov8")[0] - 3]).SerializeToString(), OPTIONS, "sigmoid"),
        (network().SerializeToString(), (*OPTIONS, "--raw-output", "pred"), "not pred"),
        (network().SerializeToString(), ("--layout", "separate", *OPTIONS[2:]), "a pair"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_models(tmp_path, cli, content, options, message):
    (tmp_path / "model.onnx").write_bytes(content)
    done = cli("export", tmp_path / "model.onnx", *options, "-o", tmp_path / "out.onnx")
    assert done.code == 1
    assert message in done.err
    assert "model.onnx" in done.err
    assert done.err.count("\n") == 1
    assert not (tmp_path / "out.onnx").exists()


def test_a_class_without_a_setting(tmp_path):
    with pytest.raises(InputError, match="class 2"):
        assert_appends(saved(tmp_path, network()), bs.Recipe([bs.HardNMS({0: 0.5, 1: 0.4})]))


def test_a_second_recipe_is_refused(tmp_path, cli):
    assert_appends(saved(tmp_path, network()))
    done = cli("export", tmp_path / "out.onnx", *OPTIONS, "-o", tmp_path / "again.onnx")
    assert "has a recipe already" in done.err
