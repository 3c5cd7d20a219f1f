"""What takes the place of a library's NMS: a recipe, or a recorder of the candidates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxsieve.boxes.arrays import to_numpy
from boxsieve.boxes.class_names import pair_by_name
from boxsieve.boxes.columns import Geometry
from boxsieve.boxes.detections import Detections
from boxsieve.errors import InputError
from boxsieve.heads.candidates import candidate_threshold
from boxsieve.heads.outputs import check_columns
from boxsieve.recipe import Calibrate, Recipe, Refine, Rescore


class StandIn:
    """One picture's candidates in, its detections out, as NumPy arrays in the picture's pixels.

    Attributes:
        is_tuned: It wants candidates as the tuner had them, not as the library's NMS gets them.
        operating_floor: The lowest of its operating thresholds, if it has any.
        geometry: The only one that it takes, if it is made for one.
    """

    is_tuned = True
    operating_floor: float | None = None
    geometry: Geometry | None = None

    def lowest_score(self, threshold: float) -> float:
        """That of the candidates, where the user wants detections above ``threshold``."""
        raise NotImplementedError

    def multi_label(self, usual: bool) -> bool:
        raise NotImplementedError

    def for_classes(self, names: Mapping[int, str]) -> "StandIn":
        return self

    def __call__(
        self,
        candidates: Detections,
        size: Sequence[int] | None,
        threshold: float,
        *,
        cut: bool = False,
        load_image: Callable[[], Any] | None = None,
    ) -> Detections:
        """Detections above ``threshold``, best first, whose indices are rows of the candidates."""
        raise NotImplementedError


class RecipeStandIn(StandIn):
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        fitted = any(isinstance(each, Refine | Rescore | Calibrate) for each in recipe.stages)
        self.is_tuned = fitted or bool(recipe.tuned_on)
        if self.is_tuned or recipe.geometry != "upright":
            self.geometry = recipe.geometry
        levels = recipe.thresholds
        self.operating_floor = min(levels.values()) if isinstance(levels, Mapping) else levels
        self._renumbered: tuple[Any, StandIn] | None = None

    def lowest_score(self, threshold: float) -> float:
        return candidate_threshold(None, self.recipe) if self.is_tuned else threshold

    def multi_label(self, usual: bool) -> bool:
        return bool(self.recipe.tuned_on.get("multi_label", usual))

    def for_classes(self, names: Mapping[int, str]) -> StandIn:
        if self._renumbered is None or self._renumbered[0] != names:
            recipe = self.recipe.for_classes(names)
            try:
                check_columns(recipe, max(names) + 1, "Give the recipe its class_names")
            except InputError as error:
                raise InputError(f"the model: {error}") from None
            self._renumbered = dict(names), RecipeStandIn(recipe)
        return self._renumbered[1]

    def for_some_classes(self, names: Mapping[int, str]) -> "RecipeStandIn":
        """Where only one picture's classes are known, which may all be strangers to the recipe."""
        recipe = self.recipe
        pairs = pair_by_name(names, recipe.class_names)
        is_same = all(pairs.get(label) == label for label in names)
        if is_same or not recipe.listed_classes or not (pairs or len(recipe.class_names) > 1):
            return self
        return RecipeStandIn(recipe.renumbered(pairs, names))

    def __call__(
        self,
        candidates: Detections,
        size: Sequence[int] | None,
        threshold: float,
        *,
        cut: bool = False,
        load_image: Callable[[], Any] | None = None,
    ) -> Detections:
        given = _within(candidates, size) if self.is_tuned and size else candidates
        found = self.recipe(
            given.boxes if given.shapes is None else given.shapes,
            given.scores,
            given.labels,
            load_image() if load_image and self.recipe.uses_image else None,
            image_size=size,
            tiles=given.columns.get("tile"),
            cut=cut,
            geometry=given.geometry,
        )
        if len(given) < len(candidates):
            found = replace(found, indices=given.indices[found.indices])
        if self.is_tuned and size and found.shapes is None:  # its stages move boxes
            found = replace(found, boxes=_clipped(found.boxes, size))
        passing = found.scores > threshold
        return found if passing.all() else found[passing]


class CandidateRecorder(StandIn):
    """Lets nothing through, so that no masks or keypoints are made for all the candidates."""

    candidates: Detections

    def __init__(self, min_score: float, multi_label: bool) -> None:
        if not 0 <= min_score <= 1:
            raise InputError(f"min_score must be a number from 0 to 1, not {min_score!r}")
        self._min_score, self._multi_label = min_score, multi_label

    def lowest_score(self, threshold: float) -> float:
        return self._min_score

    def multi_label(self, usual: bool) -> bool:
        return self._multi_label

    def __call__(self, candidates: Detections, size: Any, *_: Any, **__: Any) -> Detections:
        self.candidates = _within(candidates, size)
        return candidates[:0]


def candidates_of(boxes: Any, scores: Any, labels: Any, shapes: Any = None) -> Detections:
    """As NumPy arrays, with their own rows as indices."""
    arrays = to_numpy(boxes, "boxes"), to_numpy(scores, "scores"), to_numpy(labels, "labels")
    return Detections(*arrays, np.arange(len(scores)), shapes)


def pixels_of(picture: Any) -> Any:
    """A ``(C, H, W)`` tensor from 0 to 1 as a picture that recipes take."""
    return (picture * 255).round().byte().permute(1, 2, 0).squeeze(2).numpy(force=True)


def _within(candidates: Detections, size: Sequence[int]) -> Detections:
    """Clipped to the picture, without those that lie wholly outside it."""
    if candidates.shapes is not None:
        return candidates
    boxes, (height, width) = candidates.boxes, size
    outside = (boxes[:, 2] < 0) | (boxes[:, 3] < 0) | (boxes[:, 0] > width) | (boxes[:, 1] > height)
    clipped = replace(candidates, boxes=_clipped(boxes, size))
    return clipped[~outside] if outside.any() else clipped


def _clipped(boxes: Any, size: Sequence[int]) -> Any:
    height, width = size
    return boxes.clip(0, np.array([width, height, width, height], boxes.dtype))
