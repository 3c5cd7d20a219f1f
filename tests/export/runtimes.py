"""Runs a model in each runtime as a user would, with nothing of boxsieve."""

import sys

import numpy as np
import onnx
import pytest
from export import models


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
