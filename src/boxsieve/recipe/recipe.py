"""A recipe: stages in order."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property, lru_cache
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any, Self

from boxsieve.backends.inputs import Inputs
from boxsieve.backends.native import run, run_many
from boxsieve.backends.offload import offer_batch
from boxsieve.backends.options import thread_count
from boxsieve.backends.steps import DETECTIONS, PerClass, Plan, class_table
from boxsieve.boxes.arrays import Array, uncompiled
from boxsieve.boxes.class_names import pair_by_name
from boxsieve.boxes.columns import GEOMETRIES, Geometry
from boxsieve.boxes.detections import Detections
from boxsieve.boxes.sets import ScoredBoxes
from boxsieve.boxes.transfer import results_on
from boxsieve.errors import InputError
from boxsieve.output import whole_file
from boxsieve.recipe import file
from boxsieve.recipe.batches import pictures_of, results_device
from boxsieve.recipe.explanation import Explanation, explain
from boxsieve.recipe.merges import renumbered_merges
from boxsieve.recipe.planning import check_models, plan_of
from boxsieve.recipe.sets import LoadImage, inputs_of, run_on_set
from boxsieve.suppress import DiouNMS, HardNMS, ScoreFilter, SoftNMS, TopK
from boxsieve.suppress.settings import (
    PerClassLike,
    Setting,
    checked_choice,
    class_ids,
    renumbered_ids,
    renumbered_table,
)
from boxsieve.suppress.stage import Stage

ClassNames = Mapping[int, str] | Sequence[str]

PRESETS: dict[str, tuple[Stage, ...]] = {
    "article": (ScoreFilter(0.1), DiouNMS(0.7), SoftNMS(sigma=0.8), ScoreFilter(0.3)),
}

_THRESHOLDS = Setting(None, "", per_class=True, name="thresholds")
_PARTS = ("stages", "class_names", "classes", "baseline", "thresholds", "tuned_on", "geometry")


class Recipe:
    """Stages in order, from candidates to detections. It never changes, so threads may share one.

    Args:
        stages: Such as ``[ScoreFilter(0.05), SoftNMS(sigma=0.3), TopK(100)]``.
        class_names: The name of each class id, so that ``for_classes`` can follow other ids.
        classes: The class ids that the stages are for; by default all.
        baseline: The stages for all other classes; by default hard NMS at 0.5.
        thresholds: The scores to run at, for all classes or for each. Only ``cut`` applies them.
        tuned_on: What the tuner saw, as JSON values.
        geometry: The shapes that it takes where a call names none.

    Example:
        >>> from boxsieve import HardNMS, ScoreFilter
        >>> recipe = Recipe([ScoreFilter(0.1), HardNMS({0: 0.4, "default": 0.6})])
        >>> recipe([[0, 0, 10, 10], [0, 0, 10, 5]], [0.9, 0.8], [0, 0]).indices.tolist()
        [0]
    """

    def __init__(
        self,
        stages: Iterable[Stage],
        class_names: ClassNames | None = None,
        *,
        classes: Iterable[int] | None = None,
        baseline: Iterable[Stage] | None = None,
        thresholds: PerClassLike | None = None,
        tuned_on: Mapping[str, Any] | None = None,
        geometry: Geometry = "upright",
    ) -> None:
        self.stages = _checked_stages(stages)
        self.class_names = file.checked_names(class_names or {})
        self.classes = None if classes is None else class_ids(classes, "classes")
        self.baseline = _checked_stages([HardNMS()] if baseline is None else baseline)
        if classes is None:
            self.baseline = ()
        self.thresholds: PerClass | None = _THRESHOLDS.checked(thresholds)
        self.tuned_on = file.plain_json({} if tuned_on is None else tuned_on)
        self.geometry: Any = checked_choice(geometry, GEOMETRIES, "geometry")
        self._plans: dict[tuple[str | None, bool, bool, bool], Plan] = {}
        self.plan = self._plan(None, True)

    def __setattr__(self, name: str, value: Any) -> None:
        if "plan" in self.__dict__:
            raise AttributeError(f"a recipe can't be changed; use recipe.replace({name}=...)")
        self.__dict__[name] = value

    @cached_property
    def listed_classes(self) -> tuple[int, ...]:
        """The class ids that it knows. Empty if it treats all alike, as ids then don't matter."""
        settings = [each for step in self.plan.steps for each in step.settings]
        listed = {label for each in settings for label in class_table(each)[1]}
        listed.update(class_table(self.thresholds or 0)[1], self.classes or ())
        listed.update(*(group for step in self.plan.steps for group in step.class_groups))
        return tuple(sorted(listed.union(self.class_names) if listed else ()))

    @property
    def merged_classes(self) -> list[tuple[int, ...]]:
        """Class ids that it was tuned on as one class. Give it their boxes under the first id."""
        groups = self.tuned_on.get("merged_classes", [])
        return [tuple(map(int, group)) for group in groups if class_ids(group, "merged_classes")]

    @property
    def uses_size(self) -> bool:
        """Whether it does better when it is told the picture's size."""
        return any(step.uses_size for step in self.plan.steps)

    @property
    def needs_image(self) -> bool:
        """Whether it refuses to run without the picture."""
        return self.plan.needs_image

    @property
    def uses_image(self) -> bool:
        """Whether it looks at the picture if it gets one."""
        return any(step.uses_image for step in self.plan.steps)

    @classmethod
    def preset(cls, name: str) -> Self:
        """A ready recipe. ``"article"`` is filter 0.1, DIoU 0.7, Soft 0.8, filter 0.3."""
        return cls(PRESETS[checked_choice(name, tuple(PRESETS), "the preset")])

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a recipe file. An unknown key is an error."""
        try:
            return cls.from_dict(file.read_document(Path(path)))
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON with every setting spelled out, so that no later default can change it."""
        with whole_file(path) as temporary:
            temporary.write_text(file.as_text(self.to_dict()), "utf-8")

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """From the content of a recipe file."""
        return cls(**file.from_document(document))

    def to_dict(self) -> dict[str, Any]:
        """The content of its file."""
        return deepcopy(file.to_document(self._parts()))

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for some of the arguments of ``Recipe``."""
        parts = self._parts()
        if self.classes is None:
            del parts["baseline"]
        return type(self)(**parts | changes)

    def between(self, before: Iterable[Stage] = (), after: Iterable[Stage] = ()) -> Self:
        """A copy with further stages at its ends, which act on the boxes of all classes."""
        before, after = tuple(before), tuple(after)
        return self.replace(
            stages=before + self.stages + after, baseline=before + self.baseline + after
        )

    def cut(self, thresholds: PerClassLike | None = None) -> Self:
        """The recipe that ends in these score thresholds, or else in its own if it has any."""
        is_one_number = thresholds is None or type(thresholds) is float
        return self._remembered_cut(thresholds) if is_one_number else self._cut(thresholds)

    @cached_property
    def _remembered_cut(self) -> Callable[[Any], Self]:
        """A new recipe costs far more than a frame, and ``cut`` is often called for each."""
        return lru_cache(maxsize=8)(self._cut)

    def _cut(self, thresholds: PerClassLike | None) -> Self:
        if parts := self._split_after_cut():
            return parts[0].cut(thresholds).between(after=parts[1])
        if thresholds is not None:
            return self.uncut().replace(thresholds=thresholds).cut()
        if self.thresholds is None:
            return self
        last = (ScoreFilter(self.thresholds),)
        is_cut = self.stages[-1:] == last and (self.classes is None or self.baseline[-1:] == last)
        return self if is_cut else self.between(after=last)

    def uncut(self) -> Self:
        """The recipe without the last score filters that only hold its thresholds."""
        if self.thresholds is None:
            return self
        if parts := self._split_after_cut():
            return parts[0].uncut().between(after=parts[1])
        cuts = [ScoreFilter(self.thresholds)]
        if isinstance(self.thresholds, Mapping):  # one number stands for a table that has no other
            own = {self.thresholds.get(label) for label in self.classes or ()}
            cuts += [ScoreFilter(value) for value in own if value is not None and len(own) == 1]
        stages, baseline = (
            list(dropwhile(cuts.__contains__, each[::-1]))[::-1]
            for each in (self.stages, self.baseline)
        )
        return self.replace(stages=stages, baseline=baseline)

    def for_classes(self, class_names: ClassNames) -> Self:
        """The same recipe for a detector that numbers the same class names in another way."""
        names = file.checked_names(class_names)
        if not names or not self.class_names or names == self.class_names:
            return self
        if self.tuned_on.get("paired_with") == file.plain_json(names):
            return self
        old_of_new = pair_by_name(names, self.class_names)
        if self.listed_classes and not old_of_new:
            raise InputError(
                f"the recipe has settings for the classes {_listed(self.class_names)}, "
                f"and the boxes have {_listed(names)}"
            )
        return self.renumbered(old_of_new, names)

    def renumbered(self, old_of_new: Mapping[int, int], class_names: ClassNames | None) -> Self:
        """The same recipe for other class ids. An id that isn't a key is a class new to it."""
        tuned_on = dict(self.tuned_on)
        if groups := self.merged_classes:
            given = file.checked_names(class_names or {})
            old_of_new, class_names, tuned_on["merged_classes"] = renumbered_merges(
                groups, old_of_new, self.class_names, given
            )
            tuned_on.pop("paired_with", None)
            if class_names != given:  # a class took its group's name, and would not be found again
                tuned_on["paired_with"] = given
        return self.replace(
            tuned_on=tuned_on,
            stages=[stage.renumbered(old_of_new) for stage in self.stages],
            class_names=class_names,
            classes=self.classes and renumbered_ids(self.classes, old_of_new),
            baseline=[stage.renumbered(old_of_new) for stage in self.baseline],
            thresholds=renumbered_table(self.thresholds, old_of_new, "thresholds"),
        )

    def __call__(
        self,
        boxes: Array,
        scores: Array,
        labels: Array = None,
        image: Any = None,
        *,
        image_size: Any = None,
        tiles: Array = None,
        cut: bool = False,
        geometry: Geometry | None = None,
        angles: Array = None,
        models: Array = None,
    ) -> Detections:
        """The detections of one picture. The inputs are those of ``anisotropic_nms``.

        Args:
            boxes: Upright or rotated boxes, or masks, as ``geometry`` or else the recipe says.
            image_size: The picture's ``(height, width)``, which a tuned recipe may put to use.
            tiles: For stitching, the ``x1, y1, x2, y2`` of the tile that each box came from.
            cut: Return only the boxes above the recipe's thresholds, not the whole ranking.
            models: For fusion, the position of the model that each box came from.
        """
        if models is not None:
            check_models(self.stages + self.baseline, models)
        plan = self._plan(geometry, labels is not None, cut)
        fields = boxes, scores, labels, image, angles, models, image_size, None, tiles
        return Detections(*run(plan, DETECTIONS, fields))

    @uncompiled
    def explain(
        self,
        boxes: Array,
        scores: Array,
        labels: Array = None,
        image: Any = None,
        *,
        image_size: Any = None,
        tiles: Array = None,
        geometry: Geometry | None = None,
        angles: Array = None,
        models: Array = None,
    ) -> Explanation:
        """Run one picture, and say what became of every candidate."""
        plan = self._plan(geometry, labels is not None, explained=True)
        given = Inputs(boxes, scores, labels, image, angles, models, image_size, tiles=tiles)
        return self._explained(plan, given)

    def explain_picture(
        self,
        candidates: ScoredBoxes,
        position: int,
        *,
        load_image: LoadImage = None,
        models: Array = None,
    ) -> Explanation:
        """``explain`` for one picture of a set, as ``apply`` runs it."""
        plan = self._plan_for_set(candidates, explained=True)
        load = load_image if self.uses_image else None
        one = range(len(candidates.pictures))[position:][:1]
        (fields,) = inputs_of(plan, candidates, one, load, None, models)
        return self._explained(plan, Inputs(*fields))

    def _explained(self, plan: Plan, given: Inputs) -> Explanation:
        check_models(self.stages + self.baseline, given.models)
        return explain(plan, given, tuple(stage.name for stage in self.stages + self.baseline))

    @uncompiled
    def batch(
        self,
        boxes: Any,
        scores: Any,
        labels: Any = None,
        images: Any = None,
        *,
        counts: Array = None,
        image_sizes: Any = None,
        tiles: Any = None,
        cut: bool = False,
        geometry: Geometry | None = None,
        angles: Any = None,
        models: Any = None,
        threads: int | None = None,
    ) -> list[Detections]:
        """The detections of many pictures, spread over threads.

        Args:
            boxes: A list with an entry for each picture, or a padded ``(B, N, 4)`` array. The
                other inputs likewise.
            counts: For padded input, how many leading rows of each picture are real.
            image_sizes: One ``(height, width)`` for all pictures, or one for each.
            threads: By default ``get_threads()``. The result doesn't depend on it.
        """
        threads, plan = thread_count(threads), self._plan(geometry, labels is not None, cut)
        if models is image_sizes is tiles is None and (
            found := offer_batch(plan, boxes, scores, labels, images, angles, counts)
        ):
            return [Detections(*result) for result in found]
        given = Inputs(boxes, scores, labels, images, angles, models, image_sizes, tiles=tiles)
        pictures = pictures_of(given, counts, plan.geometry)
        for position, picture in enumerate(pictures if models is not None else ()):
            own_models = Inputs(*picture).models
            check_models(self.stages + self.baseline, own_models, f"picture {position}: ")
        if (device := results_device(boxes, plan.geometry)) is None:
            return run_many(plan, pictures, threads, make=Detections)
        results = results_on(device, run_many(plan, pictures, threads))
        return [Detections(*result) for result in results]

    def apply(
        self,
        candidates: ScoredBoxes,
        *,
        load_image: LoadImage = None,
        angles: Array = None,
        models: Array = None,
        threads: int | None = None,
        advance: Callable[[int], object] | None = None,
    ) -> tuple[ScoredBoxes, Array]:
        """Run on a whole set, as ``read_candidates`` returns it, in the set's geometry.

        Where both the set and the recipe name their classes, they meet by name.

        Args:
            load_image: Gives a picture's pixels. It is called only if the recipe uses them.
            angles: One for each row of the set, in place of the pictures.
            advance: Is told how many more pictures are done.

        Returns:
            The detections, and the row of the candidates that each came from.
        """
        check_models(self.stages + self.baseline, models)
        load = load_image if self.uses_image and angles is None else None
        plan = self._plan_for_set(candidates)
        return run_on_set(plan, candidates, load, angles, models, threads, advance)

    def _split_after_cut(self) -> tuple[Self, tuple[Stage, ...]] | None:
        """If only limits on all detections follow its cut, the recipe up to there, and those."""
        if self.thresholds is None:
            return None
        limits = tuple(takewhile(lambda stage: isinstance(stage, TopK), self.stages[::-1]))[::-1]
        count = len(limits)
        if not limits or (self.classes is not None and self.baseline[-count:] != limits):
            return None
        rest = self.replace(stages=self.stages[:-count], baseline=self.baseline[:-count])
        return None if rest.uncut().stages == rest.stages else (rest, limits)

    def _parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PARTS}

    def _plan_for_set(self, candidates: ScoredBoxes, explained: bool = False) -> Plan:
        paired = self.for_classes(candidates.class_names) if self.class_names else self
        return paired._plan(candidates.geometry, True, explained=explained)

    def _plan(
        self, geometry: str | None, labelled: bool, cut: bool = False, explained: bool = False
    ) -> Plan:
        key = geometry, labelled, cut, explained
        if (plan := self._plans.get(key)) is not None:
            return plan
        named = checked_choice(geometry or self.geometry, GEOMETRIES, "geometry")
        if named != self.geometry and (self.tuned_on or self.geometry != "upright"):
            raise InputError(f'the recipe is for the geometry "{self.geometry}", not "{named}"')
        if cut and self.thresholds is None:
            raise InputError("the recipe has no thresholds to cut at; add them, or tune it again")
        source = self.cut() if cut else self
        plan = plan_of(source.stages, source.baseline, self.classes, named, labelled, explained)
        return self._plans.setdefault(key, plan)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(tuple(stage.name for stage in self.stages))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_dict, (self.to_dict(),)  # so that worker processes can be sent one

    def __str__(self) -> str:
        return " → ".join(str(stage) for stage in self.stages) or "no stages"

    def __repr__(self) -> str:
        shown = [repr(list(self.stages))]
        if self.classes is not None:
            shown.append(f"classes={self.classes}, baseline={list(self.baseline)}")
        if self.thresholds is not None:
            shown.append(f"thresholds={self.thresholds}")
        if self.geometry != "upright":
            shown.append(f"geometry={self.geometry!r}")
        return f"Recipe({', '.join(shown)})"


def _checked_stages(stages: Iterable[Stage]) -> tuple[Stage, ...]:
    if isinstance(stages, Stage | str | os.PathLike):
        raise ValueError("Recipe takes a list of stages; for a file, use Recipe.load(path)")
    stages = tuple(stages)
    for stage in stages:
        if not isinstance(stage, Stage):
            raise ValueError(f"a recipe is made of stages such as HardNMS(), not {stage!r}")
    file.check_stage_count(len(stages))
    return stages


def _listed(names: Mapping[int, str]) -> str:
    shown = [repr(name) for name in names.values()]
    return ", ".join(shown[:5]) + (", …" if len(shown) > 5 else "")
