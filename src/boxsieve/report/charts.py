"""The report's charts, as the plain data that Plotly draws."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxsieve.report.breakdown import Results
from boxsieve.tune.result import (
    Ellipse,
    GhostMap,
    Overlaps,
    RecallEvidence,
    Sensitivity,
    TuneResult,
)

Chart = dict[str, Any]

# These stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, GREY, INK = "#1769d6", "#e06a10", "#00916e", "#8a93a1", "#1b2330"
MAX_POINTS = 2000
_LEGEND = {"orientation": "h", "x": 0, "y": 1.07, "yanchor": "bottom", "itemsizing": "constant"}
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross")
_LEAST_SPAN = 2.0  # in points of AP or F1, so that a flat curve looks flat


@dataclass(frozen=True, slots=True)
class EllipseCounts:
    """How many of the boxes around targets the ellipse would remove."""

    ghosts: int
    targets: int


def precision_chart(result: TuneResult) -> Chart:
    """Precision against recall."""
    heights = [curve.precision for curve in result.curves]
    return _recall_chart(result, heights, _axis("precision"), "precision %{y:.3f}")


def false_boxes_chart(result: TuneResult) -> Chart:
    """False boxes against recall, on a logarithmic axis because the last targets cost most."""
    heights = [np.where(each.false_boxes > 0, each.false_boxes, np.nan) for each in result.curves]
    y_axis = _log_axis("false boxes a picture", np.concatenate(heights))
    chart = _recall_chart(result, heights, y_axis, "%{y:.3~g} false boxes")
    if recall := _pooled_recall(result):
        low, high = recall.stretch
        band = {"type": "rect", "x0": low, "x1": high, "yref": "paper", "y0": 0, "y1": 1}
        style = {"fillcolor": "rgba(23,105,214,0.07)", "line": {"width": 0}, "layer": "below"}
        chart["layout"]["shapes"].append(band | style)
    return chart


def reliability_chart(results: Sequence[Results]) -> Chart:
    """How often a box is right against its score. A larger dot stands for more boxes."""
    diagonal = {"color": INK, "width": 1, "dash": "dash"}
    traces = [
        {
            "name": html.escape(side.title),
            "x": _numbers([each.mean_score for each in bins]),
            "y": _numbers([each.precision for each in bins]),
            "customdata": [each.detections for each in bins],
            "mode": "lines+markers",
            "line": {"color": BLUE if side is results[-1] else GREY},
            "marker": {"size": _numbers([4 + 3 * math.log10(each.detections) for each in bins])},
            "hovertemplate": "%{customdata:,} near %{x:.2f}: %{y:.0%} right<extra></extra>",
        }
        for side in results
        if (bins := side.ranking.reliability)
    ]
    span = [-0.03, 1.03]
    chart = _chart(traces, _axis("score", range=span), _axis("right", range=span, tickformat=".0%"))
    chart["layout"]["shapes"] = [
        {"type": "line", "x0": 0, "y0": 0, "x1": 1, "y1": 1, "line": diagonal, "layer": "below"}
    ]
    return chart


def views_chart(result: TuneResult) -> Chart:
    """AP against the time a picture. A line joins the views that no quicker one beats."""
    views = sorted(result.views, key=lambda view: view.seconds)
    times, aps = np.array([[1000 * view.seconds, 100 * view.ap] for view in views]).T
    best = aps >= np.maximum.accumulate(aps)
    frontier = {
        "x": _numbers(times[best]),
        "y": _numbers(aps[best]),
        "mode": "lines",
        "line": {"color": GREY, "width": 1},
        "hoverinfo": "skip",
        "showlegend": False,
    }
    points = [
        {
            "name": f"{html.escape(view.name)} ({view.passes:.3g} pass{'es' * (view.passes != 1)}"
            f"{', chosen' * view.chosen})",
            "x": _numbers(times[[place]]),
            "y": _numbers(aps[[place]]),
            "mode": "markers",
            "marker": {
                "color": BLUE if view.chosen else (INK, ORANGE, GREEN)[place % 3],
                "symbol": "star" if view.chosen else _SYMBOLS[place % len(_SYMBOLS)],
                "size": 16 if view.chosen else 10,
            },
            "hovertemplate": "%{fullData.name}: AP %{y:.1f} in %{x:,.3~r} ms<extra></extra>",
        }
        for place, view in enumerate(views)
    ]
    return _chart([frontier, *points], _log_axis("milliseconds a picture", times), _axis("AP"))


def sensitivity_chart(sweep: Sensitivity, result: TuneResult) -> Chart:
    """How the goal changes as one setting leaves the value in use.

    These scores flatter, like the trials', so both charts show only differences.
    """
    in_use = sweep.scores[np.abs(sweep.values - sweep.best).argmin()]
    changes = (sweep.scores - in_use) * result.display_scale
    trace = {
        "x": _numbers(sweep.values),
        "y": _numbers(changes),
        "mode": "lines+markers",
        "marker": {"size": 4},
        "line": {"color": BLUE},
        "hovertemplate": "%{x:.3~g}: %{y:+.2f}<extra></extra>",
    }
    x_axis = _log_axis("", sweep.values) if sweep.log else _axis("")
    y_axis = _axis(f"change in {result.goal_label}")
    if not result.lower_is_better and np.ptp(changes) < _LEAST_SPAN:
        y_axis["range"] = _numbers(changes.max() + _LEAST_SPAN * np.array([-1.05, 0.2]))
    chart = _chart([trace], x_axis, y_axis, legend=False)
    return _mark(chart, sweep.best, f"{sweep.best:.3g}")


def overlap_chart(overlaps: Overlaps) -> Chart:
    """Duplicates and neighbours, each as shares of its own total, so that both can be seen."""
    traces = [
        {
            "type": "bar",
            "name": f"{name} ({counts.sum():,})",
            "x": _numbers((overlaps.edges[:-1] + overlaps.edges[1:]) / 2),
            "y": _numbers(counts / max(counts.sum(), 1)),
            "width": _numbers(np.diff(overlaps.edges)),
            "customdata": counts.tolist(),
            "marker": {"color": colour, "opacity": 0.65},
            "hovertemplate": f"%{{customdata:,}} {name} near %{{x:.2f}}<extra></extra>",
        }
        for name, counts, colour in (
            ("duplicates", overlaps.duplicates, ORANGE),
            ("neighbours", overlaps.neighbours, GREEN),
        )
    ]
    name, method = {"iou": ("IoU", "hard NMS"), "diou": ("DIoU", "DIoU-NMS")}[overlaps.measure]
    y_axis = _axis("share", tickformat=".0%", rangemode="nonnegative")
    chart = _chart(traces, _axis(f"{name} with a target’s best candidate"), y_axis)
    chart["layout"]["barmode"] = "overlay"
    return _mark(chart, overlaps.threshold, f"best for {method}: {overlaps.threshold:.2f}")


def ellipse_counts(ghosts: GhostMap, ellipse: Ellipse) -> EllipseCounts:
    """Count over all the points, of which the chart may show only a sample."""
    return EllipseCounts(
        int(_removed(ellipse, ghosts.ghosts, ghosts.ghost_ratios).sum()),
        int(_removed(ellipse, ghosts.targets, ghosts.target_ratios).sum()),
    )


def ghost_chart(ghosts: GhostMap, ellipse: Ellipse) -> Chart:
    """Where false boxes and other targets lie around a target, and the fitted ellipse."""
    removed = _removed(ellipse, ghosts.ghosts, ghosts.ghost_ratios)
    traces = [
        _points(name, places, ratios, marker)
        for name, places, ratios, marker in (
            (
                "other false boxes",
                ghosts.ghosts[~removed],
                ghosts.ghost_ratios[~removed],
                {"color": GREY},
            ),
            (
                "false boxes that the ellipse removes",
                ghosts.ghosts[removed],
                ghosts.ghost_ratios[removed],
                {"color": ORANGE},
            ),
            (
                "other true targets",
                ghosts.targets,
                ghosts.target_ratios,
                {"color": GREEN, "symbol": "diamond"},
            ),
        )
        if len(places)
    ]
    reach = np.quantile(np.abs(np.vstack([ghosts.ghosts, ghosts.targets, [[1, 1]]])), 0.95, axis=0)
    half_axes = np.array([ellipse.along, ellipse.across])
    x, y = half_axes.tolist()
    circle = {"type": "circle", "x0": -x, "x1": x, "y0": -y, "y1": y}
    style = {"line": {"color": BLUE, "width": 2}, "fillcolor": "rgba(23,105,214,0.05)"}
    x, y = (1.15 * np.maximum(reach, half_axes)).tolist()
    target = {"color": INK, "symbol": "cross", "size": 12}
    traces.append({"name": "the target", "x": [0], "y": [0], "mode": "markers", "marker": target})
    chart = _chart(
        traces,
        _axis("along the direction, in long sides of the target’s box", range=[-x, x]),
        _axis("across it, in short sides", range=[-y, y]),
    )
    chart["layout"]["shapes"] = [circle | style]
    return chart


def trials_chart(result: TuneResult) -> Chart:
    """Every recipe that the search tried, and the best so far, against the best of all."""
    numbers = np.array([trial.number for trial in result.trials])
    scores = np.array([trial.score for trial in result.trials]) * result.display_scale
    best = (np.fmin if result.lower_is_better else np.fmax).accumulate(scores)
    scores, best = scores - best[-1], best - best[-1]
    shown = _sample(len(scores))
    tried = {
        "name": "a trial",
        "x": numbers[shown].tolist(),
        "y": _numbers(scores[shown]),
        "text": [html.escape(result.trials[position].method) for position in shown],
        "mode": "markers",
        "marker": {"color": GREY, "size": 5, "opacity": 0.7},
        "hovertemplate": "%{text}: %{y:+.2f}<extra></extra>",
    }
    leader = {
        "name": "best so far",
        "x": tried["x"],
        "y": _numbers(best[shown]),
        "mode": "lines",
        "line": {"color": BLUE, "shape": "hv"},
        "hoverinfo": "skip",
    }
    return _chart(
        [tried, leader], _axis("trial"), _axis(f"{result.goal_label}, less the best trial’s")
    )


def _removed(
    ellipse: Ellipse, places: NDArray[np.float64], ratios: NDArray[np.float64]
) -> NDArray[np.bool_]:
    distance = np.square(places / [ellipse.along, ellipse.across]).sum(axis=1)
    return (distance <= 1) & (ratios <= ellipse.max_score_ratio)


def _points(
    name: str, places: NDArray[np.float64], ratios: NDArray[np.float64], marker: dict[str, Any]
) -> dict[str, Any]:
    shown = _sample(len(places))
    sizes = 3 + 7 * np.sqrt(np.clip(ratios[shown], 0, 1))
    return {
        "name": name,
        "x": _numbers(places[shown, 0]),
        "y": _numbers(places[shown, 1]),
        "customdata": _numbers(ratios[shown]),
        "mode": "markers",
        "marker": marker | {"size": sizes.round(1).tolist(), "opacity": 0.6, "line": {"width": 0}},
        "hovertemplate": "scores %{customdata:.2f} × the target’s<extra></extra>",
    }


def _recall_chart(
    result: TuneResult, heights: Sequence[NDArray[np.float64]], y_axis: dict[str, Any], hover: str
) -> Chart:
    traces = []
    for curve, height in zip(result.curves, heights, strict=True):
        shown = _sample(len(height))
        name, line = curve.name, {"color": ORANGE, "dash": "dot"}
        if name == result.baseline.name:
            line = {"color": GREY}
        elif name == result.chosen.name:
            name, line = "The recipe", {"color": BLUE}
        traces.append(
            {
                "name": html.escape(name),  # Plotly reads names as markup
                "x": _numbers(curve.recall[shown]),
                "y": _numbers(height[shown]),
                "mode": "lines",
                "line": line,
                "hovertemplate": f"recall %{{x:.3f}}, {hover}<extra></extra>",
            }
        )
    # The curves are all alike until the first false box, so the axis starts shortly before it.
    first = min(curve.recall[curve.false_boxes > 0].min(initial=1) for curve in result.curves)
    last = max(curve.recall.max(initial=0) for curve in result.curves)
    recall = _pooled_recall(result)
    marked = [recall.wanted, *recall.stretch] if recall else []
    span = [max(0, min([first, last, *marked]) - 0.05), max([last, *marked]) + 0.01]
    chart = _chart(traces, _axis("recall", range=_numbers(span)), y_axis)
    return _mark(chart, recall.wanted, f"wanted {recall.wanted:g}") if recall else chart


def _pooled_recall(result: TuneResult) -> RecallEvidence | None:
    """The curves pool all classes, so one class's wanted recall has no place on them."""
    return next((each for each in result.recalls if not each.subject), None)


def _sample(count: int) -> NDArray[np.int64]:
    """Evenly spread positions, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, MAX_POINTS)).round().astype(np.int64)


def _numbers(values: ArrayLike) -> list[float | None]:
    """Short numbers for JSON, which has no NaN. Plotly leaves a gap for None."""
    return [float(f"{value:.5g}") if np.isfinite(value) else None for value in np.asarray(values)]


def _axis(title: str, **options: Any) -> dict[str, Any]:
    style = {"gridcolor": "#eceff3", "zeroline": False, "automargin": True, "ticklabelstandoff": 4}
    return {"title": {"text": title, "standoff": 8}, **style, **options}


def _log_axis(title: str, values: NDArray[np.float64]) -> dict[str, Any]:
    """With ticks in plain figures: Plotly's own abbreviate 0.02 to a small 2."""
    powers = np.log10(values[values > 0]) if (values > 0).any() else np.array([-2.0, 0.0])
    low, high = float(powers.min()) - 0.1, float(powers.max()) + 0.1
    steps = (1, 2, 5) if high - low < 2.5 else (1,)
    ticks = _numbers([s * 10.0**n for n in range(math.floor(low), math.ceil(high)) for s in steps])
    texts = [f"{tick:g}" for tick in ticks]
    return _axis(title, type="log", range=[low, high], tickvals=ticks, ticktext=texts)


def _chart(
    traces: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], *, legend: bool = True
) -> Chart:
    layout = {
        "xaxis": x,
        "yaxis": y,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#4a5565"},
        "margin": {"l": 48, "r": 12, "t": 24, "b": 24},
        "showlegend": legend,
        "legend": _LEGEND,
        "hovermode": "closest",
    }
    return {"data": traces, "layout": layout}


def _mark(chart: Chart, x: float, text: str) -> Chart:
    line = {"color": INK, "width": 1, "dash": "dash"}
    chart["layout"]["shapes"] = [
        {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": line}
    ]
    is_log = chart["layout"]["xaxis"].get("type") == "log"
    if x > 0 or not is_log:
        # On a logarithmic axis Plotly places annotations, unlike shapes, by the exponent.
        place = {"x": float(np.log10(x)) if is_log else x, "yref": "paper", "y": 1}
        chart["layout"]["annotations"] = [
            place | {"text": text, "yanchor": "bottom", "showarrow": False, "font": {"color": INK}}
        ]
    return chart
