"""Seeded candidates that are hard to get right."""

import gzip
import json
from collections import defaultdict

import numpy as np
from hypothesis import strategies

SETS = ("pedestrians", "cells", "insulators", "ballscrew", "everyday")

# Around a block of 16, and around each size at which the core changes to an index.
SIZES = (0, 1, 2, 15, 16, 17, 31, 33, 64, 65, 80, 81, 129, 160, 161, 320, 321, 640, 641, 1100)


def clusters(random, count):
    owner = random.integers(count // 6 + 1, size=count)
    size = random.uniform(10, 60, (count + 1, 2))[owner] * random.uniform(0.8, 1.2, (count, 2))
    centre = random.uniform(-200, 300, (count + 1, 2))[owner] + random.normal(0, 4, (count, 2))
    return np.hstack([centre - size / 2, centre + size / 2])


def lattice(random, count):
    """Duplicates, zero areas, and overlaps that equal round thresholds."""
    corner = random.integers(0, 3 + int(count**0.5), (count, 2))
    return np.hstack([corner, corner + random.integers(0, 6, (count, 2))])


def huge_and_tiny(random, count):
    centre = random.normal(0, 1, (count, 2)) * 10.0 ** random.integers(-4, 6, (count, 1))
    size = 10.0 ** random.uniform(-5, 7, (count, 1)) * random.uniform(0.2, 1, (count, 2))
    return np.hstack([centre - size / 2, centre + size / 2])


def with_outlier(random, count):
    boxes = clusters(random, count)
    boxes[:1] += 1e9
    return boxes


def far_away(random, count):
    """In float32, the corners fall on a coarse grid."""
    return clusters(random, count) + 3e7


SHAPES = (clusters, lattice, huge_and_tiny, with_outlier, far_away)


def make(shape=clusters, count=200, dtype=np.float32, classes=3, ties=False, seed=0):
    """Boxes, scores, and labels or None."""
    random = np.random.default_rng(seed)
    boxes = shape(random, count).astype(dtype)
    scores = (random.integers(0, 6, count) / 5 if ties else random.random(count)).astype(dtype)
    ids = random.choice([0, 1, 2, 7, -3, 2**40], classes, replace=False)
    return boxes, scores, random.choice(ids, count) if classes else None


def drawn(most=1100, dtypes=(np.float32, np.float64), shapes=SHAPES):
    return strategies.builds(
        make,
        strategies.sampled_from(shapes),
        strategies.sampled_from([size for size in SIZES if size <= most]),
        strategies.sampled_from(dtypes),
        strategies.sampled_from([0, 0, 1, 3]),
        strategies.booleans(),
        strategies.integers(0, 2**31),
    )


def real_pictures(path):
    """Each picture of a file of COCO results, as float32."""
    rows = defaultdict(list)
    for entry in json.loads(gzip.decompress(path.read_bytes())):
        x, y, width, height = entry["bbox"]
        rows[entry["image_id"]].append(
            [x, y, x + width, y + height, entry["score"], entry["category_id"]]
        )
    tables = [np.float32(table) for table in rows.values()]
    return [(t[:, :4].copy(), t[:, 4].copy(), t[:, 5].astype(np.int64)) for t in tables]
