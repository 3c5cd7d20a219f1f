"""Stitching beside the merging of SAHI and supervision. run.py times it, and this gives the AP.

python benchmarks/tiles.py DATA

DATA has folders of tiled candidates, each with tune and test splits.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import supervision
from sahi.postprocess import combine
from sahi.prediction import ObjectPrediction
from scenes import Sources
from timing import Row, in_turn, print_table, race

import boxsieve
from boxsieve import Detections, HardNMS, Recipe, Stitch
from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.evaluate import evaluate
from boxsieve.formats import read_pair
from boxsieve.inference import Slicer

# The folder, whether its pass over the whole picture is used, and the detections that count.
SETS = {
    "shelves_tiled": ("shelves_tiled", True, 300),
    "vehicles_tiled": ("vehicles_tiled", True, 100),
    "the same, tiles alone": ("vehicles_tiled", False, 100),
}
SAHI = {
    "GREEDYNMM": combine.GreedyNMMPostprocess,
    "NMM": combine.NMMPostprocess,
    "NMS": combine.NMSPostprocess,
}
MATCHES = list(product(("IOU", "IOS"), (0.3, 0.5, 0.7, 0.9)))

Merge = Callable[[Detections], tuple[Any, Any, Any]]


def as_sahi(found: Detections) -> list[ObjectPrediction]:
    rows = zip(found.boxes.clip(0).tolist(), found.scores, found.labels.tolist(), strict=True)
    return [ObjectPrediction(box, label, str(label), score=score) for box, score, label in rows]


def by_sahi(method: str, metric: str, threshold: float, found: Detections) -> tuple[Any, ...]:
    merged = SAHI[method](threshold, metric, class_agnostic=False)(as_sahi(found))
    rows = ((each.bbox.to_xyxy(), each.score.value, each.category.id) for each in merged)
    return tuple(zip(*rows, strict=True))


def by_supervision(
    method: str, metric: str, threshold: float, found: Detections
) -> tuple[Any, ...]:
    theirs = supervision.Detections(found.boxes, confidence=found.scores, class_id=found.labels)
    merged = getattr(theirs, method)(threshold, overlap_metric=supervision.OverlapMetric(metric))
    return merged.xyxy, merged.confidence, merged.class_id


def after_each_tiles_nms(boxes: Any, scores: Any, labels: Any, tiles: Any) -> Detections:
    """What a detector hands to a slicer."""
    groups = np.unique(np.c_[labels, tiles], axis=0, return_inverse=True)[1].ravel()
    rows = boxsieve.nms(boxes, scores, 0.5, labels=groups)
    return Detections(boxes[rows], scores[rows], labels[rows], rows, None, {"tile": tiles[rows]})


class Split:
    def __init__(self, data: Path, name: str, split: str) -> None:
        folder, with_whole, self.most = SETS[name]
        files = (data / folder / f"{split}.{end}" for end in ("candidates.json.gz", "truth.json"))
        self.candidates: ScoredBoxes
        self.truth: Truth
        self.candidates, self.truth = read_pair(*files)
        if not with_whole:
            whole = np.array([[0, 0, each.width, each.height] for each in self.truth.pictures])
            tiles = self.candidates.columns["tile"]
            is_part = (tiles != whole[self.candidates.picture_of_row()]).any(axis=1)
            self.candidates = self.candidates.select(is_part)
        found = self.candidates
        columns = found.boxes, found.scores, found.labels, found.columns["tile"]
        self.pictures = [
            after_each_tiles_nms(*(column[found.rows(i)] for column in columns))
            for i in range(len(found.pictures))
        ]

    def ap(self, detections: ScoredBoxes) -> float:
        return 100 * evaluate(detections, self.truth, max_detections=self.most).ap

    def ap_of_merge(self, merge: Merge) -> float:
        merged = [merge(each) for each in self.pictures if len(each)]
        counts = np.zeros(len(self.pictures) + 1, np.int64)
        counts[1:][[len(each) > 0 for each in self.pictures]] = [len(each[1]) for each in merged]
        boxes, scores, labels = map(np.concatenate, zip(*merged, strict=True))
        columns = {"boxes": boxes.astype(float), "scores": scores, "labels": labels}
        return self.ap(replace(self.candidates, offsets=counts.cumsum(), columns={}, **columns))


def accuracy(data: Path, name: str) -> list[str]:
    tune, test = Split(data, name, "tune"), Split(data, name, "test")
    hard = test.ap(Recipe([HardNMS()]).apply(test.candidates)[0])
    row = [name, f"{hard:.1f}"]
    for merge, methods in (by_sahi, SAHI), (by_supervision, ("with_nms", "with_nmm")):
        settings = [(method, *match) for method in methods for match in MATCHES]
        best = max(settings, key=lambda each, merge=merge: tune.ap_of_merge(partial(merge, *each)))
        gain = test.ap_of_merge(partial(merge, *best)) - hard
        row.append(f"{gain:+.1f} ({' '.join(map(str, best))})")
    return [*row, f"{test.ap(Recipe([Stitch()]).apply(test.candidates)[0]) - hard:+.1f}"]


def survey(count: int) -> Detections:
    """About this many detections of one large picture, from tiles of 640 that share a fifth."""
    random = np.random.default_rng(0)
    objects, step = int(count / 1.75), 512
    across = max(2, round(np.sqrt(objects / 30)))
    corners = random.uniform(0, across * step, (objects, 2))
    boxes = np.hstack([corners, corners + random.uniform(20, 100, (objects, 2))])
    starts = (corners // step + np.array(list(product((-1, 0, 1), repeat=2)))[:, None]) * step
    tiles = np.concatenate([starts, starts + 640], axis=2)
    parts = boxes + random.normal(0, 1, tiles.shape)
    parts = parts.clip(np.tile(starts, 2), np.tile(starts + 640, 2))
    seen = ((parts[..., 2:] - parts[..., :2] > 3) & (starts >= 0)).all(axis=2)
    scores, rows = random.uniform(0.1, 1, seen.sum()), np.arange(seen.sum())
    columns = {"tile": tiles[seen].astype(np.float32)}
    return Detections(np.float32(parts[seen]), np.float32(scores), rows * 0, rows, None, columns)


def slicing() -> Row:
    """A detector that takes no time shows what the slicers themselves cost."""
    picture = np.random.default_rng(0).integers(0, 256, (4000, 4000, 3), np.uint8)
    corners = np.random.default_rng(0).uniform(0, 600, (50, 2))
    boxes = np.hstack([corners, corners + 30])
    scores, labels = np.linspace(0.3, 1, 50), np.zeros(50, int)
    ours = Slicer(lambda _: (boxes, scores, labels), 640, overlap=128, whole=False)
    theirs = supervision.InferenceSlicer(
        lambda _: supervision.Detections(boxes.copy(), confidence=scores, class_id=labels), 640, 128
    )
    title = "`Slicer` without its detector, 64 tiles of 50 boxes"
    return race(title, partial(ours, picture), {"supervision": partial(theirs, picture)})


def rows(_: Sources) -> Iterator[Row]:
    def ours(found: Detections) -> Callable[[], object]:
        return partial(boxsieve.stitch, found.boxes, found.scores, tiles=found.columns["tile"])

    for count in 1000, 20_000:
        found = survey(count)
        greedy = partial(SAHI["GREEDYNMM"](0.5, "IOS"), as_sahi(found))
        greedy()  # it compiles itself at its first call
        yield race(f"`stitch`, {len(found):,} boxes", ours(found), {"SAHI's greedy merge": greedy})
    many, tenths = survey(1_000_000), in_turn([ours(survey(100_000))] * 10)
    yield race(f"`stitch`, {len(many):,} boxes", ours(many), {"ten times a tenth": tenths})
    yield slicing()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    header = ["AP on test", "hard NMS", "SAHI", "supervision", "stitch"]
    table = [accuracy(data, name) for name in SETS]
    print_table("Gains over hard NMS, with settings chosen on tune", header, table)


if __name__ == "__main__":
    main()
