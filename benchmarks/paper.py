"""The paper's two tables, on the demo's drawn rolls, which have its premise of one fixed shape.

    python benchmarks/paper.py BACKGROUNDS OUTPUT [losses generations]

Every model learns from twelve cut-outs pasted on the photographs in BACKGROUNDS. The ellipse and
the recipe are fitted to 60 drawn pictures, and 200 others are scored. Finished training is kept.
The generations need ultralytics and polars.
"""

import argparse
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from detector import boxsieve, spread
from timing import print_table

from boxsieve import HardNMS, Recipe
from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.demo.files import write_files
from boxsieve.demo.scenes import roll_set
from boxsieve.evaluate import average_precision
from boxsieve.evaluate.matching import match_boxes
from boxsieve.formats import align, read_truth
from boxsieve.inference import Predictor
from boxsieve.models import load_model
from boxsieve.pictures import load_picture
from boxsieve.tune import tune

LOSSES, SEEDS, STEPS, LOSS_SCALE = ("diou", "ciou", "ratio"), 3, 400, 0.83
PASTING = "--blend=0.5", "--texture=0.5", "--stretch=0.58"
GENERATIONS = ("yolov3-tiny", "yolov5n", "yolo11n")
RECALL, SCALE, TILE, INPUT = 0.95, 0.5, 128, (192, 256)
HEADER = ["NMS", "AP50", "AP", f"false boxes at recall {RECALL}", "frames a second"]

Figures = dict[str, list[float]]


def false_boxes_at_recall(detections: ScoredBoxes, truth: Truth) -> float:
    """On all pictures together. NaN if no threshold finds so many."""
    matches, order = match_boxes(detections, truth), np.argsort(-detections.scores, kind="stable")
    enough = np.cumsum(matches.hit[order]) >= RECALL * len(matches.missed)
    return np.cumsum(matches.false[order])[enough][0] if enough.any() else np.nan


def compare(path: Path, rolls: Path) -> Figures:
    """One model under each recipe, which is charged the time that the candidates took."""
    predictor, pairs = Predictor(load_model(path, score_threshold=0.001)), []
    for split in ("tune", "test"):
        truth, seconds = read_truth(rolls / split / "truth.json"), []
        advance = lambda each, seconds=seconds: seconds.append(each.seconds)  # noqa: E731
        pairs.append(align(predictor.predict(truth, candidates=True, advance=advance), truth))
    known, (candidates, truth) = pairs
    ellipse = tune(*known, load_image=load_picture, trials=1, choose="Anisotropic NMS")
    recipes = {
        "hard": Recipe([HardNMS(0.5)]),
        "anisotropic, fitted": ellipse.recipe,
        "tuned": tune(*known, load_image=load_picture, trials=100).recipe,
    }
    pixels, figures = {picture.id: load_picture(picture) for picture in truth.pictures}, {}
    for name, recipe in recipes.items():
        began = time.perf_counter()
        found, _ = recipe.apply(candidates, load_image=lambda each: pixels[each.id], threads=1)
        rate = 1 / (np.median(seconds) + (time.perf_counter() - began) / len(pixels))
        scored = average_precision(found, truth)
        false = false_boxes_at_recall(found, truth)
        figures[name] = [100 * scored.ap50, 100 * scored.ap, false, rate]
        print(path, recipe, *np.round(figures[name], 1), flush=True)
    return figures


def rows_of(title: str, runs: list[Figures]) -> list[list[str]]:
    columns = {name: zip(*(run[name] for run in runs), strict=True) for name in runs[0]}
    return [[title, name, *map(spread, each)] for name, each in columns.items()]


def losses(rolls: Path, backgrounds: Path, output: Path) -> None:
    boxsieve(
        *("ablate", rolls / "examples/truth.json", "--backgrounds", backgrounds, "-o", output),
        *("--test", rolls / "test/truth.json", f"--steps={STEPS}", f"--seeds={SEEDS}"),
        *(f"--scale={LOSS_SCALE}", f"--tile={TILE}", *PASTING),
    )
    rows = []
    for loss in LOSSES:
        rows += rows_of(loss, [compare(output / f"{loss}-{seed}", rolls) for seed in range(SEEDS)])
    print_table("Box losses", ["loss", *HEADER], rows)


def generations(rolls: Path, backgrounds: Path, output: Path) -> None:
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}  # and so no telemetry
    from ultralytics import YOLO

    boxsieve(
        *("synth", rolls / "examples/truth.json", "--backgrounds", backgrounds),
        *("-o", output / "pasted", f"--size={TILE}", f"--scale={SCALE}", *PASTING),
    )
    rows = []
    for name in GENERATIONS:
        exported = output / name / "weights/last.onnx"
        if not exported.exists():
            model = YOLO(f"{name}.yaml")
            # The pictures are varied already. So short a run needs a step for every batch.
            model.train(
                **{"data": output / "pasted/data.yaml", "project": output.resolve(), "name": name},
                **{"epochs": 4, "imgsz": TILE, "batch": 8, "nbs": 8, "warmup_epochs": 0.5},
                **{"mosaic": 0.0, "scale": 0.1, "plots": False, "val": False, "exist_ok": True},
            )
            YOLO(exported.with_suffix(".pt")).export(format="onnx", imgsz=INPUT, simplify=False)
        rows += rows_of(name, [compare(exported, rolls)])
    print_table("YOLO generations", ["model", *HEADER], rows)


def main() -> None:
    parts = {part.__name__: part for part in (losses, generations)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backgrounds", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    rolls = options.output / "rolls"
    if not rolls.exists():
        tuning, testing = roll_set(60, seed=0), roll_set(200, seed=1)
        write_files(rolls, [replace(tuning, name="tune"), replace(testing, name="test")])
    for name in options.parts:
        parts[name](rolls, options.backgrounds, options.output / name)


if __name__ == "__main__":
    main()
