"""Brass rings tipped into a tray, where true neighbours overlap as much as duplicates do."""

import numpy as np

from boxsieve.demo.canvas import HEIGHT, WIDTH, Field, Scene, X, Y, floor, inside, paint, photograph

RADII = (27.0, 37.0)

_BRASS = np.array([1.0, 0.78, 0.40])
_THICKNESS = 0.11  # half the wire's width, in outer radii
_CLOSEST = 0.33  # in radii: nearer rings would hide each other


def draw_rings(rng: np.random.Generator) -> Scene:
    """About fifteen rings, in small heaps."""
    rings: list[tuple[float, float, float]] = []
    for place in rng.permutation(12)[: rng.integers(7, 10)]:
        x = WIDTH * (place % 4 + rng.uniform(0.35, 0.65)) / 4
        y = HEIGHT * (place // 4 + rng.uniform(0.35, 0.65)) / 3
        for _ in range(rng.choice([1, 2, 2, 2, 3])):
            radius = rng.uniform(*RADII)
            in_view = radius < x < WIDTH - radius and radius < y < HEIGHT - radius
            if in_view and all(np.hypot(x - a, y - b) > _CLOSEST * radius for a, b, _ in rings):
                rings.append((x, y, radius))
            turn, step = rng.uniform(0, 2 * np.pi), rng.uniform(_CLOSEST, 0.85) * radius
            x, y = x + step * np.cos(turn), y + step * np.sin(turn)
    return _draw(rng, rings)


def draw_ring_example(rng: np.random.Generator, radius: float) -> Scene:
    """One ring on its own."""
    return _draw(rng, [(WIDTH / 2, HEIGHT / 2, radius)])


def _draw(rng: np.random.Generator, rings: list[tuple[float, float, float]]) -> Scene:
    canvas = floor(rng)
    for ring in rings:
        _draw_ring(rng, canvas, *map(float, ring))
    boxes = [[x - radius, y - radius, x + radius, y + radius] for x, y, radius in rings]
    return Scene(photograph(rng, canvas), np.array(boxes))


def _draw_ring(rng: np.random.Generator, canvas: Field, x: float, y: float, radius: float) -> None:
    reach = radius + 10
    rows = slice(max(0, int(y - reach)), int(y + reach))
    columns = slice(max(0, int(x - reach)), int(x + reach))
    right, down = X[rows, columns] - x, Y[rows, columns] - y
    wire = _THICKNESS * radius
    middle = radius - wire
    patch = canvas[:, rows, columns]
    patch *= 1 - 0.5 * inside(wire - np.abs(np.hypot(right - 2, down - 3) - middle), 5)

    distance = np.maximum(np.hypot(right, down), 1)
    slope = np.clip((distance - middle) / wire, -1, 1)
    facing = 0.78 * np.sqrt(1 - slope**2) - slope * (0.38 * right + 0.5 * down) / distance
    facing = np.clip(facing, 0, 1)
    light = (0.22 + 0.52 * facing + 0.3 * facing**12) * rng.uniform(0.85, 1.15)
    cover = inside(wire - np.abs(distance - middle))
    paint(patch, cover, light, _BRASS + rng.uniform(-0.02, 0.02, 3))
