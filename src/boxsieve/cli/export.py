"""``boxsieve export``"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from boxsieve.cli.progress import progress
from boxsieve.cli.recipe_option import Count, load_recipe, recipe_file
from boxsieve.cli.stage_options import MethodName, MethodOptions, given_options, method_stages
from boxsieve.cli.tables import print_table, printable
from boxsieve.errors import InputError, require_extra
from boxsieve.output import check_output
from boxsieve.recipe import HardNMS, Recipe, ScoreFilter, TopK

if TYPE_CHECKING:
    from boxsieve.export import Exported


@Parameter(name="*", group=Group("For your own ONNX model", sort_key=1), negative=())
@dataclass(frozen=True, kw_only=True)
class OwnModel:
    """How to read a user's model.

    Args:
        layout: Its raw output. yolov5 is (B, N, 5 + C), yolov8 is (B, 4 + C, N), and separate is
            boxes (B, N, 4) with scores (B, N, C).
        candidate_threshold: A candidate has a score above this. For a tuned recipe, give the value
            that its candidates were made with.
        multi_label: Make a candidate of every class that passes, not only of the best.
        padding: How you fit a picture into the model's input. The file then takes the pictures'
            sizes too, and gives boxes in their pixels. none is for pictures at their own size.
        raw_output: The name of the raw output, if it isn't the first. For separate, give this
            twice, the boxes first.
        names: A data.yaml or a text file with the names of the model's classes, if it has none.
        input_size: A height and a width to try the model with, if it takes any. By default 640.
    """

    layout: Literal["yolov5", "yolov8", "separate"] | None = None
    candidate_threshold: float | None = None
    multi_label: bool = False
    padding: Literal["centre", "center", "corner", "stretch", "none"] | None = None
    raw_output: tuple[str, ...] = ()
    names: Path | None = None
    input_size: tuple[int, int] | None = None


@Parameter(name="*", group=Group("For a model from boxsieve train", sort_key=2), negative=())
@dataclass(frozen=True, kw_only=True)
class TrainedModel:
    """How to run our own detector.

    Args:
        mirror: Also look at each mirror image, as predict --mirror does.
        scale: Resize pictures by this factor, in place of the model's own way.
        size: Or resize them to this long side.
    """

    mirror: bool = False
    scale: float | None = None
    size: int | None = None


def run(
    model: Path | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    recipe: str | None = None,
    method: MethodName | None = None,
    min_score: float | None = None,
    top_k: Count = None,
    max_output: Count = None,
    own: OwnModel = OwnModel(),
    trained: TrainedModel = TrainedModel(),
    settings: MethodOptions = MethodOptions(),  # noqa: B008
) -> None:
    """Write an ONNX file of a model with its recipe, or of a recipe alone.

    The file has only standard operators, and is compared with the native result before it is
    written.

    Args:
        model: A training run's folder or model file, or your own .onnx model. Without one, the
            file takes candidates.
        output: The .onnx file to write.
        recipe: A recipe file, such as tune writes, or the preset "article".
        method: Or one method, whose settings are listed below. By default, hard NMS at 0.5.
        min_score: Give only detections that score above this.
        top_k: Only this many candidates of a picture, the best, take part.
        max_output: Give at most this many detections of a picture.
    """
    require_extra("onnx", "onnx", "onnxruntime")
    if method and recipe:
        raise InputError("give either --method or --recipe, not both")
    if not (model or method or recipe):
        raise InputError("give a model, or a --recipe or a --method to export alone")
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"--min-score must be from 0 to 1, not {min_score}")
    if model and not model.exists():
        raise InputError(f"{model}: no such model")
    is_trained = model is not None and (model.is_dir() or model.suffix == ".safetensors")
    _refuse_unless(model is not None and not is_trained, own, "your own ONNX model")
    _refuse_unless(is_trained, trained, "a model from boxsieve train")
    inputs = [None if model and model.is_dir() else model, recipe_file(recipe), own.names]
    check_output(output, inputs)
    if output.suffix.lower() != ".onnx":
        raise InputError(f"{output}: the output's name must end in .onnx")
    choice = _Choice(recipe, method, given_options(settings, method), top_k, min_score, max_output)

    with progress("Exporting and checking"):
        if model is None:
            from boxsieve.export import export_recipe

            written = export_recipe(chosen := choice.for_classes({}), output, inputs=inputs)
        elif is_trained:
            written, chosen = _export_trained(model, trained, choice, output, inputs)
        else:
            written, chosen = _export_own(model, own, choice, output, inputs)
    _report(written, chosen)


@dataclass(frozen=True)
class _Choice:
    """The options that make up the recipe, which may name the model's classes."""

    recipe: str | None
    method: str | None
    settings: dict[str, Any]
    top_k: int | None
    min_score: float | None
    max_output: int | None

    def for_classes(self, names: dict[int, str]) -> Recipe:
        def class_id(word: str) -> int:
            if found := [label for label, name in names.items() if name == word]:
                return found[0]
            if word.isdecimal() and (not names or int(word) in names):
                return int(word)
            known = f"the model has {', '.join(names.values())}" if names else "give its id"
            raise InputError(f"no class is called {word!r}; {known}")

        if self.recipe:
            core = load_recipe(self.recipe).for_classes(names)
        elif self.method:
            core = Recipe(method_stages(self.method, self.settings, class_id), names)
        else:
            core = Recipe([HardNMS()], names)
        before = [] if self.top_k is None else [TopK(self.top_k)]
        cut = [] if self.min_score is None else [ScoreFilter(self.min_score)]
        limit = [] if self.max_output is None else [TopK(self.max_output)]
        return Recipe([*before, *core.stages, *cut, *limit], core.class_names)


def _export_own(
    model: Path, own: OwnModel, choice: _Choice, output: Path, inputs: list[Any]
) -> "tuple[Exported, Recipe]":
    from boxsieve.export import append_recipe
    from boxsieve.export.host import Host, listed
    from boxsieve.export.writing import port_of
    from boxsieve.formats.names import read_names

    host = Host(model)
    if own.layout is None or own.candidate_threshold is None:
        raise InputError(
            f"{model}: give its --layout (yolov5, yolov8 or separate) and a --candidate-threshold "
            f"such as 0.05; its outputs are {listed([*map(port_of, host.model.graph.output)])}"
        )
    if not 0 <= own.candidate_threshold <= 1:
        raise InputError(
            f"--candidate-threshold must be from 0 to 1, not {own.candidate_threshold}"
        )
    names = read_names(own.names) if own.names else host.class_names()
    del host
    recipe = choice.for_classes(names)
    written = append_recipe(
        model,
        recipe,
        output,
        layout=own.layout,
        score_threshold=own.candidate_threshold,
        multi_label=own.multi_label,
        padding=own.padding,
        outputs=own.raw_output,
        class_names=names,
        input_size=own.input_size,
        inputs=inputs,
    )
    return written, recipe


def _export_trained(
    model: Path, trained: TrainedModel, choice: _Choice, output: Path, inputs: list[Any]
) -> "tuple[Exported, Recipe]":
    from boxsieve.detector.model import MODEL_FILE, load_trained
    from boxsieve.detector.sizing import Sizing
    from boxsieve.export.detector import Finding, export_detector
    from boxsieve.heads.preparation import LONGEST_SIDE
    from boxsieve.inference import Predictor, Views

    native = load_trained(model, "cpu")
    loaded: Any = native.network
    resized = trained.scale is not None or trained.size is not None
    sizing = Sizing(trained.scale, trained.size) if resized else loaded.card.sizing
    native = replace(native, layout=loaded.card.layout(sizing))

    def reference(pixels: Any, floor: float, limit: int) -> tuple[Any, Any, Any]:
        probe = replace(native, score_threshold=floor, limit=limit)
        found = Predictor(probe, views=Views(mirror=trained.mirror)).candidates(pixels)
        found = found[(found.boxes[:, 2:] - found.boxes[:, :2]).min(axis=1) > 0.01]
        return found.boxes, found.scores, found.labels

    finding = Finding(
        scale=sizing.scale,
        long_side=sizing.long_side,
        grey=native.layout.preparation.fill,
        most_pixels=LONGEST_SIDE**2,
        floor=native.score_threshold,
        limit=native.limit,
        mirror=trained.mirror,
        class_ids=loaded.card.class_ids,
    )
    recipe = choice.for_classes(loaded.card.names)
    written = export_detector(
        loaded.module,
        finding,
        recipe,
        output,
        reference=reference,
        card=loaded.card.to_json(),
        inputs=[*inputs, model / MODEL_FILE],
    )
    return written, recipe


def _refuse_unless(fitting: bool, options: Any, purpose: str) -> None:
    for name, value in vars(options).items():
        if not fitting and value is not getattr(type(options), name):
            raise InputError(f"--{name.replace('_', '-')} is only for {purpose}")


def _report(written: "Exported", recipe: Recipe) -> None:
    from boxsieve.formats.wording import class_ids

    print(printable(f"{written.path}: {', then '.join(map(str, recipe.stages)) or 'no stages'}"))
    rows = [
        [role, port.name, port.dtype, f"({', '.join(map(str, port.shape))})"]
        for role, ports in (("input", written.inputs), ("output", written.outputs))
        for port in ports
    ]
    print_table(["", "name", "type", "shape"], rows)
    if listed := recipe.listed_classes:
        named = class_ids(listed, recipe.class_names)
        print(printable(f"Settings for each class go by these labels: {named}."))
    print(
        f"Checked in ONNX Runtime: the same {written.agreement.detections:,} detections as the "
        f"native core, with scores within {max(written.agreement.score_error, 1e-7):.1g}."
    )
