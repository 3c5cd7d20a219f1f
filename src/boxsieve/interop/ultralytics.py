"""A recipe in ultralytics' predict, track and val.

Their callbacks give us each predictor and validator. We turn the network's output into that of a
model that needs no NMS, from which their own code then makes boxes, keypoints and masks.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from boxsieve.errors import InputError
from boxsieve.heads import Letterbox, Preparation
from boxsieve.interop.override import Hook, hook_of
from boxsieve.interop.stand_in import CandidateRecorder, StandIn, pixels_of
from boxsieve.interop.yolo_head import Shown, YoloHead
from boxsieve.pictures import read_picture

_TASKS = ("detect", "obb", "pose", "segment")
_NOT_FOR_CANDIDATES = {"conf", "iou", "classes", "max_det", "agnostic_nms", "stream"}


def install(model: Any, stand_in: StandIn | None) -> StandIn | None:
    task, kind = getattr(model, "task", None), type(model).__name__
    if task not in _TASKS or not hasattr(model, "task_map"):
        raise InputError(f"a recipe needs a YOLO model for one of the tasks {', '.join(_TASKS)}")
    if kind == "NAS" or not hasattr(model.task_map[task]["predictor"], "get_obj_feats"):
        raise InputError(f"a recipe needs a YOLO head, which ultralytics' {kind} doesn't have")
    before = _Predict.install(model, stand_in)
    model.callbacks = model.callbacks.copy()  # a copy of the model shares them
    for event in "on_predict_start", "on_val_start":
        others = [each for each in model.callbacks[event] if not _is_ours(each)]
        # First, so that a tracker which wraps the postprocessing wraps ours.
        model.callbacks[event] = ([getattr(hook_of(model), event)] if stand_in else []) + others
    model.predictor = None
    return before


def runner(model: Any, **options: Any) -> tuple[Any, Callable[[Any], object], dict[int, str]]:
    for name in sorted(options.keys() & _NOT_FOR_CANDIDATES):
        raise InputError(f"{name} doesn't apply to candidates, which only min_score limits")

    def run(picture: Any) -> None:
        model.predict(np.ascontiguousarray(picture[..., ::-1]), **{"verbose": False} | options)

    return model, run, model.names


def _is_ours(callback: Any) -> bool:
    return isinstance(getattr(callback, "__self__", None), _Predict)


class _Predict(Hook):
    """Stands in for ``predict``, as only there can a chosen ``conf`` be told from the default."""

    method = "predict"
    cuts = False

    def __call__(self, model: Any, original: Any, *arguments: Any, **options: Any) -> Any:
        floor = self.stand_in.operating_floor
        self.cuts = floor is not None and options.get("conf") is None
        return original(model, *arguments, **options | ({"conf": floor} if self.cuts else {}))

    def on_predict_start(self, predictor: Any) -> None:
        if "postprocess" not in vars(predictor):
            predictor.postprocess = partial(self._predicted, predictor, predictor.postprocess)
        if isinstance(self.stand_in, CandidateRecorder):
            predictor.callbacks = {}  # this run is ours, and one of them reports to their makers

    def on_val_start(self, validator: Any) -> None:
        if validator.args.mode != "val":  # training, whose last validation looks like any other
            return
        prepare, finish, batch = validator.preprocess, validator.postprocess, {}

        def keep_batch(given: Any) -> Any:
            batch.update(given)
            return prepare(given)

        validator.preprocess = keep_batch
        validator.postprocess = partial(self._validated, validator, finish, batch)

    def _predicted(
        self, predictor: Any, finish: Any, output: Any, inputs: Any, originals: Any, **options: Any
    ) -> Any:
        if "iou" in options:  # a tracker's second look, for the boxes that suppression removed
            return finish(output, inputs, originals, **options)
        fit = Preparation(size=tuple(inputs.shape[2:]), padding="centre")
        pictures = [
            Shown(fit.letterbox(*_size_of(each)), partial(_as_rgb, each)) for each in originals
        ]
        model, args = predictor.model, predictor.args
        end2end = getattr(model, "end2end", False)
        head = YoloHead(self.stand_in, args, model.names, end2end, args.classes, cut=self.cuts)
        output, anchors = head.finished(output, pictures)
        with _needing_no_nms(model):
            results = finish(output, inputs, originals, **options)
        if (maps := getattr(predictor, "_feats", None)) is not None:  # for a tracker's ReID
            for result, own in zip(results, predictor.get_obj_feats(maps, anchors), strict=True):
                result.feats = own
        return results

    def _validated(self, validator: Any, finish: Any, batch: dict[str, Any], output: Any) -> Any:
        pictures = []
        facts = zip(batch["ori_shape"], batch["ratio_pad"], batch["im_file"], strict=True)
        for (height, width), (gain, (left, top)), path in facts:
            resized = round(height * gain[0]), round(width * gain[1])
            frame = Letterbox._make([*batch["img"].shape[2:], *resized, top, left, height, width])
            pictures.append(Shown(frame, partial(read_picture, path)))
        head = YoloHead(
            self.stand_in, validator.args, validator.names, validator.end2end, in_val=True
        )
        output = head.finished(output, pictures)[0]
        with _needing_no_nms(validator):
            return finish(output)


def _size_of(picture: Any) -> Any:
    return picture.shape[1:] if isinstance(picture, torch.Tensor) else picture.shape[:2]


def _as_rgb(picture: Any) -> Any:
    """Their arrays are BGR, and their tensors RGB from 0 to 1."""
    if isinstance(picture, torch.Tensor):
        return pixels_of(picture)
    return picture[..., ::-1].squeeze()


@contextmanager
def _needing_no_nms(owner: Any) -> Iterator[None]:
    before, owner.end2end = getattr(owner, "end2end", False), True
    try:
        yield
    finally:
        owner.end2end = before
