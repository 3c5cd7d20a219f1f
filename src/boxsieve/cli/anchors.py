"""``boxsieve anchors``"""

import json as json_module
from dataclasses import asdict
from pathlib import Path

from boxsieve.cli.examples import Flag, read_training_split
from boxsieve.cli.reading import TruthReading
from boxsieve.cli.tables import print_table
from boxsieve.errors import InputError


def run(
    truth: Path,
    /,
    *,
    size: int | None = None,
    scale: float | None = None,
    json: Flag = False,
    reading: TruthReading = TruthReading(),  # noqa: B008
) -> None:
    """Fit nine anchors to labelled boxes by k-means, and show how well they cover them.

    `train` fits its own anchors, so this is for a look at the data, or for another detector.

    Parameters
    ----------
    truth
        Labelled boxes in any format.
    size
        Measure in pictures resized to this long side. By default, in their own pixels.
    scale
        Or in pictures resized by this factor.
    json
        Print JSON.
    """
    from boxsieve.detector.anchors import REACH, fit_anchors, measure_coverage, resized_sizes
    from boxsieve.detector.card import STRIDES
    from boxsieve.detector.sizing import Sizing

    sizing = Sizing(1.0 if scale is None and size is None else scale, size)
    sizes = resized_sizes(read_training_split(truth, reading), sizing)
    if not len(sizes):
        raise InputError(f"{truth}: there are no labelled targets in this")
    anchors = fit_anchors(sizes)
    coverage = measure_coverage(sizes, anchors)
    levels = anchors.round(1).reshape(len(STRIDES), -1, 2).tolist()
    if json:
        print(json_module.dumps({"strides": STRIDES, "anchors": levels} | asdict(coverage)))
        return
    print_table(
        ["stride", "small", "middle", "large"],
        (
            [stride, *(f"{width:g} × {height:g}" for width, height in level)]
            for stride, level in zip(STRIDES, levels, strict=True)
        ),
    )
    print(f"\n{len(sizes):,} boxes. Mean IoU with the best anchor: {coverage.mean_iou:.3f}")
    print(f"IoU above 0.5: {coverage.above_half:.1%}")
    print(f"Within a factor of {REACH:g} of an anchor, so learnable: {coverage.reachable:.1%}")
