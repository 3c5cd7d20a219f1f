import html
import json
import re
import shlex
from dataclasses import asdict, replace

import numpy as np
import plotly.graph_objects
import pytest

from boxsieve.boxes.masks import Masks
from boxsieve.boxes.rotated import rotated_bounds, rotated_corners
from boxsieve.boxes.sets import Picture, ScoredBoxes
from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.formats import write_boxes
from boxsieve.recipe import (
    AnisotropicNMS,
    Calibrate,
    HardNMS,
    Recipe,
    Rescore,
    ScoreFilter,
    SoftNMS,
    Stitch,
    TopK,
)
from boxsieve.report import breakdown, gallery, words, write_report
from boxsieve.report.reasons import Account
from boxsieve.tune.result import View

BOX, HALF, ALONG = [0, 0, 30, 10], [0, 0, 30, 5], [100, 0, 130, 10]


def page_of(result, tmp_path, **options):
    write_report(result, tmp_path / "report.html", **options)
    return (tmp_path / "report.html").read_text("utf-8")


def data_of(page):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    text = re.search(r'type="application/json">(.*?)</script>', page, re.S)[1]
    return json.loads(text, parse_constant=refuse)


def text_of(page, section):
    part = re.search(rf'<section id="{section}".*?</section>', page, re.S)[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", part)).split())


def one_picture(boxes=(BOX, HALF, ALONG), scores=(0.9, 0.8, 0.2), **more):
    return ScoredBoxes(
        pictures=[Picture(1)],
        offsets=np.array([0, len(boxes)]),
        boxes=np.array(boxes, dtype=float),
        scores=np.array(scores),
        labels=np.zeros(len(boxes), dtype=np.int64),
        class_names={},
        **more,
    )


def story(recipe, row, **picture):
    sentences, cause = Account(recipe, one_picture(**picture), None).story(row)
    return " ".join(sentences), cause


@pytest.mark.parametrize(
    ("stages", "row", "text", "cause"),
    [
        ([HardNMS(0.4)], 0, "", None),
        ([HardNMS(0.4)], 1, "Hard NMS dropped it: it overlaps the blue box by 0.50.", 0),
        ([TopK(2)], 2, "Top-k dropped it: it is not among the best 2.", None),
        ([Calibrate(shift_x=0.1)], 0, "Calibration moved its edges by up to 3.0 px.", None),
        (
            [AnisotropicNMS(0.6)],
            2,
            "Anisotropic NMS dropped it: it lies in the ellipse of the blue box, "
            "which scores higher.",
            0,
        ),
        (
            [SoftNMS(sigma=0.5), ScoreFilter({0: 0.6, "default": 0.1})],
            1,
            "Soft-NMS lowered it to 0.49, chiefly for overlapping the blue box by 0.50. "
            "Score filter dropped it: its score is not above 0.6.",
            0,
        ),
        (
            [SoftNMS(sigma=0.5), Rescore(bias=0.0, curves={})],
            1,
            "Soft-NMS lowered it to 0.49, chiefly for overlapping the blue box by 0.50. "
            "Rescoring raised it to 0.5.",
            0,
        ),
    ],
)
def test_each_stage_gives_its_reason(stages, row, text, cause):
    assert story(Recipe(stages), row) == (text, cause)


def test_a_class_that_the_recipe_is_not_for_gets_the_baselines_reason():
    recipe = Recipe([SoftNMS(), TopK(9)], classes=[7], baseline=[HardNMS(0.4)])
    assert story(recipe, 1) == ("Hard NMS dropped it: it overlaps the blue box by 0.50.", 0)
    assert story(recipe, 0) == story(Recipe([]), 1) == ("", None)


def test_stitching_names_the_parts_and_the_whole_is_drawn():
    boxes = np.array([[44, 10, 50, 14], [48, 10, 56, 14], [46, 30, 50, 40]])
    tiles = np.array([[0, 0, 50, 50], [48, 0, 98, 50], [0, 0, 50, 50]], dtype=float)
    recipe, picture = Recipe([Stitch()]), {"boxes": boxes, "columns": {"tile": tiles}}
    assert [story(recipe, row, **picture) for row in range(3)] == [
        ("Stitching joined it with 1 part in other tiles.", None),
        ("Stitching joined it to the blue box, as a part of one object.", 0),
        ("Stitching lowered it to 0.06, as its tile's edge cuts it.", None),
    ]
    masks = Masks.from_polygons(boxes[:, None, [0, 1, 2, 1, 2, 3, 0, 3]].tolist(), (50, 98))
    last = Account(recipe, one_picture(**picture, shapes=masks), None).last
    assert last.shapes.areas().tolist() == [48, 32, 40]


def test_only_the_panels_that_the_recipe_uses_are_shown(no_gain, tmp_path):
    assert 'id="overlaps"' in page_of(no_gain, tmp_path)
    soft = replace(no_gain.chosen, recipe=no_gain.recipe.replace(stages=[SoftNMS()]))
    page = page_of(replace(no_gain, chosen=soft, sensitivity=()), tmp_path)
    assert not re.search('(id="|#)(overlaps|settings|ghosts|views|classes)"', page)


def test_settings_by_class_show_the_class_names():
    text = words.describe_stage(HardNMS({3: 0.4, "default": 0.6}), {3: "weld"})
    assert text.settings == "iou_threshold (weld: 0.4, default: 0.6)"


@pytest.mark.parametrize("scene", ["rings", "rolls"])
def test_the_marks_agree_with_the_tuners_counts(scene, request):
    result = request.getfixturevalue(scene).result
    exhibits = gallery.exhibits(result, None)
    assert exhibits
    for position, exhibit in zip(result.changed, exhibits, strict=False):
        for panel, errors in zip(exhibit.panels, (result.before, result.after), strict=True):
            kinds = [mark.kind for mark in panel.marks]
            assert kinds.count("missed") == panel.misses == errors.misses[position]
            assert kinds.count("false") == panel.false_boxes == errors.false_boxes[position]
            assert all(m.cause is not None for m in panel.marks if "blue box" in m.why)


def test_plotly_accepts_every_chart(rolls, tmp_path):
    ghosts = replace(rolls.result.ghosts, in_recipe=True)
    views = tuple(
        View(name=name, passes=passes, seconds=passes / 50, ap=ap, chosen=passes == 1)
        for name, passes, ap in [("<b>tiles", 7, 0.26), ("whole", 1, 0.2), ("mirror", 2, 0.19)]
    )
    page = page_of(replace(rolls.result, ghosts=ghosts, views=views), tmp_path)
    charts = data_of(page)["charts"]
    frontier, *points = charts[0]["data"]
    assert (frontier["x"], frontier["y"]) == ([20, 140], [20, 26])
    assert [each["name"] for each in points[::2]] == [
        "whole (1 pass, chosen)",
        "&lt;b&gt;tiles (7 passes)",
    ]
    assert len(charts) == page.count("data-chart=")
    assert any(shape["type"] == "circle" for c in charts for shape in c["layout"].get("shapes", ()))
    for chart in charts:
        plotly.graph_objects.Figure(chart)


def test_each_count_of_false_boxes_is_named_and_agrees_with_the_curve(rolls, tmp_path):
    result, recall = rolls.result, rolls.result.recall
    page = page_of(result, tmp_path)
    text = " ".join(re.sub(r"<[^>]*>", " ", page.partition("<script")[0]).split())
    low, high = recall.stretch
    assert re.search(rf"False boxes a picture (\S+ → )?{recall.false_boxes:.2f} ", text)
    assert f"Mean false boxes a picture, recalls {low:.3g} to {high:.3g}" in text
    band = data_of(page)["charts"][2]["layout"]["shapes"][-1]
    assert (band["x0"], band["x1"]) == (low, high)

    plain = result.curves[0]
    reached = np.searchsorted(plain.recall, np.linspace(low, high, 8) - 1e-9)
    mean = np.exp(np.log(plain.false_boxes[reached] + 1 / 30).mean()) - 1 / 30
    assert result.baseline.score == pytest.approx(mean, abs=1e-9)


def test_the_lines_of_code_run(rings, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result, path = rings.result, "Ann's run/recipe.json"
    result.recipe.save(path)
    write_boxes("candidates.json", result.candidates)
    page = page_of(result, tmp_path, recipe_path=path)
    python, apply, export = map(html.unescape, re.findall(r"<pre>(.*?)</pre>", page, re.S)[:3])

    picture = result.candidates.select_pictures([0])
    names = vars(picture) | asdict(result.truth.pictures[0])
    exec(python, names)
    assert names["recipe"] == result.recipe
    assert len(names["detections"]) == len(result.recipe.cut().apply(picture)[0].scores) > 0
    assert cli(*shlex.split(apply)[1:]).code == 0
    written = json.loads((tmp_path / "detections.json").read_text())
    assert len(written["annotations"]) == len(
        result.recipe.cut().apply(result.candidates)[0].scores
    )
    pytest.importorskip("onnxruntime")
    assert cli(*shlex.split(export)[1:]).code == 0


def test_the_tables_hold_the_unseen_results_of_both_sides(thirds, tmp_path):
    page = page_of(replace(thirds, improved=True), tmp_path)
    before, after = thirds.evaluation_before, thirds.evaluation_after
    errors, classes = text_of(page, "errors"), text_of(page, "classes")
    assert f"its target {before.errors.duplicate} → {after.errors.duplicate} " in errors
    assert f"targets {before.misses} → {after.misses} " in errors
    aps = [
        f"{100 * evaluate(boxes, thirds.truth).classes[1].ap:.1f}"
        for boxes in (thirds.unseen_before, thirds.unseen_after)
    ]
    assert f"middle {after.classes[1].targets} {' → '.join(aps)} " in classes


def test_classes_beyond_the_matrix_share_a_row_and_a_column(thirds, monkeypatch):
    monkeypatch.setattr(breakdown, "MAX_MATRIX", 1)
    counts = thirds.evaluation_after
    matrix = breakdown.confusion([breakdown.Results("", counts, counts)])
    (table,) = np.array(matrix.counts)
    assert matrix.names[1:] == ["all others"] and table.shape == (3, 3)
    assert (table[:-1].sum(), table[:, :-1].sum()) == (
        counts.targets,
        counts.found + counts.false_boxes,
    )


@pytest.mark.parametrize("geometry", ["rotated", "mask"])
def test_other_shapes_are_drawn_and_matched_as_they_are(thirds, tmp_path, geometry):
    def shaped(boxes):
        x1, y1, x2, y2 = boxes.boxes.T
        turned = np.column_stack([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, (y2 - y1) / 2, x1 * 0 + 1])
        if geometry == "rotated":
            return replace(boxes, boxes=rotated_bounds(turned), shapes=turned)
        size = boxes.pictures[0].height, boxes.pictures[0].width
        masks = Masks.from_polygons(rotated_corners(turned).reshape(-1, 1, 8).tolist(), size)
        return replace(boxes, boxes=masks.bounds(), shapes=masks)

    candidates = shaped(thirds.candidates.select(thirds.candidates.scores > 0.3))
    recipe = Recipe([HardNMS(0.3)], thresholds=0.4, geometry=geometry)
    found, truth = recipe.apply(candidates)[0], shaped(thirds.truth)
    result = replace(
        thirds,
        improved=False,
        chosen=replace(thirds.chosen, recipe=recipe),
        candidates=candidates,
        truth=truth,
        unseen_after=found,
    )
    page = page_of(result, tmp_path)
    assert f"--geometry {geometry}" in page
    assert all(
        ("h" in path) == (geometry == "mask") for path in data_of(page)["pictures"][0]["outlines"]
    )
    names = [picture.name for picture in truth.pictures]
    for exhibit in gallery.exhibits(result, None):
        pair = (each.select_pictures([names.index(exhibit.name)]) for each in (found, truth))
        counts, (panel,) = evaluate(*pair, score_threshold=0.4), exhibit.panels
        assert (panel.misses, panel.false_boxes) == (counts.misses, counts.false_boxes)


def test_a_bad_picture_file_costs_only_that_picture(rings, tmp_path):
    bad = rings.result.truth.pictures[rings.result.changed[0]]

    def load_image(picture):
        if picture == bad:
            raise InputError(f"{picture.name}: the picture is damaged")
        return rings.load_image(picture)

    page = page_of(rings.result, tmp_path, load_image=load_image)
    assert f"{bad.name}: the picture is damaged" in page
    assert [bool(each["image"]) for each in data_of(page)["pictures"][:2]] == [False, True]


def test_a_picture_of_unknown_size_without_candidates(no_gain, tmp_path):
    pictures = [Picture(picture.id) for picture in no_gain.truth.pictures]
    truth = replace(no_gain.truth, pictures=pictures)
    candidates = replace(no_gain.candidates, pictures=pictures).select([])
    page = page_of(replace(no_gain, truth=truth, candidates=candidates), tmp_path)
    for picture in data_of(page)["pictures"]:
        (marks,) = picture["panels"]
        assert {mark["kind"] for mark in marks} == {"missed"}
        assert all(float(path.split()[2]) <= picture["view"][2] for path in picture["outlines"])


def test_crowds_are_cut_to_a_limit_and_say_so(rings, monkeypatch):
    monkeypatch.setattr(gallery, "MAX_BOXES", 3)
    monkeypatch.setattr(gallery, "MORE_CANDIDATES", 0)
    exhibit = gallery.exhibits(rings.result, None)[0]
    panel = exhibit.panels[1]
    assert "Only the best 3" in exhibit.remark
    assert sum(mark.kind == "hit" for mark in panel.marks) < panel.found


def test_a_recipe_that_needs_pictures_asks_for_them(rolls, tmp_path):
    recipe = Recipe([AnisotropicNMS(direction="tensor")], thresholds=0.3)
    result = replace(rolls.result, chosen=replace(rolls.result.chosen, recipe=recipe))
    with pytest.raises(ValueError, match="needs load_image"):
        write_report(result, tmp_path / "report.html")
    assert list(tmp_path.iterdir()) == []
    assert "image=image" in page_of(result, tmp_path, load_image=rolls.load_image)
