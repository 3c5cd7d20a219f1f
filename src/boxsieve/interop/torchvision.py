"""A recipe in torchvision's detectors, after their own decoding and before masks and keypoints."""

import copy
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torchvision.ops import boxes as box_ops

from boxsieve.boxes.arrays import uncompiled
from boxsieve.errors import InputError
from boxsieve.interop.override import Hook
from boxsieve.interop.stand_in import StandIn, candidates_of, pixels_of

_KEYS = ("boxes", "scores", "labels")
# The pictures of the call in progress. The step that suppresses knows only their resized shapes.
_pictures: ContextVar[Any] = ContextVar("pictures")


def install(model: Any, stand_in: StandIn | None) -> StandIn | None:
    head = getattr(model, "roi_heads", model)
    if not hasattr(head, _Postprocess.method) or not hasattr(model, "transform"):
        raise InputError(f"a {type(model).__name__} is not one of torchvision's detectors")
    _KeepPictures.install(model.transform, stand_in)
    return _Postprocess.install(head, stand_in)


def runner(model: Any) -> tuple[Any, Callable[[Any], object], None]:
    if model.training:
        raise InputError("the model is in training mode; call model.eval() first")
    weight = next(model.parameters())

    @torch.inference_mode()
    def run(picture: Any) -> None:
        model([torch.tensor(picture).permute(2, 0, 1).to(weight) / 255])

    return model, run, None


class _KeepPictures(Hook):
    method = "forward"

    def __call__(self, transform: Any, original: Any, images: Any, targets: Any = None) -> Any:
        _pictures.set(None if transform.training else images)
        return original(transform, images, targets)


class _Postprocess(Hook):
    method = "postprocess_detections"

    @uncompiled
    def __call__(self, head: Any, original: Any, *arguments: Any) -> Any:
        uncut = copy.copy(head)
        uncut.score_thresh = self.stand_in.lowest_score(head.score_thresh)
        uncut.nms_thresh, uncut.detections_per_img = 1.0, sys.maxsize
        given = _without_nms(original)(uncut, *arguments)
        in_columns = isinstance(given, tuple)  # R-CNN's way; the others give a dict a picture
        rows = zip(*given, strict=True) if in_columns else ([r[k] for k in _KEYS] for r in given)
        pictures = zip(rows, _pictures.get(), arguments[-1], strict=True)
        found = [self._detections(head, *each) for each in pictures]
        _pictures.set(None)
        if in_columns:
            return tuple(list(column) for column in zip(*found, strict=True))
        return [dict(zip(_KEYS, each, strict=True)) for each in found]

    def _detections(self, head: Any, given: Any, picture: Any, resized: Any) -> list[Any]:
        candidates, size = candidates_of(*given), tuple(picture.shape[-2:])
        scale = np.array([size[1] / resized[1], size[0] / resized[0]] * 2, candidates.boxes.dtype)
        scaled = candidates_of(candidates.boxes * scale, candidates.scores, candidates.labels)
        load = partial(pixels_of, picture)
        found = self.stand_in(scaled, size, head.score_thresh, load_image=load)
        found = found[: head.detections_per_img]
        # As a change, so that a box that hasn't moved keeps its bits.
        moves = (found.boxes - scaled.boxes[found.indices]) / scale
        columns = candidates.boxes[found.indices] + moves, found.scores, found.labels
        return [torch.from_numpy(new).to(old) for new, old in zip(columns, given, strict=True)]


@cache
def _without_nms(function: Any) -> Any:
    """A copy that sees its own ``batched_nms``. At a threshold of 1, theirs would take longest."""

    def keep_all(boxes: Any, *_: Any) -> Any:
        return torch.arange(len(boxes), device=boxes.device)

    operations = SimpleNamespace(**vars(box_ops) | {"batched_nms": keep_all})
    names = function.__globals__ | {"box_ops": operations}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
