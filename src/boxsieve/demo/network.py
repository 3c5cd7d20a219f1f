"""The template matcher as an ONNX network, to stand in for a user's own model."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from boxsieve.demo.canvas import HEIGHT, WIDTH
from boxsieve.demo.matching import STRIDE, TemplateMatcher

_STEP = 2  # cells between anchors
_LUMA = (0.299, 0.587, 0.114)


def write_network(matcher: TemplateMatcher, class_name: str, path: Path) -> None:
    """It has YOLOv8's input and raw output, with an anchor for each template at each place."""
    side = max(max(template.shape) for template, _ in matcher.templates)
    kernels = np.zeros((2, len(matcher.templates), 1, side, side))
    for number, (template, _) in enumerate(matcher.templates):
        rows, columns = template.shape
        kernels[0, number, 0, :rows, :columns] = 2 * template
        kernels[1, number, 0, :rows, :columns] = 1
    bell = np.exp(-0.5 * (np.arange(-3, 4) / matcher.blur) ** 2)
    bell /= bell.sum()
    # The padding lets the smaller templates reach the right and the bottom.
    pad = side - min(min(template.shape) for template, _ in matcher.templates)
    ys, xs = (STRIDE * np.arange(0, n // STRIDE + pad - side + 1, _STEP) for n in (HEIGHT, WIDTH))
    corners = np.stack([*np.meshgrid(xs, ys)] * 2).reshape(4, -1)
    boxes = np.hstack([corners + box[:, None] for _, box in matcher.templates])
    weights = {
        "luma": np.ones((1, 3, STRIDE, STRIDE)) * np.reshape(_LUMA, (3, 1, 1)) / STRIDE**2,
        "slope": np.outer(bell, -np.gradient(bell))[None, None],
        "templates": kernels[0],
        "windows": kernels[1],
        "energies": np.square(kernels[0] / 2).sum(axis=(1, 2, 3)),
        "power": matcher.power,
        "boxes": np.vstack([(boxes[:2] + boxes[2:]) / 2, boxes[2:] - boxes[:2]])[None],
    }
    node = helper.make_node
    slide = partial(node, "Conv", strides=[_STEP] * 2, pads=[0, 0, pad, pad])
    nodes = [
        node("Conv", ["images", "luma"], ["grey"], strides=[STRIDE] * 2),
        node("Pad", ["grey", "margin"], ["padded"], mode="edge"),
        node("Conv", ["padded", "slope"], ["edges"]),
        node("Mul", ["edges", "edges"], ["squares"]),
        slide(["edges", "templates"], ["products"]),
        slide(["squares", "windows", "energies"], ["sums"]),
        node("Div", ["products", "sums"], ["matches"]),
        node("ThresholdedRelu", ["matches"], ["strong"], alpha=0.3),
        node("Pow", ["strong", "power"], ["maps"]),
        node("Reshape", ["maps", "row"], ["scores"]),
        node("Concat", ["boxes", "scores"], ["output0"], axis=1),
    ]
    constants = {name: np.asarray(value, np.float32) for name, value in weights.items()}
    shapes = {"margin": [0, 0, 3, 3] * 2, "row": [1, 1, -1]}
    constants |= {name: np.asarray(value, np.int64) for name, value in shapes.items()}
    graph = helper.make_graph(
        nodes,
        "template matcher",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, HEIGHT, WIDTH])],
        [helper.make_tensor_value_info("output0", TensorProto.FLOAT, [1, 5, boxes.shape[1]])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"task": "detect", "names": repr({0: class_name})})
    onnx.save(model, path)
