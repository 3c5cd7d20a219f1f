"""Why a model finds nothing: it is tried with other layouts and preparations against the truth."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from boxsieve.boxes.sets import Truth
from boxsieve.errors import InputError
from boxsieve.heads import Layout, layouts_that_fit
from boxsieve.inference.model import Model
from boxsieve.inference.preparing import PIXEL_VALUES, pixel_values_of
from boxsieve.inference.runner import Pixels
from boxsieve.inference.sources import find_clips, frames_of
from boxsieve.recipe import HardNMS, Recipe, TopK
from boxsieve.suppress.overlap import box_iou

_PICTURES = 8
_TARGETS = 1000
_MATCH_IOU = 0.5
_NEXT_TO_NOTHING = 0.05
_CLEARLY_MORE = 4


class _Yield(NamedTuple):
    """The targets that a model finds in any class, and the sum of the scores that it gives them."""

    found: int = 0
    confidence: float = 0.0


def check_on_truth(model: Model, truth: Truth) -> None:
    """Refuse a model that finds next to nothing as it is set up, where another way works.

    It looks at a few of the labelled pictures. The error names the options that work.
    """
    truth = truth.select(~truth.ignore)
    labelled = np.flatnonzero(np.diff(truth.offsets))
    if not len(labelled):
        return
    spread = np.linspace(0, len(labelled) - 1, min(_PICTURES, len(labelled))).astype(int)
    sample = truth.select_pictures(labelled[spread])
    pictures = [read().pixels for read in frames_of(find_clips(sample, model.bits))]
    targets = sum(min(count, _TARGETS) for count in np.diff(sample.offsets).tolist())
    outputs, refusal = _outputs(model, pictures), None
    try:
        present = _yield(model, outputs, pictures, sample)
    except InputError as error:
        present, refusal = _Yield(), error
    if present.confidence >= _NEXT_TO_NOTHING * targets:
        return
    rivals = list(_rivals(model, pictures, sample))
    options, best = max(
        rivals, key=lambda each: round(each[1].confidence, 1), default=("", present)
    )
    enough = _CLEARLY_MORE * present.confidence + min(1.5, 0.25 * targets)
    if options and best.confidence >= enough and best.found >= present.found:
        cause = refusal or f"{model.source}: it finds next to nothing as it is set up"
        raise InputError(
            f"{cause}. It finds {best.found:,} of {targets:,} sampled targets with {options}"
        )
    if refusal:
        raise refusal


def _rivals(model: Model, pictures: list[Pixels], sample: Truth) -> Iterator[tuple[str, _Yield]]:
    """The options for each other way, and what it finds. The network runs once a preparation."""
    given = model.layout.preparation
    orders = ["grey"] if given.channels == "grey" else dict.fromkeys([given.channels, "rgb", "bgr"])
    ranges = PIXEL_VALUES if given.dtype.startswith("float") else {pixel_values_of(given): {}}
    for channels, values in product(orders, ranges):
        fed = replace(model, layout=model.layout.replace(channels=channels, **ranges[values]))
        outputs = _outputs(fed, pictures)
        size = fed.layout.preparation.letterbox(*pictures[0].shape[:2])[:2]
        in_fractions = [] if fed.layout.coding == "grid" else [fed.layout.replace(fractions=True)]
        for layout in [fed.layout, *in_fractions, *layouts_that_fit(outputs[0], size)]:
            with suppress(InputError):
                tried = layout.replace(preparation=fed.layout.preparation)
                result = _yield(
                    replace(fed, layout=tried, class_ids=None), outputs, pictures, sample
                )
                yield _options(tried, layout, model.layout), result


def _options(tried: Layout, usual: Layout, given: Layout) -> str:
    """What the user gave stays in force, so an option is named if it differs from either."""
    options = [f"--layout {tried.name}"] * (tried.name != given.name)
    for option, read in (
        ("--channels", lambda layout: layout.preparation.channels),
        ("--pixels", lambda layout: pixel_values_of(layout.preparation)),
    ):
        if {read(usual), read(given)} != {read(tried)}:
            options.append(f"{option} {read(tried)}")
    is_told = tried.name == given.name and tried.fractions != given.fractions
    return " ".join(options + ["--fractions" if tried.fractions else "--no-fractions"] * is_told)


def _outputs(model: Model, pictures: list[Pixels]) -> list[Any]:
    return [deepcopy(model.network(model.prepare(pixels)[None])) for pixels in pictures]


def _yield(model: Model, outputs: list[Any], pictures: list[Pixels], sample: Truth) -> _Yield:
    found, confidence = 0, 0.0
    for position, (output, pixels) in enumerate(zip(outputs, pictures, strict=True)):
        targets = sample.boxes[sample.rows(position)][:_TARGETS]
        # Among thousands of boxes, some meet a target by chance.
        best = Recipe([HardNMS(across_classes=True), TopK(2 * len(targets) + 10)])
        (boxes,) = model.followed_by(best).decode(output, [pixels])
        hits = box_iou(boxes.boxes.astype(np.float64), targets) >= _MATCH_IOU
        found += int(hits.any(axis=0).sum())
        confidence += float((hits * boxes.scores[:, None]).max(axis=0, initial=0).sum())
    return _Yield(found, confidence)
