"""Steel rolls. Each has one groove to find, and score marks along it that look like grooves."""

import math

import numpy as np
from numpy.typing import NDArray

from boxsieve.demo.canvas import (
    HEIGHT,
    WIDTH,
    Field,
    Scene,
    X,
    Y,
    clouds,
    floor,
    inside,
    paint,
    photograph,
)

MAX_TILT = math.radians(13)
RADII = (30.0, 42.0)

_STEEL = np.array([0.86, 0.90, 0.96])
_GROOVE_WIDTH = 0.5  # of the radius, lips included
_STEPS = 4  # samples of the roll's profile in one pixel


def draw_rolls(rng: np.random.Generator) -> Scene:
    """One roll, or two side by side."""
    canvas = floor(rng)
    tilt = rng.uniform(-MAX_TILT, MAX_TILT)
    heights = (0.29, 0.71) if rng.random() < 0.6 else (rng.uniform(0.35, 0.65),)
    boxes = []
    for height in heights:
        # Oil dulls all of a roll's markings, so one roll's marks can outscore another's groove.
        clarity = rng.uniform(0.42, 1.15)
        boxes.append(_draw_roll(rng, canvas, height, tilt, rng.uniform(*RADII), clarity)[0])
    return Scene(photograph(rng, canvas), np.array(boxes))


def draw_roll_example(rng: np.random.Generator, tilt: float, radius: float) -> Scene:
    """One roll, cut out: the picture is transparent around it."""
    canvas = floor(rng)
    box, cover = _draw_roll(rng, canvas, 0.5, tilt, radius, clarity=1.0)
    image = np.dstack([photograph(rng, canvas), np.rint(255 * cover).astype(np.uint8)])
    return Scene(image, np.array([box]))


def _draw_roll(
    rng: np.random.Generator,
    canvas: Field,
    height: float,
    tilt: float,
    radius: float,
    clarity: float,
) -> tuple[list[float], Field]:
    """Paint a roll, and give its groove's box and the pixels that it covers."""
    cos, sin = math.cos(tilt), math.sin(tilt)
    centre_x, centre_y = WIDTH / 2 + rng.uniform(-12, 12), HEIGHT * height + rng.uniform(-8, 8)
    along = (X - centre_x) * cos + (Y - centre_y) * sin
    across = (Y - centre_y) * cos - (X - centre_x) * sin
    half_length = rng.uniform(150, 180)
    groove = rng.uniform(-0.8, 0.8) * half_length
    outline, shine = _profile(rng, radius, half_length, groove)

    sample = np.clip((along + WIDTH) * _STEPS, 0, len(outline) - 1).astype(np.intp)
    local_radius = outline[sample]
    cover = inside(local_radius - np.abs(across))
    slope = np.clip(across / np.maximum(local_radius, 1), -1, 1)
    light = 0.16 + 0.42 * np.sqrt(1 - slope**2) - 0.10 * slope
    light += 0.42 * np.exp(-(((slope + rng.uniform(0.25, 0.5)) / 0.2) ** 2))
    light += 0.10 * np.exp(-(((slope - 0.65) / 0.14) ** 2))
    light *= (1 + (shine[sample] - 1) * clarity * (1 + 0.06 * clouds(rng, 40))) * rng.uniform(
        0.85, 1.08
    )

    canvas *= 1 - 0.5 * inside(local_radius - 4 - np.abs(across - 12), 14) * (local_radius > 0)
    paint(canvas, cover, light, _STEEL + rng.uniform(-0.01, 0.01, 3))

    half_width = _GROOVE_WIDTH * radius / 2
    x, y = centre_x + groove * cos, centre_y + groove * sin
    reach_x = half_width * cos + radius * abs(sin)
    reach_y = half_width * abs(sin) + radius * cos
    return [x - reach_x, y - reach_y, x + reach_x, y + reach_y], cover


def _profile(
    rng: np.random.Generator, radius: float, half_length: float, groove: float
) -> tuple[Field, Field]:
    """The roll's radius and brightness at each place along its axis."""
    place = np.arange(-WIDTH, WIDTH, 1 / _STEPS, dtype=np.float32)
    past_end = np.abs(place) - half_length
    outline = np.select(
        [past_end < 0, past_end < 16, past_end < 44],
        [radius - np.clip(past_end + 3, 0, 3), 0.66 * radius, 0.45 * radius],
        -1,
    )
    lathe_marks = np.interp(place, place[::6], rng.standard_normal(len(place[::6])))
    shine = 1 + 0.022 * lathe_marks
    for shoulder in (0, 16):
        shine *= 1 - 0.45 * np.exp(-(((past_end - shoulder - 1) / 3) ** 2))

    def cut(centre: float, width: float, darkness: float, depth: float) -> None:
        offset = (place - centre) / (width / 2)
        hollow = inside((0.7 - np.abs(offset)) * width / 2, 2)
        lips = np.exp(-(((np.abs(offset) - 0.88) / 0.14) ** 2))
        shine[:] *= 1 - darkness * hollow * (1 - 0.2 * offset) + 0.4 * darkness * lips
        outline[:] -= depth * radius * hollow

    cut(groove, _GROOVE_WIDTH * radius, rng.uniform(0.65, 0.8), 0.17)
    for centre in _mark_places(rng, half_length, groove):
        cut(centre, rng.uniform(0.22, 0.42) * radius, rng.uniform(0.2, 0.42), 0.0)
    return outline.astype(np.float32), shine.astype(np.float32)


def _mark_places(
    rng: np.random.Generator, half_length: float, groove: float
) -> NDArray[np.float64]:
    places = np.arange(-half_length + 24, half_length - 24, 40) + rng.uniform(0, 8)
    places += rng.uniform(-6, 6, len(places))
    return places[(np.abs(places - groove) > 30) & (rng.random(len(places)) < 0.7)]
