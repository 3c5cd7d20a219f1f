"""Whether numbers that were taken for a corner and a size are in another form, by the evidence."""

from dataclasses import replace

import numpy as np

from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
from boxsieve.choices import BoxFormat
from boxsieve.errors import InputError
from boxsieve.formats.geometry import Boxes
from boxsieve.formats.pairing.evidence import NEXT_TO_NOTHING, Evidence
from boxsieve.formats.rows import to_corners

_PICTURES = 32
_LEAST_TARGETS = 10
_RIVALS: dict[BoxFormat, str] = {"cxcywh": "a centre and a size", "xyxy": "two corners"}


def refuse_rival_form(candidates: ScoredBoxes, truth: Truth, assumed: list[BoxSet]) -> None:
    """For an aligned pair. ``assumed`` has the sides whose form nothing has stated."""
    present = Evidence(candidates, truth).classes(_PICTURES)
    found = present.confusion.total()
    if found > NEXT_TO_NOTHING * present.possible:
        return
    for side in assumed:
        for form, meaning in _RIVALS.items():
            if isinstance(side, Truth):
                option, rival = "--truth-box-format", Evidence(candidates, _read_as(truth, form))
            else:
                option, rival = "--box-format", Evidence(_read_as(candidates, form), truth)
            then = rival.classes(_PICTURES).confusion.total()
            if then >= _LEAST_TARGETS and found <= NEXT_TO_NOTHING * then:
                raise InputError(
                    f"{side.source.path}: a sample of boxes finds {then:,} targets instead of "
                    f"{found:,} if these numbers are {meaning}: give {option} {form}. If they are "
                    f"the top-left corner and a size, give {option} xywh"
                )


def _read_as(boxes: Boxes, form: BoxFormat) -> Boxes:
    starts, ends = np.hsplit(boxes.boxes, 2)
    corners = to_corners(np.hstack([starts, ends - starts]), form)
    corners[:, 2:] = np.maximum(corners[:, :2], corners[:, 2:])
    return replace(boxes, boxes=corners)
