"""libboxsieve beside the Python call, and beside OpenCV on an int8 head.

make test-library
python benchmarks/c_library.py [CANDIDATES]
"""

import argparse
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from heads import CLASSES, SCALE, SIDE, ZERO_POINT, by_opencv, yolov8_output
from scenes import Scene, generated, read_scenes
from timing import Work, best_seconds, machine, print_table, readable

from boxsieve import HardNMS, Recipe, SoftNMS, postprocess
from boxsieve.heads import as_layout

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "libboxsieve" / "tests"))
os.environ.setdefault("BOXSIEVE_REPLAY", str(ROOT / "build" / "library" / "libboxsieve" / "replay"))

from replay import exported, on_candidates, on_heads, replay  # noqa: E402

BUDGET = 0.3


def contests(scene: Scene) -> Iterator[tuple[str, Any, dict[str, Work]]]:
    """A title, the library's call and its rivals."""
    for name, stage in ("hard NMS", HardNMS()), ("Soft-NMS", SoftNMS()):
        recipe = Recipe([stage])
        call = on_candidates(exported(recipe), *scene)
        yield f"{name}, {len(scene.scores):,} candidates", call, {"Python": partial(recipe, *scene)}

    output = yolov8_output(scene)
    output[:, :4] /= SIDE
    integers = np.round(output.clip(0, 1) / SCALE + ZERO_POINT).astype(np.int8)
    layout = as_layout("yolov8").replace(fractions=True)
    for threshold in 0.25, 0.001:
        for head in output, integers:
            is_whole = head is integers
            own = layout.replace(quantization=(SCALE, ZERO_POINT)) if is_whole else layout
            options = {"layout": own, "score_threshold": threshold}
            rivals = {"Python": partial(postprocess, head, image_sizes=(SIDE, SIDE), **options)}
            if is_whole:
                rivals["OpenCV"] = partial(by_opencv, head, threshold)
            call = on_heads(exported(None, **options), [head], (SIDE, SIDE))
            yield f"YOLOv8 head, 8,400 × 80, {head.dtype}, above {threshold}", call, rivals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="?", type=Path)
    given = parser.parse_args().candidates
    scenes = read_scenes(given) if given else generated(1, 1000, CLASSES)
    scene = sorted(scenes, key=lambda each: len(each.boxes))[len(scenes) // 2]
    rows = []
    for title, call, rivals in contests(scene):
        _, (result,) = replay([call | {"seconds": BUDGET}])
        ours, theirs = result["seconds"], best_seconds(rivals, BUDGET)
        cells = [
            f"{readable(theirs[name])} ({theirs[name] / ours:.3g}×)" if name in theirs else ""
            for name in ("Python", "OpenCV")
        ]
        rows.append([title, readable(ours), *cells])
    header = ["", "libboxsieve", "boxsieve in Python", "dequantising, then NMSBoxesBatched"]
    print_table(machine(), header, rows)


if __name__ == "__main__":
    main()
