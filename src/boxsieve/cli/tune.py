"""``boxsieve tune``"""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from boxsieve.backends.steps import class_table
from boxsieve.cli import tune_options
from boxsieve.cli.progress import progress
from boxsieve.cli.reading import PairReading, print_notes
from boxsieve.cli.tables import print_table, printable
from boxsieve.errors import InputError
from boxsieve.output import adopt, blame, check_free, check_output, discard, whole_folder

if TYPE_CHECKING:
    from boxsieve.tune import TuneResult
    from boxsieve.tune.copies import LoadImage

_RECIPE, _REPORT, _JOURNAL = "recipe.json", "report.html", "study.journal"
_THRESHOLDS_SHOWN = 8


def run(
    candidates: Path,
    /,
    *,
    truth: Path,
    output: Annotated[Path, Parameter(name=("--output", "-o"))],
    goal: Literal["ap", "ap50", "f1", "cost", "count"] | None = None,
    min_recall: Annotated[list[str] | None, Parameter(negative=())] = None,
    miss_cost: float | None = None,
    baseline: str = "0.5",
    choose: str | None = None,
    groups: str | None = None,
    trials: int = 500,
    seed: int = 0,
    max_microseconds: float | None = None,
    max_candidates: int = 1_000_000,
    storage: str | None = None,
    threads: int | None = None,
    reading: PairReading = PairReading(),  # noqa: B008
) -> None:
    """Find the best recipe for labelled pictures, and measure its gain on unseen ones.

    Ctrl-C ends the search early and keeps its best result. The same command resumes it.

    Args:
        candidates: The detector's output before any suppression.
        truth: COCO JSON, a YOLO folder or data.yaml, Pascal VOC, LabelMe or CSV.
        output: The folder for recipe.json, report.html and the study.
        goal: What to aim for: mAP (the default), AP50, F1, the least cost, or the least counting
            error a picture.
        min_recall: Aim instead for the fewest false positives at this recall, such as 0.95. For a
            recall for each class, repeat it: person=0.95, default=0.8.
        miss_cost: Aim instead for the least cost, where a miss costs this many false positives.
        baseline: What you run today: the IoU threshold of your NMS, a recipe file, or none.
        choose: Write this row of the table, in place of the best.
        groups: Each picture's video, camera or batch: a CSV file with the columns image and group,
            or a regular expression that finds it in the picture's name.
        trials: The search's budget.
        seed: The same seed and files give the same recipe.
        max_microseconds: The most time that the recipe may take for a picture on this machine.
        max_candidates: With more candidates than this, tune on an even sample of the pictures.
        storage: A journal file or a database URL, to share the search with other processes. By
            default, study.journal in the output folder.
        threads: By default, every core.
    """
    from boxsieve.pictures import picture_loader
    from boxsieve.tune import tune

    if output.exists() and not output.is_dir():
        raise InputError(f"{output}: this is a file, and the output is a folder")
    recipe_path, report_path = output / _RECIPE, output / _REPORT
    storage = storage or str(output / _JOURNAL)
    for path in (recipe_path, report_path, storage):
        check_output(
            path, [candidates, truth, *reading.inputs, Path(baseline), Path(groups or truth)]
        )
    if Path(storage).resolve() in (recipe_path.resolve(), report_path.resolve()):
        raise InputError(f"{storage}: tune writes this file; give --storage another one")
    recalls = tune_options.recalls(min_recall or [])
    _adopt_earlier_run(output)
    check_free(output, [_RECIPE, _REPORT])
    found, known = reading.pair(candidates, truth)

    # The recipe may come to need pictures, and the report to hold them, only if they are offered.
    load_image = picture_loader(known.pictures) if reading.images else None
    told: list[str] = []

    def notify(sentence: str) -> None:
        told.append(sentence)
        print_notes([sentence])

    with progress("Tuning", 1) as advance:
        shown = 0.0

        def show(done: int, total: int) -> None:
            nonlocal shown
            advance(done / total - shown)
            shown = done / total

        result = tune(
            found,
            known,
            goal=goal,
            min_recall=recalls,
            miss_cost=miss_cost,
            baseline=tune_options.baseline(baseline, found),
            choose=choose,
            groups=None
            if groups is None
            else tune_options.groups(groups, known.pictures, reading.encoding),
            load_image=load_image,
            trials=trials,
            seed=seed,
            max_microseconds=max_microseconds,
            max_candidates=max_candidates,
            storage=storage,
            threads=threads,
            progress=show,
            notify=notify,
        )
    _write_files(result, output, load_image)
    _print_result(result, told)
    print(f"\nStages: {result.recipe}\nRecipe: {recipe_path}\nReport: {report_path}")


def _adopt_earlier_run(folder: Path) -> None:
    """Version 1 kept no hashes, but its report or its journal shows that it wrote the folder."""
    from boxsieve.recipe import Recipe
    from boxsieve.tune.storage import is_journal

    recipe, report, journal = (folder / name for name in (_RECIPE, _REPORT, _JOURNAL))
    if report.is_file():
        with report.open("rb") as file:
            is_ours = b"<title>boxsieve report" in file.read(4096)
    else:
        is_ours = journal.is_file() and is_journal(journal)
    if is_ours:
        with suppress(InputError):  # what is no recipe is the user's
            if recipe.exists():
                Recipe.load(recipe)
            adopt([recipe, report])


def _write_files(result: "TuneResult", output: Path, load_image: "LoadImage | None") -> None:
    """The recipe and its report go in together, but a report that fails doesn't cost the recipe."""
    from boxsieve.report import write_report

    failure = None
    with whole_folder(output) as folder, progress("Writing the report"):
        result.recipe.save(folder / _RECIPE)
        try:
            write_report(
                result, folder / _REPORT, load_image=load_image, recipe_path=output / _RECIPE
            )
        except BaseException as error:
            failure = error
    if failure:
        discard(output / _REPORT)  # an earlier report must not pass for this recipe's
        print_notes([f"{output / _RECIPE} is written, but not its report"])
        with blame(output, folder):
            raise failure


def _print_result(result: "TuneResult", told: list[str]) -> None:
    from boxsieve.tune.result import figure

    show = partial(figure, result.goal)
    rows = [
        [
            entry.name,
            show(entry.score),
            show(entry.gain.value, "+"),
            f"{show(entry.gain.low, '+')} to {show(entry.gain.high, '+')}",
            f"{entry.microseconds:,.0f}",
        ]
        for entry in (*result.methods, result.baseline)
    ]
    print_table(("on unseen pictures", result.goal_label, "gain", "95% interval", "µs"), rows)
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
    head = ["at its thresholds", "precision", "recall", "F1", "misses", "false boxes", "count off"]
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
    print(
        printable(
            f"Counts are for one picture. Thresholds: {', '.join(shown[:_THRESHOLDS_SHOWN])}{more}."
        )
    )
    if after.good_pictures:
        print(
            f"As a pass/fail test, it misses {after.missed_bad_pictures} of {after.bad_pictures} "
            f"bad pictures, and rejects {after.rejected_good_pictures} of {after.good_pictures} "
            "good ones."
        )
    print()
