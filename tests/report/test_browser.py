"""The report in a real browser. `open_report` also fails on console errors and requests."""

from dataclasses import replace

import pytest

from boxsieve.evaluate import evaluate
from boxsieve.report import write_report

MARKUP = '</script><b id="markup">a & "b"</b><!-- {{ 7 * 7 }} 沟槽'


def assert_charts_are_drawn(page, *sections):
    for section in sections:
        charts = page.locator(f"#{section} .chart:visible")
        assert charts.count() > 0
        for chart in charts.all():
            assert chart.locator(".trace path").count() > 0


def point_at(page, path):
    path.scroll_into_view_if_needed()
    box = path.bounding_box()
    page.mouse.move(box["x"] + 1.5, box["y"] + box["height"] / 2)


def test_a_report_with_pictures(rings, open_report, tmp_path):
    write_report(rings.result, tmp_path / "report.html", load_image=rings.load_image)
    page = open_report(tmp_path / "report.html")
    assert page.inner_text("h1") == rings.result.verdict
    assert page.locator("#methods tbody tr").count() == len(rings.result.methods) + 1
    assert page.locator("#methods tr.chosen").count() == 1
    assert_charts_are_drawn(page, "errors", "curves", "settings", "search")

    first = page.locator("article").first
    before, after = first.locator("figure").all()
    assert first.locator("image").count() == 2
    point_at(page, before.locator("path.missed").first)
    assert "Hard NMS dropped it" in before.locator(".why").inner_text()
    assert before.locator("path.cause").count() == 1
    assert after.locator(".why").inner_text().startswith("ring")

    hidden = before.locator("path.other:not(.cause, .pointed)").first
    assert not hidden.is_visible()
    page.check("#all-candidates")
    assert hidden.is_visible()

    after.locator("svg").press("ArrowRight")
    assert "finds a target" in after.locator(".why").inner_text()

    assert page.locator("#ghosts, [href='#ghosts']").count() == 0  # the recipe has no ellipse

    def views():
        return {svg.get_attribute("viewBox") for svg in first.locator("svg").all()}

    whole, width = views(), before.locator("path.missed").first.bounding_box()["width"]
    first.get_by_label("Zoom in").click()
    assert before.locator("path.missed").first.bounding_box()["width"] > 1.8 * width
    zoomed = views()
    after.locator("svg").drag_to(after.locator("svg"), target_position={"x": 99, "y": 99})
    assert len(views()) == 1 and views() not in (whole, zoomed)
    first.get_by_text("Whole").click()
    assert views() == whole


def test_the_recall_goal_without_pictures_on_a_phone(rolls, open_report, tmp_path):
    write_report(rolls.result, tmp_path / "report.html")
    page = open_report(tmp_path / "report.html")
    count = rolls.result.evaluation_after.false_boxes_per_picture
    assert f"expect {count:.2f} false boxes a picture" in page.inner_text("h1")
    assert f"lower bound {rolls.result.recall.lower_bound:.3f}" in page.inner_text("header")
    assert page.locator("article image").count() == 0
    assert page.locator("article path.hit").count() > 0
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")
    for cell in page.locator("tr.chosen td:visible, .tiles dd").all():
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= 390


def test_the_slider_shows_what_its_line_of_code_gives(thirds, open_report, tmp_path):
    write_report(thirds, tmp_path / "report.html")
    page = open_report(tmp_path / "report.html")

    def shown(*names):
        return [page.inner_text(f"[data-shows={name}]") for name in names]

    def assert_counts(counts):
        assert shown("misses", "false") == [f"{counts.misses:,}", f"{counts.false_boxes:,}"]
        assert float(*shown("recall")) == pytest.approx(counts.recall, abs=6e-4)
        assert float(*shown("precision")) == pytest.approx(counts.precision, abs=6e-4)

    def move(scope, stop):
        page.select_option("select", label=scope)
        page.fill("[type=range]", str(stop))
        names = {"recipe": thirds.recipe}
        exec(*shown("code"), names)
        return names["recipe"]

    assert_counts(thirds.evaluation_after)
    assert move("left", 70).thresholds == {
        **thirds.recipe.thresholds,
        1: float(*shown("threshold")),
    }
    lowered = move("all classes", 3)
    kept, own = (each.cut().apply(thirds.candidates)[0] for each in (lowered, thirds.recipe))
    assert lowered.thresholds < kept.scores.min() < own.scores.min()
    thresholds = move("middle", 90).thresholds
    expected = evaluate(thirds.unseen_after, thirds.truth, score_threshold=thresholds)
    assert_counts(expected.classes[1])
    page.select_option("select", label="all classes")
    assert_counts(expected)
    page.click(".reset")
    assert_counts(thirds.evaluation_after)


def test_names_stay_text_where_nothing_was_gained(no_gain, open_report, tmp_path):
    pictures = [replace(picture, name=MARKUP) for picture in no_gain.truth.pictures]
    truth = replace(no_gain.truth, pictures=pictures, class_names={1: MARKUP})
    result = replace(no_gain, truth=truth, notes=(MARKUP,))
    write_report(result, tmp_path / "report.html", recipe_path=MARKUP, subject=MARKUP)
    page = open_report(tmp_path / "report.html")
    first = page.locator("article").first
    assert first.locator("figure").count() == 1
    first.locator("svg").press("ArrowRight")
    for text in first.locator("h3"), first.locator(".why"), page.locator(".notes li"):
        assert MARKUP in text.inner_text()
    assert MARKUP in page.title()
    assert page.locator("#markup").count() == 0
    assert page.inner_text("tr.chosen").startswith("Plain NMS")
