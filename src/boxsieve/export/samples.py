"""Generated scenes that an export is checked on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxsieve.backends.steps import class_table
from boxsieve.recipe import Recipe

_PER_TARGET = 12
_BODY_WIDTH = 90


class Sample(NamedTuple):
    """Candidates, and the picture that they lie on."""

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    labels: NDArray[np.int64]
    image: NDArray[np.uint8]


def classes_to_try(recipe: Recipe) -> list[int]:
    """Every class with a setting of its own, and others if the recipe allows them."""
    tables = [class_table(each) for step in recipe.plan.steps for each in step.settings]
    closed = [set(labels) for default, labels, _ in tables if np.isnan(default)]
    if closed:
        return sorted(set.intersection(*closed))
    listed = set(recipe.listed_classes)
    return sorted(listed) + sorted(set(range(len(listed) + 2)) - listed)[:2]


def draw_sample(
    seed: int, count: int, classes: Sequence[int], size: tuple[int, int] = (360, 480)
) -> Sample:
    """Crowds of candidates of many sizes, with ties, copies, flat boxes and some off the edge."""
    random = np.random.default_rng([seed, count])
    count = count if len(classes) else 0
    targets = count // _PER_TARGET + 1
    centres = random.uniform(0, size[::-1], (targets, 2))
    sides = np.exp(random.uniform(2.3, 5.0, (targets, 1)) + random.normal(0, 0.3, (targets, 2)))
    target = random.integers(targets, size=count)
    looseness = random.uniform(0.01, 0.25, (count, 1))
    centres = centres[target] + random.normal(0, looseness, (count, 2)) * sides[target]
    sides = sides[target] * np.exp(random.normal(0, looseness, (count, 2)))
    sides[5::97, 0] = 0
    boxes = np.hstack([centres - sides / 2, centres + sides / 2]).astype(np.float32)
    scores = (random.uniform(0.05, 1, count) ** 2).astype(np.float32)
    kinds = target + (random.random(count) < 0.15) + seed * targets
    labels = np.array(classes, np.int64)[kinds % max(len(classes), 1)]
    for column, every in ((scores, 10), (boxes, 30), (labels, 60)):
        column[1::every] = column[: count - 1 : every]
    return Sample(boxes, scores, labels, draw_picture(random, size))


def draw_picture(random: np.random.Generator, size: tuple[int, int]) -> NDArray[np.uint8]:
    """Curved bodies in every direction, with grain, and one flat corner."""
    y, x = np.indices(size, np.float32)
    distance = np.hypot(x - random.uniform(0, size[1]), y - random.uniform(0, size[0]))
    bodies = 110 + 80 * np.sin(distance * (2 * np.pi / _BODY_WIDTH))
    picture: Any = bodies.astype(np.uint8)[..., None] + random.integers(0, 40, (*size, 3), np.uint8)
    picture[: size[0] // 4, : size[1] // 4] = 114
    return np.asarray(picture, np.uint8)
