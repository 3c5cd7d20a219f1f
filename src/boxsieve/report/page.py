"""Puts the report's parts together into one file."""

import math
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from boxsieve.output import PathLike, whole_file
from boxsieve.recipe import STAGES, DiouNMS, HybridNMS, MatrixNMS, SoftNMS
from boxsieve.report import breakdown, charts, words
from boxsieve.report.gallery import ImageLoader, exhibits, sides_of
from boxsieve.report.slider import slider_data
from boxsieve.tune.result import Entry, Overlaps, TuneResult, figure
from boxsieve.tune.verdict import in_sentence


@dataclass(frozen=True, slots=True)
class _Row:
    """A row of the methods' table. Its interval is placed in percent of the cell's width."""

    entry: Entry
    settings: str
    chosen: bool
    baseline: bool
    zero: float
    low: float
    point: float
    high: float


def write_report(
    result: TuneResult,
    path: PathLike,
    *,
    load_image: ImageLoader | None = None,
    recipe_path: PathLike = "recipe.json",
    subject: str | None = None,
    has_model: bool = False,
) -> None:
    """Write the tuner's findings as one HTML file that needs no network.

    Args:
        result: From :func:`boxsieve.tune.tune`.
        path: The file to write.
        load_image: Gives a picture's pixels, as :func:`boxsieve.pictures.load_picture` does. The
            pictures that are shown are stored in the file. Without it, boxes are drawn alone.
        recipe_path: Where the report's lines of code load the recipe from.
        subject: What the report is about, for its title. By default, the candidates' file name.
        has_model: The recipe's folder also holds the model, which the lines of code then run.
    """
    source = result.candidates.source.path
    usage = words.usage(result.recipe, str(recipe_path))
    if result.views:
        usage = words.model_usage(Path(recipe_path), has_model)
        is_one_pass = any(view.chosen and view.passes == 1 for view in result.views)
        if has_model and source and is_one_pass and result.recipe.geometry != "mask":
            usage |= words.export_usage(source, Path(recipe_path).parent)
    page = _render(result, load_image, usage, subject or (source.name if source else ""))
    with whole_file(path, [source, result.truth.source.path]) as temporary:
        temporary.write_text(page, "utf-8", errors="replace")


def _render(
    result: TuneResult, load_image: ImageLoader | None, usage: dict[str, str], subject: str
) -> str:
    pictures = exhibits(result, load_image)
    sides = sides_of(result)
    results, thresholds = breakdown.results_of(result, sides), sides[-1].thresholds
    figures: list[charts.Chart] = []

    def add_chart(chart: charts.Chart) -> int:
        figures.append(chart)
        return len(figures) - 1

    def score(value: float) -> str:
        return figure(result.goal, value) if math.isfinite(value) else "n/a"

    digits = 2 if result.lower_is_better else 1
    names = result.truth.class_names
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("boxsieve.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        result=result,
        subject=subject,
        before=in_sentence(result.baseline.name),
        groups=len(np.unique(result.groups)),
        goal=result.goal_label[0].upper() + result.goal_label[1:],
        gain_label="Saved" if result.lower_is_better else "Gain",
        stretch=words.stretch(result.recall) if result.recall else "",
        stages=[words.describe_stage(stage, names) for stage in result.recipe.stages],
        usage=usage,
        rows=_rows(result),
        overlaps=_overlaps_in_use(result),
        overlap_finding=words.overlap_finding,
        thresholds=words.setting_text(thresholds, names),
        results=results,
        classes=breakdown.class_rows(results, thresholds),
        max_classes=breakdown.MAX_CLASSES,
        matrix=breakdown.confusion(results),
        pictures=pictures,
        charts=charts,
        add_chart=add_chart,
        score=score,
        gain=lambda value: words.signed(value * result.display_scale, digits),
        duration=words.duration,
        stages_by_name=STAGES,
        data={
            "charts": figures,
            "slider": slider_data(result, thresholds),
            "pictures": [each.to_dict() for each in pictures],
        },
        plotly=get_plotlyjs(),
    )


def _overlaps_in_use(result: TuneResult) -> Overlaps | None:
    """The histogram of the overlap above which the recipe drops boxes, if it drops any so."""
    measures = [
        "diou" if isinstance(stage, DiouNMS | HybridNMS) else getattr(stage, "overlap", "iou")
        for stage in result.recipe.stages
        if stage.is_method and not isinstance(stage, SoftNMS | MatrixNMS)
        if "iou_threshold" not in stage.idle_settings
    ]
    own = (each for each in result.overlaps if each.measure in measures and each.duplicates.any())
    return next(own, None)


def _rows(result: TuneResult) -> list[_Row]:
    """The methods and the baseline, best first."""
    entries = sorted([result.baseline, *result.methods], key=lambda entry: -entry.gain.value)
    ends = np.array([[0, each.gain.low, each.gain.value, each.gain.high] for each in entries])
    # A row far behind all others, as no NMS often is, waits at the edge and doesn't set the scale.
    scaled = ends[:-1] if len(ends) > 1 and ends[-1, 3] < np.nanmin(ends[:-1]) else ends
    finite = scaled[np.isfinite(scaled)]
    places = np.interp(np.nan_to_num(ends), [finite.min() - 1e-9, finite.max() + 1e-9], [4, 96])
    return [
        _Row(
            entry,
            words.outline(entry.recipe, result.truth.class_names),
            entry.gain is result.chosen.gain,  # the chosen entry is a copy, with a finished recipe
            entry is result.baseline,
            *place,
        )
        for entry, place in zip(entries, places.round(1).tolist(), strict=True)
    ]
