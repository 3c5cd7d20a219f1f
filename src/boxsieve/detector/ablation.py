"""The paper's table: box losses against ways of suppression, over seeds."""

import statistics
import time
from collections.abc import Iterable, Sequence

import msgspec

from boxsieve.boxes.detections import Detections
from boxsieve.boxes.sets import Truth
from boxsieve.evaluate import evaluate
from boxsieve.inference import Model
from boxsieve.inference.predictor import collect
from boxsieve.pictures import load_picture
from boxsieve.recipe import AnisotropicNMS, HardNMS, Recipe

LOW_SCORE = 0.05  # where nothing may be missed, and so where ghosts appear
MEASURES = {
    "ap50": ("AP50", 100, 1),
    "ap": ("AP", 100, 1),
    "recall": ("recall", 100, 1),
    "false_boxes": ("false boxes a picture", 1, 2),
    "frames_a_second": ("frames a second", 1, 1),
}


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    """One trained model under one recipe. Recall and false boxes count above ``LOW_SCORE``."""

    loss: str
    seed: int
    suppression: str
    ap50: float
    ap: float
    recall: float
    false_boxes: float
    frames_a_second: float


def compared_recipes() -> dict[str, Recipe]:
    return {
        "hard": Recipe([HardNMS(iou_threshold=0.5)]),
        "anisotropic": Recipe([AnisotropicNMS(iou_threshold=0.5)]),
        "anisotropic, paper's rule": Recipe(
            [AnisotropicNMS(iou_threshold=0.5, max_score_ratio=1.0)]
        ),
    }


def score_model(model: Model, truth: Truth, loss: str, seed: int) -> list[Trial]:
    """Every recipe gets the same candidates, and is charged the time that they took."""
    recipes = compared_recipes()
    results: dict[str, list[Detections]] = {name: [] for name in recipes}
    seconds = dict.fromkeys(recipes, 0.0)
    for pixels in map(load_picture, truth.pictures):
        began = time.perf_counter()
        found = model(pixels)
        finding = time.perf_counter() - began
        for name, recipe in recipes.items():
            began = time.perf_counter()
            kept = recipe(found.boxes, found.scores, found.labels, pixels)
            seconds[name] += finding + time.perf_counter() - began
            results[name].append(kept)
    trials = []
    for name in recipes:
        detections = collect(truth.pictures, results[name], model.names)
        scored = evaluate(detections, truth, score_threshold=LOW_SCORE)
        trials.append(
            Trial(
                loss=loss,
                seed=seed,
                suppression=name,
                ap50=scored.ap50,
                ap=scored.ap,
                recall=scored.recall,
                false_boxes=scored.false_boxes_per_picture,
                frames_a_second=len(truth.pictures) / seconds[name],
            )
        )
    return trials


def summarise(trials: Iterable[Trial]) -> tuple[list[str], list[list[str]]]:
    """Headers and rows of the table: the mean over seeds ± the standard deviation."""
    groups: dict[tuple[str, str], list[Trial]] = {}
    for trial in trials:
        groups.setdefault((trial.loss, trial.suppression), []).append(trial)
    rows = [
        [*key, *(_spread(group, measure) for measure in MEASURES)] for key, group in groups.items()
    ]
    return ["loss", "NMS", *(title for title, _, _ in MEASURES.values())], rows


def _spread(trials: Sequence[Trial], measure: str) -> str:
    _, factor, digits = MEASURES[measure]
    values = [factor * getattr(trial, measure) for trial in trials]
    mean = f"{statistics.mean(values):.{digits}f}"
    return f"{mean} ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else mean
