"""A recipe: stages in order."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from boxsieve.backends.inputs import converted
from boxsieve.backends.native import run, run_many
from boxsieve.backends.offload import offer_batch
from boxsieve.backends.options import thread_count
from boxsieve.backends.steps import DETECTIONS, EXPLANATION, class_table
from boxsieve.boxes.arrays import Array, device_of, to_numpy
from boxsieve.boxes.checks import first_row
from boxsieve.boxes.detections import Detections
from boxsieve.boxes.sets import Picture, ScoredBoxes
from boxsieve.errors import InputError
from boxsieve.output import whole_file
from boxsieve.recipe import file
from boxsieve.recipe.batches import pictures_of, results_on
from boxsieve.recipe.explanation import Explanation, explanation_of
from boxsieve.recipe.stages import PRESETS
from boxsieve.suppress.fuse import FuseBoxes
from boxsieve.suppress.plans import plan_of
from boxsieve.suppress.settings import checked_choice
from boxsieve.suppress.stage import Stage

_PICTURES_AT_ONCE = 256


class Recipe:
    """Stages in order, from candidates to detections. Threads may share one.

    Args:
        stages: Such as ``[ScoreFilter(0.05), SoftNMS(sigma=0.3), TopK(100)]``.
        class_names: The name of each class id, so that ``for_classes`` can follow other ids.

    Example:
        >>> from boxsieve import HardNMS, ScoreFilter
        >>> recipe = Recipe([ScoreFilter(0.1), HardNMS({0: 0.4, "default": 0.6})])
        >>> recipe([[0, 0, 10, 10], [0, 0, 10, 5]], [0.9, 0.8], [0, 0]).indices.tolist()
        [0]
    """

    def __init__(
        self, stages: Iterable[Stage], class_names: Mapping[int, str] | Sequence[str] | None = None
    ) -> None:
        if isinstance(stages, Stage | str | os.PathLike):
            raise ValueError("Recipe takes a list of stages; for a file, use Recipe.load(path)")
        self._stages = tuple(stages)
        for stage in self._stages:
            if not isinstance(stage, Stage):
                raise ValueError(f"a recipe is made of stages such as HardNMS(), not {stage!r}")
        file.check_stage_count(len(self._stages))
        self._class_names = file.checked_names(class_names or {})
        self.plan = plan_of(self._stages)
        settings = (each for step in self.plan.steps for each in step.settings)
        listed = {label for each in settings for label in class_table(each)[1]}
        # Empty if no setting differs by class, as the ids then don't matter.
        self.listed_classes = tuple(sorted(listed.union(self._class_names) if listed else ()))

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self._stages

    @property
    def class_names(self) -> dict[int, str]:
        return dict(self._class_names)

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
        return cls(*file.from_document(document))

    def to_dict(self) -> dict[str, Any]:
        """The content of its file."""
        return file.to_document(self._stages, self._class_names)

    def for_classes(self, class_names: Mapping[int, str] | Sequence[str]) -> Self:
        """The same recipe for a detector that numbers the same class names in another way."""
        names = file.checked_names(class_names)
        if not names or not self._class_names or names == self._class_names:
            return self
        ours = {name.casefold(): label for label, name in self._class_names.items()}
        exact = {name: label for label, name in self._class_names.items()}
        old_of_new = {
            label: exact.get(name, ours[name.casefold()])
            for label, name in names.items()
            if name.casefold() in ours
        }
        if self.listed_classes and not old_of_new:
            raise InputError(
                f"the recipe has settings for the classes {_listed(self._class_names)}, "
                f"and the boxes have {_listed(names)}"
            )
        return type(self)([stage.renumbered(old_of_new) for stage in self._stages], names)

    def __call__(
        self,
        boxes: Array,
        scores: Array,
        labels: Array = None,
        image: Any = None,
        *,
        angles: Array = None,
        models: Array = None,
    ) -> Detections:
        """The detections of one picture. The inputs are those of ``anisotropic_nms``.

        Args:
            models: For fusion, the position of the model that each box came from.
        """
        if models is not None:
            self._check_models(models)
        return Detections(*run(self.plan, DETECTIONS, boxes, scores, labels, image, angles, models))

    def explain(
        self,
        boxes: Array,
        scores: Array,
        labels: Array = None,
        image: Any = None,
        *,
        angles: Array = None,
        models: Array = None,
    ) -> Explanation:
        """Run one picture, and say what became of every candidate."""
        inputs = converted(boxes, scores, labels, image, angles, models)
        self._check_models(models)
        names = tuple(stage.name for stage in self._stages)
        return explanation_of(
            run(self.plan, EXPLANATION, *inputs), inputs.scores, inputs.labels, names
        )

    def batch(
        self,
        boxes: Any,
        scores: Any,
        labels: Any = None,
        images: Any = None,
        *,
        counts: Array = None,
        angles: Any = None,
        models: Any = None,
        threads: int | None = None,
    ) -> list[Detections]:
        """The detections of many pictures, spread over threads.

        Args:
            boxes: A list with an entry for each picture, or a padded ``(B, N, 4)`` array. The
                other inputs likewise.
            counts: For padded input, how many leading rows of each picture are real.
            threads: By default ``get_threads()``. The result doesn't depend on it.
        """
        threads = thread_count(threads)
        if models is None and (
            found := offer_batch(self.plan, boxes, scores, labels, images, angles, counts)
        ):
            return [Detections(*result) for result in found]
        columns = {"boxes": boxes, "scores": scores, "labels": labels, "images": images}
        pictures = pictures_of(columns | {"angles": angles, "models": models}, counts)
        for position, picture in enumerate(pictures if models is not None else ()):
            self._check_models(picture[5], f"picture {position}: ")
        results = run_many(self.plan, DETECTIONS, pictures, threads)
        if (device := device_of(boxes)) is not None:
            results = results_on(device, results)
        return [Detections(*result) for result in results]

    def apply(
        self,
        candidates: ScoredBoxes,
        *,
        load_image: Callable[[Picture], Any] | None = None,
        angles: Array = None,
        models: Array = None,
        threads: int | None = None,
        advance: Callable[[int], object] | None = None,
    ) -> tuple[ScoredBoxes, Array]:
        """Run on a whole set, as ``read_candidates`` returns it.

        Args:
            load_image: Gives a picture's pixels. It is called only if the recipe uses them.
            angles: One for each row of the set, in place of the pictures.
            advance: Is told how many more pictures are done.

        Returns:
            The detections, and the row of the candidates that each came from.
        """
        self._check_models(models)
        load = load_image if self.uses_image and angles is None else None
        at_once = thread_count(threads) if load else _PICTURES_AT_ONCE
        offsets = candidates.offsets.tolist()

        def inputs_of(position: int) -> tuple[Any, ...]:
            rows = slice(offsets[position], offsets[position + 1])
            wanted = load is not None and rows.stop > rows.start
            return (
                candidates.boxes[rows],
                candidates.scores[rows],
                candidates.labels[rows],
                load(candidates.pictures[position]) if load and wanted else None,
                angles[rows] if angles is not None else 0.0 if load and not wanted else None,
                None if models is None else models[rows],
            )

        found = [(candidates.boxes[:0], candidates.scores[:0], *[np.zeros(0, np.int64)] * 2)]
        for first in range(0, len(candidates.pictures), at_once):
            part = candidates.pictures[first : first + at_once]
            pictures = [inputs_of(first + step) for step in range(len(part))]
            found += run_many(
                self.plan, DETECTIONS, pictures, threads, [p.name or p.id for p in part]
            )
            if advance:
                advance(len(part))
        counts = [len(result[1]) for result in found[1:]]
        boxes, scores, _, rows = (np.concatenate(each) for each in zip(*found, strict=True))
        rows += np.repeat(candidates.offsets[:-1], counts)
        return replace(candidates.take(rows, counts), boxes=boxes, scores=scores), rows

    def _check_models(self, models: Array, where: str = "") -> None:
        """A model that found nothing is absent from ``models``, so only weights can count."""
        for stage in self._stages if models is not None else ():
            if not isinstance(stage, FuseBoxes):
                continue
            if not stage.weights:
                raise ValueError("to fuse several models, give FuseBoxes a weight for each of them")
            seen, known = to_numpy(models, "models").ravel(), len(stage.weights)
            if (unknown := ~((seen >= 0) & (seen < known))).any():
                row = first_row(unknown)
                raise ValueError(
                    f"{where}models row {row} is {seen[row]}, not from 0 to {known - 1}"
                )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(tuple(stage.name for stage in self._stages))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_dict, (self.to_dict(),)  # so that worker processes can be sent one

    def __str__(self) -> str:
        return " → ".join(str(stage) for stage in self._stages) or "no stages"

    def __repr__(self) -> str:
        return f"Recipe({list(self._stages)!r})"


def _listed(names: Mapping[int, str]) -> str:
    shown = [repr(name) for name in names.values()]
    return ", ".join(shown[:5]) + (", …" if len(shown) > 5 else "")
