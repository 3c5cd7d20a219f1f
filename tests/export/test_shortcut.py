"""Hard NMS alone, whose file takes sound boxes straight to the operator."""

from itertools import product

import numpy as np
import onnx
import pytest
import scenes
from export.models import assert_same
from export.runtimes import runner
from export.test_recipes import A, F, H, run

import boxsieve as bs
from boxsieve.export import ExportError, export_recipe, shortcut
from boxsieve.export.alone import recipe_model

SHORT = [
    [bs.HardNMS()],
    [bs.HardNMS(0)],
    [bs.HardNMS(1)],
    [bs.HardNMS({"default": 0.3})],
    [bs.HardNMS(0.25, across_classes=True), bs.TopK(7)],
    [bs.HardNMS(class_groups=[[0, 1]])],
    [bs.ScoreFilter(0.25), bs.HardNMS(), bs.TopK(20), bs.ScoreFilter(0.1), bs.TopK(9)],
    [bs.HardNMS(), bs.TopK(0)],
]
LONG = [
    [bs.TopK(20), bs.HardNMS()],
    [bs.HardNMS(0.7), bs.HardNMS(0.3)],
    [bs.HardNMS({1: 0.2, "default": 0.6})],
    [bs.HardNMS(), bs.ScoreFilter({1: 0.6, "default": 0.1})],
]


def without_the_long_way(model):
    """A copy that finds nothing unless it takes the shortcut."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    branch = copy.graph
    while choices := [node for node in branch.node if node.op_type == "If"]:
        (branch,) = (each.g for each in choices[0].attribute if each.name == "else_branch")
    nothing = onnx.numpy_helper.from_array(np.zeros(0, np.int64))
    del branch.node[:], branch.initializer[:]
    branch.node.append(
        onnx.helper.make_node("Constant", [], [branch.output[0].name], value=nothing)
    )
    return copy


def check(model, recipe):
    for seed, count in enumerate((0, 1, 2, 300, 0, 50)):
        for shape, classes in product(scenes.SHAPES, (1, 3)):
            boxes, scores, labels = scenes.make(shape, count, classes=classes, ties=seed % 2)
            given = boxes, scores - (seed == 5) * 0.5, labels.clip(0, 9)
            assert_same(run(model, *given), recipe(*given))
    assert_same(
        run(model, [A, H], [0.9, 0.8]), recipe(*map(np.float32, ([A, H], [0.9, 0.8])), [0, 0])
    )


@pytest.mark.parametrize("stages", SHORT)
def test_the_shortcut_alone_equals_the_core(stages):
    recipe = bs.Recipe(stages)
    check(runner(without_the_long_way(recipe_model(recipe))), recipe)


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("stages", SHORT + LONG)
def test_the_whole_file_equals_the_core(stages, runtime):
    recipe = bs.Recipe(stages)
    check(runner(recipe_model(recipe), runtime), recipe)


@pytest.mark.parametrize(
    ("boxes", "scores", "labels", "complaint"),
    [
        *[
            ([A, box], [0.9, 0], [0, 0], "a box is not finite")
            for box in (
                [0, 0, np.nan, 1],
                [-np.inf, 0, 1, 1],
                [0, 2e18, 1, 2e18],
                [0, 0, 1e18, 1],
                [0, 30, 10, 30 - 2**-19],
            )
        ],
        *[([A, F], [0.9, bad], [0, 0], "a score is not") for bad in (np.nan, np.inf, -np.inf)],
        ([A, F], [0.9], [0, 0], "differ in length"),
        ([A, F], [0.9, 0.8], [0], "differ in length"),
        ([A], [0.9, 0.8], [0, 0], "differ in length"),
        ([A, F], [0.9], [0], "differ in length"),
    ],
)
def test_bad_candidates_stop_the_run(boxes, scores, labels, complaint):
    model = runner(recipe_model(bs.Recipe([bs.ScoreFilter(0.1), bs.HardNMS()])))
    for given in labels, range(len(labels)):
        with pytest.raises(Exception, match=complaint):
            run(model, boxes, scores, given)
        assert not len(run(model, [], [])[0])  # whatever that left in the runtime's memory


@pytest.mark.parametrize(
    "ids", [(0, 4095), (1, 4096), (-1, 0), (-(2**63), 2**63 - 1), (2**40, 2**40)]
)
def test_labels_of_any_size(ids):
    recipe = bs.Recipe([bs.HardNMS()])
    boxes, scores, _ = scenes.make(count=200, ties=True)
    given = boxes, scores, np.resize(ids, 200)
    assert_same(run(runner(recipe_model(recipe)), *given), recipe(*given))


def test_numbers_that_only_overflow_the_quick_test_pass():
    recipe = bs.Recipe([bs.HardNMS()])
    given = np.float32([A, F, [0, 0, 9e17, 1]]), np.float32([3e38, 2e38, 1e38]), [0, 0, 0]
    assert_same(run(runner(recipe_model(recipe)), *given), recipe(*given))


def test_a_wrong_shortcut_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(shortcut, "_setting", lambda step: 0.45)
    with pytest.raises(ExportError, match="nothing was written"):
        export_recipe(bs.Recipe([bs.HardNMS()]), tmp_path / "wrong.onnx")
    assert not list(tmp_path.iterdir())
