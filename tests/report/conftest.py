import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from boxsieve.demo import ring_set, roll_set
from boxsieve.tune import tune


@pytest.fixture(scope="package")
def rings():
    """A real result on a small crowded set, with its pictures."""
    scene = ring_set(15)
    candidates = scene.candidates.select(scene.candidates.scores > 0.06)
    result = tune(candidates, scene.truth, trials=16)
    assert result.improved
    return SimpleNamespace(result=result, load_image=scene.load_image)


@pytest.fixture(scope="package")
def rolls():
    """A real result under the recall goal, on a set with ghosts."""
    scene = roll_set(30)
    result = tune(scene.candidates, scene.truth, min_recall=0.9, trials=16)
    return SimpleNamespace(result=result, load_image=scene.load_image)


@pytest.fixture(scope="package")
def thirds():
    """A real result for F1 with three classes: the rings of the left, the middle and the right."""
    scene = ring_set(10)

    def by_place(boxes):
        labels = 1 + np.digitize(
            boxes.boxes[:, 0], np.quantile(scene.truth.boxes[:, 0], [0.3, 0.6])
        )
        return replace(boxes, labels=labels, class_names={1: "left", 2: "middle", 3: "right"})

    candidates = scene.candidates.select(scene.candidates.scores > 0.1)
    return tune(by_place(candidates), by_place(scene.truth), goal="f1", trials=4)


@pytest.fixture
def no_gain(rings):
    result = rings.result
    return replace(
        result,
        verdict="No gain.",
        improved=False,
        chosen=result.baseline,
        certainty="",
        after=result.before,
        unseen_after=result.unseen_before,
        evaluation_after=result.evaluation_before,
        changed=result.changed[:0],
        curves=result.curves[:1],
    )


@pytest.fixture(scope="package")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None:
        pytest.skip("there is no chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=program)
        yield chromium
        chromium.close()


@pytest.fixture
def open_report(browser):
    """Opens a file, and at the end fails on anything in the console or any request."""
    context = browser.new_context(viewport={"width": 1240, "height": 900})
    context.set_default_timeout(120_000)
    problems = []

    def open_file(path):
        page = context.new_page()
        own = (path.as_uri(), "data:")
        page.on("console", lambda m: m.type in ("error", "warning") and problems.append(m.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda r: r.url.startswith(own) or problems.append(r.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body.ready")
        return page

    yield open_file
    context.close()
    assert problems == []
