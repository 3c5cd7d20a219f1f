"""The table of ``apply --explain``: what became of every candidate."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import Picture, ScoredBoxes
from boxsieve.cli.progress import track
from boxsieve.formats.table import write_table
from boxsieve.recipe import FATES, Recipe


def write_explanation(
    path: Path,
    recipe: Recipe,
    candidates: ScoredBoxes,
    load_image: Callable[[Picture], Any] | None,
    models: NDArray[np.int64] | None,
) -> None:
    """One row for each candidate. ``row`` and ``by_row`` count within the picture, from 0."""
    size = len(candidates.scores)
    fate, stage, by = (np.zeros(size, np.int64) for _ in range(3))
    is_rotated = candidates.geometry == "rotated"
    given = candidates.shapes if is_rotated else candidates.boxes
    sides = ("cx", "cy", "w", "h", "angle") if is_rotated else ("xmin", "ymin", "xmax", "ymax")
    overlap, scores, boxes = np.zeros(size), np.zeros(size), np.zeros(given.shape)
    for position in track(np.flatnonzero(np.diff(candidates.offsets)).tolist(), "Explaining"):
        rows = candidates.rows(position)
        found = recipe.explain_picture(candidates, position, load_image=load_image, models=models)
        fate[rows], stage[rows], by[rows] = found.fate, found.stage, found.by
        overlap[rows], scores[rows] = found.overlap, found.scores
        boxes[rows] = found.shapes if is_rotated else found.boxes
    titles = [f"{number} {each.name}" for number, each in enumerate(recipe.stages, 1)]
    titles += [f"baseline {each.name}" for each in recipe.baseline]
    columns = {"score": candidates.scores} | ({} if models is None else {"model": models})
    columns |= {
        "row": np.arange(size) - candidates.offsets[candidates.picture_of_row()],
        "fate": np.array(FATES, object)[fate],
        "stage": np.array([*titles, ""], object)[stage],
        "by_row": np.ma.masked_less(by, 0),
        "overlap": np.ma.masked_invalid(overlap.round(6)),
        "final_score": scores,
    }
    if not np.array_equal(boxes, given):
        columns.update(zip((f"final_{side}" for side in sides), boxes.T, strict=True))
    write_table(path, candidates, columns)
