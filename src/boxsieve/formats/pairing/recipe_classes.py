"""Which class of a file or a model is which class of a recipe."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxsieve.boxes.sets import BoxSet, Source
from boxsieve.errors import InputError
from boxsieve.formats.pairing.classes import (
    ClassMap,
    order_notes,
    pair_classes,
    told_pairs,
    used_labels,
    ways_to_count,
)
from boxsieve.formats.pairing.keys import Pairing
from boxsieve.formats.wording import some


def pair_with_recipe(
    boxes: BoxSet,
    recipe_names: Mapping[int, str],
    recipe_path: Path | None,
    class_map: ClassMap | None = None,
    pairing: Pairing | None = None,
    *,
    has_baseline: bool = False,
) -> tuple[dict[int, int], list[str]]:
    """For each class of the boxes, its id in a recipe; and any notes.

    A recipe that ``has_baseline`` is meant to meet classes that it doesn't know.
    """
    from_zero = 0 in recipe_names
    source = Source(path=recipe_path, class_ids="positions" if from_zero else "given")
    recipe = replace(no_boxes(recipe_names), source=source)
    told, used = told_pairs(boxes, recipe, class_map), used_labels(boxes)
    if told or pairing:
        if not (pairs := pair_classes(boxes, recipe, told, pairing)):
            raise InputError(f"{recipe_path}: paired so, none of its classes is in the boxes")
        return pairs, []
    if boxes.class_names:
        pairs = pair_classes(boxes, recipe, {})
        is_shifted = len(pairs) > 1 and all(theirs == ours + 1 for ours, theirs in pairs.items())
        is_bare = boxes.source.format == "coco-results"
        if is_bare and is_shifted and 0 in pairs and used and 0 not in used:
            raise InputError(
                f"{boxes.source.path}: the class ids ({some(used, 8)}) could count from 0, as the "
                "names do, or from 1, as the recipe does; give --pair-classes name or "
                "--pair-classes id"
            )
        return pairs, []
    is_positional = boxes.source.class_ids == "positions"
    if 0 in used:
        boxes = replace(boxes, source=replace(boxes.source, class_ids="positions"))
    fits = any(set(used) <= set(way) for way in ways_to_count(boxes, recipe))
    # A recipe has its detector's ids, so where it has only some of the classes, those hold.
    counts_alike = from_zero == (0 in used) or (
        has_baseline and not (is_positional and min(recipe_names) == 1)
    )
    if not used or (counts_alike and (not fits or list(recipe_names) == [0])):
        return {label: label for label in recipe_names}, []
    pairs = pair_classes(boxes, recipe, {})
    return pairs, order_notes(used, pairs, recipe)


def no_boxes(names: Mapping[int, str], columns: int = 0) -> BoxSet:
    """A set that has only a model's classes: their names, or else how many there are."""
    return BoxSet(
        pictures=[],
        offsets=np.zeros(1, np.int64),
        boxes=np.zeros((0, 4)),
        labels=np.arange(0 if names else columns),
        class_names=names,
        source=Source(class_ids="given" if names else "positions"),
    )
