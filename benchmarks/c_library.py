"""libboxsieve beside the Python call and OpenCV. It needs the build of `make test-library`."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from heads import SCALE, SIDE, ZERO_POINT, by_opencv
from scenes import Scene, Sources
from timing import Row, Work, best_seconds
from yolo_outputs import yolov8_output

from boxsieve import HardNMS, Recipe, SoftNMS, postprocess
from boxsieve.heads import as_layout

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "libboxsieve" / "tests"))
os.environ.setdefault("BOXSIEVE_REPLAY", str(ROOT / "build" / "library" / "libboxsieve" / "replay"))

from replay import exported, on_candidates, on_heads, replay  # noqa: E402

BUDGET = 0.2
PYTHON = "our Python call"


def contests(scene: Scene) -> Iterator[tuple[str, Any, dict[str, Work]]]:
    """A title, the library's call and its rival."""
    for name, stage in ("hard NMS", HardNMS()), ("Soft-NMS", SoftNMS()):
        recipe = Recipe([stage])
        call = on_candidates(exported(recipe), *scene)
        yield f"{name}, {len(scene.scores):,} candidates", call, {PYTHON: partial(recipe, *scene)}

    output = yolov8_output(scene.boxes, scene.scores, scene.labels)
    output[:, :4] /= SIDE
    integers = np.round(output.clip(0, 1) / SCALE + ZERO_POINT).astype(np.int8)
    layout = as_layout("yolov8").replace(fractions=True)
    quantized = layout.replace(quantization=(SCALE, ZERO_POINT))
    title = "YOLOv8, 8,400 × 80, above 0.25"
    options = {"layout": layout, "score_threshold": 0.25}
    call = on_heads(exported(None, **options), [output], (SIDE, SIDE))
    in_python = partial(postprocess, output, image_sizes=(SIDE, SIDE), **options)
    yield f"{title}, float32", call, {PYTHON: in_python}
    call = on_heads(
        exported(None, layout=quantized, score_threshold=0.25), [integers], (SIDE, SIDE)
    )
    yield f"{title}, int8", call, {"NumPy and OpenCV": partial(by_opencv, integers, 0.25)}


def rows(sources: Sources) -> Iterator[Row]:
    if not Path(os.environ["BOXSIEVE_REPLAY"]).exists():
        print("The C library is left out: run `make test-library` first.", file=sys.stderr)
        return
    for title, call, rival in contests(sources.typical("everyday")):
        _, (result,) = replay([call | {"seconds": BUDGET}])
        ((peer, theirs),) = best_seconds(rival, BUDGET).items()
        yield Row(title, peer, theirs, result["seconds"])
