"""ultralytics' postprocessing of one picture, with its own NMS and with an equal recipe."""

import argparse
import os
from functools import partial
from pathlib import Path

import numpy as np
import torch
from heads import yolov8_output
from scenes import generated, read_scenes
from timing import best_seconds, machine, print_table, readable

import boxsieve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="?", type=Path)
    path = parser.parse_args().candidates
    os.environ["YOLO_OFFLINE"] = "true"  # which turns its analytics off
    from ultralytics import YOLO

    scenes = (read_scenes(path) if path else generated(10, 1000, 80))[:10]
    outputs = [torch.from_numpy(yolov8_output(scene)) for scene in scenes]
    picture, pixels = np.zeros((640, 640, 3), np.uint8), torch.zeros(1, 3, 640, 640)
    models = YOLO("yolo11n.yaml"), YOLO("yolo11n.yaml")
    boxsieve.use_recipe(models[1], boxsieve.Recipe([boxsieve.HardNMS(0.7)]))

    @torch.inference_mode()
    def finish(model: YOLO) -> None:
        for output in outputs:
            model.predictor.postprocess(output, pixels, [picture])

    rows = []
    for conf in 0.25, 0.001:
        for model in models:
            model.predict(picture, conf=conf, verbose=False)
        work = {"theirs": partial(finish, models[0]), "ours": partial(finish, models[1])}
        theirs, ours = (each / len(outputs) for each in best_seconds(work, budget=1).values())
        rows.append([f"conf={conf}", readable(theirs), readable(ours), f"{theirs / ours:.2g}×"])
    print_table(machine(), ["`predict`", "their NMS", "the recipe", "ratio"], rows)


if __name__ == "__main__":
    main()
