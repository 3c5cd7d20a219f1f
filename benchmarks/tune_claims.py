"""Check what the tuner promises: safety on other input, small sets, intervals and thresholds.

    python benchmarks/tune_claims.py FOLDER... [--only PART] [--within-tune] [--trials 500]

A folder holds ``tune`` and ``test`` splits, each as SPLIT.candidates.json.gz and SPLIT.truth.json.
With ``--within-tune``, half of ``tune`` stands in for ``test``: use that to choose anything.
"""

import argparse
import runpy
from collections.abc import Iterator
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path

import numpy as np
from timing import print_table

from boxsieve import DiouNMS, HardNMS, HybridNMS, Recipe, SoftNMS
from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
from boxsieve.evaluate import average_precision, evaluate
from boxsieve.formats import read_pair
from boxsieve.tune import TuneResult, tune
from boxsieve.tune.groups import find_groups

Pair = tuple[ScoredBoxes, Truth]
Sets = dict[str, tuple[Pair, Pair]]
ROOT = Path(__file__).parents[1]
PLAIN = Recipe([HardNMS(0.5)])
SCALES, FLOORS, EARLIER_NMS = (1 / 3, 0.7, 2), (0.03, 0.05, 0.1, 0.25, 0.5), (0.45, 0.7, 0.8, 0.9)


def part(pair: Pair, positions: np.ndarray) -> Pair:
    return pair[0].select_pictures(np.sort(positions)), pair[1].select_pictures(np.sort(positions))


def halves(pair: Pair, seed: int) -> tuple[Pair, Pair]:
    """Two parts that share no group of like pictures."""
    groups = find_groups(pair[1]).numbers
    order = np.random.default_rng(seed).permutation(groups.max() + 1)
    first = np.isin(groups, order[: (len(order) + 1) // 2])
    return part(pair, np.flatnonzero(first)), part(pair, np.flatnonzero(~first))


def some_pictures(pair: Pair, count: int, seed: int) -> Pair:
    labelled = np.flatnonzero(np.diff(pair[1].select(~pair[1].ignore).offsets))
    return part(pair, np.random.default_rng(seed).permutation(labelled)[:count])


def gain(recipe: Recipe, candidates: ScoredBoxes, truth: Truth) -> float:
    ours, plain = (average_precision(r.apply(candidates)[0], truth).ap for r in (recipe, PLAIN))
    return 100 * (ours - plain)


def scaled(boxes: BoxSet, factor: float, size_factor: float | None) -> BoxSet:
    pictures = [
        replace(
            each, width=round(each.width * size_factor), height=round(each.height * size_factor)
        )
        if size_factor and each.width
        else replace(each, width=None, height=None)
        for each in boxes.pictures
    ]
    shapes = None if boxes.shapes is None else boxes.shapes * [*[factor] * 4, 1]
    tiles = {name: column * factor for name, column in boxes.columns.items() if name == "tile"}
    return replace(
        boxes, boxes=boxes.boxes * factor, shapes=shapes, columns=tiles, pictures=pictures
    )


def changed_inputs(candidates: ScoredBoxes, truth: Truth) -> Iterator[tuple[str, Pair]]:
    for factor in SCALES:
        for name, size_factor in (("", factor), (", size left as it was", 1)):
            pair = scaled(candidates, factor, size_factor), scaled(truth, factor, size_factor)
            yield f"× {factor:.2g}{name}", pair
    for name, given in (("", candidates), (", no size", scaled(candidates, 1, None))):
        for floor in FLOORS:
            yield f"floor {floor}{name}", (given.select(given.scores > floor), truth)
        for threshold in EARLIER_NMS:
            kept = Recipe([HardNMS(threshold)]).apply(given)[0]
            yield f"NMS {threshold}{name}", (kept, truth)
            yield f"NMS {threshold}, floor 0.25{name}", (kept.select(kept.scores > 0.25), truth)


def safety(sets: Sets, run: partial[TuneResult]) -> None:
    rows = []
    for name, (ours, (candidates, truth)) in sets.items():
        result = run(*ours)
        recipe, claimed = result.recipe, result.chosen.gain
        changed = {what: gain(recipe, *pair) for what, pair in changed_inputs(candidates, truth)}
        worst = min(changed, key=changed.__getitem__)
        plain = evaluate(PLAIN.apply(candidates)[0], truth, score_threshold=0.25)
        cut = evaluate(recipe.cut().apply(candidates)[0], truth, score_threshold=0)
        hard = gain(result.best_hard.recipe, candidates, truth)
        gains = [gain(recipe, each, truth) for each in (candidates, scaled(candidates, 1, None))]
        rows.append(
            [
                *(name, ", ".join(stage.name for stage in recipe.stages), f"{100 * plain.ap:.1f}"),
                *(f"{each:+.2f}" for each in (hard, *gains)),
                "{:+.1f} ({:+.1f} to {:+.1f})".format(*100 * np.array(astuple(claimed))),
                f"{changed[worst]:+.2f} ({worst})",
                f"{plain.f1:.3f} to {cut.f1:.3f}",
            ]
        )
    header = ["set", "recipe", "plain AP", "best hard NMS", "recipe", "without size", "claimed"]
    print_table("Gains in AP over plain NMS", [*header, "worst change of input", "F1"], rows)


def small(sets: Sets, run: partial[TuneResult]) -> None:
    gains = {
        name: [gain(run(*some_pictures(ours, 20, s), seed=s).recipe, *theirs) for s in range(5)]
        for name, (ours, theirs) in sets.items()
    }
    gains["all"] = [each for own in gains.values() for each in own]
    rows = [[name, f"{np.mean(own):+.2f}", f"{min(own):+.2f}"] for name, own in gains.items()]
    print_table("From 20 pictures, five seeds", ["set", "mean gain", "least"], rows)


def nothing_to_gain(_: Sets, run: partial[TuneResult]) -> None:
    scene = runpy.run_path(str(ROOT / "tests" / "tune" / "scenes.py"))["nothing_to_gain"]
    new = scene(10**6, 600)
    shapes = {seed: (12, 5) if seed % 2 else (30, 1) for seed in range(100, 160)}
    results = [run(*scene(s, *shape), seed=s) for s, shape in shapes.items()]
    row = [
        str(len(results)),
        f"{np.mean([gain(result.recipe, *new) for result in results]):+.3f}",
        str(sum(result.improved for result in results)),
        str(sum(result.proven for result in results)),
    ]
    header = ["seeds", "mean gain", "left plain NMS", "claimed a gain"]
    print_table("Made-up scenes with nothing to gain", header, [row])


def intervals(sets: Sets, run: partial[TuneResult]) -> None:
    below = {}
    for name, (ours, theirs) in sets.items():
        runs = [(some_pictures(ours, count, count), theirs) for count in (15, 25, 35, 45)]
        pictures = [*ours[1].pictures, *theirs[1].pictures]
        pictures = [replace(each, id=number) for number, each in enumerate(pictures)]
        both = [
            replace(type(a).concat([a, b]), pictures=pictures)
            for a, b in zip(ours, theirs, strict=True)
        ]
        runs += [halves(both, seed) for seed in range(3)]
        results = [(run(*seen), unseen) for seen, unseen in runs]
        below[name] = [gain(r.recipe, *new) < 100 * r.chosen.gain.low for r, new in results]
    below["all"] = [each for own in below.values() for each in own]
    rows = [[name, str(len(own)), str(sum(own))] for name, own in below.items()]
    print_table("Subsets and regrouped splits", ["set", "runs", "below the interval"], rows)


def with_copies(pair: Pair) -> Pair:
    """Each picture, its mirror image and a shifted copy, in random order under random names."""
    count, random = len(pair[1].pictures), np.random.default_rng(0)
    widths = np.array([picture.width for picture in pair[1].pictures])
    shifts, order = np.tile(random.uniform(-30, 30, (count, 2)), 2), random.permutation(3 * count)
    names = [random.bytes(8).hex() + ".jpg" for _ in order]

    def tripled(boxes: BoxSet) -> BoxSet:
        owners = boxes.picture_of_row()
        mirrored = boxes.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1]
        mirrored[:, ::2] += widths[owners, None]
        copies = [replace(boxes, boxes=each) for each in (mirrored, boxes.boxes + shifts[owners])]
        whole = type(boxes).concat([boxes, *copies]).select_pictures(order)
        renamed = [replace(p, id=at, name=names[at]) for at, p in enumerate(whole.pictures)]
        return replace(whole, pictures=renamed)

    return tripled(pair[0]), tripled(pair[1])


def copies(sets: Sets, run: partial[TuneResult]) -> None:
    rows = []
    for name, (ours, _) in sets.items():
        # One row in both runs, since each row has an interval of its own.
        both = [run(*pair, choose="Soft-NMS, refined") for pair in (ours, with_copies(ours))]
        widths = [100 * (each.chosen.gain.high - each.chosen.gain.low) for each in both]
        rows.append([name, *(f"{w:.2f}" for w in widths), f"{widths[1] / widths[0]:.2f}"])
    print_table("The interval's width", ["set", "originals", "with copies", "ratio"], rows)


def classes(sets: Sets, run: partial[TuneResult]) -> None:
    rows = []
    for name, (ours, (candidates, truth)) in sets.items():
        if len(np.unique(ours[1].labels)) > 1:
            recipe = run(*ours, goal="f1").recipe
            plain = evaluate(PLAIN.apply(candidates)[0], truth, score_threshold=0.25)
            tuned = evaluate(recipe.apply(candidates)[0], truth, score_threshold=0)
            before = {each.label: each for each in plain.classes}
            pairs = [(c.name, before[c.label], c) for c in tuned.classes if c.targets >= 30]
            rows += [
                [name, what, f"{a.recall:.2f} to {b.recall:.2f}", f"{a.f1:.3f} to {b.f1:.3f}"]
                for what, a, b in [*pairs, ("all", plain, tuned)]
            ]
    print_table("From plain NMS at 0.25 to the goal f1", ["set", "class", "recall", "F1"], rows)


def article(sets: Sets, _: partial[TuneResult]) -> None:
    """The methods and settings that the article on Soft-NMS and DIoU-NMS compares."""
    recipes = {f"DIoU-NMS {at}": Recipe([DiouNMS(at)]) for at in (0.5, 0.55, 0.6)}
    recipes |= {f"hard NMS {at}": Recipe([HardNMS(at)]) for at in (0.55, 0.6)}
    recipes |= {"Soft-NMS": Recipe([SoftNMS(sigma=0.5)]), "hybrid": Recipe([HybridNMS()])}
    recipes["hybrid with its score filters"] = Recipe.preset("article")

    def cell(recipe: Recipe, candidates: ScoredBoxes, truth: Truth) -> str:
        ours, plain = (average_precision(r.apply(candidates)[0], truth) for r in (recipe, PLAIN))
        return f"{100 * (ours.ap - plain.ap):+.1f} / {100 * (ours.ap50 - plain.ap50):+.1f}"

    rows = [[name, *(cell(r, *new) for _, new in sets.values())] for name, r in recipes.items()]
    print_table("Gains in AP / AP50 over plain NMS", ["method", *sets], rows)


PARTS = {
    part.__name__: part
    for part in (safety, small, nothing_to_gain, intervals, copies, classes, article)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--within-tune", action="store_true")
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--geometry", choices=("upright", "rotated"), default="upright")
    options = parser.parse_args()

    def read(folder: Path, split: str) -> Pair:
        files = folder / f"{split}.candidates.json.gz", folder / f"{split}.truth.json"
        return read_pair(*files, geometry=options.geometry)

    sets = {
        folder.name: halves(read(folder, "tune"), 0)
        if options.within_tune
        else (read(folder, "tune"), read(folder, "test"))
        for folder in options.folders
    }
    for name in options.only or PARTS:
        PARTS[name](sets, partial(tune, trials=options.trials))


if __name__ == "__main__":
    main()
