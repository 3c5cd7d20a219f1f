"""Opening any model: an ONNX file, a folder from ``tune``, or a run of ``train``."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.detections import Detections
from boxsieve.detector.card import Card
from boxsieve.detector.model import MODEL_FILE, load_trained
from boxsieve.errors import InputError, require_extra
from boxsieve.formats.names import Names, read_names
from boxsieve.heads import Layout, as_layout, layout_of_model
from boxsieve.heads.candidates import candidate_threshold
from boxsieve.heads.metadata import names_by_column, picture_input
from boxsieve.inference import Model, Predictor, Views
from boxsieve.inference.model import MOST_CANDIDATES, NetworkFile
from boxsieve.inference.predictor import usual_recipe
from boxsieve.inference.runner import Pixels, Runner
from boxsieve.inference.views import VIEWS_FILE
from boxsieve.output import PathLike
from boxsieve.recipe import Recipe, ScoreFilter

if TYPE_CHECKING:
    from boxsieve.export.runtime import Session

USUAL_MIN_SCORE = 0.25
TUNED_MODEL, TUNED_RECIPE = "model.onnx", "recipe.json"

_SIZING = ("size", "zoom", "long_side", "short_side")
_COARSEST_STRIDE = 32
_OF_MODEL = ("score_threshold", "multi_label", "limit", "batch", "bits", "class_ids")


class Stored(NamedTuple):
    """What a model's path holds. ``files`` are those that were read."""

    model: Runner
    recipe: Recipe | None
    views: Views
    files: list[Path]


def load_predictor(
    path: PathLike,
    *,
    recipe: Recipe | None = None,
    min_score: float | None = None,
    views: Views | None = None,
    **options: Any,
) -> Predictor:
    """A model that is ready to give detections, as ``boxsieve predict`` runs it.

    Args:
        path: As for :func:`load_model`, which also takes the further options.
        recipe: By default the one that the folder or the file holds, or else the usual NMS.
        min_score: By default the recipe's operating thresholds, or else 0.25.
        views: By default those that the folder holds, or else the whole picture.
    """
    stored = open_stored(path, recipe, **options)
    views = stored.views if views is None else views
    recipe = stored.recipe or usual_recipe(stored.model, views)
    return Predictor(stored.model, with_cut(recipe, min_score), views)


def load_model(path: PathLike, **options: Any) -> Model:
    """A model that gives candidates. ONNX files run in ONNX Runtime, without torch.

    Options come first, then what the file says of itself, then the layout's usual values.

    Args:
        path: Any detector's ``.onnx`` file, one that ``export`` wrote, a folder from ``tune``, or
            the folder or the model file of a training run.
        options: ``layout``, ``names`` and ``device``; ``score_threshold``, ``multi_label``,
            ``limit``, ``batch`` and ``bits`` of :class:`Model`; and any field of ``Layout`` or
            ``Preparation``, such as ``size`` or ``channels``.
    """
    model = open_stored(path, bare=True, **options).model
    assert isinstance(model, Model)
    return model


def with_cut(recipe: Recipe, min_score: float | None) -> Recipe:
    """The recipe at its operating point."""
    if min_score is not None or recipe.thresholds is not None:
        return recipe.cut(min_score)
    names = [stage.name for stage in recipe.stages if stage.name != "top_k"]
    return recipe if names[-1:] == ["score_filter"] else recipe.cut(USUAL_MIN_SCORE)


def open_stored(
    path: PathLike,
    recipe: Recipe | None = None,
    *,
    bare: bool = False,
    layout: Any = None,
    names: Names | None = None,
    device: str = "auto",
    **options: Any,
) -> Stored:
    """A ``recipe`` takes the place of the stored one, and with ``bare`` none runs in the model."""
    path, views, files, mirror = Path(path), None, [], False
    if recipe is not None and recipe.tuned_on:  # it gets candidates like those it was tuned on
        options["score_threshold"] = candidate_threshold(options.get("score_threshold"), recipe)
        if options.get("multi_label") is None:
            options["multi_label"] = recipe.tuned_on.get("multi_label")
    options = {name: value for name, value in options.items() if value is not None}
    if path.is_dir() and not (path / MODEL_FILE).exists() and (path / TUNED_RECIPE).exists():
        if not (path / TUNED_MODEL).exists():
            raise InputError(
                f"{path}: it has a recipe and no {TUNED_MODEL}; give the model, and --recipe {path}"
            )
        files = [file for name in (TUNED_RECIPE, VIEWS_FILE) if (file := path / name).exists()]
        views = Views.load(path / VIEWS_FILE) if path / VIEWS_FILE in files else views
        tuned = Recipe.load(path / TUNED_RECIPE)
        if not bare:  # candidates stay in columns, as the folder's recipe is
            options = _told_in_tuning(tuned, "class_ids", tuple[int, ...]) | options
        path, recipe = path / TUNED_MODEL, recipe or tuned
    named = None if names is None else read_names(names)
    own = {name: options.pop(name) for name in _OF_MODEL if name in options}
    if path.suffix.lower() == ".onnx":
        bare = bare or bool(own) or recipe is not None
        model, inside, mirror = _open_onnx(path, device, bare, layout, named, options)
        recipe = recipe or inside
    else:
        refuse_other_formats(path)
        path = path / MODEL_FILE if path.is_dir() else path
        model = _as_told(load_trained(path, device), layout, named, options)
    if isinstance(model, Model):
        own = (_told_in_tuning(recipe, "bits", int) if recipe and not model.bits else {}) | own
        origin = NetworkFile(model.network, path, path.stat().st_mtime_ns)
        model = replace(model, file=origin, **own)
    return Stored(model, recipe, views or Views(mirror=mirror), [path, *files])


def _told_in_tuning(recipe: Recipe, name: str, kind: Any) -> dict[str, Any]:
    """An option that a recipe keeps for its model, since the ONNX file has no place for it."""
    try:
        told = msgspec.convert(recipe.tuned_on.get(name), kind | None)
    except msgspec.ValidationError as error:
        raise InputError(f"the recipe's tuned_on has a wrong {name}: {error}") from None
    return {name: told} if told else {}


def refuse_other_formats(path: Path) -> None:
    """The files of other frameworks, which are never opened."""
    if (suffix := path.suffix.lower()) in (".pt", ".pth", ".tflite", ".engine", ".xml"):
        hint = f"; for ultralytics: yolo export model={path} format=onnx" * (suffix == ".pt")
        raise InputError(f"{path}: export this model to ONNX, and give that file{hint}")


class OnnxNetwork:
    """A session as a function of a batch of prepared pictures, of any length."""

    def __init__(self, session: "Session") -> None:
        self._session, self.author = session, session.metadata.get("author")
        self._port, self._axes = picture_input(session.input_ports)
        length = self._port.shape[0] if len(self._port.shape) == 4 else 1
        self.fixed_batch = length if isinstance(length, int) else None
        self.fixed_size = all(isinstance(self._port.shape[axis], int) for axis in self._axes)

    def __call__(self, batch: NDArray[Any]) -> dict[str, Any]:
        if (length := self.fixed_batch) in (None, len(batch)):
            return self._run(batch)
        filled = np.resize(batch, (-(-len(batch) // length) * length, *batch.shape[1:]))
        parts = [self._run(part) for part in np.split(filled, len(filled) // length)]
        return {
            name: np.concatenate([part[name] for part in parts])[: len(batch)] for name in parts[0]
        }

    def class_count(self, layout: Layout) -> int:
        """0 where its file doesn't say."""
        shapes = {port.name: port.shape for port in self._session.output_ports}
        tables = [shapes[name] for name in layout.output_names[: len(layout.tables)]]
        with suppress(ValueError):
            known = [[n if isinstance(n, int) else 1 for n in shape] for shape in tables]
            return layout.class_count(layout.locate(known)[1]) or 0
        return 0

    def _run(self, batch: NDArray[Any]) -> dict[str, Any]:
        """Other inputs get ones: a mask that hides nothing, or sizes that leave boxes fractions."""
        pictures = batch if len(self._port.shape) == 4 else batch[0]
        feeds = {self._port.name: pictures}
        free = [len(batch), *(pictures.shape[axis] for axis in self._axes)]
        for port in self._session.input_ports:
            if port.name != self._port.name:
                lengths = free if len(port.shape) == 3 else [len(batch)] + [2] * len(port.shape)
                shape = [n if isinstance(n, int) else lengths[i] for i, n in enumerate(port.shape)]
                feeds[port.name] = np.ones(shape, port.dtype)
        return self._session(feeds)


class ExportedDetector(Runner):
    """What boxsieve 0.1 exported of a trained model, run whole: a picture in, detections out."""

    def __init__(self, session: "Session", card: Card) -> None:
        self._session, self._names, self.bits = session, card.names, card.bits

    @property
    def names(self) -> dict[int, str]:
        return self._names

    def detect(self, prepared: Sequence[Any], pictures: Sequence[Pixels]) -> list[Detections]:
        from boxsieve.export.detector import detect

        return [detect(self._session, pixels) for pixels in pictures]


def _open_onnx(
    path: Path,
    device: str,
    bare: bool,
    layout: Any,
    names: Mapping[int, str] | None,
    overrides: dict[str, Any],
) -> tuple[Runner, Recipe | None, bool]:
    """Also the recipe that is left to run, and whether the file looks at mirror images."""
    if not path.is_file():
        raise InputError(f"{path}: no such model")
    require_extra("onnx", "onnxruntime", "onnx")
    from boxsieve.export.runtime import CARD_KEY, Session, description_of

    session = Session(path, path, device)
    if not (facts := description_of(session, path)):
        return _foreign(session, path, layout, names, overrides), None, False
    if facts.get("kind") not in ("detector", "appended"):
        raise InputError(f"{path}: it holds a recipe and no network; give the model")
    is_whole = facts["kind"] == "detector"
    text = str(facts.get("card")) if is_whole else session.metadata.get(CARD_KEY)
    card = Card.from_json(text, path) if text else None
    recipe: Recipe = facts["recipe"]
    if "model" not in facts:
        if card and not (bare or layout or names or overrides):
            is_cut = with_cut(recipe, None) is recipe
            return ExportedDetector(session, card), Recipe([ScoreFilter(0)] * is_cut), False
        raise InputError(
            f"{path}: an export of boxsieve 0.1 doesn't say how its network is fed; give the model "
            "that it was made from, or export that again"
        )
    if card and not is_whole:  # a static file's labels are columns
        columns = {label: column for column, label in enumerate(card.class_ids)}
        recipe = recipe.renumbered(columns, card.names)
    from boxsieve.export.host import bare_network

    stored = Layout.from_dict(facts["model"])
    network = OnnxNetwork(Session(bare_network(path, stored.output_names), path, device))
    _check_resizable(network, overrides, path)
    model = Model(
        network,
        stored,
        candidate_threshold(facts.get("score_threshold"), recipe),
        facts.get("multi_label"),
        facts.get("static") or MOST_CANDIDATES,
        batch=network.fixed_batch or 1,
        class_ids=card.class_ids if card else None,
        bits=card.bits if card else None,
        source=path,
    )
    model = _as_told(model, layout, names, overrides)
    if not card and (ids := _own_ids(names, model.layout)):
        model = replace(model, class_ids=ids)
        recipe = recipe.renumbered({label: column for column, label in enumerate(ids)}, model.names)
    return model, recipe, bool(facts.get("mirror"))


def _foreign(
    session: "Session",
    path: Path,
    layout: Any,
    names: Mapping[int, str] | None,
    overrides: dict[str, Any],
) -> Model:
    ports = session.input_ports, session.output_ports
    try:
        complete = layout_of_model(session.metadata, *ports, layout, names, **overrides)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    network = OnnxNetwork(session)
    _check_resizable(network, overrides, path)
    if overrides.keys() & _SIZING[1:]:
        free = _without_other_sizing(overrides) | {"multiple": _COARSEST_STRIDE}
        complete = complete.replace(**free | overrides)
    batch = network.fixed_batch or 1
    return Model(network, complete, batch=batch, class_ids=_own_ids(names, complete), source=path)


def _own_ids(names: Mapping[int, str] | None, layout: Layout) -> list[int] | None:
    """The id of each column, where the names have ids that aren't the columns."""
    by_name = {name: label for label, name in (names or {}).items()}
    is_in_order = names_by_column(names) == layout.names  # which allows two classes of one name
    ids = sorted(names or ()) if is_in_order else [by_name.get(name, -1) for name in layout.names]
    return None if -1 in ids or ids == list(range(len(ids))) else ids


def _check_resizable(network: OnnxNetwork, overrides: Mapping[str, Any], path: Path) -> None:
    if network.fixed_size and overrides.keys() & _SIZING[1:]:
        raise InputError(f"{path}: its input has a fixed size; --tile keeps small objects")


def _as_told(
    model: Model, layout: Any, names: Mapping[int, str] | None, overrides: dict[str, Any]
) -> Model:
    """A model that knows its own layout, under the user's options."""
    if layout is not None and as_layout(layout).outputs != model.layout.outputs:
        raise InputError(
            f"{model.source}: it says that its layout is {model.layout.name}; leave the layout out"
        )
    # With a trained model, --names has always been for the label file.
    strangers = names and model.names and {*names.values()} - {*model.names.values()}
    if strangers and model.layout.name != "boxsieve":
        raise InputError(f"{model.source}: it has other class names; leave the names out")
    if names and not model.names:
        model = replace(model, layout=model.layout.replace(names=names_by_column(names)))
    return replace(
        model, layout=model.layout.replace(**_without_other_sizing(overrides) | overrides)
    )


def _without_other_sizing(overrides: Mapping[str, Any]) -> dict[str, None]:
    """A way to resize that the user gives takes the place of the model's own."""
    return dict.fromkeys(_SIZING) if overrides.keys() & _SIZING else {}
