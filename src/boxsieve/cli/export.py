"""``boxsieve export``"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from boxsieve.cli.model_options import ModelOptions
from boxsieve.cli.progress import progress
from boxsieve.cli.reading import ClassMapOption, PairClassesOption, print_notes
from boxsieve.cli.recipe_option import (
    Count,
    check_pairing_options,
    for_classes_of,
    limit_stages,
    load_recipe,
    recipe_file,
)
from boxsieve.cli.stage_options import MethodName, MethodOptions, given_options, method_stages
from boxsieve.cli.tables import print_table, printable
from boxsieve.errors import InputError, require_extra
from boxsieve.output import check_output
from boxsieve.recipe import HardNMS, Recipe
from boxsieve.recipe.merges import merging_notes
from boxsieve.stored_recipes import views_at

if TYPE_CHECKING:
    from boxsieve.export import Exported
    from boxsieve.heads import Layout

_HARD_NMS = Recipe([HardNMS()])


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
    whole_ranking: Annotated[bool, Parameter(negative=())] = False,
    top_k: Count = None,
    max_output: Count = None,
    static: Count = None,
    names: Path | None = None,
    class_map: ClassMapOption = (),
    pair_classes: PairClassesOption = None,
    own: ModelOptions = ModelOptions(),  # noqa: B008
    trained: TrainedModel = TrainedModel(),
    settings: MethodOptions = MethodOptions(),  # noqa: B008
) -> None:
    """Write a model with its recipe, or a recipe alone, for ONNX runtimes or for the C library.

    An ONNX file has only standard operators, and is compared with the native result before it is
    written.

    Args:
        model: A training run's folder or model file, or your own .onnx model. Without one, the
            file takes candidates.
        output: The .onnx file to write, or a .json file for libboxsieve.
        recipe: A recipe file, a folder or a model that holds one, or the preset "article".
        method: Or one method, whose settings are listed below. By default, hard NMS at 0.5, or
            none for a model that needs none.
        min_score: The confidence threshold. By default the recipe's operating thresholds, if it has
            any.
        whole_ranking: Give all detections, however weak, as is right for measuring mAP.
        top_k: Only this many candidates of a picture, the best, take part.
        max_output: Give at most this many detections of a picture.
        static: Write constant shapes, for this many candidates, with padded outputs and
            detection_count: for OpenCV, TensorRT and NPUs.
        names: A data.yaml or a text file with the names of your model's classes, if it has none.
    """
    for_c = output.suffix.lower() == ".json"
    if method and recipe:
        raise InputError("give either --method or --recipe, not both")
    check_pairing_options(recipe, class_map, pair_classes)
    if not (model or method or recipe or (for_c and own.layout)):
        raise InputError("give a model, or a --recipe or a --method to export alone")
    if min_score is not None and (whole_ranking or not 0 <= min_score <= 1):
        rule = "go without --whole-ranking" if whole_ranking else f"be from 0 to 1, not {min_score}"
        raise InputError(f"--min-score must {rule}")
    if model:
        _check_model(model)
    is_trained = model is not None and (model.is_dir() or model.suffix == ".safetensors")
    has_head = not is_trained and bool(model or (for_c and own.layout))
    shared = ["candidate_threshold", *["input_size"] * bool(static)] if is_trained else []
    if not has_head:
        _refuse(_given(own, *shared) + ["names"] * bool(names), "your own ONNX model")
    if not is_trained:
        _refuse(_given(trained), "a model from boxsieve train")
    if for_c and (static or is_trained):
        raise InputError("--static and models from boxsieve train are only for an .onnx output")
    layout_file = Path(own.layout) if own.layout and Path(own.layout).is_file() else None
    inputs = [None if model and model.is_dir() else model, recipe_file(recipe), names, layout_file]
    check_output(output, inputs)
    if not for_c and output.suffix.lower() != ".onnx":
        raise InputError(f"{output}: the output's name must end in .onnx, or in .json for C")
    if model or not for_c:
        require_extra("onnx", "onnx", "onnxruntime")
    views = views_at(Path(recipe)) if recipe and (model or has_head) else None
    if views and views.mirror and (for_c or not views.tile):
        if static or not is_trained:
            raise InputError(
                f"{recipe}: it was tuned with mirror images, which this file can't look at; tune "
                "with --max-passes 1" + ", or give --recipe FOLDER/model.onnx" * (not is_trained)
            )
        trained = replace(trained, mirror=True)
    ends = top_k, min_score, whole_ranking, max_output
    choice = _Choice(
        recipe, method, given_options(settings, method), class_map, pair_classes, *ends
    )

    layout = _layout_of(model, own, names) if has_head else None
    if for_c:
        return _export_for_c(choice.for_layout(layout), layout, own, output, inputs)
    with progress("Exporting and checking"):
        if model is None:
            from boxsieve.export import export_recipe

            chosen = choice.for_layout(None)
            written = export_recipe(
                chosen, output, whole_ranking=True, static=static, inputs=inputs
            )
        elif layout is None:
            written, chosen = _export_trained(model, own, trained, choice, static, output, inputs)
        else:
            from boxsieve.export import append_recipe

            overrides: dict[str, Any] = own.overrides() | {"padding": own.padding}
            written = append_recipe(
                model,
                chosen := choice.for_layout(layout),
                output,
                layout=own.layout,
                score_threshold=own.candidate_threshold,
                multi_label=own.multi_label,
                class_names=layout.names,
                whole_ranking=True,
                static=static,
                inputs=inputs,
                **overrides,
            )
    _report(written, chosen, layout, min_score is not None)


def _check_model(path: Path) -> None:
    from boxsieve.detector.model import MODEL_FILE
    from boxsieve.models import TUNED_RECIPE, refuse_other_formats

    if not path.exists():
        raise InputError(f"{path}: no such model")
    refuse_other_formats(path)
    is_tuned = (path / TUNED_RECIPE).is_file() and not (path / MODEL_FILE).exists()
    if is_tuned or path.suffix.lower() == ".json":
        raise InputError(
            f"{path}: a recipe or a folder from tune goes after --recipe; before that, give the "
            "original model, or none for the recipe alone"
        )


@dataclass(frozen=True)
class _Choice:
    """The options that make up the recipe, which may name the model's classes."""

    recipe: str | None
    method: str | None
    settings: dict[str, Any]
    class_map: tuple[str, ...]
    pair_classes: str | None
    top_k: int | None
    min_score: float | None
    whole_ranking: bool
    max_output: int | None

    def for_layout(self, layout: "Layout | None") -> Recipe:
        if layout is None:
            return self.for_classes({}, _HARD_NMS)
        return self.for_classes(dict(enumerate(layout.names)), layout.recipe)

    def for_classes(self, names: Mapping[int, str], usual: Recipe) -> Recipe:
        from boxsieve.formats.pairing.recipe_classes import no_boxes

        def class_id(word: str) -> int:
            if found := [label for label, name in names.items() if name == word]:
                return found[0]
            if word.isdecimal() and (not names or int(word) in names):
                return int(word)
            known = f"the model has {', '.join(names.values())}" if names else "give its id"
            raise InputError(f"no class is called {word!r}; {known}")

        if self.recipe:
            core = load_recipe(self.recipe)
            if names or self.class_map or self.pair_classes:
                pairing = self.class_map, self.pair_classes
                core = for_classes_of(no_boxes(names), core, self.recipe, *pairing)
            else:
                print_notes(merging_notes(core.merged_classes, core.class_names))
        elif self.method:
            core = Recipe(method_stages(self.method, self.settings, class_id), names)
        else:
            core = usual.replace(class_names=names)
        if self.whole_ranking or self.min_score is not None:
            core = core.uncut().replace(thresholds=self.min_score)
        return core.cut().between(limit_stages(self.top_k), limit_stages(self.max_output))


def _layout_of(model: Path | None, own: ModelOptions, names_file: Path | None) -> "Layout":
    from boxsieve.formats.names import read_names
    from boxsieve.heads import as_layout
    from boxsieve.heads.metadata import names_by_column

    names = read_names(names_file) if names_file else None
    if model is None:
        named = {"names": names_by_column(names)} if names else {}
        return as_layout(own.layout or "").replace(**named | own.overrides())
    from boxsieve.export.host import Host

    return Host(model).layout(own.layout, names, **own.overrides())


def _export_for_c(
    recipe: Recipe, layout: "Layout | None", own: ModelOptions, output: Path, inputs: list[Any]
) -> None:
    from boxsieve.c_library import export_for_c
    from boxsieve.heads.candidates import candidate_threshold, is_multi_label

    export_for_c(
        recipe,
        output,
        layout=layout,
        score_threshold=candidate_threshold(own.candidate_threshold, recipe),
        multi_label=is_multi_label(own.multi_label, recipe, layout) if layout else None,
        whole_ranking=True,
        inputs=inputs,
    )
    print(printable(f"{output}: {recipe}"))
    _report_classes(recipe)
    if layout:
        reads = f"It reads {layout.shapes}, from a network that takes {layout.preparation}"
        print(printable(f"For libboxsieve. {reads}."))


def _export_trained(
    path: Path,
    own: ModelOptions,
    trained: TrainedModel,
    choice: _Choice,
    static: int | None,
    output: Path,
    inputs: list[Any],
) -> "tuple[Exported, Recipe]":
    from boxsieve.detector.model import MODEL_FILE, load_trained
    from boxsieve.detector.sizing import Sizing
    from boxsieve.export.detector import export_detector, export_static_detector
    from boxsieve.heads.candidates import candidate_threshold

    model: Any = load_trained(path, "cpu")
    recipe, inputs = choice.for_classes(model.names, _HARD_NMS), [*inputs, path / MODEL_FILE]
    model = replace(model, score_threshold=candidate_threshold(own.candidate_threshold, recipe))
    if static:
        size, multiple = own.overrides().get("size"), model.layout.preparation.multiple
        if _given(trained) or not size or any(side % multiple for side in size):
            raise InputError(
                f"with --static, give an --input-size in multiples of {multiple}, and no --mirror, "
                "--scale or --size"
            )
        recipe = recipe.renumbered(dict(enumerate(model.class_ids or ())), model.layout.names)
        return export_static_detector(model, recipe, output, static, size, inputs), recipe
    if trained.scale is not None or trained.size is not None:
        model = replace(
            model, layout=model.network.card.layout(Sizing(trained.scale, trained.size))
        )
    return export_detector(model, recipe, output, trained.mirror, inputs), recipe


def _given(options: Any, *but: str) -> list[str]:
    changed = (
        name for name, value in vars(options).items() if value is not getattr(type(options), name)
    )
    return [name for name in changed if name not in but]


def _refuse(given: list[str], purpose: str) -> None:
    if given:
        raise InputError(f"--{given[0].replace('_', '-')} is only for {purpose}")


def _report(
    written: "Exported", recipe: Recipe, layout: "Layout | None", is_cut_as_told: bool
) -> None:
    print(printable(f"{written.path}: {', then '.join(map(str, recipe.stages)) or 'no stages'}"))
    rows = [
        [role, port.name, port.dtype, f"({', '.join(map(str, port.shape))})"]
        for role, ports in (("input", written.inputs), ("output", written.outputs))
        for port in ports
    ]
    print_table(["", "name", "type", "shape"], rows)
    inputs = {port.name for port in written.inputs}
    if recipe.uses_size and inputs == {"boxes", "scores", "labels"}:
        print(
            "For the recipe's full gain, also feed the optional input image_size: int64 height and "
            "width. OpenVINO can do that only with --static."
        )
    _report_classes(recipe)
    if recipe.thresholds is not None and not is_cut_as_told:
        print("It cuts at the recipe's operating thresholds; --whole-ranking doesn't.")
    if layout:
        print(printable(f"predict will feed it {layout.preparation}; that can't be checked here."))
    fits = f"the output fits the layout {layout.name}, and the file gives " if layout else ""
    same = f"the same {written.agreement.detections:,} detections as the native core"
    scores = f"with scores within {max(written.agreement.score_error, 1e-7):.1g}"
    print(printable(f"Checked in ONNX Runtime: {fits}{same}, {scores}."))


def _report_classes(recipe: Recipe) -> None:
    from boxsieve.formats.wording import class_ids

    if listed := recipe.listed_classes:
        named = class_ids(listed, recipe.class_names)
        print(printable(f"Settings for each class go by these labels: {named}."))
