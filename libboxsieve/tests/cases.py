"""Seeded inputs, and a recipe for every step. As a script, it fills a folder for the fuzzer."""

import sys

import numpy as np

import boxsieve as bs
from boxsieve.c_library import export_for_c
from boxsieve.heads import LAYOUTS, as_layout
from boxsieve.recipe import STAGES
from boxsieve.suppress.rescore import BOX_FEATURES, SCORE_FEATURES

SIZE = 120, 200
TILES = [(0, 0, 120, 120), (80, 0, 200, 120), (0, 0, 200, 120)]
STITCH = STAGES["stitch"]()


def fitted_stages():
    """As the tuner makes them: with every feature, and a case that no picture here meets."""
    random, count = np.random.default_rng(0), len(BOX_FEATURES)
    weights = {
        axis: random.normal(0, 0.02, 3 + count).tolist() for axis in ("x", "y", "width", "height")
    }
    model = {"low": [-3] * count, "high": [3] * count, **weights}
    curves = {
        name: {"at": [-5, 0, 4], "adds": random.normal(0, 1, 3).tolist()} for name in SCORE_FEATURES
    }
    return [
        bs.Refine({1: model, 2: model}, BOX_FEATURES),
        bs.SoftNMS(),
        bs.Rescore(
            faint=0.1,
            when={"lowest_score": [5, 6]},
            otherwise=bs.Rescore({0: 1, "default": 0}, curves),
        ),
    ]


TUNED = bs.Recipe(fitted_stages())

FOR_EVERY_SHAPE = {
    "none": [],
    "hard": [bs.ScoreFilter({1: 0.3, "default": 0.1}), bs.HardNMS({0: 0.3, "default": 0.6})],
    "groups": [bs.TopK(150), bs.HardNMS(0.4, class_groups=[[0, 2]]), bs.TopK(20)],
    "ios": [bs.HardNMS(0.6, overlap="ios", across_classes=True)],
    "soft": [bs.SoftNMS(sigma=0.3)],
    "linear": [bs.SoftNMS(decay="linear")],
    "matrix": [bs.MatrixNMS()],
    "stitch": [STITCH],
}
FOR_BOXES = {
    "diou": [bs.DiouNMS(0.4, beta=0.8)],
    "ciou": [bs.HardNMS(0.4, overlap="ciou")],
    "hybrid": [bs.HybridNMS()],
    "weighted": [bs.Calibrate(shift_x=0.02, scale_y=1.1), bs.WeightedNMS()],
    "cluster": [bs.ClusterNMS(distance=True, weighted=True)],
    "fuse": [bs.FuseBoxes(weights=[2, 1])],
    "tensor": [bs.AnisotropicNMS(along=2, direction="tensor")],
    "gradient": [bs.AnisotropicNMS(along=2, direction="gradient")],
}


def recipes(geometry):
    stages = FOR_EVERY_SHAPE | ({} if geometry == "mask" else FOR_BOXES)
    found = {name: bs.Recipe(each, geometry=geometry) for name, each in stages.items()}
    found["baseline"] = bs.Recipe([bs.SoftNMS(sigma={1: 0.2})], classes=[1], geometry=geometry)
    return found | ({"tuned": TUNED} if geometry == "upright" else {})


def picture():
    y, x = np.indices(SIZE)
    stripes = 100 + 80 * np.sin(x / 5 + y / 9)[..., None]
    return (stripes + np.random.default_rng(0).integers(0, 40, (*SIZE, 3))).astype(np.uint8)


def crowd(random, count, size=SIZE):
    """Rows of cx, cy, w, h, angle, in clusters."""
    objects = count // 6 + 1
    centres = random.uniform(0.1, 0.9, (objects, 2)) * size[::-1]
    shapes = np.hstack(
        [centres, random.uniform(8, 30, (objects, 2)), random.uniform(0, 3, (objects, 1))]
    )
    jitter = random.uniform(-1, 1, (count, 5)) * [3, 3, 3, 3, 0.2]
    return np.float32(shapes[random.integers(objects, size=count)] + jitter)


def candidates(geometry, count):
    """Shapes, scores, labels and the keyword arguments of a recipe. Each lies within its tile."""
    random = np.random.default_rng(count)
    shapes, tiles = crowd(random, count), np.float32(TILES)[random.integers(3, size=count)]
    half = shapes[:, 2:4] / 2
    boxes = np.hstack([shapes[:, :2] - half, shapes[:, :2] + half])
    boxes = boxes.clip(tiles[:, [0, 1, 0, 1]], tiles[:, [2, 3, 2, 3]])
    if geometry == "mask":
        y, x = np.indices(SIZE)
        x1, y1, x2, y2 = boxes.T[..., None, None]
        shapes = (x >= x1) & (x < x2) & (y >= y1) & (y < y2) & (x - x1 + y - y1 > 4)
    scores, labels = random.random(count, np.float32), random.integers(3, size=count)
    more = {"tiles": tiles, "image_size": SIZE}
    return boxes if geometry == "upright" else shapes, scores, labels, more


def raw_outputs(name, seed=0, classes=3, side=64):
    """A layout for a small input, and float32 outputs that it can read."""
    layout = as_layout(name).replace(size=side)
    random = np.random.default_rng(seed)
    anchors = sum((side // stride) ** 2 for stride in layout.strides)
    shapes = crowd(random, anchors, (side, side))
    boxes = shapes[:, :4] / (side if layout.fractions else 1)
    if layout.coding == "xyxy":
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    elif layout.coding == "grid":
        boxes = random.uniform(0, 1, (anchors, 4))

    def scores(columns):
        if layout.activation == "none":
            return random.random((anchors, columns)) ** 3
        return random.normal(-1, 2, (anchors, columns))

    contents = {
        "boxes": boxes,
        "objectness": random.random((anchors, 1)),
        "classes": scores(classes),
        "background": scores(1),
        "label": random.integers(classes, size=(anchors, 1)),
        "angle": shapes[:, 4:],
        "keypoints": random.uniform(0, 1, (anchors, 51)) * np.tile([side, side, 1], 17),
        "coefficients": random.normal(0, 1, (anchors, 32)),
    }
    tables = [np.hstack([contents[each] for each in table]) for table in layout.tables]
    outputs = [table.T if layout.anchors_last else table for table in tables]
    if layout.has("prototypes"):
        outputs.append(random.normal(0, 1, (32, side // 4, side // 4)))
    return layout, [np.ascontiguousarray(each[None], np.float32) for each in outputs]


if __name__ == "__main__":
    for geometry in ("upright", "rotated", "mask"):
        for name, recipe in recipes(geometry).items():
            export_for_c(recipe, f"{sys.argv[1]}/{geometry}-{name}.json")
    for name, layout in LAYOUTS.items():
        small = layout.replace(size=32, coefficient_count=2, keypoint_shape=(1, 2))
        for recipe, suffix in ((None, ""), (bs.Recipe([STITCH]), "-tiles")):
            path = f"{sys.argv[1]}/{name}{suffix}.json"
            export_for_c(recipe, path, layout=small, score_threshold=0.2)
