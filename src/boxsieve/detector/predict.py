"""The prediction loop: frames in, boxes and drawn copies out. Nothing here loads torch."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boxsieve.boxes.sets import Picture, ScoredBoxes
from boxsieve.detector.collect import collect
from boxsieve.detector.model import Finds, Found
from boxsieve.detector.sources import Clip, Pixels, Still, drawn_names
from boxsieve.pictures import draw_boxes
from boxsieve.recipe import Recipe


@dataclass(frozen=True)
class Prediction:
    """The boxes of all frames.

    Attributes:
        boxes: Detections, or candidates if there was no recipe.
        detecting_seconds: The time spent resizing, in the network and in the recipe.
        seconds: All the time, with reading and drawing.
    """

    boxes: ScoredBoxes
    detecting_seconds: float
    seconds: float


def predict(
    finder: Finds,
    clips: Sequence[Clip],
    recipe: Recipe | None,
    *,
    min_score: float = 0.0,
    draw_into: Path | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Prediction:
    card = finder.card
    recipe = recipe.for_classes(card.names) if recipe else None
    pictures: list[Picture] = []
    results: list[Found] = []
    began, detecting = time.perf_counter(), 0.0
    for clip, drawn_name in zip(clips, drawn_names(clips), strict=True):
        labelled = clip.labelled if isinstance(clip, Still) else None
        with clip.copy_to(draw_into / drawn_name) if draw_into else nullcontext() as save:
            for name, pixels in clip.frames():
                started = time.perf_counter()
                found = finder(pixels)
                if recipe is not None:
                    kept = recipe(*found, image=pixels)
                    kept = kept[kept.scores > min_score]
                    found = kept.boxes, kept.scores, kept.labels
                detecting += time.perf_counter() - started
                identity = labelled.id if labelled else len(pictures) + 1
                pictures.append(Picture(identity, name, pixels.shape[1], pixels.shape[0]))
                results.append(found)
                if save:
                    save(_draw(pixels, found, card.names))
                advance()
    return Prediction(collect(pictures, results, card), detecting, time.perf_counter() - began)


def _draw(pixels: Pixels, found: Found, names: dict[int, str]) -> Pixels:
    boxes, scores, labels = found
    captions = [f"{names[label]} {score:.2f}" for label, score in zip(labels, scores, strict=True)]
    return draw_boxes(pixels, boxes, labels=np.asarray(labels), captions=captions)
