"""Prints pins of the lowest versions that pyproject.toml allows, with those of the named extras."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
extras = [each for name in sys.argv[1:] for each in project["optional-dependencies"][name]]
for requirement in project["dependencies"] + extras:
    name, found, versions = requirement.partition(">=")
    if not found:
        sys.exit(f"pyproject.toml gives {requirement} no lowest version")
    print(f"{name}=={versions.split(',')[0]}")
