"""``boxsieve apply`` on a large file of each format, beside ``json.load``. Needs Linux or macOS.

The file repeats a set's pictures under new ids, or is generated to resemble a COCO validation run.
"""

import gzip
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import cycle, groupby
from operator import itemgetter
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import NamedTuple

import numpy as np
from scenes import Sources
from timing import Row

ROWS = 500_000
JSON_LOAD = "import json, sys; json.load(open(sys.argv[1]))"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def generated_pictures() -> Iterator[list[dict]]:
    """A thousand candidates a picture, in clusters around objects of 80 classes."""
    rng = np.random.default_rng(0)
    for _ in range(100):
        objects = np.hstack([rng.uniform(0, 500, (150, 2)), rng.uniform(10, 200, (150, 2))])
        owners = rng.integers(150, size=1000)
        boxes = objects[owners] + rng.normal(0, 0.1, (1000, 4)) * objects[owners][:, [2, 3, 2, 3]]
        labels, scores = rng.integers(1, 81, 150)[owners], 0.001 + 0.99 * rng.random(1000) ** 8
        yield [
            {"category_id": label, "bbox": box, "score": score}
            for label, box, score in zip(
                labels.tolist(), boxes.round(2).tolist(), scores.round(6).tolist(), strict=True
            )
        ]


def pictures_of(path: Path) -> Iterator[list[dict]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        for _, rows in groupby(json.load(file), key=itemgetter("image_id")):
            yield [{key: row[key] for key in ("category_id", "bbox", "score")} for row in rows]


def write_results(path: Path, rows: int, source: Path | None) -> None:
    pictures = [
        [json.dumps(row, separators=(",", ":"))[1:] for row in picture]
        for picture in (pictures_of(source) if source else generated_pictures())
    ]
    with path.open("w") as file:
        for image_id, picture in enumerate(cycle(pictures)):
            if rows <= 0:
                break
            file.write("," if image_id else "[")
            file.write(",".join(f'{{"image_id":{image_id},{row}' for row in picture[:rows]))
            rows -= len(picture)
        file.write("]")


def write_others(path: Path) -> None:
    """The same candidates as CSV, and as YOLO text with the digits that ultralytics writes."""
    from boxsieve.formats import read_candidates, write_boxes

    found = read_candidates(path)
    write_boxes(path.with_suffix(".csv"), found)
    starts, ends = np.hsplit(found.boxes / found.boxes.max(), 2)
    table = np.column_stack([found.labels, (starts + ends) / 2, ends - starts, found.scores])
    path.with_suffix("").mkdir()
    for position, picture in enumerate(found.pictures):
        np.savetxt(path.with_suffix("") / f"{picture.id}.txt", table[found.rows(position)], "%g")


def measure(*arguments: object) -> Cost:
    start = time.perf_counter()
    with Popen([sys.executable, *map(str, arguments)], stdout=DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes)


def best_of_two(*arguments: object) -> Cost:
    return min(measure(*arguments) for _ in range(2))


def cost_row(title: str, ours: Cost, peer: str, theirs: Cost) -> Row:
    title, peer = f"{title}, in {ours.megabytes:,.0f} MB", f"{peer}, in {theirs.megabytes:,.0f} MB"
    return Row(title, peer, theirs.seconds, ours.seconds)


def run_apart(function: Callable[..., None], *arguments: object) -> None:
    """A child's peak memory starts at its parent's, so this process has to stay small."""
    process = multiprocessing.Process(target=function, args=arguments)
    process.start()
    process.join()


def rows(sources: Sources) -> Iterator[Row]:
    source = sources.files("everyday", "test")[0] if sources.is_shared("everyday") else None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "candidates.json")
        run_apart(write_results, path, ROWS, source)
        run_apart(write_others, path)

        def apply(suffix: str) -> Cost:
            command = "-m", "boxsieve", "apply", path.with_suffix(suffix), "--method=hard"
            outputs = (Path(folder, f"detections{turn}{suffix}") for turn in range(4))
            return min(measure(*command, "--threads=1", "-o", output) for output in outputs)

        as_json, loading = apply(".json"), best_of_two("-c", JSON_LOAD, path)
        yield cost_row(f"{ROWS:,} rows of COCO results", as_json, "`json.load` alone", loading)
        for name, suffix in ("CSV", ".csv"), ("YOLO text", ""):
            yield cost_row(f"the same as {name}", apply(suffix), "ours on COCO results", as_json)
