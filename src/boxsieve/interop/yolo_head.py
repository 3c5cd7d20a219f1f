"""From the output of ultralytics' networks to final rows, as a network without NMS gives them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from boxsieve.boxes.arrays import uncompiled
from boxsieve.boxes.detections import Detections
from boxsieve.boxes.rotated import rotated_bounds
from boxsieve.boxes.transfer import to_device
from boxsieve.heads import Letterbox, masks_of, postprocess
from boxsieve.interop.stand_in import StandIn
from boxsieve.recipe import Recipe

_NO_STAGES = Recipe([])


class Shown(NamedTuple):
    """One picture of a batch: where it lies in the input, and how to get its RGB pixels."""

    frame: Letterbox
    load: Callable[[], Any]


@dataclass
class YoloHead:
    """One batch's way through a stand-in.

    Attributes:
        args: ultralytics' settings for this run.
        end2end: The output has a row of box, score and class for each query.
        wanted: The only classes to return.
        cut: At the recipe's operating thresholds.
    """

    stand_in: StandIn
    args: Any
    names: dict[int, str]
    end2end: bool
    wanted: Any = None
    cut: bool = False
    in_val: bool = False

    def __post_init__(self) -> None:
        self.stand_in = self.stand_in.for_classes(self.names)

    @uncompiled
    def finished(
        self, output: Any, pictures: list[Shown], beside: Any = None
    ) -> tuple[Any, list[torch.Tensor]]:
        """The output with rows of box, score, class and further channels, and the rows' anchors."""
        if not isinstance(output, torch.Tensor):  # any prototypes lie beside the first entry
            first, anchors = self.finished(output[0], pictures, output[-1])
            return (first, *output[1:]), anchors
        self.end2end |= output.shape[-1] == 6
        axis = 2 if self.end2end else 1
        known, extra = output, None
        if further := self._further_channels(output.shape[axis]):
            known, extra = output.split([output.shape[axis] - further, further], axis)
            extra = extra.movedim(axis, 2)
        tables, anchors = [], []
        for position, decoded in enumerate(self._decoded(known)):
            masks = None
            if (
                extra is not None
                and self.stand_in.geometry == "mask"
                and self.args.task == "segment"
            ):
                masks = beside[position], extra[position]
            table, chosen = self._detections(decoded, pictures[position], masks)
            tables.append(table)
            anchors.append(torch.from_numpy(chosen))
        # The padding has a score of 0, which never passes.
        padded = np.zeros((len(tables), max(map(len, tables)), tables[0].shape[1]), np.float32)
        for own, table in zip(padded, tables, strict=True):
            own[: len(table)] = table
        rows = to_device(padded, output.device)
        if extra is not None:
            places = torch.nn.utils.rnn.pad_sequence(anchors, batch_first=True).to(output.device)
            rows = torch.cat([rows, extra.take_along_dim(places[..., None], 1).float()], dim=2)
        return rows, anchors

    def _further_channels(self, channels: int) -> int:
        """Those of keypoints and mask coefficients, which their own code decodes."""
        if self.args.task in ("detect", "obb"):
            return 0
        return channels - (6 if self.end2end else 4 + len(self.names))

    def _decoded(self, output: torch.Tensor) -> list[Detections]:
        """Each picture's candidates as arrays, in the input's pixels."""
        decoded = postprocess(
            output,
            layout=("end2end" if self.end2end else "yolo26") + "-obb" * (self.args.task == "obb"),
            score_threshold=self.stand_in.lowest_score(self.args.conf),
            recipe=_NO_STAGES,
            multi_label=not self.end2end and self.stand_in.multi_label(self.in_val),
            as_numpy=True,
        )
        if self.in_val and self.args.single_cls:
            return [replace(each, labels=each.labels * 0) for each in decoded]
        if self.wanted is not None and not self.stand_in.is_tuned:
            return [each[np.isin(each.labels, self.wanted)] for each in decoded]
        return decoded

    def _detections(self, decoded: Detections, picture: Shown, masks: Any) -> tuple[Any, Any]:
        """Rows of box, score, class and any angle, in the input's pixels, and their anchors."""
        frame, rotated = picture.frame, decoded.shapes is not None
        given = decoded.shapes if rotated else decoded.boxes
        gains = [frame.resized_width / frame.width, frame.resized_height / frame.height] * 2
        corner = [frame.left, frame.top]
        gain = np.array(gains + [1] * rotated, given.dtype)
        moved = (given - np.array(corner + ([0] * 3 if rotated else corner), given.dtype)) / gain
        bounds, shapes = (rotated_bounds(moved), moved) if rotated else (moved, None)
        if masks:
            prototypes, coefficients = masks
            shapes = masks_of(prototypes, coefficients[decoded.indices], moved, frame, "rle")
        candidates = Detections(
            bounds, decoded.scores, decoded.labels, np.arange(len(given)), shapes
        )
        size = frame.height, frame.width
        found = self.stand_in(
            candidates, size, self.args.conf, cut=self.cut, load_image=picture.load
        )
        if self.wanted is not None:
            found = found[np.isin(found.labels, self.wanted)]
        if len(found) > self.args.max_det:
            found = found[: self.args.max_det]
        boxes = given.take(found.indices, axis=0)
        if not masks:  # as a change, so that a box that hasn't moved keeps its bits
            before = moved.take(found.indices, axis=0)
            boxes += ((found.shapes if rotated else found.boxes) - before) * gain
        leading = np.column_stack([boxes[:, :4], found.scores, found.labels, boxes[:, 4:]])
        return leading, decoded.indices[found.indices]
