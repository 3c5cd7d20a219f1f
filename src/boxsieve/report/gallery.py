"""The pictures in the report, before and after, with the reason for every box."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxsieve import box_iou
from boxsieve.boxes.sets import Picture, ScoredBoxes, Truth, offsets_of
from boxsieve.errors import InputError
from boxsieve.evaluate import match_boxes
from boxsieve.recipe import Recipe
from boxsieve.report.reasons import Account
from boxsieve.tune.result import PictureErrors, TuneResult

ImageLoader = Callable[[Picture], NDArray[np.uint8]]

PICTURES = 8
MAX_SIDE = 1000
MAX_BOXES = 1000  # drawn in a panel, and as many targets
MORE_CANDIDATES = 100  # the best of the rest, for the reader who asks
_MATCH_IOU = 0.5


@dataclass(frozen=True, slots=True)
class Side:
    """A recipe whose boxes are shown."""

    title: str
    recipe: Recipe
    errors: PictureErrors


@dataclass(frozen=True, slots=True)
class Panel:
    """One recipe on one picture. Marks at the same place in two panels are the same box."""

    title: str
    found: int
    misses: int
    false_boxes: int
    mean_iou: float | None
    marks: list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Exhibit:
    """One picture. ``view`` is ``x, y, width, height``, and ``image`` a data address."""

    name: str
    view: list[float]
    image: str | None
    remark: str
    panels: list[Panel]


def sides_of(result: TuneResult) -> list[Side]:
    """Plain NMS, and the chosen recipe if it changes anything."""
    sides = [Side("Plain NMS", result.baseline.recipe, result.before)]
    if len(result.changed):
        sides.append(Side("The recipe", result.recipe, result.after))
    return sides


def exhibits(result: TuneResult, load_image: ImageLoader | None) -> list[Exhibit]:
    """The pictures that changed most or, where none did, those with the most errors."""
    if load_image is None and result.recipe.needs_image:
        raise InputError("the recipe looks at the pictures, so its report needs load_image")
    errors = result.before.misses + result.before.false_boxes
    positions = result.changed if len(result.changed) else np.argsort(-errors, kind="stable")
    return [_exhibit(result, position, load_image) for position in positions[:PICTURES].tolist()]


class _Outcome:
    """One side's boxes in one picture, matched with the truth."""

    def __init__(
        self, side: Side, candidates: ScoredBoxes, truth: Truth, image: NDArray[np.uint8] | None
    ) -> None:
        self.side, self.candidates, self.truth = side, candidates, truth
        self.account = account = Account(side.recipe, candidates, image)
        shown = np.flatnonzero(account.kept & (account.scores > side.errors.score_threshold))
        self.shown = shown[np.argsort(-account.scores[shown], kind="stable")]
        detections = replace(
            candidates,
            offsets=offsets_of([len(shown)]),
            boxes=account.boxes[self.shown],
            scores=account.scores[self.shown],
            labels=candidates.labels[self.shown],
        )
        matches = match_boxes(detections, truth, _MATCH_IOU)
        self.missed = matches.missed
        self.target_of = dict(
            zip(
                self.shown[matches.hit].tolist(),
                matches.truth_row[matches.hit].tolist(),
                strict=True,
            )
        )
        self.false = set(self.shown[matches.false].tolist())
        self.ignored = set(self.shown[matches.ignored].tolist())
        self.missed_targets = np.flatnonzero(self.missed)[:MAX_BOXES].tolist()

    def panel(self, rows: list[int], targets: list[int], others: list["_Outcome"]) -> Panel:
        """The marks of these candidates, then of these targets."""
        index = {row: position for position, row in enumerate(rows)}
        marks = [self._candidate_mark(row, others) for row in rows]
        marks += [self._target_mark(target) for target in targets]
        for mark in marks:
            mark["cause"] = index.get(mark["cause"])
        overlaps = [self._iou(row, target) for row, target in self.target_of.items()]
        return Panel(
            self.side.title,
            len(self.target_of),
            int(self.missed.sum()),
            len(self.false),
            float(np.mean(overlaps)) if overlaps else None,
            marks,
        )

    def best_candidate(self, target: int) -> int | None:
        """The best-scored candidate that could have found a target, and found no other."""
        overlaps = box_iou(self.truth.boxes[target : target + 1], self.candidates.boxes)[0]
        able = (overlaps >= _MATCH_IOU) & (self.candidates.labels == self.truth.labels[target])
        able[list(self.target_of)] = False
        if not able.any():
            return None
        # In a crowd a neighbour's duplicates overlap it too, so its own candidates come first.
        rows = np.flatnonzero(able)
        rivals = self.truth.boxes[self.truth.labels == self.truth.labels[target]]
        is_own = overlaps[rows] >= box_iou(self.candidates.boxes[rows], rivals).max(axis=1) - 1e-9
        rows = rows[is_own] if is_own.any() else rows
        return int(rows[self.candidates.scores[rows].argmax()])

    def _iou(self, row: int, target: int) -> float:
        return float(box_iou(self.account.boxes[[row]], self.truth.boxes[[target]])[0, 0])

    def _candidate_mark(self, row: int, others: list["_Outcome"]) -> dict[str, Any]:
        if row in self.target_of:
            kind = "hit"
        elif row in self.false:
            kind = "false"
        elif row in self.ignored:
            kind = "ignored"
        else:
            matters = any(
                row in other.false or (row in other.target_of and self.missed[other.target_of[row]])
                for other in others
            )
            kind = "gone" if matters else "other"
        name = self.truth.class_name(self.candidates.labels[row])
        story, cause = self._story(row)
        why = f"{name}, scored {self.candidates.scores[row]:.2g}. {story}"
        return _mark(self.account.boxes[row], kind, why, cause)

    def _story(self, row: int) -> tuple[str, int | None]:
        sentences, cause = self.account.story(row)
        stays = "It stays" if sentences else "No better box suppresses it, so it stays"
        if row in self.target_of:
            overlap = self._iou(row, self.target_of[row])
            sentences.append(f"{stays}, and finds a target at IoU {overlap:.2f}.")
        elif row in self.false:
            sentences.append(f"{stays}, and is false: {self._why_false(row)}.")
        elif row in self.ignored:
            sentences.append(f"{stays}, on a region that the truth ignores.")
        elif self.account.kept[row]:
            threshold = self.side.errors.score_threshold
            sentences.append(f"That is not above the score threshold, {threshold:.3g}.")
        return " ".join(sentences), cause

    def _why_false(self, row: int) -> str:
        overlaps = box_iou(self.account.boxes[[row]], self.truth.boxes)[0] * ~self.truth.ignore
        same_class = self.truth.labels == self.candidates.labels[row]
        best = overlaps[same_class].max(initial=0)
        if best >= _MATCH_IOU:
            return "a better box has already found its target"
        if overlaps.max(initial=0) >= _MATCH_IOU:
            return (
                f"the target here is {self.truth.class_name(self.truth.labels[overlaps.argmax()])}"
            )
        return f"it overlaps a target by only {best:.2f}" if best else "no target is labelled here"

    def _target_mark(self, target: int) -> dict[str, Any]:
        box, name = self.truth.boxes[target], self.truth.class_name(self.truth.labels[target])
        if not self.missed[target]:
            row = next(row for row, found in self.target_of.items() if found == target)
            score = self.candidates.scores[row]
            changes, _ = self.account.story(row, "a better box")
            why = " ".join([f"{name}: found by the blue box, first scored {score:.2g}.", *changes])
            return _mark(box, "found", why, row)
        best = self.best_candidate(target)
        if best is None:
            return _mark(box, "missed", f"{name}: missed. The detector gave it no box of its own.")
        story, cause = self._story(best)
        why = f"{name}: missed. Its best candidate scored {self.candidates.scores[best]:.2g}."
        return _mark(box, "missed", f"{why} {story}", cause)


def _mark(box: NDArray[Any], kind: str, why: str, cause: int | None = None) -> dict[str, Any]:
    return {"box": [round(float(x), 2) for x in box], "kind": kind, "why": why, "cause": cause}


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
    outcomes = [_Outcome(side, candidates, truth, image) for side in sides_of(result)]
    if any(max(len(each.shown), each.missed.sum()) > MAX_BOXES for each in outcomes):
        remarks.append(f"Only the best {MAX_BOXES:,} boxes and as many misses are drawn.")
    targets = sorted({target for each in outcomes for target in each.missed_targets})
    rows = _rows_to_mark(outcomes, candidates, targets)
    return Exhibit(
        picture.name or f"picture {picture.id}",
        _view(picture, image, np.vstack([truth.boxes, candidates.boxes[rows]])),
        None if image is None else _data_address(image),
        " ".join(remarks),
        [each.panel(rows, targets, outcomes) for each in outcomes],
    )


def _rows_to_mark(
    outcomes: list[_Outcome], candidates: ScoredBoxes, targets: list[int]
) -> list[int]:
    """The candidates that some panel shows or blames, and the best of the rest; best first."""
    by_score = np.argsort(-candidates.scores, kind="stable")
    shown = np.concatenate([each.shown[:MAX_BOXES] for each in outcomes])
    waiting = [*shown.tolist(), *by_score[~np.isin(by_score, shown)][:MORE_CANDIDATES].tolist()]
    waiting += [each.best_candidate(target) for each in outcomes for target in targets]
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
