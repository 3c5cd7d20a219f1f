"""Our own detector as one model: a picture of any size in, its detections out."""

import logging
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from boxsieve.boxes.detections import Detections
from boxsieve.errors import require_extra
from boxsieve.export.alone import OUTPUTS, check_recipe, declare_detections, recipe_model
from boxsieve.export.append import append_recipe
from boxsieve.export.check import mismatch
from boxsieve.export.functions import concat
from boxsieve.export.graph import OPSET, Graph, Tensor
from boxsieve.export.head import Head, candidates_of, clipped
from boxsieve.export.host import NETWORK_INPUT
from boxsieve.export.letterbox import Letterbox, letterbox
from boxsieve.export.protos import names_in
from boxsieve.export.resize import resized
from boxsieve.export.runtime import CARD_KEY, Session, describe
from boxsieve.export.samples import draw_picture
from boxsieve.export.steps import Scene, check_exportable, run_recipe
from boxsieve.export.writing import Exported, write_model
from boxsieve.heads import Preparation
from boxsieve.heads.preparation import LONGEST_SIDE
from boxsieve.inference import Model, Predictor, Views
from boxsieve.output import PathLike
from boxsieve.recipe import Recipe

_NETWORK_OUTPUTS = ("network_boxes", "network_scores")
_PICTURE_SIZES = ((203, 311), (150, 97))
_COMPARED = 200
# Two runtimes sum a network's layers in different orders.
_SCORE_TOLERANCE, _PIXEL_TOLERANCE = 1e-3, 0.1


def export_detector(
    model: Model, recipe: Recipe, path: PathLike, mirror: bool, inputs: Iterable[PathLike | None]
) -> Exported:
    """Write a trained model with all that comes before and after its network."""
    alone = Session(recipe_model(recipe), "the recipe")
    agreement = check_recipe(alone, recipe, model.class_ids or ())
    network = _network_of(model, None).graph
    random = np.random.default_rng(0)

    # Without a floor there are candidates to compare, even in a picture that shows no target.
    everything = replace(model, score_threshold=0.0, limit=2**31)
    native = Predictor(replace(everything, limit=_COMPARED), views=Views(mirror=mirror))
    probe = Session(_assemble(network, everything, Recipe([]), mirror), "the detector")
    candidates = Session(_assemble(network, model, None, mirror), "the detector")
    whole = _assemble(network, model, recipe, mirror)
    session = Session(whole, "the detector")
    for pixels in (draw_picture(random, size) for size in _PICTURE_SIZES):
        feeds = {"image": pixels, "image_size": np.array(pixels.shape[:2], np.int64)}
        _check_candidates(detect(probe, pixels), native.candidates(pixels))
        found = dict(zip(("boxes", "scores", "labels"), candidates(feeds).values(), strict=True))
        expected = alone(feeds | found)
        expected[OUTPUTS[0]] = expected[OUTPUTS[0]].clip(0, pixels.shape[1::-1] * 2)
        if not all(np.array_equal(expected[name], each) for name, each in session(feeds).items()):
            raise mismatch("the recipe gives another result inside the model than on its own")
    describe(
        whole,
        "detector",
        recipe,
        card=model.network.card.to_json(),  # type: ignore[attr-defined]
        model=model.layout.replace(output_names=_NETWORK_OUTPUTS).to_dict(),
        score_threshold=model.score_threshold,
        mirror=mirror,
    )
    return write_model(whole, path, agreement, inputs)


def export_static_detector(
    model: Model,
    recipe: Recipe,
    path: PathLike,
    static: int,
    size: tuple[int, int],
    inputs: Iterable[PathLike | None],
) -> Exported:
    """Resizing has no constant shapes, so this takes a prepared picture as any other model does.

    Its labels, and the recipe's, are columns.
    """
    check_exportable(recipe, static)
    with TemporaryDirectory() as folder:
        traced = _network_of(model, size)
        traced.metadata_props.add(key=CARD_KEY, value=model.network.card.to_json())  # type: ignore[attr-defined]
        onnx.save(traced, network := Path(folder, "network.onnx"))
        return append_recipe(
            network,
            recipe,
            path,
            layout=model.layout.replace(size=size),
            score_threshold=model.score_threshold,
            whole_ranking=True,
            static=static,
            inputs=inputs,
        )


def detect(session: Session, pixels: NDArray[np.uint8]) -> Detections:
    """Run an exported detector on an ``(H, W, 3)`` RGB picture."""
    boxes, scores, labels = session({"image": np.ascontiguousarray(pixels)}).values()
    return Detections(boxes, scores, labels, np.arange(len(scores)))


def _network_of(model: Model, size: tuple[int, int] | None) -> onnx.ModelProto:
    """For one picture of this size, or else for any number of any size."""
    require_extra("train", "onnxscript")
    import torch

    free = torch.export.Dim.AUTO
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the check, at other sizes, shows whether the graph holds
        program: Any = torch.onnx.export(
            model.network.module,  # type: ignore[attr-defined]
            (torch.zeros((1, 3, *size) if size else (2, 3, 64, 96)),),
            dynamo=True,
            opset_version=OPSET,
            input_names=[NETWORK_INPUT],
            output_names=_NETWORK_OUTPUTS,
            dynamic_shapes=None if size else ({0: free, 2: free, 3: free},),
            verbose=False,
        )
    network: onnx.ModelProto = program.model_proto
    for node in network.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return network


def _assemble(
    network: onnx.GraphProto, model: Model, recipe: Recipe | None, mirror: bool
) -> onnx.ModelProto:
    """Without a recipe it gives the candidates, in their own order."""
    graph, layout = Graph(taken=names_in(network)), model.layout
    image = graph.input("image", np.uint8, ["height", "width", 3])
    frame = letterbox(layout.preparation, image.shape()[:2], None)
    mirrored = [image.op("Slice", [-1], [-(2**62)], [1], [-1])] if mirror else []
    prepared = _prepared([image, *mirrored], frame, layout.preparation)
    graph.include([helper.make_node("Identity", [prepared.name], [NETWORK_INPUT]), *network.node])
    widths = 4, len(layout.names)
    spans = layout.locate([(1, 1, width) for width in widths])[1]
    head = Head(layout, spans, model.score_threshold, layout.multi_label)
    pairs = zip(_NETWORK_OUTPUTS, widths, strict=True)
    outputs = [Tensor(graph, name, np.float32, (None, None, width)) for name, width in pairs]

    def candidates(view: int) -> Scene:
        scene, _ = candidates_of(head, [each[view] for each in outputs], frame)
        return scene.best_first(model.limit)

    scene = candidates(0)
    if mirror:
        other, width = candidates(1), image.count(1).to(np.float32)
        boxes = other.boxes.take([2, 1, 0, 3], axis=1) * [-1, 1, -1, 1] + width * [1, 0, 1, 0]
        scene = scene.joined(replace(other, boxes=boxes))
    labels = scene.labels.like(model.class_ids)[scene.labels]
    found = Scene(
        scene.boxes, scene.scores, labels, labels.positions(), image, image_size=frame.size
    )
    found = found if recipe is None else run_recipe(recipe, found)
    declare_detections([clipped(found.boxes, frame), found.scores, found.labels], OUTPUTS[:3])
    whole = graph.model()
    whole.graph.initializer.extend(network.initializer)
    shape: list[int | str] = ["views", 3, "rows", "columns"]
    whole.graph.value_info.append(
        helper.make_tensor_value_info(NETWORK_INPUT, TensorProto.FLOAT, shape)
    )
    return whole


def _prepared(views: list[Tensor], frame: Letterbox, preparation: Preparation) -> Tensor:
    """The network's input, padded at the right and the bottom."""
    assert frame.resized is not None
    assert frame.input_size is not None
    assert frame.size is not None
    fits = (frame.size > 0) & (frame.input_size.product(0) <= LONGEST_SIDE**2)
    complaint = f"the picture is empty, or over {LONGEST_SIDE**2:,} pixels when resized"
    lengths = fits.graph.checked(frame.resized.to(np.int64), fits, complaint)
    pixels = concat([resized(view, lengths).with_axis(0) for view in views]).transposed(0, 3, 1, 2)
    spare = frame.input_size.to(np.int64) - lengths
    padded = pixels.op("Pad", concat([spare.like([0] * 6), spare]), pixels.like(preparation.fill))
    return padded.to(np.float32) * preparation.scale


def _check_candidates(exported: Detections, native: Detections) -> None:
    for box, score, label in zip(native.boxes, native.scores, native.labels, strict=True):
        alike = (exported.labels == label) & (np.abs(exported.scores - score) <= _SCORE_TOLERANCE)
        if not (np.abs(exported.boxes[alike] - box) <= _PIXEL_TOLERANCE).all(axis=1).any():
            raise mismatch("the network gives other candidates than in PyTorch")
