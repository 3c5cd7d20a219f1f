"""The demo's labelled sets, with the candidates that template matching finds in them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import Picture, ScoredBoxes, Truth, offsets_of
from boxsieve.demo import rings, rolls
from boxsieve.demo.canvas import HEIGHT, WIDTH, Scene
from boxsieve.demo.matching import TemplateMatcher

ROLL_PICTURES = 60
RING_PICTURES = 30
LABEL = 1


@dataclass(frozen=True, eq=False)
class DemoSet:
    """Drawn pictures, their truth, and a detector with its candidates. Picture ids count from 1."""

    name: str
    summary: str
    images: Sequence[NDArray[np.uint8]]
    truth: Truth
    candidates: ScoredBoxes
    detector: TemplateMatcher

    def load_image(self, picture: Picture) -> NDArray[np.uint8]:
        """The pixels of one of the set's pictures."""
        return self.images[int(picture.id) - 1]


def roll_examples(seed: int = 0) -> list[Scene]:
    """Twelve cut-out rolls that cover the scene's tilts and sizes."""
    rng = np.random.default_rng([seed, 0])
    return [
        rolls.draw_roll_example(rng, tilt, radius)
        for tilt in np.linspace(-0.8, 0.8, 4) * rolls.MAX_TILT
        for radius in np.linspace(*rolls.RADII, 7)[1::2].tolist()
    ]


def roll_set(
    count: int = ROLL_PICTURES, seed: int = 0, advance: Callable[[], None] = lambda: None
) -> DemoSet:
    """Rolls with one groove each, where ghosts line up along every roll."""
    detector = TemplateMatcher(roll_examples(seed), blur=1.0, power=3)
    rng = np.random.default_rng([seed, 1])
    scenes = (rolls.draw_rolls(rng) for _ in range(count))
    summary = "one groove on each, and marks along the roll that look like it."
    return _detect("rolls", summary, "groove", scenes, detector, advance)


def ring_set(
    count: int = RING_PICTURES, seed: int = 0, advance: Callable[[], None] = lambda: None
) -> DemoSet:
    """Heaps of rings, where plain NMS takes true neighbours for duplicates."""
    rng = np.random.default_rng([seed, 2])
    radii = np.linspace(*rings.RADII, 8).tolist()
    detector = TemplateMatcher([rings.draw_ring_example(rng, r) for r in radii], blur=0.8, power=2)
    scenes = (rings.draw_rings(rng) for _ in range(count))
    summary = "a crowd, where true neighbours overlap as duplicates do."
    return _detect("rings", summary, "ring", scenes, detector, advance)


def truth_of(scenes: Sequence[Scene], stem: str, suffix: str, class_name: str) -> Truth:
    """The targets of scenes that are named ``stem-01.suffix`` and so on."""
    boxes = np.concatenate([scene.boxes for scene in scenes]).round(2)
    return Truth(
        pictures=[
            Picture(number, f"{stem}-{number:02}.{suffix}", WIDTH, HEIGHT)
            for number in range(1, len(scenes) + 1)
        ],
        offsets=offsets_of([len(scene.boxes) for scene in scenes]),
        boxes=boxes,
        labels=np.full(len(boxes), LABEL),
        class_names={LABEL: class_name},
        ignore=np.zeros(len(boxes), dtype=bool),
    )


def _detect(
    name: str,
    summary: str,
    class_name: str,
    drawn: Iterable[Scene],
    detector: TemplateMatcher,
    advance: Callable[[], None],
) -> DemoSet:
    scenes, found = [], []
    for scene in drawn:
        scenes.append(scene)
        found.append(detector(scene.image))
        advance()
    truth = truth_of(scenes, name, "jpg", class_name)
    boxes, scores = map(np.concatenate, zip(*found, strict=True))
    candidates = ScoredBoxes(
        pictures=truth.pictures,
        offsets=offsets_of([len(each) for each, _ in found]),
        boxes=boxes,
        scores=scores,
        labels=np.full(len(scores), LABEL),
        class_names=truth.class_names,
    )
    return DemoSet(name, summary, [scene.image for scene in scenes], truth, candidates, detector)
