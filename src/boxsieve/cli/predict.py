"""``boxsieve predict``"""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from boxsieve.choices import OutputFormat
from boxsieve.cli.examples import Flag
from boxsieve.cli.model_options import ModelOptions, RunOptions, Score, Switch
from boxsieve.cli.progress import progress
from boxsieve.cli.reading import ClassMapOption, PairClassesOption, TruthReading, print_notes
from boxsieve.cli.recipe_option import Count, for_classes_of, load_recipe, recipe_file
from boxsieve.cli.tables import printable
from boxsieve.errors import InputError

if TYPE_CHECKING:
    from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
    from boxsieve.inference import Views
    from boxsieve.inference.runner import Runner
    from boxsieve.models import Stored

_LABEL_SUFFIXES = (".json", ".gz", ".yaml", ".yml", ".csv", ".xml")
# A part of an object can score far lower than the box that it is stitched into.
_PARTS_SCORE = 0.2
_NOTHING_FOUND = (
    "nothing was found. If the model should find something, check --channels and --pixels, or give "
    "a label file as the source, with which the other ways to feed it are tried"
)


@Parameter(name="*", group=Group("Tiles and mirror images", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class ViewOptions:
    """By default, those that a tuned folder holds.

    Args:
        tile: Look at overlapping tiles with this side in the picture's pixels, and stitch what is
            found. It finds small objects in large pictures. 0 turns a tuned folder's tiles off.
        overlap: The least that tiles share: a fraction of a tile, or pixels. By default 0.2.
        whole: With tiles, also look at the whole picture. By default yes, unless the model would
            see it at the tiles' own scale.
        mirror: Also look at each mirror image, in twice the time.
    """

    tile: Annotated[int | None, Parameter(metavar="PIXELS")] = None
    overlap: float | None = None
    whole: Switch = None
    mirror: Switch = None

    def over(self, stored: "Stored") -> "Views":
        from msgspec.structs import asdict

        from boxsieve.inference import Model, Views

        model, fields = stored.model, asdict(stored.views)
        if fields["tile"] is None and isinstance(model, Model):
            fields["whole"] = model.layout.preparation.zoom is None
        fields |= {name: value for name, value in vars(self).items() if value is not None}
        if not fields["tile"] and (self.overlap is not None or self.whole is not None):
            raise InputError("--overlap and --whole go with --tile PIXELS")
        if self.tile is not None:
            fields |= {"tile": self.tile or None, "tuned_sides": None}
        return Views(**fields)


def run(
    model: Path,
    /,
    *sources: Path,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    draw: Path | None = None,
    recipe: str | None = None,
    min_score: Score = None,
    candidates: Flag = False,
    max_candidates: Count = None,
    output_format: OutputFormat | None = None,
    scale: float | None = None,
    size: int | None = None,
    class_map: ClassMapOption = (),
    pair_classes: PairClassesOption = None,
    own: ModelOptions = ModelOptions(),  # noqa: B008
    running: RunOptions = RunOptions(),  # noqa: B008
    looking: ViewOptions = ViewOptions(),
    reading: TruthReading = TruthReading(),  # noqa: B008
) -> None:
    """Find objects in pictures, folders and videos, with your own model or one from train.

    Args:
        model: Any detector's .onnx file, a folder from tune, or the folder of a training run.
        sources: Pictures, videos and folders of them, or one label file that lists pictures.
        output: Where to write the boxes: .json, .json.gz, .csv, .npz, or a folder for YOLO text.
        draw: A folder for copies of the sources with the boxes drawn.
        recipe: A recipe file, as tune writes it. By default the one that the model comes with, or
            else hard NMS at 0.5, or none for a model that needs none.
        min_score: The confidence threshold. By default the recipe's operating thresholds, or else
            0.25. Give 0 to measure mAP.
        candidates: Write the raw candidates, without any suppression, for tune or apply.
        max_candidates: The most candidates of one picture or tile. By default 10,000.
        output_format: By default, the one that the output's name shows.
        scale: Resize pictures by this factor, for a model that takes any size.
        size: Or resize them to this long side.
    """
    from boxsieve.detector.sizing import Sizing
    from boxsieve.formats import write
    from boxsieve.formats.names import read_names
    from boxsieve.formats.wording import count
    from boxsieve.formats.yolo.index import label_names
    from boxsieve.inference import Model, Predictor
    from boxsieve.inference.copies import drawn_names
    from boxsieve.inference.diagnosis import check_on_truth
    from boxsieve.inference.predictor import usual_recipe
    from boxsieve.inference.sources import Still, find_clips
    from boxsieve.inference.views import VIEWS_FILE
    from boxsieve.models import open_stored, with_cut
    from boxsieve.output import check_free, check_output
    from boxsieve.stored_recipes import views_at

    if not sources or not (output or draw):
        raise InputError("give pictures or videos, and -o FILE for boxes or --draw DIR for copies")
    if candidates and (recipe or draw):
        raise InputError("--candidates are raw, so they take no --recipe or --draw")
    written = output_format or (output and write.output_format(output))
    options = own.for_loading()
    if scale is not None or size is not None:
        options |= {"zoom": (sizing := Sizing(scale, size)).scale, "long_side": sizing.long_side}
    if candidates and min_score is not None:
        options["score_threshold"] = min_score
    stored = open_stored(
        model,
        None if recipe is None else load_recipe(recipe),
        bare=candidates,
        names=reading.names and read_names(reading.names, reading.encoding),
        device=running.device,
        limit=max_candidates,
        batch=running.batch,
        **options,
    )
    if recipe and (tuned := views_at(Path(recipe))):
        stored = stored._replace(views=tuned, files=[*stored.files, Path(recipe, VIEWS_FILE)])
    runner, views = stored.model, looking.over(stored)
    if written == "yolo" and isinstance(runner, Model) and runner.layout.geometry == "mask":
        raise InputError(f"{output}: YOLO text can't hold masks; write .json, .csv or .npz")
    chosen = stored.recipe or usual_recipe(runner, views)
    if recipe or class_map or pair_classes:
        chosen = for_classes_of(
            _classes_of(runner), chosen, recipe or str(model), class_map, pair_classes
        )
    else:
        chosen = chosen.for_classes(runner.names)
    chosen = with_cut(chosen.replace(class_names=runner.names), min_score)
    is_plain = not (stored.recipe or candidates) and own.candidate_threshold is None
    if is_plain and isinstance(runner, Model):  # so that a thousand tiles keep few candidates
        useful = _PARTS_SCORE * float(chosen.thresholds)  # type: ignore[arg-type]
        runner = replace(runner, score_threshold=max(runner.score_threshold, useful))

    truth = _labelled(sources, reading)
    clips = find_clips(sources if truth is None else truth, running.bits or runner.bits)
    inputs = [*stored.files, recipe_file(recipe), *reading.inputs]
    inputs += [source for source in sources if not source.is_dir()]
    if output:
        check_output(output, [*inputs, *(clip.path for clip in clips)])
        check_free(output)
    if written == "yolo":
        label_names([clip.picture for clip in clips if isinstance(clip, Still)])  # may clash
    if draw:
        check_output(draw, inputs)
        if any(clip.path.resolve().is_relative_to(draw.resolve()) for clip in clips):
            raise InputError(f"{draw}: the folder holds input pictures; draw into another")
        check_free(draw, drawn_names(clips))
    if truth is not None and isinstance(stored.model, Model) and model.suffix.lower() == ".onnx":
        check_on_truth(stored.model, truth)

    seconds, began = [], time.perf_counter()

    def note(prediction: Any) -> None:
        seconds.append(prediction.seconds)
        advance()

    with progress("Predicting", sum(clip.length for clip in clips), logged=True) as advance:
        predictor = Predictor(runner, chosen, views)
        boxes = predictor.predict(clips, candidates=candidates, draw=draw, advance=note)
    elapsed = time.perf_counter() - began
    if written == "coco-results" and (truth is None or not truth.source.has_picture_ids):
        # A bare list has no table that says which picture got which number.
        boxes = replace(boxes, source=replace(boxes.source, has_picture_ids=False))
    if output:
        write.write_boxes(output, _rounded(boxes), output_format, inputs=inputs)
    print_notes(boxes.notes)
    if isinstance(runner, Model) and runner.layout.name != "boxsieve":
        print(printable(f"Layout {runner.layout.name}; input {runner.layout.preparation}"))
        if not len(boxes.scores) and truth is None:
            print_notes([_NOTHING_FOUND])
    print(
        f"{count(len(boxes.scores), 'candidate' if candidates else 'detection')} in "
        f"{count(len(seconds), 'frame')}{f', from {views}' * (not views.is_single)}; "
        f"{len(seconds) / sum(seconds):.1f} frames a second "
        f"({len(seconds) / elapsed:.1f} with reading{' and drawing' if draw else ''})"
    )


def _classes_of(model: "Runner") -> "BoxSet":
    from boxsieve.formats.pairing.recipe_classes import no_boxes
    from boxsieve.inference import Model
    from boxsieve.models import OnnxNetwork

    if isinstance(model, Model) and isinstance(model.network, OnnxNetwork):
        return no_boxes(model.names, model.network.class_count(model.layout))
    return no_boxes(model.names)


def _labelled(sources: tuple[Path, ...], reading: TruthReading) -> "Truth | None":
    """``--names`` is the model's, and the label file is read only for its pictures and boxes."""
    if not any(source.suffix.lower() in _LABEL_SUFFIXES for source in sources):
        return None
    if len(sources) > 1:
        raise InputError("a label file must be the only source")
    return replace(reading, names=None).truth(sources[0])


def _rounded(boxes: "ScoredBoxes") -> "ScoredBoxes":
    """To the digits that mean something, which halves the file."""
    columns = {n: c.round(3) if c.dtype.kind == "f" else c for n, c in boxes.columns.items()}
    return replace(
        boxes,
        boxes=boxes.boxes.round(3),
        scores=boxes.scores.round(7),
        shapes=boxes.shapes.round(5) if boxes.geometry == "rotated" else boxes.shapes,
        columns=columns,
    )
