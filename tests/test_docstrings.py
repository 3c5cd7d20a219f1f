import doctest
import importlib
import pkgutil

import pytest

PACKAGES = ["boxsieve.boxes", "boxsieve.suppress", "boxsieve.recipe", "boxsieve.heads"]


@pytest.mark.parametrize("package", PACKAGES)
def test_the_examples_in_docstrings_run(package):
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    results = [doctest.testmod(importlib.import_module(module.name)) for module in found]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
