"""The whole road: run the model, pair its classes, choose the views, tune, and write the folder."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from boxsieve.boxes.columns import Geometry
from boxsieve.boxes.sets import ScoredBoxes, Source, Truth
from boxsieve.errors import InputError
from boxsieve.evaluate.matching import match
from boxsieve.formats import align, read_names, read_truth
from boxsieve.formats.names import Names
from boxsieve.formats.pairing.classes import ClassMap
from boxsieve.formats.wording import count, some
from boxsieve.inference import Model, Predictor, Views
from boxsieve.inference.diagnosis import check_on_truth
from boxsieve.inference.predictor import usual_recipe
from boxsieve.inference.runner import Runner
from boxsieve.model_tuning.candidates import CandidateStore, Progress
from boxsieve.model_tuning.folder import CACHE, claim_folder, write_folder
from boxsieve.model_tuning.model_file import ModelFile, usual_baseline
from boxsieve.model_tuning.survey import WHOLE, Survey, evenly
from boxsieve.models import TUNED_MODEL, load_model, with_cut
from boxsieve.output import PathLike
from boxsieve.pictures import picture_loader
from boxsieve.recipe import Recipe, TopK
from boxsieve.tune import TuneResult, checks, tune
from boxsieve.tune.groups import number_groups
from boxsieve.tune.result import figure
from boxsieve.tune.tuner import sample_pictures
from boxsieve.tune.verdict import uncounted_notes, usage_notes

_TUNE_OPTIONS = inspect.signature(tune).parameters
_PICTURES_COUNTED = 10
_TRIALS_AFTER_INTERRUPT = 16


@dataclass(frozen=True)
class TunedModel:
    """The outcome of :func:`tune_model`.

    Attributes:
        result: The recipe, the verdict and all evidence, as :func:`boxsieve.tune.tune` gives them.
        views: How the recipe wants each picture to be looked at.
        predictor: The model with both, cut at the recipe's thresholds. Call it on a picture.
    """

    result: TuneResult
    views: Views
    predictor: Predictor


def tune_model(
    model: PathLike | Callable[[Any], Any],
    truth: PathLike | Truth,
    output: PathLike | None = None,
    *,
    max_passes: int = 1,
    names: Names | None = None,
    batch: int | None = None,
    geometry: Geometry | None = None,
    class_map: ClassMap | None = None,
    pair_classes: str | None = None,
    skip_unmatched_classes: bool = False,
    inputs: Iterable[Path | None] = (),
    progress: Progress = lambda job, done, total: None,
    notify: Callable[[str], None] = lambda sentence: None,
    **options: Any,
) -> TunedModel:
    """Run a model on labelled pictures, and find the best views and the best recipe for it.

    Args:
        model: An ONNX file, a run of ``train``, what ``load_model`` made of either, or any function
            that ``Predictor`` takes. A function should return its boxes from before any NMS.
        truth: A label file or what ``read_truth`` returns. It may have only some of the classes.
        output: A folder for ``recipe.json``, ``views.json`` and ``report.html``. A model's file
            also gets its ``model.onnx`` there, and its candidates are kept for the next run.
        max_passes: How often the model may run on one picture, for tiles and mirror images.
        names: The names of the model's classes, if it doesn't have them.
        batch: How many pictures or tiles the model gets at once. A function then takes a list.
        geometry: The shapes to tune on. By default a rotated head's own, and else upright boxes.
        class_map: From a class of the model to one of the truth, each by id or by name.
        pair_classes: As for :func:`boxsieve.formats.align`.
        skip_unmatched_classes: Likewise. It goes without saying where both sides have names.
        inputs: Further files that no output may replace.
        progress: Called with the name of the present job, its steps done and their total.
        notify: Called with each warning as soon as it is known.
        options: Those of :func:`boxsieve.tune.tune`, and for a file those of ``load_model``, such
            as ``layout``. The ``baseline`` is by default no NMS for a DETR or an end-to-end head,
            NMS at 0.7 for a file from ultralytics, and else NMS at 0.5.

    Raises:
        InputError: An option is wrong, the classes don't meet, or the model finds next to nothing.
    """
    loading = {name: options.pop(name) for name in [*options] if name not in _TUNE_OPTIONS}
    if max_passes < 1:
        raise InputError(f"max_passes must be at least 1, not {max_passes}")
    if isinstance(model, str | os.PathLike):
        model = load_model(model, names=names, **loading)
    elif loading:
        raise InputError(f"{some([*loading])} is no option of tune, and the model is no file")
    runner = Predictor(model, batch=batch, geometry=geometry or "upright").model
    class_names = runner.names if names is None else read_names(names)
    file, geometry = ModelFile.of(runner), geometry_to_tune(runner, geometry)
    if isinstance(runner, Model) and runner.layout.top_k:  # as its own code keeps no more
        runner = replace(runner, limit=min(runner.limit, runner.layout.top_k))
    as_given = runner
    if file and file.is_onnx:  # the copy's labels are columns, so the recipe's are too
        runner = replace(runner, class_ids=None)  # type: ignore[type-var]
        class_names = runner.names or class_names
    known = truth if isinstance(truth, Truth) else read_truth(truth, geometry=geometry)
    if known.geometry != geometry:
        raise InputError(f'the truth has the geometry "{known.geometry}", not "{geometry}"')
    _check_search(known, options)
    folder, files = None if output is None else Path(output), file.files if file else []
    if folder:
        inputs = [*inputs, *files, known.source.path]
        options["storage"] = claim_folder(folder, options.get("storage"), inputs, for_model=True)

    cache = folder / CACHE if folder else None
    store = CandidateStore(runner, known, files, cache, geometry == "mask", progress)
    positions, notes = _pictures_to_run(runner, store, known, options)
    found = store.candidates(WHOLE, positions)
    is_capped = bool((np.diff(found.offsets) == runner.limit).any())
    source = Source(
        path=files[0] if files else None, class_ids="given" if class_names else "positions"
    )
    found = replace(found, class_names=class_names, source=source)
    pairing = class_map, pair_classes, skip_unmatched_classes
    known, paired = _paired(found, known.select_pictures(positions), *pairing)
    for note in (notes := notes + paired):
        notify(note)

    survey = Survey(runner, store, known, positions, max_passes)
    load_image = options.setdefault("load_image", picture_loader(known.pictures))
    options.setdefault("baseline", usual_baseline(runner))
    if isinstance(options["baseline"], Recipe):
        options["baseline"] = options["baseline"].for_classes(known.class_names)

    everything = list(range(len(known.pictures)))
    plain = replace(survey.candidates(WHOLE, everything), source=source)

    def tuned(views: Views, job: str, **changes: Any) -> TuneResult:
        given = {"progress": partial(progress, job), "notify": notify, **options, **changes}
        if views == WHOLE:
            result = tune(plain, known, **given)
        else:
            seen = replace(survey.candidates(views, everything), source=source)
            result = tune(seen, known, baseline_candidates=plain, **given)
        used = views if result.improved else WHOLE
        return _for_deployment(result, as_given, used, is_capped, store.bits)

    views, one_pass = survey.choose(), None
    is_blind = not match(plain, known).found.any()
    if is_blind and views == WHOLE and (advice := survey.advice()):
        raise InputError(f"{source.path or 'the model'}: one pass finds no target. {advice[0]}")
    result = tuned(views, "Tuning")
    if views != WHOLE and not is_blind:
        brief = {"trials": _TRIALS_AFTER_INTERRUPT} if result.interrupted else {}
        one_pass = tuned(WHOLE, "Tuning for one pass", choose=None, notify=lambda _: None, **brief)
        if result.chosen.gain.value <= one_pass.chosen.gain.value and not options.get("choose"):
            result, views = one_pass, WHOLE
    views = views if result.improved else WHOLE

    verdict, export = result.verdict, None
    if views != WHOLE:
        verdict += f" It looks at {views}, in at most {survey.passes(views)} passes."
    if file and file.can_export:
        held, remark = _what_the_file_holds(file, runner, result, views, one_pass)
        verdict, export = verdict + remark, partial(file.export, *held, known.class_names)
    # A predictor sees to the candidates, the class ids and the picture's size.
    needless = [note for note in usage_notes(result.recipe) if "threshold" not in note]
    others = survey.candidates(views, everything, labelled=False)
    notes += uncounted_notes(result.recipe, others, known)
    notes += [*survey.advice(), *(note for note in result.notes if note not in needless)]
    result = replace(result, verdict=verdict, notes=tuple(notes), views=survey.points(views))
    views = survey.for_any_size(views)
    if folder:
        progress("Writing the folder", 0, 0)
        write_folder(folder, result, load_image, views, export)
    recipe = with_cut(result.recipe, None)
    if as_given.names != runner.names:  # its boxes keep the user's ids
        return TunedModel(result, views, Predictor(as_given, recipe, views))
    predictor = Predictor(runner, recipe, views, names=known.class_names or None)
    return TunedModel(result, views, predictor)


def geometry_to_tune(model: Runner, asked: Geometry | None) -> Geometry:
    """A segmentation head's own NMS goes by its boxes, and so does its recipe unless asked."""
    if not isinstance(model, Model):
        return asked or "upright"
    usual = model.layout.recipe.geometry
    if asked not in (None, "upright", model.layout.geometry):
        raise InputError(f'{model.source}: it gives no shapes of the geometry "{asked}"')
    return "mask" if asked == "mask" else usual


def _check_search(truth: Truth, options: Mapping[str, Any]) -> None:
    """Refuse what ``tune`` would, before the network runs."""
    given = {name: each.default for name, each in _TUNE_OPTIONS.items()} | dict(options)
    recall, cost = given["min_recall"], given["miss_cost"]
    implied = "recall" if recall is not None else "ap" if cost is None else "cost"
    checks.check_goal(given["goal"] or implied, recall, cost)
    checks.check_options(
        given["trials"], given["seed"], given["max_microseconds"], given["max_candidates"]
    )
    checks.check_baseline(given["baseline"])
    checks.check_truth(truth)
    if recall is not None:  # its classes are known only once the model's are paired
        for value in recall.values() if isinstance(recall, Mapping) else [recall]:
            checks.wanted_recalls(value, truth)
    checks.check_groups(given["groups"], truth)
    if given["groups"] is not None:
        number_groups(given["groups"], truth)


def _pictures_to_run(
    model: Runner, store: CandidateStore, truth: Truth, options: dict[str, Any]
) -> tuple[list[int], list[str]]:
    """The network needn't see pictures that the search would leave out."""
    everything = list(range(len(truth.pictures)))
    counted = evenly(everything, _PICTURES_COUNTED)
    if (
        isinstance(model, Model)
        and model.layout.name != "boxsieve"
        and not store.has(WHOLE, counted)
    ):
        check_on_truth(model, truth)
    expected = len(store.candidates(WHOLE, counted).scores) * len(everything) // len(counted)
    most = options.get("max_candidates", _TUNE_OPTIONS["max_candidates"].default)
    recalls = options.get("min_recall") and checks.wanted_recalls(options["min_recall"], truth)
    sample, notes = sample_pictures(expected, truth, most, recalls)
    if sample and options.get("groups") is not None:
        options["groups"] = [options["groups"][position] for position in sample]
    return sample or everything, notes


def _paired(
    found: ScoredBoxes, truth: Truth, class_map: ClassMap | None, pairing: str | None, skip: bool
) -> tuple[Truth, list[str]]:
    """The truth under the model's class ids and names."""
    owner = found.source.path or "the model"
    if not len(found.scores):
        raise InputError(f"{owner}: it finds nothing in any of the pictures")
    names = found.class_names
    is_told = bool(skip or class_map or pairing or (names and truth.class_names))
    paired, truth = align(
        replace(found, columns={"own": found.labels}),
        truth,
        class_map=class_map,
        pair_classes=pairing,
        skip_unmatched_classes=is_told,
    )
    if (merged := paired.labels != paired.columns["own"]).any():
        both = [
            *map(found.class_name, (paired.labels[merged][0], paired.columns["own"][merged][0]))
        ]
        raise InputError(
            f"{owner}: its classes {some(both)} would be one class of the truth, and a recipe "
            "doesn't merge classes; pair each class of the truth with one of the model's"
        )
    truth = replace(truth, class_names={**truth.class_names, **names})
    notes = [note for note in paired.notes if not note.startswith(("left out", "the truth lacks"))]
    if len(others := np.setdiff1d(found.labels, truth.labels[~truth.ignore])):
        notes.append(
            f"The truth has no targets of {count(len(others), 'class')} that the model finds "
            f"({some([*map(truth.class_name, others)])}). The recipe leaves those to the baseline."
        )
    return truth, notes


def _for_deployment(
    result: TuneResult, model: Runner, views: Views, is_capped: bool, bits: int | None
) -> TuneResult:
    """The recipe with what it must know of the model, which its candidates don't show."""
    recipe = result.recipe
    if isinstance(model, Model):
        is_multi = model.layout.multi_label if model.multi_label is None else model.multi_label
        facts = {"class_ids": model.class_ids, "bits": bits}
        told = {name: value for name, value in facts.items() if value}
        recipe = recipe.replace(tuned_on={**recipe.tuned_on, "multi_label": is_multi, **told})
    if views != WHOLE:  # the other classes, too, are found once in each view
        recipe = recipe.replace(baseline=usual_recipe(model, views).stages)
    elif is_capped and model.limit:
        recipe = recipe.between(before=[TopK(model.limit)])
    return replace(result, chosen=replace(result.chosen, recipe=recipe))


def _what_the_file_holds(
    file: ModelFile, model: Runner, result: TuneResult, views: Views, one_pass: TuneResult | None
) -> tuple[tuple[Recipe, Views], str]:
    """The recipe and the views of the exported model, and the verdict's sentence if they differ."""
    if file.holds(result.recipe, views):
        return (result.recipe, views), ""
    if one_pass is None or not file.holds(one_pass.recipe, WHOLE):
        lack = "can't compare masks" if result.recipe.geometry == "mask" else "finds no target"
        return (model.usual_recipe, WHOLE), f" {TUNED_MODEL} alone {lack}, and is left untuned."
    return (one_pass.recipe, WHOLE), (
        f" {TUNED_MODEL} alone makes one pass, with a recipe of its own: its {one_pass.goal_label} "
        f"is {figure(one_pass.goal, one_pass.chosen.score)}."
    )
