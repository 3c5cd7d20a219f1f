"""Measurements that explain a result: curves, sweeps of settings, overlaps and errors."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from boxsieve import box_iou
from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.evaluate.matching import match
from boxsieve.recipe import DiouNMS, HardNMS, Recipe
from boxsieve.tune.counting import F1
from boxsieve.tune.goals import Goal
from boxsieve.tune.ranking import running_counts
from boxsieve.tune.result import Curve, Overlaps, PictureErrors, Sensitivity
from boxsieve.tune.space import active_settings, value_at
from boxsieve.tune.strategies import RecipeMaker
from boxsieve.tune.tuning_set import Stages, TuningSet
from boxsieve.tune.validation import CrossValidation, Finalist

Array = NDArray[np.float64]
_CURVE_POINTS = 400
_SWEEP_POINTS = 9
_OVERLAP_PICTURES, _OVERLAP_TARGETS, _OVERLAP_CANDIDATES = 300, 200, 20_000
_NOTABLE_CHANGE = 0.02


def unseen_detections(validation: CrossValidation, finalist: Finalist) -> ScoredBoxes:
    """Each picture's detections by the recipe and the thresholds made without its fold."""
    data, counting = validation.data_of(finalist.strategy), validation.counting
    found = data.run_unseen(finalist.made, data.candidates)
    thresholds = np.array(
        [
            validation.thresholds(stages, hidden, counting.rank(data.run(stages)))
            for hidden, stages in finalist.made.items()
            if hidden
        ]
    )
    own = thresholds[data.fold_of_picture[found.picture_of_row()], counting.lanes_of(found)]
    return replace(found, columns={"passed": found.scores > own})


def curve(data: TuningSet, name: str, detections: ScoredBoxes) -> Curve:
    ranking = F1(data, own=np.zeros(len(data.classes), bool)).rank(detections)
    found, false = (counts[:, 0] for counts in running_counts(ranking, data.weights()))
    precision = np.maximum.accumulate((found / (found + false))[::-1])[::-1]
    shown = np.linspace(0, len(found) - 1, min(len(found), _CURVE_POINTS)).astype(int)
    return Curve(
        name=name,
        recall=found[shown] / len(data.targets.labels),
        precision=precision[shown],
        false_boxes=false[shown] / len(data.groups),
    )


def sweeps(goal: Goal, stages: Stages) -> tuple[Sensitivity, ...]:
    """Move each method's settings through their ranges, one at a time."""
    results = []
    for position, stage in enumerate(stages):
        for setting in active_settings(stage) if stage.is_method else ():
            best = getattr(stage, setting.name)
            best = best["default"] if isinstance(best, Mapping) else best
            values = sorted(
                {best, *(value_at(setting, p) for p in np.linspace(0, 1, _SWEEP_POINTS))}
            )
            varied = (replace(stage, **{setting.name: value}) for value in values)
            scores = [
                _score(goal, (*stages[:position], other, *stages[position + 1 :]))
                for other in varied
            ]
            results.append(
                Sensitivity(
                    stage=stage.name,
                    setting=setting.name,
                    values=np.array(values),
                    scores=np.array(scores),
                    best=best,
                    log=setting.log,
                    in_recipe=True,
                )
            )
    return tuple(results)


def overlap_histograms(maker: RecipeMaker) -> tuple[Overlaps, ...]:
    """Of upright boxes only."""
    data = maker.data
    if data.candidates.geometry != "upright":
        return ()
    count = len(data.groups)
    pictures = np.linspace(0, count - 1, min(count, _OVERLAP_PICTURES)).astype(int)
    histograms = []
    for measure, lowest, kind in (("iou", 0.0, HardNMS), ("diou", -0.5, DiouNMS)):
        edges = np.linspace(lowest, 1, round((1 - lowest) * 40) + 1)
        overlaps = [_overlaps(data, picture, measure) for picture in pictures]
        duplicates, neighbours = (
            np.histogram(np.concatenate(kind).clip(lowest, 1), edges)[0]
            for kind in zip(*overlaps, strict=True)
        )
        (best,) = maker.best_threshold(kind, ())
        histograms.append(
            Overlaps(
                measure=measure,  # type: ignore[arg-type]
                edges=edges,
                duplicates=duplicates,
                neighbours=neighbours,
                threshold=getattr(best, active_settings(best)[0].name),
            )
        )
    return tuple(histograms)


def picture_errors(data: TuningSet, recipe: Recipe) -> PictureErrors:
    detections = data.run(recipe.cut().stages)
    matches = match(detections, data.truth)
    picture = detections.picture_of_row()

    def total(
        rows: NDArray[np.bool_], values: NDArray[np.float32] | None = None
    ) -> NDArray[np.int64]:
        return np.bincount(picture[rows], values, len(data.groups))

    return PictureErrors(
        misses=np.diff(data.targets.offsets) - total(matches.found),
        false_boxes=total(matches.false),
        overlap=total(matches.found, matches.overlap[matches.found]).astype(np.float64),
    )


def most_changed(before: PictureErrors, after: PictureErrors) -> NDArray[np.int64]:
    """Changes for the worse count as much as those for the better."""
    change = (
        np.abs(after.misses - before.misses)
        + np.abs(after.false_boxes - before.false_boxes)
        + np.abs(after.overlap - before.overlap)
    )
    order = np.argsort(-change, kind="stable")
    return order[change[order] > _NOTABLE_CHANGE]


def _score(goal: Goal, stages: Stages) -> float:
    utility = goal.utility(goal.rank(goal.data.run(stages)), goal.data.weights())
    return float(goal.score(utility)[0])


def _overlaps(data: TuningSet, picture: int, measure: str) -> tuple[Array, Array]:
    """Each target's best candidate against its duplicates, and against those of its neighbours."""
    candidates, rows = data.candidates, data.candidates.rows(picture)
    order = np.argsort(-candidates.scores[rows], kind="stable")[:_OVERLAP_CANDIDATES]
    boxes, labels = candidates.boxes[rows][order], candidates.labels[rows][order]
    rows = data.targets.rows(picture)
    targets = data.targets.boxes[rows][:_OVERLAP_TARGETS]
    if not len(boxes) or not len(targets):
        return np.empty(0), np.empty(0)
    same_class = labels[:, None] == data.targets.labels[rows][:_OVERLAP_TARGETS]
    fit = box_iou(boxes, targets) * same_class
    on_target = fit.max(axis=1) >= 0.5
    boxes, labels, owner = boxes[on_target], labels[on_target], fit.argmax(axis=1)[on_target]
    _, best, owner = np.unique(owner, return_index=True, return_inverse=True)
    overlaps = box_iou(boxes, boxes[best], overlap=measure)
    duplicates = np.delete(overlaps[np.arange(len(boxes)), owner], best)
    touching = (box_iou(boxes[best], boxes[best]) > 0) & (labels[best, None] == labels[best])
    return duplicates, overlaps[best][np.triu(touching, 1)]
