"""``boxsieve inspect``"""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from cyclopts import Parameter

from boxsieve.cli.reading import CandidatesReading, TruthReading, flattened
from boxsieve.cli.tables import print_table, printable
from boxsieve.errors import InputError

if TYPE_CHECKING:
    from boxsieve.boxes.sets import ScoredBoxes, Truth
    from boxsieve.evaluate.survey import Survey

# NMS is seldom run above IoU 0.7. Rounding and clipping afterwards push a few pairs past that.
_USUAL_LIMIT, _SHARE_PAST_IT = 0.7, 0.005


@flattened
@dataclass(frozen=True, kw_only=True)
class _EitherReading(TruthReading, CandidatesReading):
    pass


def run(
    path: Path,
    /,
    *,
    sheet: Annotated[Path | None, Parameter(name=["--sheet", "-o"])] = None,
    kind: Literal["truth", "candidates"] | None = None,
    as_json: Annotated[bool, Parameter(name="--json", negative=())] = False,
    reading: _EitherReading = _EitherReading(),
) -> None:
    """Show what was read from a file of ground truth or candidates.

    Args:
        path: A file or a folder, in any format that the other commands read.
        sheet: Draw the boxes on a dozen of the pictures, and save that as this .jpg or .png.
        kind: By default, boxes with scores are candidates.
        as_json: Print JSON.
    """
    from boxsieve.boxes.sets import Truth
    from boxsieve.evaluate.survey import survey
    from boxsieve.formats.detect import has_scores
    from boxsieve.formats.pairing.locate import with_nearby_files
    from boxsieve.formats.pairing.sizes import with_true_sizes
    from boxsieve.formats.read import make_request
    from boxsieve.output import check_output
    from boxsieve.pictures import save_picture
    from boxsieve.pictures.overview import overview

    if kind is None:
        request = make_request(
            reading.images,
            reading.names,
            scored=True,
            format=reading.format or reading.truth_format,
            columns=reading.columns or reading.truth_columns,
            encoding=reading.encoding,
        )
        kind = "candidates" if has_scores(path, request) else "truth"
    # With one file, the options for truth and for candidates are the same.
    reading = replace(
        reading,
        truth_format=reading.truth_format or cast(Any, reading.format),
        format=reading.format or cast(Any, reading.truth_format),
        truth_columns=reading.truth_columns or reading.columns,
        columns=reading.columns or reading.truth_columns,
        truth_box_format=reading.truth_box_format or reading.box_format,
        box_format=reading.box_format or reading.truth_box_format,
    )
    boxes: ScoredBoxes | Truth
    if kind == "truth":
        boxes = reading.truth(path, allow_relative=True)
    else:
        boxes = reading.candidates(path, allow_relative=True)
        if not reading.images:
            boxes = with_true_sizes(with_nearby_files(boxes), reading.size_mismatch)
    if sheet:
        check_output(sheet, [path, *reading.inputs, *(picture.path for picture in boxes.pictures)])
        if isinstance(boxes, Truth) and boxes.source.format == "yolo":
            _check_apart(sheet, boxes)
        save_picture(sheet, overview(boxes))
    figures = survey(boxes.select(~boxes.ignore) if isinstance(boxes, Truth) else boxes)
    facts = _facts(boxes, figures)
    if as_json:
        print(json.dumps(facts | asdict(figures), indent=2))
        return
    _print_counts(path, facts, figures)
    if figures.boxes:
        _print_tables(facts, figures)
        _print_overlaps(facts, figures)
    print(f"\nContact sheet: {sheet}" if sheet else "\n--sheet FILE.jpg draws the boxes.")


def _check_apart(sheet: Path, truth: "Truth") -> None:
    """YOLO takes any picture without a label file for a background."""
    folders = {picture.path.parent for picture in truth.pictures if picture.path}
    if sheet.parent.resolve() in map(Path.resolve, folders):
        raise InputError(
            f"{sheet}: among the set's pictures, the sheet would count as one without objects; "
            "save it in a folder outside them"
        )


def _facts(boxes: "ScoredBoxes | Truth", figures: "Survey") -> dict[str, Any]:
    from boxsieve.boxes.sets import Truth
    from boxsieve.evaluate.survey import spread

    facts = {
        "kind": "truth" if isinstance(boxes, Truth) else "candidates",
        "format": boxes.source.format,
        "picture_files": sum(picture.path is not None for picture in boxes.pictures),
        "geometry": boxes.geometry,
        "columns": sorted(set(boxes.columns).difference({"area"})),
        "relative": boxes.relative,
        "notes": boxes.notes,
    }
    if isinstance(boxes, Truth):
        return facts | {"ignore_regions": boxes.ignore_regions, "empty_boxes": boxes.empty_boxes}
    looks_suppressed = figures.overlapping[_USUAL_LIMIT] < _SHARE_PAST_IT
    return facts | {"score": spread(boxes.scores), "looks_suppressed": looks_suppressed}


def _print_counts(path: Path, facts: dict[str, Any], figures: "Survey") -> None:
    from boxsieve.formats.wording import count

    print(f"{printable(str(path))}: {facts['kind']}, {facts['format']}")
    print(
        f"{count(figures.pictures, 'picture')}: {figures.empty_pictures:,} without boxes, "
        f"{count(facts['picture_files'], 'file')} found"
    )
    parts = [f"{count(figures.boxes, 'box')} of {count(len(figures.classes), 'class')}"]
    if facts.get("ignore_regions"):
        parts.append(count(facts["ignore_regions"], "ignore region"))
    if facts.get("empty_boxes"):
        parts.append(f"{count(facts['empty_boxes'], 'empty box')} left out")
    print(", ".join(parts))
    if facts["columns"]:
        print(printable(f"Further columns: {', '.join(facts['columns'])}"))
    if facts["geometry"] != "upright":
        print(f"Geometry: {facts['geometry']}; the figures below are of the upright bounds")


def _print_tables(facts: dict[str, Any], figures: "Survey") -> None:
    print()
    print_table(
        ("class", "id", "boxes", "pictures", "median size", "median side ratio"),
        (
            (
                each.name,
                each.label,
                f"{each.boxes:,}",
                f"{each.pictures:,}",
                _figure(each.median_size),
                _figure(each.median_side_ratio),
            )
            for each in figures.classes
        ),
    )
    unit = "fraction" if facts["relative"] else "pixels"
    spreads = {
        "boxes a picture": figures.boxes_per_picture,
        f"size (root of area, {unit})": figures.size,
        "side ratio (long / short)": figures.side_ratio,
        "score": facts.get("score"),
    }
    print()
    print_table(
        ("", "least", "5%", "median", "95%", "most"),
        ((name, *map(_figure, values)) for name, values in spreads.items() if values),
    )
    if facts["relative"]:
        print("The pictures' sizes are unknown, so they count as square; --images gives them.")


def _print_overlaps(facts: dict[str, Any], figures: "Survey") -> None:
    sample = f" (a sample of {figures.sampled:,})" if figures.sampled < figures.boxes else ""
    shares = ", ".join(f"{share:.1%} over {level}" for level, share in figures.overlapping.items())
    print(f"\nBoxes by their largest IoU with another of their class{sample}:\n{shares}")
    at_risk = figures.overlapping[0.5]
    if facts["kind"] == "truth" and at_risk >= 0.02:
        print(f"Crowded: hard NMS at 0.5 can't keep all of the {at_risk:.0%} that overlap more.")
    elif facts["kind"] == "truth":
        print("Not crowded: hard NMS at 0.5 seldom has to choose between two targets.")
    elif facts["looks_suppressed"]:
        print(
            f"These look already suppressed (the largest IoU is {figures.largest_overlap:.2f}).\n"
            "apply and tune do best with the boxes from before a detector's NMS."
        )
    else:
        print(
            f"These look like raw candidates, or the output of a soft method: "
            f"IoU goes up to {figures.largest_overlap:.2f}."
        )


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
