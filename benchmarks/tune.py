"""Measure ``boxsieve tune``: its gain on held-back pictures, its time and its memory.

    python benchmarks/tune.py FOLDER... [--only gain|speed|large] [--rows 5000000]

A folder holds ``tune`` and ``test`` splits, each as SPLIT.candidates.json.gz and SPLIT.truth.json
in COCO's form. The large run repeats the first folder's ``tune`` pictures under new ids.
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
from files import Cost, measure, write_results
from scenes import read_scenes
from timing import best_seconds, machine, print_table, readable

from boxsieve import HardNMS, Recipe
from boxsieve.evaluate import average_precision
from boxsieve.formats import read_pair

PLAIN = Recipe([HardNMS(0.5)])


def files_of(folder: Path, split: str) -> tuple[Path, Path]:
    return folder / f"{split}.candidates.json.gz", folder / f"{split}.truth.json"


def run_tune(candidates: Path, truth: Path, output: Path) -> Cost:
    return measure("-m", "boxsieve", "tune", candidates, "--truth", truth, "-o", output)


def cost_cells(cost: Cost) -> list[str]:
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


def gain_row(folder: Path, output: Path) -> tuple[list[str], float]:
    recipe = Recipe.load(output / "recipe.json")
    path = files_of(folder, "test")[0]
    candidates, truth = read_pair(*files_of(folder, "test"))
    before, after = (
        100 * average_precision(each.apply(candidates)[0], truth).ap for each in (PLAIN, recipe)
    )
    scenes, tensors = read_scenes(path), torchvision_calls(path)
    torchvision_nms(*tensors[0])  # its import isn't timed
    seconds = best_seconds(
        {
            "recipe": lambda: [recipe(*scene) for scene in scenes],
            "torchvision": lambda: [torchvision_nms(*each) for each in tensors],
        }
    )
    stages = " → ".join(stage.name for stage in recipe.stages)
    figures = [f"{before:.2f}", f"{after:.2f}", f"{after - before:+.2f}"]
    times = [readable(total / len(scenes)) for total in seconds.values()]
    return [folder.name, stages, *figures, *times], after - before


def trial_row(folder: Path) -> list[str]:
    """Hard NMS at 0.5 on every picture, then its AP, each side with its inputs made ready."""
    from boxsieve.tune.scene import HIDDEN_SETS, Scene
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    from boxsieve.tune.goals import AveragePrecision
    from boxsieve.tune.groups import find_groups

    candidates, truth = read_pair(*files_of(folder, "tune"))
    scene = Scene(candidates, truth, find_groups(truth), threads=1)
    goal, weights = AveragePrecision(scene), np.vstack([scene.weights(h) for h in HIDDEN_SETS])
    tensors = torchvision_calls(files_of(folder, "tune")[0])
    ids = np.array([picture.id for picture in truth.pictures])[candidates.picture_of_row()]
    sides = candidates.boxes[:, 2:] - candidates.boxes[:, :2]
    table = np.column_stack(
        [ids, candidates.boxes[:, :2], sides, candidates.scores, candidates.labels]
    )

    def ours() -> float:
        return goal.merit(goal.rank(scene.run(PLAIN.stages)), weights)[0]

    def theirs() -> float:
        starts = np.unique(candidates.offsets)[:-1]
        kept = [torchvision_nms(*t).numpy() + at for t, at in zip(tensors, starts, strict=True)]
        evaluator = COCOeval(known, known.loadRes(table[np.concatenate(kept)]), "bbox")
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
        return evaluator.stats[0]

    with contextlib.redirect_stdout(io.StringIO()):
        known = COCO(files_of(folder, "tune")[1])
        known.dataset.setdefault("info", {})
        if abs(ours() - theirs()) > 1e-4:
            raise SystemExit(f"{folder}: the two APs differ")
        seconds = best_seconds({"ours": ours, "theirs": theirs})
    ratio = seconds["theirs"] / seconds["ours"]
    return [folder.name, *map(readable, seconds.values()), f"{ratio:.0f}×"]


def write_large(folder: Path, rows: int, candidates: Path, truth: Path) -> None:
    source, labels = files_of(folder, "tune")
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", choices=("gain", "speed", "large"))
    parser.add_argument("--rows", type=int, default=5_000_000)
    options = parser.parse_args()
    costs = ["time, s", "CPU time, s", "peak memory, MB"]
    print(machine())
    # A child's peak memory starts at its parent's, so the runs come before torch is loaded.
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if options.only in (None, "large"):
            files = scratch / "candidates.json", scratch / "truth.json"
            arguments = (options.folders[0], options.rows, *files)
            writer = multiprocessing.Process(target=write_large, args=arguments)
            writer.start()
            writer.join()
            row = [f"{options.rows:,}", *cost_cells(run_tune(*files, scratch / "large"))]
            print_table("A large run", ["candidates", *costs], [row])
        if options.only in (None, "gain"):
            outputs = {folder: scratch / str(i) for i, folder in enumerate(options.folders)}
            rows = [
                [folder.name, *cost_cells(run_tune(*files_of(folder, "tune"), output))]
                for folder, output in outputs.items()
            ]
            print_table("A default run on tune", ["set", *costs], rows)
            rows, gains = zip(*(gain_row(*pair) for pair in outputs.items()), strict=True)
            header = ["set", "recipe", "plain AP", "AP", "gain", "a picture", "torchvision's NMS"]
            print_table(f"On test: a mean gain of {np.mean(gains):.2f} AP", header, list(rows))
    if options.only in (None, "speed"):
        header = ["set", "boxsieve", "torchvision and pycocotools", "ratio"]
        print_table("One trial", header, [trial_row(folder) for folder in options.folders])


if __name__ == "__main__":
    main()
