"""Measurements that explain a result: curves, sweeps of settings, overlaps and errors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from boxsieve import box_iou
from boxsieve.recipe import DiouNMS, HardNMS, ScoreFilter
from boxsieve.tune.goals import F1, CountingGoal, Goal
from boxsieve.tune.ranking import match, running_counts, stitch
from boxsieve.tune.result import Curve, Overlaps, PictureErrors, Sensitivity
from boxsieve.tune.scene import Scene, Stages
from boxsieve.tune.space import active_settings, stage_name, value_at

Array = NDArray[np.float64]
_CURVE_POINTS = 400
_SWEEP_POINTS = 9
_OVERLAP_PICTURES, _OVERLAP_TARGETS, _OVERLAP_CANDIDATES = 300, 200, 20_000
_NOTABLE_CHANGE = 0.02


def unseen_curve(scene: Scene, name: str, fold_stages: Sequence[Stages]) -> Curve:
    """The curve of detections that each come from the recipe made without their fold."""
    counting = F1(scene)
    ranking = stitch(
        [
            counting.rank(scene.run(stages)).within(scene.fold_of_group == fold)
            for fold, stages in enumerate(fold_stages)
        ]
    )
    found, false = (counts[:, 0] for counts in running_counts(ranking, scene.weights()))
    precision = np.maximum.accumulate((found / (found + false))[::-1])[::-1]
    shown = np.linspace(0, len(found) - 1, min(len(found), _CURVE_POINTS)).astype(int)
    return Curve(
        name=name,
        recall=found[shown] / len(scene.targets.labels),
        precision=precision[shown],
        false_boxes=false[shown] / len(scene.groups),
    )


def sweeps(goal: Goal, stages: Stages, *, in_recipe: bool) -> list[Sensitivity]:
    """Move each method's settings through their ranges, one at a time."""
    if isinstance(goal, CountingGoal):
        stages = stages[:-1]  # each value gets its own best score threshold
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
                    stage=stage_name(stage),
                    setting=setting.name,
                    values=np.array(values),
                    scores=np.array(scores),
                    best=best,
                    log=setting.log,
                    in_recipe=in_recipe,
                )
            )
    return results


def overlap_histograms(goal: Goal) -> tuple[Overlaps, ...]:
    scene = goal.scene
    count = len(scene.groups)
    pictures = np.linspace(0, count - 1, min(count, _OVERLAP_PICTURES)).astype(int)
    thresholds = np.linspace(0.1, 0.9, 17).round(2).tolist()
    histograms = []
    for measure, lowest, stages in (
        ("iou", 0.0, [HardNMS(iou_threshold=t) for t in thresholds]),
        ("diou", -0.5, [DiouNMS(threshold=t) for t in thresholds]),
    ):
        edges = np.linspace(lowest, 1, round((1 - lowest) * 40) + 1)
        overlaps = [_overlaps(scene, picture, measure) for picture in pictures]
        duplicates, neighbours = (
            np.histogram(np.concatenate(kind).clip(lowest, 1), edges)[0]
            for kind in zip(*overlaps, strict=True)
        )
        merits = [goal.merit(goal.rank(scene.run((s,))), scene.weights())[0] for s in stages]
        best = max(zip(merits, thresholds, strict=True), key=lambda t: (t[0], -abs(t[1] - 0.5)))
        histograms.append(
            Overlaps(
                measure=measure,  # type: ignore[arg-type]
                edges=edges,
                duplicates=duplicates,
                neighbours=neighbours,
                threshold=best[1],
            )
        )
    return tuple(histograms)


def picture_errors(goal: Goal, stages: Stages) -> PictureErrors:
    scene = goal.scene
    detections = scene.run(stages)
    last = stages[-1]
    if isinstance(goal, CountingGoal) and isinstance(last, ScoreFilter):
        threshold = last.threshold
    else:
        counting = F1(scene)
        threshold = counting.score_threshold(counting.rank(detections), scene.weights())
    detections = detections.select(detections.scores > threshold)
    matches = match(detections, scene.truth)
    picture = detections.picture_of_row()

    def total(rows: NDArray[np.bool_], values: Array | None = None) -> NDArray[np.int64]:
        return np.bincount(picture[rows], values, len(scene.groups))

    boxes = detections.boxes[matches.found]
    targets = scene.truth.boxes[matches.target[matches.found]]
    shared = np.minimum(boxes[:, 2:], targets[:, 2:]) - np.maximum(boxes[:, :2], targets[:, :2])
    union = sum((b[:, 2:] - b[:, :2]).prod(axis=1) for b in (boxes, targets)) - shared.prod(axis=1)
    return PictureErrors(
        score_threshold=threshold,
        misses=np.diff(scene.targets.offsets) - total(matches.found),
        false_boxes=total(matches.false),
        overlap=total(matches.found, shared.prod(axis=1) / union).astype(np.float64),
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
    utility = goal.utility(goal.rank(goal.scene.run(stages)), goal.scene.weights())
    return float(goal.score(utility)[0])


def _overlaps(scene: Scene, picture: int, measure: str) -> tuple[Array, Array]:
    """Each target's best candidate against its duplicates, and against those of its neighbours."""
    candidates, rows = scene.candidates, scene.candidates.rows(picture)
    order = np.argsort(-candidates.scores[rows], kind="stable")[:_OVERLAP_CANDIDATES]
    boxes, labels = candidates.boxes[rows][order], candidates.labels[rows][order]
    rows = scene.targets.rows(picture)
    targets = scene.targets.boxes[rows][:_OVERLAP_TARGETS]
    if not len(boxes) or not len(targets):
        return np.empty(0), np.empty(0)
    same_class = labels[:, None] == scene.targets.labels[rows][:_OVERLAP_TARGETS]
    fit = box_iou(boxes, targets) * same_class
    on_target = fit.max(axis=1) >= 0.5
    boxes, labels, owner = boxes[on_target], labels[on_target], fit.argmax(axis=1)[on_target]
    _, best, owner = np.unique(owner, return_index=True, return_inverse=True)
    overlaps = box_iou(boxes, boxes[best], overlap=measure)
    duplicates = np.delete(overlaps[np.arange(len(boxes)), owner], best)
    touching = (box_iou(boxes[best], boxes[best]) > 0) & (labels[best, None] == labels[best])
    return duplicates, overlaps[best][np.triu(touching, 1)]
