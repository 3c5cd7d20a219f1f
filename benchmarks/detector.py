"""The accuracy figures of docs/training.md, from the commands that a user would type.

    python benchmarks/detector.py DATA OUTPUT [ballscrew insulators cells yolov5s ablation]

DATA holds the sets that docs/data.md describes. Models and recipes are chosen on `tune`, and `test`
is only scored. Finished training runs are not repeated.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

# The set, the split to learn from, and options other than the defaults.
RUNS = {
    "ballscrew": ("ballscrew", "examples", ["--scale=0.85", "--stretch=0.8", "--rotation=20"]),
    "insulators": ("insulators", "examples", []),
    "cells": ("cells", "train", []),
    "yolov5s": ("cells", "train", ["--model=yolov5s", "--steps=1500"]),
}
ABLATION_OPTIONS = ["--steps=600", "--seeds=3"]


def boxsieve(*arguments: object, capture: bool = False) -> str:
    words = [str(argument) for argument in arguments]
    print("$ boxsieve", *words, flush=True)
    output = subprocess.PIPE if capture else None
    command = [sys.executable, "-m", "boxsieve", *words]
    return subprocess.run(command, check=True, text=True, stdout=output).stdout


def measure(name: str, data: Path, folder: Path, until_tuned: bool) -> None:
    scene, split, options = RUNS[name]
    learn, tune, test = (data / scene / f"{part}.truth.json" for part in (split, "tune", "test"))
    pasting = ["--backgrounds", data / "backgrounds"] if split == "examples" else []
    boxsieve("train", learn, *pasting, "--val", tune, "-o", folder, *options)
    candidates, tuned = folder / "tune.candidates.npz", folder / "tuned"
    if not (tuned / "recipe.json").exists():
        boxsieve("predict", folder, tune, "--candidates", "-o", candidates)
        boxsieve("tune", candidates, "--truth", tune, "-o", tuned)
    if until_tuned:
        return
    for title, recipe in (("plain", []), ("tuned", ["--recipe", tuned / "recipe.json"])):
        found = folder / f"test.{title}.json"
        boxsieve("predict", folder, test, *recipe, "--min-score=0", "-o", found)
        scores = json.loads(boxsieve("eval", found, "--truth", test, "--json", capture=True))
        print(f"{name}, {title}: AP {100 * scores['ap']:.1f}, AP50 {100 * scores['ap50']:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("runs", nargs="*", default=[*RUNS, "ablation"])
    parser.add_argument("--no-test", action="store_true", help="stop before looking at test")
    options = parser.parse_args()
    for name in options.runs:
        if name != "ablation":
            measure(name, options.data, options.output / name, options.no_test)
        elif not options.no_test:
            scene = options.data / "insulators"
            files = [scene / "examples.truth.json", "--test", scene / "test.truth.json"]
            files += ["--backgrounds", options.data / "backgrounds", "-o", options.output / name]
            boxsieve("ablate", *files, *ABLATION_OPTIONS)


if __name__ == "__main__":
    main()
