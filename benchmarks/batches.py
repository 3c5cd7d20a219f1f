"""Batches on two threads, and the fusion of several models."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from ensemble_boxes import weighted_boxes_fusion
from scenes import Scene, Sources
from timing import WALL, Row, in_turn, race

import boxsieve
from boxsieve import HardNMS, Recipe, SoftNMS


def fusion(scenes: list[Scene]) -> Row:
    """Three stand-in models: the hundred best detections from each third of the candidates."""
    pictures = []
    for boxes, scores, labels in scenes[:10]:
        fractions = (boxes - boxes.min()) / np.ptp(boxes)
        recipe = Recipe([HardNMS(), boxsieve.TopK(100)])
        thirds = [slice(first, None, 3) for first in range(3)]
        found = [
            recipe(fractions[rows], scores[rows], None if labels is None else labels[rows])
            for rows in thirds
        ]
        pictures.append(
            [[getattr(f, name) for f in found] for name in ("boxes", "scores", "labels")]
        )
    for models in pictures:
        theirs = weighted_boxes_fusion(*models)[1]
        np.testing.assert_allclose(boxsieve.fuse_boxes(*models).scores, theirs, atol=1e-5)
    ours, theirs = (
        in_turn([partial(fuse, *models) for models in pictures])
        for fuse in (boxsieve.fuse_boxes, weighted_boxes_fusion)
    )
    return race("`fuse_boxes`, 3 × 100 boxes", ours, {"ensemble-boxes": theirs}, len(pictures))


def rows(sources: Sources) -> Iterator[Row]:
    for name, stage in ("pedestrians", HardNMS()), ("everyday", HardNMS()), ("everyday", SoftNMS()):
        scenes = sources.scenes(name)
        batch = partial(Recipe([stage]).batch, *zip(*scenes, strict=True))
        title = f"{stage.title} on two threads, {len(scenes)} pictures, {sources.title(name)}"
        yield race(
            title,
            partial(batch, threads=2),
            {"one thread": partial(batch, threads=1)},
            1,
            0.5,
            WALL,
        )
    yield fusion(sources.scenes("everyday"))
