"""Tuning on rotated boxes, masks and tiles."""

from dataclasses import replace

import numpy as np
from tune import scenes

from boxsieve import HardNMS, Recipe, Stitch
from boxsieve.boxes.masks import Masks
from boxsieve.evaluate import average_precision
from boxsieve.tune import tune


def ap(recipe, sets):
    return average_precision(recipe.apply(sets[0])[0], sets[1]).ap


def turned(seed, pictures):
    """Long targets, whose candidates are all turned too far."""

    def rotated(found, angle):
        low, high = np.hsplit(found.boxes, 2)
        sides = (high - low) * [2, 0.5]
        shapes = np.column_stack([(low + high) / 2, sides, np.full(len(low), angle)])
        reach = sides @ np.abs([[np.cos(angle), np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        return replace(found, shapes=shapes, boxes=scenes.boxes_at(shapes[:, :2], reach))

    rng = np.random.default_rng(seed)
    targets = [scenes.apart_targets(rng, 4) for _ in range(pictures)]
    found, known = scenes.as_sets([scenes.detect(rng, t, noise=0.01) for t in targets], targets)
    return rotated(found, 0.62), rotated(known, 0.5)


def test_it_learns_to_turn_rotated_boxes():
    recipe, new = tune(*turned(0, 20), trials=4).recipe, turned(1, 50)
    assert recipe.geometry == "rotated"
    assert abs(np.median(recipe.apply(new[0])[0].shapes[:, 4]) - 0.5) < 0.02
    assert ap(recipe, new) > ap(Recipe([HardNMS(0.5)]), new) + 0.2


def test_it_rescores_masks_and_leaves_them_as_they_are():
    def triangles(found):
        corners = [[box[[0, 1, 2, 1, 0, 3]]] for box in found.boxes]
        masks = Masks.from_polygons(corners, [(480, 640)] * len(corners))
        return replace(found, shapes=masks, boxes=masks.bounds())

    sets, new = ([*map(triangles, scenes.haunted(seed, 30))] for seed in (0, 1))
    result = tune(*sets, trials=8)
    detections, rows = result.recipe.apply(new[0])
    assert detections.shapes.to_rle() == new[0].shapes[rows].to_rle()
    assert not any("Weighted" in each.name for each in result.methods)
    assert ap(result.recipe, new) > ap(Recipe([HardNMS(0.5)]), new) + 0.05


def tiled(seed, pictures):
    """Two tiles, and a detector that sees only what lies in its tile."""
    rng = np.random.default_rng(seed)
    tiles = np.array([[0, 0, 245, 480], [235, 0, 640, 480]], float)
    targets, found, owners = [scenes.apart_targets(rng, 8) for _ in range(pictures)], [], []
    for known in targets:
        parts = [scenes.detect(rng, known, noise=0.02, copies=2) for _ in tiles]
        rows, tile = np.vstack(parts), tiles.repeat(len(parts[0]), axis=0)
        rows[:, :4] = rows[:, :4].clip(tile[:, [0, 1, 0, 1]], tile[:, [2, 3, 2, 3]])
        seen = rows[:, 2] - rows[:, 0] > 4
        found.append(rows[seen])
        owners.append(tile[seen])
    candidates, truth = scenes.as_sets(found, targets)
    return replace(candidates, columns={"tile": np.vstack(owners)}), truth


def test_tiled_candidates_are_stitched():
    recipe, new = tune(*tiled(0, 20), trials=8).recipe, tiled(1, 60)
    assert isinstance(recipe.stages[0], Stitch)
    assert ap(recipe, new) > ap(Recipe([HardNMS(0.5)]), new) + 0.1
