"""The second half of anisotropic NMS."""

import numpy as np

from boxsieve.backends.steps import DIRECTIONS, Step
from boxsieve.export.functions import square
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.direction import from_picture
from boxsieve.export.steps.pairs import Pairs
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.sweeps import greedy

_JUST_ABOVE_1 = 1 + 2**-23  # the next float32


def ellipse(scene: Scene, step: Step) -> Scene:
    along, across, score_ratio, _ = step.settings
    scene = scene.best_first()
    width, height = scene.shape.sides(scene.boxes).rows(2)
    cos, sin = _directions(scene, step)
    boxes = scene.packed(
        step,
        length=scene.setting(along) * width.at_least(height),
        breadth=scene.setting(across) * width.at_most(height),
        cos=cos,
        sin=sin,
        score=scene.scores,
        ceiling=scene.setting(score_ratio) * scene.scores,
    )
    return scene.only(greedy(boxes, scene.alive, _in_ellipse))


def _in_ellipse(pairs: Pairs) -> Tensor:
    # An axis of 0 gives infinity or NaN, and so an ellipse that holds nothing.
    a, b = pairs.a, pairs.b
    dx, dy = (b.frame[axis] - a.frame[axis] for axis in range(2))
    p, q = (dx * a.cos + dy * a.sin) / a.length, (dy * a.cos - dx * a.sin) / a.breadth
    return (square(p) + square(q) < _JUST_ABOVE_1) & ~(b.score > a.ceiling)


def _directions(scene: Scene, step: Step) -> list[Tensor]:
    direction, angle = DIRECTIONS[step.option], step.settings[3]
    if direction == "fixed":
        cos = scene.setting(angle, lambda angles: np.cos(angles) * (angles != np.pi / 2))
        return [cos, scene.setting(angle, np.sin)]
    if direction == "box" or scene.image is None:
        return scene.shape.long_side(scene.boxes).columns(2)
    return from_picture(scene, scene.image, direction).columns(2)
