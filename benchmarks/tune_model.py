"""The figures of docs/models.md on tuning: YOLOX is tuned on one split, and scored on the other.

    python benchmarks/tune_model.py YOLOX_NANO.onnx DATA [--max-passes 1 10]

DATA holds the sets that docs/data.md describes. pycocotools does the scoring, and model.onnx runs
in ONNX Runtime with no code of boxsieve's.
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import boxsieve
from boxsieve.formats import read_names
from boxsieve.models import load_model

SIDE, FILL = 416, 114
Detector = Callable[[np.ndarray], list[np.ndarray]]  # from BGR to boxes, scores and labels


def in_onnx_runtime(path: Path) -> Detector:
    session = onnxruntime.InferenceSession(path)

    def detect(picture: np.ndarray) -> list[np.ndarray]:
        scale = SIDE / max(size := picture.shape[:2])
        height, width = (round(side * scale) for side in size)
        padded = np.full((SIDE, SIDE, 3), FILL, np.float32)
        padded[:height, :width] = cv2.resize(picture, (width, height))
        feeds = {"images": padded.transpose(2, 0, 1)[None], "image_sizes": np.int64([size])}
        return session.run(None, feeds)[:3]

    return detect


def in_boxsieve(path: Path, **options: object) -> Detector:
    predictor = boxsieve.load_predictor(path, min_score=0, **options)

    def detect(picture: np.ndarray) -> list[np.ndarray]:
        found = predictor(np.ascontiguousarray(picture[..., ::-1]))
        return [found.boxes, found.scores, found.labels]

    return detect


def ap_on_test(detect: Detector, scene: Path, names: list[str]) -> str:
    with contextlib.redirect_stdout(io.StringIO()):
        truth, rows = COCO(scene / "test.truth.json"), []
        ids = {each["name"]: label for label, each in truth.cats.items()}
        for number, picture in truth.imgs.items():
            found = detect(cv2.imread(str(scene / "images" / Path(picture["file_name"]).name)))
            rows += [
                [number, x, y, x2 - x, y2 - y, score, ids[names[label]]]
                for (x, y, x2, y2), score, label in zip(*found, strict=True)
                if names[label] in ids
            ]
        scored = COCOeval(truth, truth.loadRes(np.array(rows)), "bbox")
        scored.evaluate()
        scored.accumulate()
        scored.summarize()
    return f"{100 * scored.stats[0]:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--max-passes", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--output", type=Path, help="keep the tuned folders here")
    options = parser.parse_args()
    scene = options.data / "vehicles_detr"
    names = list(read_names(options.data / "everyday/test.truth.json").values())
    setup = {"layout": "yolox", "names": names}
    print("| run | views | AP of `predict` | AP of `model.onnx` |\n|---|---|---:|---:|")
    untuned = ap_on_test(in_boxsieve(options.model, **setup), scene, names)
    print(f"| untuned | the whole picture | {untuned} | |", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for passes in options.max_passes:
            folder, began = Path(options.output or scratch, str(passes)), time.process_time()
            model = load_model(options.model, **setup)
            tuned = boxsieve.tune_model(model, scene / "tune.truth.json", folder, max_passes=passes)
            spent = f"{time.process_time() - began:.0f} s of CPU time"
            detectors = in_boxsieve(folder), in_onnx_runtime(folder / "model.onnx")
            aps = " | ".join(ap_on_test(each, scene, names) for each in detectors)
            print(f"| `--max-passes {passes}`, {spent} | {tuned.views} | {aps} |", flush=True)


if __name__ == "__main__":
    main()
