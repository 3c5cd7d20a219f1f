"""The random choices that make a picture."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from boxsieve.synth.canvas import Canvas, Light, Sample
from boxsieve.synth.sources import (
    Backgrounds,
    Example,
    Examples,
    Points,
    digest_files,
    digest_truth,
)
from boxsieve.synth.variation import Variation

GREY = 114
_BLURRED = 0.25
_ON_TARGET = (
    0.7  # the other pastes show what lies around targets, or they alone would mean "target"
)
_CROWDING = 0.2  # an example that covers more of the picture than this is pasted whole only once
_CLOSE_UP_MARGINS = (0.3, 1.2)
_SMALLEST_CLOSE_UP = 0.3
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
        self.side, self.variation, self.seed = side, variation, seed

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
            focus, size = _pick_focus(example, rng)
            if paste and example.area > _CROWDING * self.side**2:
                margin = rng.uniform(*_CLOSE_UP_MARGINS) * math.sqrt(size.prod())
                example, focus = _close_up(example, focus, size, margin)
                zoom *= _SMALLEST_CLOSE_UP ** (rng.random() ** 2)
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
            "backgrounds": self.backgrounds and digest_files(self.backgrounds.paths),
        }
        if self.examples.bits:
            choices["bits"] = self.examples.bits
        return {name: str(value) for name, value in choices.items()}

    def _background(self, rng: Generator) -> NDArray[Any]:
        if self.backgrounds is None:
            return np.full((self.side, self.side, 3), GREY, np.uint8)
        photograph = self.backgrounds.get(
            int(rng.integers(len(self.backgrounds))), self.examples.bits
        )
        top, left = rng.integers(len(photograph) - self.side + 1, size=2)
        part = photograph[top : top + self.side, left : left + self.side]
        return cv2.flip(part, 1) if rng.random() < 0.5 else part.copy()

    def _place(self, example: Example, focus: Points, zoom: float, rng: Generator) -> Points:
        """Put the focus anywhere, but keep a small example inside and let a large one cover."""
        variation = self.variation
        stretch = math.sqrt(_factor(rng, variation.stretch))
        may_flip = [variation.flips != "none", variation.flips == "both"]
        signs = np.where((rng.random(2) < 0.5) & may_flip, -1, 1)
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


def _pick_focus(example: Example, rng: Generator) -> tuple[Points, Points]:
    """A point that the picture should show, and the size of a target."""
    extent = np.array(example.pixels.shape[1::-1], float)
    targets = example.boxes[~example.ignore]
    if not len(targets):
        return rng.random(2) * extent, extent / 8
    box = targets[rng.integers(len(targets))]
    on_target = rng.random() < _ON_TARGET
    return (box[:2] + box[2:]) / 2 if on_target else rng.random(2) * extent, box[2:] - box[:2]


def _close_up(
    example: Example, focus: Points, size: Points, margin: float
) -> tuple[Example, Points]:
    """The part round ``focus``, which fades out across the margin, and the focus within it."""
    extent = np.array(example.pixels.shape[1::-1])
    reach = size / 2 + max(margin, 2.0)
    start = np.floor(focus - reach).astype(int).clip(0, extent - 1)
    end = np.ceil(focus + reach).astype(int).clip(start + 1, extent)
    ramps = [
        (reach[axis] - np.abs(np.arange(start[axis], end[axis]) + 0.5 - focus[axis]))
        / (0.8 * max(margin, 2.0))
        for axis in (1, 0)
    ]
    rows, columns = (ramp.clip(0, 1).astype(np.float32) for ramp in ramps)
    fade = cv2.convertScaleAbs(np.outer(rows, columns), alpha=255)
    window = np.s_[start[1] : end[1], start[0] : end[0]]
    pixels = cv2.multiply(example.pixels[window], cv2.merge([fade] * 3), scale=1 / 255)

    boxes = example.boxes
    solid = np.concatenate([focus - reach + 0.4 * margin, focus + reach - 0.4 * margin])
    inside = (boxes[:, :2] >= solid[:2]).all(axis=1) & (boxes[:, 2:] <= solid[2:]).all(axis=1)
    shown = np.flatnonzero((boxes[:, 2:] > start).all(axis=1) & (boxes[:, :2] < end).all(axis=1))
    close_up = Example(
        pixels,
        cv2.multiply(example.alpha[window], fade, scale=1 / 255),
        example.scale,
        boxes[shown] - np.tile(start, 2),
        example.labels[shown],
        (example.ignore | ~inside)[shown],
        [example.outlines[row] - start for row in shown.tolist()],
    )
    return close_up, focus - start


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _factor(rng: Generator, share: float) -> float:
    return (1 + share) ** rng.uniform(-1, 1)
