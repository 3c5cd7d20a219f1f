"""Times exported recipes in ONNX Runtime, beside its own NonMaxSuppression, on one thread.

python benchmarks/onnx_export.py [CANDIDATES ...]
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
from boxsieve.recipe import Refine, Rescore
from boxsieve.suppress.rescore import SCORE_FEATURES, Curve

PICTURES, LARGE = 8, 30_000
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
    options.intra_op_num_threads = 1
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="*", type=Path, help="by default, generated boxes")
    sets = load_sets(parser.parse_args().candidates)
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
    title = f"Time a picture; ONNX Runtime {onnxruntime.__version__}, one thread; {machine()}"
    print_table(title, ["", *sets], list(rows.values()))


if __name__ == "__main__":
    main()
