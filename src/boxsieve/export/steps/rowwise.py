"""Steps that look at each box alone."""

from dataclasses import replace

from boxsieve.backends.steps import Step
from boxsieve.export.steps.scene import Scene
from boxsieve.export.tensor import as_columns


def score_filter(scene: Scene, step: Step) -> Scene:
    return scene.above(step.settings[0])


def top_k(scene: Scene, step: Step) -> Scene:
    return scene.best_first(min(step.limit, 2**62))


def calibrate(scene: Scene, step: Step) -> Scene:
    settings = [scene.setting(setting) for setting in step.settings]
    corners, lows, highs = scene.boxes.columns(4), [], []
    for axis in range(2):
        low, high = corners[axis], corners[axis + 2]
        shift, growth = settings[axis], (settings[axis + 2] - 1) * 0.5
        lows.append(low + (shift - growth) * (high - low))
        highs.append((high + (shift + growth) * (high - low)).at_least(lows[axis]))
    return replace(scene, boxes=as_columns(lows + highs))
