"""Runs a model in each runtime as a user would, with nothing of boxsieve."""

import sys

import numpy as np
import onnx
import pytest
from export import models

# From docs/operators.md of onnx-tensorrt 10: the operators that we use, by the types they take.
FLOAT_ONLY = "Atan Cos CumSum Exp Floor Log Pow Round Sin Softmax Sqrt"
NUMBERS = (
    "Abs Add ArgMax Div Equal Greater Less Max Min Mul ReduceMax ReduceMin ReduceProd ReduceSum "
    "Relu ScatterElements ScatterND Sub TopK"
)
ANY = (
    "Cast Concat Expand Gather GatherElements Identity Loop Reshape Slice Split Squeeze Transpose "
    "Unsqueeze"
)
TENSORRT = {
    onnx.TensorProto.FLOAT: f"{FLOAT_ONLY} {NUMBERS} {ANY}".split(),
    onnx.TensorProto.INT64: f"{NUMBERS} {ANY}".split(),
    onnx.TensorProto.BOOL: f"{ANY} And Not Or Where".split(),
}
CONSTANT_INPUT = dict.fromkeys(["CumSum", "Squeeze", "Unsqueeze", "TopK"], 1) | {"Slice": 3}
CONSTANT_INPUT |= {f"Reduce{kind}": 1 for kind in ("Max", "Min", "Prod", "Sum")}


def assert_suits_tensorrt(model):
    """Our nodes have constant shapes, and the types and constant inputs that TensorRT documents."""
    model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    nodes = list(models.all_nodes(model.graph))
    graphs = [model.graph, *(a.g for node in nodes for a in node.attribute)]
    constants = {each.name: each.data_type for graph in graphs for each in graph.initializer}
    types = dict(constants)
    for value in (each for g in graphs for each in (*g.input, *g.value_info, *g.output)):
        tensor = value.type.tensor_type
        assert tensor.HasField("shape")
        assert all(axis.dim_value > 0 for axis in tensor.shape.dim)
        types[value.name] = tensor.elem_type
    assert set(types.values()) <= set(TENSORRT)
    for node in (each for each in nodes if each.name):
        assert node.op_type in TENSORRT[types[node.input[0]]]
        if (place := CONSTANT_INPUT.get(node.op_type)) is not None:
            assert set(node.input[place : place + 1]) <= set(constants)


def runner(model, runtime="onnxruntime"):
    """A function from feeds by name to the list of outputs. Spare feeds are left out."""
    if runtime == "onnxruntime":
        return models.runner(model)
    model = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    weights = {each.name for each in model.graph.initializer}
    inputs = [each.name for each in model.graph.input if each.name not in weights]
    outputs = [each.name for each in model.graph.output]
    run = {"openvino": _openvino, "opencv": _opencv}[runtime](model.SerializeToString(), outputs)
    return lambda **feeds: run({name: feeds[name] for name in inputs})


def _openvino(content, outputs):
    sys.modules["openvino_telemetry"] = None  # it reports every import
    core = pytest.importorskip("openvino").Core()
    compiled = core.compile_model(core.read_model(content), "CPU", {"INFERENCE_NUM_THREADS": 1})
    return lambda feeds: list(map(compiled(feeds).__getitem__, outputs))


def _opencv(content, outputs):
    network = pytest.importorskip("cv2", "5.1").dnn.readNetFromONNX(
        np.frombuffer(content, np.uint8)
    )

    def run(feeds):
        for name, values in feeds.items():
            network.setInput(values, name)
        return list(network.forward(outputs))

    return run
