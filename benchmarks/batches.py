"""Batches on two threads, raw heads, fusion and Weighted-NMS, each beside what it replaces.

python benchmarks/pipelines.py [CANDIDATES]
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchvision
from ensemble_boxes import weighted_boxes_fusion
from scenes import Scene, generated, read_scenes
from timing import Work, best_seconds, machine, print_table, readable

import boxsieve
from boxsieve import HardNMS, Recipe, SoftNMS

ANCHORS, CLASSES = 8400, 80


def row(name: str, first: float, second: float) -> list[str]:
    return [name, readable(first), readable(second), f"{first / second:.3g}×"]


def compare(name: str, first: Work, second: Work, per: int = 1) -> list[str]:
    seconds = best_seconds({"first": first, "second": second}, budget=0.6)
    return row(name, seconds["first"] / per, seconds["second"] / per)


def threads(scenes: list[Scene]) -> list[list[str]]:
    boxes, scores, labels = zip(*scenes, strict=True)
    rows = []
    for name, stage in ("hard", HardNMS()), ("Soft", SoftNMS()):
        batch = partial(Recipe([stage]).batch, boxes, scores, labels)
        title = f"{name} NMS on a list of {len(scenes)} pictures: one thread, two"
        rows.append(compare(title, partial(batch, threads=1), partial(batch, threads=2)))
    return rows


def yolov8_output(scene: Scene) -> torch.Tensor:
    """The scene's candidates on random anchors, among scores below 0.001."""
    random = np.random.default_rng(0)
    output = random.uniform(0, 1e-4, (4 + CLASSES, ANCHORS)).astype(np.float32)
    anchors = random.permutation(ANCHORS)[: len(scene.boxes)]
    used = slice(len(anchors))
    output[:4, anchors] = boxsieve.box_convert(scene.boxes[used], "xyxy", "cxcywh").T
    labels = 0 if scene.labels is None else scene.labels[used] % CLASSES
    output[4 + labels, anchors] = scene.scores[used]
    return torch.from_numpy(output[None])


def torch_head(output: torch.Tensor, threshold: float, filter_first: bool) -> torch.Tensor:
    """Best class, threshold, ``batched_nms``. Filtering first is the quicker way."""
    rows = output[0].T
    if filter_first:
        rows = rows[output[0, 4:].amax(0) > threshold]
        scores, labels = rows[:, 4:].max(1)
        centred = rows[:, :4]
    else:
        scores, labels = rows[:, 4:].max(1)
        passing = scores > threshold
        centred, scores, labels = rows[passing, :4], scores[passing], labels[passing]
    boxes = torchvision.ops.box_convert(centred, "cxcywh", "xyxy")
    return boxes[torchvision.ops.batched_nms(boxes, scores, labels, 0.5)]


def heads(scenes: list[Scene]) -> list[list[str]]:
    """One output at a time, in the cache as when a network has just written it."""
    outputs, rows = [yolov8_output(scene) for scene in scenes[:10]], []
    for threshold in 0.25, 0.001:
        ways = {
            "torch's max": partial(torch_head, threshold=threshold, filter_first=False),
            "torch's amax first": partial(torch_head, threshold=threshold, filter_first=True),
            "ours": partial(
                boxsieve.postprocess, layout="yolov8", score_threshold=threshold, threads=1
            ),
        }
        seconds: Counter[str] = Counter()
        for output in outputs:
            *theirs, ours = (way(output) for way in ways.values())
            np.testing.assert_allclose([len(each) for each in theirs], len(ours[0]), rtol=0.01)
            seconds.update(best_seconds({n: partial(w, output) for n, w in ways.items()}, 0.03))
        ours = seconds.pop("ours") / len(outputs)
        title = f"YOLOv8 layout, 8,400 × 80, above {threshold}"
        rows += [row(f"{title}: {n}, boxsieve", s / len(outputs), ours) for n, s in seconds.items()]
    return rows


def fusion(scenes: list[Scene]) -> list[str]:
    """Three stand-in models: the hundred best detections from each third of the candidates."""
    pictures = []
    for boxes, scores, labels in scenes[:10]:
        fractions = (boxes - boxes.min()) / np.ptp(boxes)
        recipe = Recipe([HardNMS(), boxsieve.TopK(100)])
        thirds = [slice(first, None, 3) for first in range(3)]
        found = [
            recipe(fractions[rows], scores[rows], None if labels is None else labels[rows])
            for rows in thirds
        ]
        pictures.append(
            [[getattr(f, name) for f in found] for name in ("boxes", "scores", "labels")]
        )
    for models in pictures:
        theirs = weighted_boxes_fusion(*models)[1]
        np.testing.assert_allclose(boxsieve.fuse_boxes(*models).scores, theirs, atol=1e-5)
    functions = weighted_boxes_fusion, boxsieve.fuse_boxes
    each = [lambda f=function: [f(*models) for models in pictures] for function in functions]
    return compare("Fusion of 3 × 100 boxes: ensemble-boxes, boxsieve", *each, per=len(pictures))


def weighted(scenes: list[Scene]) -> list[str]:
    functions = boxsieve.weighted_nms, boxsieve.nms
    each = [lambda f=function: [f(b, s, labels=c) for b, s, c in scenes] for function in functions]
    return compare("boxsieve's Weighted-NMS, its hard NMS", *each, per=len(scenes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="?", type=Path)
    path = parser.parse_args().candidates
    scenes = read_scenes(path) if path else generated(100, 1000, CLASSES)
    torch.set_num_threads(1)
    rows = [*threads(scenes), *heads(scenes), fusion(scenes), weighted(scenes)]
    print_table(machine(), ["work", "first", "second", "ratio"], rows)


if __name__ == "__main__":
    main()
