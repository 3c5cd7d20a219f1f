"""The pictures in the report, before and after, with the reason for every box."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxsieve.boxes.sets import Picture, ScoredBoxes
from boxsieve.errors import InputError
from boxsieve.report.marks import Mark, MatchedPicture, Panel, Side
from boxsieve.tune.result import TuneResult

ImageLoader = Callable[[Picture], NDArray[np.uint8]]

PICTURES = 8
MAX_SIDE = 1600
MAX_BOXES = 1000  # drawn in a panel, and as many targets
MORE_CANDIDATES = 100  # the best of the rest, for the reader who asks


@dataclass(frozen=True, slots=True)
class Exhibit:
    """One picture. ``view`` is ``x, y, width, height``, and ``image`` a data address."""

    name: str
    view: list[float]
    image: str | None
    remark: str
    panels: list[Panel]

    def to_dict(self) -> dict[str, Any]:
        """What the page's script draws. The panels share the outlines that they have in common."""
        places: dict[str, int] = {}
        panels = [
            [
                vars(mark) | {"outline": places.setdefault(mark.outline, len(places))}
                for mark in panel.marks
            ]
            for panel in self.panels
        ]
        return {"view": self.view, "image": self.image, "outlines": [*places], "panels": panels}


def sides_of(result: TuneResult) -> list[Side]:
    """The baseline, and the chosen recipe if it is another."""
    if not result.improved:
        return [Side(result.chosen.name, result.recipe)]
    return [Side(result.baseline.name, result.baseline.recipe), Side("The recipe", result.recipe)]


def exhibits(result: TuneResult, load_image: ImageLoader | None) -> list[Exhibit]:
    """The pictures that changed most or, where none did, those with the most errors."""
    if load_image is None and result.recipe.needs_image:
        raise InputError("the recipe looks at the pictures, so its report needs load_image")
    errors = result.before.misses + result.before.false_boxes
    positions = result.changed if len(result.changed) else np.argsort(-errors, kind="stable")
    return [_exhibit(result, position, load_image) for position in positions[:PICTURES].tolist()]


def _exhibit(result: TuneResult, position: int, load_image: ImageLoader | None) -> Exhibit:
    candidates = result.candidates.select_pictures([position])
    truth = result.truth.select_pictures([position])
    picture = truth.pictures[0]
    image, remarks = None, []
    if load_image is not None:
        try:
            image = load_image(picture)
        except (OSError, ValueError) as error:
            if result.recipe.needs_image:
                raise
            remarks.append(f"Not shown: {error}.")  # one bad file must not cost the whole report
    sides = sides_of(result)
    inputs = [result.baseline_candidates.select_pictures([position]), candidates][-len(sides) :]
    outcomes = [MatchedPicture(*each, truth, image) for each in zip(sides, inputs, strict=True)]
    if any(max(len(each.shown), len(each.missed)) > MAX_BOXES for each in outcomes):
        remarks.append(f"Only the best {MAX_BOXES:,} boxes and as many misses are drawn.")
    targets = sorted({target for each in outcomes for target in each.missed[:MAX_BOXES].tolist()})
    if inputs[0] is candidates or result.candidates is result.baseline_candidates:
        rows = _rows_to_mark(outcomes, candidates, targets)
        panels = [each.panel(rows, targets, outcomes) for each in outcomes]
    else:
        before, after = (
            each.panel(_rows_to_mark([each], given, targets), targets, [each])
            for each, given in zip(outcomes, inputs, strict=True)
        )
        rows, panels = outcomes[-1].shown.tolist(), _side_by_side(before, after, len(targets))
    return Exhibit(
        picture.name or f"picture {picture.id}",
        _view(picture, image, np.vstack([truth.boxes, candidates.boxes[rows]])),
        None if image is None else _data_address(image),
        " ".join(remarks),
        panels,
    )


def _side_by_side(before: Panel, after: Panel, targets: int) -> list[Panel]:
    """Panels of different candidates, with both sides' candidates at the same places in each."""
    first, second = (len(panel.marks) - targets for panel in (before, after))

    def foreign(marks: list[Mark]) -> list[Mark]:
        why = "Only the other side has this candidate."
        return [Mark(mark.outline, "other", why, None) for mark in marks]

    moved = [m if m.cause is None else replace(m, cause=m.cause + first) for m in after.marks]
    widened = [*before.marks[:first], *foreign(after.marks[:second]), *before.marks[first:]]
    return [
        replace(before, marks=widened),
        replace(after, marks=foreign(before.marks[:first]) + moved),
    ]


def _rows_to_mark(
    outcomes: list[MatchedPicture], candidates: ScoredBoxes, targets: list[int]
) -> list[int]:
    """The candidates that some panel shows or blames, and the best of the rest; best first."""
    by_score = np.argsort(-candidates.scores, kind="stable")
    shown = np.concatenate([each.shown[:MAX_BOXES] for each in outcomes])
    waiting = [*shown.tolist(), *by_score[~np.isin(by_score, shown)][:MORE_CANDIDATES].tolist()]
    waiting += [each.best_candidate.get(target) for each in outcomes for target in targets]
    rows = set()
    while waiting:
        row = waiting.pop()
        if row is not None and row not in rows:
            rows.add(row)
            waiting += [each.account.story(row)[1] for each in outcomes]
    return by_score[np.isin(by_score, list(rows))].tolist()


def _view(picture: Picture, image: NDArray[np.uint8] | None, boxes: NDArray[Any]) -> list[float]:
    if image is not None:
        return [0, 0, image.shape[1], image.shape[0]]
    if picture.width and picture.height:
        return [0, 0, picture.width, picture.height]
    low, high = boxes[:, :2].min(axis=0, initial=0), boxes[:, 2:].max(axis=0, initial=1)
    return [*low.tolist(), *(1.02 * (high - low)).tolist()]


def _data_address(image: NDArray[np.uint8]) -> str:
    small = Image.fromarray(image).convert("RGB")
    small.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.LANCZOS)
    encoded = io.BytesIO()
    small.save(encoded, "JPEG", quality=82)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode("ascii")
