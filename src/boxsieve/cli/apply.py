"""``boxsieve apply``"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from boxsieve.choices import OutputFormat
from boxsieve.cli.progress import progress
from boxsieve.cli.reading import CandidatesReading, ClassMapOption, PairClassesOption, print_notes
from boxsieve.cli.recipe_option import (
    Count,
    check_pairing_options,
    for_classes_of,
    limit_stages,
    load_recipe,
    recipe_file,
)
from boxsieve.cli.stage_options import MethodName, MethodOptions, given_options, method_stages
from boxsieve.cli.tables import printable
from boxsieve.errors import InputError
from boxsieve.output import check_free, check_output
from boxsieve.recipe import FuseBoxes, Recipe, Stage


def run(
    *candidates: Annotated[Path, Parameter(required=True)],
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    method: MethodName | None = None,
    recipe: str | None = None,
    cut: Annotated[bool, Parameter(negative=())] = False,
    top_k: Count = None,
    max_output: Count = None,
    explain: Path | None = None,
    output_format: OutputFormat | None = None,
    threads: Count = None,
    class_map: ClassMapOption = (),
    pair_classes: PairClassesOption = None,
    settings: MethodOptions = MethodOptions(),  # noqa: B008
    reading: CandidatesReading = CandidatesReading(),  # noqa: B008
) -> None:
    """Turn candidates into detections, with one method or a recipe.

    Args:
        candidates: COCO JSON, a folder of YOLO text, CSV or .npz. For fusion, one for each model.
        output: A .json, .json.gz, .csv or .npz file, or a folder for YOLO text.
        method: The method, whose settings are listed below.
        recipe: A recipe file, such as tune writes, or the preset "article".
        cut: Keep only the detections above the recipe's operating thresholds. Without it the
            output is the whole ranking, as mAP needs.
        top_k: Only this many candidates of a picture, the best, take part.
        max_output: Keep at most this many detections of a picture.
        explain: Also write a .csv that says what became of every candidate, and why.
        output_format: By default, the one that the output's name shows.
        threads: By default, one for each core. The result doesn't depend on it.
    """
    from boxsieve import formats
    from boxsieve.formats.coco import read_index
    from boxsieve.formats.pairing.classes import find_class, relabelled, with_class_ids_of
    from boxsieve.formats.pairing.locate import in_pixels
    from boxsieve.formats.wording import count
    from boxsieve.pictures import picture_loader
    from boxsieve.pictures.names import SUFFIXES
    from boxsieve.recipe.merges import first_of_each
    from boxsieve.recipe.provenance import input_notes

    if (method is None) == (recipe is None):
        raise InputError("give either --method NAME, such as --method hard, or --recipe FILE")
    check_pairing_options(recipe, class_map, pair_classes)
    given = given_options(settings, method)
    saved = None if recipe is None else load_recipe(recipe)
    if cut and (saved is None or saved.thresholds is None):
        raise InputError("--cut needs a --recipe with operating thresholds, such as tune writes")
    if saved is not None and reading.geometry == "upright":
        reading = replace(reading, geometry=saved.geometry)
    inputs = [*candidates, *reading.inputs, recipe_file(recipe)]
    if output.suffix[1:].lower() in SUFFIXES:  # other files may be kept beside the pictures
        check_output(output, [reading.images])
    _check_outputs(output, output_format, explain, inputs)

    sets = [reading.candidates(path, allow_relative=True) for path in candidates]
    found, models = formats.merge(sets) if len(sets) > 1 else (sets[0], None)
    del sets
    if saved is None:
        stages = method_stages(str(method), given, lambda w: find_class(found, w, "candidates"))
        chosen = Recipe(stages)
    else:
        chosen = for_classes_of(found, saved, recipe, class_map, pair_classes)
        firsts = first_of_each(chosen.merged_classes)
        titles = {k: v for k, v in chosen.class_names.items() if k in firsts and found.class_names}
        found = relabelled(found, firsts, {**found.class_names, **titles})
        chosen = chosen.replace(class_names=None)  # or the names would undo a pairing by id
    chosen = chosen.replace(stages=[_for_models(stage, len(candidates)) for stage in chosen.stages])
    chosen = (chosen.cut() if cut else chosen).between(
        limit_stages(top_k), limit_stages(max_output)
    )
    # Stretching a picture changes no ratio of areas, so some stages work on fractions of it too.
    if not all(stage.uses_areas_only for stage in chosen.stages + chosen.baseline):
        found = in_pixels(found)
    lacks_tiles = len(found.scores) and "tile" not in found.columns
    if chosen.plan.needs_tiles and lacks_tiles:
        raise InputError(
            f"{candidates[0]}: stitching needs the tile that each candidate came from, as "
            'predict --tile --candidates writes it: in COCO, "tile": [x1, y1, x2, y2]'
        )
    if saved is not None and not found.relative:
        print_notes(input_notes(chosen, found))
    load_image = picture_loader(found.pictures) if _reads_pictures(chosen, reading) else None

    try:
        with progress("Suppressing", len(found.pictures)) as advance:
            detections, _ = chosen.apply(
                found, load_image=load_image, models=models, threads=threads, advance=advance
            )
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{', '.join(map(str, candidates))}: {error}") from None
    if output_format == "coco-results" and reading.index and found.source.class_ids != "given":
        detections = with_class_ids_of(detections, read_index(reading.index, reading.encoding))
    with progress(f"Writing {output.name}"):
        formats.write_boxes(output, detections, output_format, inputs=inputs)
    if explain:
        from boxsieve.cli.explain import write_explanation

        write_explanation(explain, chosen, found, load_image, models)
    print(
        printable(
            f"{output}: {count(len(detections.scores), 'detection')} from "
            f"{count(len(found.scores), 'candidate')} in {count(len(found.pictures), 'picture')}, "
            f"by {', then '.join(map(str, chosen.stages))}"
        )
    )


def _check_outputs(output: Path, format: str | None, explain: Path | None, inputs: Any) -> None:
    """Refuse wrong names before the work, and not after it."""
    from boxsieve.formats.parsing.text import suffix_of
    from boxsieve.formats.write import output_format

    check_output(output, inputs)
    if format is None:
        output_format(output)
    if explain is not None:
        check_output(explain, inputs)
        if suffix_of(explain) not in ("csv", "tsv"):
            raise InputError(f"{explain}: the table of --explain must be a .csv file")
        if explain.resolve().is_relative_to(output.resolve()):
            raise InputError(f"{explain}: --explain needs a place apart from --output")
        check_free(explain)


def _for_models(stage: Stage, models: int) -> Stage:
    """Spell out fusion's weights, so that a model that found nothing still counts."""
    if not isinstance(stage, FuseBoxes):
        return stage
    if stage.weights and len(stage.weights) != models:
        raise InputError(
            f"fusion needs one weight for each candidates file: {len(stage.weights)} "
            f"given for {models}"
        )
    return replace(stage, weights=stage.weights or (1,) * models)


def _reads_pictures(recipe: Recipe, reading: CandidatesReading) -> bool:
    if recipe.needs_image and reading.images is None:
        raise InputError(
            "these settings take a direction from the pictures: give their folder with --images "
            "(and for COCO results, --index with a COCO file that lists them)"
        )
    if recipe.uses_image and reading.images is None:
        print_notes(["without --images, each ellipse lies along the long side of its box"])
    return recipe.uses_image and reading.images is not None
