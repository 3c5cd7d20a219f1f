"""Hard NMS as one torch operator, which torch.compile takes into its graph without a break."""

from collections.abc import Mapping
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
    score_classes: str,
    top_k: int | None,
    max_output: int | None,
    groups: str,
    geometry: str,
) -> Tensor:
    threshold = _setting(thresholds, classes)
    floor = None if score_threshold is None else _setting(score_threshold, score_classes)
    class_groups = [[int(label) for label in group.split()] for group in groups.split(",")]
    options = top_k, max_output, across_classes, class_groups if groups else None
    plan = plan_for(HardNMS, geometry, floor, *options, threshold, overlap)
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
    class_groups: Any,
    geometry: str,
) -> Tensor:
    """Numbers travel as tensors, so that a threshold that changes needs no new graph."""
    floor = (None, "") if score_threshold is None else _packed(score_threshold)
    inputs = boxes.detach(), scores.detach(), labels
    groups = ",".join([" ".join([str(label) for label in group]) for group in class_groups or ()])
    options = overlap, across_classes, *floor, top_k, max_output, groups, geometry
    return _nms(*inputs, *_packed(threshold), *options)


def _packed(setting: Any) -> tuple[Tensor, str]:
    """A setting's numbers, and its class ids if it has them."""
    classes = ""
    if isinstance(setting, Mapping):
        classes = " ".join([str(label) for label in setting])
        setting = list(setting.values())
    return torch.as_tensor(setting, dtype=torch.float64, device="cpu"), classes


def _setting(numbers: Tensor, classes: str) -> Any:
    values = numbers.tolist()
    return dict(zip(classes.split(), values, strict=True)) if classes else values
