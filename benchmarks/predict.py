"""A published YOLOX. run.py times it beside its network alone, and this gives its AP.

    python benchmarks/predict.py YOLOX_NANO.onnx DATA

DATA holds the sets that docs/data.md describes.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
from scenes import Sources
from timing import WALL, Row, in_turn, print_table, race

from boxsieve.evaluate import evaluate
from boxsieve.formats import align, read_names, read_truth
from boxsieve.inference import Predictor, Views
from boxsieve.models import load_model, load_predictor
from boxsieve.pictures import read_picture

PICTURES, FRAMES, TILE = 40, 48, 256


def rows(sources: Sources) -> Iterator[Row]:
    """Reading, preparing and the recipe, on top of the network. These use every core."""
    if not sources.model or not sources.is_shared("vehicles_detr"):
        return
    model, passes = load_model(sources.model, layout="yolox"), []
    truth = read_truth(sources.files("vehicles_detr", "test")[1])
    pictures = [picture.path for picture in truth.pictures[:PICTURES]]
    network = partial(model.network, model.prepare(read_picture(pictures[0]))[None])
    counted = replace(model, network=lambda batch: passes.append(1) or model.network(batch))
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder, "video.mp4")
        writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), 25, (1280, 720))
        for number in range(FRAMES):
            writer.write(cv2.resize(cv2.imread(str(pictures[number // 8])), (1280, 720)))
        writer.release()
        for title, files, views in (
            ("JPEG files, 640 wide", pictures, Views()),
            ("video, 1280 × 720", video, Views()),
            (f"JPEG files in tiles of {TILE}", pictures[:6], Views(TILE)),
        ):
            recipe = Predictor(model, views=views).recipe.cut(0.25)
            ours = partial(Predictor(counted, recipe, views).predict, files)
            passes.clear()
            ours()
            alone = {"the network alone": in_turn([network] * len(passes))}
            yield race(
                f"a pass of YOLOX-nano in `predict`, {title}", ours, alone, len(passes), 1, WALL
            )


def accuracy(path: Path, data: Path) -> None:
    truth = read_truth(data / "vehicles_detr/test.truth.json")
    names = read_names(data / "everyday/test.truth.json")
    lines = []
    for title, options in (
        ("as it is", {}),
        ("`--multi-label`", {"multi_label": True}),
        ("`--tile 256`", {"views": Views(256)}),
        ("`--tile 256 --no-whole`", {"views": Views(256, whole=False)}),
    ):
        predictor = load_predictor(path, layout="yolox", names=names, min_score=0.01, **options)
        scored = evaluate(*align(predictor.predict(truth), truth))
        lines.append([title, f"{100 * scored.ap:.1f}", f"{100 * scored.ap50:.1f}"])
    print_table("YOLOX-nano on vehicles_detr/test, above 0.01", ["options", "AP", "AP50"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    accuracy(options.model, options.data)


if __name__ == "__main__":
    main()
