"""The choices that follow from the data: resizing, tile size and anchors."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import Truth
from boxsieve.detector.anchors import fit_anchors, resized_sizes
from boxsieve.detector.card import Card
from boxsieve.detector.sizing import Sizing, padded_length
from boxsieve.detector.training.settings import MAX_TILE, Settings
from boxsieve.errors import InputError
from boxsieve.synth.compose import Composer
from boxsieve.synth.layout import Record
from boxsieve.synth.sources import Backgrounds, Examples
from boxsieve.synth.variation import Variation

# Sides of targets in the network's pixels: enough to place a box well, and no more, for speed.
_TYPICAL_SIDE = 36.0
_TYPICAL_PASTED_SIDE = 52.0  # a few examples need more detail, and close-ups shrink them
_SMALLEST_CLASS_SIDE = 20.0
_LARGEST_SCALE = 2.0
_TILES = (192, 640)
_SMALLEST_PASTED_TILE = 160  # close-ups put several targets even in a small one
_TILE_OVER_TARGET = 1.5
_ANCHOR_TILES = 300
_CUT_OUT = 0.6  # a target of this share of its picture's long side


@dataclass(frozen=True, kw_only=True)
class Data:
    """What to learn from.

    Attributes:
        truth: Labelled pictures, each with its path and size.
        validation: Other labelled pictures. Without them, fresh tiles are scored.
        backgrounds: A folder of photographs to paste ``truth`` on.
        record: If ``boxsieve synth`` wrote ``truth``, how it did.
        validation_is_real: False where ``validation`` was pasted too.
    """

    truth: Truth
    validation: Truth | None = None
    backgrounds: Path | None = None
    record: Record | None = None
    validation_is_real: bool = True

    @property
    def is_pasted(self) -> bool:
        return self.backgrounds is not None or self.record is not None

    @property
    def pasted_scale(self) -> float:
        return self.record.scale if self.record else 1.0

    @property
    def flatters(self) -> bool:
        """Whether validation shows only targets that training shows too."""
        return self.validation is None or not self.validation_is_real


@dataclass(frozen=True)
class Plan:
    """A run that is ready to start. ``drawn_boxes`` are a sample of the labels in its tiles."""

    data: Data
    settings: Settings
    card: Card
    validation_sizing: Sizing
    composer: Composer
    drawn_boxes: NDArray[np.float64]

    @property
    def steps(self) -> int:
        return self.settings.steps or 0


def make_plan(data: Data, settings: Settings, variation: Variation) -> Plan:
    settings, truth = settings.resolved(data.is_pasted), data.truth
    sizing = choose_sizing(data, settings.scale, settings.size)
    tile = settings.tile or _choose_tile(resized_sizes(truth, sizing), bool(data.backgrounds))
    composer = Composer(
        Examples(truth, sizing.scale or 1.0, sizing.long_side),
        Backgrounds(data.backgrounds, 2 * tile) if data.backgrounds else None,
        tile,
        variation,
        settings.seed,
    )
    # Anchors must fit the targets as they are drawn, which vary more than the truth's own.
    drawn = np.concatenate([composer(index).boxes for index in range(_ANCHOR_TILES)])
    if not len(drawn):
        raise InputError(
            f"{truth.source.path}: resized {sizing}, hardly a target shows in tiles of {tile} "
            "pixels; change --scale, --size or --tile"
        )
    anchors = fit_anchors(drawn[:, 2:] - drawn[:, :2]).round(1)
    real = Sizing(sizing.scale * data.pasted_scale) if sizing.scale else sizing
    validation_sizing = real if data.validation_is_real else sizing
    classes = np.unique(truth.labels[~truth.ignore]).tolist()
    card = Card(
        architecture=str(settings.model),
        class_ids=tuple(classes),
        class_names=tuple(map(truth.class_name, classes)),
        anchors=tuple(map(tuple, anchors.tolist())),
        sizing=real,
        bits=composer.examples.bits,
        silhouette=bool(settings.silhouette),
    )
    return Plan(data, settings, card, validation_sizing, composer, drawn)


def with_card(plan: Plan, card: Card) -> Plan:
    """To go on with a run, for which another release may have chosen other anchors and sizes."""
    if card.sizing.scale and card.sizing != plan.card.sizing:
        settings = replace(plan.settings, scale=card.sizing.scale / plan.data.pasted_scale)
        resized = make_plan(plan.data, settings, plan.composer.variation)
        plan = replace(resized, settings=plan.settings)
    return replace(plan, card=card)


def choose_sizing(data: Data, scale: float | None = None, size: int | None = None) -> Sizing:
    """Pasted examples say how large targets are, and photographs also how large pictures are."""
    truth, is_pasted = data.truth, data.is_pasted
    if size is not None and data.backgrounds:
        shares = resized_sizes(truth, Sizing(long_side=size)).max(axis=1) / size
        if np.median(shares) > _CUT_OUT:
            raise InputError(
                f"{truth.source.path}: its targets fill their pictures, so --size would make each "
                "as large as a whole photograph; give --scale"
            )
    if scale is not None or size is not None:
        return Sizing(scale, size)
    if data.record and data.record.model_scale:
        return _by_factor(data.record.model_scale / data.pasted_scale)
    usual = int(np.clip(np.median(_picture_sizes(truth).max(axis=1)), 32, 8192))
    sizes = resized_sizes(truth, Sizing(scale=1.0) if is_pasted else Sizing(long_side=usual))
    sides, labels = np.sqrt(sizes.prod(axis=1)), truth.labels[~truth.ignore]
    medians = np.array([np.median(sides[labels == label]) for label in np.unique(labels)])
    typical = _TYPICAL_PASTED_SIDE if is_pasted else _TYPICAL_SIDE
    factor = min(
        max(typical / np.exp(np.log(medians).mean()), _SMALLEST_CLASS_SIDE / medians.min()),
        _TILES[1] / (_TILE_OVER_TARGET * _large_side(sizes)),
        _LARGEST_SCALE,
    )
    if is_pasted:
        return _by_factor(factor)
    return Sizing(long_side=int(np.clip(32 * round(usual * factor / 32), _TILES[0], 8192)))


def _by_factor(factor: float) -> Sizing:
    return Sizing(scale=float(f"{min(factor, _LARGEST_SCALE):.2g}"))


def _choose_tile(sizes: NDArray[np.float64], pastes: bool) -> int:
    least = _SMALLEST_PASTED_TILE if pastes else _TILES[0]
    return min(max(padded_length(_TILE_OVER_TARGET * _large_side(sizes)), least), MAX_TILE)


def _large_side(sizes: NDArray[np.float64]) -> float:
    return float(np.quantile(sizes.max(axis=1), 0.98))


def _picture_sizes(truth: Truth) -> NDArray[np.int64]:
    return np.array([(picture.width, picture.height) for picture in truth.pictures])
