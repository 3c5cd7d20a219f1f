"""Raw heads in every type and order, and masks from prototypes, each beside what it replaces."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import torch
from scenes import Scene, Sources
from timing import Row, race
from yolo_outputs import by_torch, yolov8_output

import boxsieve
from boxsieve.heads import Preparation, masks_of

SIDE = 640
SCALE, ZERO_POINT = 1 / 255, -128


def by_opencv(integers: np.ndarray, threshold: float) -> np.ndarray:
    head = (integers[0].astype(np.float32) - ZERO_POINT) * np.float32(SCALE)
    rows = head.T[head[4:].max(0) > threshold]
    boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]]) * SIDE
    scores, labels = rows[:, 4:].max(1), rows[:, 4:].argmax(1)
    return boxes[list(cv2.dnn.NMSBoxesBatched(boxes, scores, labels, threshold, 0.5))]


def heads(scene: Scene) -> Iterator[Row]:
    """One output at a time, in the cache as when a network has just written it."""
    output = yolov8_output(scene.boxes, scene.scores, scene.labels)
    forms = {
        "float32": output,
        "float16": output.astype(np.float16),
        "a transposed view": np.ascontiguousarray(output.swapaxes(1, 2)).swapaxes(1, 2),
    }
    shares = np.concatenate([output[:, :4] / SIDE, output[:, 4:]], 1).clip(0, 1)
    integers = np.round(shares / SCALE + ZERO_POINT).astype(np.int8)
    for threshold in 0.25, 0.001:
        ours = partial(boxsieve.postprocess, layout="yolov8", score_threshold=threshold, threads=1)
        title = f"`postprocess`, YOLOv8, 8,400 × 80, above {threshold}"
        for name, form in forms.items():
            theirs = partial(by_torch, torch.from_numpy(form[0]), threshold)
            np.testing.assert_allclose(len(ours(form)[0]), len(theirs()), rtol=0.02)
            yield race(f"{title}, {name}", partial(ours, form), {"torch": theirs})
        options = {"fractions": True, "quantization": (SCALE, ZERO_POINT), "input_size": SIDE}
        theirs, own = partial(by_opencv, integers, threshold), partial(ours, integers, **options)
        np.testing.assert_allclose(len(own()[0]), len(theirs()), rtol=0.02)
        yield race(f"{title}, int8", own, {"NumPy and OpenCV": theirs})


def masks() -> Iterator[Row]:
    """Boxes with sides of 30 to 300 pixels."""
    from ultralytics.utils.ops import process_mask

    random, letterbox = np.random.default_rng(0), Preparation().letterbox(SIDE, SIDE)
    prototypes = random.normal(size=(32, 20, 20)).astype(np.float32).repeat(8, 1).repeat(8, 2)
    coefficients = random.normal(size=(100, 32)).astype(np.float32)
    sides = random.uniform(30, 300, (100, 2))
    corners = random.uniform(0, SIDE - sides)
    arrays = prototypes, coefficients, np.float32(np.hstack([corners, corners + sides]))
    theirs = partial(process_mask, *map(torch.from_numpy, arrays), (SIDE, SIDE), upsample=True)
    assert (theirs().numpy() != masks_of(*arrays, letterbox)).mean() < 1e-6
    for form in "dense", "rle":
        ours = partial(masks_of, *arrays, letterbox, form)
        yield race(f"100 masks of 640 × 640 from prototypes, {form}", ours, {"ultralytics": theirs})


def in_ultralytics(scene: Scene) -> Iterator[Row]:
    """Its whole postprocessing, `Results` included, with an equal recipe and with its own NMS."""
    from ultralytics import YOLO

    output = torch.from_numpy(yolov8_output(scene.boxes, scene.scores, scene.labels))
    picture, pixels = np.zeros((SIDE, SIDE, 3), np.uint8), torch.zeros(1, 3, SIDE, SIDE)
    models = YOLO("yolo11n.yaml"), YOLO("yolo11n.yaml")
    boxsieve.use_recipe(models[0], boxsieve.Recipe([boxsieve.HardNMS(0.7)]))

    @torch.inference_mode()
    def finish(model: YOLO) -> None:
        model.predictor.postprocess(output, pixels, [picture])

    for conf in 0.25, 0.001:
        for model in models:
            model.predict(picture, conf=conf, verbose=False)
        torch.set_num_threads(1)
        ours, theirs = (partial(finish, model) for model in models)
        title = f"ultralytics' postprocessing under `use_recipe`, above {conf}"
        yield race(title, ours, {"its own NMS": theirs})


def rows(sources: Sources) -> Iterator[Row]:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    scene = sources.typical("everyday")
    yield from heads(scene)
    yield from masks()
    yield from in_ultralytics(scene)
