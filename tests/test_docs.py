import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ["boxsieve.boxes", "boxsieve.suppress", "boxsieve.recipe", "boxsieve.heads"]


@pytest.mark.parametrize("package", PACKAGES)
def test_the_examples_in_docstrings_run(package):
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    results = [doctest.testmod(importlib.import_module(module.name)) for module in found]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_the_api_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "write_api.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run python docs/write_api.py"


def test_links_between_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {link}"
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, f"{page.name}: {link}"
