"""The demo's data as ordinary files, for trying the other commands on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import Truth
from boxsieve.demo.canvas import draw_background
from boxsieve.demo.scenes import DemoSet, ring_set, roll_examples, roll_set, truth_of
from boxsieve.formats import write_boxes
from boxsieve.output import PathLike
from boxsieve.pictures import save_picture

BACKGROUNDS = 24


def write_files(folder: PathLike, sets: Sequence[DemoSet] | None = None, seed: int = 0) -> None:
    """Write each set, the cut-out examples of rolls and some backgrounds, each to its folder."""
    root = Path(folder)
    for each in (roll_set(seed=seed), ring_set(seed=seed)) if sets is None else sets:
        _write_labelled(root / each.name, each.images, each.truth)
        write_boxes(root / each.name / "candidates.json", each.candidates, "coco")
    examples = roll_examples(seed)
    truth = truth_of(examples, "example", "png", "groove")
    _write_labelled(root / "examples", [example.image for example in examples], truth)
    rng = np.random.default_rng([seed, 3])
    for number in range(1, BACKGROUNDS + 1):
        save_picture(root / "backgrounds" / f"background-{number:02}.jpg", draw_background(rng))


def _write_labelled(folder: Path, images: Sequence[NDArray[np.uint8]], truth: Truth) -> None:
    for picture, image in zip(truth.pictures, images, strict=True):
        save_picture(folder / "images" / str(picture.name), image)
    write_boxes(folder / "truth.json", truth, "coco")
