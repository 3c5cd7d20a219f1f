"""Raw heads in every type and order, and masks from prototypes, each beside what it replaces.

python benchmarks/heads.py [CANDIDATES]

The masks' peer is ultralytics, which must be installed.
"""

import argparse
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
import torchvision
from scenes import Scene, generated, read_scenes
from timing import Work, best_seconds, machine, print_table, readable

import boxsieve
from boxsieve.heads import Preparation, masks_of

ANCHORS, CLASSES, SIDE = 8400, 80, 640
SCALE, ZERO_POINT = 1 / 255, -128

# What is timed, the peer's name, the peer and boxsieve.
Contest = tuple[str, str, Work, Work]


def yolov8_output(scene: Scene) -> np.ndarray:
    """The scene's candidates on random anchors, among scores below 0.001."""
    random = np.random.default_rng(0)
    output = random.uniform(0, 1e-4, (4 + CLASSES, ANCHORS)).astype(np.float32)
    anchors = random.permutation(ANCHORS)[: len(scene.boxes)]
    used = slice(len(anchors))
    output[:4, anchors] = boxsieve.box_convert(scene.boxes[used], "xyxy", "cxcywh").T
    labels = 0 if scene.labels is None else scene.labels[used] % CLASSES
    output[4 + labels, anchors] = scene.scores[used]
    return output[None]


def by_torch(output: np.ndarray, threshold: float) -> torch.Tensor:
    """Filtering by ``amax`` first is torch's quickest way."""
    head = torch.from_numpy(output)[0]
    rows = head.T[head[4:].amax(0) > threshold].float()
    scores, labels = rows[:, 4:].max(1)
    boxes = torchvision.ops.box_convert(rows[:, :4], "cxcywh", "xyxy")
    return boxes[torchvision.ops.batched_nms(boxes, scores, labels, 0.5)]


def by_opencv(integers: np.ndarray, threshold: float) -> np.ndarray:
    head = (integers[0].astype(np.float32) - ZERO_POINT) * np.float32(SCALE)
    rows = head.T[head[4:].max(0) > threshold]
    boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]]) * SIDE
    scores, labels = rows[:, 4:].max(1), rows[:, 4:].argmax(1)
    return boxes[list(cv2.dnn.NMSBoxesBatched(boxes, scores, labels, threshold, 0.5))]


def heads(scene: Scene) -> Iterator[Contest]:
    """One output at a time, in the cache as when a network has just written it."""
    output = yolov8_output(scene)
    forms = {
        "float32": output,
        "float16": output.astype(np.float16),
        "a transposed view": np.ascontiguousarray(output.swapaxes(1, 2)).swapaxes(1, 2),
    }
    shares = np.concatenate([output[:, :4] / SIDE, output[:, 4:]], 1).clip(0, 1)
    integers = np.round(shares / SCALE + ZERO_POINT).astype(np.int8)
    for threshold in 0.25, 0.001:
        ours = partial(boxsieve.postprocess, layout="yolov8", score_threshold=threshold, threads=1)
        title = f"YOLOv8 head, 8,400 × 80, above {threshold}"
        for name, form in forms.items():
            theirs = partial(by_torch, form, threshold)
            np.testing.assert_allclose(len(ours(form)[0]), len(theirs()), rtol=0.02)
            yield f"{title}, {name}", "torch", theirs, partial(ours, form)
        options = {"fractions": True, "quantization": (SCALE, ZERO_POINT), "input_size": SIDE}
        theirs, own = partial(by_opencv, integers, threshold), partial(ours, integers, **options)
        np.testing.assert_allclose(len(own()[0]), len(theirs()), rtol=0.02)
        yield f"{title}, int8", "NumPy and OpenCV", theirs, own


def masks() -> Iterator[Contest]:
    """Boxes with sides of 30 to 300 pixels."""
    os.environ["YOLO_OFFLINE"] = "1"
    from ultralytics.utils.ops import process_mask

    random, letterbox = np.random.default_rng(0), Preparation().letterbox(SIDE, SIDE)
    prototypes = random.normal(size=(32, 20, 20)).astype(np.float32).repeat(8, 1).repeat(8, 2)
    for count in 100, 300:
        coefficients = random.normal(size=(count, 32)).astype(np.float32)
        sides = random.uniform(30, 300, (count, 2))
        corners = random.uniform(0, SIDE - sides)
        arrays = prototypes, coefficients, np.float32(np.hstack([corners, corners + sides]))
        theirs = partial(process_mask, *map(torch.from_numpy, arrays), (SIDE, SIDE), upsample=True)
        assert (theirs().numpy() != masks_of(*arrays, letterbox)).mean() < 1e-6
        for form in "dense", "rle":
            ours = partial(masks_of, *arrays, letterbox, form)
            yield f"{count} masks at 640 × 640, {form}", "process_mask", theirs, ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="?", type=Path)
    path = parser.parse_args().candidates
    scenes = read_scenes(path) if path else generated(1, 1000, CLASSES)
    typical = sorted(scenes, key=lambda scene: len(scene.boxes))[len(scenes) // 2]
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    rows = []
    for work, peer, *ways in (*heads(typical), *masks()):
        # Not by turns: a virtual machine takes back idle memory, and is slow to return it.
        theirs, ours = (best_seconds({work: way}, 0.8)[work] for way in ways)
        rows.append([work, peer, readable(theirs), readable(ours), f"{theirs / ours:.3g}×"])
    print_table(machine(), ["work", "peer", "its time", "boxsieve", "ratio"], rows)


if __name__ == "__main__":
    main()
