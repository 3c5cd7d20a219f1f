"""The labelled pictures that a search works on, dealt into folds, and a way to run recipes."""

import time
from collections.abc import Callable
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import Picture, ScoredBoxes, Truth
from boxsieve.recipe import HardNMS, Recipe, Stage
from boxsieve.suppress import estimate_angles
from boxsieve.tune.groups import FOLDS, deal_folds
from boxsieve.tune.ranking import Weights

LoadImage = Callable[[Picture], NDArray[np.uint8]]
Stages = tuple[Stage, ...]
PLAIN: Stages = (HardNMS(iou_threshold=0.5),)

# The folds that a choice may not see: none for the final recipe, one to test that choice, and two
# to make the choice again without the fold that tests it.
Hidden = tuple[int, ...]
HIDDEN_SETS: tuple[Hidden, ...] = tuple(
    hidden for size in range(3) for hidden in combinations(range(FOLDS), size)
)
_TIMED_PICTURES = 24


class Scene:
    """Aligned candidates and truth, with each picture's group and each group's fold."""

    def __init__(
        self,
        candidates: ScoredBoxes,
        truth: Truth,
        groups: NDArray[np.int64],
        load_image: LoadImage | None = None,
        threads: int | None = None,
    ) -> None:
        self.candidates = candidates
        self.truth = truth
        self.targets = truth.select(~truth.ignore)
        self.classes = np.unique(self.targets.labels)
        self.groups = groups
        self.group_sizes = np.bincount(groups)
        self.fold_of_group = deal_folds(groups)
        self.load_image = load_image
        self.threads = threads
        # Now, so that an unreadable picture stops the run before the search and not after it.
        self.angles = None if load_image is None else self._angles(load_image)

    def weights(self, hidden: Hidden = ()) -> Weights:
        """One row of weights that counts every group outside the hidden folds once."""
        return (~np.isin(self.fold_of_group, hidden)).astype(np.float64)[None]

    @cached_property
    def hidden_weights(self) -> Weights:
        """The row of weights of each of ``HIDDEN_SETS``."""
        return np.vstack([self.weights(hidden) for hidden in HIDDEN_SETS])

    def visible(self, boxes: ScoredBoxes | Truth, hidden: Hidden) -> NDArray[np.bool_]:
        """Which of these boxes lie outside the hidden folds."""
        pictures = ~np.isin(self.fold_of_group, hidden)[self.groups]
        return np.repeat(pictures, np.diff(boxes.offsets))

    def group_of_row(self, boxes: ScoredBoxes | Truth) -> NDArray[np.int32]:
        return np.repeat(self.groups.astype(np.int32), np.diff(boxes.offsets))

    def count_by_group(self, boxes: ScoredBoxes | Truth) -> NDArray[np.float64]:
        return np.bincount(self.groups, weights=np.diff(boxes.offsets)).astype(np.float64)

    def recipe(self, stages: Stages) -> Recipe:
        return Recipe(stages, class_names=self.candidates.class_names or None)

    def run(self, stages: Stages) -> ScoredBoxes:
        """The detections of these stages on every picture."""
        recipe = Recipe(stages)
        angles = self.angles if recipe.needs_image else None
        return recipe.apply(self.candidates, angles=angles, threads=self.threads)[0]

    @cached_property
    def plain(self) -> tuple[ScoredBoxes, NDArray[np.int64]]:
        """Plain NMS's detections, and the candidates that they are."""
        return Recipe(PLAIN).apply(self.candidates, threads=self.threads)

    def _angles(self, load_image: LoadImage) -> NDArray[np.float64]:
        """The body's direction at each candidate that plain NMS keeps; only those get ellipses."""
        kept, rows = self.plain
        angles = np.zeros(len(self.candidates.scores))
        for position, picture in enumerate(self.truth.pictures):
            mine = kept.rows(position)
            if mine.stop > mine.start:
                angles[rows[mine]] = estimate_angles(load_image(picture), kept.boxes[mine])
        return angles

    def microseconds(self, stages: Stages) -> float:
        """The time of one picture's call from Python, on float32 arrays, pictures in memory."""
        recipe = Recipe(stages)
        count = len(self.truth.pictures)
        wanted = _TIMED_PICTURES // 4 if recipe.needs_image else _TIMED_PICTURES
        times = []
        for position in np.linspace(0, count - 1, min(count, wanted)).astype(int):
            rows = self.candidates.rows(position)
            boxes = self.candidates.boxes[rows].astype(np.float32)
            scores = self.candidates.scores[rows].astype(np.float32)
            image = None
            if recipe.needs_image and self.load_image is not None:
                image = self.load_image(self.truth.pictures[position])
            repeats = []
            for _ in range(3):
                start = time.perf_counter()
                recipe(boxes, scores, self.candidates.labels[rows], image)
                repeats.append(time.perf_counter() - start)
            times.append(min(repeats))
        return float(np.mean(times) * 1e6)
