"""Every method and the tuned recipes on one picture at a time, beside other libraries."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from methods import METHODS
from peers import IOU, checked_hard_nms, checked_soft_nms
from scenes import OTHER_SETS, Scene, Sources
from timing import Row, Work, best_seconds, by_library, fastest_of, in_turn, machine, readable
from tuned import tuned_contenders

import boxsieve

PEERS = ("torchvision", "ONNX Runtime", "OpenCV", "lsnms", "powerboxes")
MOST_BOXES = 60_000  # about, for a set after the first five


def measure(scenes: list[Scene], further: dict[str, Work]) -> dict[str, float]:
    """Seconds a picture for each library, and for each of our own contenders."""
    hard = in_turn([partial(boxsieve.nms, b, s, IOU, labels=c) for b, s, c in scenes])
    timed = best_seconds(checked_hard_nms(scenes) | {"boxsieve": hard} | further, 0.1)
    return {name: total / len(scenes) for name, total in by_library(timed).items()}


def methods(scenes: list[Scene]) -> dict[str, Work]:
    recipes = {name: boxsieve.Recipe([stage]) for name, stage in METHODS.items() if name != "hard"}
    return {
        f"`Recipe` of {name}": in_turn([partial(recipe, *scene) for scene in scenes])
        for name, recipe in recipes.items()
    }


def rows(sources: Sources) -> Iterator[Row]:
    hard, soft, recipes, headline = [], [], [], {}
    for name, scenes in sources.sets().items():
        is_first = name not in OTHER_SETS
        step = max(sum(len(scene.boxes) for scene in scenes) // MOST_BOXES, 1)
        chosen = slice(None, None, 1 if is_first else step)
        scenes = scenes[chosen]
        further = tuned_contenders(sources, name, chosen)
        if not hard:
            further = methods(scenes) | further
        decays = {}
        if is_first:
            ours = in_turn([partial(boxsieve.soft_nms, b, s, labels=c) for b, s, c in scenes])
            decays = {"our Soft": ours, "their Soft": checked_soft_nms(scenes)}
        seconds = measure(scenes, further | decays)
        peer, theirs = fastest_of({peer: seconds[peer] for peer in PEERS})
        size = statistics.mean(len(scene.boxes) for scene in scenes)
        hard.append(Row(f"`nms`, {name}, {size:,.0f} boxes", peer, theirs, seconds["boxsieve"]))
        recipes += [
            Row(f"{each}, {name}", f"{peer}, hard NMS", theirs, seconds[each]) for each in further
        ]
        if is_first:
            headline[name] = seconds
            soft.append(
                Row(f"`soft_nms`, {name}", "OpenCV", seconds["their Soft"], seconds["our Soft"])
            )
    first = hard[: len(headline)]
    means = (statistics.geometric_mean(each) for each in list(zip(*first, strict=True))[2:])
    mean = Row(f"`nms`, geometric mean of these {len(first)}", "the fastest", *means)
    yield from (*first, mean, *hard[len(first) :], *soft, *recipes)
    if sources.plot:
        plot(headline, sources.plot)


def plot(results: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.1 * len(results) + 1.3, 2.9), layout="constrained")
    libraries = ("boxsieve", *reversed(PEERS))
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, (name, seconds) in zip(panels, results.items(), strict=True):
        times = [seconds[library] for library in libraries]
        bars = axes.barh(libraries, times, color=["#0b7a75"] + ["#b8bec6"] * len(PEERS))
        axes.bar_label(bars, [readable(each) for each in times], padding=3, fontsize=9)
        axes.set(title=name, xticks=[], xlim=(0, max(times) * 1.5))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(left=False)
    panels[0].invert_yaxis()
    figure.suptitle(f"Hard NMS, time a picture on one thread ({machine()})")
    figure.savefig(path, dpi=100)
