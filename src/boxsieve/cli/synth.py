"""``boxsieve synth``"""

import os
import time
from pathlib import Path
from typing import Literal

from boxsieve.cli.examples import Bits, Output, VariationOptions, check_all, read_examples
from boxsieve.cli.progress import progress
from boxsieve.cli.reading import TruthReading
from boxsieve.errors import InputError, require_extra
from boxsieve.synth.variation import Variation

MAX_COUNT = 10_000_000


def run(
    examples: Path,
    /,
    *,
    backgrounds: Path,
    output: Output,
    count: int = 2000,
    size: int = 640,
    scale: float | None = None,
    format: Literal["yolo", "coco"] = "yolo",
    seed: int = 0,
    bits: Bits = None,
    shard: tuple[int, int] = (1, 1),
    workers: int | None = None,
    variation: VariationOptions = Variation(),  # noqa: B008
    reading: TruthReading = TruthReading(),  # noqa: B008
) -> None:
    """Paste a few labelled examples on photographs, to make a labelled set.

    Run the same command again to finish an interrupted set, or with a higher count to extend one.

    Parameters
    ----------
    examples
        Labelled pictures in any format, or a folder of cut-outs with a subfolder for each class.
    backgrounds
        A folder of photographs that show no targets.
    output
        The folder of the set.
    count
        How many pictures. Every tenth is for validation.
    size
        The side of the square pictures.
    scale
        Resize the examples by this. By default 1, or less if their targets would crowd a picture.
    format
        Of the labels.
    seed
        With a picture's number, this decides the picture.
    shard
        K N: make only the K-th of N shares of the pictures, to spread a set over machines.
    workers
        How many processes. By default one for each core.
    """
    require_extra("train", "cv2", "cachetools")
    from boxsieve.detector.training.plan import Data, choose_sizing
    from boxsieve.output import check_output
    from boxsieve.synth.checks import with_bits
    from boxsieve.synth.compose import Composer
    from boxsieve.synth.layout import Layout, Record
    from boxsieve.synth.sources import Backgrounds, Examples
    from boxsieve.synth.writer import SHEET_FILE, SetWriter, choose_scale

    for name, value, least, most in (
        ("count", count, 10, MAX_COUNT),
        ("size", size, 32, 8192),
        ("scale", scale, 0.001, 8),
        ("seed", seed, 0, 2**63),
        ("shard's first number", shard[0], 1, shard[1]),
        ("workers", workers, 1, 1024),
    ):
        if value is not None and not least <= value <= most:
            raise InputError(f"--{name} must be from {least:,} to {most:,}, not {value:,}")
    check_output(output, [examples, backgrounds, *reading.inputs])
    for folder in (examples, backgrounds):
        if output.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{output}: the set would become part of {folder}; put it elsewhere")
    photographs = Backgrounds(backgrounds, size)
    truth = with_bits(read_examples(examples, reading, cutouts=True), bits, photographs.paths)
    scale = scale or choose_scale(truth, size)
    composer = Composer(
        Examples(truth, scale, hides_ignored=True), photographs, size, variation, seed
    )
    record = Record(
        format=format,
        count=count,
        size=size,
        scale=scale,
        model_scale=choose_sizing(Data(truth=truth, backgrounds=backgrounds)).scale,
        choices=composer.describe(),
    )
    writer = SetWriter(composer, Layout(output, format), record)
    writer.check_folder()
    indices = range(shard[0] - 1, count, shard[1])
    check_all(composer.backgrounds_of(indices), "Checking backgrounds")

    began = time.perf_counter()
    writer.begin()
    with progress("Pasting", len(indices)) as advance:
        written = writer.write(indices, workers or _usable_cores(), advance)
    rate = written / (time.perf_counter() - began)
    kept = f"; {len(indices) - written:,} were there already" * (written < len(indices))
    print(f"Wrote {written:,} pictures, {rate:.0f} a second{kept}.")
    if writer.finish():
        print(f"{output} is complete: {count - count // 10:,} train, {count // 10:,} val.")
        print(f"Check the labels in {output / SHEET_FILE}")
    else:
        print("Other shards are missing. With all in one folder, run this again without --shard.")


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
