"""``boxsieve predict``"""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from boxsieve.cli.examples import Device, Flag, check_all
from boxsieve.cli.progress import progress
from boxsieve.cli.reading import TruthReading, print_notes
from boxsieve.errors import InputError

if TYPE_CHECKING:
    from boxsieve.detector.model import Finds
    from boxsieve.detector.sources import Clip
    from boxsieve.recipe import Recipe

CONFIDENT = 0.25
_LABEL_SUFFIXES = (".json", ".gz", ".yaml", ".yml", ".csv", ".xml")


def run(
    model: Path,
    /,
    *sources: Path,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    draw: Path | None = None,
    recipe: Path | None = None,
    candidates: Flag = False,
    min_score: float | None = None,
    mirror: Flag = False,
    scale: float | None = None,
    size: int | None = None,
    bits: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=32))] = None,
    device: Device = "auto",
    reading: TruthReading = TruthReading(),  # noqa: B008
) -> None:
    """Find targets in pictures, folders and videos.

    Parameters
    ----------
    model
        The folder of a training run, its model file, or the .onnx file that export made of it.
    sources
        Pictures, videos and folders of them, or one label file that lists pictures.
    output
        Where to write the boxes: .json, .json.gz, .csv, .npz, or a folder for YOLO text.
    draw
        A folder for copies of the sources with the boxes drawn.
    recipe
        A recipe file, as tune writes it. By default, hard NMS at 0.5.
    candidates
        Write the raw candidates, without any suppression, for tune.
    min_score
        Keep detections that score above this. By default 0.25, or all if the recipe ends with its
        own score filter. Give 0 to measure AP.
    mirror
        Also look at each mirror image, in twice the time. Tune on candidates made the same way.
    scale
        Resize pictures by this factor, where targets are not the size that the model learnt.
    size
        Or resize them to this long side.
    bits
        How many bits of 16-bit pictures the camera fills. By default as in training, or else the
        fewest that hold all the pictures.
    device
        Where to run. auto takes a CUDA GPU if there is one.
    """
    from boxsieve.detector.model import Finder, Finds, load_model
    from boxsieve.detector.predict import predict
    from boxsieve.detector.sizing import Sizing
    from boxsieve.detector.sources import Still, Video, drawn_names
    from boxsieve.formats.write import output_format, write_boxes
    from boxsieve.output import check_free, check_output, whole_folder
    from boxsieve.pictures import sensor_bits

    if not sources or not (output or draw):
        raise InputError("give pictures or videos, and -o FILE for boxes or --draw DIR for copies")
    if candidates and (recipe or draw or min_score is not None):
        raise InputError("--candidates are raw, so they take no --recipe, --min-score or --draw")
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"--min-score must be from 0 to 1, not {min_score}")
    is_exported = model.suffix.lower() == ".onnx"
    if is_exported and (recipe or candidates or mirror or scale is not None or size is not None):
        raise InputError(
            f"{model}: an exported file holds its recipe and its way of resizing, so it takes no "
            "--recipe, --candidates, --mirror, --scale or --size; use the trained model for those"
        )
    sizing = None if scale is None and size is None else Sizing(scale, size)
    stages, cut = (None, 0.0) if candidates else _choose_recipe(recipe)
    clips = _find_clips(sources, reading)
    inputs = [model if model.is_file() else None, recipe, *reading.inputs]
    inputs += [source for source in sources if not source.is_dir()]
    if output:
        output_format(output)
        check_output(output, [*inputs, *(clip.path for clip in clips)])
        check_free(output)
    if draw:
        check_output(draw, inputs)
        if any(clip.path.resolve().is_relative_to(draw.resolve()) for clip in clips):
            raise InputError(f"{draw}: the folder holds input pictures; draw into another")
        check_free(draw, drawn_names(clips))
    finder: Finds
    if is_exported:
        finder, stages, cut = _open_exported(model, device)
    else:
        finder = Finder(load_model(model, device), sizing, mirror=mirror)
    stills = [clip for clip in clips if isinstance(clip, Still)]
    check_all([still.path for still in stills], "Checking pictures")
    bits = bits or finder.card.bits or sensor_bits([still.path for still in stills])
    for still in stills:
        still.bits = bits

    cut = cut if min_score is None else min_score
    result = None
    try:
        with (
            whole_folder(draw, inputs) if draw else nullcontext() as folder,
            progress("Predicting", sum(clip.length for clip in clips)) as advance,
        ):
            result = predict(
                finder, clips, stages, min_score=cut, draw_into=folder, advance=advance
            )
    finally:  # the boxes are kept even if the copies are refused
        if output and result:
            write_boxes(output, result.boxes, inputs=inputs)
    print_notes(
        f"{clip.path} ends after {clip.frames_read} of its {clip.length} frames; is it damaged?"
        for clip in clips
        if isinstance(clip, Video) and clip.ended_early
    )
    frames = len(result.boxes.pictures)
    print(
        f"{len(result.boxes.scores):,} {'candidates' if candidates else 'detections'} in "
        f"{frames:,} frames; {frames / result.detecting_seconds:.1f} frames a second "
        f"({frames / result.seconds:.1f} with reading{' and drawing' if draw else ''})"
    )


def _choose_recipe(path: Path | None) -> "tuple[Recipe, float]":
    """The recipe, and the score that its detections must pass."""
    from boxsieve.recipe import HardNMS, Recipe

    recipe = Recipe.load(path) if path else Recipe([HardNMS(iou_threshold=0.5)])
    return recipe, _usual_cut(recipe)


def _open_exported(path: Path, device: str) -> "tuple[Finds, Recipe, float]":
    """Its recipe runs inside it, so no stages are left."""
    from boxsieve.cli.exported import ExportedDetector
    from boxsieve.recipe import Recipe

    exported = ExportedDetector(path, device)
    return exported, Recipe([]), _usual_cut(exported.recipe)


def _usual_cut(recipe: "Recipe") -> float:
    names = [stage.name for stage in recipe.stages if stage.name != "top_k"]
    return 0.0 if names[-1:] == ["score_filter"] else CONFIDENT


def _find_clips(sources: tuple[Path, ...], reading: TruthReading) -> "list[Clip]":
    from boxsieve.detector.sources import Still, find_clips

    if not any(source.suffix.lower() in _LABEL_SUFFIXES for source in sources):
        return find_clips(sources)
    if len(sources) > 1:
        raise InputError("a label file must be the only source")
    clips: list[Clip] = []
    for picture in reading.truth(sources[0]).pictures:
        if picture.path is None:
            raise InputError(f"{picture}: picture not found; give its folder with --images")
        clips.append(Still(picture.name or picture.path.name, picture.path, labelled=picture))
    return clips
