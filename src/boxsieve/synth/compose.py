"""The random choices that make a picture."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from boxsieve.synth.canvas import Canvas, Light, Sample
from boxsieve.synth.patches import blend, close_up
from boxsieve.synth.reshape import can_reshape, reshaped
from boxsieve.synth.sources import (
    Backgrounds,
    Example,
    Examples,
    Pixels,
    Points,
    digest_classes,
    digest_files,
    digest_truth,
)
from boxsieve.synth.variation import ONLY_FOR_PASTING, Variation

GREY = 114
_BLURRED = 0.25
_ON_TARGET = (
    0.7  # the other pastes show what lies around targets, or they alone would mean "target"
)
_CROWDING = 0.2  # an example that covers more of the picture than this is pasted whole only once
_BARE = 0.25  # such examples hide the background, which this share of pictures shows alone
_CLOSE_UP_MARGINS = (0.3, 1.2)
_SMALLEST_CLOSE_UP = 0.3
_SMALLEST_SHRUNK_SIDE = 12.0  # pixels
_MATCHED = 0.7  # of close-ups take the brightness of their place, or a halo would give them away
_BLEND_WEIGHTS = (0.2, 0.6)
_STRONGEST_TEXTURE = 0.5
_TRIES = 4  # to find a place that hides no target
_LUMA = np.array([0.299, 0.587, 0.114])


class Composer:
    """Makes picture number ``index`` from the seed and that number alone.

    The first paste is a whole example. Examples too large to share a picture are then pasted as
    close-ups: a target with its surroundings, fading out. Without backgrounds, a picture is one
    varied example on grey, which is ordinary augmentation.
    """

    def __init__(
        self,
        examples: Examples,
        backgrounds: Backgrounds | None,
        side: int,
        variation: Variation,
        seed: int = 0,
    ) -> None:
        self.examples, self.backgrounds = examples, backgrounds
        self.side, self.seed = side, seed
        self.variation = variation.resolved(examples.truth if backgrounds else None)

    def __call__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, index])
        canvas = Canvas(self._background(rng))
        pastes = rng.integers(*self.variation.pastes, endpoint=True) if self.backgrounds else 1
        light = self._light(rng)
        for paste in range(pastes):
            example = self.examples.get(
                int(rng.integers(len(self.examples))), self.variation.zoom[1]
            )
            zoom = example.scale * _log_uniform(rng, *self.variation.zoom)
            is_large = example.area > _CROWDING * self.side**2
            if not paste and is_large and self.backgrounds and rng.random() < _BARE:
                break
            with self._varied(example, rng) as (example, focus, size):
                if paste and is_large:
                    side = math.sqrt(size.prod())
                    margin = rng.uniform(*_CLOSE_UP_MARGINS) * side
                    example, focus = close_up(example, focus, size, margin)
                    least = _SMALLEST_SHRUNK_SIDE / max(side * zoom, _SMALLEST_SHRUNK_SIDE)
                    zoom *= max(_SMALLEST_CLOSE_UP ** (rng.random() ** 2), least)
                    matching = (1 + self.variation.brightness) ** 3
                    light = replace(light, matching=matching if rng.random() < _MATCHED else 1)
                else:
                    light = self._light(rng)
                for _ in range(_TRIES):
                    matrix = self._place(example, focus, zoom, rng)
                    if not canvas.would_touch_target(example, matrix):
                        break
                canvas.paste(example, matrix, light)
        pixels = canvas.pixels
        if rng.random() < _BLURRED and self.variation.blur:
            deviation = self.variation.blur * rng.uniform(0.3, 1)
            pixels = cv2.GaussianBlur(pixels, (2 * math.ceil(2 * deviation) + 1,) * 2, deviation)
        if self.backgrounds and self.variation.texture and rng.random() < self.variation.texture:
            pixels = _overlay(pixels, self._background(rng), rng.uniform(0, _STRONGEST_TEXTURE))
        return canvas.finish(pixels)

    def backgrounds_of(self, indices: range) -> list[Path]:
        """The files that these pictures are pasted on."""
        paths = self.backgrounds.paths if self.backgrounds else []
        if len(indices) >= len(paths):
            return paths
        firsts = (np.random.default_rng([self.seed, i]).integers(len(paths)) for i in indices)
        return sorted({paths[first] for first in firsts})

    def describe(self) -> dict[str, str]:
        """All that decides the pictures, to tell whether an earlier run made the same ones."""
        choices = asdict(self.variation) | {
            "seed": self.seed,
            "examples": digest_truth(self.examples.truth),
            "classes": digest_classes(self.examples.truth),
            "backgrounds": self.backgrounds and digest_files(self.backgrounds.paths),
        }
        if self.examples.bits:
            choices["bits"] = self.examples.bits
        idle = () if self.backgrounds else ONLY_FOR_PASTING
        return {name: str(value) for name, value in choices.items() if name not in idle}

    def _background(self, rng: Generator) -> NDArray[Any]:
        if self.backgrounds is None:
            return np.full((self.side, self.side, 3), GREY, np.uint8)
        photograph = self.backgrounds.get(
            int(rng.integers(len(self.backgrounds))), self.examples.bits
        )
        top, left = rng.integers(len(photograph) - self.side + 1, size=2)
        part = photograph[top : top + self.side, left : left + self.side]
        return cv2.flip(part, 1) if rng.random() < 0.5 else part.copy()

    @contextmanager
    def _varied(self, example: Example, rng: Generator) -> Iterator[tuple[Example, Points, Points]]:
        """With one target perhaps altered; a point that should show; and that target's size."""
        rows, variation = np.flatnonzero(~example.ignore), self.variation
        row = int(rows[rng.integers(len(rows))]) if len(rows) else None
        with ExitStack() as borrowed:
            share = variation.reshape
            if row is not None and share and can_reshape(example, row) and rng.random() < share:
                example = borrowed.enter_context(reshaped(example, row, rng))
            focus, size = _pick_focus(example, row, rng)
            if row is not None and variation.blend and rng.random() < variation.blend:
                example = self._blend(example, row, rng)
            yield example, focus, size

    def _blend(self, example: Example, row: int, rng: Generator) -> Example:
        """A dozen targets are soon learnt by heart, and their blends are not."""
        position, other_row = rng.choice(self.examples.targets[int(example.labels[row])]).tolist()
        other = self.examples.get(position, self.variation.zoom[1])
        box, other_box = example.boxes[row], other.boxes[other_row]
        if min(*(box[2:] - box[:2]), *(other_box[2:] - other_box[:2])) < 1:
            return example
        return blend(example, box, other, other_box, self._signs(rng), rng.uniform(*_BLEND_WEIGHTS))

    def _signs(self, rng: Generator) -> Points:
        """-1 for each of x and y that is mirrored."""
        may_flip = [self.variation.flips != "none", self.variation.flips == "both"]
        return np.where((rng.random(2) < 0.5) & may_flip, -1.0, 1.0)

    def _place(self, example: Example, focus: Points, zoom: float, rng: Generator) -> Points:
        """Put the focus anywhere, but keep a small example inside and let a large one cover."""
        variation = self.variation
        stretch = math.sqrt(_factor(rng, variation.stretch or 0))
        signs = self._signs(rng)
        angle = math.radians(rng.uniform(-variation.rotation, variation.rotation))
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        linear = turn * (signs * zoom * (stretch, 1 / stretch))
        half = np.array(example.pixels.shape[1::-1]) / 2
        slack = np.abs(self.side / 2 - np.abs(linear) @ half)
        wanted = rng.uniform(-0.4, 0.4, 2) * self.side - linear @ (focus - half)
        centre = np.where(np.abs(wanted) <= slack, wanted, np.sign(wanted) * slack)
        return np.column_stack([linear, self.side / 2 + centre - linear @ half])

    def _light(self, rng: Generator) -> Light:
        variation = self.variation
        saturation, contrast = _factor(rng, variation.colour), _factor(rng, variation.contrast)
        brightness = _factor(rng, variation.brightness)
        tint = 1 + rng.uniform(-1, 1, (3, 1)) * variation.colour / 4
        mix = tint / tint.max() * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
        return Light(mix, brightness * contrast * tint.max(), brightness * (1 - contrast) * GREY)


def _pick_focus(example: Example, row: int | None, rng: Generator) -> tuple[Points, Points]:
    """A point that the picture should show, and the size of the target in ``row``."""
    extent = np.array(example.pixels.shape[1::-1], float)
    if row is None:
        return rng.random(2) * extent, extent / 8
    box, on_target = example.boxes[row], rng.random() < _ON_TARGET
    focus = (box[:2] + box[2:]) / 2 if on_target else rng.random(2) * extent
    return focus, box[2:] - box[:2]


def _overlay(pixels: Pixels, texture: Pixels, strength: float) -> Pixels:
    """Add a texture, no stronger than the picture's own detail, so that faint targets show."""
    own, added = (cv2.norm(each[1:], each[:-1], cv2.NORM_L1) for each in (pixels, texture))
    strength *= min(own / max(added, 1), 1)
    return cv2.addWeighted(pixels, 1, texture, strength, -strength * sum(cv2.mean(texture)) / 3)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _factor(rng: Generator, share: float) -> float:
    return (1 + share) ** rng.uniform(-1, 1)
