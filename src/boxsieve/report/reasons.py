"""Why a recipe kept, changed or dropped each candidate of one picture."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.masks import Masks
from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.evaluate.summary import class_thresholds
from boxsieve.formats.wording import count
from boxsieve.recipe import (
    FATES,
    AnisotropicNMS,
    Explanation,
    Recipe,
    ScoreFilter,
    Stage,
    Stitch,
    TopK,
)

_DROPPED = FATES.index("dropped")


class Account:
    """A recipe's work on one picture, stage by stage.

    Attributes:
        last: Each candidate as it was at the end, or when it was dropped.
        kept: Whether each candidate is among the detections.
    """

    def __init__(
        self, recipe: Recipe, candidates: ScoredBoxes, image: NDArray[np.uint8] | None
    ) -> None:
        self._candidates, self._recipe = candidates, recipe
        # An explanation holds a candidate's last event, so each beginning of the recipe is run.
        beginnings = [
            recipe.replace(stages=recipe.stages[:n]) for n in range(1, len(recipe.stages))
        ]
        self._steps = [
            each.explain_picture(candidates, 0, load_image=lambda _: image)
            for each in (*beginnings, recipe)
        ]
        last = self._steps[-1]
        shapes = last.shapes
        if candidates.geometry == "mask":  # only the detections hold the masks that were stitched
            rows = np.arange(len(last))
            rows[last.detections.indices] = len(last) + np.arange(len(last.detections))
            shapes = Masks.concat([shapes, last.detections.shapes])[rows]
        self.last = replace(candidates, boxes=last.boxes, scores=last.scores, shapes=shapes)
        self.kept = last.fate != _DROPPED

    def story(self, row: int, cause_name: str = "the blue box") -> tuple[list[str], int | None]:
        """What happened to a candidate, in sentences, and the row of the box that caused it."""
        score, box = self._candidates.scores[row], self._candidates.boxes[row]
        sentences: list[str] = []
        events = self._events(row)
        # Later stages only repeat the row and the overlap that the last method acted on.
        blames = {
            position: (int(step.by[row]), float(step.overlap[row]))
            for position, stage, step in events
            if stage.is_method and step.stage[row] == position and step.by[row] not in (-1, row)
        }
        cause = blames[max(blames)][0] if blames else None
        for position, stage, step in events:
            title = stage.title
            by, overlap = blames.get(position, (None, None))
            culprit = cause_name if by == cause else "a better box"
            if isinstance(stage, Stitch) and step.part_of[row] >= 0:
                sentences.append(f"{title} joined it to {culprit}, as a part of one object.")
                break
            if step.fate[row] == _DROPPED:
                why = self._why_dropped(stage, row, overlap, culprit)
                sentences.append(f"{title} dropped it{why}.")
                break
            if f"{step.scores[row]:.2g}" != f"{score:.2g}":
                verb = "lowered" if step.scores[row] < score else "raised"
                why = f", chiefly for overlapping {culprit} by {overlap:.2f}" if overlap else ""
                why = ", as its tile's edge cuts it" if isinstance(stage, Stitch) else why
                sentences.append(f"{title} {verb} it to {step.scores[row]:.2g}{why}.")
            if isinstance(stage, Stitch) and (parts := step.parts(row)):
                sentences.append(
                    f"{title} joined it with {count(len(parts), 'part')} in other tiles."
                )
            elif (shift := np.abs(step.boxes[row] - box).max()) >= 0.5:
                sentences.append(f"{title} moved its edges by up to {shift:.1f} px.")
            score, box = step.scores[row], step.boxes[row]
        return sentences, cause

    def _events(self, row: int) -> list[tuple[int, Stage, Explanation]]:
        """The stages that a candidate went through: each one's position, and the state after it."""
        recipe, last = self._recipe, self._steps[-1]
        if recipe.classes is None or last.labels[row] in recipe.classes:
            return [(n, stage, self._steps[n]) for n, stage in enumerate(recipe.stages)]
        position = int(last.stage[row])
        return [(position, (recipe.stages + recipe.baseline)[position], last)] * (position >= 0)

    def _why_dropped(self, stage: Stage, row: int, overlap: float | None, culprit: str) -> str:
        if isinstance(stage, TopK):
            return f": it is not among the best {stage.count}"
        if isinstance(stage, ScoreFilter):
            return f": its score is not above {self._for_class(stage.threshold, row):.3g}"
        if overlap is None:
            return ": its score is too low"
        if isinstance(stage, AnisotropicNMS) and overlap <= self._for_class(
            stage.iou_threshold, row
        ):
            return f": it lies in the ellipse of {culprit}, which scores higher"
        return f": it overlaps {culprit} by {overlap:.2f}"

    def _for_class(self, setting: Any, row: int) -> float:
        return float(class_thresholds(setting, self._candidates.labels[[row]])[0])
