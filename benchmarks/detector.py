"""The accuracy figures of docs/training-results.md, from the commands that a user would type.

    python benchmarks/detector.py DATA OUTPUT [ballscrew insulators cells ...] [--seeds 0 1 2]

DATA holds the sets that docs/data.md describes. Pasted runs see no labels but their examples'. The
tuned recipe is fitted to `tune`, and `test` is only scored. Finished work is not repeated.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from timing import print_table

# The set, the split to learn from, and options other than the defaults.
RUNS = {
    "ballscrew": ("ballscrew", "examples", []),
    "insulators": ("insulators", "examples", []),
    "ballscrew-labelled": ("ballscrew", "train", []),
    "cells": ("cells", "train", []),
    "yolov5s": ("cells", "train", ["--model=yolov5s", "--steps=1500"]),
}


def boxsieve(*arguments: object, capture: bool = False) -> str:
    words = [str(argument) for argument in arguments]
    print("$ boxsieve", *words, flush=True)
    output = subprocess.PIPE if capture else None
    command = [sys.executable, "-m", "boxsieve", *words]
    return subprocess.run(command, check=True, text=True, stdout=output).stdout


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The mean, and the standard deviation if there are several."""
    mean = f"{np.mean(values):.{digits}f}"
    return f"{mean} ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else mean


def measure(name: str, seed: int, data: Path, folder: Path) -> list[float]:
    """AP and AP50 with hard NMS, and then with the tuned recipe."""
    scene, split, options = RUNS[name]
    learn, tune, test = (data / scene / f"{part}.truth.json" for part in (split, "tune", "test"))
    more = ["--backgrounds", data / "backgrounds"] if split == "examples" else ["--val", tune]
    candidates, recipe = folder / "tune.candidates.npz", folder / "tuned/recipe.json"
    if not recipe.exists():
        boxsieve("train", learn, *more, "-o", folder, f"--seed={seed}", *options)
        boxsieve("predict", folder, tune, "--candidates", "-o", candidates)
        boxsieve("tune", candidates, "--truth", tune, "-o", recipe.parent)
    figures = []
    for title, chosen in (("hard", []), ("tuned", ["--recipe", recipe])):
        found = folder / f"test.{title}.json"
        if not found.exists():
            boxsieve("predict", folder, test, *chosen, "--min-score=0", "-o", found)
        scores = json.loads(boxsieve("eval", found, "--truth", test, "--json", capture=True))
        figures += [100 * scores["ap"], 100 * scores["ap50"]]
    print(f"{name}, seed {seed}:", *(f"{figure:.1f}" for figure in figures), flush=True)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("runs", nargs="*", default=list(RUNS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    rows = []
    for name in options.runs:
        runs = [
            measure(name, seed, options.data, options.output / f"{name}-{seed}")
            for seed in options.seeds
        ]
        rows.append([name, *map(spread, zip(*runs, strict=True))])
    print_table("On test", ["", "AP, hard NMS", "AP50", "AP, tuned", "AP50"], rows)


if __name__ == "__main__":
    main()
