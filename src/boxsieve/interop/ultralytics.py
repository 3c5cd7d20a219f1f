"""A recipe in ultralytics' predict, track and val.

Their callbacks give us each predictor and validator. We turn the network's output into that of a
model that needs no NMS, from which their own code then makes boxes, keypoints and masks.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from boxsieve.boxes.arrays import to_numpy
from boxsieve.boxes.detections import Detections
from boxsieve.boxes.rotated import rotated_bounds
from boxsieve.errors import InputError
from boxsieve.heads import Preparation, postprocess
from boxsieve.interop.override import Hook, hook_of
from boxsieve.interop.stand_in import CandidateRecorder, StandIn, candidates_of
from boxsieve.pictures import read_picture
from boxsieve.recipe import Recipe

_TASKS = ("detect", "obb", "pose", "segment")
_NO_STAGES = Recipe([])


def install(model: Any, stand_in: StandIn | None) -> StandIn | None:
    task, kind = getattr(model, "task", None), type(model).__name__
    if task not in _TASKS or not hasattr(model, "task_map"):
        raise InputError(f"a recipe needs a YOLO model for one of the tasks {', '.join(_TASKS)}")
    if kind in ("RTDETR", "NAS") or not hasattr(model.task_map[task]["predictor"], "get_obj_feats"):
        raise InputError(
            f"ultralytics' {kind} has no YOLO head; export it, and use boxsieve predict"
        )
    before = _Predict.install(model, stand_in)
    for event, name in (
        ("on_predict_start", "start_predicting"),
        ("on_val_start", "start_validating"),
    ):
        others = [each for each in model.callbacks[event] if not _is_ours(each)]
        # First, so that a tracker which wraps the postprocessing wraps ours.
        model.callbacks[event] = ([getattr(hook_of(model), name)] if stand_in else []) + others
    model.predictor = None
    return before


def runner(model: Any, **options: Any) -> tuple[Callable[[Any], object], dict[int, str]]:
    def run(picture: Any) -> None:
        model.predict(np.ascontiguousarray(picture[..., ::-1]), **{"verbose": False} | options)

    return run, model.names


def _is_ours(callback: Any) -> bool:
    return isinstance(getattr(callback, "__self__", None), _Predict)


@dataclass(frozen=True)
class _Picture:
    """input = picture * gain + pad, in x and y."""

    size: Sequence[int]
    gain: Sequence[float]
    pad: Sequence[float]
    load: Callable[[], Any]


class _Predict(Hook):
    """Stands in for ``predict``, as only there can a chosen ``conf`` be told from the default."""

    method = "predict"
    cuts = False

    def __call__(self, model: Any, original: Any, *arguments: Any, **options: Any) -> Any:
        floor = self.stand_in.operating_floor
        self.cuts = floor is not None and options.get("conf") is None
        return original(model, *arguments, **options | ({"conf": floor} if self.cuts else {}))

    def start_predicting(self, predictor: Any) -> None:
        if "postprocess" not in vars(predictor):
            predictor.postprocess = partial(self._predicted, predictor, predictor.postprocess)
        if isinstance(self.stand_in, CandidateRecorder):
            predictor.callbacks = {}  # this run is ours, and one of them reports to their makers

    def start_validating(self, validator: Any) -> None:
        if validator.training:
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
        pictures = [_as_fitted(picture, fit) for picture in originals]
        model, args = predictor.model, predictor.args
        head = _Head(args, self.stand_in, model.names, getattr(model, "end2end", False))
        output, anchors = head.finished(output, pictures, args.classes, cut=self.cuts)
        with _needing_no_nms(model):
            results = finish(output, inputs, originals, **options)
        if (maps := getattr(predictor, "_feats", None)) is not None:  # for a tracker's ReID
            for result, features in zip(
                results, predictor.get_obj_feats(maps, anchors), strict=True
            ):
                result.feats = features
        return results

    def _validated(self, validator: Any, finish: Any, batch: dict[str, Any], output: Any) -> Any:
        facts = zip(batch["ori_shape"], batch["ratio_pad"], batch["im_file"], strict=True)
        pictures = [
            _Picture(size, gain[::-1], pad, partial(read_picture, path))
            for size, (gain, pad), path in facts
        ]
        head = _Head(validator.args, self.stand_in, validator.names, validator.end2end)
        output = head.finished(output, pictures, None, validating=True)[0]
        with _needing_no_nms(validator):
            return finish(output)


def _as_fitted(picture: Any, fit: Preparation) -> _Picture:
    """Arrays are BGR. Tensors are RGB from 0 to 1, and went into the network as they were."""
    if isinstance(picture, torch.Tensor):
        pixels = picture.permute(1, 2, 0)
        return _Picture(pixels.shape[:2], (1, 1), (0, 0), lambda: (pixels * 255).byte().cpu())
    frame = fit.letterbox(*picture.shape[:2])
    gain = frame.resized_width / frame.width, frame.resized_height / frame.height
    pad = frame.left, frame.top
    return _Picture(picture.shape[:2], gain, pad, lambda: picture[..., ::-1].squeeze())


def _on_host(found: Detections) -> Detections:
    fields = found.boxes, found.scores, found.labels, found.indices, found.shapes
    return Detections(*(None if each is None else each.numpy(force=True) for each in fields))


@contextmanager
def _needing_no_nms(owner: Any) -> Iterator[None]:
    before, owner.end2end = getattr(owner, "end2end", False), True
    try:
        yield
    finally:
        owner.end2end = before


class _Head:
    """One run's reading of the network's output."""

    def __init__(self, args: Any, stand_in: StandIn, names: dict[int, str], end2end: bool) -> None:
        self.args, self.stand_in = args, stand_in.for_classes(names)
        self.classes, self.end2end = len(names), end2end

    def finished(
        self,
        output: Any,
        pictures: list[_Picture],
        wanted: Any,
        *,
        cut: bool = False,
        validating: bool = False,
    ) -> tuple[Any, list[torch.Tensor]]:
        """The output with rows of box, score, class and further channels, and the rows' anchors."""
        if not isinstance(output, torch.Tensor):  # prototypes and the like follow the first entry
            first, anchors = self.finished(
                output[0], pictures, wanted, cut=cut, validating=validating
            )
            return (first, *output[1:]), anchors
        task, end2end = self.args.task, self.end2end or output.shape[-1] == 6
        by_anchor = output if end2end else output.transpose(1, 2)
        known = 6 if end2end else by_anchor.shape[2] if task == "detect" else 4 + self.classes
        read = by_anchor if task == "obb" else by_anchor[..., :known]
        read = read if end2end else read.transpose(1, 2)
        decoded = postprocess(
            to_numpy(read, "output") if read.is_cpu else read,  # a GPU sends only likely anchors
            layout=("end2end" if end2end else "yolo26") + "-obb" * (task == "obb"),
            score_threshold=self.stand_in.lowest_score(self.args.conf),
            recipe=_NO_STAGES,
            multi_label=not end2end and self.stand_in.multi_label(validating),
        )
        decoded = decoded if read.is_cpu else [_on_host(each) for each in decoded]
        if validating and self.args.single_cls:
            decoded = [replace(each, labels=each.labels * 0) for each in decoded]
        pairs = zip(decoded, pictures, strict=True)
        found = [self._detections(*pair, wanted, cut) for pair in pairs]
        anchors = [torch.from_numpy(each).to(output.device) for _, each in found]
        shape = len(found), max(map(len, anchors)), 6 + by_anchor.shape[2] - known
        rows = output.new_zeros(shape, dtype=torch.float32)  # a score of 0 never passes
        for own, (leading, _), chosen, raw in zip(rows, found, anchors, by_anchor, strict=True):
            own[: len(chosen), : leading.shape[1]] = torch.from_numpy(leading)
            own[: len(chosen), leading.shape[1] :] = raw[chosen, known + leading.shape[1] - 6 :]
        return rows, anchors

    def _detections(
        self, decoded: Detections, picture: _Picture, wanted: Any, cut: bool
    ) -> tuple[Any, Any]:
        """Rows of box, score, class and any angle, in the input's pixels, and their anchors."""
        if wanted is not None and not self.stand_in.is_tuned:
            decoded = decoded[np.isin(decoded.labels, wanted)]
        rotated = decoded.shapes is not None
        given = decoded.shapes if rotated else decoded.boxes
        gain = np.array([*picture.gain, *picture.gain, *[1] * rotated], given.dtype)
        pad = np.array([*picture.pad, *((0, 0, 0) if rotated else picture.pad)], given.dtype)
        moved = (given - pad) / gain
        bounds, shapes = (rotated_bounds(moved), moved) if rotated else (moved, None)
        candidates = candidates_of(bounds, decoded.scores, decoded.labels, shapes)
        size = tuple(picture.size)
        found = self.stand_in(candidates, size, self.args.conf, cut=cut, load_image=picture.load)
        if wanted is not None:
            found = found[np.isin(found.labels, wanted)]
        if len(found) > self.args.max_det:
            found = found[: self.args.max_det]
        # As a change, so that a box that hasn't moved keeps its bits.
        moves = ((found.shapes if rotated else found.boxes) - moved[found.indices]) * gain
        boxes = given[found.indices] + moves
        leading = np.column_stack([boxes[:, :4], found.scores, found.labels, boxes[:, 4:]])
        return leading, decoded.indices[found.indices]
