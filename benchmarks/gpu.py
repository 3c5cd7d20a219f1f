"""Checks the Triton kernels against the CPU core on a GPU, and times both beside torchvision.

    python benchmarks/gpu.py

It needs torch, torchvision, Triton, NumPy and pytest, and no data or network; the table of
raw outputs also needs msgspec. If boxsieve isn't installed, this checkout is built into a temporary
folder with the compiler and build tools at hand.
The exit status is 1 if any result differs from the core's.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import invalidate_caches
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
BATCHES, SIZES = (1, 32), (300, 2_000, 30_000)
# How many candidates there are for each object, and the share of the picture that objects cover.
SCENES = {"clumped": (20, 0.6), "scattered": (1, 0.4)}
METHODS = ("hard", "hard, 80 classes", "DIoU", "Soft", "anisotropic")
THRESHOLD, CLASSES, PICTURE_SIDE = 0.5, 80, 1280
MOST_IN_ONE_CALL = 25_000  # beyond, torchvision's batched_nms loops over the groups itself
BACKENDS = ("core", "triton", "auto")
# How many of a raw head's anchors are candidates, at each score threshold.
HEAD_CANDIDATES = {0.25: 100, 0.001: 3_000}


class Timing(NamedTuple):
    seconds: float
    results: list[Any]


def generated(scene: str, pictures: int, count: int, device: str) -> tuple[Any, ...]:
    """Padded float32 boxes and scores, and labels, on the device."""
    import torch

    random = np.random.default_rng([pictures, count])
    per_object, cover = SCENES[scene]
    objects = max(count // per_object, 1)
    owner = np.arange(pictures)[:, None], random.integers(objects, size=(pictures, count))
    typical = PICTURE_SIDE * np.sqrt(cover / objects)
    sides = (typical * random.lognormal(0, 0.4, (pictures, objects, 2)))[owner]
    centres = random.uniform(0, PICTURE_SIDE, (pictures, objects, 2))[owner]
    if per_object == 1:
        centres = random.uniform(0, PICTURE_SIDE, centres.shape)
    centres += sides * random.normal(0, 0.08, sides.shape)
    sides *= random.lognormal(0, 0.1, sides.shape)
    boxes = np.concatenate([centres - sides / 2, centres + sides / 2], axis=2).astype(np.float32)
    scores = random.uniform(0.05, 1, (pictures, count)).astype(np.float32)
    labels = random.integers(CLASSES, size=(pictures, objects))[owner]
    return tuple(torch.from_numpy(each).to(device) for each in (boxes, scores, labels))


def peer_calls(by_class: bool, boxes: Any, scores: Any, labels: Any) -> list[Callable[[], Any]]:
    """torchvision's hard NMS, picture by picture and, for a small batch, in one call."""
    import torch
    from torchvision import ops

    peer = ops.batched_nms if by_class else ops.nms
    pictures = list(zip(*(boxes, scores, labels)[: 2 + by_class], strict=True))
    found: list[Callable[[], Any]] = [lambda: [peer(*each, THRESHOLD) for each in pictures]]
    if len(pictures) > 1 and scores.numel() <= MOST_IN_ONE_CALL:
        groups = torch.arange(len(pictures)).to(labels)[:, None] * CLASSES + labels * by_class
        rows = boxes.flatten(0, 1), scores.flatten(), groups.flatten()
        found.append(partial(ops.batched_nms, *rows, THRESHOLD))
    return found


def own_call(method: str, boxes: Any, scores: Any, labels: Any) -> Callable[[], Any]:
    """The method as a user would call it."""
    import boxsieve

    function, stage = {
        "DIoU": (boxsieve.diou_nms, boxsieve.DiouNMS()),
        "Soft": (boxsieve.soft_nms, boxsieve.SoftNMS()),
        "anisotropic": (boxsieve.anisotropic_nms, boxsieve.AnisotropicNMS()),
    }.get(method, (boxsieve.nms, boxsieve.HardNMS(THRESHOLD)))
    by_class = method.endswith("classes")
    if len(boxes) > 1:
        return partial(boxsieve.Recipe([stage]).batch, boxes, scores, labels if by_class else None)
    return partial(function, boxes[0], scores[0], labels=labels[0] if by_class else None)


def timed(call: Callable[[], Any], wait: Callable[[], None], budget: float) -> Timing:
    """The median time from the call until the device is idle, and the first runs' results."""
    results, times = [], []
    if budget:
        results.append(call())  # compiles
    while not times or (budget and (len(times) < 3 or sum(times) < budget)):
        wait()
        start = time.perf_counter()
        result = call()
        wait()
        times.append(time.perf_counter() - start)
        if len(results) < 20:
            results.append(result)
    return Timing(statistics.median(times), results)


def columns_of(result: Any) -> list[Any]:
    """Every tensor in a result, with the indices first and the pictures end to end."""
    import torch

    if isinstance(result, list):
        names = "indices", "scores", "boxes"
        return [torch.cat([getattr(each, name) for each in result]) for name in names]
    return list(result) if isinstance(result, tuple) else [result]


def are_same(results: list[Any], expected: Any) -> bool:
    return all(
        found.equal(wanted.to(found.device))
        for result in results
        for found, wanted in zip(columns_of(result), columns_of(expected), strict=True)
    )


def suppression_rows(device: str, time_of: Callable[[Any], Timing]) -> Iterator[tuple[Any, ...]]:
    import boxsieve

    yield "scene", "batch", "boxes", "method", "kept", "torchvision", *BACKENDS, "lead", "same"
    few = product(["clumped"], (1, 2), [12])
    for scene, pictures, count in few if device == "cpu" else product(SCENES, BATCHES, SIZES):
        inputs = generated(scene, pictures, count, device)
        peers = [
            min(map(time_of, peer_calls(by_class, *inputs)), key=lambda each: each.seconds)
            for by_class in (False, True)
        ]
        for method in METHODS:
            ours = []
            for backend in BACKENDS:
                boxsieve.set_gpu_backend(backend)
                ours.append(time_of(own_call(method, *inputs)))
            # Several runs, since a race needn't show in each.
            same = all(are_same(each.results, ours[0].results[0]) for each in ours)
            kept = len(columns_of(ours[0].results[0])[0]) // pictures
            timings = [peers[method.endswith("classes")], *ours]
            yield scene, pictures, count, method, kept, *figures(timings, same)


def head_rows(device: str, time_of: Callable[[Any], Timing]) -> Iterator[tuple[Any, ...]]:
    """From YOLOv8's raw output to detections, both on the device."""
    import torch
    from yolo_outputs import by_torch, yolov8_output

    import boxsieve

    def by_picture(output: Any, threshold: float) -> list[Any]:
        return [by_torch(head, threshold) for head in output]

    yield "batch", "threshold", "candidates", "torch", "postprocess", "lead", "same"
    for pictures, (threshold, count) in product(BATCHES, HEAD_CANDIDATES.items()):
        boxes, scores, labels = (each[0].numpy() for each in generated("clumped", 1, count, "cpu"))
        scores = threshold + scores * (1 - threshold)
        output = torch.from_numpy(yolov8_output(boxes, scores, labels)).repeat(pictures, 1, 1)
        ours = partial(boxsieve.postprocess, layout="yolov8", score_threshold=threshold)
        expected, output = ours(output), output.to(device)
        timings = [time_of(partial(by_picture, output, threshold)), time_of(partial(ours, output))]
        yield pictures, threshold, count, *figures(timings, are_same(timings[1].results, expected))


def figures(timings: list[Timing], same: bool) -> list[str]:
    """The first timing is the peer's, and the lead over it is that of the last."""
    lead = f"{timings[0].seconds / timings[-1].seconds:.1f}×"
    return [*(f"{each.seconds * 1e3:.3f}" for each in timings), lead, "yes" if same else "NO"]


def build_into(folder: str) -> None:
    print("boxsieve isn't installed, so this checkout is being built.", flush=True)
    flags = "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", folder
    if subprocess.run([sys.executable, "-m", "pip", "install", *flags, ROOT]).returncode:
        sys.exit(
            "The build failed. It needs a C++17 compiler, CMake, scikit-build-core and nanobind."
        )
    sys.path.insert(0, folder)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.getenv("PYTHONPATH")]))
    invalidate_caches()


def tests_pass() -> bool:
    """Without the conftest.py of tests/ and without plugins, which need other packages."""
    folder = ROOT / "tests" / "gpu"
    flags = "-q", "--tb=short", "-p", "no:cacheprovider", "--confcutdir", folder
    command = [sys.executable, "-m", "pytest", *flags, folder / "kernels"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, env=environment).returncode == 0


def measure(options: argparse.Namespace) -> bool:
    import torch
    import torchvision
    import triton

    import boxsieve

    passed = options.skip_tests or tests_pass()
    where = "Triton's interpreter, whose times mean nothing"
    print(
        f"\n{where if options.interpret else torch.cuda.get_device_name()}; "
        f"{boxsieve.get_threads()} CPU threads; torch {torch.__version__}, "
        f"torchvision {torchvision.__version__}, Triton {triton.__version__}.\n"
        "Median milliseconds a call. The peer always does hard NMS."
    )
    device, time_of = "cuda", partial(timed, wait=torch.cuda.synchronize, budget=options.seconds)
    if options.interpret:
        device, time_of = "cpu", partial(timed, wait=lambda: None, budget=0)
    tables = [suppression_rows, head_rows] if find_spec("msgspec") else [suppression_rows]
    for rows in (table(device, time_of) for table in tables):
        header = next(rows)
        print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
        for row in rows:
            print(f"| {' | '.join(map(str, row))} |", flush=True)
            passed &= row[-1] == "yes"
    print("\nThe kernels agree with the core." if passed else "\nA CHECK FAILED; see above.")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--interpret", action="store_true", help="try this command on a few boxes, without a GPU"
    )
    parser.add_argument("--skip-tests", action="store_true", help="don't run tests/gpu/kernels")
    parser.add_argument("--seconds", type=float, default=0.2, help="time spent on each figure")
    options = parser.parse_args()
    os.environ["TRITON_INTERPRET"] = "1" if options.interpret else "0"  # before Triton is imported
    import torch

    if not options.interpret and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device; --interpret checks the kernels without one")
    with tempfile.TemporaryDirectory() as folder:
        if find_spec("boxsieve") is None:
            build_into(folder)
        return 0 if measure(options) else 1


if __name__ == "__main__":
    sys.exit(main())
