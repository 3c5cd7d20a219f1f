"""Draws the pictures of the methods, the demo and the report in docs/images.

    python docs/draw_pictures.py [methods] [demo] [report]

The methods' candidates are made up to show one thing each; every result is computed. It needs
matplotlib, and for the report Playwright and chromium.
"""

import io
import shutil
import sys
import tempfile
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Ellipse, Rectangle
from PIL import Image

import boxsieve as bs
from boxsieve.cli import main
from boxsieve.demo import compare, ring_set, roll_set
from boxsieve.suppress import estimate_angles

FOLDER = Path(__file__).parent / "images"
COLOURS = ("#1769d6", "#e06a10", "#00916e", "#b03fc2", "#c9a000", "#4a5565")


@dataclass(frozen=True)
class Sketch:
    """Round things as x, y, radius; candidates as x, y, width, height, score; what to run."""

    things: list[tuple[float, float, float]]
    candidates: list[tuple[float, float, float, float, float]]
    panels: dict[str, bs.Recipe]
    models: list[int] | None = None


HARD = {"hard NMS, IoU 0.5": bs.Recipe([bs.HardNMS(0.5)])}
SOFT = {"Soft-NMS, σ 0.5": bs.Recipe([bs.SoftNMS(sigma=0.5)])}
PAIR = [(92, 72, 48), (118, 80, 48)]
PAIR_BOXES = [(92, 72, 100, 100, 0.9), (117, 79, 100, 100, 0.8), (88, 68, 98, 98, 0.7)]
SCATTERED = [(113, 70, 100, 100, 0.9), (99, 81, 102, 98, 0.85), (101, 74, 96, 102, 0.8)]
SKETCHES = {
    "hard": Sketch(
        [(58, 72, 38), (158, 82, 32)],
        [
            *[(58, 72, 80, 80, 0.9), (66, 65, 82, 78, 0.75), (51, 80, 76, 80, 0.6)],
            *[(158, 82, 68, 68, 0.8), (166, 89, 66, 70, 0.5)],
        ],
        HARD,
    ),
    "diou": Sketch(
        [(96, 66, 48), (114, 84, 48)],
        [(96, 66, 100, 100, 0.9), (114, 84, 100, 100, 0.8), (96, 66, 72, 72, 0.6)],
        HARD | {"DIoU-NMS 0.5: other centres stay": bs.Recipe([bs.DiouNMS(0.5)])},
    ),
    "soft": Sketch(PAIR, PAIR_BOXES, HARD | SOFT),
    "hybrid": Sketch(
        PAIR, PAIR_BOXES, SOFT | {"hybrid: the duplicate goes": bs.Recipe([bs.HybridNMS()])}
    ),
    "cluster": Sketch(
        PAIR,
        [(95, 74, 100, 100, 0.9), PAIR_BOXES[1], (89, 70, 98, 98, 0.85)],
        {
            "Cluster-NMS: as hard NMS": bs.Recipe([bs.ClusterNMS()]),
            "with the score penalty": bs.Recipe([bs.ClusterNMS(score_penalty=True)]),
            "with distance and weights": bs.Recipe(
                [bs.ClusterNMS(score_penalty=True, distance=True, weighted=True)]
            ),
        },
    ),
    "weighted": Sketch(
        [(105, 75, 49)],
        SCATTERED,
        HARD | {"Weighted NMS: the group’s mean": bs.Recipe([bs.WeightedNMS(0.5)])},
    ),
    "matrix": Sketch(
        [(72, 70, 48), (136, 80, 48)],
        [(72, 70, 100, 100, 0.9), (98, 75, 100, 100, 0.85), (136, 80, 100, 100, 0.3)],
        SOFT | {"Matrix NMS: a duplicate harms less": bs.Recipe([bs.MatrixNMS(sigma=0.5)])},
    ),
    "fuse": Sketch(
        [(68, 75, 45), (170, 80, 26)],
        [(60, 69, 92, 92, 0.9), (77, 82, 92, 92, 0.8), (170, 80, 56, 56, 0.8)],
        HARD | {"fusion: agreement counts": bs.Recipe([bs.FuseBoxes(0.5, weights=(1, 1))])},
        models=[0, 1, 1],
    ),
}


def save(image: Image.Image, name: str, colours: int = 256) -> None:
    small = image.convert("RGB").quantize(colours, Image.Quantize.MAXCOVERAGE, kmeans=2)
    small.save(FOLDER / f"{name}.png", optimize=True)


def save_figure(figure: Figure, name: str, colours: int) -> None:
    encoded = io.BytesIO()
    figure.savefig(encoded, dpi=110)
    save(Image.open(encoded), f"method-{name}", colours)


def panels(titles: list[str], width: float, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * len(titles), height), layout="constrained")
    axes = list(figure.subplots(1, len(titles)))
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title, fontsize=10, color="#1b2330")
        panel.set_axis_off()
    return figure, axes


def outline(panel: Axes, box: np.ndarray, colour: str, width: float) -> None:
    panel.add_patch(Rectangle(box[:2], *(box[2:] - box[:2]), fill=False, ec=colour, lw=width))


def draw_sketch(name: str, sketch: Sketch) -> None:
    rows = np.array(sketch.candidates)
    boxes, scores = bs.box_convert(rows[:, :4], "cxcywh", "xyxy"), rows[:, 4]
    first = "model 1 (blue) and model 2 (orange)" if sketch.models else "candidates"
    figure, axes = panels([first, *sketch.panels], 2.7, 2.55)
    colours = [COLOURS[i] for i in sketch.models or range(len(rows))]
    for panel, recipe in zip(axes, [bs.Recipe([]), *sketch.panels.values()], strict=True):
        panel.set(xlim=(0, 210), ylim=(172, 0), aspect="equal")
        panel.add_patch(Rectangle((0, 0), 210, 150, fc="#f3f5f8"))
        for x, y, radius in sketch.things:
            panel.add_patch(Circle((x, y), radius, fc="#aab4c3", alpha=0.45, lw=0))
        found = recipe(boxes, scores, models=sketch.models)
        final = dict(zip(found.indices.tolist(), found.scores, strict=True))
        for box, score, row in zip(found.boxes, found.scores, found.indices, strict=True):
            outline(panel, box, colours[row], 0.5 + 2.2 * score)
        for row, colour in enumerate(colours):
            text = f"{final[row]:.2f}" if row in final else "gone"
            weight = "bold" if row in final else "normal"
            place = 105 + 42 * (row - (len(rows) - 1) / 2)
            panel.text(place, 166, text, color=colour, ha="center", fontsize=10, weight=weight)
    save_figure(figure, name, 128)


def draw_anisotropic() -> None:
    scene = roll_set()
    position = compare.most_improved(scene, compare.compare_methods(scene))[0]
    candidates = scene.candidates.select_pictures([position])
    candidates = candidates.select(candidates.scores > compare.SCORE_THRESHOLD)
    image, stage = scene.images[position], bs.AnisotropicNMS(along=5, max_score_ratio=0.8)
    titles = ["hard NMS leaves ghosts along each roll", "anisotropic: along 5, across 2, ratio 0.8"]
    figure, axes = panels(titles, 4.05, 3.3)
    for panel, method in zip(axes, (bs.HardNMS(), stage), strict=True):
        panel.imshow(image)
        panel.autoscale(False)
        found = bs.Recipe([method])(candidates.boxes, candidates.scores, image=image)
        is_hit = np.isin(
            np.arange(len(found)),
            bs.box_iou(found.boxes, scene.truth.boxes[scene.truth.rows(position)]).argmax(axis=0),
        )
        for box, hit in zip(found.boxes, is_hit, strict=True):
            outline(panel, box, compare.HIT if hit else compare.FALSE, 1.3)
    targets = found.boxes[is_hit]
    for box, angle in zip(targets, estimate_angles(image, targets), strict=True):
        short, long = np.sort(box[2:] - box[:2])
        size = 2 * stage.along * long, 2 * stage.across * short
        centre = (box[:2] + box[2:]) / 2
        style = {"fill": False, "ec": compare.CANDIDATE, "ls": "--", "lw": 1.3}
        axes[1].add_patch(Ellipse(centre, *size, angle=np.degrees(angle), **style))
    save_figure(figure, "anisotropic", 96)


def draw_methods() -> None:
    for name, sketch in SKETCHES.items():
        draw_sketch(name, sketch)
    draw_anisotropic()


def draw_demo() -> None:
    rows = []
    for scene in roll_set(), ring_set():
        results = compare.compare_methods(scene)
        position = compare.most_improved(scene, results)[0]
        rows.append(compare.before_and_after(scene, results, position))
    save(Image.fromarray(compare.sheet(*rows)), "demo")


def draw_report() -> None:
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, chdir(folder), sync_playwright() as driver:
        main(["demo"])
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 1080})
        page.set_default_timeout(180_000)
        page.goto(Path(folder, "boxsieve-demo/rings/report.html").as_uri())
        page.wait_for_selector("body.ready")
        save(Image.open(io.BytesIO(page.screenshot())), "report")
        article = page.locator("article").first
        article.scroll_into_view_if_needed()
        box = article.locator("path.missed").first.bounding_box()
        page.mouse.move(box["x"] + 1.5, box["y"] + box["height"] / 2)
        save(Image.open(io.BytesIO(article.screenshot())), "report-boxes")
        browser.close()


if __name__ == "__main__":
    drawers = {"methods": draw_methods, "demo": draw_demo, "report": draw_report}
    for part in sys.argv[1:] or drawers:
        drawers[part]()
