"""Reading candidates and their truth together."""

from dataclasses import replace

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.choices import (
    BoxFormat,
    Format,
    Geometry,
    ScoreColumn,
    SizeMismatch,
    UnmatchedPictures,
)
from boxsieve.formats.complete import check_form
from boxsieve.formats.names import Names
from boxsieve.formats.pairing.align import align
from boxsieve.formats.pairing.box_forms import refuse_rival_form
from boxsieve.formats.pairing.classes import ClassMap
from boxsieve.formats.read import make_request, read_bounds
from boxsieve.formats.yolo.dataset import keypoint_shape_near
from boxsieve.output import PathLike


def read_pair(
    candidates: PathLike,
    truth: PathLike,
    *,
    images: PathLike | None = None,
    index: PathLike | None = None,
    names: Names | None = None,
    split: str | None = None,
    format: Format | None = None,
    truth_format: Format | None = None,
    box_format: BoxFormat | None = None,
    truth_box_format: BoxFormat | None = None,
    score_column: ScoreColumn | None = None,
    encoding: str = "utf-8",
    class_map: ClassMap | None = None,
    unmatched_pictures: UnmatchedPictures | None = None,
    skip_unmatched_classes: bool = False,
    allow_relative: bool = False,
    pair_pictures: str | None = None,
    pair_classes: str | None = None,
    size_mismatch: SizeMismatch | None = None,
    geometry: Geometry = "upright",
    columns: str | None = None,
    truth_columns: str | None = None,
) -> tuple[ScoredBoxes, Truth]:
    """:func:`read_candidates`, :func:`read_truth` and :func:`align` in one call."""
    request = make_request(
        images,
        names,
        scored=False,
        split=split,
        format=truth_format,
        box_format=truth_box_format,
        columns=truth_columns,
        further=False,
        encoding=encoding,
        size_mismatch=size_mismatch,
        geometry=geometry,
    )
    labels = read_bounds(truth, request, allow_relative=True)
    known = labels.boxes
    request = replace(
        request,
        scored=True,
        images=None if all(picture.path for picture in known.pictures) else request.images,
        split=None,
        format=format,
        box_format=box_format,
        score_column=score_column,
        columns=columns,
        further=True,
        keypoint_shape=request.keypoint_shape or keypoint_shape_near(known.source, encoding),
    )
    results = read_bounds(candidates, request, allow_relative=True, index=index)
    found, known = align(
        results.boxes,
        known,
        class_map=class_map,
        unmatched_pictures=unmatched_pictures,
        skip_unmatched_classes=skip_unmatched_classes,
        allow_relative=allow_relative,
        pair_pictures=pair_pictures,
        pair_classes=pair_classes,
        size_mismatch=size_mismatch,
    )
    check_form(found, box_format)  # only now are the pictures' sizes known
    results, labels = results._replace(boxes=found), labels._replace(boxes=known)
    if geometry == "upright":
        assumed = [side.boxes for side in (results, labels) if side.is_form_assumed]
        refuse_rival_form(found, known, assumed)
    return results.shaped(geometry), labels.shaped(geometry)
