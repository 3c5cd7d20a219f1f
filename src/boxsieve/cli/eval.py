"""``boxsieve eval``"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from boxsieve.cli.progress import progress
from boxsieve.cli.reading import PairReading
from boxsieve.cli.tables import print_table

if TYPE_CHECKING:
    from boxsieve.boxes.sets import Truth
    from boxsieve.evaluate import ClassResult, Evaluation

_HEADERS = ("class", "targets", "AP", "AP50", "AP75", "precision", "recall", "missed", "false")
_ERROR_HEADERS = ("duplicate", "misplaced", "wrong class", "background", "missed")
_MAX_CLASSES = 100  # of more, the table shows only the worst
_WORST = 20
_MAX_MATRIX = 10  # classes; of more, only the commonest confusions are listed
_SHAPES = {"upright": "", "rotated": " of rotated boxes", "mask": " of masks"}


def run(
    detections: Path,
    /,
    *,
    truth: Path,
    score_threshold: Annotated[
        tuple[str, ...], Parameter(metavar="NUMBER", negative=(), show_default=False)
    ] = (),
    match_iou: float = 0.5,
    max_detections: int | None = None,
    details: Annotated[bool, Parameter(negative=())] = False,
    as_json: Annotated[bool, Parameter(name="--json", negative=())] = False,
    reading: PairReading = PairReading(),  # noqa: B008
) -> None:
    """Score detections against the ground truth: mAP, precision, recall, and kinds of error.

    Args:
        detections: Final boxes, in any format that apply reads or writes.
        truth: The ground truth, in any format that boxsieve reads.
        score_threshold: Precision, recall and the counts take the scores above this, 0.25 by
            default. AP takes all. It can differ by class, named by id or name: 0.3,person=0.5.
        match_iou: The least IoU at which a detection finds a target, for those counts.
        max_detections: How many detections of a class in one picture count towards AP. By default
            COCO's 100, or more if the truth is more crowded than that.
        details: Add each class's kinds of error, the confusion matrix and the scores' reliability.
        as_json: Print all of that as JSON, with AP from 0 to 1.
    """
    from boxsieve.cli.stage_options import option_value
    from boxsieve.evaluate.summary import SCORE_THRESHOLD, evaluate
    from boxsieve.formats.pairing.classes import find_class

    found, known = reading.pair(detections, truth, allow_relative=True)
    given = list(score_threshold) or SCORE_THRESHOLD.default
    threshold = option_value(SCORE_THRESHOLD, given, lambda word: find_class(known, word, "truth"))
    with progress("Matching boxes"):
        result = evaluate(
            found,
            known,
            score_threshold=threshold,
            match_iou=match_iou,
            max_detections=max_detections,
        )
    if as_json:
        extras = {
            "geometry": known.geometry,
            "detections": len(found.scores),
            "ignore_regions": known.ignore_regions,
            "empty_boxes": known.empty_boxes,
            "notes": [*known.notes, *found.notes],
        }
        print(json.dumps(result.to_dict() | extras, indent=2))
        return
    _print_facts(result, len(found.scores), known)
    _print_classes(result, details)
    _print_summary(result, known)
    if details:
        _print_errors(result)
        _print_confusion(result)
        _print_reliability(result)


def _print_facts(result: "Evaluation", detections: int, truth: "Truth") -> None:
    from boxsieve.formats.wording import count

    facts = [count(result.pictures, "picture"), count(detections, "detection")]
    if truth.ignore.any():
        facts.append(count(truth.ignore_regions, "ignore region"))
    if truth.empty_boxes:
        facts.append(f"{count(truth.empty_boxes, 'empty box')} left out")
    print(", ".join(facts), end="\n\n")


def _print_classes(result: "Evaluation", every_class: bool) -> None:
    classes: Sequence[ClassResult] = result.classes
    if len(classes) > _MAX_CLASSES and not every_class:
        classes = sorted(classes, key=lambda each: -each.misses - each.false_boxes)[:_WORST]
    by_class = isinstance(result.score_threshold, Mapping)
    rows = [
        [
            name,
            f"{each.targets:,}",
            *map(_percent, (each.ap, each.ap50, each.ap75)),
            f"{each.precision:.3f}" if each.found + each.false_boxes else "-",
            f"{each.recall:.3f}" if each.targets else "-",
            f"{each.misses:,}",
            f"{each.false_boxes:,}",
            *["" if isinstance(each.score_threshold, Mapping) else f"{each.score_threshold:g}"]
            * by_class,
        ]
        for name, each in _named(result, classes)
    ]
    print_table([*_HEADERS, *["threshold"] * by_class], rows)
    if len(classes) < len(result.classes):
        print(f"These have the most errors. --details shows all {len(result.classes):,} classes.")


def _print_summary(result: "Evaluation", truth: "Truth") -> None:
    print(
        f"\nAP{_SHAPES[truth.geometry]} is mAP50-95 in percent, over the best "
        f"{result.max_detections:,} detections of a class in a picture."
    )
    sizes = [f"{each.size} {_percent(each.ap)}" for each in result.sizes if each.targets]
    if len(sizes) > 1:
        print(f"By size: {', '.join(sizes)}.")
    threshold = result.score_threshold
    above = "each class's threshold" if isinstance(threshold, Mapping) else f"{threshold:g}"
    print(
        f"\nThe other columns take scores above {above} and match at IoU {result.match_iou:g}:\n"
        f"{result.misses_per_picture:.2f} misses and {result.false_boxes_per_picture:.2f} false "
        f"positives a picture, whose count is off by {result.count_error:.2f}."
    )
    if result.false_boxes:
        kinds = zip(astuple(result.errors)[:-1], _ERROR_HEADERS, strict=False)
        print(f"False positives: {', '.join(f'{number:,} {kind}' for number, kind in kinds)}.")
    if result.good_pictures or result.missed_bad_pictures:
        print(
            f"As pass or fail: {result.missed_bad_pictures:,} of {result.bad_pictures:,} bad "
            f"pictures missed, {result.rejected_good_pictures:,} of {result.good_pictures:,} good "
            "ones rejected."
        )


def _print_errors(result: "Evaluation") -> None:
    print("\nErrors by kind, and the error and the bias of a picture's count\n")
    rows = [
        [
            name,
            *(f"{number:,}" for number in astuple(each.errors)),
            f"{each.count_error:.2f}",
            f"{each.count_bias:+.2f}",
        ]
        for name, each in _named(result, result.classes)
    ]
    print_table(["class", *_ERROR_HEADERS, "error", "bias"], rows)


def _print_confusion(result: "Evaluation") -> None:
    names: dict[int | None, str] = {each.label: each.name for each in result.classes}
    cells = {(cell.truth, cell.detected): cell.count for cell in result.confusion}
    if len(names) <= _MAX_MATRIX:
        print("\nThe ground truth, down the side, and what it was detected as\n")
        rows = [
            [name, *(f"{cells.get((row, column), 0):,}" for column in [*names, None])]
            for row, name in (names | {None: "(nothing)"}).items()
        ]
        print_table(["", *names.values(), "(missed)"], rows)
    elif confused := [pair for pair in cells if None not in pair and pair[0] != pair[1]]:
        print("\nThe classes that are confused most\n")
        confused.sort(key=lambda pair: -cells[pair])
        rows = [[names[a], names[b], f"{cells[a, b]:,}"] for a, b in confused[:_WORST]]
        print_table(["truth", "detected as", "times"], rows)


def _print_reliability(result: "Evaluation") -> None:
    if result.reliability:
        print("\nHow often a detection is right, by its score\n")
        rows = [
            [
                f"{each.low:.1f} to {each.high:.1f}",
                f"{each.detections:,}",
                f"{each.mean_score:.3f}",
                f"{each.precision:.3f}",
            ]
            for each in result.reliability
        ]
        print_table(["score", "detections", "mean score", "right"], rows)


def _named(
    result: "Evaluation", classes: "Sequence[ClassResult]"
) -> "list[tuple[str, Evaluation | ClassResult]]":
    """The rows of a table: all classes together, unless there is only one, and then each."""
    together = [("all", result)] if len(classes) > 1 else []
    return [*together, *((each.name, each) for each in classes)]


def _percent(ap: float | None) -> str:
    return "-" if ap is None else f"{100 * ap:.2f}"
