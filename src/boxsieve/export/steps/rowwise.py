"""Steps that look at each box alone."""

from dataclasses import replace

import numpy as np

from boxsieve.backends.steps import Step
from boxsieve.export.functions import as_columns
from boxsieve.export.steps.scene import Scene


def score_filter(scene: Scene, step: Step) -> Scene:
    return scene.above(step.settings[0])


def top_k(scene: Scene, step: Step) -> Scene:
    if step.limit == 0:  # ONNX's TopK takes no count of 0, and OpenCV no empty axis
        return scene.above(np.inf)
    return scene.best_first(step.limit)


def calibrate(scene: Scene, step: Step) -> Scene:
    settings = [scene.setting(setting) for setting in step.settings]
    shift, growth = as_columns(settings[:2]), (as_columns(settings[2:]) - 1) * 0.5
    return replace(scene, boxes=scene.shape.adjusted(scene.boxes, shift, growth))
