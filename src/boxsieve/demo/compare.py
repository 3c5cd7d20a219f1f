"""Every method at its default settings on a demo set, in figures and in pictures."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.demo.canvas import WIDTH
from boxsieve.demo.scenes import DemoSet
from boxsieve.evaluate import Evaluation, evaluate, match_boxes
from boxsieve.pictures import contact_sheet, draw_boxes
from boxsieve.recipe import STAGES, Recipe

METHODS = ("hard", "diou", "soft", "hybrid", "anisotropic", "cluster", "weighted", "matrix")
SCORE_THRESHOLD = 0.1
CANDIDATE, HIT, FALSE, MISSED = "#5cc2ff", "#2fe0a0", "#ff5d5d", "#ffd23f"


@dataclass(frozen=True, eq=False)
class MethodResult:
    """What a method made of a set. ``shown`` holds the detections above the score threshold."""

    method: str
    shown: ScoredBoxes
    evaluation: Evaluation

    @property
    def errors(self) -> int:
        """Misses and false boxes together."""
        return self.evaluation.misses + self.evaluation.false_boxes


def compare_methods(scene: DemoSet) -> list[MethodResult]:
    """One result for each of ``METHODS``, so hard NMS comes first."""
    results = []
    for method in METHODS:
        recipe = Recipe([STAGES[method]()])
        detections, _ = recipe.apply(scene.candidates, load_image=scene.load_image)
        evaluation = evaluate(detections, scene.truth, score_threshold=SCORE_THRESHOLD)
        shown = detections.select(detections.scores > SCORE_THRESHOLD)
        results.append(MethodResult(method, shown, evaluation))
    return results


def before_and_after(
    scene: DemoSet, results: list[MethodResult], position: int
) -> NDArray[np.uint8]:
    """One picture with its candidates, after hard NMS, and after the method with fewest errors."""
    tiles = before_and_after_tiles(scene, results, position)
    return contact_sheet(list(tiles.values()), list(tiles), columns=len(tiles), cell=WIDTH)


def before_and_after_tiles(
    scene: DemoSet, results: list[MethodResult], position: int
) -> dict[str, NDArray[np.uint8]]:
    """The parts of :func:`before_and_after`, under their titles."""
    image = scene.images[position]
    truth = scene.truth.select_pictures([position])
    candidates = scene.candidates.select_pictures([position])
    boxes = candidates.boxes[candidates.scores > SCORE_THRESHOLD]
    title = f"{len(boxes)} candidates above {SCORE_THRESHOLD}, in a drawn picture"
    tiles = {title: draw_boxes(image, boxes, colours=CANDIDATE, width=1)}
    for result in (results[0], min(results[1:], key=lambda each: each.errors)):
        shown = result.shown.select_pictures([position])
        matches = match_boxes(shown, truth)
        misses = truth.boxes[matches.missed]
        title = (
            f"{result.method}: {matches.hit.sum()} found (green), "
            f"{len(misses)} missed (yellow), {matches.false.sum()} false (red)"
        )
        colours = [MISSED] * len(misses) + [HIT if hit else FALSE for hit in matches.hit]
        tiles[title] = draw_boxes(image, np.vstack([misses, shown.boxes]), colours=colours)
    return tiles


def hardest_pictures(scene: DemoSet, result: MethodResult, count: int) -> list[int]:
    """The positions of the pictures in which a method makes most errors."""
    matches = match_boxes(result.shown, scene.truth)
    places = np.concatenate(
        [result.shown.picture_of_row()[matches.false], scene.truth.picture_of_row()[matches.missed]]
    )
    errors = np.bincount(places, minlength=len(scene.images))
    return np.argsort(-errors, kind="stable")[:count].tolist()
