"""Our own detector as one model: a picture of any size in, its detections out."""

import io
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from boxsieve.boxes.detections import Detections
from boxsieve.export.alone import OUTPUTS, check_recipe, declare_detections, recipe_model
from boxsieve.export.check import mismatch
from boxsieve.export.graph import OPSET, Graph, names_in
from boxsieve.export.head import passing_pairs
from boxsieve.export.resize import resized
from boxsieve.export.runtime import Session, describe
from boxsieve.export.samples import draw_picture
from boxsieve.export.steps import Scene, run_recipe
from boxsieve.export.tensor import Tensor, concat
from boxsieve.export.writing import Exported, write_model
from boxsieve.output import PathLike
from boxsieve.recipe import Recipe

_NETWORK_INPUT, _NETWORK_OUTPUTS = "network_input", ("network_boxes", "network_scores")
_MULTIPLE = 32
_PICTURE_SIZES = ((203, 311), (150, 97))
_COMPARED = 200
# Two runtimes sum a network's layers in different orders.
_SCORE_TOLERANCE, _PIXEL_TOLERANCE = 1e-3, 0.1


@dataclass(frozen=True, kw_only=True)
class Finding:
    """How a network's candidates are found in a picture.

    Attributes:
        scale: The factor that pictures are resized by, unless ``long_side`` is given.
        grey: The value that they are padded with.
        most_pixels: A picture that is resized to more than this is refused.
        floor: Candidates score above this.
        limit: The most candidates, the best first.
        mirror: The mirror image is searched as well.
        class_ids: The label for each column of scores.
    """

    scale: float | None
    long_side: int | None
    grey: int
    most_pixels: int
    floor: float
    limit: int
    mirror: bool
    class_ids: tuple[int, ...]


# The native candidates of a picture: (pixels, floor, limit) -> boxes, scores and labels.
Reference = Callable[[NDArray[np.uint8], float, int], tuple[Any, Any, Any]]


def export_detector(
    network: Any,
    finding: Finding,
    recipe: Recipe,
    path: PathLike,
    *,
    reference: Reference,
    card: str,
    inputs: Iterable[PathLike | None] = (),
) -> Exported:
    """Write a torch network, which gives boxes and scores, with all that comes before and after."""
    alone = Session(recipe_model(recipe), "the recipe")
    agreement = check_recipe(alone, recipe, finding.class_ids)
    traced = _trace(network)
    random = np.random.default_rng(0)
    pictures = [draw_picture(random, size) for size in _PICTURE_SIZES]

    # Without a floor there are candidates to compare, even in a picture that shows no target.
    everything = replace(finding, floor=0.0, limit=2**31)
    probe = Session(_assemble(traced, everything, Recipe([])), "the detector")
    candidates = Session(_assemble(traced, finding, Recipe([])), "the detector")
    model = _assemble(traced, finding, recipe)
    whole = Session(model, "the detector")
    for pixels in pictures:
        feeds = {"image": pixels}
        _check_candidates(probe(feeds).values(), reference(pixels, 0.0, _COMPARED))
        found = dict(zip(("boxes", "scores", "labels"), candidates(feeds).values(), strict=True))
        expected = alone(feeds | found)
        if not all(np.array_equal(expected[name], each) for name, each in whole(feeds).items()):
            raise mismatch("the recipe gives another result inside the model than on its own")
    describe(model, "detector", recipe, card=card)
    return write_model(model, path, agreement, inputs)


def detect(session: Session, pixels: NDArray[np.uint8]) -> Detections:
    """Run an exported detector on an ``(H, W, 3)`` RGB picture."""
    boxes, scores, labels = session({"image": np.ascontiguousarray(pixels)}).values()
    return Detections(boxes, scores, labels, np.arange(len(scores)))


def _trace(network: Any) -> onnx.GraphProto:
    import torch

    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the check, at other sizes, shows whether the trace holds
        # The newer exporter takes 15 times as long, for a graph that runs half as fast.
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, 2 * _MULTIPLE, 3 * _MULTIPLE),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[_NETWORK_INPUT],
            output_names=list(_NETWORK_OUTPUTS),
            dynamic_axes={_NETWORK_INPUT: {0: "views", 2: "rows", 3: "columns"}},
        )
    return onnx.load_model_from_string(file.getvalue()).graph


def _assemble(network: onnx.GraphProto, finding: Finding, recipe: Recipe) -> onnx.ModelProto:
    graph = Graph(taken=names_in(network))
    image = graph.input("image", np.uint8, ["height", "width", 3])
    padded, factors = _letterbox(image, finding)
    graph.include([helper.make_node("Identity", [padded.name], [_NETWORK_INPUT]), *network.node])
    boxes, table = (Tensor(graph, name, np.float32) for name in _NETWORK_OUTPUTS)
    found = run_recipe(recipe, _candidates(boxes, table, image, factors, finding))
    declare_detections([found.boxes, found.scores, found.labels], OUTPUTS[:3])
    model = graph.model()
    model.graph.initializer.extend(network.initializer)
    return model


def _letterbox(image: Tensor, finding: Finding) -> tuple[Tensor, Tensor]:
    """As detector/sizing.py: the network's input, and the factors that take a box to it."""
    size = image.shape()[:2].to(np.float64)
    factor = finding.long_side / size.max(0) if finding.long_side else finding.scale
    new_size = (size * factor).op("Round").at_least(1)
    fits = (size > 0) & (new_size[0] * new_size[1] <= finding.most_pixels)
    complaint = f"the picture is empty, or over {finding.most_pixels:,} pixels when resized"
    lengths = image.graph.checked(new_size.to(np.int64), fits, complaint)
    mirrored = [image.op("Slice", [-1], [-(2**62)], [1], [-1])] if finding.mirror else []
    views = concat([resized(view, lengths).with_axis(0) for view in (image, *mirrored)])
    views = views.transposed(0, 3, 1, 2)
    spare = (lengths + (_MULTIPLE - 1)) // _MULTIPLE * _MULTIPLE - lengths
    padded = views.op("Pad", concat([spare.like([0] * 6), spare]), views.like(finding.grey))
    return padded.to(np.float32) / 255, (new_size / size)[[1, 0, 1, 0]]


def _candidates(
    boxes: Tensor, table: Tensor, image: Tensor, factors: Tensor, finding: Finding
) -> Scene:
    """As ``Finder`` does, with its rounding, because the recipe was tuned on those numbers."""
    per_view = table.count(1)
    table = table.reshape(-1, len(finding.class_ids))
    likely = (table.max(1) > finding.floor).nonzero()
    boxes = boxes.reshape(-1, 4)[likely].to(np.float64) / factors
    edges = image.shape()[[1, 0, 1, 0]].to(np.float64)
    if finding.mirror:
        own = (likely < per_view).nonzero().count()
        mirrored = boxes[own:].take([2, 1, 0, 3], axis=1) * [-1, 1, -1, 1] + edges * [1, 0, 1, 0]
        boxes = concat([boxes[:own], mirrored])
    boxes = _rounded(boxes.clip(0, edges), 2)
    x1, y1, x2, y2 = boxes.split(4, 1)
    rows, columns, scores = passing_pairs(table[likely].only((x2 > x1) & (y2 > y1)), finding.floor)
    best = scores.order(falling=True, count=finding.limit)
    labels = columns.like(finding.class_ids)[columns[best]]
    scores = _rounded(scores[best].to(np.float64), 6)
    return Scene(boxes[rows[best]], scores, labels, best.positions(), image)


def _rounded(values: Tensor, digits: int) -> Tensor:
    return ((values * 10**digits).op("Round") / 10**digits).to(np.float32)


def _check_candidates(exported: Iterable[Any], native: tuple[Any, Any, Any]) -> None:
    boxes, scores, labels = exported
    for box, score, label in zip(*native, strict=True):
        alike = (labels == label) & (np.abs(scores - score) <= _SCORE_TOLERANCE)
        if not (np.abs(boxes[alike] - box) <= _PIXEL_TOLERANCE).all(axis=1).any():
            raise mismatch("the network gives other candidates than in PyTorch")
