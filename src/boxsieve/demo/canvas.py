"""What the drawn scenes share: their size, backgrounds, paint and camera."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

WIDTH, HEIGHT = 480, 360
X, Y = np.meshgrid(
    np.arange(WIDTH, dtype=np.float32) + 0.5, np.arange(HEIGHT, dtype=np.float32) + 0.5
)

Field = NDArray[np.floating]

_FLOORS = ((0.17, 0.21, 0.27), (0.16, 0.23, 0.23), (0.24, 0.23, 0.24), (0.20, 0.22, 0.30))


@dataclass(frozen=True, slots=True, eq=False)
class Scene:
    """A drawn RGB or RGBA picture, and its targets as ``x1, y1, x2, y2``."""

    image: NDArray[np.uint8]
    boxes: NDArray[np.float64]


def clouds(rng: np.random.Generator, grain: int) -> Field:
    """Smooth noise of about unit strength, with features ``grain`` pixels wide."""
    coarse = rng.standard_normal((HEIGHT // grain + 2, WIDTH // grain + 2), dtype=np.float32)
    return np.asarray(Image.fromarray(coarse).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC))


def inside(depth: Field, softness: float = 1.0) -> Field:
    """How much of each pixel a shape covers, from the pixel's depth inside its outline."""
    return np.clip(depth / softness + 0.5, 0, 1)


def paint(canvas: Field, cover: Field, light: Field, colour: ArrayLike) -> None:
    """Lay a lit colour over a canvas of shape ``(3, H, W)``."""
    canvas += cover * (light * np.asarray(colour, np.float32)[:, None, None] - canvas)


def floor(rng: np.random.Generator) -> Field:
    """A worn, unevenly lit surface with a few seams, as ``(3, H, W)`` from 0 to 1."""
    light = 1 + 0.12 * clouds(rng, 150) + 0.035 * clouds(rng, 24) + 0.025 * clouds(rng, 4)
    turn = rng.uniform(-0.5, 0.5)
    position = X * float(np.sin(turn)) + Y * float(np.cos(turn))
    spacing = rng.uniform(110, 220)
    from_seam = (position + rng.uniform(0, spacing)) % spacing - spacing / 2
    light *= 1 - 0.3 * inside(1.5 - np.abs(from_seam)) + 0.15 * inside(1 - np.abs(from_seam - 3))
    colour = np.array(_FLOORS[rng.integers(len(_FLOORS))]) * rng.uniform(0.85, 1.3)
    return light * colour.astype(np.float32)[:, None, None]


def photograph(rng: np.random.Generator, canvas: Field) -> NDArray[np.uint8]:
    """The canvas as a camera gives it: darker corners, noise, and 8-bit ``(H, W, 3)`` pixels."""
    falloff = 1 - 0.5 * ((X / WIDTH - 0.5) ** 2 + (Y / HEIGHT - 0.5) ** 2)
    noise = 8 * (rng.random(X.shape, dtype=np.float32) - 0.5)
    pixels = np.clip(canvas * (255 * falloff) + noise, 0, 255).astype(np.uint8)
    return np.ascontiguousarray(pixels.transpose(1, 2, 0))


def draw_background(rng: np.random.Generator) -> NDArray[np.uint8]:
    """A picture with nothing to find."""
    return photograph(rng, floor(rng))
