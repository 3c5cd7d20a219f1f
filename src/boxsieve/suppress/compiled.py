"""Hard NMS as one torch operator, which torch.compile takes into its graph without a break."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from boxsieve.backends.native import run
from boxsieve.backends.steps import INDICES
from boxsieve.suppress.hard import HardNMS
from boxsieve.suppress.plans import plan_for


@torch.library.custom_op("boxsieve::nms", mutates_args=())
def _nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    thresholds: Tensor,
    classes: str,
    overlap: str,
    across_classes: bool,
    score_threshold: Tensor | None,
    top_k: int | None,
    max_output: int | None,
) -> Tensor:
    threshold: Any = thresholds.tolist()
    if classes:
        threshold = dict(zip(classes.split(), threshold, strict=True))
    floor = None if score_threshold is None else score_threshold.tolist()
    plan = plan_for(HardNMS, floor, top_k, max_output, across_classes, threshold, overlap)
    # A copy, because compiled code expects the alignment of torch's own memory.
    return run(plan, INDICES, boxes, scores, labels).clone()


@_nms.register_fake
def _(boxes: Tensor, *_: Any) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def traced_nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    threshold: Any,
    overlap: str,
    across_classes: bool,
    score_threshold: Any,
    top_k: int | None,
    max_output: int | None,
) -> Tensor:
    """Numbers travel as tensors, so that a threshold that changes needs no new graph."""
    classes = ""
    if isinstance(threshold, Mapping):
        classes = " ".join([str(label) for label in threshold])
        threshold = list(threshold.values())
    floor = None if score_threshold is None else _numbers(score_threshold)
    return _nms(
        boxes.detach(),
        scores.detach(),
        labels,
        _numbers(threshold),
        classes,
        overlap,
        across_classes,
        floor,
        top_k,
        max_output,
    )


def _numbers(values: float | Sequence[float] | Tensor) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float64, device="cpu")
