"""Exported recipes in ONNX Runtime, beside its bare NonMaxSuppression operator."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
from methods import METHODS
from scenes import Sources
from timing import Row, Work, best_seconds, in_turn
from tuned import pictures_of, tuned_recipe

from boxsieve import Recipe
from boxsieve.export.alone import recipe_model
from boxsieve.export.graph import Graph

PICTURES, STATIC = 8, 300
OPERATOR = "its bare `NonMaxSuppression`"
EXPORTED = ("hard", "DIoU", "Soft, Gaussian", "Weighted", "Matrix, Gaussian")


def session_of(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def own_operator() -> onnx.ModelProto:
    """The bare operator, which gives indices only."""
    graph = Graph()
    boxes = graph.input("boxes", np.float32, [1, "boxes", 4])
    table = graph.input("table", np.float32, [1, "classes", "boxes"])
    settings = [2**31], boxes.like([0.5]), boxes.like([0])
    graph.output("kept", boxes.op("NonMaxSuppression", table, *settings, dtype=np.int64), ["n", 3])
    return graph.model()


def runs(model: onnx.ModelProto, pictures: list[dict[str, Any]]) -> Work:
    """Inputs are laid out beforehand, the operator's table of scores too."""
    session, calls = session_of(model), []
    inputs = [*session.get_inputs(), *session.get_overridable_initializers()]
    names = [each.name for each in inputs]
    for given in pictures:
        if "table" in names:
            table = (np.unique(given["labels"])[:, None] == given["labels"]) * given["scores"]
            given = {"boxes": given["boxes"][None], "table": table[None]}
        calls.append(partial(session.run, None, {name: np.array(given[name]) for name in names}))
    return in_turn(calls)


def padded(picture: dict[str, Any]) -> dict[str, Any]:
    """The best candidates, and zeros after them, as a static graph takes them."""
    best = np.sort(np.argsort(-picture["scores"])[:STATIC])
    widths = [(0, STATIC - len(best)), (0, 0)]
    columns = {name: picture[name][best] for name in ("boxes", "scores", "labels")}
    return picture | {name: np.pad(each, widths[: each.ndim]) for name, each in columns.items()}


def rows(sources: Sources) -> Iterator[Row]:
    yield from rows_of(sources, "pedestrians", EXPORTED)
    yield from rows_of(sources, "cells", ("hard",))
    for scene in "everyday", "vehicles_detr":
        yield from rows_of(sources, scene, ("hard",), with_tuned=False)


def rows_of(
    sources: Sources, scene: str, methods: tuple[str, ...], *, with_tuned: bool = True
) -> Iterator[Row]:
    if not sources.is_shared(scene):
        return
    pictures = list(pictures_of(sources, scene))
    pictures = pictures[:: len(pictures) // PICTURES]
    work = {name: runs(recipe_model(Recipe([METHODS[name]])), pictures) for name in methods}
    if with_tuned and (tuned := tuned_recipe(sources, scene)):
        work["the tuned recipe at its thresholds"] = runs(recipe_model(tuned.cut()), pictures)
        static = recipe_model(tuned.cut(), static=STATIC)
        work[f"the same with `--static {STATIC}`"] = runs(static, list(map(padded, pictures)))
    seconds = best_seconds(work | {OPERATOR: runs(own_operator(), pictures)}, 0.15)
    theirs = seconds.pop(OPERATOR) / len(pictures)
    for name, ours in seconds.items():
        yield Row(f"{name}, {scene}", OPERATOR, theirs, ours / len(pictures))
