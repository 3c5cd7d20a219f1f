"""Small networks, recipes and comparisons for the export's tests."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import boxsieve as bs
from boxsieve.recipe import Refine, Rescore
from boxsieve.suppress.rescore import SCORE_FEATURES, SIZED_FEATURES, BoxModel, Curve

ANCHORS, CLASSES = 120, 3


def fitted(seed=0, label=1):
    """Both fitted stages, with every weight and every curve in use."""
    random = np.random.default_rng(seed)

    def box_model():
        weights = random.normal(0, [0.02, 0.4, 0.4, 0.05, 0.02, 0.05, 0.02], (4, 7))
        return BoxModel((0.05, -3, -0.5, 2.5), (0.8, 1, 0.5, 4.5), *map(tuple, weights.tolist()))

    at = (-6, -2, 0, 0.3, 1, 4)
    curves = {
        name: Curve(at, tuple(random.normal(0, 0.3, 6).tolist()))
        for name in SCORE_FEATURES
        if name not in SIZED_FEATURES
    }
    curves["score"] = Curve((-7, 0), (-5, 2))
    models = {label: box_model(), "default": box_model()}
    return [Refine(models), Rescore({label: 0.5, "default": -0.2}, curves)]


def runner(model):
    """Runs a file or a model as a user would, with nothing of boxsieve."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    wanted = [each.name for each in session.get_inputs() + session.get_overridable_initializers()]
    return lambda **feeds: session.run(None, {k: v for k, v in feeds.items() if k in wanted})


def assert_same(columns, native: bs.Detections):
    boxes, scores, labels, indices = columns
    assert (np.diff(scores) <= 0).all()
    ours, theirs = np.lexsort((labels, indices)), np.lexsort((native.labels, native.indices))
    np.testing.assert_array_equal(indices[ours], native.indices[theirs])
    np.testing.assert_array_equal(labels[ours], native.labels[theirs])
    np.testing.assert_allclose(scores[ours], native.scores[theirs], rtol=0, atol=1e-5)
    np.testing.assert_allclose(boxes[ours], native.boxes[theirs], rtol=1e-6, atol=1e-3)


def raw_output(layout, seed=0):
    """One picture's raw arrays, without the batch axis."""
    random = np.random.default_rng(seed)
    centres = random.uniform(10, 54, (12, 2))[random.integers(12, size=ANCHORS)]
    centres, sides = random.normal(centres, 1.5), random.uniform(8, 16, (ANCHORS, 2))
    table = random.random((ANCHORS, CLASSES)) ** 3
    if layout == "separate":
        return [table, np.hstack([centres - sides / 2, centres + sides / 2])]
    if layout == "yolov8":
        return [np.hstack([centres, sides, table]).T]
    return [np.hstack([centres, sides, random.random((ANCHORS, 1)), table])]


def network(
    layout="yolov8", *, raw=None, shape=(1, 3, 64, 64), dtype=np.float32, opset=17, names=()
):
    """A model whose output is a fixed table times each picture's brightest value."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    tables = raw_output(layout) if raw is None else raw
    names = list(names) or [f"output{position}" for position in range(len(tables))]
    axes = {"axes": [1, 2, 3]} if opset < 18 else {}
    constants = {"flat": np.int64([-1, 1, 1]), **({} if axes else {"axes": np.int64([1, 2, 3])})}
    nodes = [
        helper.make_node("ReduceMax", ["images", *([] if axes else ["axes"])], ["most"], **axes),
        helper.make_node("Reshape", ["most", "flat"], ["boxsieve_0"]),
    ]
    outputs = []
    for name, table in zip(names, tables, strict=True):
        constants[f"{name}_table"] = table.astype(dtype)
        nodes.append(helper.make_node("Mul", ["boxsieve_0", f"{name}_table"], [name]))
        outputs.append(helper.make_tensor_value_info(name, element, [shape[0], *table.shape]))
    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    images = helper.make_tensor_value_info("images", element, shape)
    graph = helper.make_graph(nodes, "network", [images], outputs, weights)
    opsets = [helper.make_opsetid("", opset)]
    ir_version = max(helper.find_min_ir_version_for(opsets), 4)
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)
