"""One huge picture: speed beside the libraries that have an index, growth, memory, import time.

python benchmarks/large.py [CANDIDATES]
"""

import argparse
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scenes import Scene, generated, read_scenes, tiled
from timing import best_seconds, machine, print_table, readable

import boxsieve

SIZES = (100_000, 1_000_000)
INDEXED_FORMS = ("lsnms/tree", "lsnms/tree, split", "powerboxes/tree", "powerboxes/tree, split")


def methods(scene: Scene) -> dict[str, partial]:
    angles = np.random.default_rng(0).uniform(0, np.pi, len(scene.boxes))
    functions = {
        "hard": boxsieve.nms,
        "DIoU": boxsieve.diou_nms,
        "Soft": boxsieve.soft_nms,
        "anisotropic": partial(boxsieve.anisotropic_nms, angles=angles),
    }
    return {
        name: partial(function, scene.boxes, scene.scores, labels=scene.labels)
        for name, function in functions.items()
    }


def beside_peers(scene: Scene) -> list[str]:
    """With one class there is nothing to split, and both of a library's forms are the same."""
    from peers import hard_forms
    from per_picture import differing_share

    forms, ours = hard_forms(scene, only_indexed=True), methods(scene)["hard"]
    for name, call in forms.items():
        differing_share([ours()], [call], name)
    timed = best_seconds({name: call.work for name, call in forms.items()} | {"boxsieve": ours})
    theirs = [timed.get(form, timed[form.removesuffix(", split")]) for form in INDEXED_FORMS]
    cells = [f"{readable(each)} ({each / timed['boxsieve']:.0f}×)" for each in theirs]
    return [f"{len(scene.boxes):,}", *cells, readable(timed["boxsieve"])]


def extra_bytes(scene: Scene, method: str) -> int:
    """How far the call raises the peak of resident memory, in a process of its own on Linux."""

    def kilobytes(field: str) -> int:
        return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0])

    call = methods(scene)[method]
    Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS:")
    call()
    return 1024 * (kilobytes("VmHWM:") - before)


def growth(small: Scene, large: Scene) -> list[list[str]]:
    rows = []
    for (name, few), many in zip(methods(small).items(), methods(large).values(), strict=True):
        timed = best_seconds({"few": few, "many": many}, 0.6)
        memory = "not measured"
        if sys.platform == "linux":
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                memory = f"{fresh.submit(extra_bytes, large, name).result() / len(large.boxes):.0f}"
        ratio = f"{timed['many'] / timed['few']:.1f}×"
        rows.append([name, readable(timed["few"]), readable(timed["many"]), ratio, memory])
    return rows


def import_times() -> str:
    timed = best_seconds(
        {
            name: partial(subprocess.run, [sys.executable, "-c", f"import {name}"], check=True)
            for name in ("sys", "numpy", "boxsieve")
        },
        budget=1,
    )
    numpy, ours = timed["numpy"] - timed["sys"], timed["boxsieve"] - timed["sys"]
    return f"import numpy {readable(numpy)}, import boxsieve {readable(ours)}: {ours / numpy:.2f}×"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="?", type=Path)
    path = parser.parse_args().candidates
    scenes = read_scenes(path) if path else generated(50, 1700, 3)
    small, large = (tiled(scenes, size) for size in SIZES)
    print(machine())
    header = ["boxes", *(form.replace("/tree", "") for form in INDEXED_FORMS), "boxsieve"]
    print_table("Hard NMS", header, [beside_peers(small), beside_peers(large)])
    header = ["method", *(f"{size:,}" for size in SIZES), "growth", "extra bytes a box"]
    print_table("Ten times the boxes", header, growth(small, large))
    print(f"\n{import_times()}")


if __name__ == "__main__":
    main()
