"""Other libraries' NMS, each as ready calls on inputs that are already in its own form.

Classes are kept apart in three ways, and a library's fastest counts: by its own argument, by
shifted coordinates, or by a call for each class. Shifting and splitting happen off the clock.
"""

from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import cv2
import lsnms
import numpy as np
import onnxruntime
import powerboxes
import torch
import torchvision
from onnx import TensorProto, helper
from scenes import Scene
from timing import Work, in_turn

import boxsieve

torch.set_num_threads(1)
cv2.setNumThreads(1)

IOU = 0.5
# Ties and rounding at the threshold make peers differ on a few boxes; more means a wrong set-up.
MOST_DIFFERING = 0.01


class Call(NamedTuple):
    """The timed work, and how to read the kept rows from its result."""

    work: Callable[[], Any]
    rows: Callable[[Any], Any] = np.asarray


def checked_hard_nms(
    scenes: list[Scene], iou: float = IOU, check: bool = True, only_indexed: bool = False
) -> dict[str, Work]:
    """Each form of each peer on all the scenes, once it has kept the boxes that we keep."""
    forms = [hard_forms(scene, iou, only_indexed) for scene in scenes]
    peers = {name: [each[name] for each in forms] for name in forms[0]}
    kept = [boxsieve.nms(boxes, scores, iou, labels=labels) for boxes, scores, labels in scenes]
    for name, calls in peers.items() if check else ():
        _check(kept, calls, name)
    return {name: in_turn([call.work for call in calls]) for name, calls in peers.items()}


def checked_soft_nms(scenes: list[Scene]) -> Work:
    calls, rounded = zip(*map(opencv_soft, scenes), strict=True)
    pairs = zip(rounded, scenes, strict=True)
    kept = [boxsieve.soft_nms(boxes, s.scores, labels=s.labels)[0] for boxes, s in pairs]
    _check(kept, list(calls), "OpenCV's Soft-NMS")
    return in_turn([call.work for call in calls])


def _check(ours: list[np.ndarray], calls: list[Call], name: str) -> None:
    theirs = [call.rows(call.work()).astype(np.int64) for call in calls]
    differing = sum(len(np.setxor1d(a, b)) for a, b in zip(ours, theirs, strict=True))
    if (share := differing / sum(map(len, ours))) > MOST_DIFFERING:
        raise SystemExit(f"{name} differs on {share:.1%} of the kept boxes")


def hard_forms(scene: Scene, iou: float, only_indexed: bool) -> dict[str, Call]:
    """Calls by "library: form". ``only_indexed`` leaves out those that take quadratic time."""
    boxes, scores, labels = scene
    apart, scores64 = _shifted_apart(scene), scores.astype(np.float64)
    scores = scores.astype(np.float32)
    positive = boxes.astype(np.float64) - boxes.min()  # lsnms refuses negative coordinates
    forms = {
        "lsnms: tree": Call(partial(lsnms.nms, positive, scores64, iou, class_ids=labels)),
        "powerboxes: tree": Call(partial(powerboxes.rtree_nms, apart, scores64, iou, 0.0)),
    }
    if only_indexed:
        return forms | _class_by_class(scene, iou, only_indexed)
    apart32, tensor = apart.astype(np.float32), torch.from_numpy
    feed = {"boxes": apart32[None], "scores": scores[None, None]}
    forms |= {
        "powerboxes: float64": Call(partial(powerboxes.nms, apart, scores64, iou, 0.0)),
        "powerboxes: float32": Call(partial(powerboxes.nms, apart32, scores64, iou, 0.0)),
        "torchvision: nms": Call(
            partial(torchvision.ops.nms, tensor(apart32), tensor(scores), iou)
        ),
        "OpenCV: boxes": Call(partial(cv2.dnn.NMSBoxes, _xywh(apart), scores, 0.0, iou)),
        "ONNX Runtime: one class": Call(partial(_session(iou).run, None, feed), _onnx_rows),
    }
    if labels is not None:
        by_class = np.zeros((1, labels.max() + 1, len(boxes)), np.float32)
        by_class[0, labels, np.arange(len(boxes))] = scores
        feed = {"boxes": boxes[None], "scores": by_class}
        forms["ONNX Runtime: classes"] = Call(partial(_session(iou).run, None, feed), _onnx_rows)
        forms["torchvision: batched"] = Call(
            partial(torchvision.ops.batched_nms, tensor(boxes), tensor(scores), tensor(labels), iou)
        )
    return forms | _class_by_class(scene, iou, only_indexed)


def opencv_soft(scene: Scene) -> tuple[Call, np.ndarray]:
    """Gaussian Soft-NMS, class by class, and the whole-pixel boxes that OpenCV insists on."""
    boxes, groups = np.round(scene.boxes), _class_rows(scene)
    settings = 0.001, 0.0, 0, 0.5, cv2.dnn.SOFT_NMSMETHOD_SOFTNMS_GAUSSIAN
    inputs = [(_xywh(boxes[rows]).astype(np.int32), scene.scores[rows]) for rows in groups]
    calls = [
        Call(partial(cv2.dnn.softNMSBoxes, *each, *settings), itemgetter(1)) for each in inputs
    ]
    return _joined(groups, calls), boxes


def _class_by_class(scene: Scene, iou: float, only_indexed: bool) -> dict[str, Call]:
    if scene.labels is None:
        return {}
    groups = _class_rows(scene)
    parts = [Scene(scene.boxes[rows], scene.scores[rows], None) for rows in groups]
    forms = [hard_forms(part, iou, only_indexed) for part in parts]
    return {f"{name}, split": _joined(groups, [f[name] for f in forms]) for name in forms[0]}


def _class_rows(scene: Scene) -> list[np.ndarray]:
    labels = np.zeros(len(scene.boxes)) if scene.labels is None else scene.labels
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def _joined(groups: list[np.ndarray], calls: list[Call]) -> Call:
    def rows(results: list[Any]) -> np.ndarray:
        found = zip(groups, calls, results, strict=True)
        return np.concatenate([own[np.asarray(c.rows(kept), int)] for own, c, kept in found])

    return Call(lambda: [call.work() for call in calls], rows)


def _shifted_apart(scene: Scene) -> np.ndarray:
    boxes = scene.boxes.astype(np.float64)
    if scene.labels is None:
        return boxes
    position = np.unique(scene.labels, return_inverse=True)[1]
    return boxes + (position * np.ceil(np.ptp(boxes) + 1))[:, None]


def _xywh(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def _onnx_rows(outputs: list[np.ndarray]) -> np.ndarray:
    return outputs[0][:, 2]


@cache
def _session(iou: float) -> onnxruntime.InferenceSession:
    constants = [
        helper.make_tensor("most", TensorProto.INT64, [1], [2**31]),
        helper.make_tensor("iou", TensorProto.FLOAT, [1], [iou]),
        helper.make_tensor("floor", TensorProto.FLOAT, [1], [0.0]),
    ]
    graph = helper.make_graph(
        [helper.make_node("NonMaxSuppression", ["boxes", "scores", "most", "iou", "floor"], ["k"])],
        "nms",
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, None) for x in ("boxes", "scores")],
        [helper.make_tensor_value_info("k", TensorProto.INT64, None)],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)
