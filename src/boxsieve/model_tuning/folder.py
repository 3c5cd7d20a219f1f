"""The folder that ``tune`` writes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from boxsieve.errors import InputError
from boxsieve.inference.views import VIEWS_FILE, Views
from boxsieve.manifest import RESULTS_MARK
from boxsieve.models import TUNED_MODEL, TUNED_RECIPE
from boxsieve.output import adopt, blame, check_free, check_output, discard, notify, whole_folder
from boxsieve.recipe import Recipe
from boxsieve.report import write_report
from boxsieve.tune import TuneResult
from boxsieve.tune.copies import LoadImage
from boxsieve.tune.storage import Storage, is_journal

REPORT, JOURNAL, CACHE = "report.html", "study.journal", "cache"


def claim_folder(
    folder: Path, storage: Storage, inputs: Iterable[Path | None], *, for_model: bool
) -> Storage:
    """Refuse, before any work, a folder that the results can't go into. Gives the storage."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: this is a file, and the output is a folder")
    if not for_model and (folder / VIEWS_FILE).exists():
        raise InputError(
            f"{folder}: it holds a tuned model, which a recipe for other candidates wouldn't fit; "
            "choose another output"
        )
    names = [TUNED_RECIPE, REPORT, *[VIEWS_FILE, TUNED_MODEL] * for_model]
    storage, inputs = storage or str(folder / JOURNAL), list(inputs)
    for name in names:
        check_output(folder / name, inputs)
    if isinstance(storage, str | Path):
        check_output(storage, inputs)
        if Path(storage).resolve() in [(folder / name).resolve() for name in names]:
            raise InputError(f"{storage}: tune writes this file; give --storage another one")
    _adopt_earlier_run(folder)
    check_free(folder, names)
    return storage


def _adopt_earlier_run(folder: Path) -> None:
    """Version 1 kept no hashes, but its report or its journal shows that it wrote the folder."""
    recipe, report, journal = (folder / name for name in (TUNED_RECIPE, REPORT, JOURNAL))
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


def write_folder(
    folder: Path,
    result: TuneResult,
    load_image: LoadImage | None,
    views: Views | None = None,
    export: Callable[[Path], None] | None = None,
) -> None:
    """All files go in together, but a report or a model that fails doesn't cost the recipe."""

    def report(path: Path) -> None:
        shown = folder / TUNED_RECIPE
        write_report(result, path, load_image=load_image, recipe_path=shown, has_model=bool(export))

    failures: dict[str, BaseException] = {}
    if views is not None and export is None:
        discard(folder / TUNED_MODEL)
    with whole_folder(folder) as staging:
        (staging / RESULTS_MARK).touch()
        result.recipe.save(staging / TUNED_RECIPE)
        if views is not None:
            views.save(staging / VIEWS_FILE)
        for name, write in ((REPORT, report), (TUNED_MODEL, export)):
            try:
                if write:
                    write(staging / name)
            except BaseException as error:
                failures[name] = error
                discard(folder / name)  # an earlier one must not pass for this recipe's
    for name in failures:
        notify(
            f"{folder / TUNED_RECIPE} is written, but not its {Path(name).stem}, and any earlier "
            f"{name} is removed"
        )
    with blame(folder, staging):
        for failure in failures.values():
            raise failure
