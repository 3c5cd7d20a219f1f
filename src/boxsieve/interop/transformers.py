"""A recipe in transformers' detectors, after their image processor's own decoding."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import torch
from PIL import Image

from boxsieve.boxes.arrays import uncompiled
from boxsieve.boxes.columns import taken
from boxsieve.errors import InputError
from boxsieve.interop.override import Hook, hook_of
from boxsieve.interop.stand_in import StandIn, candidates_of


def install(model: Any, stand_in: StandIn | None) -> StandIn | None:
    processor = getattr(model, "image_processor", model)
    if not hasattr(processor, _Postprocess.method):
        raise InputError(
            f"a {type(model).__name__} doesn't turn a detector's output into boxes; give an "
            "object-detection pipeline, or the model's image processor"
        )
    if _is_pipeline(model):
        stand_in = stand_in and stand_in.for_classes(model.model.config.id2label)
        _LeaveThresholdOpen.install(model, stand_in)
        processor = model.image_processor = copy.copy(processor)  # other pipelines may share it
    return _Postprocess.install(processor, stand_in)


def runner(pipeline: Any) -> tuple[Any, Callable[[Any], object], dict[int, str]]:
    if not _is_pipeline(pipeline):
        raise InputError(
            'candidates come from a pipeline: transformers.pipeline("object-detection", model, '
            "image_processor=processor)"
        )
    own = copy.copy(pipeline)  # as install gives a pipeline another processor
    return own, lambda picture: own(Image.fromarray(picture)), own.model.config.id2label


def _is_pipeline(model: Any) -> bool:
    return getattr(model, "task", None) == "object-detection"


class _LeaveThresholdOpen(Hook):
    """A pipeline would pass its default on as if the user had chosen it."""

    method = "postprocess"

    def __call__(self, pipeline: Any, original: Any, outputs: Any, threshold: Any = None) -> Any:
        if threshold is None and not hook_of(pipeline.image_processor):  # restored on its own
            return original(pipeline, outputs)
        return original(pipeline, outputs, threshold)


class _Postprocess(Hook):
    method = "post_process_object_detection"

    @uncompiled
    def __call__(self, processor: Any, original: Any, *arguments: Any, **options: Any) -> Any:
        signature, stand_in = inspect.signature(original), self.stand_in
        call = signature.bind(processor, *arguments, **options)
        threshold: Any = call.arguments.get("threshold")
        sizes = call.arguments.get("target_sizes")
        cut = threshold is None and stand_in.operating_floor is not None
        if threshold is None:
            default = signature.parameters["threshold"].default
            threshold = stand_in.operating_floor if cut else default
        if sizes is None and stand_in.is_tuned:
            raise InputError(
                "a tuned recipe needs boxes in the picture's pixels: give target_sizes"
            )
        call.arguments["threshold"] = stand_in.lowest_score(threshold)
        results = original(*call.args, **call.kwargs)
        for position, given in enumerate(results):
            size = None if sizes is None else [int(side) for side in sizes[position]]
            candidates = candidates_of(given["boxes"], given["scores"], given["labels"])
            found = stand_in(candidates, size, threshold, cut=cut)
            results[position] = taken(given, found.indices) | {
                name: torch.from_numpy(getattr(found, name)).to(given[name])
                for name in ("boxes", "scores", "labels")
            }
        return results
