"""A network with the layout that says how to feed it and how to read its output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.detections import Detections
from boxsieve.errors import InputError
from boxsieve.heads import Layout, as_layout, postprocess
from boxsieve.heads.candidates import USUAL_THRESHOLD
from boxsieve.inference.preparing import network_input
from boxsieve.inference.runner import Pixels, Runner
from boxsieve.recipe import Recipe, TopK

MOST_CANDIDATES = 10_000
_FAINT_SCORES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-12)


class NetworkFile(NamedTuple):
    """A network, its file, and when that was last changed as it was read."""

    network: object
    path: Path
    modified_ns: int


@dataclass(frozen=True, eq=False)
class Model(Runner):
    """Turns a picture of any size into candidates, by falling score.

    Attributes:
        network: From a batch of prepared pictures, as one array, to the raw output.
        layout: A ``Layout`` or its name. It also says how pictures are prepared.
        score_threshold: Candidates score above this.
        multi_label: Make a candidate of every class that passes. By default as the layout does.
        limit: The most candidates of one picture.
        batch: How many pictures or tiles the network gets at once.
        class_ids: The label of each column of scores; by default its place.
        bits: The depth at which to read 16-bit pictures, if the model fixes it.
        masks: Whether a segmentation head's masks are made, or only its boxes.
        source: What errors call it.
        file: Where ``load_model`` read the network.
    """

    network: Callable[[NDArray[Any]], Any]
    layout: Layout
    score_threshold: float = USUAL_THRESHOLD
    multi_label: bool | None = None
    limit: int = MOST_CANDIDATES
    batch: int = 1
    class_ids: Sequence[int] | None = None
    bits: int | None = None
    masks: bool = True
    source: object = "the model"
    file: NetworkFile | None = field(default=None, repr=False)
    _recipe: Recipe = field(default=Recipe([]), repr=False)
    _is_checked: bool = field(default=False, init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "layout", as_layout(self.layout))
        if not 0 <= self.score_threshold <= 1:
            raise InputError(f"the least score must be from 0 to 1, not {self.score_threshold}")

    @property
    def names(self) -> dict[int, str]:
        names = self.layout.names
        return dict(zip(self.class_ids or range(len(names)), names, strict=False))

    @property
    def usual_recipe(self) -> Recipe:
        return self.layout.recipe

    def followed_by(self, recipe: Recipe) -> "Model":
        """A model that runs the recipe as it decodes, and so makes only the survivors' masks."""
        if self.class_ids:
            recipe = recipe.renumbered(dict(enumerate(self.class_ids)), None)
        return replace(self, _recipe=recipe)

    def prepare(self, pixels: Pixels) -> NDArray[Any]:
        return network_input(pixels, self.layout.preparation)

    def detect(self, prepared: Sequence[Any], pictures: Sequence[Pixels]) -> list[Detections]:
        found = []
        for _, alike in groupby(zip(prepared, pictures, strict=True), lambda pair: pair[0].shape):
            inputs, shown = zip(*alike, strict=True)
            batch = np.stack(inputs) if len(inputs) > 1 else inputs[0][None]
            found += self.decode(self.network(batch), shown)
        return found

    def decode(self, output: Any, pictures: Sequence[Pixels]) -> list[Detections]:
        """The candidates in the network's output for these pictures."""
        found = self._postprocess(output, pictures, self.score_threshold, self._stages)
        if not self._is_checked:
            # A wrong layout shows in the boxes that pass, and a wrongly fed model may pass none.
            for floor in () if any(map(len, found)) else _FAINT_SCORES:
                if any(map(len, self._postprocess(output, pictures, floor, Recipe([TopK(1)])))):
                    break
            object.__setattr__(self, "_is_checked", True)
        if not self.class_ids:
            return found
        ids = np.array(self.class_ids, np.int64)
        return [replace(each, labels=ids[each.labels]) for each in found]

    def _postprocess(
        self, output: Any, pictures: Sequence[Pixels], threshold: float, recipe: Recipe
    ) -> list[Detections]:
        try:
            return postprocess(
                output,
                layout=self.layout,
                score_threshold=threshold,
                recipe=recipe,
                multi_label=self.multi_label,
                image_sizes=[pixels.shape[:2] for pixels in pictures],
                images=pictures if recipe.uses_image else None,
                masks="rle" if self.masks else "coefficients",
                as_numpy=True,
            )
        except InputError as error:
            raise InputError(f"{self.source}: {str(error).removeprefix('picture 0: ')}") from None

    @cached_property
    def _stages(self) -> Recipe:
        return self._recipe.between(before=[TopK(self.limit)])
