"""``boxsieve demo``"""

import shlex
import textwrap
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from boxsieve.cli.progress import jobs, progress
from boxsieve.cli.tables import print_table, printable

if TYPE_CHECKING:
    from boxsieve.demo import DemoSet
    from boxsieve.evaluate import Evaluation

_TRIALS = 48
_SHEETS = 3


def run(
    *, output: Annotated[Path, Parameter(name=("--output", "-o"))] = Path("boxsieve-demo")
) -> None:
    """Compare the methods and tune a recipe on drawn pictures. Needs no files and no network.

    Args:
        output: The folder for the pictures, their boxes, the recipes and the reports.
    """
    from boxsieve.demo import write_files
    from boxsieve.demo.scenes import RING_PICTURES, ROLL_PICTURES, ring_set, roll_set
    from boxsieve.output import whole_folder

    has_onnx = all(map(find_spec, ("onnx", "onnxruntime", "cv2")))
    with whole_folder(output) as folder:
        print(
            "These pictures are drawn, not photographed. Their candidates come from a\n"
            "template-matching detector that runs on them now.\n",
            flush=True,
        )
        with progress("Drawing and detecting", ROLL_PICTURES + RING_PICTURES) as advance:
            scenes = [ring_set(advance=advance), roll_set(advance=advance)]
            write_files(folder, scenes)
        for scene in scenes:
            _compare(scene, folder / "before-after")
            _tune(scene, folder / scene.name, output / scene.name)
        if has_onnx:
            from boxsieve.demo.network import write_network

            write_network(scenes[0].detector, "ring", folder / "rings" / "model.onnx")
    _tune_model(scenes[0], output, has_onnx)

    def shown(*parts: str) -> str:
        return printable(str(output.joinpath(*parts)))

    candidates, truth = (shlex.quote(shown("rings", f"{n}.json")) for n in ("candidates", "truth"))
    print("The data are ordinary files, so try the other commands on them, such as")
    print(f"  boxsieve tune {candidates} --truth {truth} --min-recall 0.95 -o tuned\n")
    print(f"Before and after, where it changes most: {shown('before-after')}")
    print(f"Report on the model: {shown('tuned-model', 'report.html')}")
    for scene in scenes:
        print(f"Report on {scene.name}: {shown(scene.name, 'report.html')}")


def _compare(scene: "DemoSet", folder: Path) -> None:
    from boxsieve.demo import compare
    from boxsieve.pictures import save_picture

    results = compare.compare_methods(scene)
    for position in compare.most_improved(scene, results)[:_SHEETS]:
        sheet = compare.sheet(compare.before_and_after(scene, results, position))
        save_picture(folder / str(scene.truth.pictures[position].name), sheet)
    print(
        f"{scene.name.upper()}: {scene.summary}\n{len(scene.images)} pictures, "
        f"{len(scene.truth.labels)} targets, {len(scene.candidates.scores):,} candidates. "
        f"The counts take scores above {compare.SCORE_THRESHOLD}.\n"
    )
    rows = [[method, *_figures(result.evaluation)] for method, result in results.items()]
    print_table(("at its defaults", "AP", "AP50", "missed", "false"), rows)


def _figures(scores: "Evaluation") -> list[object]:
    return [f"{100 * scores.ap:.1f}", f"{100 * scores.ap50:.1f}", scores.misses, scores.false_boxes]


def _tune(scene: "DemoSet", folder: Path, final_folder: Path) -> None:
    with progress(f"Tuning on the {scene.name}"):
        from boxsieve.report import write_report
        from boxsieve.tune import tune

        result = tune(scene.candidates, scene.truth, load_image=scene.load_image, trials=_TRIALS)
        result.recipe.save(folder / "recipe.json")
        write_report(
            result,
            folder / "report.html",
            load_image=scene.load_image,
            recipe_path=final_folder / "recipe.json",
            subject=f"drawn {scene.name}",
        )
    print(f"\n{textwrap.fill(f'Tuned: {result.verdict}', 80)}\n", flush=True)


def _tune_model(rings: "DemoSet", output: Path, has_onnx: bool) -> None:
    """The road from a model to a better one: with a file, or without the extra with a function."""
    from boxsieve.model_tuning import tune_model

    file, truth = (output / rings.name / name for name in ("model.onnx", "truth.json"))
    tuned = output / "tuned-model"
    if has_onnx:
        paths = [
            shlex.quote(printable(str(p))) for p in (file, truth, tuned, truth.parent / "images")
        ]
        print("YOUR OWN MODEL: here the ring detector is an ONNX file. Tune it, then run it, with")
        print("  boxsieve tune {} --truth {} -o {}".format(*paths))
        print("  boxsieve predict {2} {3} --draw drawn".format(*paths), flush=True)
    else:
        print("YOUR OWN MODEL: here the ring detector is a Python function. With the 'onnx' extra")
        print("it is a file, which boxsieve tune turns into a better one.")
        print(
            printable(f"  boxsieve.tune_model(detect, {str(truth)!r}, {str(tuned)!r})"), flush=True
        )
    with jobs() as show:
        model = file if has_onnx else rings.detector
        result = tune_model(
            model, truth, tuned, names=["ring"], trials=_TRIALS, progress=show
        ).result
    print(f"\n{textwrap.fill(f'Tuned: {result.verdict}', 80)}\n", flush=True)
