"""``boxsieve tune``"""

import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

from boxsieve.backends.options import MOST_THREADS
from boxsieve.backends.steps import class_table
from boxsieve.cli import tune_options
from boxsieve.cli.model_options import ModelOptions, RunOptions, changed_options
from boxsieve.cli.progress import jobs
from boxsieve.cli.reading import PairReading, assignments, print_notes
from boxsieve.cli.recipe_option import Count, recipe_file
from boxsieve.cli.tables import print_table, printable
from boxsieve.errors import InputError

if TYPE_CHECKING:
    from boxsieve.boxes.sets import BoxSet, Truth
    from boxsieve.tune import TuneResult

_MODEL_SUFFIXES = (".onnx", ".safetensors", ".pt", ".pth", ".tflite", ".engine")
_FOR_CANDIDATES = (
    *("index", "format", "box_format", "score_column", "columns"),
    *("pair_pictures", "unmatched_pictures"),
)
_THRESHOLDS_SHOWN = 8


def run(
    source: Annotated[Path, Parameter(name="MODEL_OR_CANDIDATES")],
    /,
    *,
    truth: Path,
    output: Annotated[Path, Parameter(name=("--output", "-o"))],
    goal: Literal["ap", "ap50", "f1", "cost", "count"] | None = None,
    min_recall: Annotated[list[str] | None, Parameter(negative=())] = None,
    miss_cost: float | None = None,
    baseline: str | None = None,
    max_passes: Count = None,
    choose: str | None = None,
    groups: str | None = None,
    trials: int = 500,
    seed: int = 0,
    max_microseconds: float | None = None,
    max_candidates: int = 1_000_000,
    storage: str | None = None,
    threads: Annotated[
        int | None, Parameter(validator=validators.Number(gte=1, lte=MOST_THREADS))
    ] = None,
    own: ModelOptions = ModelOptions(),  # noqa: B008
    running: RunOptions = RunOptions(),  # noqa: B008
    reading: PairReading = PairReading(),  # noqa: B008
) -> None:
    """Find the best recipe for a model or its candidates, and measure the gain on unseen pictures.

    Ctrl-C ends the search early and keeps its best result. The same command resumes it.

    Args:
        source: A detector's .onnx file or a run of train, or else a file or a folder with a
            detector's output before any suppression.
        truth: The ground truth: a YOLO data.yaml (its val split) or folder, COCO JSON, Pascal VOC,
            CVAT, CSV and more.
        output: The folder for recipe.json, report.html and the study, and for model.onnx.
        goal: What to aim for: mAP (the default), AP50, F1, the least cost, or the least counting
            error a picture.
        min_recall: Aim instead for the fewest false positives at this recall, such as 0.95. For a
            recall for each class, repeat it: person=0.95, default=0.8.
        miss_cost: Aim instead for the least cost, where a miss costs this many false positives.
        baseline: What you run today: the IoU threshold of your NMS, a recipe file, or none. By
            default 0.5, but 0.7 for a model from ultralytics, and none for one that needs no NMS.
        max_passes: How often a model may run on one picture, for tiles and mirror images. By
            default once, and you are told what more would give.
        choose: Write this row of the table, in place of the best.
        groups: Each picture's video, camera or batch: a CSV file with the columns image and group,
            or a regular expression that finds it in the picture's name.
        trials: The search's budget.
        seed: The same seed and files give the same recipe.
        max_microseconds: The most time that the recipe may take for a picture on this machine.
        max_candidates: With more candidates than this, tune on an even sample of the pictures.
        storage: A journal file or a database URL, to share the search with other processes. By
            default, study.journal in the output folder.
        threads: For running recipes; by default, every core. BOXSIEVE_THREADS also limits an
            ONNX model.
    """
    from boxsieve.detector.model import MODEL_FILE
    from boxsieve.model_tuning.folder import REPORT, claim_folder, write_folder
    from boxsieve.models import TUNED_MODEL, TUNED_RECIPE

    inputs = [source, truth, *reading.inputs, recipe_file(baseline), Path(groups or truth)]
    recalls = tune_options.recalls(min_recall or [])
    told: list[str] = []

    def notify(sentence: str) -> None:
        told.append(sentence)
        print_notes([sentence])

    def search_options(classes: "BoxSet", known: "Truth") -> dict[str, Any]:
        options: dict[str, Any] = {
            "goal": goal,
            "min_recall": recalls,
            "miss_cost": miss_cost,
            "choose": choose,
            "trials": trials,
            "seed": seed,
            "max_microseconds": max_microseconds,
            "max_candidates": max_candidates,
            "storage": storage,
            "threads": threads,
            "notify": notify,
        }
        if baseline is not None:
            options["baseline"] = tune_options.baseline(baseline, classes)
        if groups is not None:
            options["groups"] = tune_options.groups(groups, known.pictures, reading.encoding)
        return options

    holds_model = any((source / name).is_file() for name in (MODEL_FILE, TUNED_MODEL))
    if is_model := holds_model or source.suffix.lower() in _MODEL_SUFFIXES:
        from boxsieve.formats.names import read_names
        from boxsieve.formats.pairing.recipe_classes import no_boxes
        from boxsieve.model_tuning.tuner import geometry_to_tune, tune_model
        from boxsieve.models import load_model

        _refuse([name for name in _FOR_CANDIDATES if getattr(reading, name)], "candidates")
        names = reading.names and read_names(reading.names, reading.encoding)
        model = load_model(source, names=names, **own.for_loading(), **vars(running))
        geometry = geometry_to_tune(model, reading.geometry)
        known = replace(reading, names=None, geometry=geometry).truth(truth)
        options = search_options(no_boxes(model.names), known)
        if model.layout.name != "boxsieve":
            print(
                printable(f"Layout {model.layout.name}; input {model.layout.preparation}"),
                flush=True,
            )
        with jobs() as show:
            result = tune_model(
                model,
                known,
                output,
                max_passes=max_passes or 1,
                geometry=geometry,
                class_map=dict(assignments(reading.class_map, "--class-map")),
                pair_classes=reading.pair_classes,
                skip_unmatched_classes=reading.skip_unmatched_classes,
                inputs=inputs[1:],
                progress=show,
                **options,
            ).result
    else:
        from boxsieve.pictures import picture_loader
        from boxsieve.tune import tune

        given = [name for each in (own, running) for name in changed_options(each)]
        _refuse(given + ["max_passes"] * bool(max_passes), "a model")
        study = claim_folder(output, storage, inputs, for_model=False)
        found, known = reading.pair(source, truth)
        # The recipe may need pictures, and the report hold them, only if they are offered.
        load_image = picture_loader(known.pictures) if reading.images else None
        options = search_options(found, known) | {"storage": study}
        with jobs() as show:
            result = tune(
                found, known, load_image=load_image, progress=partial(show, "Tuning"), **options
            )
            show("Writing the report", 0, 0)
            write_folder(output, result, load_image)
    _print_result(result, told)
    print(f"\nStages: {result.recipe}\nRecipe: {output / TUNED_RECIPE}\nReport: {output / REPORT}")
    if is_model and (output / TUNED_MODEL).exists():
        uncut = ", which returns low scores too, for you to cut" * (result.goal in ("ap", "ap50"))
        print(f"Model: {output / TUNED_MODEL}{uncut}")
        print(f"Next: boxsieve predict {shlex.quote(str(output))} PICTURES_OR_VIDEO --draw drawn")


def _refuse(given: list[str], purpose: str) -> None:
    if given:
        raise InputError(f"--{given[0].replace('_', '-')} is only for tuning {purpose}")


def _print_result(result: "TuneResult", told: list[str]) -> None:
    from boxsieve.tune.result import figure

    show = partial(figure, result.goal)
    rows = [
        [
            entry.name + " (chosen)" * (entry.gain is result.chosen.gain),
            show(entry.score),
            show(entry.gain.value, "+"),
            f"{show(entry.gain.low, '+')} to {show(entry.gain.high, '+')}",
            f"{entry.microseconds:,.0f}",
        ]
        for entry in (*result.methods, result.baseline)
    ]
    print_table(("on unseen pictures", result.goal_label, "gain", "95% interval", "µs"), rows)
    if len(result.views) > 1:
        print()
        views = [
            [
                v.name + " (chosen)" * v.chosen,
                f"{v.passes:.3g}",
                f"{1000 * v.seconds:,.0f}",
                f"{100 * v.ap:.1f}",
            ]
            for v in sorted(result.views, key=lambda each: each.passes)
        ]
        print_table(("on a sample, before tuning", "passes", "ms", "AP"), views)
    print(f"\n{result.verdict} {result.certainty}".rstrip(), end="\n\n")
    _print_operating_point(result)
    for recall in result.recalls:
        print(
            f"With scores above {recall.score_threshold:g}, the recall"
            f"{printable(f' of {recall.subject}') if recall.subject else ''} on unseen pictures is "
            f"{recall.recall:.3f}; its 95% lower confidence bound is {recall.lower_bound:.3f}."
        )
    for note in result.notes:
        if note not in told:
            print(printable(note))


def _print_operating_point(result: "TuneResult") -> None:
    """What to expect in use: the counts on unseen pictures, each side at its own thresholds."""
    sides = {result.baseline.name: result.evaluation_before}
    if result.improved:
        sides["The recipe"] = result.evaluation_after
    head = ["at tuned thresholds", "precision", "recall", "F1"]
    head += ["misses", "false positives", "count error"]
    rows = [
        [
            name,
            *(f"{share:.3f}" for share in (each.precision, each.recall, each.f1)),
            *(f"{n / each.pictures:.2f}" for n in (each.misses, each.false_boxes)),
            f"{each.count_error:.2f}",
        ]
        for name, each in sides.items()
    ]
    print_table(head, rows)
    after = result.evaluation_after
    _, labels, thresholds = class_table(result.recipe.thresholds or 0)
    shown = [f"{result.truth.class_name(k)} {t:g}" for k, t in zip(labels, thresholds, strict=True)]
    more = ", …" if len(shown) > _THRESHOLDS_SHOWN else ""
    listed = printable(", ".join(shown[:_THRESHOLDS_SHOWN]))
    print(f"Counts are for one picture. The recipe's confidence thresholds: {listed}{more}.")
    if after.good_pictures:
        print(
            f"As a pass/fail test, it misses {after.missed_bad_pictures} of {after.bad_pictures} "
            f"bad pictures, and rejects {after.rejected_good_pictures} of {after.good_pictures} "
            "good ones."
        )
    print()
