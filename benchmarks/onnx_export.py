"""Times exported recipes in ONNX Runtime, beside its own NonMaxSuppression, on one thread.

python benchmarks/onnx_export.py [CANDIDATES ...] [--tuned RECIPE CANDIDATES TRUTH]...
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from scenes import Scene, load_sets, tiled
from timing import best_seconds, machine, print_table, readable

import boxsieve as bs
from boxsieve.export.alone import recipe_model
from boxsieve.export.graph import Graph
from boxsieve.export.samples import draw_picture
from boxsieve.formats import read_pair
from boxsieve.recipe import Refine, Rescore
from boxsieve.suppress.rescore import SCORE_FEATURES, Curve

PICTURES, LARGE, STATIC = 8, 30_000, 300
TITLE = f"Time a picture; ONNX Runtime {onnxruntime.__version__}, one thread; {machine()}"
OWN = "ONNX Runtime's `NonMaxSuppression`"
CURVES = dict.fromkeys(SCORE_FEATURES[:-3], Curve((-4, -2, 0, 1, 4), (-1, -0.5, 0, 0.2, 1)))
RECIPES = {
    "hard": [bs.HardNMS()],
    "DIoU": [bs.DiouNMS()],
    "Soft": [bs.SoftNMS()],
    "Soft, top 100": [bs.SoftNMS(), bs.TopK(100)],
    "hybrid": [bs.HybridNMS()],
    "Cluster, score penalty": [bs.ClusterNMS(score_penalty=True)],
    "Weighted": [bs.WeightedNMS()],
    "Matrix": [bs.MatrixNMS()],
    "anisotropic, by the box": [bs.AnisotropicNMS(direction="box")],
    "anisotropic, by a 640 × 480 picture": [bs.AnisotropicNMS(direction="tensor")],
    "Soft, top 100, refine, rescore": [bs.SoftNMS(), bs.TopK(100), Refine(), Rescore(0, CURVES)],
}


def session_of(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def own_operator() -> onnx.ModelProto:
    """The bare operator, which gives indices only."""
    graph = Graph()
    boxes = graph.input("boxes", np.float32, [1, "boxes", 4])
    table = graph.input("table", np.float32, [1, "classes", "boxes"])
    settings = [2**31], boxes.like([0.5]), boxes.like([0])
    graph.output("kept", boxes.op("NonMaxSuppression", table, *settings, dtype=np.int64), ["n", 3])
    return graph.model()


def runs(session: onnxruntime.InferenceSession, scenes: list[Scene]) -> Callable[[], object]:
    """Inputs are laid out beforehand, the operator's table of scores too."""
    picture = draw_picture(np.random.default_rng(0), (480, 640))
    names, feeds = [each.name for each in session.get_inputs()], []
    for boxes, scores, labels in scenes:
        labels = np.zeros(len(scores), np.int64) if labels is None else labels
        given = {"boxes": boxes, "scores": scores, "labels": labels, "image": picture}
        if "table" in names:
            table = (np.unique(labels)[:, None] == labels) * scores
            given = {"boxes": boxes[None], "table": table[None]}
        feeds.append({name: given[name] for name in names})
    return lambda: list(map(partial(session.run, None), feeds))


def tuned_row(recipe: Path, candidates: Path, truth: Path) -> list[str]:
    """A tuned recipe on its own kind of picture, with the picture's size."""
    found, cut = read_pair(candidates, truth)[0], bs.Recipe.load(recipe).cut()
    contenders = {}
    for static in (None, STATIC):
        session, feeds = session_of(recipe_model(cut, static=static)), []
        for position in range(0, len(found.pictures), max(len(found.pictures) // PICTURES, 1)):
            rows, picture = found.rows(position), found.pictures[position]
            best = np.sort(np.argsort(-found.scores[rows])[:static]) + rows.start
            given = {
                "boxes": np.float32(found.boxes[best]),
                "scores": np.float32(found.scores[best]),
            }
            given["labels"] = found.labels[best]
            for name, values in given.items() if static else ():
                given[name] = np.pad(values, [(0, static - len(best)), (0, 0)][: values.ndim])
            if cut.uses_size:
                given["image_size"] = np.int64([picture.height, picture.width])
            feeds.append(given)
        contenders[str(static)] = lambda s=session, f=feeds: list(map(partial(s.run, None), f))
    seconds = best_seconds(contenders, budget=2).values()
    return [candidates.parent.name, *(readable(each / len(feeds)) for each in seconds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="*", type=Path, help="by default, generated boxes")
    files = ("RECIPE", "CANDIDATES", "TRUTH")
    parser.add_argument("--tuned", nargs=3, type=Path, action="append", metavar=files)
    arguments = parser.parse_args()
    if arguments.tuned:
        header = ["tuned, at its thresholds", "default", f"`--static {STATIC}`"]
        print_table(TITLE, header, [tuned_row(*paths) for paths in arguments.tuned])
        return
    sets = load_sets(arguments.candidates)
    sets = {name: scenes[:: max(len(scenes) // PICTURES, 1)] for name, scenes in sets.items()}
    sets[f"{list(sets)[-1]}, tiled"] = [tiled(list(sets.values())[-1], LARGE)]
    sessions = {OWN: session_of(own_operator())}
    sessions |= {name: session_of(recipe_model(bs.Recipe(each))) for name, each in RECIPES.items()}

    rows = {name: [name] for name in ("candidates a picture", *sessions)}
    for scenes in sets.values():
        rows["candidates a picture"].append(f"{np.mean([len(s.scores) for s in scenes]):,.0f}")
        seconds = best_seconds({name: runs(each, scenes) for name, each in sessions.items()})
        for name in sessions:
            rows[name].append(readable(seconds[name] / len(scenes)))
    print_table(TITLE, ["", *sets], list(rows.values()))


if __name__ == "__main__":
    main()
