"""Measure the time and memory of ``boxsieve tune``. tune_claims.py measures its gains.

    python benchmarks/tune.py FOLDER... [--only runs|trial|classes|large] [--rows 5000000]

A folder holds tune.candidates.json.gz and tune.truth.json in COCO's form. The large run repeats
the first folder's pictures under new ids.
"""

import argparse
import contextlib
import gzip
import io
import json
import multiprocessing
import tempfile
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import numpy as np
from files import measure, write_results
from scenes import read_scenes
from timing import best_seconds, machine, print_table, readable

from boxsieve.formats import read_pair


def files_of(folder: Path) -> tuple[Path, Path]:
    return folder / "tune.candidates.json.gz", folder / "tune.truth.json"


def run_tune(candidates: Path, truth: Path, output: Path) -> list[str]:
    cost = measure("-m", "boxsieve", "tune", candidates, "--truth", truth, "-o", output)
    return [f"{cost.seconds:.0f}", f"{cost.cpu_seconds:.0f}", f"{cost.megabytes:.0f}"]


def torchvision_calls(path: Path) -> list[tuple]:
    import torch

    torch.set_num_threads(1)
    return [
        (
            torch.from_numpy(scene.boxes),
            torch.from_numpy(scene.scores),
            None if scene.labels is None else torch.from_numpy(scene.labels),
        )
        for scene in read_scenes(path)
    ]


def torchvision_nms(boxes: object, scores: object, labels: object) -> object:
    from torchvision.ops import batched_nms, nms

    return nms(boxes, scores, 0.5) if labels is None else batched_nms(boxes, scores, labels, 0.5)


def trial_row(folder: Path) -> list[str]:
    """Hard NMS at 0.5 on every picture, then its AP, each side with its inputs made ready."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    from boxsieve.tune.goals import AveragePrecision
    from boxsieve.tune.groups import find_groups
    from boxsieve.tune.tuning_set import PLAIN, TuningSet

    candidates, truth = read_pair(*files_of(folder))
    data = TuningSet(candidates, truth, find_groups(truth).numbers, threads=1)
    goal = AveragePrecision(data)
    tensors = torchvision_calls(files_of(folder)[0])
    ids = np.array([picture.id for picture in truth.pictures])[candidates.picture_of_row()]
    sides = candidates.boxes[:, 2:] - candidates.boxes[:, :2]
    table = np.column_stack(
        [ids, candidates.boxes[:, :2], sides, candidates.scores, candidates.labels]
    )

    def ours() -> float:
        return goal.merit(goal.rank(data.run(PLAIN)), data.hidden_weights)[0]

    def theirs() -> float:
        starts = np.unique(candidates.offsets)[:-1]
        kept = [torchvision_nms(*t).numpy() + at for t, at in zip(tensors, starts, strict=True)]
        evaluator = COCOeval(known, known.loadRes(table[np.concatenate(kept)]), "bbox")
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
        return evaluator.stats[0]

    with contextlib.redirect_stdout(io.StringIO()):
        known = COCO(files_of(folder)[1])
        known.dataset.setdefault("info", {})
        if abs(ours() - theirs()) > 1e-4:
            raise SystemExit(f"{folder}: the two APs differ")
        seconds = best_seconds({"ours": ours, "theirs": theirs})
    ratio = seconds["theirs"] / seconds["ours"]
    return [folder.name, *map(readable, seconds.values()), f"{ratio:.0f}×"]


def write_large(folder: Path, rows: int, candidates: Path, truth: Path) -> None:
    source, labels = files_of(folder)
    write_results(candidates, rows, source)
    content = json.loads(labels.read_bytes())
    counts, targets = defaultdict(int), defaultdict(list)
    for row in json.loads(gzip.decompress(source.read_bytes())):
        counts[row["image_id"]] += 1
    for annotation in content["annotations"]:
        targets[annotation["image_id"]].append(annotation)
    images, annotations = [], []
    for new_id, old_id in enumerate(cycle(counts)):
        if rows <= 0:
            break
        rows -= counts[old_id]
        images.append({"id": new_id, "file_name": f"{new_id}.jpg"})
        for annotation in targets[old_id]:
            annotations.append(annotation | {"id": len(annotations) + 1, "image_id": new_id})
    truth.write_text(json.dumps(content | {"images": images, "annotations": annotations}))


def write_classes(candidates: Path, truth: Path) -> None:
    """1,200 classes, each with some of 8,000 targets in 400 pictures, and 40,000 candidates."""
    random = np.random.default_rng(0)
    boxes = random.uniform([0, 0, 30, 30], [900, 600, 120, 120], (8000, 4))
    targets = [
        {"id": row + 1, "image_id": row // 20, "category_id": int(label), "bbox": box.tolist()}
        for row, (box, label) in enumerate(
            zip(boxes, random.integers(1200, size=8000), strict=True)
        )
    ]
    found = [
        each | {"bbox": random.normal(each["bbox"], 4).tolist(), "score": random.random()}
        for each in targets
        for _ in range(5)
    ]
    images = [{"id": number, "width": 1024, "height": 768} for number in range(400)]
    classes = [{"id": label, "name": f"class {label}"} for label in range(1200)]
    candidates.write_text(json.dumps(found))
    truth.write_text(json.dumps({"images": images, "categories": classes, "annotations": targets}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", choices=("runs", "trial", "classes", "large"), action="append")
    parser.add_argument("--rows", type=int, default=5_000_000)
    options = parser.parse_args()
    parts = options.only or ("runs", "trial", "classes", "large")
    print(machine())
    # A child's peak memory starts at its parent's, so the runs come before torch is loaded.
    with tempfile.TemporaryDirectory() as name:
        scratch, rows = Path(name), []
        files = scratch / "candidates.json", scratch / "truth.json"
        for number, folder in enumerate(options.folders if "runs" in parts else ()):
            rows.append([folder.name, *run_tune(*files_of(folder), scratch / str(number))])
        if "classes" in parts:
            write_classes(*files)
            rows.append(["1,200 classes", *run_tune(*files, scratch / "classes")])
        if "large" in parts:
            arguments = (options.folders[0], options.rows, *files)
            writer = multiprocessing.Process(target=write_large, args=arguments)
            writer.start()
            writer.join()
            rows.append([f"{options.rows:,} candidates", *run_tune(*files, scratch / "large")])
        print_table("A default run", ["set", "time, s", "CPU time, s", "peak memory, MB"], rows)
    if "trial" in parts:
        header = ["set", "boxsieve", "torchvision and pycocotools", "ratio"]
        print_table("One trial", header, [trial_row(folder) for folder in options.folders])


if __name__ == "__main__":
    main()
