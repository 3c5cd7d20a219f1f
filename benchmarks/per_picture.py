"""Hard and Soft-NMS per picture, beside other libraries, on one thread.

python benchmarks/per_picture.py [CANDIDATES ...] [--plot docs/images/speed.png]
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

import numpy as np
from peers import IOU, Call, hard_forms, opencv_soft
from scenes import Scene, load_sets
from timing import best_seconds, in_turn, machine, print_table, readable

import boxsieve

PEERS = ("torchvision", "ONNX Runtime", "OpenCV", "lsnms", "powerboxes")
# Ties and rounding at the threshold make peers differ on a few boxes; more means a wrong set-up.
MOST_DIFFERING = 0.01


def differing_share(ours: list[np.ndarray], calls: list[Call], name: str) -> float:
    """The share of kept boxes on which a peer differs."""
    theirs = [call.rows(call.work()).astype(np.int64) for call in calls]
    differing = sum(len(np.setxor1d(a, b)) for a, b in zip(ours, theirs, strict=True))
    share = differing / sum(map(len, ours))
    if share > MOST_DIFFERING:
        raise SystemExit(f"{name} differs on {share:.1%} of the kept boxes")
    return share


def measure(scenes: list[Scene]) -> tuple[dict[str, float], float]:
    """Seconds a picture for each library, and the largest share of boxes on which one differs."""
    hard = [partial(boxsieve.nms, b, s, IOU, labels=labels) for b, s, labels in scenes]
    soft = [partial(boxsieve.soft_nms, b, s, labels=labels) for b, s, labels in scenes]
    forms = [hard_forms(scene) for scene in scenes]
    peers = {name: [each[name] for each in forms] for name in forms[0]}
    kept = [call() for call in hard]
    differing = [differing_share(kept, calls, name) for name, calls in peers.items()]

    calls, rounded = zip(*map(opencv_soft, scenes), strict=True)
    pairs = zip(rounded, scenes, strict=True)
    kept = [boxsieve.soft_nms(boxes, s.scores, labels=s.labels)[0] for boxes, s in pairs]
    peers["OpenCV Soft"] = list(calls)
    differing.append(differing_share(kept, list(calls), "OpenCV Soft"))

    contenders = {name: [call.work for call in calls] for name, calls in peers.items()}
    contenders |= {"boxsieve": hard, "boxsieve Soft": soft}
    seconds: dict[str, float] = {}
    timed = best_seconds({name: in_turn(c) for name, c in contenders.items()}, 0.2)
    for name, total in timed.items():
        library = name.partition("/")[0]
        seconds[library] = min(seconds.get(library, np.inf), total / len(scenes))
    return seconds, max(differing)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="*", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    results, hard_rows, soft_rows, gains, differing = {}, [], [], [], 0.0
    for name, scenes in load_sets(arguments.candidates).items():
        seconds, share = measure(scenes)
        results[name], differing = seconds, max(differing, share)
        fastest = min(seconds[peer] for peer in PEERS)
        gains.append(fastest / seconds["boxsieve"])
        size = f"{statistics.mean(len(scene.boxes) for scene in scenes):,.0f}"
        times = [readable(seconds[library]) for library in (*PEERS, "boxsieve")]
        hard_rows.append([name, size, *times, f"{gains[-1]:.1f}×"])
        soft, opencv = seconds["boxsieve Soft"], seconds["OpenCV Soft"]
        ratios = f"{opencv / soft:.1f}×", f"{fastest / soft:.1f}×"
        soft_rows.append([name, readable(opencv), readable(soft), *ratios])
    print(machine())
    print_table("Hard NMS", ["set", "boxes", *PEERS, "boxsieve", "on the fastest"], hard_rows)
    print(f"\nGeometric mean: {statistics.geometric_mean(gains):.1f}×")
    header = ["set", "OpenCV", "boxsieve", "on OpenCV", "on the fastest peer's hard NMS"]
    print_table("Gaussian Soft-NMS", header, soft_rows)
    print(f"\nNo peer differs on more than {differing:.2%} of the kept boxes.")
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
