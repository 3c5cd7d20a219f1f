"""``boxsieve eval``"""

import json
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


def run(
    detections: Path,
    /,
    *,
    truth: Path,
    score_threshold: float = 0.25,
    match_iou: float = 0.5,
    max_detections: int | None = None,
    as_json: Annotated[bool, Parameter(name="--json", negative=())] = False,
    reading: PairReading = PairReading(),  # noqa: B008
) -> None:
    """Score detections against truth: AP, precision, recall, misses and false boxes.

    Args:
        detections: Final boxes, in any format that apply reads or writes.
        truth: COCO JSON, a YOLO folder or data.yaml, Pascal VOC, LabelMe or CSV.
        score_threshold: Precision, recall and the counts take the scores above this. AP takes all.
        match_iou: The least IoU at which a detection finds a target, for those counts.
        max_detections: How many detections of a class in one picture count towards AP. By default
            COCO's 100, or more if the truth is more crowded than that.
        as_json: Print JSON, with AP from 0 to 1.
    """
    from boxsieve.evaluate import evaluate

    found, known = reading.pair(detections, truth, allow_relative=True)
    with progress("Matching boxes"):
        result = evaluate(
            found,
            known,
            score_threshold=score_threshold,
            match_iou=match_iou,
            max_detections=max_detections,
        )
    if as_json:
        extras = {
            "detections": len(found.scores),
            "ignore_regions": int(known.ignore.sum()),
            "empty_boxes": known.empty_boxes,
            "notes": [*known.notes, *found.notes],
        }
        print(json.dumps(result.to_dict() | extras, indent=2))
    else:
        _print_result(result, len(found.scores), known)


def _print_result(result: "Evaluation", detections: int, truth: "Truth") -> None:
    from boxsieve.formats.wording import count

    facts = [count(result.pictures, "picture"), count(detections, "detection")]
    if truth.ignore.any():
        facts.append(count(int(truth.ignore.sum()), "ignore region"))
    if truth.empty_boxes:
        facts.append(f"{count(truth.empty_boxes, 'empty box')} left out")
    print(", ".join(facts), end="\n\n")
    rows = [_row(each.name, each) for each in result.classes]
    print_table(_HEADERS, rows if len(rows) == 1 else [_row("all", result), *rows])
    print(
        f"\nAP is in percent, over the best {result.max_detections:,} detections of a class in a "
        f"picture.\nThe other columns take scores above {result.score_threshold:g} and match at "
        f"IoU {result.match_iou:g}:\n{result.misses_per_picture:.2f} misses and "
        f"{result.false_boxes_per_picture:.2f} false boxes a picture."
    )


def _row(name: str, result: "Evaluation | ClassResult") -> list[str]:
    return [
        name,
        f"{result.targets:,}",
        *("-" if ap is None else f"{100 * ap:.2f}" for ap in (result.ap, result.ap50, result.ap75)),
        f"{result.precision:.3f}" if result.found + result.false_boxes else "-",
        f"{result.recall:.3f}" if result.targets else "-",
        f"{result.misses:,}",
        f"{result.false_boxes:,}",
    ]
