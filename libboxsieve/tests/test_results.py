"""The library gives the bits that Python gives on this machine, wherever it was built for."""

from dataclasses import replace

import cases
import numpy as np
import pytest
from replay import exported, on_candidates, on_heads, replay

import boxsieve as bs
from boxsieve.boxes.masks import Masks
from boxsieve.heads import LAYOUTS

KERNELS = ["baseline", "avx2", "avx512"]
HEIGHT, WIDTH = cases.SIZE


def compare(pairs):
    """Runs the calls of ``{name: (call, expected)}`` with each build of the kernels."""
    fastest, _ = replay([])
    for kernels in KERNELS[: KERNELS.index(fastest) + 1]:
        ran, results = replay([call for call, _ in pairs.values()], kernels)
        assert ran == kernels
        for (name, (_, expected)), result in zip(pairs.items(), results, strict=True):
            assert "error" not in result, name
            wanted = {
                key: getattr(expected, key) for key in ("boxes", "scores", "labels", "indices")
            }
            wanted["keypoints"] = expected.columns.get("keypoints")
            if isinstance(shapes := expected.shapes, Masks):
                shapes = shapes.to_dense()
            if shapes is not None:
                wanted["rotated" if shapes.ndim == 2 else "masks"] = shapes
            for key, values in wanted.items():
                if values is not None:
                    found = np.frombuffer(result[key] or b"", f"u{values.itemsize}")
                    bits = values.ravel().view(found.dtype)
                    np.testing.assert_array_equal(found, bits, f"{name}, {kernels}: {key}")


@pytest.mark.parametrize(
    ("geometry", "counts"),
    [("upright", [0, 17, 700, 9000]), ("rotated", [0, 17, 700]), ("mask", [0, 40])],
)
def test_every_method_on_candidates(geometry, counts):
    pairs = {}
    for count in counts:
        shapes, scores, labels, more = cases.candidates(geometry, count)
        for name, recipe in cases.recipes(geometry).items():
            if count > 1000 and name != "hard":
                continue
            image = cases.picture() if recipe.uses_image else None
            given = more | ({"models": labels % 2} if name == "fuse" else {})
            boxes, masks = (None, shapes) if geometry == "mask" else (shapes, ())
            call = on_candidates(
                exported(recipe), boxes, scores, labels, image, masks=masks, **given
            )
            expected = recipe(shapes, scores, labels, image, **given)
            if geometry == "mask":
                expected = replace(expected, shapes=None)  # the caller has them
            pairs[f"{name} of {count}"] = call, expected
    compare(pairs)


def test_masks_as_run_lengths():
    dense, scores, labels, _ = cases.candidates("mask", 40)
    recipe = cases.recipes("mask")["soft"]
    edges = [np.flatnonzero(np.diff(mask.T.ravel(), prepend=False)) for mask in dense]
    runs = [(HEIGHT, WIDTH, np.diff(each, prepend=0, append=HEIGHT * WIDTH)) for each in edges]
    call = on_candidates(exported(recipe), None, scores, labels, masks=runs)
    compare({"runs": (call, replace(recipe(dense, scores, labels), shapes=None))})


def test_a_mask_that_stitching_joins():
    masks = np.zeros((2, HEIGHT, WIDTH), bool)
    masks[0, 20:50, 60:120] = masks[1, 20:50, 80:140] = True
    recipe, scores = cases.recipes("mask")["stitch"], np.float32([0.9, 0.8])
    more = {"tiles": np.float32(cases.TILES[:2]), "image_size": cases.SIZE}
    expected = recipe(masks, scores, **more)
    assert expected.boxes.tolist() == [[60, 20, 140, 50]]
    compare(
        {"joined": (on_candidates(exported(recipe), None, scores, masks=masks, **more), expected)}
    )


def test_without_labels_or_with_angles():
    boxes, scores, _, _ = cases.candidates("upright", 200)
    recipes, angles = cases.recipes("upright"), np.linspace(0, 3, 200)
    given = {"baseline": {}, "soft": {}, "tensor": {"angles": angles}}
    compare(
        {
            name: (
                on_candidates(exported(recipes[name]), boxes, scores, **more),
                recipes[name](boxes, scores, **more),
            )
            for name, more in given.items()
        }
    )


def head_pair(layout, outputs, recipe=None, image=None, quantization=None, **options):
    options |= {"layout": layout, "score_threshold": 0.2}
    (expected,) = bs.postprocess(
        tuple(outputs),
        recipe=recipe,
        image_sizes=cases.SIZE,
        images=None if image is None else [image],
        quantization=quantization,
        **options,
    )
    assert len(expected) > 1
    call = on_heads(exported(recipe, **options), outputs, cases.SIZE, image, quantization or (0, 0))
    return call, expected


def test_every_named_layout():
    compare({name: head_pair(*cases.raw_outputs(name)) for name in LAYOUTS})


def test_recipes_and_options_on_heads():
    layout, outputs = cases.raw_outputs("yolov8")
    upright = cases.recipes("upright")
    masks, (table, prototypes) = cases.raw_outputs("yolov8-seg")
    last = np.ascontiguousarray(prototypes.transpose(0, 2, 3, 1))
    compare(
        {
            "tuned": head_pair(layout, outputs, upright["tuned"]),
            "pixels": head_pair(layout, outputs, upright["tensor"], cases.picture()),
            "cut": head_pair(
                layout, outputs, bs.Recipe([bs.HardNMS()]).cut({1: 0.4, "default": 0.6})
            ),
            "soft cut": head_pair(layout, outputs, upright["soft"].cut(0.5)),
            "multi-label": head_pair(layout, outputs, multi_label=True),
            "stretch": head_pair(layout.replace(padding="stretch"), outputs),
            "strides": head_pair(layout, [np.asfortranarray(outputs[0])]),
            "half": head_pair(layout, [np.float16(outputs[0])]),
            "by masks": head_pair(masks, [table, prototypes], cases.recipes("mask")["soft"]),
            "channels last": head_pair(masks, [table, last]),
        }
    )


@pytest.mark.parametrize(("dtype", "zero"), [("int8", -128), ("uint8", 3), ("int16", -7)])
def test_integer_heads(dtype, zero):
    layout, (output,) = cases.raw_outputs("yolov8", classes=80)
    output[:, :4] /= 64
    layout, outputs = layout.replace(fractions=True), [(np.rint(output * 250) + zero).astype(dtype)]
    compare(
        {
            "in the call": head_pair(layout, outputs, quantization=(1 / 250, zero)),
            "in the file": head_pair(layout.replace(quantization=(1 / 250, zero)), outputs),
        }
    )


def stitched(layout, outputs_of_tiles):
    """By hand: each tile's candidates, moved into the picture, then the recipe."""
    parts, tiles = [], []
    for (x1, y1, x2, y2), outputs in outputs_of_tiles.items():
        options = {"score_threshold": 0.2, "image_sizes": (y2 - y1, x2 - x1)}
        (found,) = bs.postprocess(tuple(outputs), layout=layout, recipe=bs.Recipe([]), **options)
        shapes, columns = found.shapes, dict(found.columns)
        if layout.geometry == "mask":
            shapes = np.pad(shapes, [(0, 0), (y1, HEIGHT - y2), (x1, WIDTH - x2)])
        elif layout.geometry == "rotated":
            shapes = shapes + np.float32([x1, y1, 0, 0, 0])
        if columns:
            columns["keypoints"] = columns["keypoints"] + np.float32([x1, y1, 0])
        boxes = found.boxes + np.float32([x1, y1, x1, y1])
        parts.append(replace(found, boxes=boxes, shapes=shapes, columns=columns))
        tiles += [(x1, y1, x2, y2)] * len(found)
    found = bs.Detections.concat(parts)
    kept = bs.Recipe([cases.STITCH], geometry=layout.geometry)(
        found.boxes if found.shapes is None else found.shapes,
        found.scores,
        found.labels,
        tiles=np.float32(tiles),
        image_size=cases.SIZE,
    )
    rest = found.take(kept.indices)
    shapes = rest.shapes if kept.shapes is None else kept.shapes
    return replace(kept, indices=rest.indices, shapes=shapes, columns=rest.columns)


@pytest.mark.parametrize("name", ["yolov8", "yolov8-obb", "yolov8-pose", "yolov8-seg"])
def test_the_heads_of_tiles(name):
    layout, _ = cases.raw_outputs(name)
    tiles = {tile: cases.raw_outputs(name, seed)[1] for seed, tile in enumerate(cases.TILES)}
    file = exported(bs.Recipe([cases.STITCH]), layout=layout, score_threshold=0.2)
    compare({name: (on_heads(file, tiles, cases.SIZE), stitched(layout, tiles))})


def test_threads_share_a_recipe():
    call, expected = head_pair(*cases.raw_outputs("yolov8", side=320), cases.TUNED)
    compare({"threads": (call | {"threads": 8}, expected)})
