"""``boxsieve tune``"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from boxsieve.cli.progress import progress
from boxsieve.cli.reading import PairReading, print_notes
from boxsieve.cli.tables import print_table, printable
from boxsieve.errors import InputError

if TYPE_CHECKING:
    from boxsieve.tune import TuneResult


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
    from boxsieve.output import check_output
    from boxsieve.pictures import load_picture
    from boxsieve.report import write_report
    from boxsieve.tune import tune

    if output.exists() and not output.is_dir():
        raise InputError(f"{output}: this is a file, and the output is a folder")
    recipe_path, report_path = output / "recipe.json", output / "report.html"
    storage = storage or str(output / "study.journal")
    for path in (recipe_path, report_path, storage):
        check_output(path, [candidates, truth, *reading.inputs])
    if Path(storage).resolve() in (recipe_path.resolve(), report_path.resolve()):
        raise InputError(f"{storage}: tune writes this file; give --storage another one")
    _refuse_foreign(recipe_path, report_path)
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
    result.recipe.save(recipe_path)
    report_path.unlink(missing_ok=True)  # an earlier report must not pass for this recipe's
    load_image = load_picture if any(picture.path for picture in known.pictures) else None
    with progress("Writing the report"):
        write_report(result, report_path, load_image=load_image, recipe_path=recipe_path)
    _print_result(result, told)
    print(f"\nStages: {result.recipe}\nRecipe: {recipe_path}\nReport: {report_path}")


def _refuse_foreign(recipe_path: Path, report_path: Path) -> None:
    """An earlier recipe and report are replaced, but not other files that have their names."""
    from boxsieve.recipe import Recipe

    advice = "so tune won't replace it; move it, or choose another output"
    if recipe_path.exists():
        try:
            Recipe.load(recipe_path)
        except ValueError:
            raise InputError(f"{recipe_path}: this is not a recipe, {advice}") from None
    if report_path.exists():
        with report_path.open("rb") as file:
            if b"<title>boxsieve report" not in file.read(4096):
                raise InputError(f"{report_path}: this is not a boxsieve report, {advice}")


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
