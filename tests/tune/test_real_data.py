"""Tuned on each set's ``tune`` split, then scored on ``test``, with small budgets to save time."""

import numpy as np

from boxsieve import Recipe
from boxsieve.evaluate import average_precision, evaluate, match_boxes
from boxsieve.formats import read_pair
from boxsieve.tune import tune
from boxsieve.tune.ghosts import Ghosts, ellipse_stage
from boxsieve.tune.groups import find_groups
from boxsieve.tune.tuning_set import PLAIN, TuningSet

# AP on test of hard NMS at 0.5, and of the best single method, from the data's README.
REFERENCE = {
    "pedestrians": (34.42, 37.6),
    "cells": (56.00, 57.0),
    "insulators": (37.32, 38.5),
    "ballscrew": (42.95, 44.2),
}


def split(shared, name, part):
    return read_pair(
        shared / name / f"{part}.candidates.json.gz", shared / name / f"{part}.truth.json"
    )


def test_it_beats_every_single_method_and_gains_four_points_on_average(shared):
    gains = []
    for name, (hard, best_single) in REFERENCE.items():
        recipe = tune(*split(shared, name, "tune"), trials=16).recipe
        candidates, truth = split(shared, name, "test")
        ap = 100 * average_precision(recipe.apply(candidates)[0], truth).ap
        assert ap > best_single, name
        gains.append(ap - hard)
    assert np.mean(gains) >= 4


def false_boxes_at(recall, recipe, candidates, truth):
    detections = recipe.apply(candidates)[0]
    matches = match_boxes(detections, truth)
    hit_scores = np.sort(detections.scores[matches.hit])[::-1]
    threshold = hit_scores[int(np.ceil(recall * len(truth.labels))) - 1]
    return (matches.false & (detections.scores >= threshold)).sum()


def test_tuning_for_recall_removes_a_third_of_the_false_boxes(shared):
    recipe = tune(*split(shared, "insulators", "tune"), min_recall=0.97, trials=16).recipe
    test = split(shared, "insulators", "test")
    assert false_boxes_at(0.9, recipe, *test) <= 2 / 3 * false_boxes_at(0.9, Recipe(PLAIN), *test)


def test_the_fitted_ellipse_halves_the_false_boxes_and_loses_no_target(shared):
    candidates, truth = split(shared, "insulators", "tune")
    ellipse = Ghosts(
        TuningSet(candidates, truth, find_groups(truth).numbers), least_score=0.05
    ).fit()
    candidates, truth = split(shared, "insulators", "test")
    plain, ours = (
        evaluate(Recipe(stages).apply(candidates)[0], truth, score_threshold=0.05)
        for stages in (PLAIN, [ellipse_stage(ellipse)])
    )
    assert ours.false_boxes <= 0.5 * plain.false_boxes
    assert ours.found == plain.found
