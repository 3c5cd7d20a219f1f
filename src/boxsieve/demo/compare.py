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
REMEDIES = {"rolls": "anisotropic", "rings": "hybrid"}  # made for ghosts, and for crowds
SCORE_THRESHOLD = 0.1
CANDIDATE, HIT, FALSE, MISSED = "#5cc2ff", "#2fe0a0", "#ff5d5d", "#ffd23f"


@dataclass(frozen=True, eq=False)
class MethodResult:
    """What a method made of a set. ``shown`` holds the detections above the score threshold."""

    shown: ScoredBoxes
    evaluation: Evaluation


Results = dict[str, MethodResult]


def compare_methods(scene: DemoSet) -> Results:
    """The result of each of ``METHODS``."""
    results = {}
    for method in METHODS:
        recipe = Recipe([STAGES[method]()])
        detections, _ = recipe.apply(scene.candidates, load_image=scene.load_image)
        results[method] = MethodResult(
            detections.select(detections.scores > SCORE_THRESHOLD),
            evaluate(detections, scene.truth, score_threshold=SCORE_THRESHOLD),
        )
    return results


def most_improved(scene: DemoSet, results: Results) -> list[int]:
    """The pictures' positions, by how many of hard NMS's errors the scene's remedy saves."""

    def errors(shown: ScoredBoxes) -> NDArray[np.int64]:
        matches = match_boxes(shown, scene.truth)
        false, missed = shown.select(matches.false), scene.truth.select(matches.missed)
        return np.diff(false.offsets + missed.offsets)

    change = errors(results[REMEDIES[scene.name]].shown) - errors(results["hard"].shown)
    return np.argsort(change, kind="stable").tolist()


def before_and_after(
    scene: DemoSet, results: Results, position: int
) -> dict[str, NDArray[np.uint8]]:
    """A picture with its candidates, after hard NMS and after the scene's remedy, under titles."""
    image = scene.images[position]
    truth = scene.truth.select_pictures([position])
    candidates = scene.candidates.select_pictures([position])
    boxes = candidates.boxes[candidates.scores > SCORE_THRESHOLD]
    title = f"A drawn picture, with {len(boxes)} candidates above {SCORE_THRESHOLD}"
    tiles = {title: draw_boxes(image, boxes, colours=CANDIDATE, width=1)}
    for method in ("hard", REMEDIES[scene.name]):
        shown = results[method].shown.select_pictures([position])
        matches = match_boxes(shown, truth)
        counts = (matches.hit.sum(), matches.missed.sum(), matches.false.sum())
        kinds = ("found", "missed (yellow)", "false (red)")
        tally = ", ".join(f"{n} {kind}" for n, kind in zip(counts, kinds, strict=True) if n)
        tile = draw_boxes(image, shown.boxes, colours=np.where(matches.hit, HIT, FALSE).tolist())
        tile = draw_boxes(tile, truth.boxes[matches.missed], colours=MISSED, width=3)
        tiles[f"{method.capitalize()} NMS: {tally}"] = tile
    return tiles


def sheet(*rows: dict[str, NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """Rows from :func:`before_and_after` as one picture."""
    titles, tiles = zip(*(item for row in rows for item in row.items()), strict=True)
    return contact_sheet(tiles, titles, columns=len(rows[0]), cell=WIDTH)
