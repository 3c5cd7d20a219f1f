"""``boxsieve tune``"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from boxsieve.cli.progress import progress
from boxsieve.cli.reading import PairReading, print_notes
from boxsieve.cli.tables import print_table, printable
from boxsieve.errors import InputError
from boxsieve.output import adopt, blame, check_free, check_output, discard, whole_folder

if TYPE_CHECKING:
    from boxsieve.tune import TuneResult

_RECIPE, _REPORT, _JOURNAL = "recipe.json", "report.html", "study.journal"


def run(
    candidates: Path,
    /,
    *,
    truth: Path,
    output: Annotated[Path, Parameter(name=("--output", "-o"))],
    goal: Literal["ap", "ap50", "f1"] | None = None,
    min_recall: float | None = None,
    trials: int = 500,
    seed: int = 0,
    max_microseconds: float | None = None,
    max_candidates: int = 1_000_000,
    storage: str | None = None,
    threads: int | None = None,
    reading: PairReading = PairReading(),  # noqa: B008
) -> None:
    """Find the best recipe for labelled pictures, and prove it on pictures that no choice saw.

    Ctrl-C ends the search early and keeps its best result. The same command resumes it.

    Args:
        candidates: The detector's output before any suppression.
        truth: COCO JSON, a YOLO folder or data.yaml, Pascal VOC, LabelMe or CSV.
        output: The folder for recipe.json, report.html and the study.
        goal: What to raise. By default, AP.
        min_recall: Aim instead for the fewest false boxes at this recall, such as 0.95.
        trials: The search's budget.
        seed: The same seed and files give the same recipe.
        max_microseconds: The most time that the recipe may take for a picture on this machine.
        max_candidates: With more candidates than this, tune on an even sample of the pictures.
        storage: A journal file or a database URL, to share the search with other processes. By
            default, study.journal in the output folder.
        threads: By default, every core.
    """
    from boxsieve.pictures import load_picture
    from boxsieve.tune import tune

    if output.exists() and not output.is_dir():
        raise InputError(f"{output}: this is a file, and the output is a folder")
    recipe_path, report_path = output / _RECIPE, output / _REPORT
    storage = storage or str(output / _JOURNAL)
    for path in (recipe_path, report_path, storage):
        check_output(path, [candidates, truth, *reading.inputs])
    if Path(storage).resolve() in (recipe_path.resolve(), report_path.resolve()):
        raise InputError(f"{storage}: tune writes this file; give --storage another one")
    _adopt_earlier_run(output)
    check_free(output, [_RECIPE, _REPORT])
    found, known = reading.pair(candidates, truth)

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
            min_recall=min_recall,
            # A recipe may come to need pictures only if the user has offered them.
            load_image=load_picture if reading.images else None,
            trials=trials,
            seed=seed,
            max_microseconds=max_microseconds,
            max_candidates=max_candidates,
            storage=storage,
            threads=threads,
            progress=show,
            notify=notify,
        )
    _write_files(result, output)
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


def _write_files(result: "TuneResult", output: Path) -> None:
    """The recipe and its report go in together, but a report that fails doesn't cost the recipe."""
    from boxsieve.pictures import load_picture
    from boxsieve.report import write_report

    load_image = load_picture if any(picture.path for picture in result.truth.pictures) else None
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
    scale, digits = result.display_scale, 2 if result.goal == "recall" else 1
    rows = [
        [
            entry.name,
            f"{entry.score * scale:.{digits}f}",
            f"{entry.gain.value * scale:+.{digits}f}",
            f"{entry.gain.low * scale:+.{digits}f} to {entry.gain.high * scale:+.{digits}f}",
            f"{entry.microseconds:,.0f}",
        ]
        for entry in (*result.methods, result.baseline)
    ]
    print_table(("on unseen pictures", result.goal_label, "gain", "95% interval", "µs"), rows)
    print(f"\n{result.verdict}")
    if (recall := result.recall) is not None:
        print(
            f"With scores above {recall.score_threshold:g}, the recall on unseen pictures is "
            f"{recall.recall:.3f}; its 95% lower confidence bound is {recall.lower_bound:.3f}."
        )
    for note in result.notes:
        if note not in told:
            print(printable(note))
