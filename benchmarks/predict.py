"""The figures of docs/models.md: how much of predict's time is the network's, and YOLOX's AP.

    python benchmarks/predict.py YOLOX_NANO.onnx DATA [speed slicing accuracy]

DATA holds the sets that docs/data.md describes.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from timing import best_seconds, machine, print_table, readable

from boxsieve.evaluate import evaluate
from boxsieve.formats import align, read_names, read_truth
from boxsieve.inference import Predictor, Slicer, Views
from boxsieve.models import load_model, load_predictor
from boxsieve.pictures import read_picture

FRAMES = 160


def speed(path: Path, data: Path) -> None:
    """The share is of the wall time; beside it, the network with nothing else running."""
    model, spent = load_model(path, layout="yolox"), []

    def timed_network(batch: np.ndarray) -> object:
        began = time.perf_counter()
        output = model.network(batch)
        spent.append(time.perf_counter() - began)
        return output

    pictures = [p.path for p in read_truth(data / "vehicles_detr/test.truth.json").pictures]
    batch = model.prepare(read_picture(pictures[0]))[None]
    recipe = model.usual_recipe.cut(0.25)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder, "video.mp4")
        writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), 25, (1280, 720))
        for number in range(FRAMES):
            writer.write(cv2.resize(cv2.imread(str(pictures[number // 8])), (1280, 720)))
        writer.release()
        for title, sources, views in (
            ("JPEG files, 640 wide", pictures, Views()),
            ("video, 1280 × 720", video, Views()),
            ("JPEG files, tiles of 256", pictures[:20], Views(256)),
        ):
            own = Predictor(model, views=views).recipe.cut(0.25) if views.tile else recipe
            predictor = Predictor(replace(model, network=timed_network), own, views)
            predictor.predict(sources)
            passes = len(spent)
            best = best_seconds(
                {
                    "alone": lambda n=passes: [model.network(batch) is None for _ in range(n)],
                    "predict": lambda p=predictor, s=sources: p.predict(s),
                },
                budget=3,
            )
            spent.clear()
            began = time.perf_counter()
            predictor.predict(sources)
            share = sum(spent) / (time.perf_counter() - began)
            spent.clear()
            times = [readable(best[name] / passes) for name in ("predict", "alone")]
            rows.append([title, f"{share:.0%}", *times])
    header = ["source", "in the network", "predict, a pass", "the network alone"]
    print_table(machine(), header, rows)


def slicing() -> None:
    """A detector that takes no time shows what the slicers themselves cost."""
    import supervision as sv

    picture = np.random.default_rng(0).integers(0, 256, (8000, 8000, 3), np.uint8)
    corners = np.random.default_rng(0).uniform(0, 600, (50, 2))
    boxes, scores, labels = (
        np.hstack([corners, corners + 30]),
        np.linspace(0.3, 1, 50),
        np.zeros(50, int),
    )
    ours = Slicer(lambda _: (boxes, scores, labels), 640, overlap=128, whole=False)
    theirs = sv.InferenceSlicer(
        lambda _: sv.Detections(boxes.copy(), confidence=scores, class_id=labels), 640, 128
    )
    best = best_seconds({"boxsieve": lambda: ours(picture), "supervision": lambda: theirs(picture)})
    rows = [[name, readable(seconds)] for name, seconds in best.items()]
    print_table("8000 × 8000 pixels, 256 tiles of 50 boxes", ["slicer", "time"], rows)


def accuracy(path: Path, data: Path) -> None:
    truth = read_truth(data / "vehicles_detr/test.truth.json")
    names = read_names(data / "everyday/test.truth.json")
    rows = []
    for title, options in (
        ("as it is", {}),
        ("`--multi-label`", {"multi_label": True}),
        ("`--tile 256`", {"views": Views(256)}),
        ("`--tile 256 --no-whole`", {"views": Views(256, whole=False)}),
    ):
        predictor = load_predictor(path, layout="yolox", names=names, min_score=0.01, **options)
        scored = evaluate(*align(predictor.predict(truth), truth))
        rows.append([title, f"{100 * scored.ap:.1f}", f"{100 * scored.ap50:.1f}"])
    print_table("YOLOX-nano on vehicles_detr/test, above 0.01", ["options", "AP", "AP50"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["speed", "slicing", "accuracy"])
    options = parser.parse_args()
    if "speed" in options.parts:
        speed(options.model, options.data)
    if "slicing" in options.parts:
        slicing()
    if "accuracy" in options.parts:
        accuracy(options.model, options.data)


if __name__ == "__main__":
    main()
