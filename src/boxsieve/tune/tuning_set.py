"""The labelled pictures that a search works on, dealt into folds, and a way to run recipes."""

import timeit
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
from boxsieve.recipe import HardNMS, Recipe, ScoreFilter, Stage, TopK
from boxsieve.recipe.provenance import describe_input, is_multi_label
from boxsieve.suppress import estimate_angles
from boxsieve.tune.copies import LoadImage
from boxsieve.tune.groups import FOLDS, deal_folds
from boxsieve.tune.ranking import Weights

Stages = tuple[Stage, ...]
PLAIN: Stages = (HardNMS(iou_threshold=0.5),)
TARGETS_FOR_OWN_SETTING = 30

# The folds that a choice may not see: none for the final recipe, and one to test that choice.
Hidden = tuple[int, ...]
HIDDEN_SETS: tuple[Hidden, ...] = ((), *((fold,) for fold in range(FOLDS)))
_TIMED_PICTURES = 24
_ANGLE = "direction"


def mixes_classes(stage: Stage) -> bool:
    groups = getattr(stage, "across_classes", False) or getattr(stage, "class_groups", ())
    return isinstance(stage, TopK) or bool(groups)


def kept_for_others(others: Stages) -> Stages:
    """What a new recipe gives classes without targets, which keep their boxes and scores."""
    only_drops = all(isinstance(stage, HardNMS | ScoreFilter | TopK) for stage in others)
    return others if only_drops else PLAIN


class TuningSet:
    """Aligned candidates and truth, with each picture's group and each group's fold.

    Attributes:
        candidates: Only those of the classes that have targets, unless ``rivals`` is given.
        unlabelled: The others, which no figure counts.
        rivals: The stages of those others, if through them they act on the labelled classes.
        sized: Every picture's size is known.
        tiled: The candidates come from tiles.
        description: Of the candidates, for the recipe's ``tuned_on``.
        today: The same pictures with the baseline's candidates, which are by default the same.
    """

    def __init__(
        self,
        candidates: ScoredBoxes,
        truth: Truth,
        groups: NDArray[np.int64],
        load_image: LoadImage | None = None,
        threads: int | None = None,
        rivals: Stages | None = None,
    ) -> None:
        self.truth, self.today, self.rivals = truth, self, rivals
        self.targets = truth.select(~truth.ignore)
        self.classes, self.class_sizes = np.unique(self.targets.labels, return_counts=True)
        pictures = [
            ours if ours.width and ours.height else replace(ours, width=t.width, height=t.height)
            for ours, t in zip(candidates.pictures, truth.pictures, strict=True)
        ]
        has_targets = np.isin(candidates.labels, self.classes)
        labelled, self.unlabelled = candidates.select(has_targets), candidates.select(~has_targets)
        taken = labelled if rivals is None else candidates
        # Every trial would copy the other columns.
        tiles = {name: column for name, column in taken.columns.items() if name == "tile"}
        self.candidates = replace(taken, pictures=pictures, columns=tiles)
        self.sized = all(picture.width and picture.height for picture in pictures)
        self.description = describe_input(labelled) | {"multi_label": is_multi_label(candidates)}
        self.tiled = "tile" in candidates.columns
        self.groups = groups
        self.group_sizes = np.bincount(groups)
        self.fold_of_group = deal_folds(groups)
        self.fold_of_picture = self.fold_of_group[groups]
        self.load_image = load_image
        self.threads = threads
        # Now, so that an unreadable picture stops the run before the search and not after it.
        self.angles = None if load_image is None else self._angles(load_image)
        if self.angles is not None:
            columns = {**self.candidates.columns, _ANGLE: self.angles}
            self.candidates = replace(self.candidates, columns=columns)

    def weights(self, hidden: Hidden = ()) -> Weights:
        """One row of weights that counts every group outside the hidden folds once."""
        return (~np.isin(self.fold_of_group, hidden)).astype(np.float64)[None]

    @cached_property
    def hidden_weights(self) -> Weights:
        """The row of weights of each of ``HIDDEN_SETS``."""
        return np.vstack([self.weights(hidden) for hidden in HIDDEN_SETS])

    def visible(self, boxes: BoxSet, hidden: Hidden) -> NDArray[np.bool_]:
        """Which of these boxes lie outside the hidden folds."""
        return np.repeat(~np.isin(self.fold_of_picture, hidden), np.diff(boxes.offsets))

    def group_of_row(self, boxes: BoxSet) -> NDArray[np.int32]:
        return np.repeat(self.groups.astype(np.int32), np.diff(boxes.offsets))

    def targets_by_lane(self, lane_of_class: NDArray[np.integer]) -> NDArray[np.float64]:
        """How many targets each group has in each lane."""
        counts = np.zeros((len(self.group_sizes), lane_of_class.max() + 1))
        lanes = lane_of_class[np.searchsorted(self.classes, self.targets.labels)]
        np.add.at(counts, (self.group_of_row(self.targets), lanes), 1)
        return counts

    def takes(self, stage: Stage) -> bool:
        """Whether the stage works on the shapes that the candidates have."""
        return self.candidates.geometry in stage.geometries

    def run(self, stages: Stages, candidates: ScoredBoxes | None = None) -> ScoredBoxes:
        """The detections of these stages, on all the candidates or on some of them."""
        given = self.candidates if candidates is None else candidates
        if self.rivals is None:
            recipe = Recipe(stages)
        else:
            recipe = Recipe(stages, classes=self.classes.tolist(), baseline=self.rivals)
        angles = given.columns.get(_ANGLE) if recipe.needs_image else None
        found = recipe.apply(given, angles=angles, threads=self.threads)[0]
        return found if self.rivals is None else found.select(np.isin(found.labels, self.classes))

    def run_unseen(self, made: Mapping[Hidden, Stages], candidates: ScoredBoxes) -> ScoredBoxes:
        """Each picture's detections by the stages that were made without its fold."""
        positions = [np.flatnonzero(self.fold_of_picture == fold) for fold in range(FOLDS)]
        parts = [
            self.run(made[fold,], candidates.select_pictures(own))
            for fold, own in enumerate(positions)
        ]
        return ScoredBoxes.concat(parts).select_pictures(np.argsort(np.concatenate(positions)))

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
        recipe = Recipe(stages, geometry=self.candidates.geometry)
        count = len(self.truth.pictures)
        wanted = _TIMED_PICTURES // 4 if recipe.needs_image else _TIMED_PICTURES
        times = []
        for position in np.linspace(0, count - 1, min(count, wanted)).astype(int):
            one = self.candidates.select_pictures([position])
            picture, image = one.pictures[0], None
            if recipe.needs_image and self.load_image is not None:
                image = self.load_image(self.truth.pictures[position])
            shapes = one.boxes if one.shapes is None else one.shapes
            if one.geometry != "mask":
                shapes = shapes.astype(np.float32)
            call = partial(
                recipe,
                *(shapes, one.scores.astype(np.float32), one.labels, image),
                image_size=(picture.height, picture.width) if self.sized else None,
                tiles=one.columns.get("tile"),
            )
            times.append(min(timeit.repeat(call, number=1, repeat=3)))
        return float(np.mean(times) * 1e6)
