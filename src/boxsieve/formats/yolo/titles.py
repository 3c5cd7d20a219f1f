"""What the fields of a line of text are: as a header or an option says, or as in YOLO."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxsieve.errors import InputError
from boxsieve.formats.options import Request
from boxsieve.formats.parsing import layout
from boxsieve.formats.parsing.numbers import whole_number
from boxsieve.formats.rows import LARGEST_FRACTION
from boxsieve.formats.table.header import box_roles, roles_of
from boxsieve.formats.wording import count, quote
from boxsieve.formats.yolo.lines import NUMBER, Lines, first_lines, split_line

Titles = tuple[str, ...]

BOX = ("class", "cx", "cy", "w", "h")
KEYPOINTS = {3: "keypoints", 2: "keypoints_xy"}
_USUAL_CLASSES = 100
OPEN_ENDED = ("polygon", *KEYPOINTS.values(), "...")  # each stands for any number of fields


def split_titles(text: str) -> Titles:
    return tuple(re.findall(r"[^\s,;#<>\"]+", text.lower()))


def find_titles(files: Sequence[Path], request: Request) -> tuple[Titles | None, list[str]]:
    """The titles that the option or a header gives, and the lines down to that header."""
    stated = None if request.columns is None else split_titles(request.columns)
    if stated is not None and not _has_box(stated):
        raise InputError(
            f"--columns {quote(request.columns)} must name a box (cx,cy,w,h or left,top,w,h or "
            "x1,y1,x2,y2) or a polygon, and at most one of polygon, keypoints and ..."
        )
    heading = []
    for _, line in islice(first_lines(files, request.encoding), 5):
        if sum(map(bool, map(NUMBER.fullmatch, split_line(line)))) >= 4:
            break
        heading.append(line)
        titles = split_titles(line)
        if _has_box(titles) and not any(map(NUMBER.fullmatch, titles)):
            # Among a comment's words, those before the class are prose.
            is_prose = line.startswith("#") and titles[0].endswith(":")
            return stated or titles[is_prose:], heading
    return stated, []


def _has_box(titles: Titles) -> bool:
    is_clear = sum(title in OPEN_ENDED for title in titles) <= 1
    return is_clear and ("polygon" in titles or len(box_roles(roles_of(titles))[0]) > 1)


def yolo_titles(
    lines: Lines, request: Request, path: Path, notes: list[str]
) -> tuple[Titles, Lines, NDArray[np.int64] | None]:
    """The titles of YOLO's own lines, those lines without their track ids, and the ids."""
    score = ("score",) * request.scored
    points, axes = request.keypoint_shape or (0, 0)
    tails = lines.widths - len(BOX) - len(score)
    is_pose = bool(points) and np.isin(tails - points * axes, (0, request.scored)).any()
    tracks = None
    if request.scored and tails.any():
        ids, scores = lines.field(-1), lines.field(-2)
        has_spare = tails == points * axes + 1 if is_pose else tails % 2 == 1
        is_tracked = has_spare & (ids >= 0) & (ids == ids.round()) & (scores >= 0) & (scores <= 1)
        if ids[is_tracked].any():
            tracks = np.where(is_tracked, ids.clip(0, 2**53), -1).astype(np.int64)
            lines, tails = replace(lines, widths=lines.widths - is_tracked), tails - is_tracked
    fits = np.isin(tails, (0, points * axes)) if is_pose else (tails >= 0) & (tails % 2 == 0)
    if request.scored and tracks is None and fits.all():
        for at in {"last": (-1,), "second": (1,), None: (-1, 1)}[request.score_column]:
            _refuse_track_ids(lines, at)
    if not tails.any():
        _refuse_class_last(lines, request)
        if not request.scored:
            return ("class", "x", "y", "w", "h"), lines, None
        return _scored_box(lines, request, tracks is not None, path, notes), lines, tracks
    if fits.all() and not is_pose and request.geometry == "upright":
        fits = (tails == 0) | _are_polygons(lines, tails)
    if not fits.all():
        row = int(fits.argmin())
        raise InputError(f"{lines.where(row)}: {_refusal(int(tails[row]), request)}")
    shape = (*BOX, KEYPOINTS[axes]) if is_pose else ("class", "polygon")
    return (*shape, *score), lines, tracks


def _are_polygons(lines: Lines, tails: NDArray[np.int64]) -> bool:
    """Whether they can be nothing else: lines of keypoints have one length, and make no
    parallelogram, as a rotated box's corners do."""
    if np.median(np.abs(lines.fields(range(1, 5)))) > 1.5:
        return False
    if tails[tails > 0].min() != tails.max():
        return True
    one, two, three, four = np.hsplit(lines.fields(range(1, 9)), 4)
    return bool(
        (tails == 4).all() and np.median(np.abs(one + three - two - four).sum(axis=1)) < 2e-3
    )


def _scored_box(
    lines: Lines, request: Request, is_tracked: bool, path: Path, notes: list[str]
) -> Titles:
    column = request.score_column
    if column is None:
        try:
            column = layout.find_score_column(lines.fields(range(1, 6)), request.box_format, path)
        except InputError:
            if not is_tracked:
                raise
            column = "last"  # as ultralytics' trackers write it
        if column == "second":
            notes.append(f"{path}: read the second column as the score")
    box = ("x", "y", "w", "h")
    return ("class", *box, "score") if column == "last" else ("class", "score", *box)


def _refuse_class_last(lines: Lines, request: Request) -> None:
    """In pixels, ``x y w h class`` would pass for a flat box of a class with a large id."""
    fifth = lines.field(4)
    if not len(fifth) or np.median(lines.field(3)[:1000]) <= LARGEST_FRACTION:
        return
    ids = [whole_number(word) or 0 for word in lines.words]
    if fifth.max() <= 1 or np.median(ids) > max(fifth.max(), _USUAL_CLASSES):
        score = ",score" * request.scored
        raise InputError(
            f"{lines.where(0)}: the lines seem to start with a box in pixels, and not with the "
            f"class; name their fields, as in --columns x1,y1,x2,y2{score},class or "
            f"left,top,w,h{score},class or class,left,top,w,h{score}"
        )


def _refuse_track_ids(lines: Lines, at: int) -> None:
    """Whole numbers in a score's place, none of them twice in a picture's class, are no scores."""
    ids = lines.field(at)
    # Perfect scores are all 1, and a box at its picture's edge can start with 0 or 1.
    is_plain = at == 1 or (ids == ids[:1]).all()
    if (ids != ids.round()).any() or (is_plain and np.isin(ids, (0, 1)).all()):
        return
    tracks = np.column_stack([lines.file_of_row, lines.field(0), ids])[ids >= 0]
    if len(np.unique(tracks, axis=0)) == len(tracks) and np.median(lines.fields((2, 3, 4))) <= 1.5:
        columns = "class,score,cx,cy,w,h" if at == 1 else "class,cx,cy,w,h,score"
        raise InputError(
            f"{lines.where(0)}: the lines have whole numbers that look like track ids, and no "
            f"score; YOLO writes scores with save_conf=True (if these are the scores, say so as "
            f"in --columns {columns})"
        )


def _refusal(tail: int, request: Request) -> str:
    """What a line with ``tail`` numbers more than a plain one's is likely to be."""
    score = ",score" * request.scored
    numbers = tail + 4 + request.scored
    start = (
        f"expected a class and a box{' and a score' * request.scored}, "
        f"but the class is followed by {count(numbers, 'number')}"
    )
    if request.scored and (tail == -1 or (tail > 1 and tail % 2 and tail % 3)):
        start += "; YOLO writes scores with save_conf=True"
    if tail < 0:
        return start + "; a title or a comment must start with #" * (numbers == 0)
    if not request.scored and tail == 1:
        start += "; are these candidates, and not truth?"
    box = ",".join(BOX)
    readings = {
        f"class,polygon{score} for a polygon or a rotated box's corners": tail % 2 == 0,
        f"{box},keypoints{score} for YOLO pose": tail % 3 == 0,
        f"{box},keypoints_xy{score} for keypoints without a confidence": tail % 2 == 0,
        f"{box}{score},track_id for tracks": tail == 1,
        f"{box},angle{score} for an angle in radians": tail == 1,
        f"{box},...{score} to pass over the rest": True,
    }
    likely = ", or ".join(reading for reading, fits in readings.items() if fits)
    return f"{start}{'' if start.endswith('?') else '.'} Say what they are with --columns {likely}"
