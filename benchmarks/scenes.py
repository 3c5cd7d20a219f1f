"""Candidates to time: from files, generated, or tiled into one huge picture."""

from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxsieve.boxes.columns import Geometry
from boxsieve.formats import read_candidates

FIRST_SETS = ("pedestrians", "insulators", "everyday", "ballscrew", "cells")
OTHER_SETS = ("vehicles_detr", "vehicles", "vehicles_tiled", "shelves", "shelves_tiled")
ROTATED_SET = "rotated_thermal"
# The boxes and the classes of a generated picture.
STAND_INS = {"pedestrians": (200, 1), "everyday": (1000, 80), "cells": (1700, 3)}


class Scene(NamedTuple):
    """One picture's float32 candidates. ``labels`` is None where the set has one class."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray | None


class Sources(NamedTuple):
    """The arguments of run.py."""

    data: Path | None
    candidates: list[Path] | None
    model: Path | None
    recipes: Path
    plot: Path | None

    def files(self, name: str, split: str) -> tuple[Path, Path]:
        folder = (self.data or Path()) / name
        return folder / f"{split}.candidates.json.gz", folder / f"{split}.truth.json"

    def is_shared(self, name: str) -> bool:
        return self.data is not None and self.files(name, "test")[0].exists()

    def scenes(self, name: str) -> list[Scene]:
        """A set's test pictures, or without it generated ones like them."""
        if not self.is_shared(name):
            return generated(50, *STAND_INS[name])
        return read_scenes(self.files(name, "test")[0], geometry_of(name))

    def typical(self, name: str) -> Scene:
        scenes = sorted(self.scenes(name), key=lambda scene: len(scene.boxes))
        return scenes[len(scenes) // 2]

    def sets(self) -> dict[str, list[Scene]]:
        """All that have upright boxes."""
        if self.candidates:
            return {str(path): read_scenes(path) for path in self.candidates}
        names = list(filter(self.is_shared, FIRST_SETS + OTHER_SETS)) or STAND_INS
        return {self.title(name): self.scenes(name) for name in names}

    def title(self, name: str) -> str:
        return name if self.is_shared(name) else f"generated like {name}"


def geometry_of(name: str) -> Geometry:
    return "rotated" if name == ROTATED_SET else "upright"


def read_scenes(path: Path, geometry: Geometry = "upright") -> list[Scene]:
    found = read_candidates(path, geometry=geometry)
    boxes = found.shapes if geometry == "rotated" else found.boxes
    one_class = len(np.unique(found.labels)) == 1
    return [
        Scene(
            boxes[rows].astype(np.float32),
            found.scores[rows].astype(np.float32),
            None if one_class else found.labels[rows].copy(),
        )
        for rows in map(found.rows, range(len(found.pictures)))
        if rows.stop > rows.start
    ]


def generated(pictures: int, count: int, classes: int, seed: int = 0) -> list[Scene]:
    """Clusters of about eight boxes, as a dense detector leaves around each object."""
    random = np.random.default_rng(seed)
    scenes = []
    for _ in range(pictures):
        objects = max(count // 8, 1)
        owner = random.integers(objects, size=count)
        size = random.uniform(20, 90, (objects, 2))[owner]
        centre = random.uniform(0, 640, (objects, 2))[owner] + random.normal(0, 0.1 * size)
        size = size * np.exp(random.normal(0, 0.15, size.shape))
        boxes = np.hstack([centre - size / 2, centre + size / 2]).astype(np.float32)
        scores = (0.002 + 0.99 * random.random(count) ** 4).astype(np.float32)
        labels = random.integers(classes, size=objects)[owner] if classes > 1 else None
        scenes.append(Scene(boxes, scores, labels))
    return scenes


def tiled(scenes: list[Scene], count: int) -> Scene:
    """The pictures side by side in a square, over and over, up to ``count`` boxes."""
    corners = np.concatenate([scene.boxes for scene in scenes]).reshape(-1, 2)
    pitch = np.ceil(corners.max(axis=0) - corners.min(axis=0))
    columns = int(np.ceil(np.sqrt(count * len(scenes) / (len(corners) / 2))))
    parts, total = [], 0
    for tile, scene in enumerate(cycle(scenes)):
        shift = np.tile(pitch * np.float32([tile % columns, tile // columns]), 2)
        parts.append(scene._replace(boxes=scene.boxes + shift))
        total += len(scene.boxes)
        if total >= count:
            break
    columns_of = zip(*parts, strict=True)
    return Scene(*(None if c[0] is None else np.concatenate(c)[:count] for c in columns_of))
